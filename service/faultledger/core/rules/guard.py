"""Bounds how many nodes automation takes out of service, and how fast.

A node that is called to go out joins a queue (`Node.waiting`), and is only degraded until there is room. Under a
share, the nodes that the inventory lists and all other names are two pools, so that a stray name changes no bound.
"""

from fractions import Fraction
from math import ceil
from typing import Any, NamedTuple

from faultledger.core import shadow
from faultledger.core.context import Context, FallReason, RuleContext
from faultledger.core.guard_index import Cause
from faultledger.core.rows import Memory, Meta, Node
from faultledger.core.rule import CodeTable, Rule, Section
from faultledger.core.state import State
from faultledger.core.timers import timer
from faultledger.model import values
from faultledger.model.decisions import GuardDecision
from faultledger.model.levels import CORDON
from faultledger.model.times import spell_span
from faultledger.model.values import fields, integer, optional

NAME = "guard"
DEFAULT_SHARE = 0.1

_LEAST_CAP = 2
_UNLISTED_ALLOWANCE = 50
_LEAST_SHARING = 3  # fewer nodes with one code are no sign of a false alarm


class GuardMemory(Memory, kw_only=True):
    owner = NAME
    tripped: bool = False  # as last announced
    admissions: list[int] = []  # when nodes went out, within the rate's window


def _share(value: object) -> float:
    if isinstance(value, str) and value.strip().endswith("%"):
        return round(values.number(0, 100)(value.strip()[:-1]) / 100, 10)
    return values.number(0, 1)(value)


_rate = fields({"nodes": integer(1, 100_000), "per": values.micros}, required=("nodes", "per"))
_bounds = fields(
    {
        "max_nodes": optional(integer(0)),
        "max_share": optional(_share),
        "max_unlisted": integer(0),
        "max_rate": optional(_rate),
    }
)


class Guard(Rule):
    name = NAME
    section = Section(NAME, optional(_bounds), {"max_share": DEFAULT_SHARE})

    def __init__(self, setting: dict[str, Any], table: CodeTable) -> None:
        share, rate = setting.get("max_share"), setting.get("max_rate") or {}
        self.max_nodes: int | None = setting.get("max_nodes")
        self.max_share = Fraction(str(DEFAULT_SHARE if share is None else share))  # in floats, 0.1 of 30 rounds up to 4
        self.max_unlisted: int = setting.get("max_unlisted", _UNLISTED_ALLOWANCE)
        self.rate_nodes: int | None = rate.get("nodes")
        self.rate_per: int = rate.get("per", 0)


class GuardExchange(Rule):
    """While one code fills the guard, a node with another fault goes out in the place of one that has only that."""

    name = "guard_exchange"
    section = Section(name, lambda value: None if value is None or not values.boolean(value) else True, True)


def _memory(state: State) -> GuardMemory:
    return GuardMemory.on(state.meta)


def is_tripped(state: State) -> bool:
    memory = GuardMemory.of(state.meta)
    return memory is not None and memory.tripped


def cap(state: State, listed: bool | None = None) -> int | None:
    """Of one pool: by default the inventory's, if there is one."""
    rule = state.policy.rule(Guard)
    if rule is None or rule.max_nodes is not None:
        return rule.max_nodes if rule else None
    if _pool(state, listed):
        return max(_LEAST_CAP, ceil(rule.max_share * len(state.inventory)))
    return rule.max_unlisted


def default_cap(state: State) -> int:
    return (
        max(_LEAST_CAP, ceil(Fraction(str(DEFAULT_SHARE)) * len(state.inventory)))
        if state.inventory
        else _UNLISTED_ALLOWANCE
    )


def count_out(state: State, listed: bool | None = None) -> int:
    """The nodes that count toward that pool's cap."""
    rule = state.policy.rule(Guard)
    return len(state.outages.out[_pool(state, listed)]) if rule and rule.max_nodes is None else state.outages.all_out


def _pool(state: State, listed: bool | None) -> bool:
    return bool(state.inventory) if listed is None else listed


def bound_reached(state: State, listed: bool) -> str | None:
    """Why no further node of that pool may go out now, if so."""
    most, out = cap(state, listed), count_out(state, listed)
    if most is not None and out >= most:
        are_strays = state.inventory and not listed and out != state.outages.all_out
        return f"{out} nodes{' that the inventory lacks' if are_strays else ''} are out, and the guard's cap is {most}"
    return _rate_reached(state)


def _rate_reached(state: State) -> str | None:
    rule, memory = state.policy.rule(Guard), GuardMemory.of(state.meta)
    if rule and memory and rule.rate_nodes is not None and len(memory.admissions) >= rule.rate_nodes:
        return f"the guard lets {rule.rate_nodes} nodes go out per {spell_span(rule.rate_per)}"
    return None


class Moves(NamedTuple):
    admitted: list[Node]
    returned: list[Node]  # to make room


def admit(ctx: RuleContext, newcomers: list[Node]) -> Moves:
    """Queues the nodes that want to go out, and lets as many go as there is room for, longest waiting first."""
    state, moves = ctx.state, Moves([], [])
    admissions = _memory(state).admissions
    if not (newcomers or state.outages.waiting or admissions):
        return moves
    for node in newcomers:
        node.waiting = ctx.next_order()
        state.file_node(node)
    rule = state.policy.rule(Guard)
    is_paced = rule is not None and rule.rate_nodes is not None
    per = rule.rate_per if rule else 0
    while admissions and (not is_paced or ctx.passed(admissions[0] + per)):
        del admissions[0]

    while chosen := _next_with_room(state) or _next_by_exchange(ctx, moves.returned):
        chosen.waiting, chosen.out = None, True
        state.file_node(chosen)
        moves.admitted.append(chosen)
        if is_paced:
            admissions.append(ctx.now)
    _room_in_rate.keep(ctx, state.meta, admissions[0] + per if admissions else None)
    for node in newcomers:
        if node.waiting is not None:
            ctx.note(NAME, f"it is held back: {bound_reached(state, node.key in state.inventory)}", node_key=node.key)
    return moves


def _next_with_room(state: State) -> Node | None:
    heads = [(place, key) for place, key, listed in state.outages.first_in_line() if not bound_reached(state, listed)]
    return state.nodes[min(heads)[1]] if heads else None


def _next_by_exchange(ctx: RuleContext, returned: list[Node]) -> Node | None:
    state, index = ctx.state, ctx.state.outages
    if not index.waiting or not state.policy.rule(GuardExchange) or _rate_reached(state):
        return None
    shared, pairs = _shared_cause(ctx), []
    for listed, lines in index.lines.items() if shared else ():
        pools = (True, False) if count_out(state, listed) == index.all_out else (listed,)
        if any(index.may_return.get((pool, shared)) for pool in pools):
            first = min((line[0] for cause, line in lines.items() if not set(cause) <= set(shared)), default=None)
            if first and (found := _giver(ctx, shared, pools)):
                pairs.append((first, found))
    if not pairs:
        return None
    (_, key), giver = min(pairs, key=lambda pair: pair[0])
    giver.out, giver.waiting = False, ctx.next_order()
    state.file_node(giver)
    returned.append(giver)
    reason = f"it gives its place to {state.nodes[key].name}, whose fault is not the one that most nodes share"
    for device in giver.targets:
        ctx.falls[giver.key, device] = FallReason(NAME, reason, tuple(ctx.own_cause()))
    return state.nodes[key]


def _giver(ctx: RuleContext, shared: Cause, pools: tuple[bool, ...]) -> Node | None:
    """Of those that may return, one with no repair ordered if there is one, and then the last that went out."""
    state = ctx.state
    groups = [state.outages.may_return.get((pool, shared), set()) for pool in pools]
    nodes = [state.nodes[key] for group in groups for key in group]
    for node in sorted(nodes, key=lambda node: (not node.repairs, node.out_since or ctx.now, node.key), reverse=True):
        if _may_return(state, node):
            return node
        for group in groups:
            group.discard(node.key)
    return None


def _shared_cause(ctx: RuleContext) -> Cause:
    """The commonest cause, if it has tripped the guard: most of the queue has it, or most of all that are out or wait.

    A node that has another fault besides has it too, since a false alarm does not spare the dead GPUs.
    """
    index = ctx.state.outages
    _, cause = index.by_frequency[-1]
    with_a_code = min((index.causes_with[code] for code in cause), key=len, default=set())
    wider = list(filter(set(cause).issubset, with_a_code))
    waiting = sum(index.waiting_by_cause[each] for each in wider)
    sharing = waiting + sum(index.out_by_cause[each] for each in wider)
    fills_all = sharing >= min(_LEAST_SHARING, index.all_out + 1) and 2 * sharing > index.all_out + len(index.waiting)
    fills_queue = waiting >= _LEAST_SHARING and 2 * waiting > len(index.waiting)
    return cause if waiting and (fills_all or fills_queue) else ()


def _may_return(state: State, node: Node) -> bool:
    """Not one whose repair has begun, that awaits a check, or that a person has been called to."""
    targets = node.targets.values()
    if node.rebooted or any(repair.claimed_by for repair in node.repairs.values()):
        return False
    if any(target.escalation or target.routine_check for target in targets):
        return False
    if any(target.unchecked_fault and target.wanted < CORDON for target in targets):
        return False
    is_repaired = any(fault.episode and fault.episode.repaired for fault in state.active_on(node.key))
    return not is_repaired and any(target.wanted >= CORDON for target in targets)


@timer("guard_rate", str)
def _room_in_rate(ctx: RuleContext, meta: Meta, _: str) -> None:
    """The stages run after any timer, and `admit` with them."""


def announce(ctx: Context) -> None:
    state = ctx.state
    tripped = bool(state.outages.waiting)
    for node, _ in ctx.settled:
        state.outages.reconsider(node.key)  # the stages after `admit` change it too
    if tripped == is_tripped(state):
        return
    _memory(state).tripped = tripped
    shadow.guard_changed(state)
    pool = min(state.outages.first_in_line())[2] if tripped else _pool(state, None)
    ctx.issue(
        GuardDecision(
            **ctx.next_header(),
            action="guard_tripped" if tripped else "guard_cleared",
            rule=NAME,
            reason=str(bound_reached(state, pool)) if tripped else "no node waits any more",
            causes=ctx.own_cause(),
            cap=cap(state, pool),
            out=count_out(state, pool),
            waiting=len(state.outages.waiting),
        )
    )


def leave_shadow(state: State) -> None:
    if shadow.GuardDiffers.take(state.meta):
        _memory(state).tripped = not is_tripped(state)
