"""Runs each job's events through the transition table, after an entry's standings and repairs are out."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from faultledger.core.fleet.job_rows import Job, Recovery
from faultledger.core.jobs import impact, shadow, stops
from faultledger.core.jobs.recovery import steps, strategies, stress, sub_health
from faultledger.core.jobs.recovery.steps import Event, Phase
from faultledger.core.jobs.recovery.table import TRANSITIONS, takes
from faultledger.core.jobs.rows import Impact, JobFault, JobQueue, impacts_of, tell_job
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import LeftShadow

# What a job is told besides the table's events.
REGISTERED = "registered"
REQUEUED = "requeued"
LEFT_SHADOW = "left_shadow"

_GIVES_WAY_TO_A_FAULT = ("sub_health", "hot_switch", stress.NAME)


class Registration(NamedTuple):
    moved: bool
    is_new_attempt: bool
    known: dict[str, set[str]]  # by node: the origins that bore on the job before


def settle(ctx: Context) -> None:
    state = ctx.state
    if not state.jobs:
        return
    queue = ctx.queue(JobQueue)
    fresh: dict[str, list[Impact]] = {key: [] for key in (*queue.events, *queue.reported)}
    had_impact: dict[str, list[str]] = {}  # by node; such a job may just have left it
    for key in queue.events if ctx.settled else ():
        for name in impacts_of(state, key):
            had_impact.setdefault(name, []).append(key)
    for node, demands in ctx.settled:
        for key in {*state.pods.get(node.key, ()), *had_impact.get(node.key, ())}:
            if found := impact.refresh(ctx, state.jobs[key], node, demands):
                fresh.setdefault(key, []).append(found)
            elif stops.is_stopped_unaided(state, key):
                fresh.setdefault(key, [])
    for key in sorted(fresh):
        _run(ctx, state.jobs[key], queue.events.get(key, []), fresh[key])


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
    reported = ctx.queue(JobQueue).reported.pop(job.key, [])
    if job.recovery and job.recovery.kind in _GIVES_WAY_TO_A_FAULT and (reported or _waiting(job, impacts, True)):
        _dispatch(ctx, job, Event.OVERTAKEN, None)
    if job.state == Phase.RUNNING and not was_running:
        # Only now look at the whole job: what came too late for the last recovery has its turn.
        impacts = list(impacts_of(ctx.state, job.key).values())
    _take_up(ctx, job, impacts, reported)


def _waiting(job: Job, impacts: list[Impact], interrupts: bool) -> list[JobFault]:
    dropped = set(job.dropped)
    faults = [fault for each in impacts if each.node not in dropped for fault in each.unhandled()]
    return sorted((each for each in faults if each.interrupts == interrupts), key=lambda fault: fault.pod or 0)


def _mark_handled(ctx: Context, job: Job, faults: list[JobFault]) -> None:
    pods = ctx.state.placements[job.key].pods
    for fault in faults:
        found = impacts_of(ctx.state, job.key)[pods[fault.pod or 0].node]
        found.mark_handled([fault])
        ctx.state.save(found)


def _take_up(ctx: Context, job: Job, impacts: list[Impact], reported: list[JobFault]) -> None:
    """Starts or joins a recovery with the faults that the job has not dealt with."""
    faults = _waiting(job, impacts, True)
    if job.settings.reschedule == "observe":
        stops.follow_observed(ctx, job, faults)
    if job.settings.reschedule == "observe" or not takes(job, Event.FAULT):
        if job.recovery and (late := faults + reported):
            steps.note_later(ctx, job, late)
        if reported:
            text = "this fault opens no recovery: the job is past joining one, failed or only observed"
            ctx.note("ignored", text, job=job.name)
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
    ctx.record_later(job)


def _on_registered(ctx: Context, job: Job, registration: Registration) -> None:
    state = ctx.state
    if not (registration.moved or job.state in (Phase.PLACING, Phase.FAILED)):
        for found in impacts_of(state, job.key).values() if registration.is_new_attempt else ():
            found.mark_handled([fault for fault in found.faults if fault.short_lived and not fault.isolates])
            state.save(found)
        return
    for node, found in impacts_of(state, job.key).items():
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
    _enter(ctx, job, strategies.recovered(ctx, job, "the job is requeued"))


def return_to_live(ctx: Context, _: LeftShadow) -> None:
    for job in ctx.state.jobs.values():
        tell_job(ctx, job, LEFT_SHADOW)


def _on_left_shadow(ctx: Context, job: Job) -> None:
    failed_in_shadow = shadow.restore_job(job)
    recovery = job.recovery
    if (recovery and recovery.shadow) or (job.state == Phase.FAILED and failed_in_shadow):
        if recovery:
            steps.finish(ctx, job, "dropped")
        for found in impacts_of(ctx.state, job.key).values():
            found.mark_handled(found.faults)
            ctx.state.save(found)
        _enter(ctx, job, Phase.RUNNING)
    elif recovery:
        # It was opened live, so its agent waits for the step that went to the shadow stream.
        recovery.awaiting = [
            ctx.issue(replace(said, **ctx.next_header())) if said.shadow else said for said in recovery.awaiting
        ]
    ctx.state.save(job)
