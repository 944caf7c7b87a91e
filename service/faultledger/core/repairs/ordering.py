"""Orders the resets and reboots that are called for, and withdraws those that are not."""

from typing import TypedDict

from faultledger.core.fleet.demands import Demand, explain_demands
from faultledger.core.fleet.fault_rows import Episode
from faultledger.core.fleet.node_rows import ESCALATIONS, Node, Task
from faultledger.core.fleet.rows import first_and_latest
from faultledger.core.fleet.state import State
from faultledger.core.incidents.detection import bars_repair
from faultledger.core.kernel.context import Context, add_sorted
from faultledger.core.repairs.answers import REPAIR, method
from faultledger.core.repairs.settings import REPAIR_RULE, blocker, timeout_of
from faultledger.core.scheduler.occupancy import is_occupied
from faultledger.model.decisions import CancelRepairDecision, RepairDecision, RepairMethod, Standing
from faultledger.model.names import WHOLE_NODE


class _RepairFields(TypedDict):
    node: str
    device: str | None
    node_action: Standing
    method: RepairMethod


def called_for(state: State, node: Node, demands: list[Demand]) -> dict[str, list[Demand]]:
    """By the target to repair, whether or not jobs still use it."""
    calls: dict[str, list[Demand]] = {}
    escalated = node.tasks.get(ESCALATIONS, ())
    if node.waiting is None and WHOLE_NODE not in escalated:
        for demand in demands:
            if isinstance(demand.origin, Episode) and bars_repair(state, demand.origin):
                continue
            if (device := demand.repairs) is not None and demand.device not in escalated:
                calls.setdefault(device, []).append(demand)
    if calls and blocker(state, node, WHOLE_NODE):  # whatever blocks a reset blocks a reboot too
        planned = [demand for demand in calls.get(WHOLE_NODE, ()) if demand.is_planned]
        calls = {device: callers for device, callers in calls.items() if not blocker(state, node, device)}
        if planned and not blocker(state, node, WHOLE_NODE, is_planned=True):
            calls[WHOLE_NODE] = planned
    return calls


def settle(ctx: Context, node: Node, demands: list[Demand]) -> None:
    state = ctx.state
    wanted = {}
    for device, callers in called_for(state, node, demands).items():
        if state.jobs:
            if not REPAIR.on(node, device) and state.standby_for(node.key):
                continue  # a job may move onto it at any moment
            if state.jobs_on(node.key, device):
                callers = [demand for demand in callers if demand.level.repair == "now"]
        if callers:
            wanted[device] = callers
    if not (wanted or node.tasks):
        return
    if WHOLE_NODE in wanted:
        wanted = {WHOLE_NODE: wanted[WHOLE_NODE]}
    for device in sorted(wanted.keys() | REPAIR.all_on(node).keys()):
        if device not in wanted:
            _withdraw(ctx, node, device, silently=WHOLE_NODE in wanted)
            continue
        repair = REPAIR.on(node, device) or _order(ctx, node, device, wanted[device])
        for demand in wanted[device]:
            add_sorted(repair.callers, demand.device)
        # The deadline runs only while the repair can be done.
        timeout = timeout_of(state, node.key, repair)
        REPAIR.await_answer(
            ctx, node, repair, None if timeout is None or is_occupied(state, node.key, device) else timeout
        )


def _fields(ctx: Context, node: Node, device: str) -> _RepairFields:
    _, target = ctx.target(node.key, device, node.name, None)
    return {"node": node.name, "device": target.name, "node_action": node.node_action, "method": method(device)}


def _order(ctx: Context, node: Node, device: str, demands: list[Demand]) -> Task:
    why = explain_demands(ctx.state.policy, demands)
    decision = RepairDecision(**ctx.next_header(), **_fields(ctx, node, device), **why, action="repair")
    return REPAIR.open(ctx, [node], decision, device, decision.codes)


def _withdraw(ctx: Context, node: Node, device: str, *, silently: bool) -> None:
    repair = REPAIR.withdraw(ctx, node, device, "replaced" if silently else "cancelled")
    if not silently:
        decision = CancelRepairDecision(
            **ctx.next_header(),
            **_fields(ctx, node, device),
            action="cancel_repair",
            decision=repair.seq,
            codes=repair.codes,
            rule=REPAIR_RULE,
            reason=blocker(ctx.state, node, device) or f"no fault of its own calls for this {method(device)} now",
            causes=first_and_latest([*repair.causes, *ctx.own_cause()]),
        )
        ctx.issue(decision, node.key)
