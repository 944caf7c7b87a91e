"""Runs each job's events through the transition table, after an entry's standings and repairs are out."""

from bisect import bisect_right
from typing import Any, NamedTuple

from msgspec.structs import replace

from faultledger.core import shadow
from faultledger.core.context import Context
from faultledger.core.job_rows import Impact, Job, JobFault, Recovery
from faultledger.core.recovery import impact, ladder, steps, stress, sub_health
from faultledger.core.recovery.steps import Event, Phase
from faultledger.core.recovery.table import TRANSITIONS
from faultledger.core.rules.silent_nodes import silent_fault
from faultledger.model.entries import AgentAnswer, StressTest
from faultledger.model.levels import RESTART_BUSINESS, SEPARATE
from faultledger.model.names import name_key

# What a job is told besides the table's events.
REGISTERED = "registered"
REQUEUED = "requeued"
LEFT_SHADOW = "left_shadow"

_GIVES_WAY_TO_A_FAULT = ("sub_health", "hot_switch", stress.NAME)


class Registration(NamedTuple):
    moved: bool
    is_new_attempt: bool
    known: dict[str, set[str]]  # by node: the origins that bore on the job before


def _takes(job: Job, event: Event) -> bool:
    return event in TRANSITIONS[Phase(job.state)]


def _ignore(ctx: Context, job: str, why: str) -> None:
    ctx.note("ignored", why, job=job)


def hear_agent(ctx: Context, answer: AgentAnswer) -> None:
    job = ctx.state.jobs.get(name_key(answer.job))
    if job is None:
        return _ignore(ctx, answer.job, "there is no such job")
    event, recovery = Event(answer.message), job.recovery
    if event is Event.FAULT:
        if job.settings.rendezvous and answer.recovery not in (None, job.recoveries + 1):
            return _ignore(ctx, job.name, f"this fault is for recovery {answer.recovery}, which is not the next")
        return ctx.reported_faults.setdefault(job.key, []).extend(_reported_faults(ctx, job, answer))
    if recovery is None or recovery.number != answer.recovery:
        return _ignore(ctx, job.name, f"recovery {answer.recovery} is not running")
    is_other_strategy = event is Event.RESULT and name_key(answer.strategy or "") != recovery.strategy
    if not _takes(job, event) or is_other_strategy:
        return _ignore(
            ctx, job.name, f"this '{answer.message}' is not the answer that recovery {answer.recovery} awaits"
        )
    if event is Event.TESTED:
        stress.isolate_failed_nodes(ctx, job, answer)
    return ctx.tell_job(job, event, answer)


def _reported_faults(ctx: Context, job: Job, answer: AgentAnswer) -> list[JobFault]:
    """A report that names none of the job's ranks still says that the job has crashed."""
    state = ctx.state
    pods = state.placements[job.key].pods
    by_pod: dict[int | None, list[int]] = {}
    for rank in sorted(set(answer.ranks)):
        if rank < pods[-1].ranks.stop:
            by_pod.setdefault(bisect_right(pods, rank, key=lambda pod: pod.first_rank) - 1, []).append(rank)
    lost = {
        pod.index: pod for name in answer.lost for pod in state.pods.get(state.resolve_node(name), {}).get(job.key, ())
    }
    by_pod |= {index: list(pod.ranks) for index, pod in sorted(lost.items())}
    faults = [
        JobFault(
            origin="agent",
            pod=index,
            ranks=ranks,
            level=RESTART_BUSINESS.name,
            rule="agent",
            reason=_in_words(answer),
            lost=index in lost,
            causes=[ctx.position],
            hardware=False,
            retry=None if answer.kind == "normal" else answer.kind,
        )
        for index, ranks in (by_pod or {None: []}).items()
        if index is None or pods[index].node not in job.dropped
    ]
    return [_witnessed(ctx, fault, pods[fault.pod].node) if fault.pod is not None else fault for fault in faults]


def _in_words(answer: AgentAnswer) -> str:
    what = f"a fault of kind {answer.kind}"
    if answer.lost:
        what = f"that it has lost {', '.join(answer.lost[:3])}" + " and others" * (len(answer.lost) > 3)
    elif answer.exit_code is not None:
        what = f"exit code {answer.exit_code}"
    return f"the job's agent reported {what}" + (f": {answer.error[:300]}" if answer.error else "")


def _witnessed(ctx: Context, fault: JobFault, node: str) -> JobFault:
    """A rank that is lost on a node that has gone silent is no crash of the program."""
    silent = silent_fault(ctx.state, node)
    if silent is None or silent.episode is None:
        return fault
    reason = f"the job's agent has lost {ctx.state.nodes[node].name}, which is silent"
    causes = [silent.episode.position, *fault.causes]
    return replace(
        fault, level=SEPARATE.name, code=silent.name, reason=reason, causes=causes, hardware=True, retry=None
    )


def hear_stress_test(ctx: Context, order: StressTest) -> None:
    state = ctx.state
    job = state.jobs.get(name_key(order.job))
    if job is None:
        return _ignore(ctx, order.job, "there is no such job")
    if elsewhere := [name for name in order.nodes if job.key not in state.pods.get(state.resolve_node(name), ())]:
        return _ignore(ctx, job.name, f"no stress test: the job does not run on {elsewhere[0]}")
    if job.settings.rendezvous:
        return _ignore(ctx, job.name, "no stress test: a runner cannot pause its command")
    if not _takes(job, Event.STRESS_TEST) or job.settings.reschedule == "observe":
        return _ignore(ctx, job.name, "no stress test: the job is recovering, has failed or is only observed")
    return ctx.tell_job(job, Event.STRESS_TEST, order)


def settle(ctx: Context) -> None:
    state = ctx.state
    if not state.jobs:
        return
    fresh: dict[str, list[Impact]] = {key: [] for key in (*ctx.job_events, *ctx.reported_faults)}
    had_impact: dict[str, list[str]] = {}  # by node; such a job may just have left it
    for key in ctx.job_events if ctx.settled else ():
        for name in state.impacts.get(key, ()):
            had_impact.setdefault(name, []).append(key)
    for node, demands in ctx.settled:
        for key in {*state.pods.get(node.key, ()), *had_impact.get(node.key, ())}:
            if found := impact.refresh(ctx, state.jobs[key], node, demands):
                fresh.setdefault(key, []).append(found)
    for key in sorted(fresh):
        _run(ctx, state.jobs[key], ctx.job_events.get(key, []), fresh[key])


def _run(ctx: Context, job: Job, events: list[tuple[str, Any]], impacts: list[Impact]) -> None:
    was_running = job.state == Phase.RUNNING
    for event, detail in events:
        if event == REGISTERED:
            _on_registered(ctx, job, detail)
        elif event == REQUEUED:
            _on_requeued(ctx, job, detail)
        elif event == LEFT_SHADOW:
            _on_left_shadow(ctx, job)
        else:
            _dispatch(ctx, job, Event(event), detail)
    reported = ctx.reported_faults.pop(job.key, [])
    if job.recovery and job.recovery.kind in _GIVES_WAY_TO_A_FAULT and (reported or _waiting(job, impacts, True)):
        _dispatch(ctx, job, Event.OVERTAKEN, None)
    if job.state == Phase.RUNNING and not was_running:
        # Only now look at the whole job: what came too late for the last recovery has its turn.
        impacts = list(ctx.state.impacts.get(job.key, {}).values())
    _take_up(ctx, job, impacts, reported)


def _waiting(job: Job, impacts: list[Impact], interrupts: bool) -> list[JobFault]:
    dropped = set(job.dropped)
    faults = [fault for each in impacts if each.node not in dropped for fault in each.unhandled()]
    return sorted((t for t in faults if t.interrupts == interrupts), key=lambda fault: fault.pod or 0)


def _mark_handled(ctx: Context, job: Job, faults: list[JobFault]) -> None:
    pods = ctx.state.placements[job.key].pods
    for fault in faults:
        found = ctx.state.impacts[job.key][pods[fault.pod or 0].node]
        found.mark_handled([fault])
        ctx.state.save(found)


def _take_up(ctx: Context, job: Job, impacts: list[Impact], reported: list[JobFault]) -> None:
    """Starts or joins a recovery with the faults that the job has not dealt with."""
    faults = _waiting(job, impacts, True)
    if job.settings.reschedule == "observe" or not _takes(job, Event.FAULT):
        if job.recovery and (late := faults + reported):
            steps.note_later(ctx, job, late)
        if reported:
            _ignore(ctx, job.name, "this fault opens no recovery: the job is past joining one, failed or only observed")
    elif faults or reported:
        _mark_handled(ctx, job, faults)
        _dispatch(ctx, job, Event.FAULT, faults + reported)
    elif job.state == Phase.RUNNING and job.upgrade_due:
        _dispatch(ctx, job, Event.UPGRADE, None)
    elif job.state == Phase.RUNNING and (chosen := sub_health.to_act_on(job, _waiting(job, impacts, False))):
        _mark_handled(ctx, job, chosen)
        _dispatch(ctx, job, Event.SUB_HEALTH, chosen)


def _dispatch(ctx: Context, job: Job, event: Event, detail: Any) -> None:
    if transition := TRANSITIONS[Phase(job.state)].get(event):
        following = transition.step(ctx, job, detail)
        assert following in transition.leads_to, f"{event} led from {job.state} to {following}"
        _enter(ctx, job, following)


def _enter(ctx: Context, job: Job, phase: Phase) -> None:
    job.state = phase.value
    ctx.state.save(job)
    ctx.changed_jobs.add(job.key)


def _on_registered(ctx: Context, job: Job, registration: Registration) -> None:
    state = ctx.state
    if not (registration.moved or job.state in (Phase.PLACING, Phase.FAILED)):
        for found in state.impacts.get(job.key, {}).values() if registration.is_new_attempt else ():
            found.mark_handled([fault for fault in found.faults if fault.short_lived and not fault.isolates])
            state.save(found)
        return
    for node, found in state.impacts.get(job.key, {}).items():
        impact.take_as_placed(ctx, found, registration.known.get(node))
    if job.recovery:
        job.recovery.placed, job.placed_at = True, ctx.now
        state.reserve(job, {})
    has_new_pods = any(job.key not in state.pods.get(node, ()) for node in job.dropped)
    job.upgrade_due = job.upgrade_due or (job.downgraded and (job.recovery is None or has_new_pods))
    _dispatch(ctx, job, Event.PLACED, None)


def _on_requeued(ctx: Context, job: Job, recovery: Recovery) -> None:
    """The scheduler ended the job and started it again, which is what this recovery was waiting for."""
    job.recovery, job.placed_at = recovery, ctx.now
    for step in recovery.steps:
        if step.action == "reschedule" and step.outcome == "job_ended":
            step.outcome = "placed"
    _enter(ctx, job, ladder.recovered(ctx, job, "the job is requeued"))


def _on_left_shadow(ctx: Context, job: Job) -> None:
    failed_in_shadow = shadow.restore_job(job)
    recovery = job.recovery
    if (recovery and recovery.shadow) or (job.state == Phase.FAILED and failed_in_shadow):
        if recovery:
            steps.finish(ctx, job, "dropped")
        for found in ctx.state.impacts.get(job.key, {}).values():
            found.mark_handled(found.faults)
            ctx.state.save(found)
        _enter(ctx, job, Phase.RUNNING)
    elif recovery:
        # It was opened live, so its agent waits for the step that went to the shadow stream.
        recovery.awaiting = [
            ctx.issue(replace(said, **ctx.next_header())) if said.shadow else said for said in recovery.awaiting
        ]
    ctx.state.save(job)
