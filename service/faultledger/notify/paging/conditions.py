"""Keeps the list of conditions in step with what each poll finds."""

from datetime import datetime

from msgspec import UNSET
from msgspec.structs import replace

from faultledger.model.decisions import (
    Decision,
    EscalateDecision,
    GuardDecision,
    IncidentDecision,
    JobDecision,
    OutageDecision,
)
from faultledger.model.names import name_key
from faultledger.notify.paging.poll import GUARD, Poll, escalation_facts, guard_facts, incident_facts, incident_key
from faultledger.notify.paging.state import Condition, Facts, PagerState

OWN = "pager "  # begins the key of a problem that the pager has found, and that no poll ends
_ENDED_JOB_SECONDS = 3600


def update(state: PagerState, poll: Poll, now: float) -> None:
    if state.seq is not None and poll.seq < state.seq:
        for condition in state.conditions.values():
            condition.seq = 0  # the database was restored, so the views are all that counts
    for job in poll.jobs or () if state.seq is None else ():
        if job.state == "failed" and job.faulty_nodes:
            cause = "it failed before this pager first started"
            facts = Facts(kind="job", cause=cause, nodes=job.faulty_nodes, jobs=[job.job])
            observe(state, _job_key(job.job), facts, now)
    state.seq, state.shadow = poll.seq, poll.shadow
    for decision in poll.decisions:
        _read(state, decision, now)
    for key, facts in poll.active.items():
        known = state.conditions.get(key)
        if known is None or poll.as_of[facts.kind] >= known.seq:
            observe(state, key, facts, now, poll.as_of[facts.kind])
    job_states = {_job_key(job.job): job.state for job in poll.jobs or ()}
    for key, condition in state.conditions.items():
        if key in poll.active or key.startswith(OWN) or poll.as_of.get(condition.facts.kind, -1) < condition.seq:
            continue
        if condition.facts.kind == "job":
            _follow_job(condition, job_states.get(key), now)
        else:
            end(condition, now)


def observe(state: PagerState, key: str, facts: Facts, now: float, seq: int = 0) -> Condition:
    """It is active now. One that had ended, but is not yet resolved, goes on as if it never had."""
    condition = state.conditions.get(key)
    if condition is None:
        condition = state.conditions[key] = Condition(facts=facts, seq=seq, since=now, changed_at=now)
    elif condition.alert is None or facts.kind == "incident":
        if (facts.nodes, facts.heading) != (condition.facts.nodes, condition.facts.heading):
            condition.changed_at = now
        facts.rule = facts.rule or condition.facts.rule  # which no view has
        condition.facts = facts
    condition.ended_at, condition.outcome = None, ""
    return condition


def end(condition: Condition, now: float, outcome: str = "") -> None:
    if condition.ended_at is None:
        condition.ended_at = condition.changed_at = now
    condition.outcome = outcome or condition.outcome


def _read(state: PagerState, decision: Decision, now: float) -> None:
    def began(key: str, facts: Facts) -> None:
        if known := state.conditions.get(key):
            known.facts.rule = facts.rule
        condition = observe(state, key, known.facts if known and facts.kind != "job" else facts, now)
        condition.seq = decision.seq
        if known is None:
            condition.since = min(now, at)

    def ended(key: str, outcome: str = "") -> None:
        if condition := state.conditions.get(key):
            end(condition, now, outcome)
            condition.seq, condition.ended_at = decision.seq, min(now, at)

    at = datetime.fromisoformat(decision.time).timestamp()
    match decision:
        case IncidentDecision(action="incident_opened"):
            began(incident_key(decision), incident_facts(decision))
        case IncidentDecision():
            if condition := state.conditions.get(key := incident_key(decision)):
                condition.facts = incident_facts(decision)
            ended(key, decision.reason)
        case GuardDecision(action="guard_tripped"):
            began(GUARD, guard_facts(decision))
        case GuardDecision():
            ended(GUARD)
        case EscalateDecision() | OutageDecision():
            began(f"{decision.action} {decision.seq}", replace(escalation_facts(decision), rule=decision.rule))
        case JobDecision(job=job, nodes=nodes, codes=codes) if _was_hardware(decision):
            began(_job_key(job), Facts(kind="job", cause=decision.reason, codes=codes, nodes=nodes, jobs=[job]))


def _was_hardware(failure: JobDecision) -> bool:
    """A job's own bug pages nobody. The decisions of release 0.2.0 do not say, but a crash has no codes."""
    return bool(failure.codes) if failure.hardware is UNSET else failure.hardware


def _job_key(job: str) -> str:
    return f"job {name_key(job)}"


def _follow_job(condition: Condition, job_state: str | None, now: float) -> None:
    """A scheduler ends a failed job within seconds, which fixes nothing. So its alert stays for long enough to ring."""
    if job_state is None and (condition.came_with or now - condition.changed_at >= _ENDED_JOB_SECONDS):
        end(condition, now, "it has ended")
    elif job_state not in (None, "failed"):
        end(condition, now, "it runs again")
