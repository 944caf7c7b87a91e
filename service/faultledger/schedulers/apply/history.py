"""Asks the log whether something that the scheduler did to a node came of an outage of ours."""

from datetime import datetime
from functools import lru_cache
from typing import Any

from faultledger.client import Client, ServiceError
from faultledger.client.client import segment
from faultledger.schedulers.apply.clocks import Clocks

_SLACK = 2  # seconds: Slurm's times are whole ones
_EVENTS = 200
_REMEMBERED = 20_000


class History:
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
        decisions = (each["decision"] for end in seconds for each in self._explain(node, end).get("standings", ()))
        return any(each["action"] in ("cordon", "isolate") and not each.get("shadow") for each in decisions)

    def _ordered_boot(self, node: str, at: int) -> bool:
        return self._had_reboot_order(node, round(self._clocks.in_service_time(at)))

    def _was_rebooted(self, node: str, _decision: int | None) -> bool:
        """In its present outage. The answer is remembered for as long as that decision is the node's last."""
        return self._had_reboot_order(node, round(self._clocks.service.now()))

    def _had_reboot_order(self, node: str, at: int) -> bool:
        """Whether a reboot had been ordered, and the node had not returned to service since."""
        for event in self._explain(node, at + _SLACK).get("timeline", ()):
            if event["text"].endswith(" (shadow)"):
                continue
            if event.get("action") == "repair" and event.get("device") is None:
                return True
            if event.get("action") == "release" and datetime.fromisoformat(event["time"]).timestamp() < at - _SLACK:
                return False
        return False

    def _explain(self, node: str, at: int) -> Any:
        try:
            return self._client.request("GET", f"nodes/{segment(node)}/explain", params={"at": at, "limit": _EVENTS})
        except ServiceError as error:
            if error.status >= 500:
                raise
            return {}  # it never had a fault, or that part of the log is archived
