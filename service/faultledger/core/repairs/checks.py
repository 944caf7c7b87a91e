"""No pass, no return: asks for `verify` once nothing else keeps a node out, and takes the answer."""

from faultledger.core import quarantines
from faultledger.core.context import Context, FallReason
from faultledger.core.demands import Demand
from faultledger.core.repairs import requests, routine, trust
from faultledger.core.repairs.terms import Checks, bar, checks_of, has_jobs, is_occupied
from faultledger.core.repairs.trust import Parked
from faultledger.core.rows import Absence, Node, Quarantine, Request
from faultledger.core.rules.planned_work import DuringWork
from faultledger.core.state import State
from faultledger.core.timers import deadline, timer
from faultledger.model.decisions import OutageDecision
from faultledger.model.entries import CheckResult
from faultledger.model.levels import CORDON, FREE_RESTART, LEVEL, MANUALLY_SEPARATE, PRE_SEPARATE, RESTART
from faultledger.model.names import NODE_SILENT, WHOLE_NODE

NAME = Checks.name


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
    """Work that uses no accelerator is in the way only after a fault."""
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
    if checks is None and node.check is None and not node.memory:
        return
    if not (checks and only_awaits_check(node, demands)):
        Parked.take(node)
    elif not (
        Parked.of(node) or bar(state, node, WHOLE_NODE) or waits_for_jobs(state, node) or _has_hidden_fault(state, node)
    ):
        _await_answer(ctx, node, checks)
        return
    if node.check:
        _take(ctx, node, node.check, "cancelled")


def _await_answer(ctx: Context, node: Node, checks: Checks) -> None:
    if node.check is None:
        decision = OutageDecision(
            **ctx.next_header(),
            action="verify",
            node=node.name,
            node_action=requests.node_action(node),
            rule=NAME,
            reason="nothing else keeps it out of service",
            causes=ctx.own_cause() or [ctx.position],
        )
        node.check = requests.issue(ctx, node, WHOLE_NODE, "verify", decision, [])
    if ctx.state.policy.shadow:
        _pass_in_shadow.keep(ctx, node, ctx.now)  # in a step of its own, since this one's standings are out
    elif node.key in ctx.state.table(Absence):
        _no_answer.cancel(node)  # the order stands, so that `apply` wakes the node
    elif _no_answer.due(node) is None:
        _no_answer.start(ctx, node, checks.timeout)


def _take(ctx: Context, node: Node, check: Request, outcome: str, message: str | None = None) -> None:
    requests.record(ctx, node, WHOLE_NODE, "verify", check, outcome, message)
    node.check = None
    _no_answer.cancel(node)
    _pass_in_shadow.cancel(node)


def drop_shadow_check(ctx: Context, node: Node) -> None:
    if node.check and node.check.shadow:
        _take(ctx, node, node.check, "cancelled")
    _pass_in_shadow.cancel(node)


def answer(ctx: Context, entry: CheckResult) -> None:
    key = ctx.state.resolve_node(entry.node)
    node = ctx.state.nodes.get(key)
    if node is None or node.check is None or entry.decision not in (None, node.check.seq):
        ctx.note("ignored", "this check answers no outstanding verify", node_key=key)
    elif entry.ok:
        check = node.check
        _pass(ctx, node, check, entry.message)
        trust.count_pass(ctx, node, check)
    elif entry.ok is None:
        _not_passed(ctx, node, node.check, "not_run", "the check could not run", entry.message)
    else:
        _not_passed(ctx, node, node.check, "failed", "the check failed", entry.message)


def _pass(ctx: Context, node: Node, check: Request, message: str | None) -> None:
    _take(ctx, node, check, "passed", message)
    fall = FallReason(NAME, "it passed its check", tuple(ctx.own_cause()))
    quarantines.lift_on(ctx, node, "check", ctx.now, fall)
    routine.clear(ctx, node.key)
    for device, target in node.targets.items():
        target.unchecked_fault, target.unchecked_hold, target.routine_check = False, False, None
        target.automatic = min(target.automatic, CORDON - 1)
        ctx.touch(node.key, device, fall)


@timer("pass_in_shadow", str)
def _pass_in_shadow(ctx: Context, node: Node, _: str) -> None:
    if node.check:
        _pass(ctx, node, node.check, "taken as passed in shadow mode")


@deadline("check_deadline", str)
def _no_answer(ctx: Context, node: Node, _: str) -> None:
    if node.check:
        _not_passed(ctx, node, node.check, "timed_out", f"the check of decision {node.check.seq} got no answer in time")


def _not_passed(ctx: Context, node: Node, check: Request, outcome: str, what: str, message: str | None = None) -> None:
    _take(ctx, node, check, outcome, message)
    ctx.touch(node.key)
    reason, causes = what + (f": {message[:200]}" if message else ""), [*check.causes, *ctx.own_cause()]
    if trust.count_failure(ctx, node, reason):
        return
    # No device is back until the node passes, whichever of them called for the check.
    _, whole = ctx.target(node.key, WHOLE_NODE, node.name, None)
    whole.unchecked_fault = node.has_unchecked_fault
    whole.unchecked_hold = any(target.unchecked_hold for target in node.targets.values())
    is_busy = has_jobs(ctx.state, node.key)  # with work that uses no accelerator, which a test of those must not stop
    if outcome != "failed":
        quarantines.quarantine_target(ctx, node, WHOLE_NODE, NAME, reason, causes, level=PRE_SEPARATE)
    elif node.rebooted:
        level = PRE_SEPARATE if is_busy else MANUALLY_SEPARATE
        quarantines.quarantine_target(ctx, node, WHOLE_NODE, NAME, f"after a reboot, {reason}", causes, level=level)
    else:
        level = FREE_RESTART if is_busy else RESTART
        quarantines.quarantine_target(ctx, node, WHOLE_NODE, NAME, reason, causes, level=level, lifted_by="reboot")
