"""Runs each job's events through the transition table, after an entry's standings and repairs are out."""

from bisect import bisect_right
from typing import Any, NamedTuple

from faultledger.core.calls import Call
from faultledger.core.fold import Fold
from faultledger.core.job_rows import Impact, Job, Trouble
from faultledger.core.recovery import impact, steps, stress, sub_health
from faultledger.core.recovery.steps import Event, Phase
from faultledger.core.recovery.table import TRANSITIONS
from faultledger.core.rows import Node
from faultledger.model.entries import AgentAnswer, StressTest
from faultledger.model.levels import RESTART_BUSINESS
from faultledger.model.names import name_key

# What a job is told besides the table's events.
REGISTERED = "registered"
LEFT_SHADOW = "left_shadow"

_GIVES_WAY_TO_A_FAULT = ("sub_health", "hot_switch", stress.NAME)
_RENEWED = ("id", "seq", "cluster", "time", "action", "policy", "shadow")


class Registration(NamedTuple):
    moved: bool
    known: dict[str, set[str]]  # by node: the origins that troubled the job before


def _takes(job: Job, event: Event) -> bool:
    return event in TRANSITIONS[Phase(job.state)]


def _ignore(fold: Fold, job: str, why: str) -> None:
    fold.note("ignored", why, job=job)


def hear_agent(fold: Fold, answer: AgentAnswer) -> None:
    job = fold.state.jobs.get(name_key(answer.job))
    if job is None:
        return _ignore(fold, answer.job, "there is no such job")
    event, recovery = Event(answer.message), job.recovery
    if event is Event.FAULT:
        return fold.job_troubles.setdefault(job.key, []).extend(_reported_troubles(fold, job, answer))
    if recovery is None or recovery.number != answer.recovery:
        return _ignore(fold, job.name, f"recovery {answer.recovery} is not running")
    is_other_strategy = event is Event.RESULT and name_key(answer.strategy or "") != recovery.strategy
    if not _takes(job, event) or is_other_strategy:
        return _ignore(
            fold, job.name, f"this '{answer.message}' is not the answer that recovery {answer.recovery} awaits"
        )
    if event is Event.TESTED:
        stress.isolate_failed_nodes(fold, job, answer)
    return fold.tell_job(job, event, answer)


def _reported_troubles(fold: Fold, job: Job, answer: AgentAnswer) -> list[Trouble]:
    """A report that names none of the job's ranks still says that the job has crashed."""
    pods = fold.state.placements[job.key].pods
    by_pod: dict[int | None, list[int]] = {}
    for rank in sorted(set(answer.ranks)):
        if rank < pods[-1].ranks.stop:
            by_pod.setdefault(bisect_right(pods, rank, key=lambda pod: pod.first_rank) - 1, []).append(rank)
    return [
        Trouble(
            origin="agent",
            pod=index,
            ranks=ranks,
            level=RESTART_BUSINESS.name,
            rule="agent",
            reason=f"the job's agent reported a fault of kind {answer.kind}",
            causes=[fold.position],
            hardware=False,
            retry=None if answer.kind == "normal" else answer.kind,
        )
        for index, ranks in (by_pod or {None: []}).items()
        if index is None or pods[index].node not in job.dropped
    ]


def hear_stress_test(fold: Fold, order: StressTest) -> None:
    state = fold.state
    job = state.jobs.get(name_key(order.job))
    if job is None:
        return _ignore(fold, order.job, "there is no such job")
    if strangers := [name for name in order.nodes if job.key not in state.pods.get(state.resolve_node(name), ())]:
        return _ignore(fold, job.name, f"no stress test: the job does not run on {strangers[0]}")
    if not _takes(job, Event.STRESS_TEST) or job.settings.reschedule == "observe":
        return _ignore(fold, job.name, "no stress test: the job is recovering, has failed or is only observed")
    return fold.tell_job(job, Event.STRESS_TEST, order)


def settle(fold: Fold, nodes: list[tuple[Node, list[Call]]]) -> None:
    state = fold.state
    fresh: dict[str, list[Impact]] = {key: [] for key in (*fold.job_events, *fold.job_troubles)}
    for node, calls in nodes:
        left = (key for key in fold.job_events if node.key in state.impacts.get(key, ()))
        for key in {*state.pods.get(node.key, ()), *left}:
            if found := impact.refresh(fold, state.jobs[key], node, calls):
                fresh.setdefault(key, []).append(found)
    for key in sorted(fresh):
        _run(fold, state.jobs[key], fold.job_events.get(key, []), fresh[key])
    fold.job_events.clear()


def _run(fold: Fold, job: Job, events: list[tuple[str, Any]], impacts: list[Impact]) -> None:
    was_running = job.state == Phase.RUNNING
    for event, detail in events:
        if event == REGISTERED:
            _on_registered(fold, job, detail)
        elif event == LEFT_SHADOW:
            _on_left_shadow(fold, job)
        else:
            _dispatch(fold, job, Event(event), detail)
    reported = fold.job_troubles.pop(job.key, [])
    if job.recovery and job.recovery.kind in _GIVES_WAY_TO_A_FAULT and (reported or _waiting(job, impacts, True)):
        _dispatch(fold, job, Event.OVERTAKEN, None)
    if job.state == Phase.RUNNING and not was_running:
        # Only now look at the whole job: what came too late for the last recovery has its turn.
        impacts = list(fold.state.impacts.get(job.key, {}).values())
    _take_up(fold, job, impacts, reported)


def _waiting(job: Job, impacts: list[Impact], interrupts: bool) -> list[Trouble]:
    dropped = set(job.dropped)
    troubles = [trouble for each in impacts if each.node not in dropped for trouble in each.unhandled()]
    return sorted((t for t in troubles if t.interrupts == interrupts), key=lambda trouble: trouble.pod or 0)


def _mark_handled(fold: Fold, job: Job, troubles: list[Trouble]) -> None:
    pods = fold.state.placements[job.key].pods
    for trouble in troubles:
        found = fold.state.impacts[job.key][pods[trouble.pod or 0].node]
        impact.mark_handled(found, [trouble])
        fold.state.save(found)


def _take_up(fold: Fold, job: Job, impacts: list[Impact], reported: list[Trouble]) -> None:
    """Starts or joins a recovery with the troubles that the job has not dealt with."""
    faults = _waiting(job, impacts, True)
    if job.settings.reschedule == "observe" or not _takes(job, Event.FAULT):
        if reported:
            _ignore(
                fold, job.name, "this fault opens no recovery: the job is past joining one, failed or only observed"
            )
    elif faults or reported:
        _mark_handled(fold, job, faults)
        _dispatch(fold, job, Event.FAULT, faults + reported)
    elif job.state == Phase.RUNNING and job.upgrade_due:
        _dispatch(fold, job, Event.UPGRADE, None)
    elif job.state == Phase.RUNNING and (chosen := sub_health.to_act_on(job, _waiting(job, impacts, False))):
        _mark_handled(fold, job, chosen)
        _dispatch(fold, job, Event.SUB_HEALTH, chosen)


def _dispatch(fold: Fold, job: Job, event: Event, detail: Any) -> None:
    if transition := TRANSITIONS[Phase(job.state)].get(event):
        following = transition.step(fold, job, detail)
        assert following in transition.leads_to, f"{event} led from {job.state} to {following}"
        _enter(fold, job, following)


def _enter(fold: Fold, job: Job, phase: Phase) -> None:
    job.state = phase.value
    fold.state.save(job)
    fold.changed_jobs.add(job.key)


def _on_registered(fold: Fold, job: Job, registration: Registration) -> None:
    state = fold.state
    if not (registration.moved or job.state in (Phase.PLACING, Phase.FAILED)):
        return
    for node, found in state.impacts.get(job.key, {}).items():
        impact.take_as_placed(fold, found, registration.known.get(node))
    if job.recovery:
        job.recovery.placed = True
        state.reserve(job, {})
    has_new_pods = any(job.key not in state.pods.get(node, ()) for node in job.dropped)
    job.upgrade_due = job.upgrade_due or (job.downgraded and (job.recovery is None or has_new_pods))
    _dispatch(fold, job, Event.PLACED, None)


def _on_left_shadow(fold: Fold, job: Job) -> None:
    job.crashes, job.shadow_crashes = job.crashes - job.shadow_crashes, 0
    recovery = job.recovery
    if (recovery and recovery.shadow) or (job.state == Phase.FAILED and job.failed_in_shadow):
        if recovery:
            steps.finish(fold, job, "dropped")
        for found in fold.state.impacts.get(job.key, {}).values():
            impact.mark_handled(found, found.troubles)
            fold.state.save(found)
        _enter(fold, job, Phase.RUNNING)
    elif recovery:
        # It was opened live, so its agent waits for the step that went to the shadow stream.
        recovery.awaiting = [
            fold.emit(said["action"], {key: value for key, value in said.items() if key not in _RENEWED})
            if said.get("shadow")
            else said
            for said in recovery.awaiting
        ]
    fold.state.save(job)
