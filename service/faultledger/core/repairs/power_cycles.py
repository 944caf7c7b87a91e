"""Cuts the power of a node that has died, or whose reboot hangs, once in an outage. Nothing on the node can answer.

The task stays open after the command's answer, until the node is back, so one deadline covers all that can go wrong.
It waits for no job: whatever ran there is lost, and on Kubernetes only this frees it.
"""

from typing import Any

from faultledger.core.fleet.node_rows import ESCALATIONS, REPAIRS, Node, Result, Task
from faultledger.core.fleet.rows import Memory
from faultledger.core.fleet.state import State
from faultledger.core.incidents.detection import INCIDENTS, bars_repair
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.quarantines import quarantine_target
from faultledger.core.kernel.sections import figures
from faultledger.core.kernel.tasks import TaskKind
from faultledger.core.kernel.timers import deadline
from faultledger.core.repairs.settings import LADDER, blocker
from faultledger.core.scheduler.apply import ComponentRow, awaits_apply
from faultledger.core.silent_nodes import doubt
from faultledger.model.decisions import OutageDecision
from faultledger.model.entries import Component, RepairResult
from faultledger.model.fields import Micros
from faultledger.model.forms import PolicyObject, Written
from faultledger.model.names import NODE_SILENT, WHOLE_NODE
from faultledger.model.times import optional_datetime, spell_span, to_datetime
from faultledger.model.view_types import RepairView

NAME = "power_cycle"  # of the decision, the rule, the section and the component


class PowerCycleSettings(PolicyObject, kw_only=True, frozen=True):
    after: Micros = Written("10m")  # silent and down, with nothing that bars it
    timeout: Micros = Written("30m")  # for the claim, and from then for the node to be back


POWER_CYCLE_SETTINGS = figures(NAME, PowerCycleSettings)


class PowerCycleMemory(Memory, kw_only=True):
    """On a node, until its outage ends."""

    owner = NAME
    hung_reboot: int | None = None  # that repair's decision
    is_used: bool = False
    was_silent_with_others: bool = False  # when it was last due
    powered_off_at: int | None = None  # until the node gives a sign of life


def _settings(state: State) -> PowerCycleSettings | None:
    """None unless something carries power cycles out."""
    return POWER_CYCLE_SETTINGS.of(state) if NAME in state.table(ComponentRow) else None


def _is_dead(state: State, key: str) -> bool:
    silent, said = state.silent_fault(key), state.scheduler.get(key)
    return bool(said and said.down and silent and silent.episode and silent.episode.visible)


def _is_barred(state: State, node: Node, *, for_reboot: bool) -> bool:
    """The node may be healthy behind a broken network, or someone may have hands on it."""
    episodes = (fault.episode for fault in state.active_on(node.key))
    return bool(
        node.out_since is None
        or node.waiting is not None
        or ESCALATIONS in node.tasks
        or awaits_apply(state, node)
        or doubt.suspicion(state)
        or blocker(state, node, WHOLE_NODE, is_planned=for_reboot)
        or any(episode and bars_repair(state, episode) for episode in episodes)
    )


def _has_domain(state: State, key: str) -> bool:
    listed = state.inventory.get(key)
    return bool(listed and (listed.rack or listed.domains))


def _is_silent_with_others(state: State, key: str, since: int) -> bool:
    """Nodes with no rack or domain get no incident, but those that went silent together may share a switch."""
    settings = INCIDENTS.of(state)
    if settings is None or _has_domain(state, key):
        return False
    faults = (state.silent_fault(other) for other in state.active if not _has_domain(state, other))
    onsets = (fault.episode.opened_at for fault in faults if fault and fault.episode)
    return sum(abs(at - since) <= settings.within for at in onsets) >= settings.nodes


def settle(ctx: Context, node: Node) -> None:
    state, settings = ctx.state, _settings(ctx.state)
    task = POWER_CYCLE.on(node)
    if not (task or NAME in node.memory or (settings and _is_dead(state, node.key))):
        return
    memory, reboot = PowerCycleMemory.on(node), node.tasks_of(REPAIRS).get(WHOLE_NODE)
    is_hung, is_dead = reboot is not None and reboot.seq == memory.hung_reboot, _is_dead(state, node.key)
    is_barred = _is_barred(state, node, for_reboot=memory.hung_reboot is not None)
    if task and task.claimed_by and not memory.is_used:
        _begin(state, node, task, memory)
    if task and memory.is_used and not (is_hung or state.silent_fault(node.key)):
        POWER_CYCLE.end(ctx, node, WHOLE_NODE, Result(outcome="done"))
    elif task and (settings is None or is_barred or not (memory.is_used or is_hung or is_dead)):
        POWER_CYCLE.withdraw(ctx, node)
    elif task and settings:
        POWER_CYCLE.await_answer(ctx, node, task, settings.timeout)
    # A server can take longer to boot than a dead one is given, so a reboot that has begun has all its own time.
    may_order = not (is_barred or memory.is_used or POWER_CYCLE.on(node) or (reboot and reboot.claimed_by))
    if not (settings and is_dead and may_order):
        _due.cancel(node)
    elif not _due.is_set(node):
        _due.start(ctx, node, settings.after)
    if not (is_hung or is_dead):
        memory.powered_off_at = None
    if node.out_since is None:
        PowerCycleMemory.take(node)


def _begin(state: State, node: Node, task: Task, memory: PowerCycleMemory) -> None:
    """Once it is claimed, the power may have been cut, whatever becomes of the answer."""
    memory.is_used = node.rebooted = True
    POWER_CYCLE.restart_deadlines(node)
    whole = node.targets[WHOLE_NODE]
    if memory.hung_reboot is None:
        whole.unchecked_fault = state.has_checks(node.key)
    if LADDER.of(state) and WHOLE_NODE not in node.tasks_of(REPAIRS):  # or else the boot counts, as that reboot
        whole.carried_out.append(task.since)


@deadline("power_cycle_due", str)
def _due(ctx: Context, node: Node, _: str) -> None:
    silent, settings, ladder = ctx.state.silent_fault(node.key), _settings(ctx.state), LADDER.of(ctx.state)
    if not (silent and silent.episode and settings):
        return
    memory = PowerCycleMemory.on(node)
    was_with_others = memory.was_silent_with_others
    memory.was_silent_with_others = _is_silent_with_others(ctx.state, node.key, silent.episode.opened_at)
    if was_with_others or memory.was_silent_with_others:  # once the others are back, it has a whole wait to follow
        ctx.touch(node.key)
        return
    reason = f"it has been silent, and down in the scheduler, for {spell_span(settings.after)}"
    causes = sorted({silent.episode.position, ctx.state.scheduler[node.key].position})
    done = sum(not ctx.passed(at + ladder.within) for at in node.targets[WHOLE_NODE].carried_out) if ladder else 0
    if ladder and done >= ladder.repairs:
        reason += f", and {done} repairs within {spell_span(ladder.within)} did not help"
        _give_up(ctx, node, reason, causes, [NODE_SILENT])
    else:
        _order(ctx, node, reason, causes, [NODE_SILENT])


def takes_over(ctx: Context, node: Node, reboot: Task) -> bool:
    """For a reboot that has run out of time. If so, it stays outstanding, and the boot will answer it."""
    if not (POWER_CYCLE.on(node) or _due.is_set(node)):
        memory = PowerCycleMemory.of(node)
        may_order = _settings(ctx.state) and reboot.claimed_by and not (memory and memory.is_used)
        if not may_order or _is_barred(ctx.state, node, for_reboot=True):
            return False
        _order(ctx, node, f"the reboot of decision {reboot.seq} hangs", reboot.causes, reboot.codes)
        PowerCycleMemory.on(node).hung_reboot = reboot.seq
    ctx.touch(node.key)
    return True


def _order(ctx: Context, node: Node, reason: str, causes: list[int], codes: list[str]) -> None:
    ctx.target(node.key, WHOLE_NODE, node.name, None)
    decision = OutageDecision(
        **ctx.next_header(),
        action="power_cycle",
        node=node.name,
        node_action=node.node_action,
        rule=NAME,
        reason=f"{reason}: needs a power cycle",
        causes=list(causes),
    )
    POWER_CYCLE.open(ctx, [node], decision, codes=codes)


def take_answer(ctx: Context, node: Node, task: Task, entry: RepairResult) -> None:
    memory = PowerCycleMemory.on(node)
    if not memory.is_used:
        _begin(ctx.state, node, task, memory)
    if entry.ok:
        memory.powered_off_at = ctx.now
    else:
        detail = f": {entry.message[:200]}" if entry.message else ""
        _fail(ctx, node, Result(outcome="failed", message=entry.message), f"its power cycle failed{detail}")


def _time_out(ctx: Context, node: Node, _: str, task: Task) -> None:
    what = "it is not back after" if PowerCycleMemory.on(node).is_used else "nothing has carried out"
    _fail(ctx, node, Result(outcome="timed_out"), f"{what} the power cycle of decision {task.seq}")


POWER_CYCLE = TaskKind(NAME, timed_out=_time_out)


def _fail(ctx: Context, node: Node, result: Result, reason: str) -> None:
    task = POWER_CYCLE.end(ctx, node, WHOLE_NODE, result)
    _give_up(ctx, node, reason, [*task.causes, *ctx.own_cause()], task.codes)


def _give_up(ctx: Context, node: Node, reason: str, causes: list[int], codes: list[str]) -> None:
    PowerCycleMemory.on(node).is_used = True
    quarantine_target(ctx, node, WHOLE_NODE, NAME, f"{reason}; it needs a person", causes, codes=codes)


def follow_component(ctx: Context, entry: Component) -> None:
    if entry.kind == NAME:
        ctx.touched.update(key for key, node in ctx.state.nodes.items() if node.out_since is not None)


def view(node: Node) -> RepairView | None:
    if (task := POWER_CYCLE.on(node)) is None:
        return None
    return RepairView(
        node=node.name,
        device=None,
        method=NAME,
        decision=task.seq,
        since=to_datetime(task.since),
        shadow=task.shadow,
        reason=task.reason,
        claimed_by=task.claimed_by,
        deadline=optional_datetime(POWER_CYCLE.deadline_of(node, task)),
    )


def outstanding(state: State) -> list[RepairView]:
    return [each for key in sorted(state.nodes) if (each := view(state.nodes[key]))]


def node_summary(node: Node) -> dict[str, Any]:
    memory = PowerCycleMemory.of(node)
    return {"powered_off_at": optional_datetime(memory.powered_off_at)} if memory else {}
