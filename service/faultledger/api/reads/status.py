"""A cluster's status, with the problems of the service, of the rules and of the agents in one."""

from msgspec import structs

from faultledger.api.auth.pods import AGENT_PREFIX
from faultledger.model.answers import ClusterStatus, FoldStatus
from faultledger.model.view_types import ClusterProblem, FleetView
from faultledger.store.heartbeat.heartbeats import RefusedAgents


def whole_status(
    status: FoldStatus, fleet: FleetView | None, refused: RefusedAgents | None, contested: list[str] | None
) -> ClusterStatus:
    problems = [*status.problems]
    if fleet and not status.imported:
        problems += fleet.suspicions
    if refused:
        others = f", and so are those of {refused.nodes - 1:,} more" if refused.nodes > 1 else ""
        cause = (
            "Kubernetes does not confirm it, and no fault is reported until it does"
            if refused.token.startswith(AGENT_PREFIX)
            else "it has expired or was revoked, and no fault is reported until the agent has a new one"
        )
        detail = f"the token {refused.token!r} of the agent on {refused.node} is refused{others}: {cause}"
        problems.append(ClusterProblem("tokens", detail))
    if contested:
        others = f" (and {len(contested) - 1:,} more)" if contested[1:] else ""
        detail = (
            f"a second agent keeps trying to enrol as {contested[0]}{others}, and its faults go unseen: two machines "
            "have this name, or a holder of the enrolment secret took it. The API's log has their addresses"
        )
        problems.append(ClusterProblem("enrolment", detail))
    return ClusterStatus(
        **structs.asdict(structs.replace(status, problems=problems)),
        problem="; ".join(each.detail for each in problems) or None,
        fleet=fleet,
        refused_agents=refused.nodes if refused else 0,
    )
