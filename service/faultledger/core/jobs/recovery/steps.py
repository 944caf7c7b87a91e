"""The parts that every recovery is made of: its opening, its decisions, its deadlines and its end."""

from enum import StrEnum
from typing import Unpack

from msgspec.structs import replace

from faultledger.core.fleet.job_rows import FaultyPod, Job, Pod, Recovery
from faultledger.core.fleet.rows import first_and_latest
from faultledger.core.fleet.state import State
from faultledger.core.jobs import gpu_counts, shadow, stops
from faultledger.core.jobs.rows import JobFault, tell_job
from faultledger.core.jobs.spares import choose_from_standby, choose_spares
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.sections import Section
from faultledger.core.kernel.signals import RecoveryEnded
from faultledger.core.kernel.timers import deadline, timer
from faultledger.model.decisions import JobAction, JobDecision, JobDetails
from faultledger.model.entries import MAX_NODES
from faultledger.model.fields import Micros
from faultledger.model.levels import ISOLATE, LEVEL
from faultledger.model.output import RecoveryRecord, Step
from faultledger.model.times import SECOND

AGENT_DEADLINE = 900 * SECOND


# A job that has gone this long with no recovery has its whole crash budget again.
CRASH_REFILL: Section[int] = Section("crash_refill", Micros | None, "6h")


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


@timer("job_wait", Event)
def job_wait(ctx: Context, job: Job, event: Event) -> None:
    tell_job(ctx, job, event)


@deadline("job_deadline", Event)
def job_deadline(ctx: Context, job: Job, event: Event) -> None:
    tell_job(ctx, job, event)


def current(job: Job) -> Recovery:
    assert job.recovery is not None, "the transition table runs this step only during a recovery"
    return job.recovery


def begin(ctx: Context, job: Job, kind: str, faults: list[JobFault], reason: str = "") -> Recovery:
    refill = CRASH_REFILL.of(ctx.state)
    if refill is not None and job.recovered_at is not None and ctx.now - job.recovered_at >= refill:
        job.crashes = 0
        shadow.crashes_forgiven(job)
    job.recoveries += 1
    job.recovery = Recovery(
        number=job.recoveries,
        kind=kind,
        opened_at=ctx.now,
        rule=faults[0].rule if faults else kind,
        reason=faults[0].reason if faults else reason,
        causes=[] if faults else [ctx.position],
        shadow=ctx.state.policy.shadow,
    )
    join(ctx, job, faults)
    return job.recovery


def _worse(level: str | None, other: str) -> str:
    return other if level is None or LEVEL[other].severity > LEVEL[level].severity else level


def join(ctx: Context, job: Job, faults: list[JobFault]) -> None:
    recovery = current(job)
    for fault in faults:
        if fault.pod is not None:
            is_unfit = fault.lost or fault.isolates or (fault.hardware and LEVEL[fault.level].standing == ISOLATE)
            add_pod(ctx.state, job, fault.pod, fault.ranks, is_unfit)
            if fault.is_culprit and recovery.culprit is None:
                recovery.culprit = recovery.pods[fault.pod].node
        recovery.symptom = recovery.symptom or fault.symptom
        if fault.code and fault.code not in recovery.codes:
            recovery.codes.append(fault.code)
        if (kind := fault.retry or "normal") not in recovery.retry_kinds:
            recovery.retry_kinds.append(kind)
        recovery.causes = first_and_latest([*recovery.causes, *fault.causes])
        recovery.level = _worse(recovery.level, fault.level)
        if fault.hardware:
            recovery.hardware_level = _worse(recovery.hardware_level, fault.level)


def note_later(ctx: Context, job: Job, faults: list[JobFault]) -> None:
    recovery, pods = current(job), ctx.state.placements[job.key].pods
    for fault in faults:
        if fault.pod is not None:
            name = ctx.state.node_name(pods[fault.pod].node, pods[fault.pod].name)
            recovery.later_ranks[name] = sorted({*recovery.later_ranks.get(name, ()), *fault.ranks})
        if fault.code and fault.code not in recovery.later_codes:
            recovery.later_codes.append(fault.code)
        recovery.later_hardware = recovery.later_hardware or fault.hardware
    ctx.state.save(job)
    ctx.record_later(job)


def add_pod(state: State, job: Job, index: int, ranks: list[int], unfit: bool = False) -> None:
    pod, faulty = state.placements[job.key].pods[index], current(job).pods
    if index in faulty and faulty[index].node == pod.node:
        earlier = faulty.pop(index)
        ranks, unfit = [*ranks, *earlier.ranks], unfit or earlier.unfit
    name = state.node_name(pod.node, pod.name)
    _put(
        faulty,
        index,
        FaultyPod(node=pod.node, name=name, size=len(pod.ranks), whole=pod.whole, ranks=sorted({*ranks}), unfit=unfit),
    )


def _put(faulty: dict[int, FaultyPod], index: int, pod: FaultyPod) -> None:
    if index in faulty:  # by one that has left the job, and that stays on record beyond every index
        faulty[max(MAX_NODES, *faulty) + 1] = faulty[index]
    faulty[index] = pod


def follow_placement(recovery: Recovery, earlier: list[Pod], pods: list[Pod]) -> None:
    """The blame stays with the node, wherever it now comes in the job."""
    by_node = {pod.node: pod for pod in pods}
    staying = [
        (earlier[index], by_node[faulty.node], recovery.pods.pop(index))
        for index, faulty in sorted(recovery.pods.items())
        if faulty.node in by_node and index < len(earlier) and earlier[index].node == faulty.node
    ]
    for old, new, faulty in staying:
        devices = tuple(device for rank, device in zip(old.ranks, old.devices, strict=False) if rank in faulty.ranks)
        _put(
            recovery.pods, new.index, replace(faulty, ranks=new.ranks_on(devices), size=len(new.ranks), whole=new.whole)
        )


def ranks_and_nodes(recovery: Recovery) -> tuple[list[int], list[str]]:
    pods = [recovery.pods[index] for index in sorted(recovery.pods)]
    return sorted({rank for pod in pods for rank in pod.ranks}), [pod.name for pod in pods]


def issue_step(ctx: Context, job: Job, action: JobAction, reason: str, **details: Unpack[JobDetails]) -> None:
    recovery = current(job)
    ranks, nodes = ranks_and_nodes(recovery)
    decision = JobDecision(
        **ctx.next_header(),
        **details,
        action=action,
        job=job.name,
        recovery=recovery.number,
        ranks=ranks,
        nodes=nodes,
        level=recovery.level,
        codes=sorted(recovery.codes),
        rule=recovery.rule,
        reason=reason,
        causes=first_and_latest([*recovery.causes, *ctx.own_cause()]),
    )
    recovery.awaiting.append(ctx.issue(decision))
    if not recovery.steps and not recovery.shadow:
        gpu_counts.of_recovery(ctx, job, decision.seq)
        stops.begin_recovery(ctx, job, recovery, decision.seq)
    strategy, scope = details.get("strategy"), details.get("scope")
    recovery.steps.append(Step(time=decision.time, action=action, seq=decision.seq, strategy=strategy, scope=scope))


def answered(job: Job, outcome: str) -> None:
    """Ends the current step, and the deadlines that were its."""
    recovery = current(job)
    for step in recovery.steps:
        step.outcome = step.outcome or outcome
    recovery.awaiting, recovery.strategy = [], None
    job_wait.cancel_all(job)
    job_deadline.cancel_all(job)


def await_agent(ctx: Context, job: Job, strategy: str | None = None) -> None:
    current(job).strategy = strategy
    job_deadline.start(ctx, job, AGENT_DEADLINE, Event.AGENT_LATE)


def await_placement(ctx: Context, job: Job, length: int) -> None:
    job_deadline.start(ctx, job, length, Event.NOT_PLACED)


def reserve_spares(ctx: Context, job: Job) -> JobDetails:
    """The fields that name a spare for each faulty pod; none without an inventory."""
    state, recovery = ctx.state, current(job)
    pods = [recovery.pods[index] for index in sorted(recovery.pods)]
    if state.placements[job.key].standby is not None:
        leaving = [pod.unfit or recovery.kind != "fault" for pod in pods]
        chosen = choose_from_standby(state, job)
        names = [next(chosen, None) if leaves else pod.name for pod, leaves in zip(pods, leaving, strict=True)]
        return {"spares": names}
    if not state.inventory:
        return {}
    state.reserve(job, {})
    spares, unplaced = choose_spares(state, job.key, pods)
    state.reserve(job, {spare.node.key: spare.devices for spare in spares if spare})
    fields: JobDetails = {
        "spares": [spare.node.name if spare else None for spare in spares],
        "spare_devices": [spare.device_names() if spare else None for spare in spares],
    }
    if None in spares:
        fields["unplaced"] = unplaced
    return fields


def finish(ctx: Context, job: Job, outcome: str) -> None:
    answered(job, outcome)
    record(ctx, job, outcome)
    ctx.state.reserve(job, {})
    ctx.emit(RecoveryEnded(job, current(job), outcome))
    job.recovery, job.recovered_at, job.notice = None, ctx.now, None


def record(ctx: Context, job: Job, outcome: str | None = None) -> None:
    recovery = job.recovery
    if recovery is None or not ctx.keep_audit:
        return
    ranks, nodes = ranks_and_nodes(recovery)
    latest = RecoveryRecord(
        job_position=job.position,
        recovery=recovery.number,
        job=job.name,
        kind=recovery.kind,
        hardware=recovery.hardware_level is not None,
        shadow=recovery.shadow,
        opened_at=recovery.opened_at,
        ended_at=ctx.now if outcome else None,
        outcome=outcome,
        ranks=sorted({*ranks, *(rank for later in recovery.later_ranks.values() for rank in later)}),
        nodes=list(dict.fromkeys([*nodes, *sorted(recovery.later_ranks)])),
        codes=sorted({*recovery.codes, *recovery.later_codes}),
        steps=recovery.steps,
    )
    ctx.record((job.position, recovery.number), latest)
