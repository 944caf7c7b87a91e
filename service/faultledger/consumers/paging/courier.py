"""Empties one target's outbox, in order and on a thread of its own, so that a dead target holds up no other."""

import threading
import time
from collections.abc import Callable
from functools import partial

from faultledger.consumers.paging.memory import Memory
from faultledger.consumers.paging.targets import Target
from faultledger.consumers.sinks import DeliveryError

_FIRST_RETRY, _LONGEST_RETRY = 0.5, 60
_REMINDER_SECONDS = 60
_GIVE_UP_SECONDS = 86_400


class Courier(threading.Thread):
    """`changed` guards the memory, and is notified of each new message."""

    def __init__(
        self,
        target: Target,
        memory: Memory,
        changed: threading.Condition,
        save: Callable[[], None],
        warn: Callable[[str], None],
    ) -> None:
        super().__init__(daemon=True)
        self.target = target
        self.trouble: str | None = None
        self.failing_since = 0.0
        self._memory, self._changed, self._save, self._warn = memory, changed, save, warn
        self._outbox = memory.outboxes[target.key]
        self._stopped = threading.Event()

    def stop(self) -> None:
        """A delivery that is under way is finished, and noted."""
        self._stopped.set()
        with self._changed:
            self._changed.notify_all()

    def run(self) -> None:
        pause = _FIRST_RETRY
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._outbox or self._stopped.is_set(), _REMINDER_SECONDS)
                message, alerts = next(iter(self._outbox), None), list(self._memory.alerts.values())
            if self._stopped.is_set():
                return
            if message is None:
                self._attempt(partial(self.target.remind, alerts))
                continue
            if self._attempt(partial(self.target.send, message)):
                pause = _FIRST_RETRY
            elif time.time() - message.at > _GIVE_UP_SECONDS:
                self._warn(f"{self.target.name}: after a day, giving up on the message {message.title!r}")
            else:
                self._stopped.wait(pause)
                pause = min(pause * 2, _LONGEST_RETRY)
                continue
            with self._changed:
                del self._outbox[0]
                self._save()

    def _attempt(self, deliver: Callable[[], None]) -> bool:
        trouble = attempt(self.target, deliver)
        if trouble != self.trouble:
            self._warn(f"{self.target.name}: {f'{trouble}; trying again' if trouble else 'it takes messages again'}")
        if trouble and not self.trouble:
            self.failing_since = time.time()
        self.trouble = trouble
        return trouble is None


def attempt(target: Target, deliver: Callable[[], None]) -> str | None:
    """What went wrong, with no secret in it."""
    try:
        deliver()
    except DeliveryError as error:
        return target.scrubbed(str(error)).rstrip(".")
    except Exception as error:  # a traceback could quote the URL, and would end this target's deliveries unseen
        return target.scrubbed(f"{type(error).__name__}: {error}")
    return None
