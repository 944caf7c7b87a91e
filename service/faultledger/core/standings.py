"""From what is called for to each target's standing, and a decision for each change.

A target has three standings. `wanted` is the worst that its faults and quarantines call for. `automatic` is that,
held down by the guard and kept up by rules such as probation. `standing` adds the holds, and is what is published.
"""

from typing import Any

from msgspec import UNSET, UnsetType

from faultledger.core import shadow
from faultledger.core.context import Context, FallReason, first_and_latest
from faultledger.core.demands import Demand, demands_on, grounds_of
from faultledger.core.rows import Node, Outage, Target
from faultledger.core.rules import guard, probation
from faultledger.model.decisions import Grounds, StandingDecision
from faultledger.model.levels import CORDON, DEGRADE, ISOLATE, STANDINGS
from faultledger.model.output import OutageRecord

_Change = tuple[Node, str, Target, int, list[Demand]]

_NO_LONGER_CALLED_FOR = FallReason("level", "nothing calls for more")


def settle(ctx: Context) -> None:
    """Settles the touched nodes and any that the guard now lets through, and leaves them in `ctx.settled`."""
    state = ctx.state
    settled: dict[str, tuple[Node, list[Demand]]] = {}
    newcomers, barred = [], []
    is_unguarded = guard.NAME not in state.policy.rules
    for key in sorted(ctx.touched):
        if node := state.nodes.get(key):
            demands = demands_on(state, node)
            settled[key] = node, demands
            if not _take_demands(ctx, node, demands) or node.out or is_unguarded:
                node.waiting = None
                _grant(ctx, node, ISOLATE)
            else:
                barred.append(node)
                state.file_node(node)
                if node.waiting is None:
                    newcomers.append(node)
    # Only now, when those that come back have made room.
    for node in guard.admit(ctx, newcomers):
        _grant(ctx, node, ISOLATE)
        if node.key not in settled:
            settled[node.key] = node, demands_on(state, node)
    for node in barred:
        if not node.out:
            _grant(ctx, node, DEGRADE)
    ctx.settled = [settled[key] for key in sorted(settled)]
    _decide(ctx, ctx.settled)


def _take_demands(ctx: Context, node: Node, demands: list[Demand]) -> bool:
    """Notes what each target is called to, and says whether that would put the node out."""
    state, targets = ctx.state, node.targets
    node.unlisted = False
    if node.key not in state.inventory and node.key in state.active:
        for fault in state.active[node.key].values():
            node.unlisted = node.unlisted or (fault.episode is not None and fault.episode.open)
    for target in targets.values():
        target.wanted = 0
    worst = 0
    for demand in demands:
        standing, target = demand.level.standing, targets[demand.device]
        if standing > target.wanted:
            target.wanted = standing
            worst = max(worst, standing)
    return worst >= CORDON


def _grant(ctx: Context, node: Node, ceiling: int) -> None:
    out = False
    for device, target in node.targets.items():
        standing = target.wanted if target.wanted < ceiling else ceiling
        if standing != target.automatic or target.memory:
            # Every rule is asked, since their waits run together.
            answers = [rule.keeps_standing(ctx, node, device, target, standing) for rule in ctx.state.policy.keepers]
            if not any(answers):
                target.automatic = standing
        out = out or target.automatic >= CORDON
    node.out = out
    ctx.state.file_node(node)


def reset(ctx: Context, node: Node, device: str) -> None:
    """Clears what automation holds against the target itself, with no wait."""
    target = node.targets[device]
    target.quarantines, target.automatic = {}, 0
    for rule in ctx.state.policy.rules.values():
        rule.standing_reset(node, device, target)


def due_standing(target: Target) -> int:
    if not target.holds:
        return target.automatic
    return max(target.automatic, *(hold.standing for hold in target.holds.values()))


def _decide(ctx: Context, nodes: list[tuple[Node, list[Demand]]]) -> None:
    falling: list[_Change] = []
    rising: list[_Change] = []
    for node, demands in nodes:
        ctx.state.save(node)
        for device in sorted(node.targets):
            target = node.targets[device]
            standing = due_standing(target)
            if standing != target.standing:
                (rising if standing > target.standing else falling).append((node, device, target, standing, demands))
    for change in falling + rising:
        _issue(ctx, *change)


def _issue(ctx: Context, node: Node, device: str, target: Target, standing: int, demands: list[Demand]) -> None:
    previous, target.standing = target.standing, standing
    worst = standing if len(node.targets) == 1 else max([other.standing for other in node.targets.values()])
    is_held_back = node.waiting is not None and target.wanted > standing
    grounds, actor = _grounds(ctx, device, target, demands, is_held_back)
    fall = _NO_LONGER_CALLED_FOR
    if standing < previous:
        fall = ctx.falls.get((node.key, device)) or ctx.general_fall or fall
        grounds["causes"] = first_and_latest([*grounds["causes"], *fall.causes])
        grounds["reason"] = f"{fall.reason}; {grounds['reason']}" if standing else fall.reason
        grounds["rule"] = grounds["rule"] or fall.rule
        actor = fall.actor or actor
    grounds["causes"] = grounds["causes"] or [ctx.position]
    decision = StandingDecision(
        **ctx.next_header(),
        **grounds,
        action=STANDINGS[standing],
        node=node.name,
        device=target.name,
        node_action=STANDINGS[worst],
        previous=STANDINGS[previous],
        wanted=STANDINGS[target.wanted] if is_held_back else UNSET,
        actor=actor,
    )
    ctx.issue(decision, node.key)
    target.seq, target.since, target.reason = decision.seq, ctx.now, decision.reason
    shadow.standing_changed(ctx.state, node, device, previous, decision.seq)
    if not decision.shadow:
        _track_outage(ctx, node, worst, decision, fall)


def _grounds(
    ctx: Context, device: str, target: Target, demands: list[Demand], is_held_back: bool
) -> tuple[Grounds, str | UnsetType | None]:
    """What holds the target at its standing, and the actor if that is a hold."""
    standing = target.standing
    level = target.wanted if is_held_back else standing
    behind = [each for each in demands if each.device == device and each.level.standing == level] if level else []
    holds = [hold for hold in target.holds.values() if hold.standing == standing] if target.holds else []
    if behind and not (is_held_back and holds):
        grounds = grounds_of(ctx.state.policy, behind)
        if is_held_back:
            grounds["rule"] = guard.NAME
            grounds["reason"] += f", but {guard.bound_reached(ctx.state)}"
        return grounds, UNSET
    if holds:
        hold = max(holds, key=lambda hold: hold.position)
        reason = f"hold '{hold.name}'" + (f": {hold.reason}" if hold.reason else "")
        causes = first_and_latest(hold.position for hold in holds)
        return Grounds(level=None, codes=[], rule="hold", reason=reason, causes=causes), hold.actor
    rule, reason = (probation.NAME, "it is on probation") if standing else ("", "")
    return Grounds(level=None, codes=[], rule=rule, reason=reason, causes=[]), UNSET


def _track_outage(ctx: Context, node: Node, worst: int, decision: StandingDecision, fall: FallReason) -> None:
    if node.outage is None and worst >= CORDON:
        node.outage = Outage(seq=decision.seq, since=ctx.now, reason=decision.reason)
        _record_outage(ctx, node, node.outage)
    elif node.outage and worst < CORDON and all(due_standing(target) < CORDON for target in node.targets.values()):
        ending = {"ended_at": ctx.now, "ended_seq": decision.seq, "ended_by": fall.actor or fall.rule}
        _record_outage(ctx, node, node.outage, **ending)
        node.outage = None


def _record_outage(ctx: Context, node: Node, outage: Outage, **ending: Any) -> None:
    if ctx.keep_audit:
        ctx.outage_records[outage.seq] = OutageRecord(
            started_seq=outage.seq,
            node_key=node.key,
            node=node.name,
            started_at=outage.since,
            reason=outage.reason,
            **ending,
        )


def forget_idle(ctx: Context) -> None:
    """The last stage. Forgets the targets, and then the nodes, of which nothing is left to know."""
    for node, _ in ctx.settled:
        with_faults = ctx.state.faults.get(node.key, ())
        if len(with_faults) == len(node.targets) > 0:
            continue
        for device, target in list(node.targets.items()):
            has_repair = device in node.repairs or device in shadow.withdrawn_repairs(node)
            has_standing = target.standing or shadow.live_standing(node, device)
            if not (device in with_faults or has_repair or has_standing or target.quarantines):
                del node.targets[device]
        if not node.targets:
            ctx.state.remove(node)
