"""What the parts of `apply` share."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from faultledger.client import Client
from faultledger.schedulers.apply.clocks import Clocks
from faultledger.schedulers.apply.outbox import ApplyOutbox
from faultledger.schedulers.apply.standings import NodeStanding
from faultledger.schedulers.scheduler import JobUpdate, NodeUpdate, Scheduler, SchedulerNode, Work


class ApplyContext:
    def __init__(
        self,
        client: Client,
        scheduler: Scheduler,
        *,
        dry_run: bool,
        show: Callable[[NodeUpdate | JobUpdate], None],
        warn: Callable[[str], None],
    ) -> None:
        self.client, self.dry_run, self.show, self.warn = client, dry_run, show, warn
        self.source = f"apply-{scheduler.name.lower()}"  # of its entries, and the name in which it claims repairs
        self.outbox = ApplyOutbox(client, self.source, dry_run=dry_run, warn=warn)
        self.clocks = Clocks(client, scheduler)


class NodePair(NamedTuple):
    """One node, as the scheduler and the log each have it."""

    node: SchedulerNode
    standing: NodeStanding
    work: Work | None


class JobExecutor(Protocol):
    """What `apply` does for jobs."""

    def once(self) -> bool:
        """False if the scheduler has refused something."""

    def run(self, interval: float) -> None:
        """For ever, on a thread of its own."""


class SchedulerExecutor(Protocol):
    """What `apply` can do toward a repair, beyond taking the node out."""

    def act(self, pairs: Sequence[NodePair]) -> Iterable[NodeUpdate]:
        """Takes each node's next step. It is given the nodes that are out, or that the scheduler is to reboot."""
