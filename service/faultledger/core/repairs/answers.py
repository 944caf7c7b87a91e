"""What becomes of a repair: it is done, failed, never answered, or done in vain."""

from faultledger.core.faults import life
from faultledger.core.fleet.demands import Demand, demands_on, needs_reboot
from faultledger.core.fleet.fault_rows import Episode
from faultledger.core.fleet.node_rows import REPAIRS, Node, Result, Task
from faultledger.core.kernel import history
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.quarantines import lift_on, quarantine_target
from faultledger.core.kernel.signals import FaultExcused
from faultledger.core.kernel.tasks import TaskKind
from faultledger.core.kernel.timers import deadline
from faultledger.core.repairs import power_cycles, routine
from faultledger.core.repairs.settings import LADDER, REPAIR_RULE, checks_of
from faultledger.model.decisions import RepairMethod
from faultledger.model.entries import RepairResult
from faultledger.model.levels import FREE_RESTART, LEVEL, RESTART
from faultledger.model.names import WHOLE_NODE
from faultledger.model.times import SECOND, spell_span, to_micros

NAME = REPAIR_RULE


def method(device: str) -> RepairMethod:
    return "reset" if device else "reboot"


def _time_out(ctx: Context, node: Node, device: str, repair: Task) -> None:
    if not device and power_cycles.takes_over(ctx, node, repair):
        return
    answered = _mark_answered(ctx, node, device, set(), "timed_out")
    _fail(ctx, node, device, f"the {method(device)} of decision {repair.seq} got no answer in time", answered)


# By device; the whole node's is a reboot.
REPAIR = TaskKind(REPAIRS, timed_out=_time_out, has_cancel_decision=True, step_for=method)


def _outstanding(node: Node, seq: int) -> str | None:
    """The device of the repair that this decision ordered."""
    repairs = (*REPAIR.all_on(node).items(), *REPAIR.set_aside_on(node).items())
    return next((device for device, repair in repairs if repair.seq == seq), None)


def answer(ctx: Context, entry: RepairResult) -> None:
    state = ctx.state
    key = state.resolve_node(entry.node)
    device = state.resolve_device(key, entry.device)
    node, target = ctx.target(key, device, entry.node, entry.device)
    history.record_answer(ctx, entry, key)
    if (cycle := power_cycles.POWER_CYCLE.on(node)) and cycle.seq == entry.decision:
        power_cycles.take_answer(ctx, node, cycle, entry)
        return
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
    for fault, episode in sorted(open_faults, key=lambda each: LEVEL[each[1].worst[0]].severity):
        is_covered = not device or (
            fault.device in state.reach(node.key, device) and not needs_reboot(ctx.code_of(fault), episode)
        )
        if episode.open and episode.once and is_covered and id(episode) not in newer:
            cleared = ReturnReason(NAME, f"a {method(device)} cleared {ctx.code_name(fault)}", (ctx.position,))
            life.close(ctx, fault, cleared)
            if entry.time and entry.source == episode.source:  # by one clock, an earlier line is old, seen or not
                fault.newest = max(fault.newest, min(to_micros(entry.time), ctx.now) - SECOND)
    if not device:
        node.rebooted = node.rebooted or (node.out_since is not None and (bool(answered) or node.out_since <= done_at))
        lift_on(ctx, node, "reboot", done_at, ReturnReason(NAME, "it was rebooted", (ctx.position,)))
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
    for ended in sorted({*REPAIR.all_on(node), *REPAIR.set_aside_on(node)} - still_wanted):
        if device in (WHOLE_NODE, ended):
            REPAIR.drop_set_aside(node, ended)
            if REPAIR.on(node, ended):
                repair = REPAIR.end(ctx, node, ended, Result(outcome=outcome, message=message))
                if outcome == "done" and LADDER.of(ctx.state) and not any(each.is_planned for each in answered):
                    for key in {ended, *repair.callers} & node.targets.keys():
                        node.targets[key].carried_out.append(repair.since)
    return answered


def _fail(ctx: Context, node: Node, device: str, reason: str, demands: list[Demand]) -> None:
    causes = [*(position for demand in demands for position in demand.origin.causes), *ctx.own_cause()]
    codes = [code for demand in demands for code in demand.codes]
    if device and LADDER.of(ctx.state):
        # A reset that could wait for jobs to end leads to a reboot that can too.
        can_wait = bool(demands) and all(demand.level.repair == "when_idle" for demand in demands)
        level = FREE_RESTART if can_wait else RESTART
        reason += "; it needs a reboot"
        quarantine_target(ctx, node, device, NAME, reason, causes, level=level, codes=codes, lifted_by="reboot")
    else:
        quarantine_target(ctx, node, device, NAME, f"{reason}; it needs a person", causes, codes=codes)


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


def excuse_fault(ctx: Context, excused: FaultExcused) -> None:
    episode = excused.fault.episode
    if episode is None or LADDER.of(ctx.state) is None:
        return
    for target in ctx.state.nodes[excused.fault.node].targets.values():
        held = target.quarantines.get(LADDER.key)
        if held and episode.position in held.causes:
            del target.quarantines[LADDER.key]
        # A reset that failed before the hit had no chance, so no reboot follows it.
        key = f"{NAME} until reboot"
        held = target.quarantines.get(key)
        if held and episode.position in held.causes and len(held.codes) == 1:
            del target.quarantines[key]
            episode.repaired = False
