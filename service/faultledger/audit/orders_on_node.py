"""The orders that bore on a node, and the answers to its repairs and checks, as events of its timeline."""

from collections.abc import Iterator

from msgspec.structs import replace

from faultledger.model import entries
from faultledger.model.names import matches, name_key
from faultledger.model.times import iso, span, spell_span, to_micros
from faultledger.model.view_types import NodeView
from faultledger.store.history.node_timeline import Logged, entries_with, field_text, incidents_of, orders_by_alias
from faultledger.store.history.records import SEARCHED
from faultledger.store.history.results import TimelineEvent
from faultledger.store.ledger import log
from faultledger.store.ledger.timeline import AsOf

_NAMING_A_NODE = ("hold", "unhold", "release", "retire", "claim", "repair", "check")
_CHECK_RESULTS = {True: "the check passed", False: "the check failed", None: "the check could not run"}


def orders_on(as_of: AsOf, last: int, names: list[str], view: NodeView | None, limit: int) -> list[Logged]:
    """Up to the position `last`, oldest first. Racks and domains are those that the node has today."""
    own = [field_text("node", name) for name in names]
    found = [each for kind in _NAMING_A_NODE for each in entries_with(as_of, last, kind, own, limit)]
    keys, rack = set(map(name_key, names)), name_key(view.rack or "") if view else ""
    found += orders_by_alias(as_of, last, keys, limit)
    domains = {f"{kind}={name}".lower() for kind, name in view.domains.items()} if view else set()
    domains |= {f"rack={rack}"} if rack else set()

    listed = [field_text("node", name).removeprefix('"node":') for name in names]
    wide = [
        *entries_with(as_of, last, "silence", [*own, "*"], SEARCHED, or_no_node=True),
        *entries_with(as_of, last, "window", [*listed, '"rack":', '"domain":'], SEARCHED),
        *entries_with(as_of, last, "stress_test", listed, limit),
    ]
    found += (covering := [each for each in wide if _covers(each.entry, keys, rack, domains)])
    for kind, ending in ((entries.Silence, "unsilence"), (entries.Window, "end_window")):
        if begun := {field_text("name", _name(each)) for each in covering if isinstance(each.entry, kind)}:
            found += entries_with(as_of, last, ending, sorted(begun), limit)
    if numbers := incidents_of(as_of, names):
        found += entries_with(as_of, last, "incident", [field_text("incident", each) + "," for each in numbers], limit)
    once_each = {each.position: each for each in _with_senders(as_of, found)}
    return [once_each[position] for position in sorted(once_each)]


def _with_senders(as_of: AsOf, found: list[Logged]) -> Iterator[Logged]:
    """An answer has no actor, and the log keeps its sender beside the entry's text."""
    answers = [each.position for each in found if isinstance(each.entry, entries.RepairResult | entries.CheckResult)]
    logged = log.entries_at(as_of.connection, as_of.cluster, answers) if answers else []
    senders = {each["position"]: each.get("sent_by") for each in logged}
    for each in found:
        sender = senders.get(each.position)
        yield each._replace(entry=replace(each.entry, sent_by=sender)) if sender else each


def _covers(entry: entries.Entry, keys: set[str], rack: str, domains: set[str]) -> bool:
    match entry:
        case entries.Silence():
            on_node = entry.node is None or any(matches(name_key(entry.node), key) for key in keys)
            return on_node and (entry.rack is None or bool(rack and matches(name_key(entry.rack), rack)))
        case entries.Window():
            named = filter(None, (entry.rack and f"rack={entry.rack}", entry.domain))
            in_domain = any("=".join(map(name_key, each.split("=", 1))) in domains for each in named)
            return in_domain or not keys.isdisjoint(map(name_key, entry.nodes))
        case entries.StressTest():
            return not keys.isdisjoint(map(name_key, entry.nodes))
    return False


def _name(logged: Logged) -> str:
    """As the fold names a hold, silence or window that comes with no name."""
    entry = logged.entry
    if isinstance(entry, entries.Hold | entries.Unhold):
        return entry.name or entry.actor or "operator"
    return getattr(entry, "name", None) or f"{entries.type_of(entry)}-{logged.position}"


def _period(order: entries.Hold | entries.Silence | entries.Window) -> str:
    start = getattr(order, "start", None)
    length = "until it is lifted" if order.duration is None else f"for {spell_span(span(order.duration))}"
    return length + (f" from {iso(to_micros(start))}" if start else "")


def _deed(logged: Logged) -> str:
    match entry := logged.entry:
        case entries.Hold():
            return f"set the hold '{_name(logged)}' at {entry.action} {_period(entry)}"
        case entries.Unhold():
            return f"ordered the hold '{_name(logged)}' lifted"
        case entries.Silence():
            given = {"node": entry.node, "rack": entry.rack, "device": entry.device, "code": entry.code}
            patterns = ", ".join(f"{field} {pattern}" for field, pattern in given.items() if pattern)
            return f"set the silence '{_name(logged)}' on {patterns or 'everything'} {_period(entry)}"
        case entries.Unsilence():
            return f"ended the silence '{entry.name}'"
        case entries.Window():
            return f"booked the window '{_name(logged)}' {_period(entry)}"
        case entries.EndWindow():
            return f"ended the window '{entry.name}'"
        case entries.IncidentOrder():
            deed = "closed the faults" if entry.action == "close" else "let the repairs go ahead"
            return f"{deed} of incident {entry.incident}"
        case entries.StressTest():
            return f"ordered a stress test of the job {entry.job}"
    return "retired it" if isinstance(entry, entries.Retire) else "released it"


def _answer(entry: entries.Entry) -> str:
    match entry:
        case entries.Claim():
            return f"{entry.by} claimed the repair of decision {entry.decision}"
        case entries.RepairResult():
            result = "the repair was done" if entry.ok else "the repair failed"
        case entries.CheckResult():
            result = _CHECK_RESULTS[entry.ok]
        case _:
            raise TypeError(entry)
    who = f"{entry.sent_by} reported that " if entry.sent_by else ""
    return who + result + (f": {entry.message}" if entry.message else "")


def as_events(found: list[Logged]) -> Iterator[TimelineEvent]:
    for logged in found:
        if isinstance(entry := logged.entry, entries.Order):
            who = (entry.actor or "an operator") + (f" for {entry.on_behalf_of}" if entry.on_behalf_of else "")
            kind, text = "order", f"{who} {_deed(logged)}" + (f": {entry.reason}" if entry.reason else "")
        else:
            kind, text = "answer", _answer(entry)
        device = None if isinstance(entry, entries.Silence) else getattr(entry, "device", None)
        yield TimelineEvent(time=logged.at, kind=kind, text=text, device=device, position=logged.position)
