"""What `apply` can do toward a repair, beyond taking the node out."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from faultledger.consumers.standings import Standing
from faultledger.schedulers.scheduler import NodeUpdate, SchedulerNode, Work


class Pair(NamedTuple):
    """One node, as the scheduler and the log each have it."""

    node: SchedulerNode
    standing: Standing
    work: Work | None


class Executor(Protocol):
    def act(self, pairs: Sequence[Pair]) -> Iterable[NodeUpdate]:
        """Takes each node's next step. It is given the nodes that are out, or that the scheduler is to reboot."""
