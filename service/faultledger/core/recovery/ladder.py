"""The recovery from a fault: stop, gather, then the cheapest strategy that can work, down to rescheduling."""

from typing import Any

from faultledger.core.fold import Fold
from faultledger.core.job_rows import Job, Recovery, Trouble
from faultledger.core.recovery.steps import (
    Event,
    Phase,
    answered,
    await_agent,
    await_placement,
    begin,
    current,
    finish,
    join,
    reserve_spares,
    say,
)
from faultledger.core.state import State
from faultledger.model.entries import AgentAnswer
from faultledger.model.levels import LEVEL, RESTART_BUSINESS
from faultledger.model.names import name_key
from faultledger.model.times import SECOND, spell_span

GATHER_TIME = 10 * SECOND

# Cheapest first: the strategy, and the job setting that allows it.
RUNGS = {
    "retry": "retry",
    "recover-in-place": "recover-in-place",
    "recover": "recover",
    "downgrade": "elastic-training",
    "dump": "dump",
}


def _strategy_keys(names: tuple[str, ...]) -> list[str]:
    keys = {"downgrade" if name_key(name) == "elastic-training" else name_key(name) for name in names}
    return [strategy for strategy in RUNGS if strategy in keys]


def _is_retryable(job: Job, recovery: Recovery) -> bool:
    return "retry" in job.settings.strategies and recovery.retry_kinds in (["uce"], ["hccl"])


def _first_pod_is_sound(job: Job) -> bool:
    return 0 not in current(job).pods


def _is_replaced_already(state: State, job: Job) -> bool:
    """A scheduler that acts on `isolate` may move the faulty pods before it is asked to."""
    recovery = current(job)
    return recovery.placed and not any(job.key in state.pods.get(pod.node, ()) for pod in recovery.pods.values())


def _end_downgrade(job: Job) -> None:
    job.downgraded, job.dropped, job.upgrade_due = False, [], False


def _fits(job: Job, strategy: str) -> bool:
    recovery = current(job)
    if RUNGS[strategy] not in job.settings.strategies or strategy in (*recovery.tried, *recovery.ruled_out):
        return False
    match strategy:
        case "retry":
            return _is_retryable(job, recovery)
        case "recover-in-place":
            worst = recovery.hardware_level
            return worst is None or LEVEL[worst].severity <= RESTART_BUSINESS.severity
        case "recover":
            return job.settings.reschedule != "off" and _first_pod_is_sound(job)
        case "downgrade":
            return not job.downgraded and _first_pod_is_sound(job)
    return True


def open_for_fault(fold: Fold, job: Job, troubles: list[Trouble]) -> Phase:
    recovery = begin(fold, job, "fault", troubles)
    strategies = set(job.settings.strategies) - {"exit"}
    if not strategies:
        return reschedule(fold, job, recovery.reason)
    if strategies == {"dump"}:
        return save_and_exit(fold, job)
    say(fold, job, "stop_train", recovery.reason)
    await_agent(fold, job)
    return Phase.STOPPING


def join_fault(fold: Fold, job: Job, troubles: list[Trouble]) -> Phase:
    join(fold, job, troubles)
    return Phase(job.state)


def save_and_exit(fold: Fold, job: Job) -> Phase:
    say(fold, job, "save_and_exit", current(job).reason)
    await_agent(fold, job, "dump")
    return Phase.SAVING


def on_saved(fold: Fold, job: Job, answer: AgentAnswer) -> Phase:
    answered(job, "ok" if answer.ok else "failed")
    return reschedule(fold, job, "the checkpoint is saved" if answer.ok else "the checkpoint could not be saved")


def on_stopped(fold: Fold, job: Job, _: AgentAnswer) -> Phase:
    answered(job, "stopped")
    if _is_retryable(job, current(job)):
        return announce_faults(fold, job, None)
    fold.set_timer(job, f"wait:{Event.GATHERED}", fold.now + GATHER_TIME)
    return Phase.GATHERING


def announce_faults(fold: Fold, job: Job, _: None) -> Phase:
    say(fold, job, "global_fault", current(job).reason)
    await_agent(fold, job)
    return Phase.CHOOSING


def on_offer(fold: Fold, job: Job, answer: AgentAnswer) -> Phase:
    answered(job, "offered")
    current(job).offered = job.last_offer = _strategy_keys(answer.strategies)
    return _next_rung(fold, job, "")


def _next_rung(fold: Fold, job: Job, because: str) -> Phase:
    recovery = current(job)
    strategy = next((name for name in recovery.offered if _fits(job, name)), None)
    if strategy is None:
        say(fold, job, "change_strategy", f"{because}no other strategy is left", strategy="exit")
        answered(job, "sent")
        return reschedule(fold, job, "the job exits")
    phase = try_strategy(fold, job, strategy, f"{because}{strategy} is the cheapest strategy that fits")
    if strategy == "recover" and not _is_replaced_already(fold.state, job):
        say(
            fold,
            job,
            "reschedule",
            "recover needs new pods for the faulty ones",
            scope="pod",
            **reserve_spares(fold, job),
        )
        await_placement(fold, job, job.settings.wait_reschedule)
    return phase


def try_strategy(fold: Fold, job: Job, strategy: str, reason: str, **fields: Any) -> Phase:
    current(job).tried.append(strategy)
    say(fold, job, "change_strategy", reason, strategy=strategy, **fields)
    await_agent(fold, job, strategy)
    return Phase.TRYING


def on_result(fold: Fold, job: Job, answer: AgentAnswer) -> Phase:
    recovery = current(job)
    strategy = recovery.strategy
    answered(job, "ok" if answer.ok else "failed")
    if answer.ok and strategy != "dump":
        if strategy == "downgrade" and not recovery.shadow:
            job.downgraded, job.upgrade_due = True, recovery.placed
            job.dropped = sorted({pod.node for pod in recovery.pods.values()})
        elif strategy == "upgrade":
            _end_downgrade(job)
        return recovered(fold, job, f"{strategy} worked")
    if strategy == "continue":
        return kill_master(fold, job, "the job could not continue")
    recovery.ruled_out += _strategy_keys(answer.exclude)
    if strategy != "retry":
        recovery.ruled_out += [name for name in RUNGS if name != "dump"]
    return _next_rung(fold, job, "the checkpoint is saved, and " if answer.ok else f"{strategy} failed, and ")


def on_pods_placed(fold: Fold, job: Job, _: None) -> Phase:
    """The agent's result is still awaited, but no longer a placement."""
    fold.keep_timer(job, f"deadline:{Event.NOT_PLACED}", None)
    return Phase.TRYING


def on_no_new_pods(fold: Fold, job: Job, _: None) -> Phase:
    answered(job, "not_placed")
    return _next_rung(fold, job, f"no placement came within {spell_span(job.settings.wait_reschedule)}, and ")


def open_for_upgrade(fold: Fold, job: Job, _: None) -> Phase:
    job.upgrade_due = False
    recovery = begin(fold, job, "upgrade", [], "the downgraded job has a new placement")
    recovery.offered = job.last_offer
    return try_strategy(fold, job, "upgrade", recovery.reason)


def on_agent_late(fold: Fold, job: Job, _: None) -> Phase:
    answered(job, "timed_out")
    return kill_master(fold, job, "the agent did not answer in time")


def kill_master(fold: Fold, job: Job, reason: str) -> Phase:
    say(fold, job, "kill_master", reason)
    answered(job, "sent")
    return reschedule(fold, job, reason, whole_job=True)


def reschedule(fold: Fold, job: Job, reason: str, *, whole_job: bool = False) -> Phase:
    recovery, settings = current(job), job.settings
    is_crash = recovery.hardware_level is None
    if settings.reschedule == "off" or (is_crash and job.crashes >= settings.crash_retries):
        spent = f"it has been restarted {job.crashes} times with no hardware fault"
        say(
            fold, job, "job_failed", f"{reason}, and {'rescheduling is off' if settings.reschedule == 'off' else spent}"
        )
        job.failed_in_shadow = recovery.shadow
        finish(fold, job, "job_failed")
        return Phase.FAILED
    job.crashes += is_crash
    job.shadow_crashes += is_crash and recovery.shadow
    pod_only = not whole_job and settings.reschedule == "pod" and _first_pod_is_sound(job)
    say(fold, job, "reschedule", reason, scope="pod" if pod_only else "job", **reserve_spares(fold, job))
    if pod_only:
        await_placement(fold, job, settings.wait_reschedule)
    return Phase.PLACING


def widen(fold: Fold, job: Job, _: None) -> Phase:
    answered(job, "not_placed")
    reason = f"the pods were not placed within {spell_span(job.settings.wait_reschedule)}"
    say(fold, job, "reschedule", reason, scope="job", **reserve_spares(fold, job))
    return Phase.PLACING


def on_restarted(fold: Fold, job: Job, _: None) -> Phase:
    _end_downgrade(job)
    if job.recovery is None:
        return Phase.RUNNING
    answered(job, "placed")
    return recovered(fold, job, "the job is placed again")


def recovered(fold: Fold, job: Job, reason: str) -> Phase:
    verdict = current(job).verdict
    say(fold, job, "recovered", reason, **({"verdict": verdict} if verdict else {}))
    finish(fold, job, verdict or "recovered")
    return Phase.RUNNING


def give_way(fold: Fold, job: Job, _: None) -> Phase:
    finish(fold, job, "overtaken")
    return Phase.RUNNING
