"""The parts that every recovery is made of: its opening, its decisions, its deadlines and its end."""

from enum import StrEnum
from typing import Any

from faultledger.core.fold import DEADLINE, Fold, first_and_latest
from faultledger.core.job_rows import FaultyPod, Job, Recovery, Trouble
from faultledger.core.placement.spares import choose_spares
from faultledger.core.state import State
from faultledger.model.levels import LEVEL
from faultledger.model.output import RecoveryRecord, Step
from faultledger.model.times import SECOND

AGENT_DEADLINE = 900 * SECOND


class Phase(StrEnum):
    RUNNING = "running"
    STOPPING = "stopping"
    GATHERING = "gathering"
    CHOOSING = "choosing"
    TRYING = "trying"
    SAVING = "saving"
    PLACING = "placing"
    SWITCHING = "switching"
    PAUSING = "pausing"
    TESTING = "testing"
    FAILED = "failed"


class Event(StrEnum):
    FAULT = "fault"
    SUB_HEALTH = "sub_health"
    UPGRADE = "upgrade"
    STRESS_TEST = "stress_test"
    STOPPED = "stopped"
    OFFER = "offer"
    RESULT = "result"
    TESTED = "tested"
    PLACED = "placed"
    GATHERED = "gathered"
    AGENT_LATE = "agent_late"
    NOT_PLACED = "not_placed"
    OVERTAKEN = "overtaken"


def current(job: Job) -> Recovery:
    assert job.recovery is not None, "the transition table runs this step only during a recovery"
    return job.recovery


def begin(fold: Fold, job: Job, kind: str, troubles: list[Trouble], reason: str = "") -> Recovery:
    job.recoveries += 1
    job.recovery = Recovery(
        number=job.recoveries,
        kind=kind,
        opened_at=fold.now,
        rule=troubles[0].rule if troubles else kind,
        reason=troubles[0].reason if troubles else reason,
        causes=[] if troubles else [fold.position],
        shadow=fold.state.policy.shadow,
    )
    join(fold, job, troubles)
    return job.recovery


def _worse(level: str | None, other: str) -> str:
    return other if level is None or LEVEL[other].severity > LEVEL[level].severity else level


def join(fold: Fold, job: Job, troubles: list[Trouble]) -> None:
    recovery = current(job)
    for trouble in troubles:
        if trouble.pod is not None:
            add_pod(fold.state, job, trouble.pod, trouble.ranks)
        if trouble.code and trouble.code not in recovery.codes:
            recovery.codes.append(trouble.code)
        if (kind := trouble.retry or "normal") not in recovery.retry_kinds:
            recovery.retry_kinds.append(kind)
        recovery.causes = first_and_latest([*recovery.causes, *trouble.causes])
        recovery.level = _worse(recovery.level, trouble.level)
        if trouble.hardware:
            recovery.hardware_level = _worse(recovery.hardware_level, trouble.level)


def add_pod(state: State, job: Job, index: int, ranks: list[int]) -> None:
    pod, faulty = state.placements[job.key].pods[index], current(job).pods
    ranks = sorted({*ranks, *(faulty[index].ranks if index in faulty else ())})
    name = state.node_name(pod.node, pod.name)
    faulty[index] = FaultyPod(node=pod.node, name=name, size=len(pod.ranks), whole=pod.whole, ranks=ranks)


def ranks_and_nodes(recovery: Recovery) -> tuple[list[int], list[str]]:
    pods = [recovery.pods[index] for index in sorted(recovery.pods)]
    return sorted({rank for pod in pods for rank in pod.ranks}), [pod.name for pod in pods]


def say(fold: Fold, job: Job, action: str, reason: str, **fields: Any) -> None:
    recovery = current(job)
    ranks, nodes = ranks_and_nodes(recovery)
    grounds = {
        "level": recovery.level,
        "codes": sorted(recovery.codes),
        "rule": recovery.rule,
        "reason": reason,
        "causes": first_and_latest([*recovery.causes, *([] if fold.firing else [fold.position])]),
    }
    subject = {"job": job.name, "recovery": recovery.number, "ranks": ranks, "nodes": nodes}
    decision = fold.emit(action, subject | fields | grounds)
    recovery.awaiting.append(decision)
    recovery.steps.append(
        Step(
            time=fold.stamp(),
            action=action,
            seq=decision["seq"],
            strategy=fields.get("strategy"),
            scope=fields.get("scope"),
        )
    )


def answered(job: Job, outcome: str) -> None:
    """Ends the current step, and the deadlines that were its."""
    recovery = current(job)
    for step in recovery.steps:
        step.outcome = step.outcome or outcome
    recovery.awaiting, recovery.strategy = [], None
    job.timers = {name: when for name, when in job.timers.items() if not name.startswith((DEADLINE, "wait"))}


def await_agent(fold: Fold, job: Job, strategy: str | None = None) -> None:
    current(job).strategy = strategy
    fold.set_deadline(job, Event.AGENT_LATE, AGENT_DEADLINE)


def await_placement(fold: Fold, job: Job, length: int) -> None:
    fold.set_deadline(job, Event.NOT_PLACED, length)


def reserve_spares(fold: Fold, job: Job) -> dict[str, Any]:
    """The fields that name a spare for each faulty pod; none without an inventory."""
    state, recovery = fold.state, current(job)
    if not state.inventory:
        return {}
    state.reserve(job, {})
    spares, unplaced = choose_spares(state, job.key, [recovery.pods[index] for index in sorted(recovery.pods)])
    state.reserve(job, {spare.node.key: spare.devices for spare in spares if spare})
    fields: dict[str, Any] = {
        "spares": [spare and spare.node.name for spare in spares],
        "spare_devices": [spare and spare.device_names() for spare in spares],
    }
    return fields | ({"unplaced": unplaced} if None in spares else {})


def finish(fold: Fold, job: Job, outcome: str) -> None:
    answered(job, outcome)
    record(fold, job, outcome)
    fold.state.reserve(job, {})
    job.recovery = None


def record(fold: Fold, job: Job, outcome: str | None = None) -> None:
    recovery = job.recovery
    if recovery is None or not fold.keep_audit:
        return
    ranks, nodes = ranks_and_nodes(recovery)
    fold.recovery_records[job.position, recovery.number] = RecoveryRecord(
        job_position=job.position,
        recovery=recovery.number,
        job=job.name,
        kind=recovery.kind,
        hardware=recovery.hardware_level is not None,
        shadow=recovery.shadow,
        opened_at=recovery.opened_at,
        ended_at=fold.now if outcome else None,
        outcome=outcome,
        ranks=ranks,
        nodes=nodes,
        codes=sorted(recovery.codes),
        steps=recovery.steps,
    )
