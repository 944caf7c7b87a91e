"""The inventory says how many accelerators a node has. An observer may find fewer, but cannot lower that."""

from msgspec.structs import replace

from faultledger.core.faults import life, reports
from faultledger.core.fleet.node_rows import DeviceRow, InventoryRow, count_whole
from faultledger.core.fleet.rows import Row
from faultledger.core.kernel import quarantines
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.sections import Section
from faultledger.core.kernel.signals import NodeOverruled
from faultledger.core.kernel.timers import timer
from faultledger.core.maintenance.rows import Absence
from faultledger.model.entries import Inventory, Release, Report
from faultledger.model.fields import Micros
from faultledger.model.levels import FREE_RESTART, PRE_SEPARATE
from faultledger.model.names import WHOLE_NODE
from faultledger.model.shares import is_count_of_shares

NAME = "low_count"
MISSING = "gpu-missing"

_SOURCE = "faultledger/inventory"

Devices = dict[str, DeviceRow]


# How long a scheduler's count may stay low. It dips whenever a device plugin restarts.
LOW_COUNT: Section[int] = Section(NAME, Micros | None, "15m")


class Shortfall(Row, kw_only=True):
    """For a node that shows fewer accelerators than the inventory lists."""

    kind = "shortfall"
    found: int
    position: int
    by_agent: bool = False  # else by the scheduler


def _numbered(count: int) -> Devices:
    return {str(number): DeviceRow(name=str(number)) for number in range(count)}


def _counted_slices(earlier: InventoryRow, given: Devices) -> bool:
    """Before an agent came, the inventory may have taken MIG instances, or shares of a GPU, for devices."""
    expected = count_whole(earlier.devices)
    is_shared = is_count_of_shares(expected, count_whole(given)) and earlier.has_only_a_count
    return is_shared or len(replace(earlier, devices=given).units) == expected


def devices_and_count(entry: Inventory, given: Devices | None, earlier: InventoryRow) -> tuple[Devices, int | None]:
    """The devices to list, and how many the entry found, if it says."""
    is_observed = bool(entry.checks or entry.device_count is not None) if entry.observed is None else entry.observed
    expected = count_whole(earlier.devices)
    if given is not None:
        found = count_whole(given)
        if not earlier.checks and _counted_slices(earlier, given):
            found = expected
        # Of a shorter list no id can be trusted: those after the gap may have moved up.
        return earlier.devices if is_observed and found < expected else given, found
    if (count := entry.device_count) is None:
        return earlier.devices, None
    # A count yields to anyone who has said more.
    is_taken = not is_observed if count < expected else earlier.has_only_a_count
    return _numbered(count) if is_taken else earlier.devices, count


def follow(ctx: Context, entry: Inventory, listed: InventoryRow, found: int | None) -> None:
    """Where an agent runs, only its count is taken."""
    state, expected = ctx.state, count_whole(listed.devices)
    earlier = state.table(Shortfall).get(listed.key)
    by_agent = entry.checks is True and entry.devices is not None
    if found is not None and (by_agent or not listed.checks):
        is_short = found < expected
    else:
        found, by_agent = (earlier.found, earlier.by_agent) if earlier else (0, False)
        if earlier is None or (found < expected and by_agent == listed.checks):
            return
        is_short = False
    if earlier and not (is_short and earlier.by_agent == by_agent):
        _end(ctx, earlier)
        earlier = None
    if not is_short:
        return
    if earlier is None:
        state.put(earlier := Shortfall(key=listed.key, found=found, position=ctx.position, by_agent=by_agent))
        _start_waiting(ctx, earlier)
    earlier.found = found
    state.save(earlier)
    _report(ctx, earlier, listed)


def after_release(ctx: Context, overruled: NodeOverruled) -> None:
    """A release brings no device back, and lowers no count."""
    key, order = overruled.node.key, overruled.order
    if overruled.device or not isinstance(order, Release) or order.force:
        return
    if (row := ctx.state.table(Shortfall).get(key)) and (listed := ctx.state.inventory.get(key)):
        _start_waiting(ctx, row)
        _report(ctx, row, listed)


def _start_waiting(ctx: Context, row: Shortfall) -> None:
    if not row.by_agent and (wait := LOW_COUNT.of(ctx.state)) is not None:
        _stayed_low.set(ctx, row, ctx.now + wait)


def _report(ctx: Context, row: Shortfall, listed: InventoryRow) -> None:
    if row.by_agent:
        # No running job can be using a device that was gone before the agent began.
        message = (
            f"its agent finds {row.found} of the {count_whole(listed.devices)} accelerators that the inventory lists"
        )
        report = Report(
            source=_SOURCE, node=listed.name, code=MISSING, level=FREE_RESTART.name, repair="reboot", message=message
        )
        reports.report(ctx, report)


def _end(ctx: Context, row: Shortfall) -> None:
    state = ctx.state
    state.remove(row)
    reason = ReturnReason(NAME, "it has all the accelerators that the inventory lists", (ctx.position,))
    if row.by_agent and (fault := state.fault(row.key, WHOLE_NODE, MISSING)):
        life.close(ctx, fault, reason._replace(rule="recover"))
    elif node := state.nodes.get(row.key):
        quarantines.lift_on(ctx, node, "count", ctx.now, reason)


@timer("low_count", str)
def _stayed_low(ctx: Context, row: Shortfall, _: str) -> None:
    """No repair follows: with no agent, nobody could tell a lost GPU from a broken device plugin."""
    if row.key in ctx.state.table(Absence):
        ctx.state.remove(row)  # the scheduler has taken the node away, and will count afresh
    elif listed := ctx.state.inventory.get(row.key):
        node, _target = ctx.target(row.key, WHOLE_NODE, listed.name, None)
        reason = f"the scheduler counts {row.found} of the {count_whole(listed.devices)} accelerators in the inventory"
        reason += ": it takes no new jobs until all are back"
        quarantines.quarantine_target(
            ctx, node, WHOLE_NODE, NAME, reason, [row.position], level=PRE_SEPARATE, codes=[MISSING], lifted_by="count"
        )
