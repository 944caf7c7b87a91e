"""Routine checks: a node that has no fault is checked all the same, after something that may have changed it.

It is cordoned until it passes. While the test is suspect it stays in service instead, and owes the check.
"""

from faultledger.core.fleet.node_rows import InventoryRow, Node
from faultledger.core.fleet.policy import CHECKS
from faultledger.core.fleet.rows import Memory, Row
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.signals import NodeListed, Retired, SchedulerReported
from faultledger.core.repairs import check_tasks
from faultledger.core.repairs.settings import checks_of
from faultledger.core.standings import guard
from faultledger.model.names import WHOLE_NODE, name_key
from faultledger.model.times import DAY

_RETIRED_MEMORY = 400 * DAY


class Trust(Memory, kw_only=True):
    """On the cluster: how far the test is believed. See `trust`."""

    owner = CHECKS
    results: list[tuple[str, int, bool]] = []  # the latest of each node: its name, when, and whether it passed
    is_suspect: bool = False
    announced: bool = False
    nodes: list[str] = []  # those whose failures made it suspect
    example: str = ""  # what one of their checks said
    since: int = 0
    failures: int = 0  # since then
    passes: int = 0  # in a row
    outliers: dict[str, int] = {}  # they failed a test that others then passed: until when they cast no doubt on it
    trying: list[str] = []  # the few nodes whose turn it is to try the test, or to make up a check


class OwedCheck(Row, kw_only=True):
    """A node that is in service with no pass."""

    kind = "owed_check"
    reason: str


class RetiredNode(Row, kw_only=True):
    kind = "retired"


def is_suspect(state: State) -> bool:
    trust = Trust.of(state.meta)
    return trust is not None and trust.is_suspect


def ask(ctx: Context, key: str, reason: str) -> None:
    state = ctx.state
    if checks_of(state, key) is None or (key in state.nodes and state.nodes[key].awaits_full_check):
        return
    if is_suspect(state):
        _owe(ctx, key, reason)
    else:
        cordon(ctx, key, reason)


def _ask_as_new(ctx: Context, key: str, reason: str) -> None:
    if checks_of(ctx.state, key):
        check_tasks.require(ctx, key, "new")
        ask(ctx, key, reason)


def cordon(ctx: Context, key: str, reason: str) -> None:
    _, target = ctx.target(key, WHOLE_NODE, key, None)
    target.routine_check = target.routine_check or reason


def put_off(ctx: Context, node: Node) -> None:
    """A suspect test keeps no node out that has no fault of its own."""
    if (target := node.targets.get(WHOLE_NODE)) and target.routine_check:
        _owe(ctx, node.key, target.routine_check)
        target.routine_check = None
        reason = ReturnReason(CHECKS, "the test is suspect, so its routine check is put off", tuple(ctx.own_cause()))
        ctx.touch(node.key, WHOLE_NODE, reason)


def _owe(ctx: Context, key: str, reason: str) -> None:
    if listed := ctx.state.inventory.get(key):
        ctx.state.put(OwedCheck(key=key, reason=reason))
        _let_back(ctx, listed)


def clear(ctx: Context, key: str) -> None:
    """The node has passed, or an operator vouches for it."""
    check_tasks.forget(ctx, key)
    if listed := ctx.state.inventory.get(key):
        _let_back(ctx, listed)
    if not ctx.state.policy.shadow and (owed := ctx.state.table(OwedCheck).get(key)):
        ctx.state.remove(owed)


def _let_back(ctx: Context, listed: InventoryRow) -> None:
    listed.booted_before = ctx.now
    if not ctx.state.policy.shadow:  # `apply` resumes a node when it sees this
        listed.cleared_at = ctx.now
    ctx.state.save(listed)


def after_boot(ctx: Context, key: str, booted_at: int) -> None:
    listed, said = ctx.state.inventory.get(key), ctx.state.scheduler.get(key)
    if listed and listed.checks and booted_at > listed.booted_before:
        excuse_boots(ctx, key)
        if not (said and said.off):
            ask(ctx, key, "it booted")


def excuse_boots(ctx: Context, key: str) -> None:
    """Those so far call for no further check, however often they are reported."""
    if listed := ctx.state.inventory.get(key):
        listed.booted_before = ctx.now
        ctx.state.save(listed)


def follow_scheduler(ctx: Context, report: SchedulerReported) -> None:
    earlier, said = report
    if earlier.off and said.down:
        ask(ctx, said.key, "it did not wake when the scheduler asked")
    elif earlier.off and not said.off and earlier.was_down:
        ask(ctx, said.key, "it was down before the scheduler powered it down")
    elif earlier.off and not said.off:
        excuse_boots(ctx, said.key)


def after_retirement(ctx: Context, retired: Retired) -> None:
    if retired.device:
        _ask_as_new(ctx, retired.node, f"device {retired.order.device} was retired")
    elif retired.was_listed:
        check_tasks.forget(ctx, retired.node)
        ctx.state.put(RetiredNode(key=retired.node, expires=ctx.now + _RETIRED_MEMORY))
        if owed := ctx.state.table(OwedCheck).get(retired.node):
            ctx.state.remove(owed)


def _check_if_new(ctx: Context, earlier: InventoryRow, listed: InventoryRow) -> None:
    """A node is new when it is first listed, which may be long before its agent says that it has checks."""
    state = ctx.state
    if not earlier.booted_before and earlier == InventoryRow(key=listed.key, name=earlier.name):
        check_tasks.require(ctx, listed.key, "new")
    if listed.checks and check_tasks.due(state, listed.key):
        if check_tasks.take_place(ctx, listed.key, guard.cap(state)):
            ask(ctx, listed.key, "it is new")
        else:
            _owe(ctx, listed.key, "it is new")
            Trust.on(state.meta)  # `trust` makes such checks up, once the cluster has this


def after_listing(ctx: Context, listing: NodeListed) -> None:
    earlier, listed = listing
    state, names = ctx.state, (listed.key, *map(name_key, listed.aliases))
    for alias in names[1:]:
        check_tasks.follow_alias(ctx, alias, listed.key)
        if owed := state.table(OwedCheck).get(alias):
            state.remove(owed)
            state.put(OwedCheck(key=listed.key, reason=owed.reason))
    if not earlier.checks:
        _check_if_new(ctx, earlier, listed)
    for name in names if listed.checks else ():
        if retired := state.table(RetiredNode).get(name):
            state.remove(retired)
            _ask_as_new(ctx, listed.key, "it is back after its retirement")
    # An agent's first report is no swap: a table may spell serials otherwise.
    known = {device.serial for device in earlier.devices.values() if device.serial} if earlier.checks else set()
    if known - {device.serial for device in listed.devices.values()}:
        for device in listed.devices.values():
            if device.serial and device.serial not in known:
                _ask_as_new(ctx, listed.key, f"device {device.name} has a new serial")
