"""Keeps the list of concerns in step with what each survey finds."""

from datetime import datetime

from faultledger.model.decisions import DecisionJson
from faultledger.model.names import name_key
from faultledger.notify.paging.memory import Concern, Facts, Memory
from faultledger.notify.paging.survey import GUARD, Survey, escalation_facts, guard_facts, incident_facts, incident_key

OWN = "pager "  # begins the key of a problem that the pager has found, and that no survey ends
_ENDED_JOB_SECONDS = 3600


def take_in(memory: Memory, survey: Survey, now: float) -> None:
    if memory.seq is not None and survey.seq < memory.seq:
        for concern in memory.concerns.values():
            concern.seq = 0  # the database was restored, so the views are all that counts
    for job in survey.jobs or () if memory.seq is None else ():
        if job["state"] == "failed":
            cause = "it failed before this pager first started"
            facts = Facts(kind="job", cause=cause, nodes=job["faulty_nodes"], jobs=[job["job"]])
            hold(memory, _job_key(job["job"]), facts, now)
    memory.seq, memory.shadow = survey.seq, survey.shadow
    for decision in survey.decisions:
        _read(memory, decision, now)
    for key, facts in survey.holding.items():
        known = memory.concerns.get(key)
        if known is None or survey.as_of[facts.kind] >= known.seq:
            hold(memory, key, facts, now, survey.as_of[facts.kind])
    job_states = {_job_key(job["job"]): job["state"] for job in survey.jobs or ()}
    for key, concern in memory.concerns.items():
        if key in survey.holding or key.startswith(OWN) or survey.as_of.get(concern.facts.kind, -1) < concern.seq:
            continue
        if concern.facts.kind == "job":
            _follow_job(concern, job_states.get(key), now)
        else:
            end(concern, now)


def hold(memory: Memory, key: str, facts: Facts, now: float, seq: int = 0) -> Concern:
    """It holds now. One that had ended, with nobody told of that yet, goes on as if it never had."""
    concern = memory.concerns.get(key)
    if concern is None:
        concern = memory.concerns[key] = Concern(facts=facts, seq=seq, since=now, changed_at=now)
    elif concern.alert is None or facts.kind == "incident":
        if (facts.nodes, facts.heading) != (concern.facts.nodes, concern.facts.heading):
            concern.changed_at = now
        facts.rule = facts.rule or concern.facts.rule  # which no view has
        concern.facts = facts
    concern.ended_at, concern.outcome = None, ""
    return concern


def end(concern: Concern, now: float, outcome: str = "") -> None:
    if concern.ended_at is None:
        concern.ended_at = concern.changed_at = now
    concern.outcome = outcome or concern.outcome


def _read(memory: Memory, decision: DecisionJson, now: float) -> None:
    def began(key: str, facts: Facts) -> None:
        if known := memory.concerns.get(key):
            known.facts.rule = facts.rule
        concern = hold(memory, key, known.facts if known and facts.kind != "job" else facts, now)
        concern.seq = decision["seq"]
        if known is None:
            concern.since = min(now, at)

    def ended(key: str, outcome: str = "") -> None:
        if concern := memory.concerns.get(key):
            end(concern, now, outcome)
            concern.seq, concern.ended_at = decision["seq"], min(now, at)

    at = datetime.fromisoformat(decision["time"]).timestamp()
    match decision["action"]:
        case "incident_opened":
            began(incident_key(decision), incident_facts(decision))
        case "incident_closed":
            if concern := memory.concerns.get(key := incident_key(decision)):
                concern.facts = incident_facts(decision)
            ended(key, decision["reason"])
        case "guard_tripped":
            began(GUARD, guard_facts(decision))
        case "guard_cleared":
            ended(GUARD)
        case "escalate" | "overdue":
            began(f"{decision['action']} {decision['seq']}", escalation_facts(decision))
        case "job_failed":
            job, nodes, codes = decision["job"], decision["nodes"], decision["codes"]
            began(_job_key(job), Facts(kind="job", cause=decision["reason"], codes=codes, nodes=nodes, jobs=[job]))


def _job_key(job: str) -> str:
    return f"job {name_key(job)}"


def _follow_job(concern: Concern, state: str | None, now: float) -> None:
    """A scheduler ends a failed job within seconds, which mends nothing. So its alert stays for long enough to ring."""
    if state is None and (concern.came_with or now - concern.changed_at >= _ENDED_JOB_SECONDS):
        end(concern, now, "it has ended")
    elif state not in (None, "failed"):
        end(concern, now, "it runs again")
