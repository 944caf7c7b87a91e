"""Where a runner is: the job, its nodes, and what the scheduler there can do for it."""

from typing import NamedTuple

from faultledger.client import Client
from faultledger.model.view_types import PlacementView


class JobSite:
    """Hosts with no scheduler. A subclass raises `UserError` with its scheduler's own words when that refuses."""

    # The scheduler deletes a runner that is given back, and starts another. It also ends the job.
    replaces_runners = False
    # Seconds for the scheduler to see that a runner has exited, before its node is given back.
    exit_seconds = 0.0

    def address_of(self, node: str) -> str:
        return node

    def follow(self, view: PlacementView) -> list[str] | None:
        """Takes the service's latest view. Gives the nodes to start on, if the scheduler has since named others."""
        return None

    def why_it_keeps(self, node: str) -> str | None:
        """If the node cannot be given back."""
        return None

    def give_back(self, node: str) -> None:
        pass

    def requeue(self) -> None:
        pass


class Place(NamedTuple):
    """In a pod, every node here and in the rest of the runner is a pod."""

    site: JobSite
    client: Client
    job: str
    node: str
    nodes: list[str]  # those that start
    spares: list[str]
    secret: str  # what all the job's runners know
    attempt: int | None = None
    address: str | None = None  # this runner's, if the scheduler says
    view: PlacementView | None = None  # if it has had to ask the service
