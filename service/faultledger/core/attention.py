"""What needs a person, across all features. Nothing here changes the state."""

from collections.abc import Iterable

from faultledger.core import views
from faultledger.core.campaigns import views as campaign_views
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.state import State
from faultledger.core.incidents import views as incident_views
from faultledger.core.jobs import views as job_views
from faultledger.core.repairs import trust
from faultledger.core.repairs import views as repair_views
from faultledger.core.repairs.escalation import ESCALATION
from faultledger.core.repairs.overdue import OVERDUE
from faultledger.core.standings.guard_index import GuardIndex
from faultledger.model.view_types import AttentionView, SomeNodes

MOST_NODES = 100  # of each kind


def _asked_at(node: Node) -> int | None:
    return min((task.since for kind in (OVERDUE, ESCALATION) for task in kind.all_on(node).values()), default=None)


def _is_attended(state: State, node: Node) -> bool:
    """A task, a hold, an incident or a routine check accounts for its being out."""
    episodes = (fault.episode for fault in state.active.get(node.key, {}).values())
    is_planned = any(
        target.holds or ((target.routine_check or target.planned) and not node.out) for target in node.targets.values()
    )
    return bool(node.tasks or is_planned or any(each and each.incident for each in episodes))


def _some(state: State, nodes: Iterable[Node]) -> SomeNodes:
    """Those that have waited longest."""
    ordered = sorted(nodes, key=lambda node: (_asked_at(node) or node.out_since or node.waiting or 0, node.key))
    return SomeNodes([view for node in ordered[:MOST_NODES] if (view := views.node(state, node.key))], len(ordered))


def attention(state: State) -> AttentionView:
    escalated, silent, unattended = [], [], []
    for node in state.nodes.values():
        if _asked_at(node) is not None:
            escalated.append(node)
        elif state.silent_fault(node.key):
            silent.append(node)
        elif node.out_since is not None and not _is_attended(state, node):
            unattended.append(node)
    waiting = (state.nodes[key] for key in state.index(GuardIndex).waiting)
    return AttentionView(
        escalated=_some(state, escalated),
        held_back=_some(state, (node for node in waiting if node.out_since is None)),
        silent=_some(state, silent),
        unattended=_some(state, unattended),
        incidents=incident_views.incidents(state),
        jobs=[job for job in job_views.jobs(state) if job.state in ("failed", "recovering")],
        repairs=repair_views.repairs(state),
        checks=repair_views.outstanding_checks(state),
        halted_campaigns=campaign_views.halted(state),
        suspect_checks=problem.detail if (problem := trust.suspicion(state)) else None,
    )
