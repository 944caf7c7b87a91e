"""What an order would do: the decisions of a dry run, and the difference between the state before it and after."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from faultledger.api.orders.draft import OrderWords
from faultledger.api.orders.expansion import Expansion, expand_order
from faultledger.core.dry_run import Consequences, DryRun
from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.node_rows import ESCALATIONS
from faultledger.core.fleet.state import State
from faultledger.core.jobs.recovery.steps import Phase
from faultledger.core.jobs.rows import Impact
from faultledger.core.standings import views as standing_views
from faultledger.model.decisions import JobDecision, as_json
from faultledger.model.levels import CORDON, LEVEL, STANDINGS
from faultledger.model.names import WHOLE_NODE, name_key
from faultledger.model.previews import JobReached, OrderPreview, Overruled, Uncovered
from faultledger.model.times import LATEST, to_datetime
from faultledger.model.view_types import HoldView

MOST_DECISIONS = 1000
_MOST_DETAILS = 50
_TIME_TO_TYPE = timedelta(minutes=2)  # a start that is this recent was meant as "now"
_GOES_ON = ("recovered", "stop_switch")  # the only decisions about a job that do not stop its training

Reached = dict[str, set[str]]


def preview(run: DryRun, draft: OrderWords, actor: str, keep_going: Callable[[], bool] = lambda: True) -> OrderPreview:
    state = run.state
    order = expand_order(state, draft, actor)
    found = order.targets
    nodes = [state.node_name(key, key) for key in found.reached]
    unlisted = [name for name in found.names if state.inventory and state.resolve_node(name) not in state.inventory]
    holds = list(itertools.islice(_holds(state, found.reached), _MOST_DETAILS))
    replaced, free_name = _rivals(run, found.reached, draft.name or actor) if draft.type == "hold" else ([], None)
    is_whole = draft.type == "retire" and any(WHOLE_NODE in devices for devices in found.reached.values())
    removed = nodes if is_whole else []
    before = _Before(state, found.reached, returns=draft.type in ("release", "retire"))

    after = run.apply(order.parsed, keep_going)

    overruled, uncovered = before.overruled(), before.uncovered()
    checked, unchecked = before.checks()
    ignored = [*(f"an order of the type '{draft.type}' has no '{key}'" for key in order.unused), *after.ignored]
    start, end = _period(order, to_datetime(run.now))
    return OrderPreview(
        entries=order.entries,
        names=found.names,
        devices=found.devices,
        nodes=nodes or sorted({each.node for each in (*overruled, *uncovered)}),
        unlisted=unlisted,
        unknown=found.unknown,
        start=start,
        end=end,
        starts_in_past=start is not None and start < to_datetime(run.now) - _TIME_TO_TYPE,
        holds=holds,
        replaced=replaced,
        free_name=free_name,
        decisions=[as_json(each) for each in after.decisions[:MOST_DECISIONS]],
        decisions_count=len(after.decisions),
        decisions_by_action=dict(Counter(each.action for each in after.decisions)),
        ignored=ignored[:_MOST_DETAILS],
        ignored_count=len(ignored),
        jobs=before.jobs(after),
        overruled=overruled[:_MOST_DETAILS],
        overruled_count=len(overruled),
        uncovered=uncovered[:_MOST_DETAILS],
        uncovered_count=len(uncovered),
        checked=checked,
        unchecked=unchecked,
        still_escalated=before.still_escalated(),
        removed=removed,
        behind=run.behind,
        untried=after.untried,
    )


class _Before:
    """Notes how things stand. The engine then changes the state in place, and the methods tell the difference."""

    def __init__(self, state: State, reached: Reached, *, returns: bool) -> None:
        self._state = state
        # The rows of a node and a target may be dropped, so their names are taken now.
        self._episodes: list[tuple[Fault, Episode, bool, bool, str, str | None]] = []
        self._quarantines: list[tuple[str, str, str | None, str, Overruled]] = []
        for key, node in state.nodes.items():
            for device, target in node.targets.items():
                for rule, each in target.quarantines.items():
                    self._quarantines.append(
                        (key, device, None, rule, Overruled(node.name, target.name, None, each.reason))
                    )
            for fault in state.active.get(key, {}).values():
                names = node.name, node.targets[fault.device].name
                if episode := fault.episode:
                    self._episodes.append((fault, episode, episode.open, episode.hiding is not None, *names))
                for rule, each in fault.quarantines.items():
                    self._quarantines.append(
                        (key, fault.device, fault.code, rule, Overruled(*names, None, each.reason))
                    )
        self._jobs = {
            job
            for node in reached.keys() & state.pods.keys()
            for device in reached[node]
            for job in state.jobs_on(node, device)
        }
        # A failed job stays registered, and does not run. In shadow mode it has failed only on paper.
        self._running = {
            key: job for key, job in state.jobs.items() if job.state != Phase.FAILED or state.policy.shadow
        }
        self._returning = [
            (key, state.node_name(key, key), key in state.inventory, _is_out(state, key, devices))
            for key, devices in (reached.items() if returns else ())
        ]

    def overruled(self) -> list[Overruled]:
        found = [
            Overruled(node, device, self._state.code_name(fault), _described(episode))
            for fault, episode, was_open, _, node, device in self._episodes
            if was_open and not episode.open
        ]
        found += [each[4] for each in self._quarantines if not self._has_quarantine(*each[:4])]
        return sorted(found, key=lambda each: (each.node, each.code is None, each.device or "", each.code or ""))

    def _has_quarantine(self, node: str, device: str, code: str | None, rule: str) -> bool:
        row = self._state.nodes.get(node)
        holder = self._state.fault(node, device, code) if code else row.targets.get(device) if row else None
        return holder is not None and rule in holder.quarantines

    def uncovered(self) -> list[Uncovered]:
        found = [
            Uncovered(
                node,
                device,
                self._state.code_name(fault),
                _described(episode),
                STANDINGS[LEVEL[episode.worst[0]].standing],
            )
            for fault, episode, _, was_hidden, node, device in self._episodes
            if was_hidden and episode.visible
        ]
        return sorted(
            found, key=lambda each: (-STANDINGS.index(each.standing), each.node, each.device or "", each.code)
        )

    def jobs(self, after: Consequences) -> list[JobReached]:
        """Those on the targets, and those that anything new bears on."""
        steps = (each for each in after.decisions if isinstance(each, JobDecision))
        stopped = {name_key(each.job) for each in steps if each.action not in _GOES_ON}
        hit = {row.job for row in after.changed if isinstance(row, Impact) and row.faults}
        keys = sorted((self._jobs | hit | stopped) & self._running.keys())
        return [JobReached(self._running[key].name, self._running[key].user, key in stopped) for key in keys]

    def checks(self) -> tuple[list[str], list[str]]:
        """The nodes that await a check, and those that were out and await none. One that has left is neither."""
        checked, unchecked = [], []
        for key, name, was_listed, was_out in self._returning:
            if (row := self._state.nodes.get(key)) and row.is_unchecked:
                checked.append(name)
            elif was_out and was_listed == (key in self._state.inventory):
                unchecked.append(name)
        return checked, unchecked

    def still_escalated(self) -> list[str]:
        rows = ((self._state.nodes.get(key), name) for key, name, *_ in self._returning)
        return [name for row, name in rows if row and row.tasks_of(ESCALATIONS)]


def _described(episode: Episode) -> str:
    return episode.worst[0] + (f": {episode.message}" if episode.message else "")


def _is_out(state: State, node: str, devices: set[str]) -> bool:
    targets = state.nodes[node].targets.items() if node in state.nodes else ()
    return any(target.standing >= CORDON and not devices.isdisjoint((device, WHOLE_NODE)) for device, target in targets)


def _holds(state: State, reached: Reached, *, of_devices_too: bool = True) -> Iterator[HoldView]:
    for key in sorted(reached.keys() & state.nodes.keys()):
        if any(target.holds for target in state.nodes[key].targets.values()):
            takes_all = of_devices_too and WHOLE_NODE in reached[key]
            for hold in standing_views.node_details(state, state.nodes[key])["holds"]:
                if takes_all or state.resolve_device(key, hold.device) in reached[key]:
                    yield hold


def _rivals(run: DryRun, reached: Reached, name: str) -> tuple[list[HoldView], str]:
    """The holds of this name on these very targets, and a name that none of them has."""
    holds = list(_holds(run.state, reached, of_devices_too=False))
    taken = {name_key(hold.name) for hold in holds}
    # An entry that the dry run left out may be a hold. None of those has the log's next position in its name.
    first = run.state.meta.position + run.behind + 1 if run.behind else 2
    candidates = itertools.chain([] if run.behind else [name], (f"{name}-{each}" for each in itertools.count(first)))
    free = next(each for each in candidates if name_key(each) not in taken)
    return [hold for hold in holds if name_key(hold.name) == name_key(name)], free


def _period(order: Expansion, now: datetime) -> tuple[datetime | None, datetime | None]:
    if not order.entries:
        return None, None
    start, length = (getattr(order.parsed[0], name, None) for name in ("start", "duration"))
    if length is None or "for" not in order.entries[0]:
        return start, None
    return start, min((start or now) + timedelta(seconds=length), LATEST)
