"""What begins, ends and resumes a campaign: an operator, or the policy's schedule. Also follows its nodes' names."""

from msgspec.structs import replace

from faultledger.core.campaigns import nodes, pairs, rollouts
from faultledger.core.campaigns.progress import move_on
from faultledger.core.campaigns.results import RUN
from faultledger.core.campaigns.rows import UNDER_WAY, Campaign, Participant, Progress, parts_of, record
from faultledger.core.campaigns.settings import SWEEPS
from faultledger.core.fleet.node_rows import Node, domain_keys
from faultledger.core.fleet.rows import Meta
from faultledger.core.kernel import history
from faultledger.core.kernel.context import Context, kept_reason
from faultledger.core.kernel.signals import NodeListed, PolicyChanged, Retired
from faultledger.core.kernel.timers import timer
from faultledger.model.entries import EndCampaign, FleetTest, ResumeCampaign, Rollout, type_of
from faultledger.model.names import name_key, row_key
from faultledger.model.times import SECOND

_DEFAULT_PERCENT = 5
_LEAST_OUT = 2


def begin(ctx: Context, order: FleetTest | Rollout) -> None:
    names = ctx.state.nodes_in(order.nodes, domain_keys(order.rack, order.domain))
    if campaign := _open(
        ctx, order.name, order.task, names, order.max_out, is_pairs=isinstance(order, FleetTest) and order.pairs
    ):
        campaign.actor, campaign.reason = order.actor, kept_reason(order)
        history.record_order(ctx, order, f"began the {type_of(order)} '{order.name}', of {order.task}", names)
        if isinstance(order, Rollout):
            campaign.is_rollout, campaign.reboot, campaign.expect = True, order.reboot, order.expect
        record(ctx, campaign)


def _open(
    ctx: Context, name: str, task: str, names: dict[str, str], max_out: int | None, *, is_pairs: bool
) -> Campaign | None:
    state, key = ctx.state, name_key(name)
    if key in state.table(Campaign):
        ctx.note("ignored", f"a campaign named '{name}' has yet to finish")
        return None
    if len(names) <= is_pairs:
        ctx.note("ignored", f"the campaign '{name}' has {'fewer than two nodes to pair' if is_pairs else 'no node'}")
        return None
    campaign = Campaign(
        key=key,
        name=name,
        task=task,
        position=ctx.position,
        since=ctx.now,
        max_out=max_out or max(_LEAST_OUT, _DEFAULT_PERCENT * len(names) // 100),
        pairs=is_pairs,
        shadow=state.policy.shadow,
    )
    state.put(campaign)
    for node, spelling in sorted(names.items()):
        domain = pairs.domain_of(state, node) if is_pairs else ""
        state.put(
            Participant(
                key=row_key(key, node), campaign=key, node=node, name=state.node_name(node, spelling), domain=domain
            )
        )
    move_on.keep(ctx, campaign, ctx.now)
    return campaign


def steer(ctx: Context, order: EndCampaign | ResumeCampaign) -> None:
    campaign = ctx.state.table(Campaign).get(name_key(order.name))
    if campaign is None or (isinstance(order, ResumeCampaign) and campaign.halted_because is None):
        ctx.note("ignored", f"this order found no {'halted ' * (campaign is not None)}campaign named '{order.name}'")
        return
    if isinstance(order, EndCampaign):
        campaign.is_ending = True
    else:
        campaign.halted_because, campaign.is_halt_announced, campaign.streak = None, False, []
        if campaign.pairs:
            pairs.start_afresh(ctx, campaign)
    ctx.state.save(campaign)
    move_on.keep(ctx, campaign, ctx.now)


def start_schedule(ctx: Context) -> None:
    """A stage, for a replay: that takes its policy before its clock has a time."""
    if SWEEPS.of(ctx.state) and not _sweep.is_set(ctx.state.meta):
        _schedule(ctx)


def _schedule(ctx: Context) -> None:
    """A sweep first runs one interval after the policy that brought it."""
    meta, sweeps = ctx.state.meta, {name_key(sweep.name): sweep for sweep in SWEEPS.of(ctx.state) or ()}
    for key in sorted({*meta.timers.get(_sweep.name, ()), *sweeps}) if ctx.now else ():
        due = ctx.now + sweeps[key].every if key in sweeps else None
        _sweep.keep(ctx, meta, due and min(due, _sweep.due(meta, key) or due), key)


def follow_policy(ctx: Context, _: PolicyChanged) -> None:
    _schedule(ctx)
    sweeps = {name_key(sweep.name) for sweep in SWEEPS.of(ctx.state) or ()}
    for campaign in sorted(ctx.state.table(Campaign).values(), key=lambda each: each.key):
        campaign.is_ending |= (
            campaign.is_sweep and campaign.key not in sweeps
        ) or campaign.shadow > ctx.state.policy.shadow
        ctx.state.save(campaign)
        move_on.keep(ctx, campaign, ctx.now)


@timer("sweep", str)
def _sweep(ctx: Context, meta: Meta, key: str) -> None:
    """The last one ends first. One that has halted stays, as its task is suspect. So does a live one in shadow."""
    state = ctx.state
    sweep = next(each for each in SWEEPS.of(state) or () if name_key(each.name) == key)
    earlier = state.table(Campaign).get(key)
    if earlier and earlier.is_sweep and not earlier.halted_because and earlier.shadow == state.policy.shadow:
        earlier.is_ending = True
        move_on.keep(ctx, earlier, ctx.now)
        _sweep.set(ctx, meta, ctx.now + 60 * SECOND, key)
        return
    _sweep.set(ctx, meta, ctx.now + sweep.every, key)
    names = {node: listed.name for node, listed in state.inventory.items() if listed.checks}
    if campaign := _open(ctx, sweep.name, sweep.task, names, sweep.max_out, is_pairs=sweep.pairs):
        campaign.is_sweep, campaign.reason = True, "the policy's schedule"
        record(ctx, campaign)


def after_retirement(ctx: Context, retired: Retired) -> None:
    for campaign, row in () if retired.device else parts_of(ctx.state, retired.node):
        if row.progress is Progress.TO_DO or row.progress in UNDER_WAY:
            _leave(ctx, campaign, row, ctx.state.nodes[retired.node])


def _leave(ctx: Context, campaign: Campaign, row: Participant, node: Node) -> None:
    if row.progress is Progress.WORKING and RUN.on(node):
        RUN.withdraw(ctx, node)
    if campaign.is_rollout:
        rollouts.end_window(ctx, campaign, node)
    nodes.free(ctx, campaign, row, Progress.UNTESTED)
    move_on.keep(ctx, campaign, ctx.now)


def follow_aliases(ctx: Context, listing: NodeListed) -> None:
    state, listed = ctx.state, listing.listed
    for alias in map(name_key, listed.aliases) if state.table(Campaign) else ():
        for campaign, row in parts_of(state, alias):
            twin = state.table(Participant).get(row_key(campaign.key, listed.key))
            is_beside_other = any(each.progress in UNDER_WAY for _, each in parts_of(state, listed.key))
            if row.progress in UNDER_WAY and is_beside_other:  # a node does one thing at a time
                if campaign.is_rollout and (twin is None or twin.progress not in UNDER_WAY):
                    rollouts.end_window(ctx, campaign, state.nodes[listed.key])
                if RUN.on(state.nodes[alias]):
                    RUN.withdraw(ctx, state.nodes[alias])
                nodes.free(ctx, campaign, row, Progress.TO_DO)
            state.remove(row)
            if twin is None or row.progress in UNDER_WAY:
                state.put(replace(row, key=row_key(campaign.key, listed.key), node=listed.key, name=listed.name))
            move_on.keep(ctx, campaign, ctx.now)
