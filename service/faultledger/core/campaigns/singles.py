"""Judges the tests of single nodes: by their own verdict, and by their figures beside those of their peers."""

from statistics import median

from faultledger.core.campaigns import nodes
from faultledger.core.campaigns.rows import Campaign, Participant, Progress, participant, participants, set_progress
from faultledger.core.campaigns.settings import NAME, settings_of
from faultledger.core.fleet.node_rows import Result
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context
from faultledger.model.names import name_key, row_key

_MOST_COMPARED = 101  # nodes of one kind


def take_result(ctx: Context, campaign: Campaign, row: Participant, result: Result) -> None:
    detail = f": {result.message[:200]}" if result.message else ""
    if result.outcome == "passed":
        row.values = result.values
        _add_figures(ctx.state, campaign, row)
        if (why := _shortfall(ctx.state, campaign, row)) is None:
            campaign.streak = []
            nodes.free(ctx, campaign, row, Progress.PASSED)
            return
        if not row.failures:  # those that `look_back` picks out come in a row only for that reason
            count_failure(ctx, campaign, row, f"was slow: {why}")
    else:
        why = f"it failed{detail}"
        count_failure(ctx, campaign, row, f"failed{detail}")
    if campaign.halted_because is None:
        _fail(ctx, campaign, row, why)
    else:
        nodes.free(ctx, campaign, row, Progress.TO_DO)


def count_failure(ctx: Context, campaign: Campaign, row: Participant, what: str) -> None:
    """If that halts the test, the nodes that did so are not blamed."""
    was_halted = campaign.halted_because is not None
    nodes.count_failure(campaign, row, settings_of(ctx.state).halt_after, what)
    excused = () if was_halted or campaign.halted_because is None else campaign.streak
    for other in filter(None, (participant(ctx.state, campaign, key) for key in excused)):
        other.failures = 0
        ctx.state.save(other)
        if other.progress is Progress.FAILED:
            nodes.take_blame_back(ctx, campaign, other)
            set_progress(ctx, other, Progress.TO_DO)


def _fail(ctx: Context, campaign: Campaign, row: Participant, why: str) -> None:
    row.failures += 1
    if row.failures > 1:
        nodes.blame(ctx, campaign, row, f"{why}, in a second run of the test '{campaign.name}'")
    else:
        set_progress(ctx, row, Progress.WAITING)


def _kind(state: State, node: str) -> str:
    listed = state.inventory.get(node)
    return f"{listed.gpus or 0} {name_key(listed.model or '')}" if listed else ""


def like_nodes(state: State, node: str) -> list[str]:
    """The other listed nodes of its model and device count."""
    kind = _kind(state, node)
    return [key for key in state.inventory if key != node and _kind(state, key) == kind]


def _add_figures(state: State, campaign: Campaign, row: Participant) -> None:
    for name, value in row.values.items():
        of_peers = campaign.figures.setdefault(row_key(_kind(state, row.node), name), {})
        if len(of_peers) < _MOST_COMPARED or row.node in of_peers:
            of_peers[row.node] = value


def _shortfall(state: State, campaign: Campaign, row: Participant) -> str | None:
    settings = settings_of(state)
    for name, value in sorted(row.values.items()):
        of_peers = campaign.figures.get(row_key(_kind(state, row.node), name), {})
        if (
            len(of_peers) >= settings.peers
            and value < (usual := median(of_peers.values())) - abs(usual) * settings.slower_by
        ):
            return f"its {name} is {value:g}, where the median of {len(of_peers)} like nodes is {usual:g}"
    return None


def look_back(ctx: Context, campaign: Campaign) -> None:
    """The first nodes passed before there were peers to compare them with."""
    for key in sorted({key for of_peers in campaign.figures.values() for key in of_peers}):
        row = participant(ctx.state, campaign, key)
        if row and row.progress is Progress.PASSED and (shortfall := _shortfall(ctx.state, campaign, row)):
            # It is back in service, perhaps under a job. So it is blamed only on a new run, whatever came before.
            row.failures, row.values = 1, {}
            ctx.note(NAME, f"it is tested once more: {shortfall}", node_key=row.node)
            set_progress(ctx, row, Progress.TO_DO)


def choose(state: State, campaign: Campaign, room: int) -> list[list[Participant]]:
    """Idle nodes first."""
    idle, busy = list[Participant](), list[Participant]()
    for row in participants(state, campaign, Progress.TO_DO):
        if len(idle) == room:
            break
        if nodes.is_free(state, campaign, row):
            (idle if nodes.is_idle(state, row.node) else busy).append(row)
    return [[row] for row in (idle + busy)[:room]]
