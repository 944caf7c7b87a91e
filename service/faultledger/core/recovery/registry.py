"""Which jobs exist, and where they run."""

from copy import copy

from msgspec.structs import replace

from faultledger.core import faults, gpu_counts, shadow
from faultledger.core.context import Context
from faultledger.core.job_rows import EndedJob, Impact, Job, JobSettings, Placement, Pod, Recovery
from faultledger.core.recovery import health, machine, steps, stress
from faultledger.core.rules.after_job import note_departure
from faultledger.core.state import State
from faultledger.core.timers import row_removal, timer
from faultledger.model.entries import JobEnded, JobFilters, JobPlaced
from faultledger.model.names import code_key, name_key, row_key
from faultledger.model.times import DAY, SECOND, span

_ATTEMPT_MEMORY = 30 * DAY


def _pods(state: State, entry: JobPlaced) -> list[Pod]:
    pods: list[Pod] = []
    rank = 0
    for index, share in enumerate(entry.nodes):
        node = state.resolve_node(share.node)
        listed = state.inventory.get(node)
        devices = [state.resolve_device(node, device) for device in share.devices] or list(
            listed.units if listed else ()
        )
        pods.append(
            Pod(index=index, node=node, name=share.node, first_rank=rank, devices=devices, whole=not share.devices)
        )
        rank += len(devices) or 1
    return pods


def _settings(entry: JobPlaced) -> JobSettings:
    filters = entry.filters or JobFilters()
    return JobSettings(
        strategies=list(entry.strategies),
        reschedule=entry.reschedule,
        sub_health=entry.sub_health,
        wait_reschedule=span(entry.wait_reschedule),
        crash_retries=entry.crash_retries,
        runner=entry.runner,
        requeue=entry.requeue,
        cpu_only=entry.cpu_only,
        rendezvous=entry.rendezvous,
        code_filters={code_key(code): span(seconds) for code, seconds in filters.codes.items()},
        level_filters={level: span(seconds) for level, seconds in filters.levels.items()},
    )


def _is_stale(ctx: Context, entry: JobPlaced | JobEnded) -> bool:
    key = name_key(entry.job)
    known = ctx.state.jobs.get(key) or ctx.state.ended_jobs.get(key)
    if known is None or known.attempt is None or entry.attempt is None or entry.attempt >= known.attempt:
        return False
    ctx.note("ignored", f"this is for attempt {entry.attempt}, and the job is at {known.attempt}", job=entry.job)
    return True


def _layout(pods: list[Pod]) -> list[tuple[str, list[str] | None]]:
    return [(pod.node, None if pod.whole else pod.devices) for pod in pods]


def place(ctx: Context, entry: JobPlaced) -> None:
    if _is_stale(ctx, entry):
        return
    state, key = ctx.state, name_key(entry.job)
    job, interrupted = state.jobs.get(key), None
    if job is None:
        job, interrupted = _start(ctx, entry)
    is_new_attempt = entry.attempt is not None and job.attempt is not None and entry.attempt > job.attempt
    job.user, job.account, job.title = entry.user or job.user, entry.account or job.account, entry.name or job.title
    if key in state.placements and not is_new_attempt and (why := _why_it_cannot_place(job, entry)):
        ctx.note("ignored", why, job=job.name)
        state.save(job)
        ctx.changed_jobs.add(key)
        return
    job.settings = _settings(entry)
    job.attempt = job.attempt if entry.attempt is None else entry.attempt
    _running_out.keep(ctx, job, None if entry.duration is None else ctx.now + span(entry.duration))

    earlier = state.placements[key].pods if key in state.placements else []
    pods = _pods(state, entry)
    _move(ctx, job, earlier, pods, _standby(state, key, entry, pods, is_new_attempt))
    known = {node: {fault.origin for fault in impact.faults} for node, impact in state.impacts.get(key, {}).items()}
    ctx.tell_job(
        job, machine.REGISTERED, machine.Registration(_layout(earlier) != _layout(pods), is_new_attempt, known)
    )
    if interrupted:
        ctx.tell_job(job, machine.REQUEUED, interrupted)


def _why_it_cannot_place(job: Job, entry: JobPlaced) -> str | None:
    if job.settings.runner and not entry.runner:
        return "only its runner places this job"
    if entry.recovery is not None and (job.recovery is None or job.recovery.number != entry.recovery):
        return f"this placement answers recovery {entry.recovery}, which is not running"
    held, offered = job.settings.rendezvous, entry.rendezvous
    if held and offered and offered.round != held.round + 1:
        # Within a round a runner may change `standby` or `for`, but that must not pass for a restart.
        is_amendment = offered == held and job.state == steps.Phase.RUNNING
        return None if is_amendment else f"this placement is for round {offered.round}, which has ended or is taken"
    return None


def _standby(state: State, key: str, entry: JobPlaced, pods: list[Pod], is_new_attempt: bool) -> dict[str, str] | None:
    """An entry that leaves it out gives nothing back: a node that has been replaced stands by."""
    earlier = state.placements.get(key)
    if entry.standby is not None:
        names = {state.resolve_node(name): name for name in entry.standby}
    elif earlier and earlier.standby is not None and not is_new_attempt:
        names = earlier.standby | {pod.node: pod.name for pod in earlier.pods}
    else:
        return None
    in_use = {pod.node for pod in pods}
    return {node: name for node, name in names.items() if node not in in_use}


def _start(ctx: Context, entry: JobPlaced) -> tuple[Job, Recovery | None]:
    """A later attempt of an ended job continues it. Then this also gives the recovery that its end cut short."""
    state, key = ctx.state, name_key(entry.job)
    job = Job(key=key, name=entry.job, position=ctx.position, started_at=ctx.now, settings=_settings(entry))
    interrupted = None
    if ended := state.ended_jobs.get(key):
        state.remove(ended)
        # The job's own attempt, since after a requeue Slurm's epilog already gives the next one's number.
        before = ended.job
        ran = ended.attempt if before is None or before.attempt is None else before.attempt
        if before and entry.attempt is not None and entry.attempt > ran:
            job.position, job.started_at, job.user, job.memory = (
                before.position,
                before.started_at,
                before.user,
                before.memory,
            )
            job.account, job.title = before.account, before.title
            job.recoveries, job.recovered_at, job.crashes = before.recoveries, before.recovered_at, before.crashes
            ctx.ended_jobs.pop(job.position, None)
            if not state.policy.shadow:
                shadow.restore_job(job)
            if (
                before.recovery
                and before.recovery.kind != stress.NAME
                and before.recovery.shadow <= state.policy.shadow
            ):
                interrupted = before.recovery
    state.put(job)
    return job, interrupted


def _move(ctx: Context, job: Job, earlier: list[Pod], pods: list[Pod], standby: dict[str, str] | None) -> None:
    stood_by = ctx.state.placements[job.key].standby if earlier else None
    if pods != earlier or standby != stood_by:
        if job.recovery and job.state != steps.Phase.PLACING:
            steps.follow_placement(job.recovery, earlier, pods)
        ctx.state.put(Placement(key=job.key, pods=pods, standby=standby))
        ctx.touched.update(stood_by or (), standby or ())
        gpu_counts.forget(ctx, [job.key])
    ctx.state.save(job)
    ctx.changed_jobs.add(job.key)
    _revisit(ctx, [*earlier, *pods])


@timer("number_ranks", str)
def _numbering(ctx: Context, job: Job, _: str) -> None:
    """For whole nodes that the inventory did not know when the job was placed. A later change moves no rank."""
    earlier, pods, rank = ctx.state.placements[job.key].pods, [], 0
    for pod in earlier:
        listed = ctx.state.inventory.get(pod.node)
        pods.append(replace(pod, first_rank=rank, devices=pod.devices or (listed.units if listed else [])))
        rank += len(pods[-1].ranks)
    _move(ctx, job, earlier, pods, ctx.state.placements[job.key].standby)


def _revisit(ctx: Context, pods: list[Pod]) -> None:
    """Filters, relations and waiting repairs all depend on which jobs use a target."""
    state = ctx.state
    for node in sorted({pod.node for pod in pods if pod.node in state.nodes}):
        ctx.touch(node)
        for fault in state.active_on(node):
            if episode := fault.episode:
                faults.follow_jobs(ctx, fault, episode)


def end(ctx: Context, entry: JobEnded) -> None:
    if _is_stale(ctx, entry):
        return
    key = name_key(entry.job)
    job, earlier = ctx.state.jobs.get(key), ctx.state.ended_jobs.get(key)
    remembered = earlier.job if earlier else None
    if job:
        recovery = job.recovery
        _drop(ctx, job)
        remembered = replace(job, recovery=recovery, timers={}, dropped=[], last_offer=[])
    else:
        ctx.note("ignored", "this job_end found no such job", job=entry.job)
    attempt = job.attempt if job and entry.attempt is None else entry.attempt
    if attempt is not None:
        ended = EndedJob(key=key, attempt=attempt, job=remembered)
        ctx.state.put(ended)
        row_removal.set(ctx, ended, ctx.now + _ATTEMPT_MEMORY)


@timer("end_job", str)
def _running_out(ctx: Context, job: Job, _: str) -> None:
    end(ctx, JobEnded(job=job.name))


def _drop(ctx: Context, job: Job) -> None:
    state = ctx.state
    if job.recovery:
        steps.finish(ctx, job, "job_ended")
    record, placement = (
        replace(health.job_record(state, job), state="ended", ended_at=ctx.now),
        state.placements[job.key],
    )
    if ctx.keep_audit:
        ctx.ended_jobs[job.position] = copy(record)
    note_departure(ctx, job, placement.pods, record)
    ctx.touched.update(placement.standby or ())
    for row in (*state.impacts.get(job.key, {}).values(), placement, job):
        state.remove(row)
    _revisit(ctx, placement.pods)


def follow_aliases(ctx: Context, node: str, aliases: list[str]) -> None:
    """Moves the pods that were registered under another name of this node or of its devices."""
    state = ctx.state
    names = {node, *aliases}

    def moved(pod: Pod) -> Pod:
        if pod.node not in names:
            return pod
        return replace(pod, node=node, devices=[state.resolve_device(node, device) for device in pod.devices])

    on_names = [(key, pods) for name in sorted(names) for key, pods in state.pods.get(name, {}).items()]
    for key in sorted({key for key, pods in on_names if any(moved(pod) != pod for pod in pods)}):
        job = state.jobs[key]
        for pod in [pod for name in sorted(names) for pod in state.pods.get(name, {}).get(key, ())]:
            state.replace_pod(state.placements[key], moved(pod))
        job.dropped = [node if dropped in names else dropped for dropped in job.dropped]
        for faulty in job.recovery.pods.values() if job.recovery else ():
            faulty.node = node if faulty.node in names else faulty.node
        state.save(job)
        _merge_impacts(state, key, node, names)
    for key in sorted({key for alias in aliases for key in state.standby_for(alias)}):
        placement = state.placements[key]
        standby = {node if other in names else other: name for other, name in (placement.standby or {}).items()}
        state.put(replace(placement, standby=standby))
    for key in sorted({key for alias in aliases for key in state.reserved.get(alias, ())}):
        if recovery := state.jobs[key].recovery:
            state.reserve(state.jobs[key], {node if n in names else n: ids for n, ids in recovery.reserved.items()})
            state.save(state.jobs[key])
    for key, pods in sorted(state.pods.get(node, {}).items()):
        if state.inventory[node].devices and any(not pod.devices for pod in pods):
            # A moment later, so that an inventory that comes node by node numbers a large job once.
            _numbering.keep(ctx, state.jobs[key], _numbering.due(state.jobs[key]) or ctx.now + SECOND // 2)
    _revisit(ctx, [pod for pods in state.pods.get(node, {}).values() for pod in pods])


def _merge_impacts(state: State, job: str, node: str, names: set[str]) -> None:
    impacts = [impact for name in sorted(names) if (impact := state.impacts.get(job, {}).get(name))]
    for impact in impacts:
        state.remove(impact)
    if impacts and node in state.nodes:
        marks = [mark for impact in impacts for mark in impact.handled.items()]
        handled = dict(sorted(marks, key=lambda mark: mark[1]))  # so that the worst effect is kept
        state.put(Impact(key=row_key(job, node), job=job, node=node, handled=handled))
