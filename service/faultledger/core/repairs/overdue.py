"""Nothing waits unseen: tells of a node with checks that is out, and that nothing is bringing back."""

from enum import StrEnum

from faultledger.core import quarantines
from faultledger.core.context import Context, first_and_latest
from faultledger.core.demands import Demand, demands_on
from faultledger.core.grounds import present_grounds
from faultledger.core.incidents.detection import bars_repair
from faultledger.core.repairs import answers, checks, ordering, requests
from faultledger.core.repairs.terms import Checks, bar, checks_of, is_occupied
from faultledger.core.rows import Episode, Memory, Node
from faultledger.core.state import State
from faultledger.core.timers import timer
from faultledger.model.decisions import OutageDecision
from faultledger.model.levels import CORDON, ISOLATE
from faultledger.model.names import WHOLE_NODE
from faultledger.model.times import spell_span

NAME = "overdue"


class Awaited(StrEnum):
    JOBS = "jobs"
    NOTHING = "nothing"


class Wait(Memory, kw_only=True):
    owner = NAME
    awaited: Awaited = Awaited.NOTHING
    since: int = 0


def settle(ctx: Context, node: Node, demands: list[Demand]) -> None:
    state = ctx.state
    if node.overdue and node.out_since is None:
        requests.record(ctx, node, WHOLE_NODE, NAME, node.overdue, "lifted")
        node.overdue = None
    terms = checks_of(state, node.key)
    is_watched = node.out_since is not None and node.overdue is None and not state.policy.shadow
    awaited = _awaited(state, node, demands) if terms and is_watched else None
    if terms is None or awaited is None:
        if node.memory and Wait.take(node):
            _look_again.cancel(node)
        return
    wait = Wait.of(node)
    if wait is None or wait.awaited != awaited:
        wait = Wait.on(node)
        wait.awaited, wait.since = awaited, ctx.now
    due = _due(terms, node, demands, wait)
    if not ctx.passed(due):
        _look_again.keep(ctx, node, due)
        return
    worst = max(node.targets, key=lambda device: (node.targets[device].standing, device))
    grounds, waited = present_grounds(state, node, worst, demands), spell_span(due - wait.since)
    what = (
        f"it has waited {waited} for jobs to leave"
        if awaited is Awaited.JOBS
        else f"for {waited}, nothing has been bringing it back"
    )
    decision = OutageDecision(
        **ctx.next_header(),
        action="overdue",
        node=node.name,
        node_action=requests.node_action(node),
        rule=NAME,
        reason=f"{what}: {grounds['reason']}",
        causes=first_and_latest(grounds["causes"]) or [ctx.position],
    )
    node.overdue = requests.issue(ctx, node, WHOLE_NODE, NAME, decision, grounds["codes"])


def waits_for_jobs(state: State, node: Node) -> bool:
    """Its next repair or check goes ahead once jobs have left it."""
    return node.out_since is not None and _awaited(state, node, demands_on(state, node)) is Awaited.JOBS


def _awaited(state: State, node: Node, demands: list[Demand]) -> Awaited | None:
    """None if a person knows of the node, or something with a deadline of its own is under way."""
    if bar(state, node, WHOLE_NODE) or any(target.escalation for target in node.targets.values()):
        return None
    if any(isinstance(demand.origin, Episode) and bars_repair(state, demand.origin) for demand in demands):
        return None
    to_do = [*ordering.called_for(state, node, demands)]
    if checks.only_awaits_check(node, demands) and not checks.Parked.of(node):
        to_do.append(WHOLE_NODE)
    if to_do:
        return Awaited.JOBS if any(is_occupied(state, node.key, device) for device in to_do) else None
    if answers.in_vain.is_set(node):
        return None
    lasting = [
        demand for demand in demands if demand.level.standing >= CORDON and not _lifts_itself(state, node, demand)
    ]
    return Awaited.NOTHING if lasting or checks.Parked.of(node) else None


def _lifts_itself(state: State, node: Node, demand: Demand) -> bool:
    origin = demand.origin
    if isinstance(origin, Episode):
        return not origin.open
    if origin.lifted_by == "check" or (origin.release_after is not None and demand.code is None):
        return True  # it waits for the faults that are open, which are judged on their own
    faults = state.active_on(node.key)
    return any(
        fault.quarantines.get(demand.rule) is origin and quarantines.lifting.due(fault, demand.rule) for fault in faults
    )


def _due(terms: Checks, node: Node, demands: list[Demand], wait: Wait) -> int:
    if wait.awaited is Awaited.JOBS:
        is_isolated = any(target.standing == ISOLATE for target in node.targets.values())
        return wait.since + (terms.overdue_after if is_isolated else terms.drain_within)
    # A `ttl` would bring it back, unless the fault is repeated for ever. So the wait starts when that should have.
    origins = [demand.origin for demand in demands if demand.level.standing >= CORDON]
    ends = [each.open_since + each.ttl if isinstance(each, Episode) and each.ttl is not None else 0 for each in origins]
    return max(wait.since, min(ends, default=0)) + terms.overdue_after


@timer("overdue", str)
def _look_again(ctx: Context, node: Node, _: str) -> None:
    ctx.touch(node.key)
