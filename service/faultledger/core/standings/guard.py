"""Bounds how many nodes automation takes out of service, and how fast.

A node that is called to go out joins a queue (`Node.waiting`), and is only degraded until there is room. Under a
share, the nodes that the inventory lists and all other names are two pools, so that a stray name changes no bound.
"""

from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import Annotated, Any, NamedTuple

from faultledger.core.fleet.node_rows import ESCALATIONS, REPAIRS, Node
from faultledger.core.fleet.rows import Memory, Meta
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context, ReturnReason
from faultledger.core.kernel.sections import Section
from faultledger.core.kernel.timers import timer
from faultledger.core.standings.guard_index import Cause, GuardIndex
from faultledger.model import values
from faultledger.model.decisions import DecisionJson, GuardDecision
from faultledger.model.fields import Count, Micros, whole_number
from faultledger.model.forms import Form, PolicyObject
from faultledger.model.levels import CORDON
from faultledger.model.times import spell_span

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


class Rate(PolicyObject, kw_only=True, frozen=True):
    nodes: Annotated[int, whole_number(1, 100_000)]
    per: Micros


class GuardSettings(PolicyObject, kw_only=True, frozen=True):
    max_nodes: Count | None = None
    max_share: Annotated[float, Form(_share, {"type": ["number", "string"], "examples": [0.1, "10%"]})] | None = None
    max_unlisted: Count = _UNLISTED_ALLOWANCE
    max_rate: Rate | None = None


def _behind(written: Any, decision: DecisionJson, _: set[str]) -> Any:
    return written if decision.get("wanted") or decision["action"].startswith("guard_") else None


GUARD: Section[GuardSettings] = Section(NAME, GuardSettings | None, {"max_share": DEFAULT_SHARE}, _behind)
# While one code fills the guard, a node with another fault goes out in the place of one that has only that.
EXCHANGE: Section[bool] = Section("guard_exchange", bool | None, True)


class GuardDiffers(Memory):
    """On the cluster: the guard has tripped or cleared in shadow alone."""

    owner = "shadow"


def _memory(state: State) -> GuardMemory:
    return GuardMemory.on(state.meta)


def is_tripped(state: State) -> bool:
    memory = GuardMemory.of(state.meta)
    return memory is not None and memory.tripped


def cap(state: State, listed: bool | None = None) -> int | None:
    """Of one pool: by default the inventory's, if there is one."""
    bounds = GUARD.of(state)
    if bounds is None or bounds.max_nodes is not None:
        return bounds.max_nodes if bounds else None
    if _pool(state, listed):
        return _share_of(len(state.inventory), DEFAULT_SHARE if bounds.max_share is None else bounds.max_share)
    return bounds.max_unlisted


def default_cap(state: State) -> int:
    return _share_of(len(state.inventory), DEFAULT_SHARE) if state.inventory else _UNLISTED_ALLOWANCE


@lru_cache(maxsize=64)
def _share_of(nodes: int, share: float) -> int:
    return max(_LEAST_CAP, ceil(Fraction(str(share)) * nodes))  # in floats, 0.1 of 30 rounds up to 4


def count_out(state: State, listed: bool | None = None) -> int:
    """The nodes that count toward that pool's cap."""
    bounds, index = GUARD.of(state), state.index(GuardIndex)
    return len(index.out[_pool(state, listed)]) if bounds and bounds.max_nodes is None else index.all_out


def _pool(state: State, listed: bool | None) -> bool:
    return bool(state.inventory) if listed is None else listed


def bound_reached(state: State, listed: bool) -> str | None:
    """Why no further node of that pool may go out now, if so."""
    most, out = cap(state, listed), count_out(state, listed)
    if most is not None and out >= most:
        are_strays = state.inventory and not listed and out != state.index(GuardIndex).all_out
        which = " that the inventory lacks" if are_strays else ""
        return f"{out} nodes{which} are out for faults, and the guard's cap is {most}"
    return _rate_reached(state)


def _rate_reached(state: State) -> str | None:
    bounds, memory = GUARD.of(state), GuardMemory.of(state.meta)
    if bounds and memory and bounds.max_rate and len(memory.admissions) >= bounds.max_rate.nodes:
        return f"the guard lets {bounds.max_rate.nodes} nodes go out per {spell_span(bounds.max_rate.per)}"
    return None


class Moves(NamedTuple):
    admitted: list[Node]
    returned: list[Node]  # to make room


def admit(ctx: Context, newcomers: list[Node]) -> Moves:
    """Queues the nodes that want to go out, and lets as many go as there is room for, longest waiting first."""
    state, moves = ctx.state, Moves([], [])
    admissions = _memory(state).admissions
    if not (newcomers or state.index(GuardIndex).waiting or admissions):
        return moves
    for node in newcomers:
        node.waiting = ctx.next_order()
        state.file_node(node)
    bounds = GUARD.of(state)
    is_paced, per = (True, bounds.max_rate.per) if bounds and bounds.max_rate else (False, 0)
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
    heads = [
        (place, key)
        for place, key, listed in state.index(GuardIndex).first_in_line()
        if not bound_reached(state, listed)
    ]
    return state.nodes[min(heads)[1]] if heads else None


def _next_by_exchange(ctx: Context, returned: list[Node]) -> Node | None:
    state, index = ctx.state, ctx.state.index(GuardIndex)
    if not index.waiting or not EXCHANGE.of(state) or _rate_reached(state):
        return None
    shared, pairs = _shared_cause(ctx), []
    for listed, lines in index.lines.items() if shared else ():
        pools = (True, False) if count_out(state, listed) == index.all_out else (listed,)
        if any(index.may_return.get((pool, shared)) for pool in pools):
            first = min((line[0] for cause, line in lines.items() if not set(cause) <= set(shared)), default=None)
            if first and (found := _node_to_return(ctx, shared, pools)):
                pairs.append((first, found))
    if not pairs:
        return None
    (_, key), returning = min(pairs, key=lambda pair: pair[0])
    returning.out, returning.waiting = False, ctx.next_order()
    state.file_node(returning)
    returned.append(returning)
    reason = f"it gives its place to {state.nodes[key].name}, whose fault is not the one that most nodes share"
    for device in returning.targets:
        ctx.return_reasons[returning.key, device] = ReturnReason(NAME, reason, tuple(ctx.own_cause()))
    return state.nodes[key]


def _node_to_return(ctx: Context, shared: Cause, pools: tuple[bool, ...]) -> Node | None:
    """Of those that may return, one with no repair ordered if there is one, and then the last that went out."""
    state = ctx.state
    groups = [state.index(GuardIndex).may_return.get((pool, shared), set()) for pool in pools]
    nodes = [state.nodes[key] for group in groups for key in group]
    for node in sorted(
        nodes, key=lambda node: (not node.tasks_of(REPAIRS), node.out_since or ctx.now, node.key), reverse=True
    ):
        if _may_return(state, node):
            return node
        for group in groups:
            group.discard(node.key)
    return None


def _shared_cause(ctx: Context) -> Cause:
    """The commonest cause, if it has tripped the guard: most of the queue has it, or most of all that are out or wait.

    A node that has another fault besides has it too, since a false alarm does not spare the dead GPUs.
    """
    index = ctx.state.index(GuardIndex)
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
    if node.rebooted or any(repair.claimed_by for repair in node.tasks_of(REPAIRS).values()):
        return False
    if node.tasks_of(ESCALATIONS) or any(target.routine_check for target in targets):
        return False
    if any(target.unchecked_fault and target.wanted < CORDON for target in targets):
        return False
    is_repaired = any(fault.episode and fault.episode.repaired for fault in state.active_on(node.key))
    return not is_repaired and any(target.wanted >= CORDON for target in targets)


@timer("guard_rate", str)
def _room_in_rate(ctx: Context, meta: Meta, _: str) -> None:
    """The stages run after any timer, and `admit` with them."""


def announce(ctx: Context) -> None:
    state, index = ctx.state, ctx.state.index(GuardIndex)
    tripped = bool(index.waiting)
    for node, _ in ctx.settled:
        index.reconsider(node.key)  # the stages after `admit` change it too
    if tripped == is_tripped(state):
        return
    _memory(state).tripped = tripped
    if state.policy.shadow and not GuardDiffers.take(state.meta):
        GuardDiffers.on(state.meta)
    pool = min(index.first_in_line())[2] if tripped else _pool(state, None)
    ctx.issue(
        GuardDecision(
            **ctx.next_header(),
            action="guard_tripped" if tripped else "guard_cleared",
            rule=NAME,
            reason=str(bound_reached(state, pool)) if tripped else "no node waits any more",
            causes=ctx.own_cause(),
            cap=cap(state, pool),
            out=count_out(state, pool),
            waiting=len(index.waiting),
        )
    )


def return_to_live(state: State) -> None:
    if GuardDiffers.take(state.meta):
        _memory(state).tripped = not is_tripped(state)
