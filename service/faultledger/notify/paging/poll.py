"""One poll of the service: what needs a person now, and the decisions since the last poll."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from faultledger.client import Client, ServiceError
from faultledger.model.answers import ClusterStatus, Listing
from faultledger.model.decisions import (
    Decision,
    EscalateDecision,
    GuardDecision,
    IncidentDecision,
    JobDecision,
    OutageDecision,
)
from faultledger.model.levels import is_out
from faultledger.model.view_types import (
    CampaignView,
    EscalationView,
    FleetView,
    GuardView,
    IncidentView,
    JobSummary,
    NodeSummary,
)
from faultledger.notify.paging.state import FLEET_SILENT, Facts, Kind, PagerState, problem_key

T = TypeVar("T")

GUARD = "guard"
_PAGED: dict[str, type[Decision]] = {
    "incident_opened": IncidentDecision,
    "incident_closed": IncidentDecision,
    "escalate": EscalateDecision,
    "overdue": OutageDecision,
    "guard_tripped": GuardDecision,
    "guard_cleared": GuardDecision,
    "job_failed": JobDecision,
}
_PAGE = 1000
_WHOLE_FLEET = 0.9  # a few nodes have no agent, or are away for planned work
_MANY_CHECKS = 10


@dataclass
class Poll:
    shadow: bool
    seq: int
    gathering: bool = False
    active: dict[str, Facts] = field(default_factory=dict)
    # The last decision that the view of each kind includes. Of a kind that is missing, nothing is known.
    as_of: dict[Kind, int] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)
    jobs: list[JobSummary] | None = None


def read_service(client: Client, state: PagerState) -> Poll:
    status = client.cluster_status()
    fleet, decided = status.fleet, status.decided
    poll = Poll(shadow=fleet.shadow if fleet else state.shadow, seq=decided, as_of={"problem": decided})
    poll.active |= {problem_key(facts.problem): facts for facts in _problems(status, state)}
    if fleet:
        poll.gathering = bool(fleet.gathering)
        _read_views(client, fleet, poll)
    # Decisions come second, so that none is read later than a view that has shown its end.
    is_new = state.seq is None or state.seq > decided
    poll.seq, poll.decisions = _decisions_after(client, decided if is_new else state.seq or 0)
    is_unpaged = any(each.alert is None or each.facts.kind == "job" for each in state.conditions.values())
    if fleet and (is_new or is_unpaged or poll.decisions or poll.active.keys() - state.conditions.keys()):
        _read_jobs(client, poll)
    if fleet and not poll.gathering:
        poll.gathering = _may_be_the_test(client, state, poll)
    return poll


def _problems(status: ClusterStatus, state: PagerState) -> Iterator[Facts]:
    fleet = status.fleet
    # The service keeps the `silence` problem for some minutes after the nodes are back, which needs nobody.
    are_many_silent = fleet is not None and fleet.silent > (fleet.guard.cap or 0)
    for problem in status.problems:  # this pager's next heartbeat ends `page`
        if problem.kind != "page" and (problem.kind != "silence" or are_many_silent):
            yield Facts(kind="problem", problem=problem.kind, cause=problem.detail)
    if not fleet:
        return
    silent, size = fleet.silent, max(fleet.in_inventory, fleet.silent)
    is_most = fleet.in_inventory and silent > max(size / 2, 2)
    if is_most or (are_many_silent and problem_key(FLEET_SILENT) in state.conditions):
        share = "The whole fleet" if silent >= _WHOLE_FLEET * size else "Most of the fleet"
        yield Facts(
            kind="problem",
            problem=FLEET_SILENT,
            heading=f"{share} is silent: {silent:,} of {size:,} nodes",
            cause="their agents have stopped sending heartbeats",
            advice="look at the power, and at the network between the nodes and the service. They return by themselves",
        )


def _may_be_the_test(client: Client, state: PagerState, poll: Poll) -> bool:
    """Nodes have not passed while many others are being checked, so the service may be about to suspect the test."""
    failed = sum(each.alert is None and each.facts.rule == "checks" for each in state.conditions.values())
    if not failed or problem_key("checks") in poll.active:
        return False
    awaited = len(client.checks())
    return awaited > 0 and failed + awaited >= _MANY_CHECKS


def _read_views(client: Client, fleet: FleetView, poll: Poll) -> None:
    def listed(path: str, item: type[T], count: int, *kinds: Kind, **params: str) -> list[T]:
        listing: Listing[T] = Listing([], poll.seq)
        if count:
            listing = client.get(path, Listing[item], **params)  # type: ignore[valid-type]
        poll.as_of |= dict.fromkeys(kinds, listing.seq)
        return listing.items

    for incident in listed("incidents", IncidentView, fleet.incidents, "incident"):
        if not incident.shadow:
            poll.active[incident_key(incident)] = incident_facts(incident)
    for each in listed("escalations", EscalationView, fleet.escalated + fleet.overdue, "escalate", "overdue"):
        if not each.shadow:
            facts = poll.active[f"{each.action} {each.decision}"] = escalation_facts(each)
            facts.explained_by = each.explained_by or ""
    for campaign in listed("campaigns", CampaignView, fleet.halted_campaigns, "campaign"):
        if campaign.state == "halted" and not campaign.shadow:
            poll.active[f"campaign {campaign.name} {campaign.since.timestamp()}"] = _campaign_facts(campaign)
    guard = fleet.guard
    degraded = listed("nodes", NodeSummary, guard.tripped, "guard", action="degrade")
    if guard.tripped:
        held_back = [(node.node, target) for node in degraded for target in node.targets if is_out(target.wanted)]
        poll.active[GUARD] = facts = guard_facts(guard)
        facts.nodes = sorted({node for node, _ in held_back})
        facts.codes = sorted({code for _, target in held_back for code in target.codes})


def _campaign_facts(campaign: CampaignView) -> Facts:
    heading = f"The {campaign.kind} {campaign.name} has halted"
    cause = campaign.halted_because or ""
    return Facts(kind="campaign", heading=heading, cause=cause, subject=campaign.name, nodes=campaign.failed)


def _decisions_after(client: Client, seq: int) -> tuple[int, list[Decision]]:
    relevant = []
    while True:
        try:
            page, seq = client.decisions(seq, limit=_PAGE)
        except ServiceError as error:
            if error.status != 409:
                raise
            return error.problem["end"], []  # the database was restored
        relevant += [msgspec.convert(each, kind) for each in page if (kind := _PAGED.get(each["action"]))]
        if len(page) < _PAGE:
            return seq, relevant


def _read_jobs(client: Client, poll: Poll) -> None:
    listing = client.get("jobs", Listing[JobSummary])
    poll.jobs, poll.as_of["job"] = listing.items, listing.seq
    on_node: dict[str, set[str]] = {}
    for job in listing.items:
        for node in job.faulty_nodes:
            on_node.setdefault(node, set()).add(job.job)
    for facts in poll.active.values():
        if facts.kind != "incident":
            facts.jobs = sorted({job for node in facts.nodes for job in on_node.get(node, ())})


# A view and the decision behind it have these fields in common.


def incident_key(item: IncidentView | IncidentDecision) -> str:
    return f"incident {item.incident} {item.domain}"


def incident_facts(item: IncidentView | IncidentDecision) -> Facts:
    where = "across the cluster" if item.domain == "cluster" else f"of {item.domain}"
    return Facts(
        kind="incident",
        cause=f"{', '.join(item.codes)} on {len(item.nodes):,} nodes {where} at once",
        subject=item.domain,
        incident=item.incident,
        codes=item.codes,
        nodes=item.nodes,
        jobs=item.jobs,
        suspects=item.suspects,
    )


def escalation_facts(item: EscalationView | EscalateDecision | OutageDecision) -> Facts:
    facts = Facts(kind="escalate" if item.action == "escalate" else "overdue", cause=item.reason, nodes=[item.node])
    if not isinstance(item, OutageDecision):
        facts.subject, facts.codes = item.device or "", item.codes
    return facts


def guard_facts(item: GuardView | GuardDecision) -> Facts:
    return Facts(kind="guard", cause=f"{item.out:,} nodes are out, and the guard lets no more go")
