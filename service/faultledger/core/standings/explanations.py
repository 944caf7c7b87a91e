"""What holds a target at its standing: for a decision, and for whoever asks later."""

from msgspec import UNSET, UnsetType

from faultledger.core.fleet.demands import Demand, explain_demands
from faultledger.core.fleet.node_rows import HoldRow, Node, Target
from faultledger.core.fleet.policy import CHECKS
from faultledger.core.fleet.rows import first_and_latest
from faultledger.core.fleet.state import State
from faultledger.core.standings import guard, probation
from faultledger.model.decisions import Explanation
from faultledger.model.levels import CORDON

ROUTINE_CHECK = "routine_check"  # the rule that is named

_MOST_NAMED = 4


def is_held_back(node: Node, target: Target) -> bool:
    return node.waiting is not None and target.wanted > target.standing


def _of_hold(hold: HoldRow) -> str:
    return (hold.name if hold.window else f"hold '{hold.name}'") + (f": {hold.reason}" if hold.reason else "")


def explain_standing(
    state: State, node: Node, device: str, demands: list[Demand]
) -> tuple[Explanation, str | UnsetType | None]:
    """The chief cause, and its actor if that is a hold."""
    target = node.targets[device]
    standing, held_back = target.standing, is_held_back(node, target)
    level = target.wanted if held_back else standing
    behind = [each for each in demands if each.device == device and each.level.standing == level] if level else []
    holds = [hold for hold in target.holds.values() if hold.standing == standing] if target.holds else []
    if behind and not (held_back and (holds or standing >= CORDON)):
        why = explain_demands(state.policy, behind)
        if held_back:
            why["rule"] = guard.NAME
            why["reason"] += f", but {guard.bound_reached(state, node.key in state.inventory)}"
        return why, UNSET
    if holds:
        hold = max(holds, key=lambda hold: hold.position)
        causes = first_and_latest(hold.position for hold in holds)
        return Explanation(
            level=None, codes=[], rule="window" if hold.window else "hold", reason=_of_hold(hold), causes=causes
        ), hold.actor
    if (planned := target.planned) and standing == CORDON and not target.is_unchecked:
        return Explanation(
            level=None, codes=[], rule=planned.rule, reason=planned.reason, causes=[planned.position]
        ), UNSET
    rule, reason = "", ""
    if standing > target.automatic:
        rule, reason = CHECKS, "it awaits a check"
        if target.routine_check and not node.awaits_full_check:
            rule, reason = ROUTINE_CHECK, f"it awaits a routine check: {target.routine_check}"
    elif standing:
        rule, reason = probation.NAME, "it is on probation"
    return Explanation(level=None, codes=[], rule=rule, reason=reason, causes=[]), UNSET


def explain_now(state: State, node: Node, device: str, demands: list[Demand]) -> Explanation:
    """With the lesser causes too, so that nobody fixes the chief one and takes the target for healthy."""
    target = node.targets[device]
    why, _ = explain_standing(state, node, device, demands)
    least = min(target.standing, CORDON)
    bearing = [each for each in demands if each.device == device and each.level.standing >= least]
    bearing.sort(key=lambda each: -each.level.severity)
    worst_of_each: dict[int, Demand] = {}
    for each in bearing:
        worst_of_each.setdefault(id(each.origin), each)
    origins = list(worst_of_each.values())
    reasons = [each.reason(state.policy) for each in origins[: _MOST_NAMED + 1]]
    reasons += map(_of_hold, target.holds.values())
    others = [reason for reason in reasons if not why["reason"].startswith(reason)][:_MOST_NAMED]
    if others:
        more = len(origins) + len(target.holds) - 1 - len(others)
        why["reason"] += f"; also {'; '.join(others)}" + (f"; and {more} more" if more > 0 else "")
    why["codes"] = sorted({code for each in bearing for code in each.codes})
    return why
