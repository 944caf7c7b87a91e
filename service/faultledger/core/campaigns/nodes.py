"""What a campaign does to one node: it cordons it, returns it, or blames it."""

from collections.abc import Iterable

from faultledger.core.campaigns.rows import UNDER_WAY, Campaign, Participant, Progress, participant, set_progress
from faultledger.core.campaigns.settings import NAME
from faultledger.core.faults import life, reports
from faultledger.core.fleet.demands import OWN_LEVEL
from faultledger.core.fleet.node_rows import VERIFY, Node, PlannedCordon
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.timers import timer
from faultledger.core.repairs.overdue import OVERDUE
from faultledger.core.repairs.settings import blocker, obstacle
from faultledger.core.scheduler.occupancy import keeps_task_waiting
from faultledger.core.standings import stage
from faultledger.model.entries import Report
from faultledger.model.levels import MANUALLY_SEPARATE
from faultledger.model.names import WHOLE_NODE, code_key
from faultledger.model.times import SECOND

LEFT_ALONE_FOR = 6 * 3600 * SECOND


@timer("leave_busy_node", str)
def leave_alone(ctx: Context, row: Participant, _: str) -> None:
    """While this is set, a sweep passes the node over. The scheduler tells of work only on a cordoned node, so one
    whose job is not registered looks idle again as soon as it has been returned."""


def hindrance(state: State, campaign: Campaign, row: Participant) -> str | None:
    """Why the campaign may not take it now, in a word or two. Its own cordon is none, and nor are jobs."""
    node = state.nodes.get(row.node)
    if node and node.planned and node.planned.owner != campaign.key:
        return "in another campaign"
    if campaign.is_sweep and (leave_alone.is_set(row) or not is_idle(state, row.node)):
        return "busy"  # a sweep waits for none
    if found := obstacle(state, row.node):
        return found
    if node and (is_faulty(node) or state.silent_fault(row.node) or node.tasks.keys() - {OVERDUE.name, VERIFY}):
        return "faulty"
    return "unchecked" if node and (node.is_unchecked or VERIFY in node.tasks) else None


def is_faulty(node: Node) -> bool:
    return node.out or node.waiting is not None


def cannot_go_on(state: State, key: str) -> bool:
    """With a test that has begun. What bars a check bars it too, since someone may have hands on the machine."""
    node, is_off = state.nodes[key], key in state.scheduler and state.scheduler[key].off
    return is_faulty(node) or is_off or blocker(state, node, WHOLE_NODE) is not None


def is_idle(state: State, key: str) -> bool:
    return not keeps_task_waiting(state, key)


def is_free(state: State, campaign: Campaign, row: Participant) -> bool:
    return hindrance(state, campaign, row) is None


def unavailable(state: State, campaign: Campaign, rows: Iterable[Participant]) -> dict[str, list[str]]:
    """The names of those that it may not take now, by the reason."""
    found: dict[str, list[str]] = {}
    for row in rows:
        if why := hindrance(state, campaign, row):
            found.setdefault(why, []).append(row.name)
    return dict(sorted(found.items()))


def cordon(ctx: Context, campaign: Campaign, row: Participant) -> None:
    _, target = ctx.target(row.node, WHOLE_NODE, row.name, None)
    what = f"the {'rollout' if campaign.is_rollout else 'test'} '{campaign.name}' runs {campaign.task} on it"
    target.planned = PlannedCordon(rule=NAME, reason=what, position=campaign.position, owner=campaign.key)
    set_progress(ctx, row, Progress.WAITING)


def free(ctx: Context, campaign: Campaign, row: Participant, progress: Progress) -> None:
    row.pair = []
    set_progress(ctx, row, progress)
    campaign.freed.append(row.node)
    ctx.state.save(campaign)


def return_freed(ctx: Context, campaign: Campaign) -> None:
    for key in map(ctx.state.resolve_node, campaign.freed):
        node, row = ctx.state.nodes.get(key), participant(ctx.state, campaign, key)
        if node and node.planned and node.planned.owner == campaign.key and not (row and row.progress in UNDER_WAY):
            node.targets[WHOLE_NODE].planned = None
            ctx.touch(key, WHOLE_NODE, ReturnReason(NAME, f"the campaign '{campaign.name}' no longer needs it"))
    campaign.freed = []


def blame(ctx: Context, campaign: Campaign, row: Participant, why: str) -> None:
    free(ctx, campaign, row, Progress.FAILED)
    report = Report(
        source=f"faultledger/{NAME}", node=row.name, code=campaign.code, level=MANUALLY_SEPARATE.name, message=why
    )
    reports.report(ctx, report)


def take_blame_back(ctx: Context, campaign: Campaign, row: Participant) -> None:
    if fault := ctx.state.fault(row.node, WHOLE_NODE, code_key(campaign.code)):
        node = ctx.state.nodes[row.node]
        life.overrule(
            ctx, fault, ReturnReason(NAME, f"the task {campaign.task} is suspect, so its failure does not count")
        )
        if node.out_for in ([], sorted({code_key(campaign.code), OWN_LEVEL})):
            stage.clear_target(node, WHOLE_NODE, unchecked=True)


def count_failure(campaign: Campaign, row: Participant, halt_after: int, what: str) -> None:
    if row.node not in campaign.streak:
        campaign.streak.append(row.node)
    if len(campaign.streak) >= halt_after and campaign.halted_because is None:
        campaign.halted_because = f"{len(campaign.streak)} nodes in a row did not pass {campaign.task}; the last {what}"
