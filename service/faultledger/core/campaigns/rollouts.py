"""A rollout's step on one node. From its task until its reboot is over, the node is as in a window."""

from faultledger.core.campaigns import nodes
from faultledger.core.campaigns.rows import Campaign, Participant, Progress, parts_of, set_progress
from faultledger.core.campaigns.settings import NAME, settings_of
from faultledger.core.fleet.demands import demands_on
from faultledger.core.fleet.fault_rows import Quarantine
from faultledger.core.fleet.node_rows import HoldRow, InventoryRow, Node, Result
from faultledger.core.kernel import quarantines
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.signals import NodeOverruled
from faultledger.core.kernel.timers import deadline
from faultledger.core.maintenance import windows
from faultledger.core.maintenance.rows import DuringWork
from faultledger.core.standings import orders
from faultledger.model.entries import Expectation, Release
from faultledger.model.levels import CORDON, FREE_RESTART, PRE_SEPARATE
from faultledger.model.names import WHOLE_NODE, name_key

_REBOOT = f"{NAME} until reboot"


def _hold_name(campaign: Campaign) -> str:
    return f"rollout {campaign.name}"


def begin(ctx: Context, campaign: Campaign, node: Node) -> None:
    node.targets[WHOLE_NODE].holds[name_key(_hold_name(campaign))] = HoldRow(
        position=campaign.position,
        name=_hold_name(campaign),
        window=campaign.key,
        standing=CORDON,
        since=ctx.now,
        actor=campaign.actor,
        reason=campaign.reason,
        allows_planned_reboot=True,
    )
    ctx.touch(node.key)


def end_window(ctx: Context, campaign: Campaign, node: Node) -> None:
    target = node.targets.get(WHOLE_NODE)
    if target and orders.drop_hold(node, target, _hold_name(campaign)):
        ctx.touch(node.key)
        windows.show_hidden(ctx, node, ReturnReason(NAME, f"the rollout '{campaign.name}' caused it"))


def take_result(ctx: Context, campaign: Campaign, row: Participant, node: Node, result: Result) -> None:
    if result.outcome != "passed":
        what = {"failed": "failed", "not_run": "could not run"}.get(result.outcome, "gave no answer in time")
        fail(
            ctx,
            campaign,
            row,
            node,
            f"{campaign.task} {what}" + (f": {result.message[:200]}" if result.message else ""),
        )
    elif campaign.reboot:
        _ask_for_reboot(ctx, campaign, node)
        set_progress(ctx, row, Progress.REBOOTING)
    else:
        _settle(ctx, row)


def _ask_for_reboot(ctx: Context, campaign: Campaign, node: Node) -> None:
    _, target = ctx.target(node.key, WHOLE_NODE, node.name, None)
    target.quarantines[_REBOOT] = Quarantine(
        order=ctx.next_order(),
        level=FREE_RESTART.name,
        rule=NAME,
        reason=f"the rollout '{campaign.name}' has run {campaign.task}: needs a reboot",
        since=ctx.now,
        causes=[campaign.position, *ctx.own_cause()],
        lifted_by="reboot",
        is_planned=True,
    )


def keep_reboot(ctx: Context, overruled: NodeOverruled) -> None:
    """A release says that a fault is fixed, and not that the change has had its reboot."""
    node, device, order = overruled
    for campaign, row in parts_of(ctx.state, node.key) if isinstance(order, Release) and not device else ():
        if row.progress is Progress.REBOOTING:
            _ask_for_reboot(ctx, campaign, node)


def _is_barred(ctx: Context, node: Node) -> bool:
    """Its reboot is put off on purpose."""
    holds = (hold for target in node.targets.values() for hold in target.holds.values())
    return ctx.state.policy.shadow or any(not hold.allows_planned_reboot for hold in holds)


def _settle(ctx: Context, row: Participant) -> None:
    set_progress(ctx, row, Progress.SETTLING)
    _too_long.start(ctx, row, settings_of(ctx.state).settle_within)


@deadline("rollout_deadline", str)
def _too_long(ctx: Context, row: Participant, _: str) -> None:
    campaign, node = ctx.state.table(Campaign)[row.campaign], ctx.state.nodes[row.node]
    if row.progress is Progress.SETTLING:
        _check(ctx, campaign, row, node)
    elif _REBOOT in node.targets[WHOLE_NODE].quarantines:
        fail(ctx, campaign, row, node, "its reboot did not come in time")


def _check(ctx: Context, campaign: Campaign, row: Participant, node: Node) -> None:
    """The hold has left the node unchecked, so the repairs ask for the check."""
    end_window(ctx, campaign, node)
    set_progress(ctx, row, Progress.CHECKING)


def follow(ctx: Context, campaign: Campaign, row: Participant, node: Node) -> None:
    state = ctx.state
    if row.progress is Progress.REBOOTING:
        if _REBOOT not in node.targets[WHOLE_NODE].quarantines:
            _settle(ctx, row)
        elif _is_barred(ctx, node):
            _too_long.keep(ctx, row, None)
        elif not _too_long.is_set(row):
            _too_long.start(ctx, row, settings_of(state).timeout)
    if row.progress is Progress.SETTLING:
        hidden = (
            fault.episode for fault in state.active_on(node.key) if fault.episode and DuringWork.of(fault.episode)
        )
        if not any(episode.open and not episode.once for episode in hidden):
            _check(ctx, campaign, row, node)
    elif row.progress is Progress.CHECKING and not node.is_unchecked:
        if difference := _difference(state.inventory.get(node.key), campaign.expect):
            fail(ctx, campaign, row, node, difference)
        else:
            campaign.streak, campaign.has_first_back = [], True
            nodes.free(ctx, campaign, row, Progress.PASSED)


def _difference(listed: InventoryRow | None, expect: Expectation | None) -> str | None:
    if expect is None:
        return None
    listed = listed or InventoryRow(key="", name="")
    wanted = {"driver": (expect.driver, listed.driver), "model": (expect.model, listed.model)}
    wanted |= {f"label {key}": (value, listed.labels.get(key)) for key, value in expect.labels.items()}
    for what, (expected, found) in wanted.items():
        # A branch such as 570 stands for any of its versions.
        if expected and not f"{name_key(found or '')}.".startswith(f"{name_key(expected)}."):
            return f"its {what} is {found or 'not known'}, and not {expected}"
    return None


def fail_on_faults(ctx: Context) -> None:
    """A stage before the standings, so that no repair is ordered for a node whose step has failed."""
    state = ctx.state
    for key in sorted(ctx.touched) if state.table(Campaign) else ():
        for campaign, row in parts_of(state, key):
            if campaign.is_rollout and row.progress in (Progress.REBOOTING, Progress.CHECKING):
                node = state.nodes[key]
                if bad := [demand for demand in demands_on(state, node) if demand.level.standing >= CORDON]:
                    _escalate(ctx, campaign, row, node, bad[0].reason(state.policy))


def fail(ctx: Context, campaign: Campaign, row: Participant, node: Node, why: str) -> None:
    end_window(ctx, campaign, node)
    _escalate(ctx, campaign, row, node, why)


def _escalate(ctx: Context, campaign: Campaign, row: Participant, node: Node, why: str) -> None:
    node.targets[WHOLE_NODE].quarantines.pop(_REBOOT, None)
    reason, causes = f"the rollout '{campaign.name}' failed on it: {why}", [campaign.position, *ctx.own_cause()]
    quarantines.quarantine_target(
        ctx, node, WHOLE_NODE, NAME, reason, causes, level=PRE_SEPARATE, codes=[campaign.code]
    )
    nodes.free(ctx, campaign, row, Progress.FAILED)
    nodes.count_failure(campaign, row, settings_of(ctx.state).halt_after, f"failed: {why}")
    if not campaign.has_first_back:
        campaign.halted_because = f"its first node, {row.name}, failed: {why}"
