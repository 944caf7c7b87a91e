"""What the fold works with while it takes one entry or timer: the time, the state, and the work that is left."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from faultledger.core.fleet.demands import Demand
from faultledger.core.fleet.fault_rows import Fault
from faultledger.core.fleet.node_rows import Node, Target
from faultledger.core.fleet.policy import CodeSettings
from faultledger.core.fleet.rows import Row
from faultledger.core.fleet.state import State
from faultledger.model.decisions import Decision, DecisionHeader
from faultledger.model.entries import Order
from faultledger.model.events import EventData, EventRecord
from faultledger.model.names import WHOLE_NODE
from faultledger.model.output import Issued
from faultledger.model.times import iso

D = TypeVar("D", bound=Decision)
Q = TypeVar("Q")
T = TypeVar("T", int, str)

Handler = Callable[["Context", Any], None]

_KEPT_OF_REASON = 500


class ReturnReason(NamedTuple):
    """Why a standing may become milder. What held it up is gone by the time it is settled, so this is noted first."""

    rule: str
    text: str
    causes: tuple[int, ...] = ()
    actor: str | None = None


def kept_reason(order: Order) -> str | None:
    return order.reason and order.reason[:_KEPT_OF_REASON]


def order_text(order: Order, deed: str, reason: str | None) -> str:
    who = (order.actor or "an operator") + (f" for {order.on_behalf_of}" if order.on_behalf_of else "")
    return f"{who} {deed}" + (f": {reason}" if reason else "")


def add_sorted(ordered: list[T], item: T) -> None:
    """For a list without repeats that can be as long as the fleet, and grows by one node at a time."""
    index = bisect_left(ordered, item)
    if ordered[index : index + 1] != [item]:
        ordered.insert(index, item)


class Context:
    def __init__(
        self, state: State, handlers: Mapping[type, Sequence[Handler]], *, keep_audit: bool, keep_jobs: bool
    ) -> None:
        self.state = state
        self.keep_audit = self._keep_notes = keep_audit
        self.keep_jobs = keep_audit and keep_jobs
        self.is_dry_run = False  # nothing will be stored, so what only readers need may be left out
        self.now = 0
        self.position = 0
        self.firing = False  # a timer is being folded, and `position` is the entry that comes after it
        self._handlers = handlers
        self._stamp = (-1, "")

        # For the stages of this step.
        self.to_judge: dict[str, Fault] = {}
        self.touched: set[str] = set()
        self.return_reasons: dict[tuple[str, str], ReturnReason] = {}  # by node and device
        self.general_reason: ReturnReason | None = None  # for every target that has none of its own
        self.settled: list[tuple[Node, list[Demand]]] = []  # from the standings, for the stages after them
        self.queues: dict[type, Any] = {}

        # For the next drain.
        self.decisions: list[Issued] = []
        self.events: list[EventRecord] = []
        self.records: dict[tuple[type, Hashable], Any] = {}
        self.unrecorded: dict[tuple[str, str], Row] = {}

    def end_step(self) -> None:
        self.firing, self.general_reason = False, None
        for left in (self.to_judge, self.touched, self.return_reasons, self.settled, self.queues):
            if left:
                left.clear()

    def queue(self, kind: type[Q]) -> Q:
        """A feature's own work for its stage. It lasts for one step."""
        if kind not in self.queues:
            self.queues[kind] = kind()
        return self.queues[kind]  # type: ignore[no-any-return]

    def emit(self, signal: object) -> None:
        for handler in self._handlers.get(type(signal), ()):
            handler(self, signal)

    def passed(self, end: int) -> bool:
        """A window includes its end: entries at that instant are inside it, and only its timer is past it."""
        return end < self.now or (self.firing and end == self.now)

    def own_cause(self) -> list[int]:
        """The entry that is being folded, unless a timer is."""
        return [] if self.firing else [self.position]

    def next_order(self) -> int:
        meta = self.state.meta
        meta.order += 1
        return meta.order

    def code_of(self, fault: Fault) -> CodeSettings:
        policy = self.state.policy
        return policy.codes.get(fault.code, policy.unlisted)

    def code_name(self, fault: Fault) -> str:
        return self.state.code_name(fault)

    def reason_of(self, order: Order, rule: str, deed: str) -> ReturnReason:
        return ReturnReason(rule, order_text(order, deed, kept_reason(order)), (self.position,), order.actor)

    def judge_later(self, fault: Fault) -> None:
        self.to_judge[fault.key] = fault

    def touch(self, node: str, device: str = WHOLE_NODE, reason: ReturnReason | None = None) -> None:
        """Has the node's standings settled."""
        self.touched.add(node)
        if reason:
            self.return_reasons[node, device] = reason

    def target(self, node: str, device: str, node_name: str, device_name: str | None) -> tuple[Node, Target]:
        """Finds or adds a target, to be changed. Settling drops it again if nothing came of it."""
        state = self.state
        listed = state.inventory.get(node)
        row = state.nodes.get(node)
        if row is None:
            row = Node(key=node, name=listed.name if listed else node_name)
            state.put(row)
        target = row.targets.get(device)
        if target is None:
            known = listed.devices.get(device) if listed else None
            target = row.targets[device] = Target(name=known.name if known else device_name if device else None)
        self.touched.add(node)
        return row, target

    def note(self, kind: str, text: str, position: int | None = None, **about: Any) -> None:
        """An event in the history of the `node_key` or the `job` that it is about. See `model.events`."""
        meta = self.state.meta
        meta.notes += 1
        if self._keep_notes:
            place = position or self.position
            self.events.append(
                EventRecord(number=meta.notes, at=self.now, position=place, kind=kind, text=text, **about)
            )

    def event(self, data: EventData, text: str, position: int | None = None, **about: str | None) -> None:
        self.note(data.kind, text, position, data=data, **about)

    def note_fault(self, fault: Fault, kind: str, text: str, position: int | None = None, **more: Any) -> None:
        device = self.state.nodes[fault.node].targets[fault.device].name
        self.note(kind, text, position, node_key=fault.node, device=device, code=self.code_name(fault), **more)

    def record(self, key: Hashable, record: object) -> None:
        """An audit record, in the place of any of its type with this key."""
        self.records[type(record), key] = record

    def record_later(self, *rows: Row) -> None:
        """For a row that changes often and is costly to record: see `Feature.recorders`."""
        for row in rows:
            self.unrecorded[row.kind, row.key] = row

    def next_header(self) -> DecisionHeader:
        """Takes the next `seq`, so the decision that gets it must be issued."""
        state = self.state
        meta = state.meta
        meta.seq += 1
        if self._stamp[0] != self.now:
            self._stamp = self.now, iso(self.now)
        return {
            "id": f"{meta.cluster}:{meta.seq}",
            "seq": meta.seq,
            "cluster": meta.cluster,
            "time": self._stamp[1],
            "policy": state.policy_version,
            "shadow": state.policy.shadow,
        }

    def issue(self, decision: D, node: str | None = None) -> D:
        self.decisions.append(Issued(decision.seq, self.now, self.position, self.firing, node, decision))
        return decision
