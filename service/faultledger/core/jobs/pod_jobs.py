"""Jobs whose pods the scheduler lists, and whose runners then place them.

The scheduler says which pods there are, and on which nodes. The runners say which of them have ranks, by their names,
so they can name no node. The rest stand by. A pod that is of no more use is given back: the scheduler deletes it, and
its controller makes another.
"""

from msgspec.structs import replace

from faultledger.core.fleet.job_rows import Job, Placement, Pod
from faultledger.core.jobs import ownership, registry
from faultledger.core.jobs.roster import Roster, roster_of
from faultledger.core.jobs.runner_view import must_leave, unfit_pods
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import JobLeaving, Rescheduling
from faultledger.model.decisions import GiveBackDecision
from faultledger.model.entries import JobEnded, JobNode, JobPlaced, JobPod, Rendezvous
from faultledger.model.names import name_key

_MOST_ROUNDS = 16  # or a job's token could grow the state without end


class _Changed(dict[str, tuple[str, ...]]):
    """The jobs that this step has changed, each with the spares that its runner has lost."""


def place(ctx: Context, entry: JobPlaced) -> None:
    state, key = ctx.state, name_key(entry.job)
    roster = roster_of(state, key)
    if entry.by_owner and roster:
        _place_pods(ctx, state.jobs[key], roster, entry)
    elif entry.pods is not None and not entry.by_owner:
        if not registry.is_stale(ctx, key, entry):
            _list_pods(ctx, roster, entry, sorted(entry.pods, key=lambda pod: pod.index))
    elif roster:
        settings = state.jobs[key].settings
        registry.place(ctx, entry)
        if state.jobs[key].settings is not settings:  # it was not ignored, and the job is placed by nodes again
            state.remove(roster)
    else:
        registry.place(ctx, entry)


def _list_pods(ctx: Context, roster: Roster | None, entry: JobPlaced, listed: list[JobPod]) -> None:
    state, key = ctx.state, name_key(entry.job)
    pods = {pod.unique_name: pod for pod in listed}
    size = entry.size or len(pods)
    running = [name for name, pod in pods.items() if pod.address]
    if roster and roster.placed:
        job = state.jobs[key]
        not_ended = {*entry.stopping, *(pod.uid for pod in listed)}
        relisted = replace(
            roster,
            size=size,
            pods=pods,
            running=list(dict.fromkeys([*(name for name in roster.running if name in pods), *running])),
            leaving=[name for name in roster.leaving if name in pods],
            stopping=list(entry.stopping),
            rounds=[uids for uids in roster.rounds if not_ended.issuperset(uids)],
        )
        goes_on = roster.exit_code == 0 or not pods.keys().isdisjoint(roster.pods) or relisted.may_still_train()
        if goes_on and entry.attempt in (None, job.attempt):
            state.put(roster := relisted)
            registry.move(ctx, job, _placement(ctx, roster, state.placements[key].pods))
            ctx.queue(_Changed).setdefault(key, ())
            return
        job.settings = replace(job.settings, runner=False, rendezvous=None)  # its controller has started it over
        ctx.touched.update(state.placements[key].standby or ())  # work may have waited for its spares
        state.put(replace(state.placements[key], standby=None))
    elif roster and (recovery := state.jobs[key].recovery) and entry.recovery != recovery.number:
        # It was sent before the scheduler knew of the fault, and would pass for the restart.
        ctx.note("ignored", f"this list of pods does not answer recovery {recovery.number}", job=entry.job)
        return
    registry.place(ctx, entry)
    if not state.jobs[key].settings.rendezvous:  # or it has runners that name nodes
        state.put(Roster(key=key, size=size, pods=pods, running=running))


def _place_pods(ctx: Context, job: Job, roster: Roster, entry: JobPlaced) -> None:
    """Of a runner's settings only its own count: the rest are the scheduler's."""
    state = ctx.state
    if why := ownership.refusal(state, entry) or registry.why_it_cannot_place(job, entry):
        ctx.note("ignored", why, job=job.name)
        return
    earlier = dict(zip(roster.placed, state.placements[job.key].pods, strict=False))
    placed = [each.node for each in entry.nodes]
    shares = tuple(roster.pods.get(name) or JobNode(node=earlier[name].name) for name in placed)
    is_new_round = entry.rendezvous != job.settings.rendezvous
    rounds = _with_round(roster, placed, entry.rendezvous) if is_new_round else roster.rounds
    state.put(roster := replace(roster, placed=placed, rounds=rounds))
    job.settings = replace(
        job.settings,
        runner=True,
        rendezvous=entry.rendezvous,
        crash_retries=entry.crash_retries,
        strategies=[],
        reschedule="job",
        sub_health="ignore",
    )
    pods = registry.pods_of(state, replace(entry, nodes=shares), {})
    registry.take_placement(ctx, job, _placement(ctx, roster, pods), is_new_attempt=False)
    ctx.queue(_Changed)[job.key] = entry.give_back


def _with_round(roster: Roster, placed: list[str], rendezvous: Rendezvous | None) -> list[list[str]]:
    """The runner that leads a new round has stopped its ranks of all earlier ones."""
    leader = roster.pods.get(rendezvous.leader) if rendezvous else None
    earlier = [uids for uids in roster.rounds if leader is None or leader.uid not in uids]
    uids = sorted(roster.pods[name].uid for name in placed if name in roster.pods)
    return [*earlier, uids][-_MOST_ROUNDS:] if uids and uids not in earlier else earlier


def _placement(ctx: Context, roster: Roster, pods: list[Pod]) -> Placement:
    """A pod that has gone keeps its ranks until the next placement, but no repair waits for it."""
    pods = [
        pod if name in roster.pods else replace(pod, only=[]) for name, pod in zip(roster.placed, pods, strict=True)
    ]
    placed = set(roster.placed)
    others = (pod for name, pod in roster.oldest_first().items() if name not in placed)
    standby = {ctx.state.resolve_node(pod.node): pod.node for pod in others}
    return Placement(key=roster.key, pods=pods, standby=standby)


def end(ctx: Context, entry: JobEnded) -> None:
    """Only the scheduler ends such a job. Until then, a pod that starts late needs the runners' exit code."""
    state = ctx.state
    roster = roster_of(state, name_key(entry.job))
    if not (roster and entry.by_owner):
        registry.end(ctx, entry)
    elif entry.exit_code is None or not roster.placed:
        ctx.note("ignored", "only the scheduler ends a job whose pods it lists", job=entry.job)
    elif roster.exit_code is None:
        job = state.jobs[roster.key]
        job.settings, roster.exit_code = replace(job.settings, reschedule="observe"), entry.exit_code
        state.save(job)
        state.save(roster)


def forget(ctx: Context, leaving: JobLeaving) -> None:
    if roster := roster_of(ctx.state, leaving.job.key):
        ctx.state.remove(roster)


def note_restart(ctx: Context, restart: Rescheduling) -> None:
    if roster_of(ctx.state, restart.job.key):
        ctx.queue(_Changed).setdefault(restart.job.key, ())


def give_back(ctx: Context) -> None:
    """A stage. A faulty pod goes at once, since the job may need its replacement to start again."""
    state = ctx.state
    if not (rosters := state.table(Roster)) or state.policy.shadow:
        return
    changed = ctx.queue(_Changed)
    for key in sorted({*changed, *(key for node, _ in ctx.settled for key in state.standby_for(node.key))}):
        if (roster := rosters.get(key)) and roster.placed and roster.exit_code is None:
            job = state.jobs[key]
            spares = {name: state.resolve_node(pod.node) for name, pod in roster.spares().items()}
            faulty = [name for name, node in spares.items() if must_leave(state, job, node)]
            _let_go(ctx, job, roster, faulty, "a spare is on a node that is out of service")
            lost = [name for name in changed.get(key, ()) if name in spares]
            _let_go(ctx, job, roster, lost, "a spare's runner does not answer")
            if job.recovery:
                _let_go(ctx, job, roster, _not_only_accused(ctx, job, roster), job.recovery.reason, job.recovery.causes)


def _not_only_accused(ctx: Context, job: Job, roster: Roster) -> list[str]:
    """The unfit pods. One whose node is only accused stands by, since that may yet be cleared."""
    state = ctx.state
    nodes = {name: pod.node for name, pod in zip(roster.placed, state.placements[job.key].pods, strict=True)}
    return [
        name
        for name in unfit_pods(job, roster)
        if nodes[name] not in job.no_spares or must_leave(state, job, nodes[name])
    ]


def _let_go(
    ctx: Context, job: Job, roster: Roster, names: list[str], reason: str, causes: list[int] | None = None
) -> None:
    pods = {name: roster.pods[name] for name in names if name in roster.pods and name not in roster.leaving}
    if not pods:
        return
    roster.leaving = [*roster.leaving, *pods]
    ctx.state.save(roster)
    decision = GiveBackDecision(
        **ctx.next_header(),
        action="give_back",
        job=job.name,
        pods=[pod.name for pod in pods.values()],
        nodes=[pod.node for pod in pods.values()],
        rule="jobs",
        reason=reason,
        causes=causes or ctx.own_cause(),
    )
    ctx.issue(decision)
