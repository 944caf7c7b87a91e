"""Judges `node-silent`: it stops a job only if the scheduler has the node down, and is doubted when many have it."""

from collections.abc import Iterable
from typing import Any

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.rows import MAX_CAUSES, Memory, Meta
from faultledger.core.fleet.state import State
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.sections import CodeTable, figures
from faultledger.core.kernel.signals import FaultDoubted
from faultledger.core.kernel.timers import timer
from faultledger.core.maintenance.rows import DuringWork
from faultledger.core.standings import guard
from faultledger.model.decisions import SuspicionDecision
from faultledger.model.fields import Micros
from faultledger.model.forms import PolicyObject, Written
from faultledger.model.levels import SEPARATE
from faultledger.model.names import NODE_SILENT
from faultledger.model.times import to_datetime
from faultledger.model.view_types import ClusterProblem

NAME = "silent_nodes"


class Observer(Memory, kw_only=True):
    """On the cluster: how far the service, which observes the heartbeats, is believed."""

    owner = NAME
    recent: dict[str, int] = {}  # the nodes that went silent within the window and still are, oldest first
    suspect_for: list[str] = []  # while the observer is suspect: the nodes that it was suspected for
    announced: bool = False


class Doubted(Memory):
    """On a `node-silent` that was hidden from its start, because the observer is suspect."""

    owner = NAME


def suspicion(state: State) -> ClusterProblem | None:
    observer = Observer.of(state.meta)
    if observer is None or not observer.suspect_for:
        return None
    return ClusterProblem(
        "silence",
        "more nodes went silent at once than the guard lets go, so only those that the scheduler calls down are kept "
        "out: look at the network between the agents and the service",
    )


def is_in_incident(state: State, node: str) -> bool:
    """For a fault other than `node-silent`."""
    others = (fault.episode for fault in state.active_on(node) if fault.code != NODE_SILENT)
    return any(episode and episode.incident for episode in others)


def _is_down(state: State, node: str) -> bool:
    return node in state.scheduler and state.scheduler[node].down


def _all_silent(state: State) -> list[Fault]:
    return [fault for node in sorted(state.active) if (fault := state.silent_fault(node))]


def count(state: State) -> int:
    return sum(not (fault.episode and DuringWork.of(fault.episode)) for fault in _all_silent(state))


def node_details(state: State, row: Node) -> dict[str, Any]:
    fault = state.silent_fault(row.key)
    return {"silent_since": to_datetime(fault.episode.opened_at) if fault and fault.episode else None}


def _is_explained(state: State, fault: Fault) -> bool:
    """A node that is silent during planned work, or behind a failed switch, says nothing of the observer."""
    return bool(fault.episode and DuringWork.of(fault.episode)) or is_in_incident(state, fault.node)


def _most(state: State) -> int:
    """With the guard off, what it would let go by default."""
    cap = guard.cap(state)
    return guard.default_cap(state) if cap is None else cap


class SilentNodeSettings(PolicyObject, kw_only=True, frozen=True):
    within: Micros = Written("5m")


class SilentNodes(Filter):
    name = NAME
    section = figures(NAME, SilentNodeSettings)
    raised_because = "and down in the scheduler"

    def __init__(self, setting: SilentNodeSettings, table: CodeTable) -> None:
        self.within = setting.within
        self.codes = table.keys([NODE_SILENT])

    def opened(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        state, observer = ctx.state, Observer.on(ctx.state.meta)
        if observer.suspect_for or _is_explained(state, fault):
            return
        recent = observer.recent
        recent.pop(fault.node, None)
        recent[fault.node] = ctx.now
        while ctx.passed(next(iter(recent.values())) + self.within):
            del recent[next(iter(recent))]
        if len(recent) > _most(state):
            observer.recent = recent = {node: at for node, at in recent.items() if state.silent_fault(node)}
        if len(recent) > _most(state):
            observer.suspect_for = [state.nodes[node].name for node in recent][:MAX_CAUSES]
            observer.recent = {}
            _review.set(ctx, state.meta, ctx.now + self.within)
            for other in _all_silent(state):
                ctx.judge_later(other)

    def hides(self, ctx: Context, fault: Fault, episode: Episode) -> str | None:
        if suspicion(ctx.state) and not _is_down(ctx.state, fault.node):
            return "too many nodes are silent at once, and the scheduler does not call this one down"
        return None

    def raises(self, ctx: Context, fault: Fault, episode: Episode) -> Iterable[str]:
        return (SEPARATE.name,) if _is_down(ctx.state, fault.node) else ()

    def judged(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        """An incident has all the silent nodes of its domain, believed or not."""
        if episode.hiding == NAME and episode.visible_at is None and not Doubted.of(episode):
            Doubted.on(episode)
            ctx.emit(FaultDoubted(fault, episode))


@timer("review_observer", str)
def _review(ctx: Context, meta: Meta, _: str) -> None:
    state, silent_nodes = ctx.state, SilentNodes.of(ctx.state)
    silent = _all_silent(state)
    if silent_nodes and sum(not _is_explained(state, fault) for fault in silent) > _most(state):
        _review.set(ctx, meta, ctx.now + silent_nodes.within)
        return
    Observer.on(meta).suspect_for = []
    for fault in silent:
        ctx.judge_later(fault)


def announce(ctx: Context) -> None:
    observer = Observer.of(ctx.state.meta)
    if observer and bool(observer.suspect_for) != observer.announced and not ctx.state.policy.shadow:
        observer.announced, problem = bool(observer.suspect_for), suspicion(ctx.state)
        decision = SuspicionDecision(
            **ctx.next_header(),
            action="silence_suspected" if observer.announced else "silence_trusted",
            rule=NAME,
            reason=problem.detail if problem else "most heartbeats are back, so silent nodes are taken out again",
            causes=ctx.own_cause(),
            nodes=observer.suspect_for,
        )
        ctx.issue(decision)
