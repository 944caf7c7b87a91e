"""Gives up on a target that repairs do not fix, and calls a person to each that needs one."""

from faultledger.core.fleet.demands import Demand, demands_on, explain_demands
from faultledger.core.fleet.fault_rows import Quarantine
from faultledger.core.fleet.node_rows import ESCALATIONS, REPAIRS, Node, Result
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.quarantines import quarantine_target
from faultledger.core.kernel.tasks import TaskKind
from faultledger.core.repairs import ordering
from faultledger.core.repairs.settings import LADDER, LadderSettings
from faultledger.model.decisions import EscalateDecision
from faultledger.model.levels import ISOLATE, MANUALLY_SEPARATE, PRE_SEPARATE
from faultledger.model.times import spell_span

ESCALATION = TaskKind(ESCALATIONS)


def give_up(ctx: Context) -> None:
    """A stage before the standings, since it sets quarantines."""
    state = ctx.state
    ladder = LADDER.of(state)
    for key in sorted(ctx.touched):
        if (node := state.nodes.get(key)) is None:
            continue
        is_at_limit = False
        for target in node.targets.values():
            for quarantine in target.quarantines.values():
                if quarantine.lifted_by == "check" and not state.has_checks(key):
                    quarantine.lifted_by = None  # no check will come
            if target.carried_out:
                target.carried_out = [at for at in target.carried_out if ladder and not ctx.passed(at + ladder.within)]
                is_at_limit = is_at_limit or (ladder is not None and len(target.carried_out) >= ladder.repairs)
        if ladder and is_at_limit:
            _stop_repairing(ctx, node, ladder)


def _stop_repairing(ctx: Context, node: Node, ladder: LadderSettings) -> None:
    for repaired, demands in ordering.called_for(ctx.state, node, demands_on(ctx.state, node)).items():
        for demand in () if repaired in node.tasks_of(REPAIRS) else (each for each in demands if not each.is_planned):
            keys = (key for key in (demand.device, repaired) if key in node.targets)
            device = next((key for key in keys if len(node.targets[key].carried_out) >= ladder.repairs), None)
            if device is not None and LADDER.key not in node.targets[device].quarantines:
                done = f"{len(node.targets[device].carried_out)} repairs within {spell_span(ladder.within)}"
                reason = f"{demand.reason(ctx.state.policy)}, but {done} did not help, so it needs a person"
                level = MANUALLY_SEPARATE if demand.level.standing == ISOLATE else PRE_SEPARATE
                quarantine_target(
                    ctx, node, device, LADDER.key, reason, demand.origin.causes, level=level, codes=demand.codes
                )


def settle(ctx: Context, node: Node, demands: list[Demand]) -> None:
    """A node that the guard holds back is left for later: its tripping has called a person already."""
    needs: dict[str, list[Demand]] = {}
    if LADDER.of(ctx.state):
        for demand in demands:
            if isinstance(demand.origin, Quarantine) and demand.origin.needs_operator:
                needs.setdefault(demand.device, []).append(demand)
    for device in sorted({*needs, *ESCALATION.all_on(node)}) if needs or node.tasks else ():
        is_escalated = ESCALATION.on(node, device) is not None
        if is_escalated and device not in needs:
            reason = ctx.return_reasons.get((node.key, device)) or ctx.general_reason
            ESCALATION.end(ctx, node, device, Result(outcome="lifted", message=reason and reason.text))
        elif device in needs and not is_escalated and node.waiting is None:
            decision = EscalateDecision(
                **ctx.next_header(),
                **explain_demands(ctx.state.policy, needs[device]),
                action="escalate",
                node=node.name,
                device=node.targets[device].name,
                node_action=node.node_action,
            )
            ESCALATION.open(ctx, [node], decision, device, decision.codes)
