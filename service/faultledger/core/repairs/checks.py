"""No pass, no return: asks for `verify` once nothing else keeps a node out, and takes the answer."""

from faultledger.core.faults.witnesses import AGENT
from faultledger.core.fleet.demands import Demand
from faultledger.core.fleet.fault_rows import Quarantine
from faultledger.core.fleet.node_rows import VERIFY, Node, Result, Task
from faultledger.core.fleet.policy import CHECKS
from faultledger.core.fleet.state import State
from faultledger.core.kernel import quarantines
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.tasks import TaskKind
from faultledger.core.maintenance.rows import Absence, DuringWork
from faultledger.core.repairs import check_tasks, routine, trust
from faultledger.core.repairs.settings import CheckSettings, blocker, checks_of
from faultledger.core.repairs.trust import Parked
from faultledger.core.scheduler.occupancy import has_jobs, is_occupied, keeps_task_waiting
from faultledger.model.decisions import OutageDecision
from faultledger.model.entries import CheckResult
from faultledger.model.levels import CORDON, FREE_RESTART, LEVEL, MANUALLY_SEPARATE, PRE_SEPARATE, RESTART
from faultledger.model.names import NODE_SILENT, WHOLE_NODE

NAME = CHECKS


def only_awaits_check(node: Node, demands: list[Demand]) -> bool:
    """Whether a pass is all that the node lacks to be back in service."""
    until_check = {each.device for each in demands if _is_until_check(each)}
    if any(each.level.standing >= CORDON and not _is_until_check(each) for each in demands):
        return False
    targets = node.targets.items()
    is_on_probation = any(target.automatic >= CORDON and key not in until_check for key, target in targets)
    return not is_on_probation and any(target.is_unchecked for _, target in targets)


def _is_until_check(demand: Demand) -> bool:
    return isinstance(demand.origin, Quarantine) and demand.origin.lifted_by == "check"


def waits_for_jobs(state: State, node: Node) -> bool:
    """Work that uses no accelerator is in the way only after a fault, and of a task."""
    if check_tasks.due(state, node.key) and keeps_task_waiting(state, node.key):
        return True
    return is_occupied(state, node.key, WHOLE_NODE, cpu_too=node.has_unchecked_fault)


def _has_hidden_fault(state: State, node: Node) -> bool:
    """It shows, or has ended, soon after the scheduler's reboot. Till then no answer could return the node."""
    if node.key not in state.table(Absence) or (node.key in state.scheduler and state.scheduler[node.key].off):
        return False
    return any(
        LEVEL[level].standing >= CORDON
        for fault in state.active_on(node.key)
        if fault.code != NODE_SILENT and fault.episode and DuringWork.of(fault.episode)
        for level, _ in fault.episode.levels
    )


def settle(ctx: Context, node: Node, demands: list[Demand]) -> None:
    state = ctx.state
    checks = checks_of(state, node.key)
    if checks is None and CHECK.name not in node.tasks and not node.memory:
        return
    if not (checks and only_awaits_check(node, demands)):
        Parked.take(node)
    elif not (
        Parked.of(node)
        or blocker(state, node, WHOLE_NODE)
        or waits_for_jobs(state, node)
        or _has_hidden_fault(state, node)
    ):
        _await_answer(ctx, node, checks)
        return
    if CHECK.on(node):
        CHECK.withdraw(ctx, node)


def _await_answer(ctx: Context, node: Node, checks: CheckSettings) -> None:
    task = check_tasks.due(ctx.state, node.key)
    if (check := CHECK.on(node)) and check_tasks.task_of(check) != task:
        CHECK.withdraw(ctx, node)
    if (check := CHECK.on(node)) is None:
        decision = OutageDecision(
            **ctx.next_header(),
            action="verify",
            node=node.name,
            node_action=node.node_action,
            task=task,
            rule=NAME,
            reason="nothing else keeps it out of service" + (f", and its check includes {task}" if task else ""),
            causes=ctx.own_cause() or [ctx.position],
        )
        check = CHECK.open(ctx, [node], decision, codes=check_tasks.codes_of(task))
    # The task of a node that is powered down stands, so that `apply` wakes the node.
    timeout = checks.task_timeout if task else checks.timeout
    CHECK.await_answer(ctx, node, check, None if node.key in ctx.state.table(Absence) else timeout)


def answer(ctx: Context, entry: CheckResult) -> None:
    if (found := CHECK.read_answer(ctx, entry)) is None:
        return
    node, check, result = found
    task = check_tasks.task_of(check)
    # An agent claims a task before it runs it. One of version 0.2 knows no tasks, and answers for the rest alone.
    if entry.ok and task and entry.source == AGENT and not check.claimed_by:
        skipped = Result(outcome="not_run", message=f"its agent did not run {task}: upgrade the agent")
        _not_passed(ctx, node, skipped, "the check could not run")
    elif entry.ok:
        _pass(ctx, node, result)
        trust.count_pass(ctx, node, check)
    elif entry.ok is None and task and check_tasks.take_retry(ctx, node.key):
        CHECK.end(ctx, node, WHOLE_NODE, result)
        ctx.touch(node.key)
    else:
        _not_passed(ctx, node, result, "the check could not run" if entry.ok is None else "the check failed")


def _pass(ctx: Context, node: Node, result: Result) -> None:
    CHECK.end(ctx, node, WHOLE_NODE, result)
    reason = ReturnReason(NAME, "it passed its check", tuple(ctx.own_cause()))
    quarantines.lift_on(ctx, node, "check", ctx.now, reason)
    routine.clear(ctx, node.key)
    for device, target in node.targets.items():
        target.unchecked_fault, target.unchecked_hold, target.routine_check = False, False, None
        target.automatic = min(target.automatic, CORDON - 1)
        ctx.touch(node.key, device, reason)


def _pass_in_shadow(ctx: Context, node: Node, _: str, check: Task) -> None:
    _pass(ctx, node, Result(outcome="passed", message="taken as passed in shadow mode"))


def _time_out(ctx: Context, node: Node, _: str, check: Task) -> None:
    _not_passed(ctx, node, Result(outcome="timed_out"), f"the check of decision {check.seq} got no answer in time")


# An alias's check is withdrawn, and the real name is asked for its own.
CHECK = TaskKind(VERIFY, timed_out=_time_out, answer_in_shadow=_pass_in_shadow, follows_alias=False)


def _not_passed(ctx: Context, node: Node, result: Result, what: str) -> None:
    check = CHECK.end(ctx, node, WHOLE_NODE, result)
    ctx.touch(node.key)
    reason = what + (f": {result.message[:200]}" if result.message else "")
    causes = [*check.causes, *ctx.own_cause()]
    if trust.count_failure(ctx, node, reason):
        return
    # No device is back until the node passes, whichever of them called for the check.
    _, whole = ctx.target(node.key, WHOLE_NODE, node.name, None)
    whole.unchecked_fault = node.has_unchecked_fault
    whole.unchecked_hold = any(target.unchecked_hold for target in node.targets.values())
    is_busy = has_jobs(ctx.state, node.key)  # with work that uses no accelerator, which a test of those must not stop
    if result.outcome != "failed":
        level = PRE_SEPARATE
    elif node.rebooted:
        level, reason = PRE_SEPARATE if is_busy else MANUALLY_SEPARATE, f"after a reboot, {reason}"
    else:
        level = FREE_RESTART if is_busy else RESTART
    reason += "; it needs a reboot" if level.repair else "; it needs a person"
    quarantines.quarantine_target(
        ctx, node, WHOLE_NODE, NAME, reason, causes, level=level, lifted_by="reboot" if level.repair else None
    )
