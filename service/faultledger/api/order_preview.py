"""What an order would reach, from the words that an operator typed. Nothing is logged."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from functools import cache
from typing import Literal, TypeVar

from msgspec import Struct, field

from faultledger.api.contract.limits import MAX_UNKNOWN_NODES
from faultledger.api.ingest.weights import too_many_unknown
from faultledger.core import views
from faultledger.core.fleet.demands import Demand
from faultledger.core.fleet.fault_rows import Fault
from faultledger.core.fleet.node_rows import InventoryRow
from faultledger.core.fleet.state import State
from faultledger.core.jobs import impact
from faultledger.core.jobs.recovery import sub_health
from faultledger.core.jobs.recovery.steps import Phase
from faultledger.core.maintenance.rows import Absence, DuringWork
from faultledger.core.maintenance.silences import SilenceRow
from faultledger.core.maintenance.windows import WindowRow, is_discarded
from faultledger.core.repairs import routine
from faultledger.core.repairs.settings import checks_of
from faultledger.core.standings import views as standing_views
from faultledger.errors import UserError
from faultledger.formats import budget
from faultledger.formats.fields.hostlist import TooMany, expand, expand_devices, require_few_targets
from faultledger.model.entries import MAX_DEVICES
from faultledger.model.levels import CORDON, LEVEL, STANDINGS
from faultledger.model.names import WHOLE_NODE, code_key, device_key, matches, name_key
from faultledger.model.times import LATEST, as_number, parse_duration, parse_time, quoted
from faultledger.model.values import MAX_NAME_BYTES
from faultledger.model.view_types import HoldView

T = TypeVar("T")
_Fates = tuple[list[Fault], list[Fault]]  # those that are discarded, and those that take effect

_MOST_PATTERNS = 16
_STARS_IN_A_COMPARISON = 4
_MOST_DETAILS = 50
_LIST_SYNTAX = re.compile(r"[,\[]")
_LIST_OF_NUMBERS = re.compile(r"[0-9,\[\] -]+")
_PADDING = re.compile(r"(?<![0-9])0+(?=[0-9])|[-_]")


class OrderDraft(Struct, kw_only=True, forbid_unknown_fields=True):
    type: Literal["hold", "release", "retire", "silence", "window", "unhold", "unsilence", "end_window"]
    nodes: list[str] = []  # host lists, or for a silence patterns
    devices: list[str] = []  # lists too, or for a silence patterns
    code: str | None = None  # a silence's pattern
    rack: str | None = None
    domain: str | None = None
    action: Literal["cordon", "isolate"] = "cordon"
    force: bool = False  # of a release
    name: str | None = None
    duration: str | None = field(default=None, name="for")
    start: str | None = field(default=None, name="from")


class UnknownName(Struct):
    name: str
    similar: str | None


class JobReached(Struct):
    job: str
    user: str | None
    interrupted: bool


class Overruled(Struct):
    """An open fault that the order would close, or a quarantine that it would lift."""

    node: str
    device: str | None
    code: str | None
    text: str


class Uncovered(Overruled):
    """A hidden fault that the order would let take effect."""

    standing: str  # what its level calls for


class OrderPreview(Struct, kw_only=True):
    names: list[str]  # the host lists, expanded: what the entries are to name
    devices: list[str]
    nodes: list[str]  # the known ones that it reaches
    unknown: list[UnknownName]  # nodes, devices, racks and domains that match nothing
    start: datetime | None
    end: datetime | None
    jobs: list[JobReached]
    overruled: list[Overruled]  # some of them
    overruled_count: int
    holds: list[HoldView]  # some of those that the targets have
    replaced: list[HoldView]  # of a hold: those of the same name, whose place it would take
    free_name: str | None  # a name that would replace none
    uncovered: list[Uncovered] = []  # the worst of them
    uncovered_count: int = 0
    checked: list[str] = []  # of a release or a retirement: the nodes that must then pass a check
    unchecked: list[str] = []  # and those that are out, and get none


def preview(state: State, draft: OrderDraft, actor: str, now: datetime) -> OrderPreview:
    """Heartbeats may wait for it, so each part of the work is counted before it is done."""
    for name in ("code", "rack", "domain", "name", "duration", "start"):
        if len(getattr(draft, name) or "") > MAX_NAME_BYTES:
            raise UserError(f"{quoted(getattr(draft, name))} is longer than {MAX_NAME_BYTES} bytes")
    if len(draft.devices) > MAX_DEVICES:
        raise TooMany(f"that is {len(draft.devices):,} devices; the limit is {MAX_DEVICES:,}")
    try:
        with budget.one_request():
            return _preview(state, draft, actor, now)
    except budget.OverBudget as error:
        raise TooMany(f"{error} Give fewer lists or patterns.") from None


def _preview(state: State, draft: OrderDraft, actor: str, now: datetime) -> OrderPreview:
    if draft.type in _ENDINGS:
        return _of_ending(state, draft, draft.name or actor)
    known = {*state.inventory, *state.nodes, *state.pods, *state.scheduler}
    names = _words(draft.nodes, lambda word: state.resolve_node(word) in known)
    reach = _silenced if draft.type == "silence" else _named
    keys, missing = reach(state, draft, names, known)
    if draft.type == "window" and len(missing) > MAX_UNKNOWN_NODES:
        raise TooMany(f"the window {too_many_unknown(len(missing))}")
    if draft.type == "silence":
        devices, unmatched = _silenced_devices(state, draft, keys)
        require_few_targets(len(names), len(devices))  # a rack or a pattern is one entry, whatever it matches
    else:
        require_few_targets(len(keys), len(draft.devices))
        devices, unmatched = _devices(draft.devices, lambda word: _has_device(state, keys, word)), []
        require_few_targets(max(len(names), len(keys)), len(devices))
    parts = [] if draft.type == "silence" else devices
    targets = {key: {state.resolve_device(key, device) for device in parts} or {WHOLE_NODE} for key in keys}
    by_look = {_look(key): key for key in known} if missing else {}
    unknown = [
        UnknownName(name, (near := by_look.get(_look(name))) and state.node_name(near, near))
        for name in missing[:_MOST_DETAILS]
    ]
    unknown += [UnknownName(name, None) for name in missing[_MOST_DETAILS:]]
    unknown += [
        UnknownName(f"device {device} of {listed.name}", None)
        for key in keys
        if (listed := state.inventory.get(key)) and listed.devices
        for device in parts
        if (part := state.resolve_device(key, device)) not in listed.devices and part != WHOLE_NODE
    ]
    unknown += [UnknownName(f"device {device}", None) for device in unmatched]
    if draft.code and _LIST_SYNTAX.search(draft.code) and not state.policy.code(code_key(draft.code)).name:
        unknown.append(UnknownName(f"code {draft.code} (a code is one pattern, never a list)", None))

    holds = [hold for hold in standing_views.holds(state) if _reaches(state, targets, hold.node, hold.device)]
    overruled = _overruled(state, targets) if draft.type in ("release", "retire") else []
    name = draft.name or actor
    rivals = [
        hold
        for hold in (holds if draft.type == "hold" else ())
        if state.resolve_device(key := name_key(hold.node), hold.device) in targets[key]
    ]
    taken = {name_key(hold.name) for hold in rivals}
    candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    start, end = _period(draft, now)
    checked, unchecked = _checks_after(state, draft, targets)
    return OrderPreview(
        names=names,
        devices=devices,
        nodes=[state.node_name(key, key) for key in keys],
        unknown=unknown,
        start=start,
        end=end,
        jobs=_jobs(state, targets, isolates=(draft.type, draft.action) == ("hold", "isolate")),
        overruled=overruled[:_MOST_DETAILS],
        overruled_count=len(overruled),
        holds=holds[:_MOST_DETAILS],
        replaced=[hold for hold in rivals if name_key(hold.name) == name_key(name)],
        free_name=next(each for each in candidates if name_key(each) not in taken) if draft.type == "hold" else None,
        checked=checked,
        unchecked=unchecked,
    )


def _checks_after(state: State, draft: OrderDraft, targets: dict[str, set[str]]) -> tuple[list[str], list[str]]:
    checked, unchecked = [], []
    for key, devices in targets.items() if draft.type in ("release", "retire") else ():
        if draft.type == "retire" and WHOLE_NODE in devices:
            continue
        parts = state.nodes[key].targets if key in state.nodes else {}
        reached = {device for device in parts if WHOLE_NODE in devices or device in devices}
        forced = reached if draft.force and draft.type == "release" else set()
        is_owed = any(
            part.holds or (device not in forced and (part.is_unchecked or part.automatic >= CORDON))
            for device, part in parts.items()
        )
        if checks_of(state, key) and (is_owed or (draft.type == "retire" and not routine.is_suspect(state))):
            checked.append(state.node_name(key, key))
        elif any(parts[device].standing >= CORDON for device in reached):
            unchecked.append(state.node_name(key, key))
    return checked, unchecked


def _of_ending(state: State, draft: OrderDraft, name: str) -> OrderPreview:
    noun, faults_of = _ENDINGS[draft.type]
    found = faults_of(state, draft, name_key(name))
    discarded, shown = found or ([], [])
    overruled = [Overruled(*_told(state, each)) for each in discarded if each.episode and each.episode.open]
    uncovered = [
        Uncovered(*_told(state, each), STANDINGS[LEVEL[each.episode.worst[0]].standing])
        for each in shown
        if each.episode
    ]
    uncovered.sort(key=lambda each: -STANDINGS.index(each.standing))
    return OrderPreview(
        names=[],
        devices=[],
        nodes=sorted({each.node for each in (*overruled, *uncovered)}),
        unknown=[] if found else [UnknownName(f"the {noun} {quoted(name)}", None)],
        start=None,
        end=None,
        jobs=_jobs_hit(state, shown),
        overruled=overruled[:_MOST_DETAILS],
        overruled_count=len(overruled),
        holds=[],
        replaced=[],
        free_name=None,
        uncovered=uncovered[:_MOST_DETAILS],
        uncovered_count=len(uncovered),
    )


def _jobs_hit(state: State, faults: list[Fault]) -> list[JobReached]:
    """By the faults' present levels. A frequency rule may raise them once they show."""
    interrupted: dict[str, bool] = {}
    for fault in faults:
        assert fault.episode
        settings = state.policy.code(fault.code)
        demands = [
            Demand(fault.device, LEVEL[level], rule, fault.name, settings, fault.episode)
            for level, rule in fault.episode.levels
        ]
        for key, pods in state.pods.get(fault.node, {}).items():
            for hit in filter(None, (impact.from_demands(state, pod, demands) for pod in pods)):
                stops = hit.interrupts or bool(sub_health.to_act_on(state.jobs[key], [hit]))
                interrupted[key] = interrupted.get(key) or stops
    return _running(state, interrupted)


def _told(state: State, fault: Fault) -> tuple[str, str | None, str, str]:
    assert fault.episode
    node, message = state.nodes[fault.node], fault.episode.message
    text = fault.episode.worst[0] + (f": {message}" if message else "")
    return node.name, node.targets[fault.device].name, state.policy.code(fault.code).name or fault.name, text


def _windows_on(state: State, node: str) -> set[str]:
    target = row.targets.get(WHOLE_NODE) if (row := state.nodes.get(node)) else None
    return {hold.window for hold in target.holds.values() if hold.window} if target else set()


def _of_window(state: State, node: str, window: str) -> list[Fault]:
    """The faults that opened during planned work, unless another window goes on hiding them."""
    if _windows_on(state, node) - {window}:
        return []
    return [fault for fault in state.active_on(node) if fault.episode and DuringWork.of(fault.episode)]


def _at_end_of_window(state: State, _: OrderDraft, key: str) -> _Fates | None:
    if (row := state.table(WindowRow).get(key)) is None:
        return None
    nodes = dict.fromkeys(map(state.resolve_node, row.nodes if row.begun else ()))
    hidden = [fault for node in nodes for fault in _of_window(state, node, key)]
    kept = [fault for fault in hidden if not is_discarded(state, fault)]
    return [fault for fault in hidden if is_discarded(state, fault)], _showing(state, kept)


def _showing(state: State, faults: list[Fault]) -> list[Fault]:
    """Once their window is gone. A silence goes on hiding a fault, and so does the scheduler's reboot."""
    absent = state.table(Absence)
    return [fault for fault in faults if fault.episode and not fault.episode.silences and fault.node not in absent]


def _at_end_of_silence(state: State, _: OrderDraft, key: str) -> _Fates | None:
    if (row := state.table(SilenceRow).get(key)) is None:
        return None
    hidden = [fault for _, fault in sorted(state.silenced.get(key, {}).items())]
    if row.discard:
        return hidden, []
    return [], [
        fault
        for fault in hidden
        if (episode := fault.episode) and len(episode.silences) == 1
        if not (DuringWork.of(episode) and _windows_on(state, fault.node))
    ]


def _at_end_of_hold(state: State, draft: OrderDraft, key: str) -> _Fates | None:
    """Lifting a window's hold takes the node out of the window."""
    if len(draft.nodes) != 1 or len(draft.devices) > 1:
        raise UserError("an unhold is previewed for one node or device")
    node = state.resolve_node(draft.nodes[0])
    device = state.resolve_device(node, next(iter(draft.devices), None))
    target = row.targets.get(device) if (row := state.nodes.get(node)) else None
    if target is None or (hold := target.holds.get(key)) is None:
        return None
    hidden = _of_window(state, node, hold.window) if hold.window else []
    return [], _showing(state, hidden)


_ENDINGS: dict[str, tuple[str, Callable[[State, OrderDraft, str], _Fates | None]]] = {
    "end_window": ("window", _at_end_of_window),
    "unsilence": ("silence", _at_end_of_silence),
    "unhold": ("hold", _at_end_of_hold),
}


def _words(
    words: list[str], is_name: Callable[[str], bool], expand: Callable[[list[str]], list[str]] = expand
) -> list[str]:
    """As on the command line: each is a list, unless it is the very name of something."""
    exact = dict.fromkeys(word.strip() for word in dict.fromkeys(words) if is_name(word))
    lists = [word for word in words if word.strip() not in exact]
    return [*exact, *(expand(lists) if lists else [])]


def _devices(words: list[str], is_name: Callable[[str], bool]) -> list[str]:
    return _words(words, is_name, expand_devices)


def _has_device(state: State, keys: list[str], name: str) -> bool:
    def is_on(key: str) -> bool:
        device, listed, row = state.resolve_device(key, name), state.inventory.get(key), state.nodes.get(key)
        return bool((listed and device in listed.devices) or (row and device in row.targets))

    return len(name) <= MAX_NAME_BYTES and any(map(is_on, keys))


def _look(name: str) -> str:
    """The same for `gpu-51`, `GPU051` and `gpu-051.example.org`."""
    return _PADDING.sub("", name_key(name).partition(".")[0])


def _named(state: State, draft: OrderDraft, names: list[str], known: set[str]) -> tuple[list[str], list[str]]:
    if patterns := [name for name in (*names, *draft.devices) if "*" in name and state.resolve_node(name) not in known]:
        raise UserError(f"{quoted(patterns[0])} is a pattern, which only a silence takes; use a list such as n[01-16]")
    keys = [key for name in names if (key := state.resolve_node(name)) in known]
    missing = [name for name in names if state.resolve_node(name) not in known]
    for domain in filter(None, (draft.rack and f"rack={draft.rack}", draft.domain)):
        members = state.labelled(InventoryRow, "=".join(map(name_key, domain.split("=", 1))))
        keys += sorted(members)
        missing += [] if members else [domain]
    return list(dict.fromkeys(keys)), missing


def _silenced(state: State, draft: OrderDraft, names: list[str], known: set[str]) -> tuple[list[str], list[str]]:
    keys, missing = set() if names else set(known), []
    for name in _with_few_patterns(names):
        pattern = name_key(name)
        spellings = _matching(pattern, (*known, *state.node_aliases)) if "*" in pattern else (pattern,)
        found = set(map(state.resolve_node, spellings)) & known
        keys |= found
        missing += [] if found else [name]
    if rack := name_key(draft.rack or ""):
        racks = set(_matching(rack, {name_key(row.rack) for row in state.inventory.values() if row.rack}))
        in_rack = {key for key, row in state.inventory.items() if row.rack and name_key(row.rack) in racks}
        missing += [] if keys & in_rack or missing else [f"rack={draft.rack}"]
        keys &= in_rack
    return sorted(keys), missing


def _silenced_devices(state: State, draft: OrderDraft, keys: list[str]) -> tuple[list[str], list[str]]:
    """The patterns, and those that match no device. Brackets and commas may be part of a device's name."""
    if not draft.devices:
        return [], []
    listed = [each for key in keys if (row := state.inventory.get(key)) for each in row.devices.items()]
    aliases = {alias for _, device in listed for alias in device.aliases}
    spellings = {WHOLE_NODE, *(key for key, _ in listed), *map(name_key, aliases), *map(device_key, aliases)}
    spellings.update(device for key in keys if key in state.nodes for device in state.nodes[key].targets)

    @cache
    def is_known(word: str) -> bool:
        if len(word) > MAX_NAME_BYTES:
            return False
        pattern = device_key(word)
        return any(True for _ in _matching(pattern, spellings)) if "*" in pattern else pattern in spellings

    def is_name(word: str) -> bool:
        if is_known(word) or not _LIST_SYNTAX.search(word):
            return True
        try:
            return not (
                _LIST_OF_NUMBERS.fullmatch(word) or any(map(is_known, _with_few_patterns(expand_devices([word]))))
            )
        except TooMany:
            raise
        except UserError:
            return True

    devices = _with_few_patterns(_devices(_with_few_patterns(draft.devices), is_name))
    return devices, [device for device in devices if listed and not is_known(device)]


def _matching(pattern: str, spellings: Collection[str]) -> Iterator[str]:
    budget.spend(budget.COMPARISONS, len(spellings) * (1 + pattern.count("*") // _STARS_IN_A_COMPARISON))
    return (each for each in spellings if matches(pattern, each))


def _with_few_patterns(words: list[str]) -> list[str]:
    if sum("*" in word for word in words) > _MOST_PATTERNS:
        raise UserError(f"give at most {_MOST_PATTERNS} patterns")
    return words


def _reaches(state: State, targets: dict[str, set[str]], node: str, device: str | None) -> bool:
    devices = targets.get(name_key(node), set())
    return WHOLE_NODE in devices or state.resolve_device(name_key(node), device) in devices


def _overruled(state: State, targets: dict[str, set[str]]) -> list[Overruled]:
    found = []
    for view in filter(None, (views.node(state, key) for key in targets if key in state.nodes)):
        found += [
            Overruled(view.node, each.device, each.code, each.level + (f": {each.message}" if each.message else ""))
            for each in view.faults
            if each.open
        ]
        found += [Overruled(view.node, each.device, None, each.reason) for each in view.quarantines]
    return [each for each in found if _reaches(state, targets, each.node, each.device)]


def _jobs(state: State, targets: dict[str, set[str]], *, isolates: bool) -> list[JobReached]:
    keys = {job for node, devices in targets.items() for device in devices for job in state.jobs_on(node, device)}
    return _running(state, dict.fromkeys(keys, isolates))


def _running(state: State, interrupted: dict[str, bool]) -> list[JobReached]:
    # A failed job stays registered, and does not run. In shadow mode it has failed only on paper.
    return [
        JobReached(job.name, job.user, interrupted[key] and job.settings.reschedule != "observe")
        for key in sorted(interrupted)
        if (job := state.jobs[key]).state != Phase.FAILED or state.policy.shadow
    ]


def _field(name: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise UserError(f"{name}: {error}") from None


def _length(text: str) -> timedelta:
    if as_number(text) is not None:
        number = text.strip()
        raise ValueError(f"{quoted(number)} has no unit: write {number}m, {number}h or {number}d")
    return timedelta(seconds=parse_duration(text))


def _period(draft: OrderDraft, now: datetime) -> tuple[datetime | None, datetime | None]:
    start = _field("from", parse_time, draft.start) if draft.start else None
    if not draft.duration:
        return start, None
    end = min((start or now) + _field("for", _length, draft.duration), LATEST)
    if end <= now:
        raise UserError("for: it would be over before it is sent")
    return start, end
