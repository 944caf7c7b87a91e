"""From faults to hits, and from hits to incidents."""

from collections.abc import Container, Iterable, Iterator
from heapq import heapify, heappop, heappush
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from faultledger.core.context import RuleContext, add_sorted, first_and_latest
from faultledger.core.incidents.rows import Gathering, Incident, Onset, Struck, code_label
from faultledger.core.rows import Episode, Fault, InventoryRow
from faultledger.core.rule import CodeTable, Rule, figures
from faultledger.core.state import State
from faultledger.core.timers import row_removal, timer
from faultledger.model.levels import CORDON, LEVEL, RESTART_REQUEST
from faultledger.model.names import NODE_SILENT, row_key
from faultledger.model.values import integer, micros, number

NAME = "incidents"
GATHERING = 0  # as an episode's `incident`
CLUSTER = "cluster"  # the domain of every listed node
DOUBTED = "silent_nodes"  # what this rule hides is a fault all the same, if a domain has it


class Incidents(Rule):
    name = NAME
    section = figures(
        NAME,
        nodes=(integer(2, 100_000), 3),
        share=(number(0, 1), 0.25),
        within=(micros, "60s"),
        gather=(micros, "30s"),
        join_within=(micros, "10m"),
        merge_from=(integer(2, 100_000), 5),
        free_crashes=(micros, "6h"),
    )
    rows = (Onset, Gathering, Incident)

    def __init__(self, setting: dict[str, Any], table: CodeTable) -> None:
        self.nodes: int = setting["nodes"]
        self.share: float = setting["share"]
        self.within: int = setting["within"]
        self.gather: int = setting["gather"]
        self.join_within: int = setting["join_within"]
        self.merge_from: int = setting["merge_from"]
        self.free_crashes: int = setting["free_crashes"]

    def showed(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        state = ctx.state
        listed = state.inventory.get(fault.node)
        if listed is None or not (listed.rack or listed.domains or state.labelled(Incident, CLUSTER)):
            return
        if not _may_be_shared(ctx, fault, episode):
            return
        struck = _struck(ctx, fault, episode, ctx.now)
        for domain in (*listed.domain_names, CLUSTER):
            for _, incident in sorted(state.labelled(Incident, domain).items()):
                if fault.code in incident.codes and _is_recent(incident, ctx.now - self.join_within):
                    episode.incident = incident.number
                    _join(ctx, incident, fault.node, replace(struck, codes=[fault.code]))
                    return
        for domain in listed.domain_names:
            self._note(ctx, domain, fault, struck)

    def _note(self, ctx: RuleContext, domain: str, fault: Fault, struck: Struck) -> None:
        state, key = ctx.state, row_key(domain, fault.code)
        onset = state.table(Onset).get(key)
        if onset is None:
            state.put(onset := Onset(key=key))
        recent = onset.nodes
        while recent and ctx.passed(next(iter(recent.values())).last_at + self.within):
            del recent[next(iter(recent))]
        earlier = recent.pop(fault.node, struck)
        recent[fault.node] = replace(struck if ctx.passed(earlier.at + self.within) else earlier, last_at=ctx.now)
        row_removal.set(ctx, onset, ctx.now + self.within)

        gathering = state.table(Gathering).get("")
        if gathering and fault.code in gathering.hits.get(domain, ()):
            _gather(ctx, gathering, fault.node, fault.code, recent[fault.node])
        elif len(recent) >= max(self.nodes, self.share * len(state.labelled(InventoryRow, domain))):
            if gathering is None:
                state.put(gathering := Gathering(key=""))
                _gathered.set(ctx, gathering, ctx.now + self.gather)
            gathering.hits.setdefault(domain, []).append(fault.code)
            gathering.spread[fault.code] = gathering.spread.get(fault.code, 0) + 1
            for node, each in recent.items():
                _gather(ctx, gathering, node, fault.code, each)

    def open(self, ctx: RuleContext, domain: str, members: dict[str, Struck]) -> None:
        state = ctx.state
        began_at = min(struck.at for struck in members.values())
        # A second code of the same event is no second incident.
        twins = [each for _, each in sorted(state.labelled(Incident, domain).items())]
        if len(members) < self.nodes:
            twins += _made_the_hit(ctx, domain, members)
        incident = next((each for each in twins if _is_recent(each, began_at - self.within)), None)
        if incident is None:
            state.meta.incidents += 1
            incident = Incident(
                key=str(state.meta.incidents),
                number=state.meta.incidents,
                domain=CLUSTER if domain == CLUSTER else state.inventory[min(members)].domain_names[domain],
                began_at=began_at,
                opened_at=ctx.now,
                last_at=0,
                first_codes=sorted({code for struck in members.values() for code in struck.codes}),
            )
            state.put(incident)
            ctx.incident_news.append(incident)
        for node, struck in sorted(members.items()):
            for fault in state.faults_on(node):
                if fault.code in struck.codes:
                    incident.codes.setdefault(fault.code, ctx.code_name(fault))
            reassign(ctx, node, GATHERING, incident.number)
            _join(ctx, incident, node, struck)
        rows = state.inventory if incident.domain == CLUSTER else state.labelled(InventoryRow, incident.domain.lower())
        in_domain = sorted(rows.items())
        since = incident.began_at - self.within
        incident.suspects = [row.name for key, row in in_domain if _has_other_fault(ctx, key, incident, since)]


def _may_be_shared(ctx: RuleContext, fault: Fault, episode: Episode) -> bool:
    if episode.incident is not None or ctx.code_of(fault).application:
        return False
    if fault.code == NODE_SILENT and is_in_incident(ctx.state, fault.node):
        return False  # the same cause, seen minutes later
    return any(LEVEL[level].standing >= CORDON for level, _ in episode.levels)


def _struck(ctx: RuleContext, fault: Fault, episode: Episode, at: int) -> Struck:
    jobs = [ctx.state.jobs[key].name for key in sorted(ctx.state.pods.get(fault.node, ()))]
    return Struck(at=at, position=episode.position, jobs=jobs)


def _is_recent(incident: Incident, since: int) -> bool:
    return incident.closed_at is None and incident.last_at >= since


def _made_the_hit(ctx: RuleContext, domain: str, members: dict[str, Struck]) -> list[Incident]:
    """The earlier incidents whose nodes these stragglers were counted with. One of their own would close at once."""
    in_domain = ctx.state.labelled(InventoryRow, domain)
    codes = {code for struck in members.values() for code in struck.codes}
    return [
        each
        for _, each in sorted(ctx.state.table(Incident).items())
        if each.opened_at < ctx.now and codes & each.codes.keys() and any(node in in_domain for node in each.nodes)
    ]


def is_in_incident(state: State, node: str) -> bool:
    """For a fault other than its silence."""
    others = (fault.episode for fault in state.active_on(node) if fault.code != NODE_SILENT)
    return any(episode and episode.incident for episode in others)


def _gather(ctx: RuleContext, gathering: Gathering, node: str, code: str, struck: Struck) -> None:
    state = ctx.state
    for fault in state.faults_on(node):
        episode = fault.episode
        is_open = (
            episode is not None
            and episode.incident is None
            and (episode.hiding == DOUBTED or (episode.visible_at or 0) >= struck.at)
        )
        has_closed = episode is None and (fault.closed_at or 0) >= struck.at
        if fault.code != code or not (is_open or has_closed):
            continue
        if episode:
            episode.incident = GATHERING
        for rule in state.policy.rules.values():
            rule.excused(ctx, fault, struck.position)
        ctx.note_fault(
            fault,
            "incident",
            "too many of its neighbours have it: it orders no repair and is not counted",
            struck.position,
        )
        state.file_activity(fault)
        state.save(fault)
        ctx.touch(node)
        first = Struck(at=struck.at, position=struck.position, jobs=struck.jobs, hit_at=ctx.now)
        if code not in (codes := gathering.nodes.setdefault(node, first).codes):
            codes.append(code)
    state.save(gathering)


@timer("gathered", str)
def _gathered(ctx: RuleContext, gathering: Gathering, _: str) -> None:
    """Opens each group whose first hit is old enough. A group that was hit later has the rest of its own time."""
    state, rule = ctx.state, ctx.state.policy.rule(Incidents)
    waiting = gathering.nodes
    due = list(takewhile(lambda node: rule is None or ctx.passed(waiting[node].hit_at + rule.gather), waiting))
    for code in sorted({code for node in due for code in waiting[node].codes}):
        if rule and _is_everywhere(ctx, rule, gathering, code):
            _open_for_cluster(ctx, rule, gathering, code)
    in_domain = _linked_domains(state, gathering, [node for node in due if node in waiting])
    for domain, nodes in _groups(state, in_domain) if rule else ():
        if rule and ctx.passed(min(waiting[node].hit_at for node in nodes) + rule.gather):
            rule.open(ctx, domain, {node: waiting.pop(node) for node in sorted(nodes)})
    for node in due:
        if waiting.pop(node, None):  # the inventory or the policy has changed
            reassign(ctx, state.resolve_node(node), GATHERING, None)
    if rule and waiting:
        for domain in in_domain:
            if waiting.keys().isdisjoint(state.labelled(InventoryRow, domain).keys()):
                del gathering.hits[domain]
        _gathered.set(ctx, gathering, next(iter(waiting.values())).hit_at + rule.gather)
    else:
        state.remove(gathering)


def _is_everywhere(ctx: RuleContext, rule: Incidents, gathering: Gathering, code: str) -> bool:
    """Whether the code would open too many incidents, with those that it has just opened."""
    state, waiting, since = ctx.state, gathering.nodes, ctx.now - rule.within
    opened = sum(each.opened_at >= since for each in state.labelled(Incident, code_label(code)).values())
    if opened + gathering.spread.get(code, 0) < rule.merge_from:
        return False
    hit = [domain for domain, codes in gathering.hits.items() if code in codes]
    in_domain = {
        domain: {
            node for node in state.labelled(InventoryRow, domain) if node in waiting and code in waiting[node].codes
        }
        for domain in hit
    }
    groups = sum(len(nodes) >= rule.nodes for _, nodes in _groups(state, in_domain))
    return groups > 0 and opened + groups >= rule.merge_from


def _open_for_cluster(ctx: RuleContext, rule: Incidents, gathering: Gathering, code: str) -> None:
    """Nodes whose own domain was too small to be hit are part of it too."""
    state, waiting = ctx.state, gathering.nodes
    since = min(struck.at for struck in waiting.values() if code in struck.codes) - rule.within
    for fault in list(state.all_active()):
        if fault.code == code and fault.node in state.inventory and (episode := fault.episode):
            at = episode.opened_at if episode.hiding == DOUBTED else episode.visible_at if episode.visible else None
            if at is not None and at >= since and _may_be_shared(ctx, fault, episode):
                _gather(ctx, gathering, fault.node, code, _struck(ctx, fault, episode, at))
    members = sorted(node for node, struck in waiting.items() if code in struck.codes and node in state.inventory)
    rule.open(ctx, CLUSTER, {node: waiting.pop(node) for node in members})
    for domain in list(gathering.hits):
        if waiting.keys().isdisjoint(state.labelled(InventoryRow, domain).keys()):
            del gathering.hits[domain]


def _linked_domains(state: State, gathering: Gathering, nodes: list[str]) -> dict[str, set[str]]:
    """The hit domains of these nodes, of their fellows there, and so on, each with the nodes that it would explain."""
    in_domain: dict[str, set[str]] = {}
    seen, unvisited = set(nodes), list(nodes)
    while unvisited:
        listed = state.inventory.get(unvisited.pop())
        for domain in listed.domain_names if listed else ():
            if domain in gathering.hits and domain not in in_domain:
                codes, fellows = set(gathering.hits[domain]), state.labelled(InventoryRow, domain).keys()
                in_domain[domain] = {
                    node for node in fellows & gathering.nodes.keys() if codes.intersection(gathering.nodes[node].codes)
                }
                unvisited += in_domain[domain] - seen
                seen |= in_domain[domain]
    return in_domain


def _groups(state: State, in_domain: dict[str, set[str]]) -> Iterator[tuple[str, set[str]]]:
    """The domain that explains most nodes, the smallest on a tie, and so on for the nodes that are left."""
    ranking = [(-len(nodes), len(state.labelled(InventoryRow, domain)), domain) for domain, nodes in in_domain.items()]
    heapify(ranking)
    explained: set[str] = set()
    while ranking:
        rank, size, domain = heappop(ranking)
        if not (left := in_domain[domain] - explained):
            continue
        if len(left) < -rank:
            heappush(ranking, (-len(left), size, domain))
        else:
            explained |= left
            yield domain, left


def reassign(ctx: RuleContext, node: str, old: int, new: int | None) -> None:
    for fault in ctx.state.active_on(node):
        if fault.episode and fault.episode.incident == old:
            fault.episode.incident = new
            ctx.state.save(fault)
    ctx.touch(node)


def _join(ctx: RuleContext, incident: Incident, node: str, struck: Struck) -> None:
    incident.nodes.setdefault(node, ctx.state.inventory[node].name)
    ctx.note(
        "incident", f"it is part of incident {incident.number}, on {incident.domain}", struck.position, node_key=node
    )
    if set(struck.codes) - {NODE_SILENT}:
        incident.to_check[node] = ctx.now
    incident.last_at = max(incident.last_at, struck.at)
    incident.causes = first_and_latest([*incident.causes, struck.position])
    for job in struck.jobs:
        add_sorted(incident.jobs, job)
    changed(ctx, incident)


def changed(ctx: RuleContext, incident: Incident) -> None:
    ctx.state.save(incident)
    ctx.changed_incidents[incident.number] = incident


def _has_other_fault(ctx: RuleContext, node: str, incident: Incident, since: int) -> bool:
    for fault in ctx.state.active_on(node):
        episode, settings = fault.episode, ctx.code_of(fault)
        if episode is None or fault.code in incident.codes or settings.application or settings.monitor:
            continue
        is_bad = any(LEVEL[level].severity >= RESTART_REQUEST.severity for level, _ in episode.levels)
        if is_bad and episode.visible and episode.opened_at >= since:
            return True
    return False


def excuses_crash(ctx: RuleContext, nodes: Iterable[str]) -> bool:
    """Whether a job on these nodes may be crashing for what an incident's nodes share."""
    state, rule = ctx.state, ctx.state.policy.rule(Incidents)
    hit: list[Container[str]] = [each.nodes for each in state.table(Gathering).values()]
    for incident in state.table(Incident).values():
        if rule and incident.closed_at is None and not ctx.passed(incident.began_at + rule.free_crashes):
            hit.append(incident.nodes)
    return bool(hit) and any(node in members for node in nodes for members in hit)


def bars_repair(state: State, episode: Episode) -> bool:
    if episode.incident is None:
        return False
    incident = state.table(Incident).get(str(episode.incident))
    return incident is None or not incident.repairing
