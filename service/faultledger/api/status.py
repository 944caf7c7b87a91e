"""A cluster's status, with the problems of the service, of the rules and of the agents in one."""

from msgspec import structs

from faultledger.model.view_types import FleetView
from faultledger.store.clusters import Status
from faultledger.store.heartbeats import RefusedAgents


class ClusterStatus(Status, kw_only=True):
    fleet: FleetView | None
    refused_agents: int = 0  # nodes whose heartbeats come with a token that has expired or was revoked


def whole_status(status: Status, fleet: FleetView | None, refused: RefusedAgents | None) -> ClusterStatus:
    problems = [status.problem]
    if fleet and not status.imported:
        problems += fleet.problems
    if refused:
        others = f", and so are those of {refused.nodes - 1:,} more" if refused.nodes > 1 else ""
        problems.append(
            f"the token {refused.token!r} of the agent on {refused.node} is refused{others}: it has expired or was "
            "revoked, and no fault is heard of until the agent has a new one"
        )
    fields = structs.asdict(structs.replace(status, problem="; ".join(filter(None, problems)) or None))
    return ClusterStatus(**fields, fleet=fleet, refused_agents=refused.nodes if refused else 0)
