"""Why a node stands as it does, why a decision was made, and why a report led to nothing."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from faultledger.audit.orders_on_node import as_events, orders_on
from faultledger.audit.past_faults import as_they_were, with_messages
from faultledger.core.policy import Policy, compile_policy, settings_behind
from faultledger.errors import UserError
from faultledger.model.entries import JobPlaced, PolicyChange, Retire, encode_entry
from faultledger.model.levels import STANDINGS
from faultledger.model.names import device_key, name_key
from faultledger.model.times import quoted
from faultledger.model.view_types import NodeView
from faultledger.store.connection.database import Connection
from faultledger.store.fold import folds
from faultledger.store.fold.decisions import StoredDecision, decisions_of, find_decision, reasons_of
from faultledger.store.history import records
from faultledger.store.history.job_history import jobs_named
from faultledger.store.history.node_timeline import Logged, entries_with, field_text, outages_of, retirements_among
from faultledger.store.history.results import (
    MAX_EVENTS,
    DecisionExplanation,
    ExplainedFault,
    NodeExplanation,
    PastJob,
    PolicyInForce,
    Recoveries,
    TimelineEvent,
)
from faultledger.store.ledger import log
from faultledger.store.ledger.timeline import NO_BOUND, AsOf

_PLACEMENTS_A_JOB = 5  # read for each job that is asked for, since a job is placed again with each recovery


class NotFound(UserError):
    pass


def explain_node(
    connection: Connection, cluster: str, name: str, view: NodeView | None, at: datetime | None, limit: int
) -> NodeExplanation:
    """`view` is the node as it is now, or None if the state has forgotten it."""
    as_of = AsOf(connection, cluster, at)
    spelling = view.node if view else records.last_spelling(connection, cluster, name_key(name))
    # What happened before an alias was declared is filed under that alias.
    names = _names(spelling or name, view)
    keys = list(dict.fromkeys(map(name_key, names)))
    last = min(log.TIMELINE.last_key(as_of), folds.positions(connection, cluster).folded)
    orders = orders_on(as_of, last, names, view, limit + 1)
    if spelling is None and not any(isinstance(each.entry, Retire) for each in orders):
        raise NotFound(f"nothing is known of a node {quoted(name)} in the cluster {cluster!r}")
    now = None if at else view
    standings = None if at else _current_standings(as_of, view)
    if standings is None:
        standings = [stored for key in keys for stored in _past_standings(as_of, key)]
    if at:
        faults = [fault for key in keys for fault in records.faults_of(as_of, key, "open", MAX_EVENTS)]
        faults = as_they_were(as_of, faults, names, view, lambda fault: _own_level(as_of, fault))
    else:
        openings = [fault.position for fault in now.faults if fault.position] if now else []
        faults = [fault for fault in records.faults_opened_by(connection, cluster, openings) if fault.closed_at is None]
    standings.sort(key=lambda stored: device_key(stored.decision["device"]))
    events = [ranked for key in keys for ranked in _events(as_of, key, limit + 1)]
    events += (((event.time, 0, event.position or 0), event) for event in as_events(orders))
    events.sort(key=lambda pair: pair[0])
    causes = [each.causes for each in now.targets] + [each.causes for each in now.faults] if now else []
    return NodeExplanation(
        node=spelling or name.strip(),
        at=at,
        node_action=max((stored.decision["action"] for stored in standings), key=STANDINGS.index, default="release"),
        standings=[_why(as_of, stored) for stored in standings],
        faults=with_messages(as_of, faults, names),
        counts=now.counts if now else [],
        quarantines=now.quarantines if now else [],
        holds=now.holds if now else [],
        timeline=[event for _, event in reversed(events[-limit:])],
        more=len(events) > limit,
        targets=now.targets if now else [],
        escalations=now.escalations if now else [],
        scheduler=now.scheduler if now else None,
        causes=_entries(as_of, sorted(set().union(*causes))),
        out_since=now.out_since if now else _out_since(as_of, keys),
        retired_at=None if standings else _retired_at(as_of, last, names, orders),
    )


def _names(name: str, view: NodeView | None) -> list[str]:
    return list(dict.fromkeys([name.strip(), name_key(name), *(view.aliases if view else ())]))


def _own_level(as_of: AsOf, fault: ExplainedFault) -> str:
    change, opening = log.policy_at(as_of, fault.position), _entries(as_of, [fault.position])
    return _compiled(change).level_of(fault.code, opening[0].get("level")) if change and opening else fault.level


def _out_since(as_of: AsOf, keys: list[str]) -> datetime | None:
    starts = [
        outage.started_at
        for key in keys
        for stored in islice(decisions_of(as_of, key), 1)
        for outage in outages_of(as_of, key, stored.seq, 1)
        if outage.ended_seq is None or outage.ended_seq > stored.seq
    ]
    return min(starts, default=None)


def _retired_at(as_of: AsOf, last: int, names: list[str], orders: list[Logged]) -> datetime | None:
    retirements = [each for each in orders if isinstance(each.entry, Retire) and not device_key(each.entry.device)]
    if not retirements:
        return None
    texts = [field_text("node", name) for name in names]
    signs_of_life = [each.position for kind in ("node", "job") for each in entries_with(as_of, last, kind, texts, 1)]
    signs_of_life += [
        each.position for name in names for each in records.faults_of(as_of, name_key(name), "opening", 1)
    ]
    return retirements[-1].at if retirements[-1].position > max(signs_of_life, default=0) else None


def jobs_of_node(connection: Connection, cluster: str, name: str, view: NodeView | None, limit: int) -> list[PastJob]:
    """Those that were ever placed on it, newest first."""
    texts = [field_text("node", each) for each in _names(view.node if view else name, view)]
    placements = entries_with(AsOf(connection, cluster), NO_BOUND, "job", texts, _PLACEMENTS_A_JOB * limit)
    placed = [(each.position, each.entry.job) for each in placements if isinstance(each.entry, JobPlaced)]
    by_name: dict[str, list[PastJob]] = {}
    for job in jobs_named(connection, cluster, sorted({job for _, job in placed}), None):
        by_name.setdefault(name_key(job.job), []).append(job)
    found: dict[int, PastJob] = {}
    for position, job_name in placed:
        if run := next((each for each in by_name.get(name_key(job_name), ()) if each.position <= position), None):
            found.setdefault(run.position, run)
    return list(found.values())[:limit]


def explain_decision(connection: Connection, cluster: str, seq: int) -> DecisionExplanation:
    stored = find_decision(connection, cluster, seq)
    if stored is None:
        raise NotFound(f"the cluster {cluster!r} has no decision {seq}")
    return _why(AsOf(connection, cluster), stored)


def past_recoveries(connection: Connection, cluster: str, job: str, limit: int) -> Recoveries:
    found = records.recoveries_of(connection, cluster, job.strip(), limit)
    if found is None:
        raise NotFound(f"no job {quoted(job)} was ever registered in the cluster {cluster!r}")
    reasons = reasons_of(connection, cluster, [step.seq for recovery in found for step in recovery.steps])
    for recovery in found:
        recovery.reasons = [reasons.get(step.seq) for step in recovery.steps]
    return Recoveries(found, *jobs_named(connection, cluster, [job.strip()], 1))


def _is_above_release(stored: StoredDecision) -> bool:
    return stored.decision["action"] in STANDINGS[1:]


def _current_standings(as_of: AsOf, view: NodeView | None) -> list[StoredDecision] | None:
    """None if a target's last decision was in shadow, which may have ended and taken it along."""
    found = (
        [find_decision(as_of.connection, as_of.cluster, target.seq) for target in view.targets if target.seq]
        if view
        else []
    )
    if any(stored and stored.decision.get("shadow") for stored in found):
        return None
    return [stored for stored in found if stored and _is_above_release(stored)]


def _shadow_start(as_of: AsOf) -> int:
    """The position from which shadow mode has been on without a break; beyond every position if it is off."""
    start = NO_BOUND
    while (change := log.policy_at(as_of, start - 1)) and change.position and _compiled(change).shadow:
        start = change.position
    return start


def _past_standings(as_of: AsOf, key: str) -> list[StoredDecision]:
    """Walks back only as far as the last moment at which the whole node was in service."""
    latest: dict[str, StoredDecision] = {}
    shadow_start = _shadow_start(as_of)
    for stored in decisions_of(as_of, key):
        is_void = stored.decision.get("shadow") and stored.position < shadow_start
        if stored.decision["action"] in STANDINGS and not is_void:
            if stored.decision["node_action"] == "release":
                break
            latest.setdefault(device_key(stored.decision["device"]), stored)
    return list(filter(_is_above_release, latest.values()))


def _events(as_of: AsOf, key: str, limit: int) -> Iterator[tuple[tuple[datetime, int, int], TimelineEvent]]:
    """Each with its place in the timeline. At one moment, causes come before decisions."""
    for fault in records.faults_of(as_of, key, "opening", limit):
        hiding = f", hidden by the {fault.hidden_by} filter" if fault.hidden_by else ""
        text = f"{fault.code} opened{hiding}" + (f": {fault.message}" if fault.message else "")
        yield (fault.opened_at, 0, fault.position), _fault_event(fault, fault.opened_at, "opened", text)
    for order, note in enumerate(records.notes_of(as_of, key, limit)):
        yield (note.time, 1, order), note
    for fault in records.faults_of(as_of, key, "closing", limit):
        assert fault.closed_at
        text = f"{fault.code} closed by {fault.closed_by}" + (f", repeats: {fault.repeats:,}" if fault.repeats else "")
        yield (fault.closed_at, 2, fault.position), _fault_event(fault, fault.closed_at, "closed", text)
    decisions = list(islice(decisions_of(as_of, key), limit))
    outages = outages_of(as_of, key, decisions[0].seq, limit) if decisions else []
    began = {each.started_seq for each in outages}
    lasted = {each.ended_seq: (each.ended_at - each.started_at).total_seconds() for each in outages if each.ended_at}
    retirements = retirements_among(as_of, decisions)
    for stored in decisions:
        decision = stored.decision
        event = TimelineEvent(
            time=stored.at,
            kind="decision",
            text=(decision.get("reason") or "") + (" (shadow)" if decision.get("shadow") else ""),
            device=decision.get("device"),
            code=next(iter(decision.get("codes") or ()), None),
            position=stored.position,
            seq=stored.seq,
            action=decision["action"],
            outage="began" if stored.seq in began else "ended" if stored.seq in lasted else None,
            seconds_out=lasted.get(stored.seq),
            retired=stored.seq in retirements and decision["action"] in ("release", "node_up"),
            shadow=bool(decision.get("shadow")),
            drained=decision["action"] == "node_up" and decision["rule"] == "drain",
        )
        yield (stored.at, 3, stored.seq), event


def _fault_event(fault: ExplainedFault, time: datetime, kind: str, text: str) -> TimelineEvent:
    return TimelineEvent(time=time, kind=kind, text=text, device=fault.device, code=fault.code, position=fault.position)


def _entries(as_of: AsOf, positions: list[int]) -> list[dict[str, Any]]:
    entries = log.entries_at(as_of.connection, as_of.cluster, positions)
    for entry in entries:
        entry.pop("defaults", None)
    return entries


def _why(as_of: AsOf, stored: StoredDecision) -> DecisionExplanation:
    decision = stored.decision
    positions = sorted({*(decision.get("causes") or ()), *([] if stored.by_timer else [stored.position])})
    entries = _entries(as_of, positions)
    faults = records.faults_opened_by(as_of.connection, as_of.cluster, positions)
    keys = [stored.node_key] if stored.node_key else {name_key(entry["node"]) for entry in entries if "node" in entry}
    codes = {*(decision.get("codes") or ()), *(fault.code for fault in faults)}
    notes = [note for key in sorted(keys) for note in records.notes_about(as_of._replace(at=stored.at), key, positions)]
    return DecisionExplanation(
        decision=decision,
        by_timer=stored.by_timer,
        entries=entries,
        archived=sorted(set(positions) - {entry["position"] for entry in entries}),
        policy=_policy(as_of, stored, codes),
        faults=faults,
        notes=notes,
    )


def _policy(as_of: AsOf, stored: StoredDecision, codes: set[str]) -> PolicyInForce | None:
    change = log.policy_at(as_of, stored.position - stored.by_timer)
    if change is None:
        return None
    return PolicyInForce(
        version=stored.decision.get("policy"),
        position=change.position,
        at=change.at,
        actor=change.actor,
        reason=change.reason,
        settings=settings_behind(_compiled(change).effective, stored.decision, codes),
    )


def _compiled(change: PolicyChange) -> Policy:
    return _compile(encode_entry([change.policy, change.defaults]))


@lru_cache(maxsize=16)
def _compile(policy_and_defaults: bytes) -> Policy:
    return compile_policy(*msgspec.json.decode(policy_and_defaults))
