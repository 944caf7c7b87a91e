"""What needs a person, across all features. Nothing here changes the state."""

from collections.abc import Iterable

from faultledger.core import views
from faultledger.core.campaigns import views as campaign_views
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.state import State
from faultledger.core.incidents import views as incident_views
from faultledger.core.jobs import views as job_views
from faultledger.core.maintenance import views as maintenance_views
from faultledger.core.maintenance.rows import DuringWork
from faultledger.core.repairs import power_cycles, trust
from faultledger.core.repairs import views as repair_views
from faultledger.core.repairs.escalation import ESCALATION
from faultledger.core.repairs.overdue import OVERDUE, Awaited
from faultledger.core.standings.guard_index import GuardIndex
from faultledger.model.view_types import AttentionView, SomeNodes

MOST_NODES = 100  # of each kind
_STUCK = (Awaited.NOTHING, Awaited.DRAIN, Awaited.EXECUTOR)


def _asked_at(node: Node) -> int | None:
    return min((task.since for kind in (OVERDUE, ESCALATION) for task in kind.all_on(node).values()), default=None)


def _is_attended(state: State, node: Node) -> bool:
    """A task, a hold, an incident or a routine check accounts for its being out."""
    episodes = (fault.episode for fault in state.active.get(node.key, {}).values())
    is_planned = any(
        target.holds or ((target.routine_check or target.planned) and not node.out) for target in node.targets.values()
    )
    return bool(node.tasks or is_planned or any(each and each.incident for each in episodes))


def _is_held_and_faulty(node: Node) -> bool:
    targets = node.targets.values()
    return any(target.wanted for target in targets) and any(
        not hold.window for target in targets for hold in target.holds.values()
    )


def _is_in_planned_work(state: State, node: Node) -> bool:
    """A window, a rollout, or the scheduler's own reboot or power-down."""
    silent = state.silent_fault(node.key)
    is_excused = bool(silent and silent.episode and DuringWork.of(silent.episode))
    return is_excused or any(hold.window for target in node.targets.values() for hold in target.holds.values())


def _longest_waiting(state: State, nodes: Iterable[Node], now: int | None) -> SomeNodes:
    ordered = sorted(nodes, key=lambda node: (_asked_at(node) or node.out_since or node.waiting or 0, node.key))
    found = (views.node(state, node.key, now) for node in ordered[:MOST_NODES])
    return SomeNodes([view for view in found if view], len(ordered))


def _by_cause(nodes: Iterable[Node]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for node in sorted(nodes, key=lambda node: node.key):
        found.setdefault(" + ".join(node.out_for), []).append(node.name)
    return found


def attention(state: State, now: int | None = None) -> AttentionView:
    escalated, held, silent, unattended, stuck = [], [], [], [], 0
    for node in state.nodes.values():
        if _asked_at(node) is not None:
            escalated.append(node)
        elif _is_held_and_faulty(node):
            held.append(node)
        elif _is_in_planned_work(state, node):
            continue
        elif state.silent_fault(node.key):
            silent.append(node)
        elif node.out_since is not None or node.outage:
            stuck += repair_views.waits_for(state, node) in _STUCK
            if not _is_attended(state, node):
                unattended.append(node)
    held_back = [node for key in state.index(GuardIndex).waiting if (node := state.nodes[key]).out_since is None]
    return AttentionView(
        escalated=_longest_waiting(state, escalated, now),
        held_back=_longest_waiting(state, held_back, now),
        silent=_longest_waiting(state, silent, now),
        unattended=_longest_waiting(state, unattended, now),
        held=_longest_waiting(state, held, now),
        held_back_by_cause=_by_cause(held_back),
        stuck=stuck,
        gathering=incident_views.gathering(state),
        windows=maintenance_views.windows(state),
        campaigns=[each for each in campaign_views.campaigns(state) if each.state != "halted"],
        incidents=incident_views.incidents(state),
        jobs=[job for job in job_views.jobs(state) if job.state in ("failed", "recovering")],
        repairs=repair_views.repairs(state) + power_cycles.outstanding(state),
        checks=repair_views.outstanding_checks(state),
        halted_campaigns=campaign_views.halted(state),
        suspect_checks=problem.detail if (problem := trust.suspicion(state)) else None,
    )
