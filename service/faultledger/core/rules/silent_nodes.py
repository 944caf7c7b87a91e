"""Judges `node-silent`: it interrupts a job only with a witness, and silence everywhere is the observer's fault."""

from collections.abc import Iterable
from typing import Any

from faultledger.core.context import MAX_CAUSES, Context, RuleContext
from faultledger.core.incidents.detection import Incidents, is_in_incident
from faultledger.core.rows import Episode, Fault, Memory, Meta
from faultledger.core.rule import CodeTable, Rule, figures
from faultledger.core.rules import guard
from faultledger.core.rules.planned_work import DuringWork
from faultledger.core.state import State
from faultledger.core.timers import timer
from faultledger.model.decisions import SuspicionDecision
from faultledger.model.levels import SEPARATE
from faultledger.model.names import NODE_SILENT, WHOLE_NODE
from faultledger.model.values import micros

NAME = "silent_nodes"


class Observer(Memory, kw_only=True):
    """On the cluster."""

    owner = NAME
    recent: dict[str, int] = {}  # the nodes that went silent within the window and still are, oldest first
    suspect_for: list[str] = []  # while the observer is suspect: the nodes that it was suspected for
    announced: bool = False


class Doubted(Memory):
    """On a silence that the doubt of the observer has hidden from its start."""

    owner = NAME


def silent_fault(state: State, node: str) -> Fault | None:
    fault = state.faults.get(node, {}).get(WHOLE_NODE, {}).get(NODE_SILENT)
    return fault if fault and fault.episode and fault.episode.open else None


def suspicion(state: State) -> str | None:
    observer = Observer.of(state.meta)
    if observer is None or not observer.suspect_for:
        return None
    return (
        "more nodes went silent at once than the guard lets go, so only those that the scheduler calls down are kept "
        "out: look at the network between the agents and the service"
    )


def _is_down(state: State, node: str) -> bool:
    return node in state.scheduler and state.scheduler[node].down


def _all_silent(state: State) -> list[Fault]:
    return [fault for node in sorted(state.active) if (fault := silent_fault(state, node))]


def count(state: State) -> int:
    return sum(not (fault.episode and DuringWork.of(fault.episode)) for fault in _all_silent(state))


def _is_explained(state: State, fault: Fault) -> bool:
    """Silence during planned work, or behind a switch that is known to have failed, says nothing of the observer."""
    return bool(fault.episode and DuringWork.of(fault.episode)) or is_in_incident(state, fault.node)


def _most(state: State) -> int:
    """With the guard off, what it would let go by default."""
    cap = guard.cap(state)
    return guard.default_cap(state) if cap is None else cap


class SilentNodes(Rule):
    name = NAME
    section = figures(NAME, within=(micros, "5m"))
    raised_because = "has a witness in the scheduler"

    def __init__(self, setting: dict[str, Any], table: CodeTable) -> None:
        self.within: int = setting["within"]
        self.codes = table.keys([NODE_SILENT])

    def opened(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        state, observer = ctx.state, Observer.on(ctx.state.meta)
        if observer.suspect_for or _is_explained(state, fault):
            return
        recent = observer.recent
        recent.pop(fault.node, None)
        recent[fault.node] = ctx.now
        while ctx.passed(next(iter(recent.values())) + self.within):
            del recent[next(iter(recent))]
        if len(recent) > _most(state):
            observer.recent = recent = {node: at for node, at in recent.items() if silent_fault(state, node)}
        if len(recent) > _most(state):
            observer.suspect_for = [state.nodes[node].name for node in recent][:MAX_CAUSES]
            observer.recent = {}
            _review.set(ctx, state.meta, ctx.now + self.within)
            for other in _all_silent(state):
                ctx.judge_later(other)

    def hides(self, ctx: RuleContext, fault: Fault, episode: Episode) -> str | None:
        if suspicion(ctx.state) and not _is_down(ctx.state, fault.node):
            return "too many nodes are silent at once, and the scheduler does not call this one down"
        return None

    def raises(self, ctx: RuleContext, fault: Fault, episode: Episode) -> Iterable[str]:
        return (SEPARATE.name,) if _is_down(ctx.state, fault.node) else ()

    def judged(self, ctx: RuleContext, fault: Fault, episode: Episode) -> None:
        """An incident has all the silent nodes of its domain, believed or not."""
        if episode.hiding == NAME and episode.visible_at is None and not Doubted.of(episode):
            Doubted.on(episode)
            if incidents := ctx.state.policy.rule(Incidents):
                incidents.showed(ctx, fault, episode)


@timer("review_observer", str)
def _review(ctx: RuleContext, meta: Meta, _: str) -> None:
    state, rule = ctx.state, ctx.state.policy.rule(SilentNodes)
    silent = _all_silent(state)
    if rule and sum(not _is_explained(state, fault) for fault in silent) > _most(state):
        _review.set(ctx, meta, ctx.now + rule.within)
        return
    Observer.on(meta).suspect_for = []
    for fault in silent:
        ctx.judge_later(fault)


def announce(ctx: Context) -> None:
    observer = Observer.of(ctx.state.meta)
    if observer and bool(observer.suspect_for) != observer.announced and not ctx.state.policy.shadow:
        observer.announced = bool(observer.suspect_for)
        decision = SuspicionDecision(
            **ctx.next_header(),
            action="silence_suspected" if observer.announced else "silence_trusted",
            rule=NAME,
            reason=suspicion(ctx.state) or "few enough nodes are silent to believe it",
            causes=ctx.own_cause(),
            nodes=observer.suspect_for,
        )
        ctx.issue(decision)
