"""An operator's window holds its nodes, which bars their repairs. It hides the faults that open once jobs have left.

So does a reboot or a power-down by the scheduler.
"""

from itertools import accumulate, takewhile

from msgspec.structs import replace

from faultledger.core.faults import life
from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.node_rows import HoldRow, Node, domain_keys
from faultledger.core.fleet.rows import Row
from faultledger.core.fleet.state import State
from faultledger.core.kernel import history
from faultledger.core.kernel.context import Context, ReturnReason, kept_reason
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.timers import timer
from faultledger.core.maintenance.rows import WINDOW, Absence, DuringWork
from faultledger.core.scheduler.occupancy import is_occupied
from faultledger.core.standings.orders import drop_hold
from faultledger.model.entries import EndWindow, Window
from faultledger.model.levels import CORDON
from faultledger.model.names import NODE_SILENT, WHOLE_NODE, name_key
from faultledger.model.times import span, to_micros

NAME = WINDOW
_PIECE = 20_000  # nodes and faults


class WindowRow(Row, kw_only=True):
    kind = "window"
    name: str
    position: int
    start: int
    end: int
    nodes: list[str] = []  # names; from its start on, those of the rack and the domain too
    rack: str | None = None
    domain: str | None = None
    begun: bool = False
    actor: str | None = None
    on_behalf_of: str | None = None
    reason: str | None = None

    @property
    def hold(self) -> str:
        return f"{NAME} {self.name}"

    @property
    def domain_keys(self) -> set[str]:
        return domain_keys(self.rack, self.domain)


def book(ctx: Context, order: Window) -> None:
    """One with a name in use takes the other's place, which is how a window is made longer."""
    name = order.name or f"window-{ctx.position}"
    start = to_micros(order.start) if order.start else ctx.now
    row = WindowRow(
        key=name_key(name),
        name=name,
        position=ctx.position,
        start=start,
        end=start + span(order.duration),
        nodes=list(order.nodes),
        rack=order.rack,
        domain=order.domain,
        actor=order.actor,
        on_behalf_of=order.on_behalf_of,
        reason=kept_reason(order),
    )
    deed = f"booked the window '{name}' {history.spell_period(order)}"
    history.record_order(ctx, order, deed, _names_in(ctx.state, row))
    if row.end < ctx.now:
        ctx.note("ignored", f"the window '{name}' was over before it was logged")
        return
    earlier = ctx.state.table(WindowRow).get(row.key)
    ctx.state.put(row)
    _running_out.set(ctx, row, row.end)
    if start <= ctx.now:
        _begin(ctx, row)
    else:
        _beginning.set(ctx, row, start)
    if earlier:
        _let_go(ctx, earlier, ctx.reason_of(order, NAME, f"changed the window '{name}'"))


@timer("begin_window", str)
def _beginning(ctx: Context, row: WindowRow, _: str) -> None:
    _begin(ctx, row)


def _names_in(state: State, row: WindowRow) -> dict[str, str]:
    """By key."""
    return state.nodes_in(row.nodes, () if row.begun else row.domain_keys)


def _begin(ctx: Context, row: WindowRow) -> None:
    names = _names_in(ctx.state, row)
    if not names:
        ctx.note("ignored", f"the window '{row.name}' holds no node: the inventory has none in that rack or domain")
    row.nodes, row.begun = [names[key] for key in sorted(names)], True
    for key, name in sorted(names.items()):
        node, target = ctx.target(key, WHOLE_NODE, name, None)
        drop_hold(node, target, row.hold)
        target.holds[name_key(row.hold)] = HoldRow(
            position=row.position,
            name=row.hold,
            window=row.key,
            standing=CORDON,
            since=ctx.now,
            until=row.end,
            actor=row.actor,
            on_behalf_of=row.on_behalf_of,
            reason=row.reason,
        )


def end(ctx: Context, order: EndWindow) -> None:
    if row := ctx.state.table(WindowRow).get(name_key(order.name)):
        history.record_order(ctx, order, f"ended the window '{row.name}'", _names_in(ctx.state, row))
        ctx.state.remove(row)
        _let_go(ctx, row, ctx.reason_of(order, NAME, f"ended the window '{row.name}'"))
    else:
        ctx.note("ignored", f"this end_window found no window named '{order.name}'")


@timer("end_window", str)
def _running_out(ctx: Context, row: WindowRow, _: str) -> None:
    """Each piece is a step of its own at this same instant, so that none is too large to commit."""
    state = ctx.state
    sizes = accumulate(1 + len(state.active.get(state.resolve_node(name), ())) for name in row.nodes)
    count = max(1, sum(1 for _ in takewhile(lambda size: size <= _PIECE, sizes)))
    piece, row.nodes = replace(row, nodes=row.nodes[:count]), row.nodes[count:]
    _let_go(ctx, piece, ReturnReason(NAME, f"the window '{row.name}' is over", (row.position,)))
    if row.nodes:
        _running_out.set(ctx, row, ctx.now)
    else:
        state.remove(row)


def _let_go(ctx: Context, row: WindowRow, reason: ReturnReason) -> None:
    state = ctx.state
    for name in row.nodes if row.begun else ():
        if (node := state.nodes.get(state.resolve_node(name))) is None:
            continue
        target = node.targets.get(WHOLE_NODE)
        if target and (hold := target.holds.get(name_key(row.hold))) and hold.position == row.position:
            drop_hold(node, target, row.hold)
            ctx.touch(node.key, WHOLE_NODE, reason)
        show_hidden(ctx, node, reason)


def show_hidden(ctx: Context, node: Node, reason: ReturnReason) -> None:
    """After the node has left a window."""
    for fault in () if _window_on(node) else ctx.state.active_on(node.key):
        if is_discarded(ctx.state, fault):
            life.close(ctx, fault, reason, at_once=True)
        elif fault.episode and DuringWork.of(fault.episode):
            ctx.judge_later(fault)


def is_discarded(state: State, fault: Fault) -> bool:
    """At its window's end. The work may well have caused an event, and the check will show whether it has lasted."""
    episode = fault.episode
    is_event = episode is not None and episode.once and DuringWork.of(episode) is not None
    return is_event and not state.policy.code(fault.code).needs_part and state.has_checks(fault.node)


def _window_on(node: Node) -> str | None:
    target = node.targets.get(WHOLE_NODE)
    return min((hold.name for hold in target.holds.values() if hold.window), default=None) if target else None


def _excuse(state: State, fault: Fault) -> str | None:
    absence, window = state.table(Absence).get(fault.node), _window_on(state.nodes[fault.node])
    if absence and fault.code == NODE_SILENT:
        return absence.reason
    if not (absence or window) or is_occupied(state, fault.node, WHOLE_NODE, cpu_too=False):
        return None
    return absence.reason if absence and not window else f"it opened during the {window}"


class PlannedWork(Filter):
    name = NAME
    hides_exposed = True

    def opened(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        state = ctx.state
        may_be_planned = WHOLE_NODE in state.nodes[fault.node].targets or state.tables[Absence.kind]
        if may_be_planned and _excuse(state, fault):
            DuringWork.on(episode)

    def judge(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        if not episode.memory or (hidden := DuringWork.of(episode)) is None:
            return
        hidden.needs_part = ctx.code_of(fault).needs_part
        if not _excuse(ctx.state, fault):
            DuringWork.take(episode)

    def hides(self, ctx: Context, fault: Fault, episode: Episode) -> str | None:
        return _excuse(ctx.state, fault) if episode.memory and DuringWork.of(episode) else None

    def must_show(self, episode: Episode) -> bool:
        """A reboot in the window closes the event, and replaces no part."""
        hidden = DuringWork.of(episode)
        return hidden is not None and hidden.needs_part and episode.once
