"""Bounds how many nodes automation takes out of service, and how fast.

A node that is called to go out joins a queue (`Node.waiting`), and is only degraded until there is room.
"""

from fractions import Fraction
from heapq import heappop
from math import ceil
from typing import Any

from faultledger.core import shadow
from faultledger.core.context import Context, RuleContext
from faultledger.core.rows import Memory, Meta, Node
from faultledger.core.rule import CodeTable, Rule, Section
from faultledger.core.state import State
from faultledger.core.timers import timer
from faultledger.model import values
from faultledger.model.decisions import GuardDecision
from faultledger.model.times import spell_span
from faultledger.model.values import fields, integer, optional

NAME = "guard"
DEFAULT_SHARE = 0.1

_LEAST_CAP = 2
_LEAST_CAP_OF_UNKNOWN_FLEET = 50


class GuardMemory(Memory, kw_only=True):
    owner = NAME
    tripped: bool = False  # as last announced
    admissions: list[int] = []  # when nodes went out, within the rate's window


def _share(value: object) -> float:
    if isinstance(value, str) and value.strip().endswith("%"):
        return round(values.number(0, 100)(value.strip()[:-1]) / 100, 10)
    return values.number(0, 1)(value)


_rate = fields({"nodes": integer(1, 100_000), "per": values.micros}, required=("nodes", "per"))
_bounds = fields({"max_nodes": optional(integer(0)), "max_share": optional(_share), "max_rate": optional(_rate)})


class Guard(Rule):
    name = NAME
    section = Section(NAME, optional(_bounds), {"max_share": DEFAULT_SHARE})

    def __init__(self, setting: dict[str, Any], table: CodeTable) -> None:
        share, rate = setting.get("max_share"), setting.get("max_rate") or {}
        self.max_nodes: int | None = setting.get("max_nodes")
        self.max_share = Fraction(str(DEFAULT_SHARE if share is None else share))  # in floats, 0.1 of 30 rounds up to 4
        self.rate_nodes: int | None = rate.get("nodes")
        self.rate_per: int = rate.get("per", 0)


def _memory(state: State) -> GuardMemory:
    return GuardMemory.on(state.meta)


def is_tripped(state: State) -> bool:
    memory = GuardMemory.of(state.meta)
    return memory is not None and memory.tripped


def cap(state: State) -> int | None:
    rule = state.policy.rule(Guard)
    if rule is None or rule.max_nodes is not None:
        return rule.max_nodes if rule else None
    least = _LEAST_CAP if state.inventory and not state.unlisted else _LEAST_CAP_OF_UNKNOWN_FLEET
    return max(least, ceil(rule.max_share * len(state.inventory)))


def bound_reached(state: State) -> str | None:
    """Why no further node may go out now, if so."""
    rule, most = state.policy.rule(Guard), cap(state)
    if rule is None or most is None:
        return None
    if len(state.out) >= most:
        return f"{len(state.out)} nodes are out, and the guard's cap is {most}"
    if rule.rate_nodes is not None and len(_memory(state).admissions) >= rule.rate_nodes:
        return f"the guard lets {rule.rate_nodes} nodes go out per {spell_span(rule.rate_per)}"
    return None


def admit(ctx: RuleContext, newcomers: list[Node]) -> list[Node]:
    """Queues the nodes that want to go out, and lets as many go as there is room for, longest waiting first."""
    state = ctx.state
    admissions = _memory(state).admissions
    if not (newcomers or state.waiting or admissions):
        return []
    for node in newcomers:
        node.waiting = ctx.next_order()
        state.file_node(node)
    rule = state.policy.rule(Guard)
    is_paced = rule is not None and rule.rate_nodes is not None
    per = rule.rate_per if rule else 0
    while admissions and (not is_paced or ctx.passed(admissions[0] + per)):
        del admissions[0]

    admitted = []
    while state.waiting and not bound_reached(state):
        place, key = heappop(state.queue)
        if state.waiting.get(key) == place:
            node = state.nodes[key]
            node.waiting, node.out = None, True
            state.file_node(node)
            admitted.append(node)
            if is_paced:
                admissions.append(ctx.now)
    if len(state.queue) > 2 * len(state.waiting):
        state.queue = sorted((place, key) for key, place in state.waiting.items())
    _room_in_rate.keep(ctx, state.meta, admissions[0] + per if admissions else None)
    for node in newcomers:
        if node.waiting is not None:
            ctx.note(NAME, f"it is held back: {bound_reached(state)}", node_key=node.key)
    return admitted


@timer("guard_rate", str)
def _room_in_rate(ctx: RuleContext, meta: Meta, _: str) -> None:
    """The stages run after any timer, and `admit` with them."""


def announce(ctx: Context) -> None:
    state = ctx.state
    tripped = bool(state.waiting)
    if tripped == is_tripped(state):
        return
    _memory(state).tripped = tripped
    shadow.guard_changed(state)
    ctx.issue(
        GuardDecision(
            **ctx.next_header(),
            action="guard_tripped" if tripped else "guard_cleared",
            rule=NAME,
            reason=str(bound_reached(state)) if tripped else "no node waits any more",
            causes=ctx.own_cause(),
            cap=cap(state),
            out=len(state.out),
            waiting=len(state.waiting),
        )
    )


def leave_shadow(state: State) -> None:
    if shadow.GuardDiffers.take(state.meta):
        _memory(state).tripped = not is_tripped(state)
