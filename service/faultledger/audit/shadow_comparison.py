"""Holds the outages that shadow mode would have made against the drains that people made."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from faultledger.core.policy import compile_policy
from faultledger.model.entries import PolicyChange, SchedulerState
from faultledger.model.levels import STANDINGS
from faultledger.model.names import device_key
from faultledger.store.connection.database import Connection
from faultledger.store.fold.decisions import shadow_decisions
from faultledger.store.fold.state import load_engine
from faultledger.store.history.results import Agreement, FalseAlarm, Miss, ShadowComparison
from faultledger.store.ledger import log
from faultledger.store.ledger.timeline import NO_BOUND, AsOf

_NO_FAULT = ("hold", "window", "routine_check", "campaign")  # rules that have a target out, and claim no fault of it


@dataclass
class _Spell:
    node: str
    start: datetime
    reason: str | None = None
    seq: int = 0
    end: datetime | None = None
    is_drain: bool = False  # of the scheduler's: not merely down
    began_down: bool = False

    def meets(self, other: "_Spell", slack: timedelta) -> bool:
        return all(one.end is None or two.start <= one.end + slack for one, two in ((self, other), (other, self)))


def compare_with_people(connection: Connection, cluster: str, since: datetime, slack: timedelta) -> ShadowComparison:
    resolve = load_engine(connection, cluster).engine.state.resolve_node
    now, periods = log.log_time(connection), list(_in_shadow(connection, cluster))
    ours = _our_outages(connection, cluster, resolve, periods)
    theirs = _their_drains(connection, cluster, resolve)
    lengths = ((period.end or now) - max(period.start, since) for period in periods)
    found = ShadowComparison(
        shadow_seconds=sum(max(0, length.total_seconds()) for length in lengths), heard_from_scheduler=bool(theirs)
    )
    for node in sorted(ours.keys() | theirs.keys()):
        agreed: list[_Spell] = []
        for outage in (each for each in ours[node] if each.start >= since):
            near = (each for apart in (timedelta(0), slack) for each in theirs[node] if each.meets(outage, apart))
            if (drain := next(near, None)) and drain not in agreed:  # a fault that flaps under one drain counts once
                agreed.append(drain)
                found.agreed.append(_agreement(outage, drain))
            elif drain is None:
                alarm = FalseAlarm(
                    node=outage.node,
                    decided_at=outage.start,
                    ended_at=outage.end,
                    decision=outage.seq,
                    reason=outage.reason or "",
                )
                found.false_alarms.append(alarm)
        for drain in (each for each in theirs[node] if each.is_drain and each.start >= since):
            was_watching = any(each.start <= drain.start <= (each.end or now) for each in periods)
            if was_watching and not any(drain.meets(outage, slack) for outage in ours[node]):
                found.missed.append(Miss(node=drain.node, drained_at=drain.start, their_reason=drain.reason))
    return found


def _agreement(outage: _Spell, drain: _Spell) -> Agreement:
    return Agreement(
        node=outage.node,
        first="faultledger" if outage.start <= drain.start else "scheduler" if drain.began_down else "people",
        by_seconds=abs((drain.start - outage.start).total_seconds()),
        decided_at=outage.start,
        drained_at=drain.start,
        decision=outage.seq,
        reason=outage.reason or "",
        their_reason=drain.reason,
    )


def _in_shadow(connection: Connection, cluster: str) -> Iterator[_Spell]:
    """Newest first. Each policy is a period of its own."""
    end, before = None, NO_BOUND
    while (change := log.policy_at(AsOf(connection, cluster), before)) and change.position and change.at:
        if _is_shadow(change):
            yield _Spell("", change.at, end=end)
        end, before = change.at, change.position - 1


def _is_shadow(change: PolicyChange) -> bool:
    return "shadow" in change.policy and compile_policy(change.policy, change.defaults).shadow


def _our_outages(
    connection: Connection, cluster: str, resolve: Callable[[str], str], periods: list[_Spell]
) -> dict[str, list[_Spell]]:
    outages: dict[str, list[_Spell]] = defaultdict(list)
    targets_out: dict[str, set[tuple[str | None, str]]] = defaultdict(set)
    returns_to_live = sorted({each.end for each in periods if each.end} - {each.start for each in periods})
    for stored in shadow_decisions(connection, cluster, STANDINGS):
        decision = stored.decision
        node, target = resolve(decision["node"]), (stored.node_key, device_key(decision["device"]))
        last = outages[node][-1] if outages[node] else None
        if last and last.end and last.end <= stored.at:
            last = None
            targets_out[node].clear()
        # What the guard held back was called for all the same.
        if decision.get("wanted", decision["action"]) in ("cordon", "isolate") and decision["rule"] not in _NO_FAULT:
            targets_out[node].add(target)
        else:
            targets_out[node].discard(target)
        if targets_out[node] and last is None:
            end = next((moment for moment in returns_to_live if moment > stored.at), None)
            outages[node].append(_Spell(decision["node"], stored.at, decision["reason"], stored.seq, end))
        elif last and not targets_out[node]:
            last.end = stored.at
    return outages


def _their_drains(connection: Connection, cluster: str, resolve: Callable[[str], str]) -> dict[str, list[_Spell]]:
    drains: dict[str, list[_Spell]] = defaultdict(list)
    for at, entry in log.entries_of_type(connection, cluster, SchedulerState):
        spells = drains[resolve(entry.node)]
        last = spells[-1] if spells and spells[-1].end is None else None
        if not (entry.drained or entry.down):
            if last:
                last.end = at
            continue
        if last is None:
            start = min(at, entry.time or at)
            spells.append(last := _Spell(entry.node, start, entry.message, began_down=not entry.drained))
        if entry.drained and not last.is_drain:
            last.is_drain, last.reason = True, entry.message
    return drains
