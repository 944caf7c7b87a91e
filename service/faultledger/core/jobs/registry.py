"""Which jobs exist, and where they run."""

from collections.abc import Iterable
from itertools import filterfalse

from msgspec.structs import replace

from faultledger.core.faults import judging
from faultledger.core.filters.job_filter import LONGEST_FILTER
from faultledger.core.fleet.job_rows import Job, JobSettings, Placement, Pod, Recovery
from faultledger.core.fleet.state import State
from faultledger.core.jobs import gpu_counts, health, ownership, shadow, stops
from faultledger.core.jobs.after_job import note_departure
from faultledger.core.jobs.recovery import machine, steps, stress
from faultledger.core.jobs.rows import LONG_MEMORY, SHORT_MEMORY, Allocation, EndedJob, Impact, impacts_of, tell_job
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import JobLeaving, NodeListed, Retired
from faultledger.core.kernel.timers import timer
from faultledger.model.entries import JobEnded, JobPlaced
from faultledger.model.names import code_key, name_key, row_key
from faultledger.model.output import PlacementRecord
from faultledger.model.times import SECOND, span


def pods_of(state: State, entry: JobPlaced, allowed: ownership.Shares) -> list[Pod]:
    """Where the scheduler has `allowed` only some devices of a node, the node's name stands for those."""
    pods: list[Pod] = []
    rank = 0
    for index, share in enumerate(entry.nodes):
        node = state.resolve_node(share.node)
        named = _device_keys(state, node, share.devices) if share.devices else allowed.get(node)
        count = 0 if named else share.device_count or 0
        whole = not (named or count)
        devices = list(state.units.get(node, ())) if whole else list(named or ())
        pods.append(
            Pod(index=index, node=node, name=share.node, first_rank=rank, devices=devices, whole=whole, count=count)
        )
        rank += len(devices) or count or 1
    return pods


def _device_keys(state: State, node: str, names: Iterable[str]) -> list[str]:
    return [state.resolve_device(node, name) for name in names]


def _settings(entry: JobPlaced) -> JobSettings:
    settings = JobSettings(
        strategies=list(entry.strategies),
        reschedule=entry.reschedule,
        sub_health=entry.sub_health,
        wait_reschedule=span(entry.wait_reschedule),
        crash_retries=entry.crash_retries,
        runner=entry.runner,
        requeue=entry.requeue,
        cpu_only=entry.cpu_only,
        in_pods=entry.pods is not None and not entry.by_owner,
        in_slurm=entry.source == "slurm",
        rendezvous=entry.rendezvous,
    )
    if (filters := entry.filters) and not entry.by_owner:
        settings.code_filters = {code_key(code): _filter_span(length) for code, length in filters.codes.items()}
        settings.level_filters = {level: _filter_span(length) for level, length in filters.levels.items()}
    return settings


def _filter_span(seconds: float) -> int:
    return min(span(seconds), LONGEST_FILTER)


def _known_attempt(state: State, key: str, by_owner: bool) -> int | None:
    """The scheduler's entries are compared only with its own, or an owner could make them all stale."""
    job, earlier = state.jobs.get(key), state.table(EndedJob).get(key)
    last = job or (earlier.job if earlier else None)
    if not by_owner:
        if allocation := state.table(Allocation).get(key):
            return allocation.attempt
        if last and last.placed_by == "owner":
            return None
    return job.attempt if job else earlier.attempt if earlier else None


def is_stale(ctx: Context, key: str, entry: JobPlaced | JobEnded) -> bool:
    known = _known_attempt(ctx.state, key, entry.by_owner)
    if known is None or entry.attempt is None or entry.attempt >= known:
        return False
    ctx.note("ignored", f"this is for attempt {entry.attempt}, and the job is at {known}", job=entry.job)
    return True


def _layout(pods: list[Pod]) -> list[tuple[str, list[str] | None]]:
    return [(pod.node, None if pod.whole else pod.devices) for pod in pods]


def place(ctx: Context, entry: JobPlaced) -> None:
    state, key = ctx.state, name_key(entry.job)
    is_known = key in state.jobs or key in state.table(EndedJob) or key in state.table(Allocation)
    if is_known or entry.by_owner:
        _place_again(ctx, key, entry)
    else:
        _register(ctx, key, entry)


def _register(ctx: Context, key: str, entry: JobPlaced) -> None:
    """The scheduler's first entry for a job, which is half of a busy cluster's log."""
    state = ctx.state
    job = Job(
        key=key,
        name=entry.job,
        position=ctx.position,
        started_at=ctx.now,
        settings=_settings(entry),
        attempt=entry.attempt,
        placed_by="scheduler",
        user=entry.user or None,
        account=entry.account or None,
        title=entry.name or None,
    )
    state.put(job)
    if entry.duration is not None:
        _running_out.set(ctx, job, ctx.now + span(entry.duration))
    pods = pods_of(state, entry, {})
    standby = None if entry.standby is None else _standby(state, key, entry, pods, True)
    move(ctx, job, Placement(key=key, pods=pods, standby=standby))
    if ctx.touched:
        tell_job(ctx, job, machine.REGISTERED, machine.Registration(moved=True, is_new_attempt=False, known={}))


def _place_again(ctx: Context, key: str, entry: JobPlaced) -> None:
    """Any other entry has to be weighed against what the scheduler, the owner or an earlier attempt has said."""
    state = ctx.state
    if is_stale(ctx, key, entry):
        return
    if entry.by_owner and (refusal := ownership.refusal(state, entry)):
        ctx.note("ignored", refusal, job=entry.job)
        return
    allocation = ownership.allocation_of(state, key) if entry.by_owner else None
    job, interrupted, settings = state.jobs.get(key), None, _settings(entry)
    if job is None:
        job, interrupted = _start(ctx, entry, settings)
    is_new_attempt = entry.attempt is not None and job.attempt is not None and entry.attempt != job.attempt
    _name_owner(job, entry, allocation)
    if key in state.placements and not is_new_attempt and (why := why_it_cannot_place(job, entry)):
        is_registration = job.placed_by == "owner" and not entry.by_owner and not _is_late_answer(job, entry)
        if not is_registration or _vouch(ctx, job, entry):
            ctx.note("ignored", why, job=job.name)
            state.save(job)
            ctx.record_later(job)
            return
        is_new_attempt = True  # the owner's placement is void, and the scheduler's takes its place
    # Nodes that only the owner has named must not pass into the scheduler's placement as standby nodes.
    starts_afresh = is_new_attempt or (job.placed_by == "owner" and not entry.by_owner)
    job.settings = _under(allocation, settings)
    job.attempt = job.attempt if entry.attempt is None else entry.attempt
    job.placed_by = "owner" if entry.by_owner else "scheduler"
    _running_out.keep(ctx, job, None if entry.duration is None else ctx.now + span(entry.duration))
    _keep_allocation(ctx, key, allocation)

    allowed = ownership.resolved(state, allocation.shares) if allocation else {}
    pods = pods_of(state, entry, allowed)
    placement = Placement(key=key, pods=pods, standby=_standby(state, key, entry, pods, starts_afresh))
    placement = ownership.as_owners(state, placement, allowed) if entry.by_owner else placement
    take_placement(ctx, job, placement, is_new_attempt=is_new_attempt)
    if interrupted:
        tell_job(ctx, job, machine.REQUEUED, interrupted)


def take_placement(ctx: Context, job: Job, placement: Placement, *, is_new_attempt: bool) -> None:
    """Unlike a mere `move`, this answers a recovery that awaits a placement."""
    state, key = ctx.state, job.key
    has_moved = _layout(state.placements[key].pods if key in state.placements else []) != _layout(placement.pods)
    stops.before_placement(ctx, job, is_new_attempt)
    move(ctx, job, placement)
    known = {node: {fault.origin for fault in impact.faults} for node, impact in impacts_of(state, key).items()}
    tell_job(ctx, job, machine.REGISTERED, machine.Registration(has_moved, is_new_attempt, known))


def _name_owner(job: Job, entry: JobPlaced, allocation: Allocation | None) -> None:
    """The service gives an owner's entry the token maker's name as its `user`, which yields to the scheduler's."""
    user = (job.user or entry.user) if entry.by_owner else (entry.user or job.user)
    job.user = (allocation and allocation.user) or user
    job.account = (allocation and allocation.account) or entry.account or job.account
    job.title = entry.name or job.title


def _under(allocation: Allocation | None, settings: JobSettings) -> JobSettings:
    """What only the scheduler says of a job outlasts its owner's entries."""
    if allocation is None:
        return settings
    given = allocation.settings
    return replace(
        settings,
        code_filters=given.code_filters,
        level_filters=given.level_filters,
        cpu_only=given.cpu_only,
        in_slurm=given.in_slurm,
    )


def _keep_allocation(ctx: Context, key: str, allocation: Allocation | None, until: int | None = None) -> None:
    if allocation:
        ctx.state.put(replace(allocation, expires=until))
    elif earlier := ctx.state.table(Allocation).get(key):
        ctx.state.remove(earlier)


def _vouch(ctx: Context, job: Job, entry: JobPlaced) -> bool:
    """The scheduler registers a job that its runner has placed. That placement stands if the scheduler's covers it."""
    state = ctx.state
    placement = state.placements[job.key]
    shares = ownership.shares_of(pods_of(state, entry, {}), map(state.resolve_node, entry.standby or ()))
    if ownership.beyond(state, shares, ownership.shares_of(placement.pods, placement.standby)):
        return False
    allocation = ownership.given_to(job, shares, entry.attempt, _settings(entry))
    _keep_allocation(ctx, job.key, allocation)
    job.settings = _under(allocation, job.settings)
    # A pod that names a whole node, of which the job has a part, stays marked as its owner's until it is placed again.
    pods = [
        pod if pod.whole and shares[pod.node] else replace(pod, by_owner=False, only=None) for pod in placement.pods
    ]
    owner_standby = {node: occupied for node, occupied in placement.owner_standby.items() if shares[node]}
    move(ctx, job, replace(placement, pods=pods, owner_standby=owner_standby))
    return True


def _is_late_answer(job: Job, entry: JobPlaced) -> bool:
    return entry.recovery is not None and (job.recovery is None or job.recovery.number != entry.recovery)


def why_it_cannot_place(job: Job, entry: JobPlaced) -> str | None:
    if job.settings.runner and not entry.runner:
        return "only its runner places this job"
    if _is_late_answer(job, entry):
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


def _start(ctx: Context, entry: JobPlaced, settings: JobSettings) -> tuple[Job, Recovery | None]:
    """A later attempt of an ended job continues it. Then this also gives the recovery that its end cut short."""
    state, key = ctx.state, name_key(entry.job)
    job = Job(key=key, name=entry.job, position=ctx.position, started_at=ctx.now, settings=settings)
    interrupted = None
    if earlier := state.table(EndedJob).get(key):
        state.remove(earlier)
        # The job's own attempt, since after a requeue Slurm's epilog already gives the next one's number.
        before = earlier.job
        ran = earlier.attempt if before is None or before.attempt is None else before.attempt
        if before and entry.attempt is not None and entry.attempt > ran:
            job.position, job.started_at, job.user, job.memory = (
                before.position,
                before.started_at,
                before.user,
                before.memory,
            )
            job.account, job.title = before.account, before.title
            job.recoveries, job.recovered_at, job.crashes = before.recoveries, before.recovered_at, before.crashes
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


def move(ctx: Context, job: Job, placement: Placement) -> None:
    state = ctx.state
    before, nodes = state.placements.get(job.key), placement.nodes
    if before is None or placement != before:
        if job.recovery and job.state != steps.Phase.PLACING:
            steps.follow_placement(job.recovery, before.pods if before else [], placement.pods)
        state.put(placement)
        if ctx.keep_jobs and (new := nodes - before.nodes if before else nodes):
            ctx.record(ctx.position, PlacementRecord(ctx.position, job.position, ctx.now, sorted(new)))
        stops.after_move(ctx, job, placement.pods)
        job.gpus_counted = None
        for each in (before, placement):
            if each and each.standby:
                ctx.touched.update(each.standby)
    state.save(job)
    ctx.record_later(job)
    if before:
        nodes.update(before.nodes, before.standby or ())
    nodes.update(placement.standby or ())
    _revisit(ctx, nodes)


@timer("number_ranks", str)
def _numbering(ctx: Context, job: Job, _: str) -> None:
    """For whole nodes that the inventory did not know when the job was placed. A later change moves no rank."""
    earlier, pods, rank = ctx.state.placements[job.key].pods, [], 0
    for pod in earlier:
        units = ctx.state.units.get(pod.node, ()) if pod.whole else ()
        pods.append(replace(pod, first_rank=rank, devices=pod.devices or list(units)))
        rank += len(pods[-1].ranks)
    move(ctx, job, replace(ctx.state.placements[job.key], pods=pods))


def _revisit(ctx: Context, nodes: set[str]) -> None:
    """Filters, relations and waiting repairs all depend on which jobs use a target."""
    state = ctx.state
    ownership.make_way(ctx, nodes)
    for node in sorted(filterfalse(state.is_at_rest, nodes)):
        ctx.touch(node)
        for fault in state.active_on(node):
            if episode := fault.episode:
                judging.follow_jobs(ctx, fault, episode)


def end(ctx: Context, entry: JobEnded) -> None:
    state, key = ctx.state, name_key(entry.job)
    if is_stale(ctx, key, entry):
        return
    job = state.jobs.get(key)
    if job is None:
        ctx.note("ignored", "this job_end found no such job", job=entry.job)
        if entry.by_owner:
            return
    attempt = job.attempt if job and (entry.attempt is None or entry.by_owner) else entry.attempt
    if entry.by_owner:
        # It may start again there, and nowhere else.
        _keep_allocation(ctx, key, ownership.allocation_of(state, key), ctx.now + LONG_MEMORY)
    elif (allocation := state.table(Allocation).get(key)) is not None:
        attempt = allocation.attempt if entry.attempt is None else entry.attempt
        allocation = None if attempt is None else replace(allocation, shares={}, attempt=attempt)
        _keep_allocation(ctx, key, allocation, ctx.now + LONG_MEMORY)
    if job:
        recovery = job.recovery
        _drop(ctx, job)
        job = replace(job, recovery=recovery, timers={}, dropped=[], last_offer=[], notice=None)
    elif earlier := state.table(EndedJob).get(key):
        job = earlier.job
    if attempt is not None:
        state.put(EndedJob(key=key, attempt=attempt, job=job, is_recent=True, expires=ctx.now + SHORT_MEMORY))


@timer("end_job", str)
def _running_out(ctx: Context, job: Job, _: str) -> None:
    end(ctx, JobEnded(job=job.name, by_owner=job.placed_by == "owner"))


def _drop(ctx: Context, job: Job) -> None:
    state = ctx.state
    if job.recovery:
        steps.finish(ctx, job, "job_ended")
    ctx.emit(JobLeaving(job))
    record, placement = health.job_record(state, job), state.placements[job.key]
    record.state, record.ended_at = "ended", ctx.now
    if ctx.keep_jobs:
        ctx.record(job.position, replace(record))
    note_departure(ctx, job, placement.pods, record)
    for row in (*impacts_of(state, job.key).values(), placement, job):
        state.remove(row)
    nodes = placement.nodes
    if placement.standby:
        ctx.touched.update(placement.standby)
        nodes.update(placement.standby)
    _revisit(ctx, nodes)


def follow_inventory(ctx: Context, news: NodeListed | Retired) -> None:
    node = news.listed.key if isinstance(news, NodeListed) else news.node
    if isinstance(news, NodeListed):
        _follow_aliases(ctx, node, list(map(name_key, news.listed.aliases)))
    gpu_counts.forget(ctx, ctx.state.pods.get(node, ()))
    ctx.record_later(*ctx.state.jobs_with_pods_on(node))  # their records have the inventory's spelling


def record_job(ctx: Context, changed: Job) -> None:
    if job := ctx.state.jobs.get(changed.key):
        steps.record(ctx, job)
        if ctx.keep_jobs:
            ctx.record(job.position, health.job_record(ctx.state, job))


def _follow_aliases(ctx: Context, node: str, aliases: list[str]) -> None:
    """Moves the pods that were registered under another name of this node or of its devices."""
    state = ctx.state
    names = {node, *aliases}

    def moved(pod: Pod) -> Pod:
        if pod.node not in names:
            return pod
        devices = [state.resolve_device(node, device) for device in pod.devices]
        only = pod.only and [state.resolve_device(node, device) for device in pod.only]
        return replace(pod, node=node, devices=devices, only=only)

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
        owners = {node if other in names else other: occupied for other, occupied in placement.owner_standby.items()}
        state.put(replace(placement, standby=standby, owner_standby=owners))
    for key in sorted({key for alias in aliases for key in state.reserved.get(alias, ())}):
        if recovery := state.jobs[key].recovery:
            state.reserve(state.jobs[key], {node if n in names else n: ids for n, ids in recovery.reserved.items()})
            state.save(state.jobs[key])
    for key, pods in sorted(state.pods.get(node, {}).items()):
        if state.inventory[node].devices and any(pod.whole and not pod.devices for pod in pods):
            # A moment later, so that an inventory that comes node by node numbers a large job once.
            _numbering.keep(ctx, state.jobs[key], _numbering.due(state.jobs[key]) or ctx.now + SECOND // 2)
    _revisit(ctx, {node} if node in state.pods or state.standby_for(node) else set())


def _merge_impacts(state: State, job: str, node: str, names: set[str]) -> None:
    impacts = [impact for name in sorted(names) if (impact := impacts_of(state, job).get(name))]
    for impact in impacts:
        state.remove(impact)
    if impacts and node in state.nodes:
        marks = [mark for impact in impacts for mark in impact.handled.items()]
        handled = dict(sorted(marks, key=lambda mark: mark[1]))  # so that the worst effect is kept
        state.put(Impact(key=row_key(job, node), job=job, node=node, handled=handled))
