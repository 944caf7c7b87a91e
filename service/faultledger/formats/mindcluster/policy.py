"""Turns a folder of MindCluster's configuration files into a policy, with a note on all that is not carried over."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from faultledger.core.policy import PolicyError, builtin_defaults, compile_policy
from faultledger.errors import UserError
from faultledger.formats.policy_file import load_document, read_document
from faultledger.model import values
from faultledger.model.levels import LEVEL, MANUALLY_SEPARATE, NOT_HANDLED, PRE_SEPARATE, parse_level
from faultledger.model.names import name_key, nearest
from faultledger.model.times import LONGEST_SECONDS
from faultledger.model.values import integer, list_of, read_at

T = TypeVar("T")
Rule = dict[str, Any]

CHIP_CODES = "faultCode.json"
SWITCH_CODES = "SwitchFaultCode.json"
NODE_CODES = "NodeDConfiguration.json"
PUBLIC_CODES = "publicFaultConfiguration.json"
OWN_PUBLIC_CODES = "publicCustomization.json"
CHIP_RULES = "faultCustomization.json"
RELATIONS = "relationFaultCustomization.json"
RELATION_WINDOWS = "faultDuration.json"
COUNTER = "manually_separate_policy.conf"
FILES = (
    CHIP_CODES,
    SWITCH_CODES,
    NODE_CODES,
    PUBLIC_CODES,
    OWN_PUBLIC_CODES,
    CHIP_RULES,
    RELATIONS,
    RELATION_WINDOWS,
    COUNTER,
)

_NETWORK_CODES = ("81078603", "81078607", "110000002", "110001024")
_RESTART_LEVELS = ("RestartRequest", "RestartBusiness", "FreeRestartNPU", "RestartNPU")
_NO_EQUAL = {
    "WaitProcessReadCMTime": "an agent has 900 s for each answer",
    "WaitDeviceResetTime": "the nearest is repair_timeout, which also bounds reboots and ends in a quarantine",
    "WaitFaultSelfHealingTime": "the nearest is self_heal, which also covers RestartRequest and devices with no job",
    "publicFaultResource": "give each sender a reporter token instead",
}
_FREQUENCY_FIELDS = ("EventId", "TimeWindow", "Times", "FaultHandling", "ReleaseTimeWindow")
_DURATION_FIELDS = ("EventId", "FaultTimeout", "RecoverTimeout", "FaultHandling")


def import_mindcluster(folder: Path) -> tuple[dict[str, Any], list[str]]:
    """The policy, and the notes."""
    importer = _Importer(folder)
    policy = importer.policy()
    try:
        compile_policy(policy)
    except PolicyError as error:
        raise UserError(f"the files in {folder} give a policy that cannot be used: {error}") from None
    return policy, importer.notes


def _code(value: object) -> str:
    code = values.name(value)
    if "*" in code:
        raise ValueError(f"{code!r} is not a code")
    return code[2:] if code[:2].lower() == "0x" else code


_codes = list_of(_code, 100_000)


def _field(rule: Mapping[str, Any], key: str, read: Callable[[object], T], default: object = None) -> T:
    if rule.get(key, default) is None:
        raise ValueError(f"{key} is missing")
    return read_at(key, read, rule.get(key, default))


class _Importer:
    def __init__(self, folder: Path) -> None:
        self.notes: list[str] = []
        self._levels: dict[str, tuple[str, str]] = {}  # by key: the code as typed, and its level
        self._files: dict[str, Any] = {}
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            raise UserError(f"cannot read the folder {folder}: {error.strerror}") from None
        by_key = {name.lower(): name for name in FILES}
        for path in paths:
            if name := by_key.get(path.name.lower()):
                self._files[name] = load_document(path)
                if self._files[name] is None:
                    self.notes.append(f"{path.name}: is empty, so nothing of it is carried over")
            elif path.is_dir() or path.suffix.lower() in (".json", ".conf", ".yaml", ".yml"):
                self.notes.append(
                    f"{path.name}: not read, since it is none of MindCluster's files{nearest(path.name, FILES)}"
                )
        if not self._files:
            raise UserError(f"{folder} has none of MindCluster's files: {', '.join(FILES)}")
        missing = [name for name in FILES if name not in self._files and name != OWN_PUBLIC_CODES]
        if missing:
            self.notes.append(f"not found, so faultledger's defaults stand in for them: {', '.join(missing)}")

    def policy(self) -> dict[str, Any]:
        self._read_codes()
        rules = self._object(
            CHIP_RULES, self._files.get(CHIP_RULES), "GraceTolerance", "FaultFrequency", "FaultDuration"
        )
        self._object(f"{CHIP_RULES}: GraceTolerance", rules.get("GraceTolerance"))
        policy = {"frequency": self._frequencies(rules.get("FaultFrequency"))}
        if CHIP_RULES in self._files:
            policy["duration"] = self._durations(rules.get("FaultDuration"))
        if RELATIONS in self._files:
            policy["relation"] = self._relations()
        return {**policy, "codes": dict(self._levels.values())}

    def _object(self, place: str, value: object, *known: str) -> Mapping[str, Any]:
        """The object, with a note on each of its keys that is not `known`."""
        if value is None:
            return {}
        if not isinstance(value, Mapping):
            raise UserError(f"{place}: expected an object")
        for key in value:
            if key not in known:
                why = f"; {_NO_EQUAL[key]}" if key in _NO_EQUAL else nearest(key, known)
                self.notes.append(f"{place}: {key} is not carried over{why}")
        return value

    def _valid(
        self, place: str, given: object, fields: tuple[str, ...], read: Callable[[Mapping[str, Any]], T]
    ) -> Iterator[tuple[str, T]]:
        if not isinstance(given, list | None):
            raise UserError(f"{place}: expected a list")
        for index, item in enumerate(given or []):
            here = f"{place}[{index}]"
            try:
                yield here, read(self._object(here, values.mapping(item), *fields))
            except ValueError as error:
                self.notes.append(f"{here}: skipped: {error}")

    def _read_codes(self) -> None:
        files = self._files
        self._add_table(CHIP_CODES, files.get(CHIP_CODES))
        if CHIP_CODES in files:
            self._level_network_codes()
            self.notes.append(
                f"a code in none of the files gets its report's level, else {builtin_defaults()['unknown_level']} "
                "(unknown_level); MindCluster goes by the driver's severity"
            )
        self._add_table(SWITCH_CODES, files.get(SWITCH_CODES))
        self._add_table(
            NODE_CODES, self._object(NODE_CODES, files.get(NODE_CODES), "FaultTypeCode").get("FaultTypeCode")
        )
        public = OWN_PUBLIC_CODES if OWN_PUBLIC_CODES in files else PUBLIC_CODES
        if public != PUBLIC_CODES and PUBLIC_CODES in files:
            self.notes.append(f"{PUBLIC_CODES}: not used, since {OWN_PUBLIC_CODES} replaces it")
        self._add_table(public, self._object(public, files.get(public), "publicFaultCode").get("publicFaultCode"))

    def _add_table(self, name: str, table: object) -> None:
        if not isinstance(table, Mapping | None):
            raise UserError(f"{name}: expected an object with a list of codes for each level")
        for heading, listed in (table or {}).items():
            try:
                level = parse_level(heading.removesuffix("Codes"))
            except ValueError as error:
                self.notes.append(f"{name}: {heading} is not carried over: {error}")
                continue
            try:
                for code in read_at(heading, _codes, listed):
                    self._add_code(name, code, level)
            except ValueError as error:
                raise UserError(f"{name}: {error}") from None

    def _add_code(self, name: str, code: str, level: str) -> None:
        spelling, earlier = self._levels.get(name_key(code), (code, level))
        worse = max(earlier, level, key=lambda each: LEVEL[each].severity)
        if earlier != level:
            self.notes.append(f"{name}: {code} is listed as {earlier} and as {level}; it takes {worse}")
        self._levels[name_key(code)] = spelling, worse

    def _level_network_codes(self) -> None:
        """MindCluster never restarts for a network code, whatever the file says."""
        for code in _NETWORK_CODES:
            listed = self._levels.get(code, (code, None))[1]
            if listed is None or listed in _RESTART_LEVELS:
                level = NOT_HANDLED.name if listed else PRE_SEPARATE.name
                self._levels[code] = code, level
                self.notes.append(f"{CHIP_CODES}: network code {code} is {listed or 'not listed'}, which means {level}")

    def _first_wins(self, rules: Iterator[tuple[str, Rule]]) -> Iterator[tuple[str, Rule]]:
        taken: set[str] = set()
        for place, rule in rules:
            codes = {name_key(code): code for code in rule["codes"]}
            if again := [code for key, code in codes.items() if key in taken]:
                self.notes.append(f"{place}: an earlier rule wins for {', '.join(again)}")
            if own := [code for key, code in codes.items() if key not in taken]:
                yield place, rule | {"codes": own}
            taken.update(codes)

    def _frequencies(self, given: object) -> list[Rule]:
        counter = self._counter()
        rules: list[Rule] = []
        valid = self._valid(f"{CHIP_RULES}: FaultFrequency", given, _FREQUENCY_FIELDS, _frequency)
        for place, rule in self._first_wins(valid):
            rules.append({"name": f"fault-frequency-{len(rules) + 1}", **rule})
            if counter and not _as_strict(rule, counter):
                self.notes.append(f"{place}: replaces {counter['name']} for its codes; MindCluster applies both")
        return [*rules, counter] if counter else rules

    def _counter(self) -> Rule | None:
        """ClusterD's own count of repeated faults, which is on unless its file turns it off."""
        given = self._files.get(COUNTER)
        if isinstance(given, dict) and isinstance(given.get("data"), dict) and COUNTER in given["data"]:
            given = read_document(str(given["data"][COUNTER]).encode(), COUNTER)  # the ConfigMap that holds it
        conf = self._object(COUNTER, given, "enabled", "separate", "release")
        separate = self._object(f"{COUNTER}: separate", conf.get("separate"), "fault_window_hours", "fault_threshold")
        release = self._object(f"{COUNTER}: release", conf.get("release"), "fault_free_hours")
        try:
            if not _field(conf, "enabled", values.boolean, True):
                return None
            free = _field(release, "fault_free_hours", integer(-1, 240), 48)
            if free == 0:
                raise ValueError("fault_free_hours: 0 is out of range: 1 to 240, or -1 for never")
            rule = {
                "name": "repeat-offender",
                "codes": ["*"],
                "times": _field(separate, "fault_threshold", integer(1, 50), 3),
                "within": _field(separate, "fault_window_hours", integer(1, 720), 24) * 3600,
                "release_after": None if free < 0 else free * 3600,
            }
        except ValueError as error:
            raise UserError(f"{COUNTER}: {error}") from None
        if free > 0 and COUNTER in self._files:
            self.notes.append(f"{COUNTER}: fault_free_hours counts from the fault's end, and not from the isolation")
        return rule

    def _durations(self, given: object) -> list[Rule]:
        rules = []
        valid = self._valid(f"{CHIP_RULES}: FaultDuration", given, _DURATION_FIELDS, _duration)
        for place, rule in self._first_wins(valid):
            rules.append(rule)
            levels = {code: self._levels.get(name_key(code), (code, NOT_HANDLED.name))[1] for code in rule["codes"]}
            if delayed := [code for code, level in levels.items() if level != NOT_HANDLED.name]:
                self.notes.append(f"{place}: the own level of {', '.join(delayed)} also waits for FaultTimeout")
        return rules

    def _relations(self) -> list[Rule]:
        fields = ("FaultCode", "FaultType", "TimeOutInterval")
        listed = self._valid(RELATION_WINDOWS, self._files.get(RELATION_WINDOWS), fields, _relation_window)
        windows = dict(window for _, window in listed)
        rules = []
        fields = ("TriggerFault", "RelationFaults", "FaultStrategy")
        for place, rule in self._valid(RELATIONS, self._files[RELATIONS], fields, _relation):
            [code] = rule["with"]
            if RELATION_WINDOWS not in self._files:
                within = builtin_defaults()["relation"][0]["within"]
            elif not (within := windows.get(name_key(code), 0)):
                self.notes.append(f"{place}: {code} has no time in {RELATION_WINDOWS}, so its window is 0 s")
            if code.startswith("["):
                self.notes.append(f"{place}: MindCluster also makes {code} SubHealthFault if no trigger comes in time")
            rules.append(rule | {"within": within})
        return rules


def _as_strict(rule: Rule, other: Rule) -> bool:
    lasts, other_lasts = (each["release_after"] or float("inf") for each in (rule, other))
    counts = rule["times"] <= other["times"] and rule["within"] >= other["within"]
    return bool(counts and lasts >= other_lasts and rule["level"] == MANUALLY_SEPARATE.name)


def _frequency(given: Mapping[str, Any]) -> Rule:
    level = _field(given, "FaultHandling", parse_level)
    never = level == MANUALLY_SEPARATE.name and given.get("ReleaseTimeWindow") in (None, "0")
    return {
        "codes": _field(given, "EventId", _codes),
        "times": _field(given, "Times", integer(1, 100)),
        "within": _field(given, "TimeWindow", integer(60, 864_000)),
        "release_after": None if never else _release(_field(given, "ReleaseTimeWindow", integer(60, 2**32))),
        "level": level,
    }


def _release(seconds: int) -> int | None:
    """The top of MindCluster's range is longer than any duration of a policy, and stands for never."""
    return None if seconds > LONGEST_SECONDS else seconds


def _duration(given: Mapping[str, Any]) -> Rule:
    level = _field(given, "FaultHandling", parse_level)
    if level == MANUALLY_SEPARATE.name:
        raise ValueError(f"MindCluster allows no {level} here")
    return {
        "codes": _field(given, "EventId", _codes),
        "after": _field(given, "FaultTimeout", integer(0, 600), 0),
        "clear_after": _field(given, "RecoverTimeout", integer(0, 86_400), 0),
        "level": level,
    }


def _relation_window(given: Mapping[str, Any]) -> tuple[str, int]:
    return name_key(_field(given, "FaultCode", _code)), _field(given, "TimeOutInterval", integer(0, LONGEST_SECONDS), 0)


def _relation(given: Mapping[str, Any]) -> Rule:
    codes = _field(given, "RelationFaults", _codes)
    if len(codes) != 1:
        raise ValueError(f"it waits for {len(codes)} RelationFaults together, and a relation rule waits for one")
    level = _field(given, "FaultStrategy", parse_level)
    return {"trigger": [_field(given, "TriggerFault", _code)], "with": list(codes), "level": level}
