"""What an order would reach, from the words that an operator typed. Nothing is logged."""

import itertools
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Literal, TypeVar

from msgspec import Struct, field

from faultledger.core import views
from faultledger.core.rows import InventoryRow
from faultledger.core.state import State
from faultledger.errors import UserError
from faultledger.formats.hostlist import MAX_HOSTS, expand
from faultledger.model.names import WHOLE_NODE, matches, name_key
from faultledger.model.times import LATEST, as_number, parse_duration, parse_time, quoted
from faultledger.model.view_types import HoldView

T = TypeVar("T")

_MOST_PATTERNS = 16
_MOST_DETAILS = 50
_PADDING = re.compile(r"(?<![0-9])0+(?=[0-9])|[-_]")


class OrderDraft(Struct, kw_only=True, forbid_unknown_fields=True):
    type: Literal["hold", "release", "retire", "silence", "window"]
    nodes: list[str] = []  # host lists, or for a silence patterns
    devices: list[str] = []  # lists too; a silence ignores them
    rack: str | None = None
    domain: str | None = None
    action: Literal["cordon", "isolate"] = "cordon"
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


def preview(state: State, draft: OrderDraft, actor: str, now: datetime) -> OrderPreview:
    known = {*state.inventory, *state.nodes, *state.pods, *state.scheduler}
    names = _words(draft.nodes, lambda word: state.resolve_node(word) in known)
    reach = _silenced if draft.type == "silence" else _named
    keys, missing = reach(state, draft, names, known)
    devices = [] if draft.type == "silence" else _words(draft.devices, lambda word: _has_device(state, keys, word))
    if len(names) * len(devices) > MAX_HOSTS:
        raise UserError(f"that is {len(names) * len(devices):,} targets; the limit is {MAX_HOSTS:,}")
    targets = {key: {state.resolve_device(key, device) for device in devices} or {WHOLE_NODE} for key in keys}
    by_look = {_look(key): key for key in known} if missing else {}
    unknown = [
        UnknownName(name, (near := by_look.get(_look(name))) and state.node_name(near, near)) for name in missing
    ]
    unknown += [
        UnknownName(f"device {device} of {listed.name}", None)
        for key in keys
        if (listed := state.inventory.get(key)) and listed.devices
        for device in devices
        if state.resolve_device(key, device) not in (*listed.devices, WHOLE_NODE)
    ]

    holds = [hold for hold in views.holds(state) if _reaches(state, targets, hold.node, hold.device)]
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
    )


def _words(words: list[str], is_name: Callable[[str], bool]) -> list[str]:
    """As on the command line: each is a list, unless it is the very name of something."""
    exact = [word.strip() for word in dict.fromkeys(words) if is_name(word)]
    lists = [word for word in words if word.strip() not in exact]
    return exact + (expand(lists) if lists else [])


def _has_device(state: State, keys: list[str], name: str) -> bool:
    return any(
        state.resolve_device(key, name) in (*(listed.devices if listed else ()), *(row.targets if row else ()))
        for key, listed, row in ((key, state.inventory.get(key), state.nodes.get(key)) for key in keys)
    )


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
    if sum("*" in name for name in names) > _MOST_PATTERNS:
        raise UserError(f"give at most {_MOST_PATTERNS} patterns")
    keys, missing = set() if names else set(known), []
    for name in names:
        pattern = name_key(name)
        spellings = (*known, *state.node_aliases) if "*" in pattern else (pattern,)
        found = {state.resolve_node(each) for each in spellings if matches(pattern, each)} & known
        keys |= found
        missing += [] if found else [name]
    if rack := name_key(draft.rack or ""):
        in_rack = {key for key, row in state.inventory.items() if row.rack and matches(rack, name_key(row.rack))}
        missing += [] if keys & in_rack or missing else [f"rack={draft.rack}"]
        keys &= in_rack
    return sorted(keys), missing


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
    jobs = (state.jobs[key] for key in sorted(keys))
    return [JobReached(job.name, job.user, isolates and job.settings.reschedule != "observe") for job in jobs]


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
