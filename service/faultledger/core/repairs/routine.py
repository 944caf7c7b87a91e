"""Routine checks: a node that has no fault is checked all the same, after something that may have changed it.

It is cordoned until it passes. While the test is suspect it stays in service instead, and owes the check.
"""

from faultledger.core.context import FallReason, RuleContext
from faultledger.core.repairs.terms import Checks, checks_of
from faultledger.core.rows import InventoryRow, Memory, Node, Row
from faultledger.core.rule import Rule
from faultledger.core.state import State
from faultledger.core.timers import row_removal
from faultledger.model.names import WHOLE_NODE, name_key
from faultledger.model.times import DAY

NAME = "routine_check"

_RETIRED_MEMORY = 400 * DAY


class Trust(Memory, kw_only=True):
    """On the cluster: how far the test is believed. See `trust`."""

    owner = Checks.name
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


class Retired(Row, kw_only=True):
    kind = "retired"


class RoutineChecks(Rule):
    name = NAME
    rows = (OwedCheck, Retired)


def is_suspect(state: State) -> bool:
    trust = Trust.of(state.meta)
    return trust is not None and trust.is_suspect


def needs_other_check(node: Node) -> bool:
    """It has been out for a fault or under a hold."""
    return any(target.unchecked_fault or target.unchecked_hold for target in node.targets.values())


def ask(ctx: RuleContext, key: str, reason: str) -> None:
    state = ctx.state
    if checks_of(state, key) is None or (key in state.nodes and needs_other_check(state.nodes[key])):
        return
    if is_suspect(state):
        _owe(ctx, key, reason)
    else:
        cordon(ctx, key, reason)


def cordon(ctx: RuleContext, key: str, reason: str) -> None:
    _, target = ctx.target(key, WHOLE_NODE, key, None)
    target.routine_check = target.routine_check or reason


def put_off(ctx: RuleContext, node: Node) -> None:
    """A suspect test keeps no node out that has no fault of its own."""
    if (target := node.targets.get(WHOLE_NODE)) and target.routine_check:
        _owe(ctx, node.key, target.routine_check)
        target.routine_check = None
        fall = FallReason(Checks.name, "the test is suspect, so its routine check is put off", tuple(ctx.own_cause()))
        ctx.touch(node.key, WHOLE_NODE, fall)


def _owe(ctx: RuleContext, key: str, reason: str) -> None:
    if listed := ctx.state.inventory.get(key):
        ctx.state.put(OwedCheck(key=key, reason=reason))
        _let_back(ctx, listed)


def clear(ctx: RuleContext, key: str) -> None:
    """The node has passed, or an operator vouches for it."""
    if listed := ctx.state.inventory.get(key):
        _let_back(ctx, listed)
    if not ctx.state.policy.shadow and (owed := ctx.state.table(OwedCheck).get(key)):
        ctx.state.remove(owed)


def _let_back(ctx: RuleContext, listed: InventoryRow) -> None:
    listed.booted_before = ctx.now
    if not ctx.state.policy.shadow:  # `apply` resumes a node on this word
        listed.cleared_at = ctx.now
    ctx.state.save(listed)


def after_boot(ctx: RuleContext, key: str, booted_at: int) -> None:
    listed, said = ctx.state.inventory.get(key), ctx.state.scheduler.get(key)
    if listed and listed.checks and booted_at > listed.booted_before:
        excuse_boots(ctx, key)
        if not (said and said.off):
            ask(ctx, key, "it booted")


def excuse_boots(ctx: RuleContext, key: str) -> None:
    """Those so far call for no further check, however often they are reported."""
    if listed := ctx.state.inventory.get(key):
        listed.booted_before = ctx.now
        ctx.state.save(listed)


def after_retirement(ctx: RuleContext, key: str) -> None:
    ctx.state.put(row := Retired(key=key))
    row_removal.set(ctx, row, ctx.now + _RETIRED_MEMORY)
    if owed := ctx.state.table(OwedCheck).get(key):
        ctx.state.remove(owed)


def after_listing(ctx: RuleContext, earlier: InventoryRow, listed: InventoryRow) -> None:
    state, names = ctx.state, (listed.key, *map(name_key, listed.aliases))
    for alias in names[1:]:
        if owed := state.table(OwedCheck).get(alias):
            state.remove(owed)
            state.put(OwedCheck(key=listed.key, reason=owed.reason))
    for name in names if listed.checks else ():
        if retired := state.table(Retired).get(name):
            state.remove(retired)
            ask(ctx, listed.key, "it is back after its retirement")
    # An agent's first word is no swap: a table may spell serials otherwise.
    known = {device.serial for device in earlier.devices.values() if device.serial} if earlier.checks else set()
    if known - {device.serial for device in listed.devices.values()}:
        for device in listed.devices.values():
            if device.serial and device.serial not in known:
                ask(ctx, listed.key, f"device {device.name} has a new serial")
