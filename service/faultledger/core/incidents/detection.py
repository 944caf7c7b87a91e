"""From faults to hits, and from hits to incidents."""

from collections.abc import Container, Iterable, Iterator
from heapq import heapify, heappop, heappush
from itertools import takewhile
from typing import Annotated

from msgspec.structs import replace

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.node_rows import InventoryRow
from faultledger.core.fleet.rows import first_and_latest
from faultledger.core.fleet.state import State
from faultledger.core.incidents.rows import Gathering, Incident, IncidentCount, Member, News, Onset, code_label
from faultledger.core.kernel.context import Context, add_sorted
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.sections import figures
from faultledger.core.kernel.signals import FaultDoubted, FaultExcused
from faultledger.core.kernel.timers import timer
from faultledger.core.silent_nodes import doubt
from faultledger.model.fields import Micros, number, whole_number
from faultledger.model.forms import PolicyObject, Written
from faultledger.model.levels import CORDON, LEVEL, RESTART_REQUEST
from faultledger.model.names import NODE_SILENT, row_key

NAME = "incidents"
GATHERING = 0  # as an episode's `incident`
CLUSTER = "cluster"  # the domain of every listed node
DOUBTED = doubt.NAME  # what this filter hides is a fault all the same, if a domain has it


class IncidentSettings(PolicyObject, kw_only=True, frozen=True):
    nodes: Annotated[int, whole_number(2, 100_000)] = 3
    share: Annotated[float, number(0, 1)] = 0.25
    within: Micros = Written("60s")
    gather: Micros = Written("30s")
    join_within: Micros = Written("10m")
    merge_from: Annotated[int, whole_number(2, 100_000)] = 5
    free_crashes: Micros = Written("6h")


INCIDENTS = figures(NAME, IncidentSettings)


class Incidents(Filter):
    name = NAME
    section = INCIDENTS

    def showed(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        _take_fault(ctx, self.setting, fault, episode)


def take_doubted(ctx: Context, doubted: FaultDoubted) -> None:
    if settings := INCIDENTS.of(ctx.state):
        _take_fault(ctx, settings, *doubted)


def _take_fault(ctx: Context, settings: IncidentSettings, fault: Fault, episode: Episode) -> None:
    state = ctx.state
    listed = state.inventory.get(fault.node)
    if listed is None or not (listed.rack or listed.domains or state.labelled(Incident, CLUSTER)):
        return
    if not _may_be_shared(ctx, fault, episode):
        return
    member = _member(ctx, fault, episode, ctx.now)
    for domain in (*listed.domain_names, CLUSTER):
        for _, incident in sorted(state.labelled(Incident, domain).items()):
            if fault.code in incident.codes and _is_recent(incident, ctx.now - settings.join_within):
                episode.incident = incident.number
                _join(ctx, incident, fault.node, replace(member, codes=[fault.code]))
                return
    for domain in listed.domain_names:
        _note(ctx, settings, domain, fault, member)


def _note(ctx: Context, settings: IncidentSettings, domain: str, fault: Fault, member: Member) -> None:
    state, key = ctx.state, row_key(domain, fault.code)
    onset = state.table(Onset).get(key)
    if onset is None:
        state.put(onset := Onset(key=key))
    recent = onset.nodes
    while recent and ctx.passed(next(iter(recent.values())).last_at + settings.within):
        del recent[next(iter(recent))]
    earlier = recent.pop(fault.node, member)
    recent[fault.node] = replace(member if ctx.passed(earlier.at + settings.within) else earlier, last_at=ctx.now)
    ctx.state.keep_until(onset, ctx.now + settings.within)

    gathering = state.table(Gathering).get("")
    if gathering and fault.code in gathering.hits.get(domain, ()):
        _gather(ctx, gathering, fault.node, fault.code, recent[fault.node])
    elif len(recent) >= max(settings.nodes, settings.share * len(state.labelled(InventoryRow, domain))):
        if gathering is None:
            state.put(gathering := Gathering(key=""))
            _gathered.set(ctx, gathering, ctx.now + settings.gather)
        gathering.hits.setdefault(domain, []).append(fault.code)
        gathering.spread[fault.code] = gathering.spread.get(fault.code, 0) + 1
        for node, each in recent.items():
            _gather(ctx, gathering, node, fault.code, each)


def begin(ctx: Context, domain: str, began_at: int, first_codes: list[str]) -> Incident:
    """A new incident with no nodes yet, which this step announces. `domain` is a spelling."""
    count = IncidentCount.on(ctx.state.meta)
    count.opened += 1
    incident = Incident(
        key=str(count.opened),
        number=count.opened,
        domain=domain,
        began_at=began_at,
        opened_at=ctx.now,
        last_at=0,
        first_codes=first_codes,
    )
    ctx.state.put(incident)
    ctx.queue(News).incidents.append(incident)
    return incident


def _open(ctx: Context, settings: IncidentSettings, domain: str, members: dict[str, Member]) -> None:
    state = ctx.state
    began_at = min(member.at for member in members.values())
    # A second code of the same event is no second incident.
    twins = [each for _, each in sorted(state.labelled(Incident, domain).items())]
    if len(members) < settings.nodes:
        twins += _made_the_hit(ctx, domain, members)
    incident = next((each for each in twins if _is_recent(each, began_at - settings.within)), None)
    if incident is None:
        name = CLUSTER if domain == CLUSTER else state.inventory[min(members)].domain_names[domain]
        incident = begin(ctx, name, began_at, sorted({code for member in members.values() for code in member.codes}))
    for node, member in sorted(members.items()):
        for fault in state.faults_on(node):
            if fault.code in member.codes:
                incident.codes.setdefault(fault.code, ctx.code_name(fault))
        reassign(ctx, node, GATHERING, incident.number)
        _join(ctx, incident, node, member)
    rows = state.inventory if incident.domain == CLUSTER else state.labelled(InventoryRow, incident.domain.lower())
    in_domain = sorted(rows.items())
    since = incident.began_at - settings.within
    incident.suspects = [row.name for key, row in in_domain if _has_other_fault(ctx, key, incident, since)]


def _may_be_shared(ctx: Context, fault: Fault, episode: Episode) -> bool:
    if episode.incident is not None or ctx.code_of(fault).application:
        return False
    if fault.code == NODE_SILENT and doubt.is_in_incident(ctx.state, fault.node):
        return False  # the same cause, seen minutes later
    return any(LEVEL[level].standing >= CORDON for level, _ in episode.levels)


def _member(ctx: Context, fault: Fault, episode: Episode, at: int) -> Member:
    jobs = [ctx.state.jobs[key].name for key in sorted(ctx.state.pods.get(fault.node, ()))]
    return Member(at=at, position=episode.position, jobs=jobs)


def _is_recent(incident: Incident, since: int) -> bool:
    return incident.closed_at is None and incident.last_at >= since


def _made_the_hit(ctx: Context, domain: str, members: dict[str, Member]) -> list[Incident]:
    """The earlier incidents whose nodes these stragglers were counted with. One of their own would close at once."""
    in_domain = ctx.state.labelled(InventoryRow, domain)
    codes = {code for member in members.values() for code in member.codes}
    return [
        each
        for _, each in sorted(ctx.state.table(Incident).items())
        if each.opened_at < ctx.now and codes & each.codes.keys() and any(node in in_domain for node in each.nodes)
    ]


def _gather(ctx: Context, gathering: Gathering, node: str, code: str, member: Member) -> None:
    state = ctx.state
    for fault in state.faults_on(node):
        episode = fault.episode
        is_open = (
            episode is not None
            and episode.incident is None
            and (episode.hiding == DOUBTED or (episode.visible_at or 0) >= member.at)
        )
        has_closed = episode is None and (fault.closed_at or 0) >= member.at
        if fault.code != code or not (is_open or has_closed):
            continue
        if episode:
            episode.incident = GATHERING
        ctx.emit(FaultExcused(fault, member.position))
        ctx.note_fault(
            fault,
            "incident",
            "too many of its neighbours have it: it orders no repair and is not counted",
            member.position,
        )
        state.file_activity(fault)
        state.save(fault)
        ctx.touch(node)
        first = Member(at=member.at, position=member.position, jobs=member.jobs, hit_at=ctx.now)
        if code not in (codes := gathering.nodes.setdefault(node, first).codes):
            codes.append(code)
    state.save(gathering)


@timer("gathered", str)
def _gathered(ctx: Context, gathering: Gathering, _: str) -> None:
    """Opens each group whose first hit is old enough. A group that was hit later has the rest of its own time."""
    state, settings = ctx.state, INCIDENTS.of(ctx.state)
    waiting = gathering.nodes
    due = list(takewhile(lambda node: settings is None or ctx.passed(waiting[node].hit_at + settings.gather), waiting))
    for code in sorted({code for node in due for code in waiting[node].codes}):
        if settings and _is_everywhere(ctx, settings, gathering, code):
            _open_for_cluster(ctx, settings, gathering, code)
    in_domain = _linked_domains(state, gathering, [node for node in due if node in waiting])
    for domain, nodes in _groups(state, in_domain) if settings else ():
        if settings and ctx.passed(min(waiting[node].hit_at for node in nodes) + settings.gather):
            _open(ctx, settings, domain, {node: waiting.pop(node) for node in sorted(nodes)})
    for node in due:
        if waiting.pop(node, None):  # the inventory or the policy has changed
            reassign(ctx, state.resolve_node(node), GATHERING, None)
    if settings and waiting:
        for domain in in_domain:
            if waiting.keys().isdisjoint(state.labelled(InventoryRow, domain).keys()):
                del gathering.hits[domain]
        _gathered.set(ctx, gathering, next(iter(waiting.values())).hit_at + settings.gather)
    else:
        state.remove(gathering)


def _is_everywhere(ctx: Context, settings: IncidentSettings, gathering: Gathering, code: str) -> bool:
    """Whether the code would open too many incidents, with those that it has just opened."""
    state, waiting, since = ctx.state, gathering.nodes, ctx.now - settings.within
    opened = sum(each.opened_at >= since for each in state.labelled(Incident, code_label(code)).values())
    if opened + gathering.spread.get(code, 0) < settings.merge_from:
        return False
    hit = [domain for domain, codes in gathering.hits.items() if code in codes]
    in_domain = {
        domain: {
            node for node in state.labelled(InventoryRow, domain) if node in waiting and code in waiting[node].codes
        }
        for domain in hit
    }
    groups = sum(len(nodes) >= settings.nodes for _, nodes in _groups(state, in_domain))
    return groups > 0 and opened + groups >= settings.merge_from


def _open_for_cluster(ctx: Context, settings: IncidentSettings, gathering: Gathering, code: str) -> None:
    """Nodes whose own domain was too small to be hit are part of it too."""
    state, waiting = ctx.state, gathering.nodes
    since = min(member.at for member in waiting.values() if code in member.codes) - settings.within
    for fault in list(state.all_active()):
        if fault.code == code and fault.node in state.inventory and (episode := fault.episode):
            at = episode.opened_at if episode.hiding == DOUBTED else episode.visible_at if episode.visible else None
            if at is not None and at >= since and _may_be_shared(ctx, fault, episode):
                _gather(ctx, gathering, fault.node, code, _member(ctx, fault, episode, at))
    members = sorted(node for node, member in waiting.items() if code in member.codes and node in state.inventory)
    _open(ctx, settings, CLUSTER, {node: waiting.pop(node) for node in members})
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


def reassign(ctx: Context, node: str, old: int, new: int | None) -> None:
    for fault in ctx.state.active_on(node):
        if fault.episode and fault.episode.incident == old:
            fault.episode.incident = new
            ctx.state.save(fault)
    ctx.touch(node)


def _join(ctx: Context, incident: Incident, node: str, member: Member) -> None:
    incident.nodes.setdefault(node, ctx.state.inventory[node].name)
    ctx.note(
        "incident", f"it is part of incident {incident.number}, on {incident.domain}", member.position, node_key=node
    )
    if set(member.codes) - {NODE_SILENT}:
        incident.to_check[node] = ctx.now
    incident.last_at = max(incident.last_at, member.at)
    incident.causes = first_and_latest([*incident.causes, member.position])
    for job in member.jobs:
        add_sorted(incident.jobs, job)
    changed(ctx, incident)


def changed(ctx: Context, incident: Incident) -> None:
    ctx.state.save(incident)
    ctx.record_later(incident)


def _has_other_fault(ctx: Context, node: str, incident: Incident, since: int) -> bool:
    for fault in ctx.state.active_on(node):
        episode, settings = fault.episode, ctx.code_of(fault)
        if episode is None or fault.code in incident.codes or settings.application or settings.monitor:
            continue
        is_bad = any(LEVEL[level].severity >= RESTART_REQUEST.severity for level, _ in episode.levels)
        if is_bad and episode.visible and episode.opened_at >= since:
            return True
    return False


def excuses_crash(ctx: Context, nodes: Iterable[str]) -> bool:
    """Whether a job on these nodes may be crashing for what an incident's nodes share."""
    state, settings = ctx.state, INCIDENTS.of(ctx.state)
    hit: list[Container[str]] = [each.nodes for each in state.table(Gathering).values()]
    for incident in state.table(Incident).values():
        if settings and incident.closed_at is None and not ctx.passed(incident.began_at + settings.free_crashes):
            hit.append(incident.nodes)
    return bool(hit) and any(node in members for node in nodes for members in hit)


def bars_repair(state: State, episode: Episode) -> bool:
    if episode.incident is None:
        return False
    incident = state.table(Incident).get(str(episode.incident))
    return incident is None or not incident.repairing
