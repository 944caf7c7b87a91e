"""The scheduler's report of a node, as `apply` reads it back."""

from faultledger.core.fleet.node_rows import SchedulerRow
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import MachineReplaced, SchedulerReported
from faultledger.model.entries import SchedulerState
from faultledger.model.times import to_micros

_KEPT_OF_MESSAGE = 200


def take_report(ctx: Context, entry: SchedulerState) -> None:
    state = ctx.state
    key = state.resolve_node(entry.node)
    earlier = state.scheduler.get(key) or SchedulerRow(key=key, name=entry.node, since=ctx.now, position=0)
    is_as_before = (earlier.down, earlier.drained) == (entry.down, entry.drained)
    now = SchedulerRow(
        key=key,
        name=entry.node,
        since=earlier.since if is_as_before else ctx.now,
        position=ctx.position,
        down=entry.down,
        drained=entry.drained,
        busy=entry.busy,
        cpu_only=entry.cpu_only,
        in_pods=entry.in_pods,
        off=entry.off and not entry.down,
        rebooting=entry.rebooting and not entry.down,
        was_down=entry.off and (earlier.down or earlier.was_down),
        machine=entry.machine,
        message=entry.message and entry.message[:_KEPT_OF_MESSAGE],
    )
    if now.down or now.drained or now.busy or now.off or now.rebooting or now.machine:
        state.put(now)
    elif key in state.scheduler:
        state.remove(earlier)
    ctx.touch(key)
    ctx.emit(SchedulerReported(earlier, now))
    if earlier.machine and now.machine and earlier.machine != now.machine:
        ctx.emit(MachineReplaced(key, to_micros(entry.time) if entry.time else ctx.now))
