"""The one file that knows engine versions: how earlier ones stored their rows, and what their policies meant.

No rule asks which version it runs under. Old rules are not imitated either: what they decided is sealed.
"""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from faultledger.model.entries import Checkpoint, EngineVersion, Entry
from faultledger.model.names import code_key
from faultledger.model.output import StateRow
from faultledger.model.times import DAY

# Raise this, at most once between two published versions, for any change of decisions under an unchanged policy, or of
# the rows' format.
ENGINE_VERSION = 3

_Json = dict[str, Any]
_Conversion = Callable[[str, _Json, _Json], None]  # of a row's kind, the row, and the `meta` row


class NewerEngine(Exception):
    def __init__(self, version: int) -> None:
        super().__init__(f"the log needs engine version {version}, and this is version {ENGINE_VERSION}: upgrade")
        self.version = version


def version_of(rows: Iterable[tuple[str, str, str | bytes | None]]) -> int:
    """The version that wrote these rows. Every commit writes the `meta` row, so every set of changes has it."""
    meta = next((value for kind, _, value in rows if kind == "meta"), None)
    return int(msgspec.json.decode(meta)["engine"]) if meta else ENGINE_VERSION


def older_version(entry: Entry) -> int | None:
    """The earlier version under which, as this entry shows, some of its log was decided."""
    version = ENGINE_VERSION
    if isinstance(entry, EngineVersion):
        version = entry.version
    elif isinstance(entry, Checkpoint):
        version = entry.seal or version_of(entry.rows)
    return version if version < ENGINE_VERSION else None


def in_current_format(rows: Iterable[StateRow]) -> list[StateRow]:
    rows = list(rows)
    version = version_of((row.kind, row.key, row.value) for row in rows)
    if version > ENGINE_VERSION:
        raise NewerEngine(version)
    if version == ENGINE_VERSION:
        return rows
    conversions = [convert for newer, convert in _CONVERSIONS.items() if newer > version]
    meta = next(msgspec.json.decode(row.value) for row in rows if row.kind == "meta" and row.value)
    return _one_row_a_fault([_converted(row, meta, conversions) for row in rows])


def _one_row_a_fault(rows: list[StateRow]) -> list[StateRow]:
    """Where two spellings of a code have become one, the open or newer fault gets it, and the other is set apart."""
    faults = [
        (msgspec.json.decode(row.value), index) for index, row in enumerate(rows) if row.kind == "fault" and row.value
    ]
    seen = set()
    for fault, index in sorted(
        faults, key=lambda item: ("episode" in item[0], item[0]["newest"], item[0]["key"]), reverse=True
    ):
        if (identity := (fault["node"], fault["device"], fault["code"])) in seen:
            rows[index] = replace(
                rows[index], value=msgspec.json.encode(fault | {"code": f"{fault['name'].lower()} (old)"})
            )
        seen.add(identity)
    return rows


def _converted(stored: StateRow, meta: _Json, conversions: list[_Conversion]) -> StateRow:
    if not stored.value:
        return stored
    row = msgspec.json.decode(stored.value)
    for convert in conversions:
        convert(stored.kind, row, meta)
    if stored.kind == "meta":
        row["engine"] = ENGINE_VERSION
    return replace(stored, value=msgspec.json.encode(row))


# Version 1 to 2: timers got kinds, and each rule's fields moved into its own memory.

_TIMERS_OF_1 = {
    ("fault", "expire"): "expire",
    ("fault", "review"): "judge_again",
    ("fault", "end"): "end_episode",
    ("fault", "judge"): "software_window",
    ("fault", "lift"): "lift_quarantine",
    ("fault", "forget"): "forget_fault",
    ("node", "hold"): "end_hold",
    ("node", "probation"): "probation",
    ("node", "deadline"): "repair_deadline",
    ("silence", "end"): "end_silence",
    ("sighting", "forget"): "remove_row",
    ("ended_job", "forget"): "remove_row",
    ("meta", "guard"): "guard_rate",
    ("job", "end"): "end_job",
    ("job", "wait"): "job_wait",
    ("job", "deadline"): "job_deadline",
}
_EFFECTS_OF_1 = ("degrades", "interrupts", "isolates")


def _remember(holder: _Json, owner: str, **fields: str) -> None:
    """Moves fields into a rule's memory: `new name="old name"`."""
    if moved := {new: holder.pop(old) for new, old in fields.items() if old in holder}:
        holder.setdefault("memory", {})[owner] = moved


def _rename(holder: _Json, old: str, new: str) -> None:
    if old in holder:
        holder[new] = holder.pop(old)


def _from_1(kind: str, row: _Json, meta: _Json) -> None:
    for name, when in row.pop("timers", {}).items():
        family, _, about = name.partition(":")
        row.setdefault("timers", {}).setdefault(_TIMERS_OF_1[kind, family], {})[about] = when
    if kind == "meta":
        if row.get("guard_tripped", False) != row.pop("guard_tripped_live", False):
            row["memory"] = {"shadow": {}}
        _remember(row, "guard", tripped="guard_tripped", admissions="admissions")
    elif kind == "fault":
        _fault_from_1(row)
    elif kind == "node":
        _node_from_1(row)
    elif kind == "job":
        _remember(row, "shadow", crashes="shadow_crashes", failed="failed_in_shadow")
        filters = row["settings"].get("code_filters", {})
        row["settings"]["code_filters"] = {code_key(code): length for code, length in filters.items()}
    elif kind == "impact":
        _rename(row, "troubles", "faults")
        handled: dict[str, int] = {}
        for mark in row.get("handled", ()):
            origin, _, effect = mark.rpartition(" ")
            handled[origin] = max(handled.get(origin, 0), _EFFECTS_OF_1.index(effect))
        row["handled"] = handled


def _fault_from_1(fault: _Json) -> None:
    fault["code"] = code_key(fault["code"])
    quarantines = fault.get("quarantines", {})
    if "level" in quarantines and quarantines["level"]["reason"].endswith("which only an operator releases"):
        quarantines[""] = quarantines.pop("level") | {"rule": "level"}
    if fault.get("closed_by") in ("repair", "release") and "episode" not in fault:  # as good as always a `once`
        fault["was_once"] = True
        for when in fault.get("timers", {}).get("forget_fault", {}).values():
            when[0] += 370 * DAY
    _remember(fault, "echo", times="recent_times")
    _remember(fault, "frequency", by_rule="counts")
    _remember(fault, "software_window", counts="pending")
    if episode := fault.get("episode"):
        _remember(episode, "echo", time="echo_time", held_until="echo_held_until", dropped="echo_dropped")
        _remember(episode, "relation", levels="related", triggering="triggering")
        if episode.pop("lasted", False):
            episode.setdefault("memory", {})["duration"] = {}


def _node_from_1(node: _Json) -> None:
    if "outage" in node:
        node["out_since"] = node["outage"]["since"]
    for device, target in node.get("targets", {}).items():
        _rename(target, "called", "wanted")
        if (live := target.pop("live", 0)) != target.get("standing", 0):
            node.setdefault("heard", {})[device] = live
        if probation := target.pop("probation", None):
            target["memory"] = {"probation": {k: v for k, v in zip(("standing", "since"), probation, strict=True) if v}}
    _remember(node, "shadow", standings="heard", repairs="withdrawn_in_shadow")


# Version 2 to 3: a boot leads to a routine check, all that a node awaits is a task, and a row expires with no timer.


def _from_2(kind: str, row: _Json, meta: _Json) -> None:
    if removal := row.get("timers", {}).pop("remove_row", None):
        row["expires"] = removal[""][0]
    if kind == "inventory" and row.get("checks"):
        # A diskless node's new agent reports the boot that it finds, and that must not take the whole fleet out.
        row["booted_before"] = meta.get("clock", 0)
    elif kind == "meta":
        _remember(row, "incidents", opened="incidents")
    elif kind == "incident":
        _rename(row, "heard", "published")
    elif kind == "node":
        _tasks_from_2(row)


def _tasks_from_2(node: _Json) -> None:
    targets, timers = node.get("targets", {}), node.get("timers", {})
    tasks = {
        "repair": node.pop("repairs", {}),
        "repair set aside": node.get("memory", {}).get("shadow", {}).pop("repairs", {}),
        "escalate": {device: target.pop("escalation") for device, target in targets.items() if "escalation" in target},
        "verify": {"": node.pop("check")} if "check" in node else {},
        "overdue": {"": node.pop("overdue")} if "overdue" in node else {},
    }
    node["tasks"] = {kind: of_kind for kind, of_kind in tasks.items() if of_kind}
    _rename(timers, "repair_deadline", "task_deadline")
    for old, new in (("check_deadline", "task_deadline"), ("pass_in_shadow", "answer_in_shadow")):
        if (of_kind := timers.pop(old, None)) and tasks["verify"]:
            timers.setdefault(new, {})[str(tasks["verify"][""]["seq"])] = of_kind[""]


_NULL_SINCE_3 = {
    "await_apply": "`await_apply: null` now means `auto`, so repairs wait for a running `apply`: `false` is off",
    "checks": "`checks: null` also turns off routine checks, and `overdue` for every node",
}


def keys_read_otherwise(policy: _Json, version: int) -> list[str]:
    """What has become of the keys of a policy that was written for that version, where they changed their meaning."""
    return [text for key, text in _NULL_SINCE_3.items() if version < 3 and policy.get(key, False) is None]


# By the version that each leads to. A version that changed no row needs none.
_CONVERSIONS: dict[int, _Conversion] = {2: _from_1, 3: _from_2}
