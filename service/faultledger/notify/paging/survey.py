"""One look at the service: what needs a person now, and the decisions since the last look."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from faultledger.client import Client, ServiceError
from faultledger.errors import UserError
from faultledger.model.decisions import DecisionJson
from faultledger.notify.paging.memory import FLEET_SILENT, Facts, Kind, Memory, problem_key

GUARD = "guard"
_TELLING = {"incident_opened", "incident_closed", "escalate", "overdue", "guard_tripped", "guard_cleared", "job_failed"}
_PAGE = 1000
_WHOLE_FLEET = 0.9  # a few nodes have no agent, or are away for planned work
_MANY_CHECKS = 10


@dataclass
class Survey:
    shadow: bool
    seq: int
    gathering: bool = False
    holding: dict[str, Facts] = field(default_factory=dict)
    # The last decision that the view of each kind includes. Of a kind that is missing, nothing is known.
    as_of: dict[Kind, int] = field(default_factory=dict)
    decisions: list[DecisionJson] = field(default_factory=list)
    jobs: list[dict[str, Any]] | None = None


def look(client: Client, memory: Memory) -> Survey:
    status = client.status()
    fleet, decided = status["fleet"], status["decided"]
    survey = Survey(shadow=fleet["shadow"] if fleet else memory.shadow, seq=decided, as_of={"problem": decided})
    survey.holding |= {problem_key(facts.problem): facts for facts in _problems(status, memory)}
    if fleet:
        survey.gathering = bool(fleet.get("gathering"))
        _read_views(client, fleet, survey)
    # Decisions come second, so that none is read later than a view that has shown its end.
    is_new = memory.seq is None or memory.seq > decided
    survey.seq, survey.decisions = _decisions_after(client, decided if is_new else memory.seq or 0)
    is_untold = any(each.alert is None or each.facts.kind == "job" for each in memory.concerns.values())
    if fleet and (is_new or is_untold or survey.decisions or survey.holding.keys() - memory.concerns.keys()):
        _read_jobs(client, survey)
    if fleet and not survey.gathering:
        survey.gathering = _may_be_the_test(client, memory, survey)
    return survey


def _problems(status: dict[str, Any], memory: Memory) -> Iterator[Facts]:
    if "problems" not in status:
        raise UserError("the service is of an older release than this pager: upgrade it")
    fleet = status["fleet"]
    # The service doubts its own sight for some minutes after the nodes are back, which needs nobody.
    are_many_silent = bool(fleet) and fleet["silent"] > (fleet["guard"]["cap"] or 0)
    for problem in status["problems"]:
        kind = problem["kind"]
        if kind != "page" and (kind != "silence" or are_many_silent):  # this pager's next heartbeat ends `page`
            yield Facts(kind="problem", problem=kind, cause=problem["detail"])
    if not fleet:
        return
    silent, size = fleet["silent"], max(fleet["in_inventory"], fleet["silent"])
    is_most = fleet["in_inventory"] and silent > max(size / 2, 2)
    if is_most or (are_many_silent and problem_key(FLEET_SILENT) in memory.concerns):
        share = "The whole fleet" if silent >= _WHOLE_FLEET * size else "Most of the fleet"
        yield Facts(
            kind="problem",
            problem=FLEET_SILENT,
            heading=f"{share} is silent: {silent:,} of {size:,} nodes",
            cause="their agents have stopped sending heartbeats",
            advice="look at the power, and at the network between the nodes and the service. They return by themselves",
        )


def _may_be_the_test(client: Client, memory: Memory, survey: Survey) -> bool:
    """Nodes have not passed while many others are being checked, so the service may be about to suspect the test."""
    failed = sum(each.alert is None and each.facts.rule == "checks" for each in memory.concerns.values())
    if not failed or problem_key("checks") in survey.holding:
        return False
    awaited = len(client.request("GET", "checks")["items"])
    return awaited > 0 and failed + awaited >= _MANY_CHECKS


def _read_views(client: Client, fleet: dict[str, Any], survey: Survey) -> None:
    def listed(path: str, count: int, *kinds: Kind, **params: str) -> list[dict[str, Any]]:
        listing: dict[str, Any] = {"items": [], "seq": survey.seq}
        if count:
            listing = client.request("GET", path, params=params)
        survey.as_of |= dict.fromkeys(kinds, listing["seq"])
        return [item for item in listing["items"] if not item.get("shadow")]

    for item in listed("incidents", fleet["incidents"], "incident"):
        survey.holding[incident_key(item)] = incident_facts(item)
    for item in listed("escalations", fleet["escalated"] + fleet["overdue"], "escalate", "overdue"):
        survey.holding[f"{item['action']} {item['decision']}"] = escalation_facts(item)
    guard = fleet["guard"]
    degraded = listed("nodes", guard["tripped"], "guard", action="degrade")
    if guard["tripped"]:
        held_back = [
            (node["node"], target)
            for node in degraded
            for target in node["targets"]
            if target["wanted"] in ("cordon", "isolate")
        ]
        survey.holding[GUARD] = facts = guard_facts(guard)
        facts.nodes = sorted({node for node, _ in held_back})
        facts.codes = sorted({code for _, target in held_back for code in target["codes"]})


def _decisions_after(client: Client, seq: int) -> tuple[int, list[DecisionJson]]:
    telling = []
    while True:
        try:
            page, seq = client.decisions(seq, limit=_PAGE)
        except ServiceError as error:
            if error.status != 409:
                raise
            return error.problem["end"], []  # the database was restored
        telling += [decision for decision in page if decision["action"] in _TELLING]
        if len(page) < _PAGE:
            return seq, telling


def _read_jobs(client: Client, survey: Survey) -> None:
    listing = client.request("GET", "jobs")
    survey.jobs, survey.as_of["job"] = listing["items"], listing["seq"]
    on_node: dict[str, set[str]] = {}
    for job in listing["items"]:
        for node in job["faulty_nodes"]:
            on_node.setdefault(node, set()).add(job["job"])
    for facts in survey.holding.values():
        if facts.kind != "incident":
            facts.jobs = sorted({job for node in facts.nodes for job in on_node.get(node, ())})


# A view and the decision behind it have these fields in common.


def incident_key(item: dict[str, Any]) -> str:
    return f"incident {item['incident']} {item['domain']}"


def incident_facts(item: dict[str, Any]) -> Facts:
    where = "across the cluster" if item["domain"] == "cluster" else f"of {item['domain']}"
    return Facts(
        kind="incident",
        cause=f"{', '.join(item['codes'])} on {len(item['nodes']):,} nodes {where} at once",
        subject=item["domain"],
        incident=item["incident"],
        codes=item["codes"],
        nodes=item["nodes"],
        jobs=item["jobs"],
        suspects=item["suspects"],
    )


def escalation_facts(item: dict[str, Any]) -> Facts:
    return Facts(
        kind=item["action"],
        cause=item["reason"],
        subject=item.get("device") or "",
        codes=item.get("codes", []),
        nodes=[item["node"]],
        rule=item.get("rule", ""),
        explained_by=item.get("explained_by") or "",
    )


def guard_facts(item: dict[str, Any]) -> Facts:
    return Facts(kind="guard", cause=f"{item['out']:,} nodes are out, and the guard lets no more go")
