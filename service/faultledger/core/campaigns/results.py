"""The task that a campaign awaits, and what its answers, or the lack of one, lead to."""

from faultledger.core.campaigns import nodes, pairs, rollouts, singles
from faultledger.core.campaigns.rows import Campaign, Participant, Progress, participant, parts_of, set_progress
from faultledger.core.fleet.node_rows import Node, Result, Task
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import CheckWanted
from faultledger.core.kernel.tasks import TaskKind
from faultledger.model.entries import TaskResult
from faultledger.model.names import WHOLE_NODE


def _time_out(ctx: Context, node: Node, _: str, task: Task) -> None:
    _take(ctx, node, Result(outcome="timed_out"))


RUN = TaskKind("run_task", timed_out=_time_out)


def working_on(state: State, node: str) -> tuple[Campaign, Participant] | None:
    return next((each for each in parts_of(state, node) if each[1].progress is Progress.WORKING), None)


def answer(ctx: Context, entry: TaskResult) -> None:
    if found := RUN.read_answer(ctx, entry):
        node, _, result = found
        _take(ctx, node, result)


def _take(ctx: Context, node: Node, result: Result) -> None:
    task = RUN.end(ctx, node, WHOLE_NODE, result)
    ctx.touch(node.key)
    if task.peers or (found := working_on(ctx.state, node.key)) is None:
        return
    campaign, row = found
    ctx.state.save(campaign)
    if campaign.is_rollout:
        rollouts.take_result(ctx, campaign, row, node, result)
        return
    answers = [(row, result)]
    answers += [(peer, each) for key, each in task.results.items() if (peer := participant(ctx.state, campaign, key))]
    answers = [(each, own if nodes.is_idle(ctx.state, each.node) else _beside_job(own)) for each, own in answers]
    if len(answers) == 1 + campaign.pairs and all(each.outcome in ("passed", "failed") for _, each in answers):
        if campaign.pairs:
            campaign.streak = []
            passed = all(each.outcome == "passed" for _, each in answers)
            pairs.take_result(ctx, campaign, row, answers[1][0], passed=passed)
        else:
            singles.take_result(ctx, campaign, *answers[0])
        return
    for (each, own), (partner, others) in zip(answers, reversed(answers), strict=True):
        if own.outcome == "not_run" and partner is not each:
            pairs.take_no_run(ctx, campaign, each, is_partners_doing=others.outcome == "timed_out")
        else:
            _take_no_verdict(ctx, campaign, each, own)


def _beside_job(result: Result) -> Result:
    """A job that got past the cordon may be why the test failed or was slow, and a fault would interrupt it."""
    return Result(outcome="not_run" if result.outcome == "failed" else result.outcome)


def _take_no_verdict(ctx: Context, campaign: Campaign, row: Participant, result: Result) -> None:
    if result.outcome == "not_run":
        nodes.free(ctx, campaign, row, Progress.UNTESTED)
    elif result.outcome == "timed_out":
        # It keeps its place until it has passed. Otherwise a task that hangs would take a whole fleet out.
        ctx.emit(CheckWanted(row.node, f"it gave no answer to the test '{campaign.name}'"))
        row.pair = []
        set_progress(ctx, row, Progress.CHECKING)
        singles.count_failure(ctx, campaign, row, "gave no answer in time")
    elif row.progress is Progress.WORKING:
        nodes.free(ctx, campaign, row, Progress.TO_DO)  # its partner had no verdict
