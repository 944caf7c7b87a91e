"""Orders the resets and reboots that are called for, and withdraws those that are not."""

from typing import TypedDict

from faultledger.core import shadow
from faultledger.core.context import Context, add_sorted, first_and_latest
from faultledger.core.demands import Demand, grounds_of
from faultledger.core.incidents.detection import bars_repair
from faultledger.core.repairs import answers, requests
from faultledger.core.repairs.requests import method
from faultledger.core.repairs.terms import RepairTimeout, bar, is_occupied, timeout_of
from faultledger.core.rows import Episode, Node
from faultledger.core.state import State
from faultledger.model.decisions import CancelRepairDecision, RepairDecision, RepairMethod, Standing
from faultledger.model.names import WHOLE_NODE


class _Subject(TypedDict):
    node: str
    device: str | None
    node_action: Standing
    method: RepairMethod


def called_for(state: State, node: Node, demands: list[Demand]) -> dict[str, list[Demand]]:
    """By the target to repair, whether or not jobs still use it."""
    calls: dict[str, list[Demand]] = {}
    whole = node.targets.get(WHOLE_NODE)
    if node.waiting is None and not (whole and whole.escalation):
        for demand in demands:
            if isinstance(demand.origin, Episode) and bars_repair(state, demand.origin):
                continue
            if (device := demand.repairs) is not None and not node.targets[demand.device].escalation:
                calls.setdefault(device, []).append(demand)
    for device in list(calls) if calls and bar(state, node, WHOLE_NODE) else ():  # any bar is also the reboot's
        if bar(state, node, device):
            del calls[device]
    return calls


def settle(ctx: Context, node: Node, demands: list[Demand]) -> None:
    state = ctx.state
    wanted = {}
    for device, callers in called_for(state, node, demands).items():
        if device not in node.repairs and state.standby_for(node.key):
            continue  # a job may move onto it at any moment
        is_idle = not state.jobs_on(node.key, device)
        if ready := [demand for demand in callers if is_idle or demand.level.repair == "now"]:
            wanted[device] = ready
    if not (wanted or node.repairs):
        return
    if WHOLE_NODE in wanted:
        wanted = {WHOLE_NODE: wanted[WHOLE_NODE]}
    for device in sorted(wanted.keys() | node.repairs.keys()):
        if device not in wanted:
            _withdraw(ctx, node, device, silently=WHOLE_NODE in wanted)
            continue
        if device not in node.repairs:
            _order(ctx, node, device, wanted[device])
        repair = node.repairs[device]
        for demand in wanted[device]:
            add_sorted(repair.callers, demand.device)
        _time(ctx, node, device)


def _subject(ctx: Context, node: Node, device: str) -> _Subject:
    _, target = ctx.target(node.key, device, node.name, None)
    return {
        "node": node.name,
        "device": target.name,
        "node_action": requests.node_action(node),
        "method": method(device),
    }


def _order(ctx: Context, node: Node, device: str, demands: list[Demand]) -> None:
    grounds = grounds_of(ctx.state.policy, demands)
    decision = RepairDecision(**ctx.next_header(), **_subject(ctx, node, device), **grounds, action="repair")
    node.repairs[device] = requests.issue(ctx, node, device, method(device), decision, decision.codes)


def _time(ctx: Context, node: Node, device: str) -> None:
    """The deadline runs only while the repair can be done: not in shadow mode, nor while jobs are in the way."""
    state, repair = ctx.state, node.repairs[device]
    timeout = timeout_of(state, node.key, repair)
    if timeout is None or state.policy.shadow or is_occupied(state, node.key, device):
        answers.time_out.cancel(node, repair.seq)
    elif answers.time_out.due(node, repair.seq) is None:
        answers.time_out.start(ctx, node, timeout, repair.seq)


def _withdraw(ctx: Context, node: Node, device: str, *, silently: bool) -> None:
    repair = answers.take(ctx, node, device, "replaced" if silently else "cancelled")
    shadow.repair_withdrawn(ctx.state, node, device, repair)
    if not silently:
        decision = CancelRepairDecision(
            **ctx.next_header(),
            **_subject(ctx, node, device),
            action="cancel_repair",
            decision=repair.seq,
            codes=repair.codes,
            rule=RepairTimeout.name,
            reason=bar(ctx.state, node, device) or f"no fault of its own calls for this {method(device)} now",
            causes=first_and_latest([*repair.causes, *ctx.own_cause()]),
        )
        ctx.issue(decision, node.key)
