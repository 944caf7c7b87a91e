"""Moves each campaign on: follows the nodes that are under way, starts the next, and announces its halt or its end."""

from faultledger.core.campaigns import nodes, pairs, rollouts, singles
from faultledger.core.campaigns.results import RUN
from faultledger.core.campaigns.rows import (
    UNDER_WAY,
    Campaign,
    Participant,
    Progress,
    count_of,
    participant,
    participants,
    record,
    set_progress,
)
from faultledger.core.campaigns.settings import NAME, settings_of
from faultledger.core.fleet.node_rows import InventoryRow, Node
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.timers import timer
from faultledger.core.scheduler.apply import awaits_apply
from faultledger.core.standings import guard
from faultledger.core.standings.guard_index import GuardIndex
from faultledger.model.decisions import CampaignFinishedDecision, CampaignHaltedDecision, RunTaskDecision
from faultledger.model.times import SECOND, spell_span

_SWEEP_LOOKS_EVERY = 300 * SECOND  # a job's end tells of no node that is in service
_NODES_A_SECOND = 1000  # moving on goes over all of a campaign's nodes, so a large one pauses for its answers to gather
_MOST_NAMED = 16


def wake(ctx: Context) -> None:
    """The last stage. It only sets the timer, since what follows changes standings."""
    state = ctx.state
    if not (campaigns := state.table(Campaign)):
        return
    changed = {row.campaign for key in ctx.touched for row in state.labelled(Participant, f"node {key}").values()}
    for key, campaign in sorted(campaigns.items()):
        has_room = not campaign.is_blocked and count_of(state, campaign, Progress.TO_DO) and _room(state, campaign)
        if (key in changed or has_room) and not move_on.is_set(campaign):
            pause = count_of(state, campaign, *Progress) // _NODES_A_SECOND * SECOND
            is_moving = ctx.firing and campaign.moved_at == ctx.now
            move_on.set(ctx, campaign, ctx.now if is_moving else campaign.moved_at + pause)


def _room(state: State, campaign: Campaign) -> int:
    """How many more nodes it may take. Faulty nodes come first, and never wait for a campaign's."""
    if not campaign.may_start:
        return 0
    most = campaign.max_out if campaign.has_first_back or not campaign.is_rollout else 1
    room = most - count_of(state, campaign, *UNDER_WAY)
    if (cap := guard.cap(state)) is not None:
        index = state.index(GuardIndex)
        in_campaigns = sum(count_of(state, each, *UNDER_WAY) for each in state.table(Campaign).values())
        in_campaigns += sum(len(each.freed) for each in state.table(Campaign).values() if each is not campaign)
        room = min(room, cap - index.all_out - len(index.waiting) - in_campaigns)
    return room if room > campaign.pairs else 0


@timer("move_campaign", str)
def move_on(ctx: Context, campaign: Campaign, _: str) -> None:
    state, campaign.moved_at = ctx.state, ctx.now
    for row in participants(state, campaign, *UNDER_WAY):
        _follow(ctx, campaign, row, state.nodes[row.node])
    for row in participants(state, campaign, Progress.FAILED) if campaign.is_rollout else ():
        if row.node in campaign.freed:
            rollouts.end_window(ctx, campaign, state.nodes[row.node])
    if campaign.pairs:
        pairs.give_verdicts(ctx, campaign)
    elif campaign.may_start and _has_nothing_to_do(state, campaign):
        singles.look_back(ctx, campaign)
    if not ctx.touched:  # or else the guard's count is not settled, and this runs again
        _start_more(ctx, campaign)
        nodes.return_freed(ctx, campaign)
    if not ctx.touched and (campaign.shadow or not state.policy.shadow):
        _conclude(ctx, campaign)


def _has_nothing_to_do(state: State, campaign: Campaign) -> bool:
    could_start = not campaign.is_blocked and count_of(state, campaign, Progress.TO_DO)
    return not (could_start or count_of(state, campaign, *UNDER_WAY))


def _follow(ctx: Context, campaign: Campaign, row: Participant, node: Node) -> None:
    state = ctx.state
    # Its partner may have been retired, or have turned out to be this very node.
    paired = (participant(state, campaign, key) for key in row.pair)
    together = list({each.key: each for each in paired if each and each.pair == row.pair}.values()) or [row]
    if row.progress is Progress.WORKING:
        if (task := RUN.on(node)) and task.shadow and campaign.is_ending:  # no answer will come
            RUN.withdraw(ctx, node)
            ctx.touch(node.key)
        elif not campaign.is_rollout and any(nodes.cannot_go_on(state, each.node) for each in together):
            _give_way(ctx, campaign, together)
        elif task:
            RUN.await_answer(ctx, node, task, settings_of(state).timeout)
        elif not any(RUN.on(state.nodes[each.node]) for each in together):  # it was dropped with shadow mode
            if campaign.is_rollout:
                rollouts.end_window(ctx, campaign, node)
            for each in together:
                nodes.free(ctx, campaign, each, Progress.TO_DO)
    elif row.progress is Progress.WAITING:
        is_whole = len(together) == 1 + campaign.pairs and all(each.progress is Progress.WAITING for each in together)
        # A node that has failed once has begun, so the campaign's end does not send it back on that failure.
        is_retest = row.failures and not (campaign.pairs or campaign.halted_because) and nodes.is_idle(state, row.node)
        may_run = is_whole and (campaign.may_start or is_retest)
        if not (may_run and all(nodes.is_free(state, campaign, each) for each in together)):
            nodes.free(ctx, campaign, row, Progress.TO_DO)
            if campaign.is_sweep and not nodes.is_idle(state, row.node):
                nodes.leave_alone.set(ctx, row, ctx.now + nodes.LEFT_ALONE_FOR)
        elif all(
            nodes.is_idle(state, each.node) and not awaits_apply(state, state.nodes[each.node]) for each in together
        ):
            _run(ctx, campaign, together)
    elif campaign.is_rollout:
        rollouts.follow(ctx, campaign, row, node)
    elif row.progress is Progress.CHECKING and (nodes.is_faulty(node) or not node.is_unchecked):
        nodes.free(ctx, campaign, row, Progress.UNTESTED)


def _give_way(ctx: Context, campaign: Campaign, together: list[Participant]) -> None:
    """To a hold, a power-down or a fault. The test may have brought a fault out, so it then comes again only once."""
    for row in together:
        if RUN.on(node := ctx.state.nodes[row.node]):
            RUN.withdraw(ctx, node)
        row.failures += nodes.is_faulty(node)
        nodes.free(ctx, campaign, row, Progress.FAILED if row.failures > 1 else Progress.TO_DO)


def _run(ctx: Context, campaign: Campaign, rows: list[Participant]) -> None:
    targets = [ctx.state.nodes[row.node] for row in rows]
    decision = RunTaskDecision(
        **ctx.next_header(),
        action="run_task",
        campaign=campaign.name,
        task=campaign.task,
        nodes=[node.name for node in targets],
        rule=NAME,
        reason=f"the {'rollout' if campaign.is_rollout else 'test'} '{campaign.name}' runs {campaign.task}"
        + " once more" * bool(rows[0].failures),
        causes=[campaign.position],
    )
    task = RUN.open(ctx, targets, decision, codes=[campaign.code])
    for row, node in zip(rows, targets, strict=True):
        set_progress(ctx, row, Progress.WORKING)
        RUN.await_answer(ctx, node, task, settings_of(ctx.state).timeout)
        if campaign.is_rollout:
            rollouts.begin(ctx, campaign, node)


def _start_more(ctx: Context, campaign: Campaign) -> None:
    room = _room(ctx.state, campaign)
    chosen = (pairs.choose if campaign.pairs else singles.choose)(ctx.state, campaign, room) if room else []
    for together in chosen:
        for row in together:
            row.pair = [each.node for each in together] if campaign.pairs else []
            nodes.cordon(ctx, campaign, row)
    campaign.is_blocked = bool(_room(ctx.state, campaign))
    if campaign.is_blocked and campaign.is_sweep:
        _look_again.keep(ctx, campaign, _look_again.due(campaign) or ctx.now + _SWEEP_LOOKS_EVERY)


@timer("look_for_idle_nodes", str)
def _look_again(ctx: Context, campaign: Campaign, _: str) -> None:
    move_on.keep(ctx, campaign, ctx.now)


def _is_through(state: State, campaign: Campaign) -> bool:
    return pairs.is_complete(state, campaign) if campaign.pairs else not count_of(state, campaign, Progress.TO_DO)


def _conclude(ctx: Context, campaign: Campaign) -> None:
    state = ctx.state
    is_under_way = count_of(state, campaign, *UNDER_WAY)
    if not is_under_way and (campaign.is_ending or (campaign.halted_because is None and _is_through(state, campaign))):
        _finish(ctx, campaign)
    elif campaign.halted_because and not (campaign.is_halt_announced or campaign.is_ending):
        campaign.is_halt_announced = True
        campaign.halts.append(campaign.halted_because)
        record(ctx, campaign)
        decision = CampaignHaltedDecision(
            **ctx.next_header(),
            action="campaign_halted",
            campaign=campaign.name,
            nodes=[state.node_name(key, key) for key in campaign.streak[:_MOST_NAMED]],
            rule=NAME,
            reason=f"{campaign.halted_because}. No further node starts until the campaign is resumed or ended",
            causes=[campaign.position],
        )
        ctx.issue(decision)
    elif is_under_way or campaign.halted_because or campaign.is_sweep:
        _stuck.cancel(campaign)
    elif _stuck.due(campaign) is None:
        _stuck.set(ctx, campaign, ctx.now + settings_of(state).start_within)


@timer("campaign_stuck", str)
def _stuck(ctx: Context, campaign: Campaign, _: str) -> None:
    """A test leaves such nodes untested. A rollout that left them out would leave a mixed fleet, unseen."""
    waited, left = spell_span(settings_of(ctx.state).start_within), participants(ctx.state, campaign, Progress.TO_DO)
    if campaign.is_rollout and left and not count_of(ctx.state, campaign, *UNDER_WAY):
        campaign.streak = [row.node for row in left[:_MOST_NAMED]]
        why = _spell_unavailable(ctx.state, campaign, left) or "the guard's cap is reached"
        campaign.halted_because = f"for {waited} none of its last {len(left)} nodes could start: {why}"
    elif not count_of(ctx.state, campaign, *UNDER_WAY):
        campaign.is_ending = True
    move_on.keep(ctx, campaign, ctx.now)


def _spell_unavailable(state: State, campaign: Campaign, rows: list[Participant]) -> str:
    return ", ".join(f"{len(names)} {why}" for why, names in nodes.unavailable(state, campaign, rows).items())


def lacks_room(state: State, campaign: Campaign) -> bool:
    """The guard's cap leaves it no place, and none of its own nodes will free one."""
    return campaign.may_start and not (count_of(state, campaign, *UNDER_WAY) or _room(state, campaign))


def still_to_do(state: State, campaign: Campaign) -> list[Participant]:
    return [row for row in participants(state, campaign, Progress.TO_DO) if not is_passed(campaign, row)]


def is_passed(campaign: Campaign, row: Participant) -> bool:
    return row.progress is Progress.PASSED or (campaign.pairs and row.progress is Progress.TO_DO and not row.is_wanted)


def domain_names(state: State, campaign: Campaign) -> list[str]:
    members = {key: state.labelled(InventoryRow, key) for key in sorted(campaign.domains)}
    return [rows[min(rows)].domain_names[key] if rows else key for key, rows in members.items()]


def _finish(ctx: Context, campaign: Campaign) -> None:
    rows = participants(ctx.state, campaign, *Progress)
    failed = [row.name for row in rows if row.progress is Progress.FAILED]
    untested = [row.name for row in rows if row.progress is not Progress.FAILED and not is_passed(campaign, row)]
    left_out = "were left out" if campaign.is_rollout else "are untested"
    if why := _spell_unavailable(ctx.state, campaign, still_to_do(ctx.state, campaign)):
        left_out += f" ({why})"
    decision = CampaignFinishedDecision(
        **ctx.next_header(),
        action="campaign_finished",
        campaign=campaign.name,
        failed=failed,
        domains=domain_names(ctx.state, campaign),
        untested=untested,
        rule=NAME,
        reason=f"of {len(rows)} nodes, {len(failed)} failed {campaign.task} and {len(untested)} {left_out}",
        causes=[campaign.position],
    )
    ctx.issue(decision)
    recorded = record(ctx, campaign)
    recorded.finished_at, recorded.domains = ctx.now, decision.domains
    recorded.failed, recorded.untested = failed, untested
    for row in (*rows, campaign):
        ctx.state.remove(row)
