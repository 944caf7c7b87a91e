"""One look at the service: what needs a person now, and the decisions since the last look."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from faultledger.client import Client, ServiceError
from faultledger.consumers.paging.memory import Facts, Kind, Memory
from faultledger.model.decisions import DecisionJson

GUARD = "guard"
_TELLING = {"incident_opened", "incident_closed", "escalate", "overdue", "guard_tripped", "guard_cleared", "job_failed"}
_PAGE = 1000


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
    survey.holding |= _problems(status["problem"] or "")
    if fleet:
        survey.gathering = bool(fleet.get("gathering"))
        _read_views(client, fleet, survey)
    # Decisions come second, so that none is read later than a view that has shown its end.
    is_new = memory.seq is None or memory.seq > decided
    survey.seq, survey.decisions = _decisions_after(client, decided if is_new else memory.seq or 0)
    is_untold = any(each.alert is None or each.facts.kind == "job" for each in memory.concerns.values())
    if fleet and (is_new or is_untold or survey.decisions or survey.holding.keys() - memory.concerns.keys()):
        _read_jobs(client, survey)
    return survey


def _problems(text: str) -> Iterator[tuple[str, Facts]]:
    """Each is known by its first words, so that a figure that grows is no new problem, and a second problem is."""
    for problem in filter(None, text.split("; ")):
        yield "problem " + " ".join(re.findall(r"[^\W\d]+", problem)[:4]), Facts(kind="problem", cause=problem)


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
    return Facts(
        kind="incident",
        cause=f"{', '.join(item['codes'])} on {len(item['nodes']):,} nodes of {item['domain']} at once",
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
    )


def guard_facts(item: dict[str, Any]) -> Facts:
    return Facts(kind="guard", cause=f"{item['out']:,} nodes are out, and the guard lets no more go")
