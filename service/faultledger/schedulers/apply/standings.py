"""`apply`'s copy of each node's standing and repairs: loaded whole, then kept up to date from decisions."""

import time
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct

from faultledger.client import Client, ServiceError
from faultledger.model.answers import Listing
from faultledger.model.decisions import DecisionJson, StandingDecision
from faultledger.model.levels import STANDINGS, is_out
from faultledger.model.names import name_key
from faultledger.model.view_types import InventoryView, NodeSummary, RepairView, SchedulerView, TargetView

_OF_A_NODE = {*STANDINGS, "repair", "cancel_repair", "verify"}
_PAGE = 10_000
_INVENTORY_SECONDS = 300
_CHECK_RULES = {"checks", "routine_check"}


class TargetStanding(NamedTuple):
    action: str
    reason: str
    rule: str | None


class NodeStanding(Struct, kw_only=True):
    node: str
    action: str = "release"
    seq: int | None = None
    targets: dict[str, TargetStanding] = {}  # by device; "" is the whole node
    unanswered: list[int] = []  # decisions that are owed an `applied`
    has_new_decision: bool = False  # a decision has named it since it was last compared
    is_known: bool = True  # False for a node that only the scheduler has
    listed: bool = False
    checks: bool = False
    needs_person: bool = False
    cleared_at: datetime | None = None
    repairs: list[RepairView] = []
    scheduler: SchedulerView | None = None  # what the log has of the scheduler's state

    @property
    def rank(self) -> int:
        return STANDINGS.index(self.action)

    @property
    def out(self) -> bool:
        return is_out(self.action)

    @property
    def reason(self) -> str:
        reasons = (f"device {device}: {each.reason}" if device else each.reason for device, each in self._out_targets())
        return "; ".join(reasons) or f"decision {self.seq}"

    @property
    def only_awaits_check(self) -> bool:
        rules = {target.rule for _, target in self._out_targets()}
        return self.out and bool(rules) and rules <= _CHECK_RULES

    def _out_targets(self) -> list[tuple[str, TargetStanding]]:
        """The worst first."""
        out = [item for item in sorted(self.targets.items()) if is_out(item[1].action)]
        return sorted(out, key=lambda item: item[1].action != self.action)

    def move_to(self, action: str, seq: int | None) -> None:
        was_out = self.out
        self.action, self.seq = action, seq
        if self.out != was_out:
            self.unanswered = []  # overtaken before they were carried out
        if seq is not None and (self.out or was_out) and seq not in self.unanswered:
            self.unanswered.append(seq)


class Standings:
    """With `shadow`, they are what the policy would do, and not what was last published live."""

    def __init__(self, client: Client, *, shadow: bool = False) -> None:
        self._client = client
        self._shadow = shadow
        self._seq = 0
        self._inventory: dict[str, InventoryView] = {}
        self._inventory_expires = 0.0
        self._changed: set[str] = set()  # since the inventory was loaded
        self.nodes: dict[str, NodeStanding] = {}

    def reload(self) -> None:
        listing = self._client.get("nodes", Listing[NodeSummary])
        known, self.nodes = self.nodes, {}
        for node in listing.items:
            key = name_key(node.node)
            standing = self.nodes[key] = known.get(key) or NodeStanding(node=node.node)
            if node.in_inventory != standing.listed:
                self._changed.add(key)
            standing.node, standing.listed, standing.checks = node.node, node.in_inventory, node.checks
            standing.needs_person, standing.cleared_at = node.needs_person, node.cleared_at
            standing.scheduler = node.scheduler
            action = node.node_action if self._shadow else node.live_action
            if (standing.action, standing.seq) != (action, node.live_seq):
                standing.move_to(action, node.live_seq)
            # In shadow mode, targets show what the policy would do.
            is_live = all((target.seq or 0) <= (node.live_seq or 0) for target in node.targets)
            if self._shadow or (is_live and node.node_action == action):
                standing.targets = {target.device or "": _target(target) for target in node.targets}
        self._seq = listing.seq

    def catch_up(self, wait: float) -> bool:
        """Takes in all newer decisions, so that only the last one on a node is acted on. False: reload instead."""
        while True:
            try:
                decisions, self._seq = self._client.decisions(self._seq, limit=_PAGE, wait=wait or None, shadow=None)
            except ServiceError as error:
                if error.status == 409:  # the log was restored to before our cursor
                    return self._start_over()
                raise
            for decision in decisions:
                if decision["action"] == "resync":
                    return self._start_over()
                if decision["action"] in _OF_A_NODE and (self._shadow or not decision.get("shadow")):
                    self._take(decision)
            if len(decisions) < _PAGE:
                return True
            wait = 0

    def reload_repairs(self) -> None:
        repairs = self._client.repairs()
        for standing in self.nodes.values():
            standing.repairs = []
        for repair in repairs:
            if (self._shadow or not repair.shadow) and (owner := self.nodes.get(name_key(repair.node))):
                owner.repairs.append(repair)

    def listing(self, node: str) -> InventoryView | None:
        """Only a node that the scheduler lacks under this name is asked for, so most clusters never load it."""
        key = name_key(node)
        if key in self._changed or time.monotonic() > self._inventory_expires:
            self._inventory = {name_key(row.node): row for row in self._client.inventory()}
            self._changed, self._inventory_expires = set(), time.monotonic() + _INVENTORY_SECONDS
        return self._inventory.get(key)

    def refresh(self, standing: NodeStanding) -> None:
        """Loads what no decision carries."""
        try:
            view = self._client.node(standing.node)
        except ServiceError as error:
            if error.status != 404:
                raise
        else:
            # If the node has gone out again, that decision is yet to be read.
            is_current = view.live_action == standing.action
            standing.cleared_at = view.cleared_at if is_current else None

    def _start_over(self) -> bool:
        """A restore may have lost our `applied` entries, for which repairs wait, so each is owed again."""
        for standing in self.nodes.values():
            standing.seq, standing.unanswered = None, []
        return False

    def _take(self, decision: DecisionJson) -> None:
        standing = self.nodes.setdefault(name_key(decision["node"]), NodeStanding(node=decision["node"]))
        standing.has_new_decision = True
        if decision["action"] in STANDINGS:
            moved = msgspec.convert(decision, StandingDecision)
            standing.targets[moved.device or ""] = _target(moved)
            self._changed.add(name_key(standing.node))
            standing.move_to(moved.node_action, moved.seq)


def _target(source: TargetView | StandingDecision) -> TargetStanding:
    return TargetStanding(source.action, source.reason or "", source.rule)
