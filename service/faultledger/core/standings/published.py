"""The standings that consumers have received. In shadow mode the fold runs on as usual, and they receive none of it.

Only a difference from what was published live is remembered, so outside shadow mode no node has this memory.
"""

from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.rows import Memory
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import LeftShadow
from faultledger.core.standings import guard
from faultledger.model.levels import CORDON


class Published(Memory, kw_only=True):
    owner = "shadow"
    standings: dict[str, int] = {}  # by device, where it differs


def live_standing(node: Node, device: str) -> int:
    published, standing = Published.of(node), node.targets[device].standing
    return published.standings.get(device, standing) if published else standing


def standing_changed(state: State, node: Node, device: str, previous: int, seq: int) -> None:
    if not state.policy.shadow:
        node.live_seq = seq
        return
    published = Published.on(node)
    if published.standings.setdefault(device, previous) == node.targets[device].standing:
        del published.standings[device]


def return_to_live(ctx: Context, _: LeftShadow) -> None:
    """Puts back what consumers last received. Settling then issues each difference."""
    guard.return_to_live(ctx.state)
    for node in ctx.state.nodes.values():
        for device, standing in (Published.take(node) or Published()).standings.items():
            node.targets[device].standing = standing
            if standing >= CORDON:
                node.targets[device].unchecked_fault = True  # a check in shadow was only taken as passed
