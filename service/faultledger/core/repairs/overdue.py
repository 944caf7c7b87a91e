"""Nothing waits unseen: tells of a node that is out or down, and that nothing is bringing back."""

from enum import StrEnum

from faultledger.core.fleet.demands import Demand, demands_on
from faultledger.core.fleet.fault_rows import Episode
from faultledger.core.fleet.node_rows import ESCALATIONS, REPAIRS, Node, Result
from faultledger.core.fleet.rows import Memory, first_and_latest
from faultledger.core.fleet.state import State
from faultledger.core.incidents.detection import bars_repair
from faultledger.core.kernel import quarantines
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.tasks import TaskKind
from faultledger.core.kernel.timers import timer
from faultledger.core.repairs import answers, checks, ordering, power_cycles
from faultledger.core.repairs.settings import CHECK_SETTINGS, CheckSettings
from faultledger.core.repairs.trust import Parked
from faultledger.core.scheduler.apply import awaits_apply
from faultledger.core.scheduler.occupancy import is_occupied
from faultledger.core.standings import outages
from faultledger.core.standings.explanations import explain_now
from faultledger.model.decisions import OutageDecision
from faultledger.model.levels import CORDON, ISOLATE
from faultledger.model.names import WHOLE_NODE
from faultledger.model.times import spell_span

NAME = "overdue"
OVERDUE = TaskKind(NAME, follows_alias=False)


class Awaited(StrEnum):
    JOBS = "jobs"
    JOBS_NO_HURRY = "routine"
    APPLY = "apply"
    DRAIN = "drain"
    EXECUTOR = "executor"
    TIMER = "timer"  # a repair or a check with a deadline, or a quarantine that lifts itself
    NOTHING = "nothing"


_WORDS = {
    Awaited.JOBS: "it has waited {} for jobs to leave",
    Awaited.JOBS_NO_HURRY: "it has waited {} for jobs to leave",
    Awaited.APPLY: "it has waited {} for `apply` to take it out of the scheduler",
    Awaited.DRAIN: "for {}, someone's drain in the scheduler has barred its repair and its check",
    Awaited.EXECUTOR: "for {}, nothing has taken its repair on",
    Awaited.NOTHING: "for {}, nothing has been bringing it back",
}


class OverdueWait(Memory, kw_only=True):
    owner = NAME
    awaited: Awaited = Awaited.NOTHING
    since: int = 0
    watched_since: int = 0  # for whatever it waited


def settle(ctx: Context, node: Node, demands: list[Demand]) -> None:
    state = ctx.state
    is_out = node.out_since is not None or node.outage is not None
    is_overdue = NAME in node.tasks
    if is_overdue and not is_out:
        OVERDUE.end(ctx, node, WHOLE_NODE, Result(outcome="lifted"))
    settings = CHECK_SETTINGS.of(state) if is_out and not (is_overdue or state.policy.shadow) else None
    awaited = _awaited(state, node, demands) if settings else None
    if settings is None or awaited is None:
        if node.memory and OverdueWait.take(node):
            _look_again.cancel(node)
        return
    if (wait := OverdueWait.of(node)) is None:
        wait = node.memory[NAME] = OverdueWait(awaited=awaited, since=ctx.now, watched_since=ctx.now)
    if wait.awaited is Awaited.JOBS_NO_HURRY:
        wait.watched_since = ctx.now
    if wait.awaited is not awaited:
        wait.awaited, wait.since = awaited, ctx.now
    began = node.outage.since if node.outage else node.out_since or 0
    own_due, due = _due(settings, node, demands, wait), _last_due(settings, began, wait)
    if due is None or (own_due is not None and own_due < due):
        due = own_due or 0
    if not ctx.passed(due):
        _look_again.keep(ctx, node, due)
    elif due == own_due:
        _issue(ctx, node, demands, _WORDS[awaited].format(spell_span(due - wait.since)))
    else:
        _issue(ctx, node, demands, f"it has been out of service for {spell_span(due - began)}")


def _issue(ctx: Context, node: Node, demands: list[Demand], what: str) -> None:
    state = ctx.state
    worst = max(node.targets, key=lambda device: (node.targets[device].standing, device))
    why = explain_now(state, node, worst, demands)
    if node.out_since is None:
        why["reason"], why["codes"] = outages.down_reason(state, node.key), []
        why["causes"] = [state.scheduler[node.key].position]
    decision = OutageDecision(
        **ctx.next_header(),
        action="overdue",
        node=node.name,
        node_action=node.node_action,
        rule=NAME,
        reason=f"{what}: {why['reason']}",
        causes=first_and_latest(why["causes"]) or [ctx.position],
    )
    OVERDUE.open(ctx, [node], decision, codes=why["codes"])


def awaited_now(state: State, node: Node) -> Awaited | None:
    return _awaited(state, node, demands_on(state, node))


def waits_for_jobs(state: State, node: Node) -> bool:
    """Its next repair or check goes ahead once jobs have left it, or are known to have."""
    awaited = None if node.out_since is None else awaited_now(state, node)
    return awaited in (Awaited.JOBS, Awaited.JOBS_NO_HURRY, Awaited.APPLY)


def _awaited(state: State, node: Node, demands: list[Demand]) -> Awaited | None:
    """None if a person knows of the node, or has it out on purpose."""
    has_fault = False
    for target in node.targets.values():
        if target.holds or ESCALATIONS in node.tasks:
            return None
        has_fault = has_fault or target.unchecked_fault or target.wanted >= CORDON
    for fault in state.active.get(node.key, {}).values():
        if fault.episode and bars_repair(state, fault.episode):
            return None
    if (said := state.scheduler.get(node.key)) and (said.drained or (said.off and not has_fault)):
        return Awaited.DRAIN if has_fault else None
    if node.out_since is None:
        return Awaited.NOTHING
    if power_cycles.NAME in node.tasks:
        return Awaited.TIMER
    # A single demand's repair, once it is ordered, is all that is called for. That is every node of a storm.
    if repairs := (len(demands) == 1 and node.tasks.get(REPAIRS)) or ordering.called_for(state, node, demands):
        for device in repairs:
            if is_occupied(state, node.key, device):
                return Awaited.APPLY if awaits_apply(state, node) else _for_jobs(state, node)
        return Awaited.TIMER if answers.REPAIR.has_deadline(node) else Awaited.EXECUTOR
    if node.planned and not (has_fault or node.is_unchecked):  # the work itself has a deadline
        return Awaited.APPLY if awaits_apply(state, node) else Awaited.JOBS_NO_HURRY
    if Parked.of(node):
        return Awaited.NOTHING
    if checks.only_awaits_check(node, demands):
        if awaits_apply(state, node):
            return Awaited.APPLY
        is_routine = not (has_fault or node.awaits_full_check or (said and said.down))
        for_jobs = Awaited.JOBS_NO_HURRY if is_routine else _for_jobs(state, node)
        return for_jobs if checks.waits_for_jobs(state, node) else Awaited.TIMER
    lasts = any(demand.level.standing >= CORDON and not _lifts_itself(state, node, demand) for demand in demands)
    return Awaited.NOTHING if lasts and not answers.in_vain.is_set(node) else Awaited.TIMER


def _for_jobs(state: State, node: Node) -> Awaited:
    """A runner keeps a faulty node on standby only if it runs the batch script, which Slurm frees with the job."""
    keeping = [state.jobs[key].settings.runner for key in state.standby_for(node.key)]
    return Awaited.JOBS_NO_HURRY if keeping and all(keeping) and node.key not in state.pods else Awaited.JOBS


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


def _last_due(settings: CheckSettings, began: int, wait: OverdueWait) -> int | None:
    """However often what it waits for changes. After a hold or a long drain, it has time for one check."""
    if wait.awaited is Awaited.JOBS_NO_HURRY:
        return None
    return max(began + settings.drain_within, wait.watched_since + settings.timeout) + settings.overdue_after


def _due(settings: CheckSettings, node: Node, demands: list[Demand], wait: OverdueWait) -> int | None:
    match wait.awaited:
        case Awaited.TIMER:
            return None
        case Awaited.JOBS_NO_HURRY:
            return wait.since + settings.routine_within
        case Awaited.JOBS if any(target.standing == ISOLATE for target in node.targets.values()):
            return wait.since + settings.overdue_after
        case Awaited.JOBS | Awaited.DRAIN:
            return wait.since + settings.drain_within
        case Awaited.APPLY | Awaited.EXECUTOR:
            return wait.since + settings.overdue_after
    # A `ttl` would bring it back, unless the fault is repeated for ever. So the wait starts when that should have.
    origins = [demand.origin for demand in demands if demand.level.standing >= CORDON]
    ends = [each.open_since + each.ttl if isinstance(each, Episode) and each.ttl is not None else 0 for each in origins]
    return max(wait.since, min(ends, default=0)) + settings.overdue_after


@timer("overdue", str)
def _look_again(ctx: Context, node: Node, _: str) -> None:
    ctx.touch(node.key)
