"""The events of operators' orders and of executors' answers, worded alike for all features."""

from collections.abc import Collection

from faultledger.core.kernel.context import Context, kept_reason, order_text
from faultledger.model.entries import (
    CheckResult,
    Claim,
    Hold,
    Order,
    RepairResult,
    Silence,
    TaskResult,
    Window,
    type_of,
)
from faultledger.model.events import AnswerReceived, OrderGiven
from faultledger.model.times import iso, span, spell_span, to_micros

_BY_HAND = "console"  # the `source` of an answer that a person gave
_RESULTS = {True: "passed", False: "failed", None: "could not run"}


def record_order(ctx: Context, order: Order, deed: str, nodes: Collection[str], device: str | None = None) -> None:
    """In the history of each of these nodes, by key. `deed` is what follows the operator's name."""
    if ctx.is_dry_run:
        return
    by, reason = order.on_behalf_of or order.actor, order.reason
    data = OrderGiven(type_of(order), by, reason if len(nodes) == 1 else None)
    if len(nodes) > 1 and reason != kept_reason(order):
        reason = f"{kept_reason(order)}... (entry {ctx.position} has all of it)"
    text = order_text(order, deed, reason)
    for key in sorted(nodes):
        ctx.event(data, text, node_key=key, device=device)


def spell_period(order: Hold | Silence | Window) -> str:
    start = None if isinstance(order, Hold) else order.start
    length = "until it is lifted" if order.duration is None else f"for {spell_span(span(order.duration))}"
    return length + (f" from {iso(to_micros(start))}" if start else "")


def record_answer(ctx: Context, entry: Claim | RepairResult | CheckResult | TaskResult, key: str) -> None:
    if isinstance(entry, Claim):
        text = f"{entry.by} claimed decision {entry.decision}"
        ctx.event(AnswerReceived(type_of(entry)), text, node_key=key)
        return
    data, device = AnswerReceived(type_of(entry), entry.ok, entry.source, entry.message), None
    if isinstance(entry, RepairResult):
        text, device = "the repair was done" if entry.ok else "the repair failed", entry.device
    else:
        text, data.values = (
            f"the {'check' if isinstance(entry, CheckResult) else 'task'} {_RESULTS[entry.ok]}",
            entry.values,
        )
    ctx.event(data, text + (f": {entry.message}" if entry.message else ""), node_key=key, device=device)
    if entry.source == _BY_HAND:
        involve_person(ctx, [key])


def involve_person(ctx: Context, nodes: Collection[str]) -> None:
    """A person has had a part in the present outages of these nodes. The review counts those that needed none."""
    for key in nodes:
        if (node := ctx.state.nodes.get(key)) and node.outage:
            node.outage.person = True
            ctx.state.save(node)
