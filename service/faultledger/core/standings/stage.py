"""From what is called for to each target's standing, and a decision for each change.

A target has three standings. `wanted` is the worst that its faults and quarantines call for. `automatic` is that,
held down by the guard and kept up by probation. `standing` adds the holds and the wait for a check, and is published.
"""

from msgspec import UNSET

from faultledger.core.fleet.demands import Demand, demands_on
from faultledger.core.fleet.fault_rows import Episode
from faultledger.core.fleet.node_rows import CurrentExplanation, Node, Target
from faultledger.core.fleet.policy import CHECKS
from faultledger.core.fleet.rows import MAX_CAUSES, first_and_latest
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.standings import guard, outages, probation, published
from faultledger.core.standings.explanations import explain_now, explain_standing, is_held_back
from faultledger.model.decisions import StandingDecision
from faultledger.model.levels import CORDON, DEGRADE, ISOLATE, STANDINGS
from faultledger.model.names import NODE_SILENT, WHOLE_NODE, name_key

_Change = tuple[Node, str, Target, int, list[Demand]]

_NO_LONGER_CALLED_FOR = ReturnReason("level", "no fault or hold calls for it any more")


def settle(ctx: Context) -> None:
    """Settles the touched nodes and any that the guard now lets through, and leaves them in `ctx.settled`."""
    state = ctx.state
    settled: dict[str, tuple[Node, list[Demand]]] = {}
    newcomers, guarded = [], []
    is_unguarded = guard.GUARD.of(state) is None
    for key in sorted(ctx.touched):
        if key in state.scheduler and outages.is_down(state, key):
            ctx.target(key, WHOLE_NODE, key, None)
        if node := state.nodes.get(key):
            demands = demands_on(state, node)
            settled[key] = node, demands
            if not _take_demands(node, demands) or node.out or is_unguarded:
                node.waiting = None
                _grant(ctx, node, demands, ISOLATE)
            else:
                guarded.append(node)
                state.file_node(node)
                if node.waiting is None:
                    newcomers.append(node)
    # Only now, when those that come back have made room.
    admitted, returned = guard.admit(ctx, newcomers)
    for node in (*admitted, *returned):
        if node.key not in settled:
            settled[node.key] = node, demands_on(state, node)
    for node in returned:
        for device, target in node.targets.items():
            target.automatic, target.unchecked_fault = min(target.automatic, DEGRADE), False
            probation.cancel(node, device, target)
    for node in admitted:
        if node.out:
            _grant(ctx, *settled[node.key], ISOLATE)
    for node in (*guarded, *returned):
        if not node.out:
            _grant(ctx, *settled[node.key], DEGRADE)
    ctx.settled = [settled[key] for key in sorted(settled)]
    _decide(ctx, ctx.settled)


def _take_demands(node: Node, demands: list[Demand]) -> bool:
    """Sets each target's `wanted`, and says whether that would put the node out."""
    targets = node.targets
    for target in targets.values():
        target.wanted = 0
    causes = set()
    for demand in demands:
        standing, target = demand.level.standing, targets[demand.device]
        if standing > target.wanted:
            target.wanted = standing
        if standing >= CORDON:
            causes.add(demand.code.lower() if demand.code and isinstance(demand.origin, Episode) else demand.rule)
    node.out_for = sorted(causes.union(node.out_for) if node.out else causes)[:MAX_CAUSES]
    return bool(causes)


def _grant(ctx: Context, node: Node, demands: list[Demand], ceiling: int) -> None:
    has_checks, out = ctx.state.has_checks(node.key), False
    for device, target in node.targets.items():
        standing = target.wanted if target.wanted < ceiling else ceiling
        is_due = standing != target.automatic or target.memory
        if is_due and not probation.keeps_standing(ctx, node, device, target, standing):
            target.automatic = standing
        target.unchecked_hold = has_checks and (target.unchecked_hold or bool(target.holds))
        target.unchecked_fault = has_checks and (
            target.unchecked_fault or (standing >= CORDON and _has_own_fault(device, demands))
        )
        if not has_checks:
            target.routine_check = None
        out = out or target.automatic >= CORDON or target.unchecked_fault
    node.out = out
    if not out and node.waiting is None:
        node.out_for = []
    ctx.state.file_node(node)


def _has_own_fault(device: str, demands: list[Demand]) -> bool:
    """Being silent is none, and nor is a failed check: whatever called for that check still does."""
    out_for = (demand for demand in demands if demand.device == device and demand.level.standing >= CORDON)
    return any(name_key(demand.code or "") != NODE_SILENT and demand.rule != CHECKS for demand in out_for)


def clear_target(node: Node, device: str, *, unchecked: bool) -> None:
    """Clears what automation holds against the target itself. Unless `unchecked`, one that was out awaits a check."""
    target = node.targets[device]
    if unchecked:
        target.unchecked_fault, target.unchecked_hold, target.routine_check = False, False, None
    elif target.automatic >= CORDON:
        target.unchecked_fault = True
    target.quarantines, target.automatic, target.carried_out = {}, 0, []
    probation.cancel(node, device, target)


def due_standing(target: Target) -> int:
    least = CORDON if target.unchecked_fault or target.unchecked_hold or target.routine_check or target.planned else 0
    if not target.holds:
        return target.automatic if target.automatic > least else least
    return max(least, target.automatic, *(hold.standing for hold in target.holds.values()))


def _decide(ctx: Context, nodes: list[tuple[Node, list[Demand]]]) -> None:
    milder: list[_Change] = []
    worse: list[_Change] = []
    for node, demands in nodes:
        ctx.state.save(node)
        for device in sorted(node.targets):
            target = node.targets[device]
            standing = due_standing(target)
            if standing != target.standing:
                (worse if standing > target.standing else milder).append((node, device, target, standing, demands))
    for change in milder + worse:
        _issue(ctx, *change)
    for node, demands in nodes:
        _keep_explanations(ctx, node, demands)


def _keep_explanations(ctx: Context, node: Node, demands: list[Demand]) -> None:
    is_out = False
    by_device: dict[str, list[Demand]] = {}
    for demand in () if ctx.is_dry_run else demands:
        by_device.setdefault(demand.device, []).append(demand)
    for device, target in node.targets.items():
        is_out = is_out or target.standing >= CORDON
        target.present = None
        if ctx.is_dry_run:
            continue
        if target.standing and (
            len(demands) != 1 or target.since != ctx.now or ctx.return_reasons or ctx.general_reason
        ):
            now = explain_now(ctx.state, node, device, by_device.get(device, []))
            target.present = CurrentExplanation(
                level=now["level"], codes=now["codes"], rule=now["rule"], reason=now["reason"]
            )
    if not is_out:
        node.out_since, node.rebooted = None, False
    elif node.out_since is None:
        node.out_since = ctx.now


def _issue(ctx: Context, node: Node, device: str, target: Target, standing: int, demands: list[Demand]) -> None:
    previous, target.standing = target.standing, standing
    worst = standing if len(node.targets) == 1 else max([other.standing for other in node.targets.values()])
    why, actor = explain_standing(ctx.state, node, device, demands)
    reason = _NO_LONGER_CALLED_FOR
    if standing < previous:
        reason = ctx.return_reasons.get((node.key, device)) or ctx.general_reason or reason
        why["causes"] = first_and_latest([*why["causes"], *reason.causes])
        why["reason"] = f"{reason.text}; {why['reason']}" if standing else reason.text
        why["rule"] = why["rule"] or reason.rule
        actor = reason.actor or actor
    why["causes"] = why["causes"] or [ctx.position]
    decision = StandingDecision(
        **ctx.next_header(),
        **why,
        action=STANDINGS[standing],
        node=node.name,
        device=target.name,
        node_action=STANDINGS[worst],
        previous=STANDINGS[previous],
        wanted=STANDINGS[target.wanted] if is_held_back(node, target) else UNSET,
        actor=actor,
    )
    ctx.issue(decision, node.key)
    target.seq, target.since = decision.seq, ctx.now
    published.standing_changed(ctx.state, node, device, previous, decision.seq)
    if decision.shadow:
        return
    if worst >= CORDON:
        outages.went_out(ctx, node, decision)
    elif node.outage and not node.outage.only_down and all(due_standing(t) < CORDON for t in node.targets.values()):
        outages.came_back(ctx, node, decision, reason.actor or reason.rule)


def forget_idle(ctx: Context) -> None:
    """The last stage. Forgets the targets, and then the nodes, of which nothing is left to know."""
    for node, _ in ctx.settled:
        with_faults = ctx.state.faults.get(node.key, ())
        for device, target in list(node.targets.items()):
            if device in with_faults or target.standing:
                continue
            if device == WHOLE_NODE and (node.outage or outages.is_down(ctx.state, node.key)):
                continue
            if any(device in tasks for tasks in node.tasks.values()):
                continue
            if not (published.live_standing(node, device) or target.quarantines or target.carried_out):
                del node.targets[device]
        if not node.targets:
            ctx.state.remove(node)
