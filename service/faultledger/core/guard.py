"""Bounds how many nodes automation takes out of service, and how fast."""

from heapq import heappop
from math import ceil

from faultledger.core.fold import Fold
from faultledger.core.rows import Node
from faultledger.core.state import State
from faultledger.model.times import spell_span

NAME = "guard"

_LEAST_CAP = 2
_LEAST_CAP_OF_UNKNOWN_FLEET = 50


def cap(state: State) -> int | None:
    rule = state.policy.guard
    if rule is None or rule.max_nodes is not None:
        return rule.max_nodes if rule else None
    least = _LEAST_CAP if state.inventory and not state.strangers else _LEAST_CAP_OF_UNKNOWN_FLEET
    return max(least, ceil(rule.max_share * len(state.inventory)))


def bound_reached(state: State) -> str | None:
    """Why no further node may go out now, if so."""
    rule, most = state.policy.guard, cap(state)
    if rule is None or most is None:
        return None
    if len(state.out) >= most:
        return f"{len(state.out)} nodes are out, and the guard's cap is {most}"
    if rule.rate_nodes is not None and len(state.meta.admissions) >= rule.rate_nodes:
        return f"the guard lets {rule.rate_nodes} nodes go out per {spell_span(rule.rate_per)}"
    return None


def admit(fold: Fold, newcomers: list[Node]) -> list[Node]:
    """Queues the nodes that want to go out, and lets as many go as there is room for, longest waiting first."""
    state, meta, rule = fold.state, fold.state.meta, fold.state.policy.guard
    for node in newcomers:
        node.waiting = fold.next_order()
        state.file_node(node)
    is_paced = rule is not None and rule.rate_nodes is not None
    per = rule.rate_per if rule else 0
    while meta.admissions and (not is_paced or fold.passed(meta.admissions[0] + per)):
        del meta.admissions[0]

    admitted = []
    while state.waiting and not bound_reached(state):
        place, key = heappop(state.queue)
        if state.waiting.get(key) == place:
            node = state.nodes[key]
            node.waiting, node.out = None, True
            state.file_node(node)
            admitted.append(node)
            if is_paced:
                meta.admissions.append(fold.now)
    if len(state.queue) > 2 * len(state.waiting):
        state.queue = sorted((place, key) for key, place in state.waiting.items())
    fold.keep_timer(meta, NAME, meta.admissions[0] + per if meta.admissions else None)
    for node in newcomers:
        if node.waiting is not None:
            fold.note(NAME, f"it is held back: {bound_reached(state)}", node_key=node.key)
    return admitted


def announce(fold: Fold) -> None:
    state, meta = fold.state, fold.state.meta
    tripped = bool(state.waiting)
    if tripped == meta.guard_tripped:
        return
    meta.guard_tripped = tripped
    if not state.policy.shadow:
        meta.guard_tripped_live = tripped
    fold.emit(
        "guard_tripped" if tripped else "guard_cleared",
        {
            "rule": NAME,
            "reason": bound_reached(state) if tripped else "no node waits any more",
            "causes": [] if fold.firing else [fold.position],
            "cap": cap(state),
            "out": len(state.out),
            "waiting": len(state.waiting),
        },
    )
