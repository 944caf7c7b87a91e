"""An open incident: which of its nodes still have the fault, an operator's order, and its decisions."""

from typing import Literal

from faultledger.core.faults import life
from faultledger.core.fleet.node_rows import InventoryRow
from faultledger.core.fleet.rows import Memory, first_and_latest
from faultledger.core.incidents.detection import INCIDENTS, NAME, begin, changed, reassign
from faultledger.core.incidents.rows import Incident, News
from faultledger.core.kernel import history
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.signals import CheckWanted, LeftShadow
from faultledger.model.decisions import IncidentDecision
from faultledger.model.entries import IncidentOrder
from faultledger.model.names import NODE_SILENT, code_key


class Membership(Memory, kw_only=True):
    """On a node: the incidents that count it as faulty."""

    owner = NAME
    numbers: list[int] = []


def follow_nodes(ctx: Context) -> None:
    """A stage before the standings, since the nodes that a closing leaves need their repairs."""
    state = ctx.state
    table = state.table(Incident)
    if not table:
        return
    affected = {incident.number for incident in ctx.queue(News).incidents}
    for key in sorted(ctx.touched):
        if node := state.nodes.get(key):
            episodes = (fault.episode for fault in state.active.get(key, {}).values())
            now = {episode.incident for episode in episodes if episode and episode.incident}
            before = set((Membership.take(node) or Membership()).numbers)
            if now:
                Membership.on(node).numbers = sorted(now)
            for number in now ^ before:
                _count(ctx, table[str(number)], key, node.name, is_faulty=number in now)
                affected.add(number)
    settings = INCIDENTS.of(state)
    for incident in list(table.values()) if settings is None else [table[str(number)] for number in affected]:
        is_small = incident.finding is None and (settings is None or len(incident.faulty) < settings.nodes)
        if incident.closed_at is None and (incident.is_over or is_small):
            _close(ctx, incident)


def _count(ctx: Context, incident: Incident, node: str, name: str, *, is_faulty: bool) -> None:
    if is_faulty:
        incident.faulty[node] = True
        incident.nodes.setdefault(node, name)
    else:
        del incident.faulty[node]
    changed(ctx, incident)


def _close(ctx: Context, incident: Incident) -> None:
    for key in sorted(incident.faulty):
        reassign(ctx, key, incident.number, None)
        node = ctx.state.nodes[key]
        if others := [number for number in Membership.on(node).numbers if number != incident.number]:
            Membership.on(node).numbers = others
        else:
            Membership.take(node)
    for key, joined_at in sorted(incident.to_check.items()):
        listed = ctx.state.inventory.get(key)
        if listed and (listed.cleared_at or 0) <= joined_at:
            ctx.emit(CheckWanted(key, f"incident {incident.number} is closed"))
    incident.closed_at = ctx.now
    changed(ctx, incident)
    ctx.queue(News).incidents.append(incident)


def spell_order(order: IncidentOrder) -> str:
    deed = "closed the faults" if order.action == "close" else "let the repairs go ahead"
    return f"{deed} of incident {order.incident}"


def open_for_finding(ctx: Context, domain: str, code: str, finding: str) -> None:
    """`domain` is a key. One that is open there for this code stands for it."""
    state = ctx.state
    nodes = state.labelled(InventoryRow, domain)
    if not nodes or any(
        code_key(code) in each.codes and not each.closed_at for each in state.labelled(Incident, domain).values()
    ):
        return
    incident = begin(ctx, nodes[min(nodes)].domain_names[domain], ctx.now, [])
    incident.codes, incident.finding = {code_key(code): code}, finding
    incident.nodes = {key: nodes[key].name for key in sorted(nodes)}
    changed(ctx, incident)


def take_order(ctx: Context, order: IncidentOrder) -> None:
    incident = ctx.state.table(Incident).get(str(order.incident))
    if incident is None or incident.closed_at is not None:
        ctx.note("ignored", f"this order found no open incident {order.incident}")
        return
    history.record_order(ctx, order, spell_order(order), incident.nodes)
    history.involve_person(ctx, incident.faulty)
    incident.repairing = incident.repairing or order.action == "repair"
    incident.is_over = order.action == "close"
    changed(ctx, incident)
    ctx.queue(News).incidents.append(incident)
    reason = ctx.reason_of(order, "incident", f"closed incident {incident.number}")
    for key in sorted(incident.faulty):
        ctx.touch(key)
        for fault in ctx.state.active_on(key) if order.action == "close" else ():
            # Only a heartbeat closes `node-silent`.
            if fault.episode and fault.episode.incident == incident.number and fault.code != NODE_SILENT:
                incident.to_check[key] = ctx.now
                life.close(ctx, fault, reason, at_once=True)


def return_to_live(ctx: Context, _: LeftShadow) -> None:
    ctx.queue(News).incidents += ctx.state.table(Incident).values()


def announce(ctx: Context) -> None:
    if News not in ctx.queues:
        return
    is_live = not ctx.state.policy.shadow
    for _, incident in sorted({each.number: each for each in ctx.queue(News).incidents}.items()):
        codes, size = ", ".join(sorted(incident.codes.values())), len(incident.nodes)
        if not incident.seq or (is_live and not incident.published):
            reason = f"{codes} on {size} nodes of {incident.domain} at once: look at what they share"
            reason = incident.finding or reason
            incident.seq, incident.published = _issue(ctx, incident, "incident_opened", reason), is_live
            changed(ctx, incident)
        if incident.closed_at is not None:
            left = f"only {len(incident.faulty)}" if incident.faulty else "none"
            _issue(ctx, incident, "incident_closed", f"{codes} is still open on {left} of its {size} nodes")
            # One that was opened live and closes in shadow stays, until its closing can be published.
            if is_live or not incident.published:
                ctx.state.remove(incident)


def _issue(ctx: Context, incident: Incident, action: Literal["incident_opened", "incident_closed"], reason: str) -> int:
    decision = IncidentDecision(
        **ctx.next_header(),
        action=action,
        incident=incident.number,
        domain=incident.domain,
        codes=sorted(incident.codes.values()),
        nodes=incident.node_names,
        jobs=list(incident.jobs),
        suspects=list(incident.suspects),
        rule=NAME,
        reason=reason,
        causes=first_and_latest([*incident.causes, *ctx.own_cause()]),
    )
    return ctx.issue(decision).seq
