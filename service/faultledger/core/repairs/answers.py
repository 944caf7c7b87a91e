"""What becomes of a repair: it is claimed, done, failed, never answered, or done in vain."""

from faultledger.core import faults, quarantines, shadow
from faultledger.core.context import Context, FallReason
from faultledger.core.demands import Demand, demands_on, needs_reboot
from faultledger.core.repairs import requests, routine
from faultledger.core.repairs.requests import method
from faultledger.core.repairs.terms import Ladder, RepairTimeout, checks_of
from faultledger.core.rows import Episode, Node, Request
from faultledger.core.timers import deadline
from faultledger.model.entries import Claim, RepairResult
from faultledger.model.levels import FREE_RESTART, LEVEL, RESTART
from faultledger.model.names import WHOLE_NODE
from faultledger.model.times import SECOND, spell_span, to_micros

NAME = RepairTimeout.name


def take(ctx: Context, node: Node, device: str, outcome: str, message: str | None = None) -> Request:
    repair = node.repairs.pop(device)
    time_out.cancel(node, repair.seq)
    requests.record(ctx, node, device, method(device), repair, outcome, message)
    return repair


def _outstanding(node: Node | None, seq: int) -> str | None:
    """The device of the repair that this decision ordered."""
    repairs = (*node.repairs.items(), *shadow.withdrawn_repairs(node).items()) if node else ()
    return next((device for device, repair in repairs if repair.seq == seq), None)


def claim(ctx: Context, entry: Claim) -> None:
    key = ctx.state.resolve_node(entry.node)
    node = ctx.state.nodes.get(key)
    device = _outstanding(node, entry.decision)
    if node is None or device not in node.repairs or (repair := node.repairs[device]).seq != entry.decision:
        ctx.note("ignored", f"this claims decision {entry.decision}, which is not an outstanding repair", node_key=key)
    elif repair.claimed_by is None:
        repair.claimed_by, repair.claimed_at = entry.by, ctx.now
        requests.record(ctx, node, device, method(device), repair)
        ctx.touch(key)  # its deadline may start now
    elif repair.claimed_by != entry.by:
        ctx.note("ignored", f"{repair.claimed_by} has claimed decision {entry.decision} already", node_key=key)


def answer(ctx: Context, entry: RepairResult) -> None:
    state = ctx.state
    key = state.resolve_node(entry.node)
    device = state.resolve_device(key, entry.device)
    node, target = ctx.target(key, device, entry.node, entry.device)
    if entry.decision is not None:
        if (ordered_for := _outstanding(node, entry.decision)) is None:
            text = f"this answers decision {entry.decision}, which is not an outstanding repair"
            ctx.note("ignored", text, node_key=key, device=target.name)
            return
        device = ordered_for
    if entry.ok:
        # A boot found in an old kernel log says nothing of the faults that came after it.
        done_at = min(to_micros(entry.time), ctx.now) if entry.time and entry.decision is None else ctx.now
        _succeed(ctx, node, device, done_at, entry)
    else:
        detail = f": {entry.message[:200]}" if entry.message else ""
        answered = _mark_answered(ctx, node, device, set(), "failed", entry.message)
        _fail(ctx, node, device, f"the {method(device)} failed{detail}", answered)


def _succeed(ctx: Context, node: Node, device: str, done_at: int, entry: RepairResult) -> None:
    state = ctx.state
    open_faults = [(fault, fault.episode) for fault in state.active_on(node.key) if fault.episode]
    newer = {
        id(episode) for fault, episode in open_faults if (fault.newest if episode.once else episode.time) > done_at
    }
    held = (quarantine for target in node.targets.values() for quarantine in target.quarantines.values())
    newer |= {id(quarantine) for quarantine in held if quarantine.lifted_by and quarantine.since > done_at}
    answered = _mark_answered(ctx, node, device, newer, "done", entry.message)
    # The worst is closed last, so that the decision names it.
    for fault, episode in sorted(open_faults, key=lambda each: LEVEL[faults.worst_level(each[1])[0]].severity):
        is_covered = not device or (
            fault.device in state.reach(node.key, device) and not needs_reboot(ctx.code_of(fault), episode)
        )
        if episode.open and episode.once and is_covered and id(episode) not in newer:
            cleared = FallReason(NAME, f"a {method(device)} cleared {ctx.code_name(fault)}", (ctx.position,))
            faults.close(ctx, fault, cleared)
            if entry.time and entry.source == episode.source:  # by one clock, an earlier line is old, seen or not
                fault.newest = max(fault.newest, min(to_micros(entry.time), ctx.now) - SECOND)
    if not device:
        node.rebooted = node.rebooted or (node.out_since is not None and (bool(answered) or node.out_since <= done_at))
        quarantines.lift_on(ctx, node, "reboot", done_at, FallReason(NAME, "it was rebooted", (ctx.position,)))
        routine.after_boot(ctx, node.key, done_at)
    if (checks := checks_of(state, node.key)) and answered and _still_open(ctx, node, device):
        if not device:
            in_vain.cancel_all(node)
        in_vain.start(ctx, node, checks.close_within, device)


def _mark_answered(
    ctx: Context, node: Node, device: str, newer: set[int], outcome: str, message: str | None = None
) -> list[Demand]:
    """Ends the repairs that an answer for `device` covers, so that their faults order no second one."""
    answered, still_wanted = [], set()
    for demand in demands_on(ctx.state, node):
        if (wanted := demand.repairs) is not None and device in (WHOLE_NODE, wanted):
            if id(demand.origin) in newer:
                still_wanted.add(wanted)
            else:
                answered.append(demand)
    for demand in answered:
        demand.origin.repaired = True
    for fault in ctx.state.active_on(node.key):
        ctx.state.save(fault)
    for ended in sorted({*node.repairs, *shadow.withdrawn_repairs(node)} - still_wanted):
        if device in (WHOLE_NODE, ended):
            shadow.withdrawn_repairs(node).pop(ended, None)
            if ended in node.repairs:
                repair = take(ctx, node, ended, outcome, message)
                if outcome == "done" and ctx.state.policy.rule(Ladder):
                    for key in {ended, *repair.callers} & node.targets.keys():
                        node.targets[key].carried_out.append(repair.since)
    return answered


def _fail(ctx: Context, node: Node, device: str, reason: str, demands: list[Demand]) -> None:
    causes = [*(position for demand in demands for position in demand.origin.causes), *ctx.own_cause()]
    codes = [code for demand in demands for code in demand.codes]
    if device and ctx.state.policy.rule(Ladder):
        # A reset that could wait for jobs to end leads to a reboot that can too.
        can_wait = bool(demands) and all(demand.level.repair == "when_idle" for demand in demands)
        level = FREE_RESTART if can_wait else RESTART
        quarantines.quarantine_target(
            ctx, node, device, NAME, reason, causes, level=level, codes=codes, lifted_by="reboot"
        )
    else:
        quarantines.quarantine_target(ctx, node, device, NAME, reason, causes, codes=codes)


@deadline("repair_deadline", int)
def time_out(ctx: Context, node: Node, seq: int) -> None:
    device = next(device for device, repair in node.repairs.items() if repair.seq == seq)
    answered = _mark_answered(ctx, node, device, set(), "timed_out")
    _fail(ctx, node, device, f"the {method(device)} of decision {seq} got no answer in time", answered)


def _still_open(ctx: Context, node: Node, device: str) -> list[Demand]:
    return [
        demand
        for demand in demands_on(ctx.state, node)
        if isinstance(demand.origin, Episode) and demand.origin.open and demand.origin.repaired
        if demand.level.repair and device in (WHOLE_NODE, demand.device)
    ]


@deadline("repair_in_vain", str)
def in_vain(ctx: Context, node: Node, device: str) -> None:
    """A fault that has an end of its own should come to it soon after its repair."""
    checks, left = checks_of(ctx.state, node.key), _still_open(ctx, node, device)
    ctx.touch(node.key)
    if checks and left and not ctx.state.policy.shadow:
        reason = f"{left[0].code} is still open {spell_span(checks.close_within)} after the {method(device)}"
        _fail(ctx, node, device, reason, left)
