"""The recovery from a fault: stop, gather, then the cheapest strategy that can work, down to rescheduling."""

from faultledger.core.fleet.job_rows import Job, Recovery
from faultledger.core.fleet.state import State
from faultledger.core.incidents.detection import excuses_crash
from faultledger.core.jobs import shadow
from faultledger.core.jobs.recovery.steps import (
    Event,
    Phase,
    answered,
    await_agent,
    await_placement,
    begin,
    current,
    finish,
    issue_step,
    job_deadline,
    job_wait,
    join,
    reserve_spares,
)
from faultledger.core.jobs.rows import JobFault
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import Rescheduling
from faultledger.model.decisions import JobDetails
from faultledger.model.entries import AgentAnswer
from faultledger.model.levels import LEVEL, RESTART_BUSINESS
from faultledger.model.names import name_key
from faultledger.model.times import SECOND, spell_span

GATHER_TIME = 10 * SECOND

# Cheapest first: the strategy, and the job setting that allows it.
STRATEGIES = {
    "retry": "retry",
    "recover-in-place": "recover-in-place",
    "recover": "recover",
    "downgrade": "elastic-training",
    "dump": "dump",
}


def _strategy_keys(names: tuple[str, ...]) -> list[str]:
    keys = {"downgrade" if name_key(name) == "elastic-training" else name_key(name) for name in names}
    return [strategy for strategy in STRATEGIES if strategy in keys]


def _is_retryable(job: Job, recovery: Recovery) -> bool:
    return "retry" in job.settings.strategies and recovery.retry_kinds in (["uce"], ["hccl"])


def _first_pod_is_healthy(job: Job) -> bool:
    return 0 not in current(job).pods


def _can_replace_pods(job: Job) -> bool:
    """After a crash that names no rank, there is no pod to replace."""
    return bool(current(job).pods) and _first_pod_is_healthy(job)


def _is_replaced_already(state: State, job: Job) -> bool:
    """A scheduler that acts on `isolate` may move the faulty pods before it is asked to."""
    recovery = current(job)
    return recovery.placed and not any(job.key in state.pods.get(pod.node, ()) for pod in recovery.pods.values())


def _new_pods(ctx: Context, job: Job, scope: str) -> JobDetails:
    scheduler_chooses = scope == "job" and (job.settings.in_slurm or job.settings.in_pods)
    if scheduler_chooses and ctx.state.placements[job.key].standby is None:
        ctx.state.reserve(job, {})
        return JobDetails(scope=scope)
    return reserve_spares(ctx, job) | JobDetails(scope=scope)


def _end_downgrade(job: Job) -> None:
    job.downgraded, job.dropped, job.upgrade_due = False, [], False


def _fits(job: Job, strategy: str) -> bool:
    recovery = current(job)
    if STRATEGIES[strategy] not in job.settings.strategies or strategy in (*recovery.tried, *recovery.ruled_out):
        return False
    match strategy:
        case "retry":
            return _is_retryable(job, recovery)
        case "recover-in-place":
            worst = recovery.hardware_level
            return worst is None or LEVEL[worst].severity <= RESTART_BUSINESS.severity
        case "recover":
            return job.settings.reschedule != "off" and _can_replace_pods(job)
        case "downgrade":
            return not job.downgraded and _first_pod_is_healthy(job)
    return True


def open_for_fault(ctx: Context, job: Job, faults: list[JobFault]) -> Phase:
    recovery = begin(ctx, job, "fault", faults)
    strategies = set(job.settings.strategies) - {"exit"}
    if not strategies:
        return reschedule(ctx, job, recovery.reason)
    if strategies == {"dump"}:
        return save_and_exit(ctx, job)
    issue_step(ctx, job, "stop_train", recovery.reason)
    await_agent(ctx, job)
    return Phase.STOPPING


def join_fault(ctx: Context, job: Job, faults: list[JobFault]) -> Phase:
    join(ctx, job, faults)
    return Phase(job.state)


def save_and_exit(ctx: Context, job: Job) -> Phase:
    issue_step(ctx, job, "save_and_exit", current(job).reason)
    await_agent(ctx, job, "dump")
    return Phase.SAVING


def on_saved(ctx: Context, job: Job, answer: AgentAnswer) -> Phase:
    answered(job, "ok" if answer.ok else "failed")
    return reschedule(ctx, job, "the checkpoint is saved" if answer.ok else "the checkpoint could not be saved")


def on_stopped(ctx: Context, job: Job, _: AgentAnswer) -> Phase:
    answered(job, "stopped")
    if _is_retryable(job, current(job)):
        return announce_faults(ctx, job, None)
    job_wait.set(ctx, job, ctx.now + GATHER_TIME, Event.GATHERED)
    return Phase.GATHERING


def announce_faults(ctx: Context, job: Job, _: None) -> Phase:
    issue_step(ctx, job, "global_fault", current(job).reason)
    await_agent(ctx, job)
    return Phase.CHOOSING


def on_offer(ctx: Context, job: Job, answer: AgentAnswer) -> Phase:
    answered(job, "offered")
    current(job).offered = job.last_offer = _strategy_keys(answer.strategies)
    return _next_strategy(ctx, job, "")


def _next_strategy(ctx: Context, job: Job, because: str) -> Phase:
    recovery = current(job)
    strategy = next((name for name in recovery.offered if _fits(job, name)), None)
    if strategy is None:
        issue_step(ctx, job, "change_strategy", f"{because}no other strategy is left", strategy="exit")
        answered(job, "sent")
        return reschedule(ctx, job, "the job exits")
    phase = try_strategy(ctx, job, strategy, f"{because}{strategy} is the cheapest strategy that fits")
    if strategy == "recover" and not _is_replaced_already(ctx.state, job):
        ctx.emit(Rescheduling(job, recovery))
        issue_step(
            ctx,
            job,
            "reschedule",
            "recover needs new pods for the faulty ones",
            **_new_pods(ctx, job, "pod"),
        )
        await_placement(ctx, job, job.settings.wait_reschedule)
    return phase


def try_strategy(ctx: Context, job: Job, strategy: str, reason: str, details: JobDetails | None = None) -> Phase:
    current(job).tried.append(strategy)
    issue_step(ctx, job, "change_strategy", reason, **(details or JobDetails()) | JobDetails(strategy=strategy))
    await_agent(ctx, job, strategy)
    return Phase.TRYING


def on_result(ctx: Context, job: Job, answer: AgentAnswer) -> Phase:
    recovery = current(job)
    strategy = recovery.strategy
    answered(job, "ok" if answer.ok else "failed")
    if answer.ok and strategy != "dump":
        if strategy == "downgrade" and not recovery.shadow:
            job.downgraded, job.upgrade_due = True, recovery.placed
            job.dropped = sorted({pod.node for pod in recovery.pods.values()})
        elif strategy == "upgrade":
            _end_downgrade(job)
        return recovered(ctx, job, f"{strategy} worked")
    if strategy == "continue":
        return kill_master(ctx, job, "the job could not continue")
    recovery.ruled_out += _strategy_keys(answer.exclude)
    if strategy != "retry":
        recovery.ruled_out += [name for name in STRATEGIES if name != "dump"]
    return _next_strategy(ctx, job, "the checkpoint is saved, and " if answer.ok else f"{strategy} failed, and ")


def on_pods_placed(ctx: Context, job: Job, _: None) -> Phase:
    """The agent's result is still awaited, but no longer a placement."""
    job_deadline.cancel(job, Event.NOT_PLACED)
    for step in current(job).steps:
        if step.action == "reschedule":
            step.outcome = step.outcome or "placed"
    return Phase.TRYING


def on_no_new_pods(ctx: Context, job: Job, _: None) -> Phase:
    answered(job, "not_placed")
    return _next_strategy(ctx, job, f"no placement came within {spell_span(job.settings.wait_reschedule)}, and ")


def open_for_upgrade(ctx: Context, job: Job, _: None) -> Phase:
    job.upgrade_due = False
    recovery = begin(ctx, job, "upgrade", [], "the downgraded job has a new placement")
    recovery.offered = job.last_offer
    return try_strategy(ctx, job, "upgrade", recovery.reason)


def on_agent_late(ctx: Context, job: Job, _: None) -> Phase:
    answered(job, "timed_out")
    return kill_master(ctx, job, "the agent did not answer in time")


def kill_master(ctx: Context, job: Job, reason: str) -> Phase:
    issue_step(ctx, job, "kill_master", reason)
    answered(job, "sent")
    return reschedule(ctx, job, reason, whole_job=True)


def reschedule(ctx: Context, job: Job, reason: str, *, whole_job: bool = False) -> Phase:
    recovery, settings = current(job), job.settings
    ctx.emit(Rescheduling(job, recovery))
    reason += f"; {recovery.swap_reason}" if recovery.swap_reason else ""
    nodes = (pod.node for pod in ctx.state.placements[job.key].pods)
    is_hardware = recovery.hardware_level is not None
    is_crash = not (is_hardware or recovery.swap_reason or recovery.symptom == "slow" or excuses_crash(ctx, nodes))
    if settings.reschedule == "off" or (is_crash and job.crashes >= settings.crash_retries):
        spent = f"it has been restarted {job.crashes} times with no hardware fault"
        why = "rescheduling is off" if settings.reschedule == "off" else spent
        issue_step(ctx, job, "job_failed", f"{reason}, and {why}", hardware=is_hardware)
        shadow.job_failed(job, recovery)
        finish(ctx, job, "job_failed")
        return Phase.FAILED
    if is_crash:
        job.crashes += 1
        shadow.crash_counted(job, recovery)
    pod_only = not whole_job and settings.reschedule == "pod" and _can_replace_pods(job)
    issue_step(ctx, job, "reschedule", reason, **_new_pods(ctx, job, "pod" if pod_only else "job"))
    if pod_only:
        await_placement(ctx, job, settings.wait_reschedule)
    return Phase.PLACING


def widen(ctx: Context, job: Job, _: None) -> Phase:
    answered(job, "not_placed")
    reason = f"the pods were not placed within {spell_span(job.settings.wait_reschedule)}"
    issue_step(ctx, job, "reschedule", reason, **_new_pods(ctx, job, "job"))
    return Phase.PLACING


def on_restarted(ctx: Context, job: Job, _: None) -> Phase:
    _end_downgrade(job)
    if job.recovery is None:
        return Phase.RUNNING
    answered(job, "placed")
    return recovered(ctx, job, "the job is placed again")


def recovered(ctx: Context, job: Job, reason: str) -> Phase:
    verdict = current(job).verdict
    issue_step(ctx, job, "recovered", reason, **(JobDetails(verdict=verdict) if verdict else JobDetails()))
    finish(ctx, job, verdict or "recovered")
    return Phase.RUNNING


def give_way(ctx: Context, job: Job, _: None) -> Phase:
    finish(ctx, job, "overtaken")
    return Phase.RUNNING
