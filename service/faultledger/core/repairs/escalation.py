"""Gives up on a target that repairs do not mend, and calls a person to each that needs one."""

from faultledger.core.context import Context
from faultledger.core.demands import Demand, demands_on, grounds_of
from faultledger.core.quarantines import quarantine_target
from faultledger.core.repairs import ordering, requests
from faultledger.core.repairs.terms import Ladder, checks_of
from faultledger.core.rows import Node, Quarantine
from faultledger.model.decisions import EscalateDecision
from faultledger.model.levels import ISOLATE, MANUALLY_SEPARATE, PRE_SEPARATE
from faultledger.model.times import spell_span


def give_up(ctx: Context) -> None:
    """A stage before the standings, since it sets quarantines."""
    state = ctx.state
    ladder = state.policy.rule(Ladder)
    for key in sorted(ctx.touched):
        if (node := state.nodes.get(key)) is None:
            continue
        is_worn = False
        for target in node.targets.values():
            for quarantine in target.quarantines.values():
                if quarantine.lifted_by == "check" and not checks_of(state, key):
                    quarantine.lifted_by = None  # no check will come
            if target.carried_out:
                target.carried_out = [at for at in target.carried_out if ladder and not ctx.passed(at + ladder.within)]
                is_worn = is_worn or (ladder is not None and len(target.carried_out) >= ladder.repairs)
        if ladder and is_worn:
            _stop_repairing(ctx, node, ladder)


def _stop_repairing(ctx: Context, node: Node, ladder: Ladder) -> None:
    for repaired, demands in ordering.called_for(ctx.state, node, demands_on(ctx.state, node)).items():
        for demand in demands if repaired not in node.repairs else ():
            worn = (key for key in (demand.device, repaired) if key in node.targets)
            device = next((key for key in worn if len(node.targets[key].carried_out) >= ladder.repairs), None)
            if device is not None and Ladder.name not in node.targets[device].quarantines:
                done = f"{len(node.targets[device].carried_out)} repairs within {spell_span(ladder.within)}"
                reason = f"{demand.reason(ctx.state.policy)}, after {done}"
                level = MANUALLY_SEPARATE if demand.level.standing == ISOLATE else PRE_SEPARATE
                quarantine_target(
                    ctx, node, device, Ladder.name, reason, demand.origin.causes, level=level, codes=demand.codes
                )


def settle(ctx: Context, node: Node, demands: list[Demand]) -> None:
    """A node that the guard holds back is left for later: its tripping has called a person already."""
    needs: dict[str, list[Demand]] = {}
    if ctx.state.policy.rule(Ladder):
        for demand in demands:
            if isinstance(demand.origin, Quarantine) and demand.origin.needs_operator:
                needs.setdefault(demand.device, []).append(demand)
    for device in sorted(node.targets):
        target = node.targets[device]
        if target.escalation and device not in needs:
            fall = ctx.falls.get((node.key, device)) or ctx.general_fall
            requests.record(ctx, node, device, "escalate", target.escalation, "lifted", fall and fall.reason)
            target.escalation = None
        elif device in needs and target.escalation is None and node.waiting is None:
            decision = EscalateDecision(
                **ctx.next_header(),
                **grounds_of(ctx.state.policy, needs[device]),
                action="escalate",
                node=node.name,
                device=target.name,
                node_action=requests.node_action(node),
            )
            target.escalation = requests.issue(ctx, node, device, "escalate", decision, decision.codes)
