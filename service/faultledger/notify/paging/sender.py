"""Empties one target's outbox on a thread of its own, so that a dead target holds up no other.

Each recipient of the target gets the messages in order, and once. One that refuses holds up only its own.
"""

import threading
import time
from collections.abc import Callable
from functools import partial

from faultledger.backoff import Backoff
from faultledger.notify.paging.recipients import Delivery
from faultledger.notify.paging.state import Message, PagerState
from faultledger.notify.paging.targets import PageTarget
from faultledger.notify.sinks import DeliveryError

_FIRST_RETRY, _LONGEST_RETRY = 0.5, 60
_REMINDER_SECONDS = 60
_OVERTAKE_SECONDS = 120
_GIVE_UP_SECONDS = 86_400


class PageSender(threading.Thread):
    """`changed` guards the state, and is notified of each new message."""

    def __init__(
        self,
        target: PageTarget,
        state: PagerState,
        changed: threading.Condition,
        save: Callable[[], None],
        warn: Callable[[str], None],
    ) -> None:
        super().__init__(daemon=True)
        self.target = target
        self.trouble: str | None = None  # with the target's name
        self.failing_since = 0.0
        self.reaches_someone = True
        self._state, self._changed, self._save, self._warn = state, changed, save, warn
        self._outbox = state.outboxes[target.key]
        self._stopped = threading.Event()

    def stop(self) -> None:
        """A delivery that is under way is finished, and noted."""
        self._stopped.set()
        with self._changed:
            self._changed.notify_all()

    def run(self) -> None:
        backoff = Backoff(_FIRST_RETRY, _LONGEST_RETRY)
        self._wait([], _REMINDER_SECONDS)
        while not self._stopped.is_set():
            with self._changed:
                self._give_up_on_old()
                messages, alerts = list(self._outbox), list(self._state.alerts.values())
            if messages:
                self._note(*self._deliver_all(messages))
                self._send_later_ones()
            else:
                self._note(attempt(self.target, partial(self.target.remind, alerts)))
            if not self.trouble:
                backoff.reset()
            self._wait(messages, backoff.pause() if self.trouble else _REMINDER_SECONDS)

    def _wait(self, tried: list[Message], seconds: float) -> None:
        """A new message ends the wait."""

        def is_over() -> bool:
            is_new = bool(self._outbox) and not any(self._outbox[-1] is each for each in tried)
            return is_new or self._stopped.is_set()

        with self._changed:
            self._changed.wait_for(is_over, seconds)

    def _give_up_on_old(self) -> None:
        """The last one stays, since only a delivery can show that the target works again."""
        while self.trouble and len(self._outbox) > 1 and time.time() - self._outbox[0].at > _GIVE_UP_SECONDS:
            self._warn(f"{self.target.name}: after a day, giving up on the message {self._outbox.pop(0).title!r}")
            self._save()

    def _send_later_ones(self) -> None:
        """The target may refuse that message alone, as a mail filter does. A resolve never overtakes its own alert."""
        with self._changed:
            waiting = list(self._outbox)
        if self.trouble and len(waiting) > 1 and time.time() - self.failing_since > _OVERTAKE_SECONDS:
            first, *later = waiting
            if later := [each for each in later if first.opens not in each.closes]:
                self._deliver_all(later)

    def _deliver_all(self, messages: list[Message]) -> tuple[str | None, dict[str, str] | None]:
        """What went wrong, and the recipients that refuse, if others do not."""
        refusing: dict[str, str] = {}
        cause = None
        for message in messages:
            while not (message.owed and message.owed <= refusing.keys()):
                if self._stopped.is_set():
                    return cause, None
                delivery = Delivery(set(message.reached), set(refusing))
                trouble = attempt(self.target, partial(self.target.send, message, delivery))
                self._record(message, delivery, is_whole=trouble is None)
                if trouble is None:
                    break
                if not delivery.failed:
                    return trouble, None
                # Once more without those, since a plugin may have stopped at the first.
                refusing |= delivery.failed
                cause = cause or trouble
        return cause, refusing if messages[-1].reached else None

    def _record(self, message: Message, delivery: Delivery, *, is_whole: bool) -> None:
        with self._changed:
            message.reached = delivery.reached
            if is_whole:
                message.owed = delivery.skipped
                if not message.owed:
                    self._outbox[:] = [each for each in self._outbox if each is not message]
            self._save()

    def _note(self, cause: str | None, only_these: dict[str, str] | None = None) -> None:
        if self._stopped.is_set():
            return
        trouble = cause and f"{self.target.name} takes no messages: {cause}"
        if only_these:
            who = ", ".join(only_these.values()) if all(only_these.values()) else f"{len(only_these)} of its recipients"
            trouble = f"{self.target.name} does not reach {who}: {cause}"
        if trouble != self.trouble:
            self._warn(f"{trouble}; trying again" if trouble else f"{self.target.name} takes messages again")
        if trouble and not self.trouble:
            self.failing_since = time.time()
        self.trouble, self.reaches_someone = trouble, not trouble or bool(only_these)


def attempt(target: PageTarget, deliver: Callable[[], None]) -> str | None:
    """What went wrong, with no secret in it."""
    try:
        deliver()
    except DeliveryError as error:
        return target.scrubbed(str(error)).rstrip(".")
    except Exception as error:  # a traceback could quote the URL, and would end this target's deliveries unseen
        return target.scrubbed(f"{type(error).__name__}: {error}")
    return None
