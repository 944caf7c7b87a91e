"""An operator's silence: it hides the faults that open while it is on, until it ends."""

from collections.abc import Iterable
from heapq import nsmallest

from faultledger.core.faults import life
from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.node_rows import InventoryRow
from faultledger.core.fleet.rows import Row
from faultledger.core.fleet.state import State
from faultledger.core.kernel import history
from faultledger.core.kernel.context import Context, ReturnReason, kept_reason
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.timers import timer
from faultledger.model.entries import Silence, Unsilence
from faultledger.model.events import EVERY_NODE
from faultledger.model.names import code_key, device_key, matches, name_key, xid_of_number
from faultledger.model.times import iso, span, to_micros

NAME = "silence"
_PIECE = 2000  # faults


class SilenceRow(Row, kw_only=True):
    kind = "silence"
    name: str
    start: int
    end: int
    node: str | None = None
    device: str | None = None
    code: str | None = None
    rack: str | None = None
    discard: bool = False
    is_ending: bool = False  # it hides nothing new, and lets its faults go piece by piece
    actor: str | None = None
    reason: str | None = None

    @property
    def labels_in_index(self) -> Iterable[str]:
        """How its most telling pattern starts, so that a fault need not be held against every silence."""
        patterns = {"node": self.node, "rack": self.rack, "code": self.code}
        starts = ((what, name_key(pattern or "").partition("*")[0]) for what, pattern in patterns.items())
        is_respelled = _exact_code(self.code or "") != name_key(self.code or "")
        return [
            next((f"{what} {start}" for what, start in starts if start and not (what == "code" and is_respelled)), "")
        ]


def begin(ctx: Context, order: Silence) -> None:
    """A silence with a name in use takes the other's place, and keeps hidden what both cover."""
    name = order.name or f"silence-{ctx.position}"
    start = to_micros(order.start) if order.start else ctx.now
    row = SilenceRow(
        key=name_key(name),
        name=name,
        start=start,
        end=start + span(order.duration),
        node=order.node,
        device=order.device,
        code=order.code,
        rack=order.rack,
        discard=order.discard,
        actor=order.actor,
        reason=kept_reason(order),
    )
    given = {"node": order.node, "rack": order.rack, "device": order.device, "code": order.code}
    patterns = ", ".join(f"{field} {pattern}" for field, pattern in given.items() if pattern) or "everything"
    deed = f"set the silence '{name}' on {patterns} {history.spell_period(order)}"
    history.record_order(ctx, order, deed, _nodes_under(ctx.state, row))
    if row.end < ctx.now:
        ctx.note("ignored", f"the silence '{name}' was over before it was logged")
        return
    if earlier := ctx.state.table(SilenceRow).get(row.key):
        _uncover(ctx, earlier, successor=row if start <= ctx.now else None)
    ctx.state.put(row)
    _running_out.set(ctx, row, row.end)


def unsilence(ctx: Context, order: Unsilence) -> None:
    if row := ctx.state.table(SilenceRow).get(name_key(order.name)):
        history.record_order(ctx, order, f"ended the silence '{row.name}'", _nodes_under(ctx.state, row))
        _end(ctx, row)
    else:
        ctx.note("ignored", f"this unsilence found no silence named '{order.name}'")


@timer("end_silence", str)
def _running_out(ctx: Context, row: SilenceRow, _: str) -> None:
    _end(ctx, row)


def _end(ctx: Context, row: SilenceRow) -> None:
    """Each piece is a step of its own at this same instant, so that none is too large to commit."""
    row.is_ending = True
    _uncover(ctx, row, successor=None, most=_PIECE)
    if row.key in ctx.state.silenced:
        _running_out.set(ctx, row, ctx.now)
    else:
        ctx.state.remove(row)


def _uncover(ctx: Context, row: SilenceRow, successor: SilenceRow | None, most: int | None = None) -> None:
    hidden = ctx.state.silenced.get(row.key, {})
    for fault in [hidden[key] for key in nsmallest(most or len(hidden), hidden)]:
        if fault.episode and not (successor and _covers(ctx.state, successor, fault)):
            ctx.state.set_silences(fault, [key for key in fault.episode.silences if key != row.key])
            if row.discard:
                life.close(ctx, fault, ReturnReason(NAME, f"the silence '{row.name}' discarded it"), at_once=True)
            ctx.judge_later(fault)


def _any_matches(pattern: str | None, names: Iterable[str]) -> bool:
    return pattern is None or any(matches(name_key(pattern), name_key(name)) for name in names)


def _exact_code(pattern: str) -> str:
    return xid_of_number(pattern) or code_key(pattern)


def covers_code(pattern: str | None, key: str, name: str) -> bool:
    """As in a policy, `79` and `Xid 79` mean `xid-79` too."""
    return _any_matches(pattern, (key, name)) or _exact_code(pattern or "") == key


def _covers_node(silence: SilenceRow, key: str, listed: InventoryRow | None) -> bool:
    names, racks = (key, *(listed.aliases if listed else ())), [listed.rack] if listed and listed.rack else []
    return _any_matches(silence.node, names) and _any_matches(silence.rack, racks)


def _nodes_under(state: State, silence: SilenceRow) -> list[str]:
    """Of a pattern, those that are known now. One that comes later has the silence's name in what it hides."""
    keys: Iterable[str]
    if silence.node in (None, "*") and silence.rack is None:
        return [EVERY_NODE]
    if silence.node and "*" not in silence.node:
        keys = [state.resolve_node(silence.node)]
    elif silence.rack and "*" not in silence.rack:
        keys = state.labelled(InventoryRow, f"rack={name_key(silence.rack)}")
    else:
        keys = {*state.inventory, *state.nodes, *state.scheduler}
    return [key for key in keys if _covers_node(silence, key, state.inventory.get(key))]


def _covers(state: State, silence: SilenceRow, fault: Fault) -> bool:
    listed = state.inventory.get(fault.node)
    device = listed.devices.get(fault.device) if listed else None
    spellings = (fault.device, *(device.aliases if device else ()))
    return (
        covers_code(silence.code, fault.code, fault.name)
        and _covers_node(silence, fault.node, listed)
        and _any_matches(silence.device and device_key(silence.device), (*spellings, *map(device_key, spellings)))
    )


class Silences(Filter):
    name = NAME
    hides_exposed = True

    def opened(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        state = ctx.state
        if not state.table(SilenceRow):
            return
        listed = state.inventory.get(fault.node)
        names = [("node", fault.node), ("code", fault.code), ("code", name_key(fault.name))]
        if listed:
            names += [("rack", name_key(listed.rack or "")), *(("node", name_key(alias)) for alias in listed.aliases)]
        labels = {"", *(f"{what} {name[:length]}" for what, name in names for length in range(1, len(name) + 1))}
        rows = (row for label in labels for row in state.labelled(SilenceRow, label).values())
        state.set_silences(
            fault,
            sorted(
                row.key for row in rows if row.start <= ctx.now and not row.is_ending and _covers(state, row, fault)
            ),
        )

    def hides(self, ctx: Context, fault: Fault, episode: Episode) -> str | None:
        if not episode.silences:
            return None
        silence = ctx.state.table(SilenceRow)[episode.silences[0]]
        return f"it opened during the silence '{silence.name}', which lasts until {iso(silence.end)}"
