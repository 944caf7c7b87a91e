"""Records each time that a job stands still, for the review. Nothing here bears on a decision.

A record only gains facts, each with the time at which it became known, so the figures of a past period never change.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from faultledger.core.fleet.job_rows import Job, Pod, Recovery
from faultledger.core.fleet.rows import Row
from faultledger.core.fleet.state import State
from faultledger.core.jobs import gpu_counts
from faultledger.core.jobs.rows import Allocation, JobFault, impacts_of
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import JobLeaving, RecoveryEnded
from faultledger.model.entries import AgentAnswer
from faultledger.model.output import StopRecord
from faultledger.model.times import DAY, SECOND, span

_STOPPING = ("fault", "sub_health", "stress_test")  # the kinds of recovery in which a job does not train
_LONGEST_WAIT = 7 * DAY  # in the scheduler's queue
_CORRECTED_WITHIN = 60 * SECOND


class Stop(Row, kw_only=True):
    """A job's latest stop. It outlasts the job if the scheduler may requeue that."""

    kind = "stop"
    record: StopRecord
    is_failure: bool = False  # it is no orderly stop, so the job's end in it is a failed run
    is_queued: bool = False
    left: dict[str, list[str]] = {}  # while queued: the devices that it had, by node; none for all

    @property
    def labels_in_index(self) -> Iterable[str]:
        return self.left


def running_since(job: Job) -> int:
    return max(job.restarted_at or job.started_at, job.recovered_at or 0)


def _open(state: State, key: str) -> Stop | None:
    row = state.table(Stop).get(key)
    return row if row and row.record.ended_at is None else None


def _update(ctx: Context, row: Stop, **facts: object) -> None:
    row.record = replace(row.record, **facts)
    ctx.state.save(row)
    if not row.is_queued:  # most never come back, and nothing of their wait counts
        store(ctx, row.record)


def store(ctx: Context, record: StopRecord) -> None:
    if ctx.keep_audit:
        ctx.record((record.job_position, record.at, record.recovery), record)


def _begin(ctx: Context, job: Job, record: StopRecord, is_failure: bool) -> None:
    if earlier := _open(ctx.state, job.key):
        _update(ctx, earlier, ended_at=ctx.now)
    if job.settings.cpu_only:
        record.gpus = {}
    if job.notice and job.notice.symptom == "hang":
        record.hung, record.reported_at = min(ctx.now - job.notice.since, record.ran), ctx.now
    ctx.state.put(Stop(key=job.key, record=record, is_failure=is_failure))
    store(ctx, record)


def begin_recovery(ctx: Context, job: Job, recovery: Recovery, seq: int) -> None:
    if recovery.kind in _STOPPING:
        record = StopRecord(
            job_position=job.position,
            at=ctx.now,
            recovery=recovery.number,
            seq=seq,
            rule=(recovery.symptom or "crash") if recovery.rule == "agent" else recovery.rule,
            planned=recovery.kind == "stress_test" or (recovery.rule == "hold" and not recovery.codes),
            ran=ctx.now - running_since(job),
        )
        _begin(ctx, job, record, is_failure=recovery.kind == "fault" and not record.planned)


def after_recovery(ctx: Context, ended: RecoveryEnded) -> None:
    """A job that has failed still holds its GPUs, and `after_job` sees to one that has ended."""
    row = _open(ctx.state, ended.job.key)
    if row is None or row.record.recovery != ended.recovery.number or ended.outcome == "job_ended":
        return
    if ended.outcome == "job_failed" and not ctx.state.policy.shadow:
        _update(ctx, row, failed_at=None if row.record.planned else ctx.now)
    else:
        _update(ctx, row, ended_at=ctx.now)


def is_stopped_unaided(state: State, key: str) -> bool:
    row = _open(state, key)
    return row is not None and not row.record.recovery


def _stops_it(fault: JobFault) -> bool:
    """A hold has no code, and stops no job that nothing acts on."""
    return fault.interrupts and fault.code is not None


def follow_observed(ctx: Context, job: Job, new: list[JobFault]) -> None:
    """A job that nothing recovers counts as stopped for as long as it has a fault that interrupts."""
    state = ctx.state
    if row := _open(state, job.key):
        faults = (fault for impact in impacts_of(state, job.key).values() for fault in impact.unhandled())
        if not row.record.recovery and not any(map(_stops_it, faults)):
            _update(ctx, row, ended_at=ctx.now)
    elif not (state.policy.shadow or job.settings.cpu_only) and (first := next(filter(_stops_it, new), None)):
        pods = state.placements[job.key].pods
        record = StopRecord(
            job_position=job.position,
            at=ctx.now,
            rule=first.code or first.rule,
            node=state.node_name(pods[first.pod or 0].node, pods[first.pod or 0].name) if first.hardware else None,
            gpus=gpu_counts.of_pods(state, pods),
            ran=ctx.now - running_since(job),
        )
        _begin(ctx, job, record, is_failure=True)


def take_progress(ctx: Context, job: Job, answer: AgentAnswer) -> None:
    """It may come from the job's own token, which can claim no more than the time for which it has run."""
    row = ctx.state.table(Stop).get(job.key)
    if row is None or row.record.recovery != answer.recovery:
        return ctx.note("ignored", f"recovery {answer.recovery} is not the last that stopped the job", job=job.name)
    record = row.record
    if record.reported_at is not None and ctx.now - record.reported_at > _CORRECTED_WITHIN:
        return ctx.note("ignored", f"what recovery {answer.recovery} cost is already counted", job=job.name)
    hung = record.hung if answer.stalled_for is None else min(span(answer.stalled_for), record.ran)
    unsaved = None if answer.unsaved is None else min(span(answer.unsaved), record.ran - hung)
    return _update(ctx, row, hung=hung, unsaved=unsaved, reported_at=record.reported_at or ctx.now)


def after_job(ctx: Context, leaving: JobLeaving) -> None:
    state, job = ctx.state, leaving.job
    if (row := state.table(Stop).get(job.key)) is None:
        return
    state.remove(row)
    if row.record.ended_at is not None:
        return
    failed_at = row.record.failed_at or (ctx.now if row.is_failure else None)
    store(ctx, record := replace(row.record, ended_at=ctx.now, failed_at=failed_at))
    # Unless the scheduler registers every job, nothing tells when another one takes these GPUs.
    is_scheduled = job.key in state.table(Allocation) or not (job.settings.runner or job.placed_by == "owner")
    if is_scheduled and job.attempt is not None:
        pods = [pod for pod in state.placements[job.key].pods if pod.node not in record.taken]
        shared = {pod.node: ctx.now for pod in pods if _is_shared(state, job, pod)}
        left = {pod.node: _devices(pod) for pod in pods if pod.node not in shared}
        queued = Stop(key=job.key, record=replace(record, taken=record.taken | shared), is_queued=True, left=left)
        state.put(queued)
        state.keep_until(queued, ctx.now + _LONGEST_WAIT)


def _devices(pod: Pod) -> list[str]:
    return [] if pod.whole else pod.devices


def _takes(job: Job, pod: Pod, devices: list[str]) -> bool:
    return not job.settings.cpu_only and pod.only is None and pod.uses(tuple(devices))


def _is_shared(state: State, job: Job, pod: Pod) -> bool:
    others = ((key, each) for key, pods in state.pods[pod.node].items() if key != job.key for each in pods)
    return any(_takes(state.jobs[key], each, _devices(pod)) for key, each in others)


def before_placement(ctx: Context, job: Job, is_new_attempt: bool) -> None:
    """With no recovery, a placement ends the stop of a job that has failed, or that is no longer only observed."""
    state = ctx.state
    if is_new_attempt or job.state == "failed" or job.key not in state.placements:
        job.restarted_at = ctx.now
    row = _open(state, job.key)
    if row and job.recovery is None and (row.record.recovery or job.settings.reschedule != "observe"):
        _update(ctx, row, ended_at=ctx.now)


def after_move(ctx: Context, job: Job, pods: list[Pod]) -> None:
    """The job's wait in the queue is over, and other jobs' GPUs are no longer idle where it has them."""
    state = ctx.state
    if not (rows := state.table(Stop)):
        return
    if (own := rows.get(job.key)) and own.is_queued:
        state.remove(own)
        if own.record.job_position == job.position:
            store(ctx, replace(own.record, requeued_at=ctx.now))
    taken: dict[str, dict[str, int]] = {}  # by the other job
    for pod in pods:
        node = pod.node
        for key, row in state.labelled(Stop, node).items():
            if node not in row.record.taken and _takes(job, pod, row.left[node]):
                taken.setdefault(key, {})[node] = ctx.now
        for key, others in sharing.items() if len(sharing := state.pods[node]) > 1 else ():
            other = _open(state, key) if key != job.key else None
            if other and node not in other.record.taken and any(_takes(job, pod, _devices(each)) for each in others):
                taken.setdefault(key, {})[node] = ctx.now
    for key, nodes in taken.items():
        _update(ctx, rows[key], taken=rows[key].record.taken | nodes)
