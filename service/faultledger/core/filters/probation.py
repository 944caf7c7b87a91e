"""Lets a standing fall only once the milder one has been called for long enough."""

from faultledger.core.fold import Fold, Why
from faultledger.core.rows import Node, Target
from faultledger.model.levels import STANDINGS
from faultledger.model.times import spell_span

NAME = "probation"


def move(fold: Fold, node: Node, device: str, target: Target, standing: int) -> None:
    """Brings the target's automatic standing to `standing`, now or after the wait."""
    length = fold.state.policy.probation
    if standing < target.automatic and length:
        if target.probation is None or target.probation[0] != standing:
            target.probation = standing, fold.now
            text = f"{STANDINGS[standing]} is called for, and waits {spell_span(length)}"
            fold.note(NAME, text, node_key=node.key, device=target.name)
        end = target.probation[1] + length
        if not fold.passed(end):
            fold.keep_timer(node, f"{NAME}:{device}", end)
            return
        reason = f"{STANDINGS[standing]} has been called for throughout {spell_span(length)} of probation"
        fold.why[node.key, device] = Why(NAME, reason)
    target.automatic = standing
    if target.probation:
        cancel(node, device, target)


def cancel(node: Node, device: str, target: Target) -> None:
    target.probation = None
    node.timers.pop(f"{NAME}:{device}", None)
