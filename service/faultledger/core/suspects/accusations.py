"""One job's experiment: its failures name a node, a spare takes that node's place, and the failures stop or follow."""

from copy import deepcopy

from faultledger.core.fleet.demands import demands_on
from faultledger.core.fleet.fault_rows import Episode
from faultledger.core.fleet.job_rows import Job, Pod, Recovery
from faultledger.core.fleet.rows import Memory, Stored, first_and_latest
from faultledger.core.incidents.detection import excuses_crash
from faultledger.core.jobs.spares import choose_from_standby
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import JobLeaving, NodeListed, RecoveryEnded, Rescheduling, Retired
from faultledger.core.kernel.timers import deadline
from faultledger.core.suspects import record
from faultledger.core.suspects.settings import NAME, SUSPECTS, SuspectSettings
from faultledger.model.entries import AgentAnswer
from faultledger.model.levels import DEGRADE
from faultledger.model.names import name_key
from faultledger.model.times import spell_span


class Naming(Stored, kw_only=True):
    node: str
    at: int
    causes: list[int]  # of each failure in a row that named it
    times: int = 1


class Accusation(Stored, kw_only=True):
    pod: int  # its place in the job, which a spare takes with its ranks
    reason: str
    causes: list[int]
    gap: int | None  # between the last two failures; None for a slow node
    got_spare: bool = False
    replacement: str | None = None  # once the job runs without it
    is_checked: bool = False  # of a slow node: it was sent to its check before the job could tell


class Inquiry(Memory, kw_only=True):
    """On a job, and so also on its later attempts."""

    owner = NAME
    recovery: int = 0  # the last that was looked at
    last: Naming | None = None
    accused: dict[str, Accusation] = {}
    program_pods: list[int] = []  # the fault has followed their ranks to another node
    # As it was before that recovery, since a hardware fault is often reported a moment after its crash.
    before: "Inquiry | None" = None


def take_failure(ctx: Context, failure: Rescheduling | RecoveryEnded) -> None:
    """Once for a recovery, and before its restart if it has one."""
    job, recovery, settings = failure.job, failure.recovery, SUSPECTS.of(ctx.state)
    if settings is None or recovery.kind != "fault" or not (recovery.culprit or Inquiry.of(job)):
        return
    inquiry = Inquiry.on(job)
    if inquiry.recovery == recovery.number:
        return
    inquiry.recovery, inquiry.before = recovery.number, None
    culprit = recovery.culprit and ctx.state.resolve_node(recovery.culprit)
    index = next((index for index, pod in sorted(recovery.pods.items()) if pod.node == culprit), None)
    excuse = _excuse(ctx, job, recovery)
    if len({pod.node for pod in _running_pods(ctx, job)}) < 2:
        excuse = excuse or "a job of one node has nothing to compare it with"
    if index in inquiry.program_pods and not excuse:
        inquiry.last, excuse = None, "the fault has followed this rank from another node"
    if culprit:
        counted = f", which does not count: {excuse}" if excuse else ""
        text = f"job {job.name} names it as the culprit{counted}; {recovery.reason}"
        ctx.note("named", text, recovery.causes[0], node_key=culprit, job=job.name)
    if excuse:
        return
    inquiry.before = deepcopy(inquiry)
    if culprit is None or index is None:
        inquiry.last = None
    elif replaced := next((node for node, each in inquiry.accused.items() if each.replacement == culprit), None):
        _follows_rank(ctx, job, inquiry, replaced)
    else:
        accusation = _accuse(ctx, settings, job, inquiry, recovery, culprit, index)
        if accusation and isinstance(failure, Rescheduling):
            _swap(ctx, job, recovery, accusation)


def _excuse(ctx: Context, job: Job, recovery: Recovery) -> str | None:
    if recovery.hardware_level or recovery.later_hardware:
        return "a hardware fault explains the failure"
    nodes = [pod.node for pod in _running_pods(ctx, job)] + [pod.node for pod in recovery.pods.values()]
    return "an incident explains the failure" if excuses_crash(ctx, nodes) else None


def _running_pods(ctx: Context, job: Job) -> list[Pod]:
    return [pod for pod in ctx.state.placements[job.key].pods if pod.node not in job.dropped]


def _accuse(
    ctx: Context, settings: SuspectSettings, job: Job, inquiry: Inquiry, recovery: Recovery, node: str, index: int
) -> Accusation | None:
    causes, gap, times, reason = recovery.causes, None, 0, f"it was slow in job {job.name}"
    if recovery.symptom != "slow":
        last = (
            inquiry.last if inquiry.last and inquiry.last.node == node else Naming(node=node, at=0, causes=[], times=0)
        )
        causes, times = first_and_latest([*last.causes, *causes]), last.times + 1
        inquiry.last = Naming(node=node, at=recovery.opened_at, causes=causes, times=times)
        if times < settings.failures and node not in inquiry.accused:
            return None
        gap = recovery.opened_at - last.at if last.times else 0
        reason = f"it was the culprit of {times} failures in a row of job {job.name}"
    earlier = inquiry.accused.get(node)
    if earlier and times < settings.failures:
        earlier.pod = index
        return earlier
    accusation = Accusation(
        pod=index, reason=reason, causes=causes, gap=gap, got_spare=bool(earlier and earlier.got_spare)
    )
    inquiry.accused[node] = accusation
    job.no_spares = sorted({*job.no_spares, node})
    if earlier is None:
        ctx.note("accused", f"it is accused: {reason}", node_key=node, job=job.name)
    return accusation


def _swap(ctx: Context, job: Job, recovery: Recovery, accusation: Accusation) -> None:
    """Nodes that the job cannot run on at all get the spares first. Only the first swap is free of charge."""
    pod = recovery.pods[accusation.pod]
    needed = 1 + sum(other.unfit for other in recovery.pods.values() if other is not pod)
    if len(list(choose_from_standby(ctx.state, job))) >= needed and job.settings.reschedule != "off":
        pod.unfit = True
        if not accusation.got_spare:
            accusation.got_spare, recovery.swap_reason = True, f"a spare replaces {pod.name}, since {accusation.reason}"


def _follows_rank(ctx: Context, job: Job, inquiry: Inquiry, node: str) -> None:
    accusation = inquiry.accused[node]
    inquiry.last, inquiry.program_pods = None, [*inquiry.program_pods, accusation.pod]
    why = "the fault has followed the rank to another node, so it is the program's"
    if accusation.is_checked:
        record.withdraw(ctx, job, node)
    _clear(ctx, job, inquiry, node, why)
    ctx.note("cleared", f"it is cleared: {why}", node_key=accusation.replacement, job=job.name)


def _clear(ctx: Context, job: Job, inquiry: Inquiry, node: str, why: str) -> None:
    _close(job, inquiry, node)
    job.no_spares = [other for other in job.no_spares if other != node]
    ctx.note("cleared", f"it is cleared: {why}", node_key=node, job=job.name)


def _close(job: Job, inquiry: Inquiry, node: str) -> Accusation:
    if inquiry.last and inquiry.last.node == node:
        inquiry.last = None
    _quiet.cancel(job, node)
    return inquiry.accused.pop(node)


def after_recovery(ctx: Context, ended: RecoveryEnded) -> None:
    take_failure(ctx, ended)
    job, recovery, outcome = ended
    if (inquiry := Inquiry.of(job)) is None:
        return
    before, inquiry.before = inquiry.before, None
    if before and (excuse := _excuse(ctx, job, recovery)):
        for node in sorted(inquiry.accused.keys() - before.accused.keys()):
            _clear(ctx, job, inquiry, node, excuse)
        inquiry = job.memory[NAME] = before
        job.no_spares = sorted({*job.no_spares, *inquiry.accused})
    if outcome == "job_failed":
        _give_up(ctx, job, "failed")
    elif outcome != "job_ended":
        _start_run(ctx, job, inquiry)


def _start_run(ctx: Context, job: Job, inquiry: Inquiry) -> None:
    settings, placement = SUSPECTS.of(ctx.state), ctx.state.placements[job.key]
    job.no_spares = [node for node in job.no_spares if node in inquiry.accused or node in (placement.standby or ())]
    for node, accusation in inquiry.accused.items():
        accusation.replacement = _replacement(ctx, job, node, accusation)
        if settings:
            _quiet.start(ctx, job, max(settings.prove_after, settings.prove_gaps * (accusation.gap or 0)), node)


def _replacement(ctx: Context, job: Job, node: str, accusation: Accusation) -> str | None:
    """The node in the accused's place or, if the job has shrunk past that, its last."""
    nodes = [pod.node for pod in _running_pods(ctx, job)]
    return nodes[min(accusation.pod, len(nodes) - 1)] if nodes and node not in nodes else None


@deadline("quiet_run", str)  # in a stall, the job may have failed unseen
def _quiet(ctx: Context, job: Job, node: str) -> None:
    inquiry = Inquiry.on(job)
    if job.recovery or (accusation := inquiry.accused.get(node)) is None:
        return  # the recovery's end starts the run again
    if len({pod.node for pod in _running_pods(ctx, job)}) < 2:
        return  # one node alone proves nothing
    if accusation.replacement != _replacement(ctx, job, node, accusation):
        _start_run(ctx, job, inquiry)  # it has moved since, with no failure
    elif accusation.gap is not None:
        _conclude(ctx, job, inquiry, node, f"the job has run for {spell_span(ctx.now - (job.recovered_at or 0))}")
    elif accusation.replacement and not accusation.is_checked:
        # Only the runner can tell whether the rank is faster, and long steps make that slow. A check does no harm.
        accusation.is_checked = True
        record.add(ctx, job, node, f"{accusation.reason}, which has replaced it", accusation.causes, is_proved=False)


def _conclude(ctx: Context, job: Job, inquiry: Inquiry, node: str, what: str) -> None:
    if inquiry.accused[node].replacement is None:
        _clear(ctx, job, inquiry, node, f"{what} with this node")
        return
    accusation = _close(job, inquiry, node)
    reason = f"{accusation.reason}, and {what} without it"
    record.add(ctx, job, node, reason, accusation.causes, is_proved=True, is_checked=accusation.is_checked)


def take_speed(ctx: Context, answer: AgentAnswer) -> None:
    """The runner's verdict on a slow rank after a restart."""
    is_verdict = answer.message == "notice" and answer.symptom == "slow" and answer.ok is not None
    job = ctx.state.jobs.get(name_key(answer.job)) if is_verdict else None
    if job is None or job.recovery or (inquiry := Inquiry.of(job)) is None:
        return
    pods = ctx.state.placements[job.key].pods
    for node, accusation in list(inquiry.accused.items()):
        ranks = pods[accusation.pod].ranks if accusation.pod < len(pods) else range(0)
        if accusation.gap is None and (not answer.ranks or any(rank in ranks for rank in answer.ranks)):
            if answer.ok:
                _conclude(ctx, job, inquiry, node, "the rank has sped up")
            elif accusation.replacement:
                _follows_rank(ctx, job, inquiry, node)
    ctx.state.save(job)


def after_job(ctx: Context, leaving: JobLeaving) -> None:
    if Inquiry.of(leaving.job):
        _give_up(ctx, leaving.job, "ended")


def _give_up(ctx: Context, job: Job, how: str) -> None:
    inquiry = Inquiry.of(job) or Inquiry()
    for node in sorted(inquiry.accused):
        if not (accusation := _close(job, inquiry, node)).is_checked:
            reason = f"{accusation.reason}, which {how} before that could be proved"
            record.add(ctx, job, node, reason, accusation.causes, is_proved=False)


def follow_faults(ctx: Context) -> None:
    """A stage. An accused node that goes out for a hardware fault has shown its cause, and that has its own repair."""
    state = ctx.state
    for key in sorted(ctx.touched) if state.jobs else ():
        names = (*state.pods.get(key, ()), *state.standby_for(key))
        accusers = sorted({name for name in names if key in state.jobs[name].no_spares})
        demands = demands_on(state, state.nodes[key]) if accusers and key in state.nodes else []
        faults = [each for each in demands if isinstance(each.origin, Episode) and not each.settings.application]
        if any(each.level.standing > DEGRADE for each in faults):
            for name in accusers:
                _dismiss(ctx, state.jobs[name], key, "a hardware fault explains the failures")


def after_retiring(ctx: Context, retired: Retired) -> None:
    for name in () if retired.device else sorted(ctx.state.jobs):
        _dismiss(ctx, ctx.state.jobs[name], retired.node, "it is retired")


def _dismiss(ctx: Context, job: Job, node: str, why: str) -> None:
    if (inquiry := Inquiry.of(job)) and node in inquiry.accused:
        _clear(ctx, job, inquiry, node, why)
        if inquiry.before:
            inquiry.before.accused.pop(node, None)
        ctx.state.save(job)


def follow_aliases(ctx: Context, listing: NodeListed) -> None:
    state, key = ctx.state, listing.listed.key
    aliases = set(map(name_key, listing.listed.aliases))
    for job in (
        [state.jobs[name] for name in sorted({*state.pods.get(key, ()), *state.standby_for(key)})] if aliases else ()
    ):
        if (inquiry := Inquiry.of(job)) is None:
            continue
        inquiry.before = None
        if inquiry.last and inquiry.last.node in aliases:
            inquiry.last.node = key
        for node, accusation in list(inquiry.accused.items()):
            accusation.replacement = key if accusation.replacement in aliases else accusation.replacement
            if node in aliases:
                _quiet.keep(ctx, job, _quiet.due(job, node), key)
                inquiry.accused[key] = _close(job, inquiry, node)
        job.no_spares = sorted({key if node in aliases else node for node in job.no_spares})
        state.save(job)
