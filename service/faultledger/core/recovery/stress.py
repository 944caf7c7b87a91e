"""A stress test on request: pause, test, then continue or recover."""

from faultledger.core.filters.job_filter import end_stress_test
from faultledger.core.fold import Fold
from faultledger.core.job_rows import Job, Trouble
from faultledger.core.recovery import ladder
from faultledger.core.recovery.steps import (
    Phase,
    add_pod,
    answered,
    await_agent,
    begin,
    current,
    finish,
    ranks_and_nodes,
    say,
)
from faultledger.core.repairs import quarantine_target
from faultledger.model.entries import AgentAnswer, StressTest
from faultledger.model.levels import RESTART_BUSINESS
from faultledger.model.names import WHOLE_NODE

NAME = "stress_test"

PASSED, COULD_NOT_RUN, FAULT_FOUND, TIMED_OUT, VOLTAGE_NOT_RESTORED = range(5)
_RANK_FAILURES = {TIMED_OUT: "timed out", VOLTAGE_NOT_RESTORED: "did not restore the voltage"}


def pause(fold: Fold, job: Job, order: StressTest) -> Phase:
    state = fold.state
    asked = {state.resolve_node(name) for name in order.nodes}
    reason = f"{order.actor or 'an operator'} asked for a stress test" + (
        f": {order.reason[:200]}" if order.reason else ""
    )
    recovery = begin(fold, job, NAME, [], reason)
    recovery.operations = list(dict.fromkeys(order.operations))
    for pod in state.placements[job.key].pods:
        if (not asked or pod.node in asked) and pod.node not in job.dropped:
            add_pod(state, job, pod.index, list(pod.ranks))
    say(fold, job, "pause_train", reason)
    await_agent(fold, job)
    return Phase.PAUSING


def on_paused(fold: Fold, job: Job, _: AgentAnswer) -> Phase:
    answered(job, "stopped")
    say(fold, job, "stress_test", "the job is paused", operations=current(job).operations)
    await_agent(fold, job)
    return Phase.TESTING


def isolate_failed_nodes(fold: Fold, job: Job, answer: AgentAnswer) -> None:
    """Runs ahead of `on_tested`, because standings go out before job decisions."""
    for pod in current(job).pods.values():
        if any(answer.results.get(rank) == FAULT_FOUND for rank in pod.ranks):
            reason = f"the stress test of job {job.name} found a fault"
            quarantine_target(fold, pod.node, WHOLE_NODE, pod.name, NAME, reason, [fold.position])


def _failure(fold: Fold, pod: int, ranks: list[int], what: str) -> Trouble:
    causes = [] if fold.firing else [fold.position]
    reason = f"the stress test {what}"
    return Trouble(
        origin=NAME, pod=pod, ranks=ranks, level=RESTART_BUSINESS.name, rule=NAME, reason=reason, causes=causes
    )


def _end_test(fold: Fold, job: Job, outcome: str) -> None:
    answered(job, outcome)
    end_stress_test(fold, [pod.node for pod in current(job).pods.values()])


def _recover(fold: Fold, job: Job, failures: list[Trouble]) -> Phase:
    finish(fold, job, "test_failed")
    fold.job_troubles.setdefault(job.key, []).extend(failures)
    return Phase.RUNNING


def on_tested(fold: Fold, job: Job, answer: AgentAnswer) -> Phase:
    recovery = current(job)
    _end_test(fold, job, "tested")
    codes = {
        (index, rank): answer.results.get(rank, COULD_NOT_RUN)
        for index, pod in recovery.pods.items()
        for rank in pod.ranks
    }
    failures = [_failure(fold, i, [rank], _RANK_FAILURES[c]) for (i, rank), c in codes.items() if c in _RANK_FAILURES]
    if failures or FAULT_FOUND in codes.values():
        return _recover(fold, job, failures)
    untested = sorted(rank for (_, rank), code in codes.items() if code != PASSED)
    reason = f"the test could not run on {len(untested)} ranks, which is not a pass" if untested else "the test passed"
    return _continue(fold, job, untested, reason)


def _continue(fold: Fold, job: Job, untested: list[int], reason: str) -> Phase:
    verdict = current(job).verdict = "not_run" if untested else "passed"
    return ladder.try_strategy(fold, job, "continue", reason, verdict=verdict, untested=untested)


def on_moved(fold: Fold, job: Job, _: None) -> Phase:
    _end_test(fold, job, "placed")
    ranks, _nodes = ranks_and_nodes(current(job))
    return _continue(fold, job, ranks, "the job was placed anew, so the test is off, which is not a pass")


def on_no_result(fold: Fold, job: Job, _: None) -> Phase:
    _end_test(fold, job, "timed_out")
    pods = current(job).pods
    return _recover(
        fold, job, [_failure(fold, index, pod.ranks, "gave no result in time") for index, pod in pods.items()]
    )


def give_way(fold: Fold, job: Job, _: None) -> Phase:
    _end_test(fold, job, "overtaken")
    return ladder.give_way(fold, job, None)
