"""Why a node stands as it does, why a decision was made, and why a report led to nothing."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from faultledger.audit import renamed
from faultledger.audit.escalations import what_led_to
from faultledger.audit.names import names_of
from faultledger.audit.past_faults import as_they_were
from faultledger.audit.past_holds import holds_at
from faultledger.core.policy import Policy, compile_policy, settings_behind
from faultledger.errors import UserError
from faultledger.model.decisions import DecisionJson
from faultledger.model.entries import PolicyChange, encode_entry
from faultledger.model.events import EVERY_NODE, TABULATED, InventoryChanged, OrderGiven
from faultledger.model.levels import STANDINGS, is_out
from faultledger.model.names import device_key, name_key
from faultledger.model.times import quoted
from faultledger.model.view_types import HoldView, NodeView, TargetView
from faultledger.store.connection.database import Connection
from faultledger.store.fold import folds
from faultledger.store.fold.decisions import StoredDecision, decisions_of, find_decision, reasons_of
from faultledger.store.history import events, records
from faultledger.store.history.events import SENT, StoredEvent
from faultledger.store.history.job_history import job_named, jobs_placed_on
from faultledger.store.history.results import (
    DecisionExplanation,
    ExplainedFault,
    NodeExplanation,
    PastJobs,
    PolicyInForce,
    Recoveries,
    TimelineEvent,
)
from faultledger.store.ledger import archives, log
from faultledger.store.ledger.timeline import NO_BOUND, AsOf

_CLOCKS_DIFFER = timedelta(minutes=1)  # by so much, a caller's present may be ahead of the log's

_Ranked = tuple[tuple[datetime, int, int], TimelineEvent]  # with its place in the timeline


class NotFound(UserError):
    pass


class NotYet(UserError):
    pass


def explain_node(
    connection: Connection, cluster: str, name: str, view: NodeView | None, at: datetime | None, limit: int
) -> NodeExplanation:
    """`view` is the node as it is now, or None if the state has forgotten it."""
    if at and at > (present := log.log_time(connection)) + _CLOCKS_DIFFER:
        raise NotYet(f"{at:%Y-%m-%d %H:%M:%S} is in the future: it is now {present:%Y-%m-%d %H:%M:%S} UTC")
    if at and (first := archives.records_dropped_until(connection, cluster)) and at < first:
        raise NotFound(f"the records up to {first:%Y-%m-%d %H:%M:%S} UTC were dropped: import the archive's files")
    as_of = AsOf(connection, cluster, at)
    names = names_of(as_of, view.node if view else name)
    keys = list(map(name_key, names))
    spelling = view.node if view else records.last_spelling(connection, cluster, keys[0])
    if spelling is None:
        raise NotFound(f"nothing is known of a node {quoted(name)} in the cluster {cluster!r}")
    now = None if at else view
    standings = None if at else _current_standings(as_of, view)
    if standings is None:
        standings = [stored for key in keys for stored in _past_standings(as_of, key)]
    if at:
        faults = [fault for key in keys for fault in records.faults_of(as_of, key, "open", None)]
    else:
        openings = [fault.position for fault in now.faults if fault.position] if now else []
        faults = [fault for fault in records.faults_opened_by(connection, cluster, openings) if fault.closed_at is None]
    standings.sort(key=lambda stored: device_key(stored.decision["device"]))
    timeline = [ranked for key in keys for ranked in _timeline(as_of, key, limit + 1)]
    timeline += map(_ranked, events.newest_of_node(as_of, EVERY_NODE, limit + 1))
    timeline.sort(key=lambda pair: pair[0])
    spans = renamed.outages_of(as_of, keys, limit + 1)
    renamed.join_outages([event for _, event in timeline], spans)
    began_with, tried = what_led_to(as_of, keys, now.escalations if now else [])
    policy = log.policy_at(as_of, NO_BOUND)
    out_since = now.out_since if now else _out_since(as_of, keys)
    causes = [each.causes for each in now.targets] + [each.causes for each in now.faults] if now else []
    return NodeExplanation(
        node=names[0] if spelling == keys[0] else spelling,
        at=at,
        node_action=max((stored.decision["action"] for stored in standings), key=STANDINGS.index, default="release"),
        standings=[_why(as_of, stored) for stored in standings],
        faults=as_they_were(as_of, faults, names, view),
        counts=now.counts if now else [],
        quarantines=now.quarantines if now else [],
        holds=_past_holds(as_of, names, view, standings) if at else now.holds if now else [],
        timeline=[event for _, event in reversed(timeline[-limit:])],
        more=len(timeline) > limit,
        targets=now.targets if now else [],
        policies=[_policy_behind(as_of, now, target) for target in now.targets] if now else [],
        escalations=now.escalations if now else [],
        began_with=began_with,
        tried=tried,
        shadow=policy is not None and _compiled(policy).shadow,
        scheduler=now.scheduler if now else None,
        causes=_entries(as_of, sorted(set().union(*causes))),
        out_since=out_since and renamed.first_went_out(out_since, spans),
        retired_at=None if standings else _retired_at(as_of, keys),
        filling_in=events.is_filling_in(connection, cluster),
    )


def _out_since(as_of: AsOf, keys: list[str]) -> datetime | None:
    starts = [
        outage.started_at
        for key in keys
        for stored in islice(decisions_of(as_of, key), 1)
        for outage in records.outages_of(as_of, key, stored.seq, 1)
        if outage.ended_seq is None or outage.ended_seq > stored.seq
    ]
    return min(starts, default=None)


def _past_holds(
    as_of: AsOf, names: list[str], view: NodeView | None, standings: list[StoredDecision]
) -> list[HoldView]:
    """None on a node that was in service: a window may have been booked again without it, which its history lacks."""
    return holds_at(as_of, names, view) if any(is_out(each.decision["action"]) for each in standings) else []


def _policy_behind(as_of: AsOf, view: NodeView, target: TargetView) -> PolicyInForce | None:
    """A quarantine outlasts the policy that set it. All else is judged again under each new one."""
    if target.rule in ("hold", "window"):
        return None
    own = (each for each in view.quarantines if (each.device, each.rule) == (target.device, target.rule))
    since = max((each.since for each in own), default=None)
    change, version = log.policy_at(as_of, folds.positions(as_of.connection, as_of.cluster).folded), view.policy
    while since and change and change.at and change.position and change.at > since:
        change, version = log.policy_at(as_of, change.position - 1), version - 1
    decision = {"action": target.action, "rule": target.rule, "wanted": target.wanted}
    return _in_force(change, version, decision, set(target.codes)) if change else None


def _is_retirement(event: StoredEvent) -> bool:
    """Of the whole node."""
    return event.kind == OrderGiven.kind and event.device is None and event.read(OrderGiven).type == "retire"


def _retired_at(as_of: AsOf, keys: list[str]) -> datetime | None:
    found = events.events_of(as_of, keys, kinds=[OrderGiven.kind, InventoryChanged.kind])
    last = next((each for each in reversed(found) if each.kind != OrderGiven.kind or _is_retirement(each)), None)
    if last is None or not _is_retirement(last):
        return None
    signs_of_life = [each.position for key in keys for each in records.faults_of(as_of, key, "opening", 1)]
    signs_of_life += [each.position for each in jobs_placed_on(as_of, keys, NO_BOUND, 1).items]
    return last.at if last.position > max(signs_of_life, default=0) else None


def jobs_of_node(connection: Connection, cluster: str, name: str, before: int, limit: int) -> PastJobs:
    """Those that were ever placed on it."""
    events.require_whole_history(connection, cluster)
    as_of = AsOf(connection, cluster)
    keys = list(map(name_key, names_of(as_of, name)))
    return jobs_placed_on(as_of, keys, before, limit)


def explain_decision(connection: Connection, cluster: str, seq: int) -> DecisionExplanation:
    stored = find_decision(connection, cluster, seq)
    if stored is None:
        raise NotFound(f"the cluster {cluster!r} has no decision {seq}")
    return _why(AsOf(connection, cluster), stored)


def past_recoveries(
    connection: Connection, cluster: str, name: str, position: int | None, at: datetime | None, limit: int
) -> Recoveries:
    """Of one job: an id that is used again is another."""
    earlier, job, later = job_named(connection, cluster, name.strip(), position, at)
    if job is None:
        where = "ever registered" if position is None else f"registered by entry {position}"
        raise NotFound(f"no job {quoted(name)} was {where} in the cluster {cluster!r}")
    found = records.recoveries_of(connection, cluster, job.position, limit + 1)
    reasons = reasons_of(connection, cluster, [step.seq for recovery in found for step in recovery.steps])
    for recovery in found:
        recovery.reasons = [reasons.get(step.seq) for step in recovery.steps]
    as_of = AsOf(connection, cluster, later.started_at - timedelta.resolution if later else None)
    told = [each.in_timeline() for each in events.newest_of_job(as_of, job, limit + 1)]
    more = max(len(found), len(told)) > limit
    return Recoveries(found[:limit], job, told[:limit], more, earlier.position if earlier else None)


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


def _ranked(event: StoredEvent) -> _Ranked:
    return (event.at, 0, event.position) if event.kind in SENT else (event.at, 1, event.number), event.in_timeline()


def _timeline(as_of: AsOf, key: str, limit: int) -> Iterator[_Ranked]:
    """At one moment, causes come before decisions."""
    for fault in records.faults_of(as_of, key, "opening", limit):
        hiding = f", hidden by the {fault.hidden_by} filter" if fault.hidden_by else ""
        text = f"{fault.code} opened{hiding}" + (f": {fault.message}" if fault.message else "")
        yield (fault.opened_at, 0, fault.position), _fault_event(fault, fault.opened_at, "opened", text)
    newest = events.newest_of_node(as_of, key, limit)
    yield from map(_ranked, newest)
    for fault in records.faults_of(as_of, key, "closing", limit):
        assert fault.closed_at
        text = f"{fault.code} closed by {fault.closed_by}" + (f", repeats: {fault.repeats:,}" if fault.repeats else "")
        yield (fault.closed_at, 2, fault.position), _fault_event(fault, fault.closed_at, "closed", text)
    decisions = list(islice(decisions_of(as_of, key), limit))
    outages = records.outages_of(as_of, key, decisions[0].seq, limit) if decisions else []
    began = {each.started_seq for each in outages}
    lasted = {each.ended_seq: (each.ended_at - each.started_at).total_seconds() for each in outages if each.ended_at}
    endings = {each.ended_seq: each.ending for each in outages}
    retirements = {each.position for each in newest if _is_retirement(each)}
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
            retired=endings.get(stored.seq) == "retired"
            or (stored.position in retirements and (decision["action"], decision["rule"]) == ("release", "retire")),
            renamed=decision["rule"] == "alias" or endings.get(stored.seq) == "renamed",
            shadow=bool(decision.get("shadow")),
            drained=endings.get(stored.seq) == "drained",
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
    about = events.events_of(as_of._replace(at=stored.at), keys, positions=positions)
    return DecisionExplanation(
        decision=decision,
        by_timer=stored.by_timer,
        entries=entries,
        archived=sorted(set(positions) - {entry["position"] for entry in entries}),
        policy=_policy(as_of, stored, codes),
        faults=faults,
        notes=[each.in_timeline() for each in about if each.kind not in (*SENT, *TABULATED)],
    )


def _policy(as_of: AsOf, stored: StoredDecision, codes: set[str]) -> PolicyInForce | None:
    change = log.policy_at(as_of, stored.position - stored.by_timer)
    return _in_force(change, stored.decision.get("policy"), stored.decision, codes) if change else None


def _in_force(change: PolicyChange, version: int | None, decision: DecisionJson, codes: set[str]) -> PolicyInForce:
    return PolicyInForce(
        version=version,
        position=change.position,
        at=change.at,
        actor=change.actor,
        reason=change.reason,
        settings=settings_behind(_compiled(change).effective, decision, codes),
    )


def _compiled(change: PolicyChange) -> Policy:
    return _compile(encode_entry([change.policy, change.defaults]))


@lru_cache(maxsize=16)
def _compile(policy_and_defaults: bytes) -> Policy:
    return compile_policy(*msgspec.json.decode(policy_and_defaults))
