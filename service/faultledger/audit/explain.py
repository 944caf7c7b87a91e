"""Why a node stands as it does, why a decision was made, and why a report led to nothing."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from faultledger.core.policy import Policy, compile_policy
from faultledger.core.rule import ANY_CODE
from faultledger.errors import UserError
from faultledger.model.decisions import DecisionJson
from faultledger.model.entries import PolicyChange, encode_entry
from faultledger.model.levels import STANDINGS
from faultledger.model.names import code_key, device_key, name_key
from faultledger.model.times import quoted
from faultledger.model.view_types import NodeView
from faultledger.store import log, records
from faultledger.store.database import Connection
from faultledger.store.decisions import StoredDecision, decisions_of, find_decision
from faultledger.store.results import (
    MAX_EVENTS,
    DecisionExplanation,
    ExplainedFault,
    NodeExplanation,
    PolicyInForce,
    Recoveries,
    TimelineEvent,
)
from faultledger.store.timeline import NO_BOUND, AsOf

_CODE_LISTS = ("codes", "cause", "echoes", "trigger", "with")
_SETTING_OF_RULE = {"repair": "repair_timeout"} | {
    rule: rule for rule in ("self_heal", "probation", "ladder", "checks", "device_blame", "incidents")
}


class NotFound(UserError):
    pass


def explain_node(
    connection: Connection, cluster: str, name: str, view: NodeView | None, at: datetime | None, limit: int
) -> NodeExplanation:
    """`view` is the node as it is now, or None if the state has forgotten it."""
    as_of = AsOf(connection, cluster, at)
    spelling = view.node if view else records.last_spelling(connection, cluster, name_key(name))
    if spelling is None:
        raise NotFound(f"nothing is known of a node {quoted(name)} in the cluster {cluster!r}")
    # What happened before an alias was declared is filed under that alias.
    keys = list(dict.fromkeys(map(name_key, [spelling, *(view.aliases if view else ())])))
    now = None if at else view
    standings = None if at else _current_standings(as_of, view)
    if standings is None:
        standings = [stored for key in keys for stored in _past_standings(as_of, key)]
    if at:
        faults = [fault for key in keys for fault in records.faults_of(as_of, key, "open", MAX_EVENTS)]
    else:
        openings = [position for fault in now.faults for position in fault.causes] if now else []
        faults = [fault for fault in records.faults_opened_by(connection, cluster, openings) if fault.closed_at is None]
    standings.sort(key=lambda stored: device_key(stored.decision["device"]))
    events = sorted((ranked for key in keys for ranked in _events(as_of, key, limit + 1)), key=lambda pair: pair[0])
    return NodeExplanation(
        node=spelling,
        at=at,
        node_action=max((stored.decision["action"] for stored in standings), key=STANDINGS.index, default="release"),
        standings=[_why(as_of, stored) for stored in standings],
        faults=faults,
        counts=now.counts if now else [],
        quarantines=now.quarantines if now else [],
        holds=now.holds if now else [],
        timeline=[event for _, event in reversed(events[-limit:])],
        more=len(events) > limit,
        targets=now.targets if now else [],
        escalations=now.escalations if now else [],
        out_since=now.out_since if now else None,
    )


def explain_decision(connection: Connection, cluster: str, seq: int) -> DecisionExplanation:
    stored = find_decision(connection, cluster, seq)
    if stored is None:
        raise NotFound(f"the cluster {cluster!r} has no decision {seq}")
    return _why(AsOf(connection, cluster), stored)


def past_recoveries(connection: Connection, cluster: str, job: str, limit: int) -> Recoveries:
    found = records.recoveries_of(connection, cluster, job.strip(), limit)
    if found is None:
        raise NotFound(f"no job {quoted(job)} was ever registered in the cluster {cluster!r}")
    return Recoveries(found)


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
    for stored in islice(decisions_of(as_of, key), limit):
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
        )
        yield (stored.at, 3, stored.seq), event


def _fault_event(fault: ExplainedFault, time: datetime, kind: str, text: str) -> TimelineEvent:
    return TimelineEvent(time=time, kind=kind, text=text, device=fault.device, code=fault.code, position=fault.position)


def _why(as_of: AsOf, stored: StoredDecision) -> DecisionExplanation:
    decision = stored.decision
    positions = sorted({*(decision.get("causes") or ()), *([] if stored.by_timer else [stored.position])})
    entries = log.entries_at(as_of.connection, as_of.cluster, positions)
    for entry in entries:
        entry.pop("defaults", None)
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
        settings=_settings(_compiled(change).effective, stored.decision, codes),
    )


def _compiled(change: PolicyChange) -> Policy:
    return _compile(encode_entry([change.policy, change.defaults]))


@lru_cache(maxsize=16)
def _compile(policy_and_defaults: bytes) -> Policy:
    return compile_policy(*msgspec.json.decode(policy_and_defaults))


def _settings(policy: dict[str, Any], decision: DecisionJson, codes: set[str]) -> dict[str, Any]:
    """The codes' entries, the window rules that take in those codes, and the setting that the decision names."""
    keys = set(map(code_key, codes))
    settings: dict[str, Any] = {}
    settings["codes"] = {code: entry for code, entry in policy["codes"].items() if code_key(code) in keys}
    for section in ("echo", "duration", "relation", "frequency"):
        rules = policy.get(section) or []
        settings[section] = [rule for rule in rules if keys & _codes_of(rule)]
    if keys and not settings["frequency"]:
        settings["frequency"] = [rule for rule in policy.get("frequency") or [] if ANY_CODE in _codes_of(rule)]
    if decision.get("wanted") or decision["action"].startswith("guard_"):
        settings["guard"] = policy.get("guard")
    if setting := _SETTING_OF_RULE.get(decision.get("rule", "")):
        settings[setting] = policy.get(setting)
    return {key: value for key, value in settings.items() if value}


def _codes_of(rule: dict[str, Any]) -> set[str]:
    lists = (rule.get(field) or [] for field in _CODE_LISTS)
    return {code_key(str(code)) for codes in lists for code in (codes if isinstance(codes, list) else [codes])}
