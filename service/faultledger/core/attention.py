"""What needs a person, and what is hidden from one. Nothing here changes the state."""

from collections.abc import Iterable

from faultledger.core import views
from faultledger.core.faults import worst_level
from faultledger.core.repairs import trust
from faultledger.core.rows import Node
from faultledger.core.rules.silence import SilenceRow
from faultledger.core.state import State
from faultledger.model.names import NODE_SILENT, WHOLE_NODE
from faultledger.model.times import to_datetime
from faultledger.model.view_types import AttentionView, HiddenFault, SomeNodes

MOST_NODES = 100  # of each kind


def _asked_at(node: Node) -> int | None:
    requests = (node.overdue, *(target.escalation for target in node.targets.values()))
    return min((request.since for request in requests if request), default=None)


def _is_silent(state: State, node: Node) -> bool:
    fault = state.faults.get(node.key, {}).get(WHOLE_NODE, {}).get(NODE_SILENT)
    return bool(fault and fault.episode and fault.episode.open)


def _is_attended(state: State, node: Node) -> bool:
    """A repair, a check, a hold, an incident or a routine check accounts for its being out."""
    episodes = (fault.episode for fault in state.active.get(node.key, {}).values())
    is_planned = any(target.holds or (target.routine_check and not node.out) for target in node.targets.values())
    return bool(node.repairs or node.check or is_planned or any(each and each.incident for each in episodes))


def _some(state: State, nodes: Iterable[Node]) -> SomeNodes:
    """Those that have waited longest."""
    ordered = sorted(nodes, key=lambda node: (_asked_at(node) or node.out_since or node.waiting or 0, node.key))
    return SomeNodes([view for node in ordered[:MOST_NODES] if (view := views.node(state, node.key))], len(ordered))


def attention(state: State) -> AttentionView:
    escalated, silent, unattended = [], [], []
    for node in state.nodes.values():
        if _asked_at(node) is not None:
            escalated.append(node)
        elif _is_silent(state, node):
            silent.append(node)
        elif node.out_since is not None and not _is_attended(state, node):
            unattended.append(node)
    waiting = (state.nodes[key] for key in state.outages.waiting)
    return AttentionView(
        escalated=_some(state, escalated),
        held_back=_some(state, (node for node in waiting if node.out_since is None)),
        silent=_some(state, silent),
        unattended=_some(state, unattended),
        incidents=views.incidents(state),
        jobs=[job for job in views.jobs(state) if job.state in ("failed", "recovering")],
        repairs=views.repairs(state),
        checks=views.outstanding_checks(state),
        suspect_checks=trust.suspicion(state),
    )


def hidden_faults(state: State) -> list[HiddenFault]:
    silences = state.table(SilenceRow)
    return [
        HiddenFault(
            node=state.nodes[fault.node].name,
            device=state.nodes[fault.node].targets[fault.device].name,
            code=state.policy.code(fault.code).name or fault.name,
            level=worst_level(episode)[0],
            opened_at=to_datetime(episode.opened_at),
            message=episode.message,
            hidden_by=episode.hiding,
            silences=[silences[key].name for key in episode.silences],
        )
        for fault in state.all_active()
        if (episode := fault.episode) and episode.hiding
    ]
