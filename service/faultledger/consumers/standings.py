"""A consumer's copy of each node's live standing: loaded whole, then kept up to date from decisions."""

import time
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from faultledger.client import Client, ServiceError
from faultledger.model.levels import CORDON, STANDINGS
from faultledger.model.names import name_key

_PAGE = 10_000
_ALIAS_SECONDS = 300  # they cost a request a node


class Standing(Struct, kw_only=True):
    node: str
    action: str = "release"
    seq: int | None = None
    targets: dict[str, tuple[str, str]] = {}  # device ("" for the whole node): its action and reason
    unanswered: list[int] = []  # decisions that are owed an `applied`

    @property
    def rank(self) -> int:
        return STANDINGS.index(self.action)

    @property
    def out(self) -> bool:
        return self.rank >= CORDON

    @property
    def reason(self) -> str:
        for device, (action, reason) in sorted(self.targets.items()):
            if action == self.action:
                return f"device {device}: {reason}" if device else reason
        return f"decision {self.seq}"

    def move_to(self, action: str, seq: int | None) -> None:
        was_out = self.out
        self.action, self.seq = action, seq
        if self.out != was_out:
            self.unanswered = []  # overtaken before they were carried out
        if seq is not None and (self.out or was_out) and seq not in self.unanswered:
            self.unanswered.append(seq)


class Standings:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._seq = 0
        self._aliases: dict[str, list[str]] = {}
        self._aliases_expire = 0.0
        self.nodes: dict[str, Standing] = {}

    def reload(self) -> None:
        answer = self._client.request("GET", "nodes")
        known, self.nodes = self.nodes, {}
        for item in answer["items"]:
            key = name_key(item["node"])
            standing = self.nodes[key] = known.get(key) or Standing(node=item["node"])
            standing.node = item["node"]
            if (standing.action, standing.seq) != (item["live_action"], item["live_seq"]):
                standing.move_to(item["live_action"], item["live_seq"])
            # In shadow mode, targets show what the policy would do.
            if all((target["seq"] or 0) <= (item["live_seq"] or 0) for target in item["targets"]):
                live = {t["device"] or "": (t["action"], t["reason"] or "") for t in item["targets"]}
                standing.targets = live if item["node_action"] == item["live_action"] else standing.targets
        self._seq = answer["seq"]
        if time.monotonic() > self._aliases_expire:
            self._aliases, self._aliases_expire = {}, time.monotonic() + _ALIAS_SECONDS

    def catch_up(self, wait: float) -> bool:
        """Takes in all newer decisions, so that only the last word on a node is acted on. False: reload instead."""
        while True:
            try:
                decisions, self._seq = self._client.decisions(self._seq, limit=_PAGE, wait=wait or None, shadow=None)
            except ServiceError as error:
                if error.status == 409:  # the log was restored to before our cursor
                    return False
                raise
            for decision in decisions:
                if decision["action"] == "resync":
                    return False
                if decision["action"] in STANDINGS and not decision.get("shadow"):
                    self._take(decision)
            if len(decisions) < _PAGE:
                return True
            wait = 0

    def aliases(self, node: str) -> list[str]:
        if node not in self._aliases:
            try:
                self._aliases[node] = self._client.node(node).aliases
            except ServiceError as error:
                if error.status != 404:
                    raise
                self._aliases[node] = []
        return self._aliases[node]

    def _take(self, decision: Mapping[str, Any]) -> None:
        standing = self.nodes.setdefault(name_key(decision["node"]), Standing(node=decision["node"]))
        standing.targets[decision.get("device") or ""] = decision["action"], decision.get("reason") or ""
        self._aliases.pop(standing.node, None)
        standing.move_to(decision["node_action"], decision["seq"])
