"""A stress test on request: pause, test, then continue or recover."""

from faultledger.core.filters.job_filter import end_stress_test
from faultledger.core.fleet.job_rows import Job
from faultledger.core.jobs.recovery import strategies
from faultledger.core.jobs.recovery.steps import (
    Phase,
    add_pod,
    answered,
    await_agent,
    begin,
    current,
    finish,
    issue_step,
    ranks_and_nodes,
)
from faultledger.core.jobs.rows import JobFault, report_faults
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.quarantines import quarantine_target
from faultledger.model.entries import AgentAnswer, StressTest
from faultledger.model.levels import RESTART_BUSINESS
from faultledger.model.names import WHOLE_NODE

NAME = "stress_test"

PASSED, COULD_NOT_RUN, FAULT_FOUND, TIMED_OUT, VOLTAGE_NOT_RESTORED = range(5)
_RANK_FAILURES = {TIMED_OUT: "timed out", VOLTAGE_NOT_RESTORED: "did not restore the voltage"}


def pause(ctx: Context, job: Job, order: StressTest) -> Phase:
    state = ctx.state
    asked = {state.resolve_node(name) for name in order.nodes}
    reason = f"{order.actor or 'an operator'} asked for a stress test" + (
        f": {order.reason[:200]}" if order.reason else ""
    )
    recovery = begin(ctx, job, NAME, [], reason)
    recovery.operations = list(dict.fromkeys(order.operations))
    for pod in state.placements[job.key].pods:
        if (not asked or pod.node in asked) and pod.node not in job.dropped:
            add_pod(state, job, pod.index, list(pod.ranks))
    issue_step(ctx, job, "pause_train", reason)
    await_agent(ctx, job)
    return Phase.PAUSING


def on_paused(ctx: Context, job: Job, _: AgentAnswer) -> Phase:
    answered(job, "stopped")
    issue_step(ctx, job, "stress_test", "the job is paused", operations=current(job).operations)
    await_agent(ctx, job)
    return Phase.TESTING


def isolate_failed_nodes(ctx: Context, job: Job, answer: AgentAnswer) -> None:
    """Runs ahead of `on_tested`, because standings go out before job decisions."""
    for pod in current(job).pods.values():
        has_failed = any(answer.results.get(rank) == FAULT_FOUND for rank in pod.ranks)
        if has_failed and job.key in ctx.state.jobs_on(pod.node, WHOLE_NODE):  # not on a node of another job's
            reason = f"the stress test of job {job.name} found a fault; it needs a person"
            node, _ = ctx.target(pod.node, WHOLE_NODE, pod.name, None)
            quarantine_target(ctx, node, WHOLE_NODE, NAME, reason, [ctx.position])


def _failure(ctx: Context, pod: int, ranks: list[int], what: str) -> JobFault:
    causes = ctx.own_cause()
    reason = f"the stress test {what}"
    return JobFault(
        origin=NAME, pod=pod, ranks=ranks, level=RESTART_BUSINESS.name, rule=NAME, reason=reason, causes=causes
    )


def _end_test(ctx: Context, job: Job, outcome: str) -> None:
    answered(job, outcome)
    end_stress_test(ctx, [pod.node for pod in current(job).pods.values()])


def _recover(ctx: Context, job: Job, failures: list[JobFault]) -> Phase:
    finish(ctx, job, "test_failed")
    report_faults(ctx, job, failures)
    return Phase.RUNNING


def on_tested(ctx: Context, job: Job, answer: AgentAnswer) -> Phase:
    recovery = current(job)
    _end_test(ctx, job, "tested")
    codes = {
        (index, rank): answer.results.get(rank, COULD_NOT_RUN)
        for index, pod in recovery.pods.items()
        for rank in pod.ranks
    }
    failures = [_failure(ctx, i, [rank], _RANK_FAILURES[c]) for (i, rank), c in codes.items() if c in _RANK_FAILURES]
    if failures or FAULT_FOUND in codes.values():
        return _recover(ctx, job, failures)
    untested = sorted(rank for (_, rank), code in codes.items() if code != PASSED)
    reason = f"the test could not run on {len(untested)} ranks, which is not a pass" if untested else "the test passed"
    return _continue(ctx, job, untested, reason)


def _continue(ctx: Context, job: Job, untested: list[int], reason: str) -> Phase:
    verdict = current(job).verdict = "not_run" if untested else "passed"
    return strategies.try_strategy(ctx, job, "continue", reason, {"verdict": verdict, "untested": untested})


def on_moved(ctx: Context, job: Job, _: None) -> Phase:
    _end_test(ctx, job, "placed")
    ranks, _nodes = ranks_and_nodes(current(job))
    return _continue(ctx, job, ranks, "the job was placed anew, so the test is off, which is not a pass")


def on_no_result(ctx: Context, job: Job, _: None) -> Phase:
    _end_test(ctx, job, "timed_out")
    pods = current(job).pods
    return _recover(
        ctx, job, [_failure(ctx, index, pod.ranks, "gave no result in time") for index, pod in pods.items()]
    )


def give_way(ctx: Context, job: Job, _: None) -> Phase:
    _end_test(ctx, job, "overtaken")
    return strategies.give_way(ctx, job, None)
