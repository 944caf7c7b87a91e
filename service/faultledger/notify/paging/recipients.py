"""Tells the recipients of one URL apart, since Apprise fails a whole call when one mailbox or channel refuses.

Its plugins ask `is_delivered` before each recipient, and call `mark_delivered` after. Apprise keeps those answers only
for the retries of one call. `Delivery` gives them instead, so that they last as long as the message waits.
"""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

# Other recipients, such as a device's token or a topic, may be secrets.
_NAME = re.compile(r"(?<=')(?:[\w.+-]+@[\w-]+(?:\.[\w-]+)+|#[\w-]+)(?=')")


@dataclass
class Delivery:
    """One attempt at one message. Recipients are known by digests."""

    reached: set[str] = field(default_factory=set)  # each is a recipient and a part of the message
    blocked: Collection[str] = ()  # they have refused an earlier message, which they must get first
    skipped: set[str] = field(default_factory=set)  # of those, the ones that lack this message
    failed: dict[str, str] = field(default_factory=dict)  # with their names, where those can be shown

    def track(self, service: Any, event: str) -> None:
        """For the next call of this plugin. A message can be several events."""

        def slot(key: object, per_message: bool) -> str:
            return _digest((event, service._slot(key, per_message)))

        def is_delivered(key: object, per_message: bool = False) -> bool:
            if type(key) is object:  # Apprise's own mark for a whole call
                return False
            if slot(key, per_message) in self.reached:
                return True
            if (recipient := _digest(key)) in self.blocked:
                self.skipped.add(recipient)
                return True
            name = _NAME.search(repr(key))
            self.failed[recipient] = name[0] if name else ""  # until it is marked
            return False

        def mark_delivered(key: object, per_message: bool = False) -> None:
            if type(key) is not object:
                self.reached.add(slot(key, per_message))
                self.failed.pop(_digest(key), None)

        self.failed.clear()
        service.is_delivered, service.mark_delivered = is_delivered, mark_delivered


def _digest(key: object) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
