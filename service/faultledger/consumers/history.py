"""Asks the log whether something that the scheduler did to a node came of an outage of ours."""

from datetime import datetime
from functools import lru_cache
from typing import Any

from faultledger.client import Client, ServiceError
from faultledger.client.client import segment

_SLACK = 2  # seconds: Slurm's times are whole ones, and by its own clock
_EVENTS = 200
_REMEMBERED = 20_000


class History:
    def __init__(self, client: Client) -> None:
        self._client = client
        # The past does not change, and a node may stay down for months.
        self.was_out = lru_cache(_REMEMBERED)(self._was_out)
        self.ordered_boot = lru_cache(_REMEMBERED)(self._ordered_boot)

    def _was_out(self, node: str, at: int) -> bool:
        seconds = (at, at + 1)  # it was some time between them
        decisions = (each["decision"] for end in seconds for each in self._explain(node, end).get("standings", ()))
        return any(each["action"] in ("cordon", "isolate") and not each.get("shadow") for each in decisions)

    def _ordered_boot(self, node: str, at: int) -> bool:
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
