"""Asks the log whether something that the scheduler did to a node came of an outage of ours."""

from datetime import datetime
from functools import lru_cache

from msgspec import Struct

from faultledger.client import Client, ServiceError
from faultledger.client.client import segment
from faultledger.model.levels import is_out
from faultledger.schedulers.apply.clocks import CLOCK_SLACK, Clocks

_EVENTS = 200
_REMEMBERED = 20_000


class _PastEvent(Struct):
    time: datetime
    action: str | None = None
    device: str | None = None
    shadow: bool = False


class _PastDecision(Struct):
    action: str
    shadow: bool = False


class _PastStanding(Struct):
    decision: _PastDecision


class _NodePast(Struct):
    """The part of a node's explanation that is needed here."""

    standings: list[_PastStanding] = []
    timeline: list[_PastEvent] = []  # newest first


class OutageHistory:
    """Times are given by the scheduler's clock."""

    def __init__(self, client: Client, clocks: Clocks) -> None:
        self._client = client
        self._clocks = clocks
        # The past does not change, and a node may stay down for months.
        self.was_out = lru_cache(_REMEMBERED)(self._was_out)
        self.ordered_boot = lru_cache(_REMEMBERED)(self._ordered_boot)
        self.was_rebooted = lru_cache(_REMEMBERED)(self._was_rebooted)

    def _was_out(self, node: str, at: int) -> bool:
        at = round(self._clocks.in_service_time(at))
        seconds = (at, at + 1)  # it was some time between them
        decisions = (each.decision for end in seconds for each in self._explain(node, end).standings)
        return any(is_out(each.action) and not each.shadow for each in decisions)

    def _ordered_boot(self, node: str, at: int) -> bool:
        return self._had_reboot_order(node, round(self._clocks.in_service_time(at)))

    def _was_rebooted(self, node: str, _decision: int | None) -> bool:
        """In its present outage. The answer is remembered for as long as that decision is the node's last."""
        return self._had_reboot_order(node, round(self._clocks.service.now()))

    def _had_reboot_order(self, node: str, at: int) -> bool:
        """Whether a reboot had been ordered, and the node had not returned to service since."""
        for event in self._explain(node, at + CLOCK_SLACK).timeline:
            if event.shadow:
                continue
            if event.action == "repair" and event.device is None:
                return True
            if event.action == "release" and event.time.timestamp() < at - CLOCK_SLACK:
                return False
        return False

    def _explain(self, node: str, at: int) -> _NodePast:
        try:
            return self._client.get(f"nodes/{segment(node)}/explain", _NodePast, at=at, limit=_EVENTS)
        except ServiceError as error:
            if error.status >= 500:
                raise
            return _NodePast()  # it never had a fault, or that part of the log is archived
