"""The loop: poll the service, and put what is due in the outboxes."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from faultledger.client import Client, ServiceError
from faultledger.consumers.heartbeats import Heartbeater
from faultledger.consumers.retrying import WarnOnce
from faultledger.consumers.state_file import LockedStateFile
from faultledger.consumers.stopping import GracefulStop
from faultledger.errors import UserError, redact
from faultledger.notify.paging import bursts, conditions, poll, upgrade
from faultledger.notify.paging.sender import PageSender
from faultledger.notify.paging.state import Facts, Message, PagerState
from faultledger.notify.paging.targets import PageTarget

_LONGEST_PAUSE = 2
_TARGET_PATIENCE = 10  # times that with the service, since a target's messages are only late
_SERVICE_UNREADABLE = conditions.OWN + "service"


class Pager:
    def __init__(
        self,
        client: Client,
        targets: list[PageTarget],
        path: Path,
        options: bursts.PagerOptions,
        *,
        heartbeats: list[Heartbeater],
        show: Callable[[Message], None],
        warn: Callable[[str], None],
    ) -> None:
        """`heartbeats` beat only while it can both read the service and reach someone."""
        self._heartbeats = heartbeats
        self._client, self._options, self._show, self._warn = client, options, show, warn
        self._file = LockedStateFile(path, PagerState, holder="pager", noun="state file")
        self._state = self._file.load() or PagerState(cluster=client.cluster, outboxes={})
        if self._state.cluster != client.cluster:
            raise UserError(f"{path} is the state of cluster '{self._state.cluster}', not of '{client.cluster}'")
        upgrade.give_problems_their_kinds(self._state)
        self._fit_outboxes(targets)
        self._file.save(self._state)
        self._changed = threading.Condition()
        self._senders = [PageSender(target, self._state, self._changed, self._save, warn) for target in targets]
        self._service_warning = WarnOnce(warn, "the service answers again")
        self._shadow_warning = WarnOnce(warn, f"cluster {client.cluster} is live")
        self._file_warning = WarnOnce(warn, "the state is saved again")

    def _fit_outboxes(self, targets: list[PageTarget]) -> None:
        """A new target is told of what is open."""
        state = self._state
        earlier = state.outboxes
        still_open = [Message(at=time.time(), title=a.title, body=a.body, opens=a) for a in state.alerts.values()]
        state.outboxes = {target.key: earlier.pop(target.key, [*map(replace, still_open)]) for target in targets}
        if dropped := sum(map(len, earlier.values())):
            self._warn(f"{dropped} messages waited for a target that is no longer given, and are dropped")

    def run(self, stopping: GracefulStop) -> None:
        for sender in self._senders:
            sender.start()
        try:
            while True:
                found = self._poll()
                with stopping.deferred(), self._changed:
                    self._step(found)
                if not isinstance(found, str) and self._reaches_someone():
                    for heartbeat in self._heartbeats:
                        heartbeat.beat()
                time.sleep(min(_LONGEST_PAUSE, self._options.burst / 5))
        finally:
            for sender in self._senders:
                sender.stop()
            for sender in self._senders:
                sender.join()

    def _poll(self) -> poll.Poll | str:
        try:
            return poll.read_service(self._client, self._state)
        except UserError as error:
            if isinstance(error, ServiceError) and error.status < 500 and self._state.seq is None:
                raise  # it has never worked, so the person who started it is still there
            return redact(str(error))

    def _step(self, found: poll.Poll | str) -> None:
        state, now = self._state, time.time()
        trouble = found if isinstance(found, str) else None
        self._service_warning.update(trouble and f"{trouble}; trying again")
        advice = "check the service, its database and the pager's token. Until then, nobody is told of faults"
        self._note_own(_SERVICE_UNREADABLE, trouble, advice, now)
        if not isinstance(found, str):
            conditions.update(state, found, now)
        shadow = f"cluster {state.cluster} is in shadow mode, in which nothing pages"
        self._shadow_warning.update(shadow if state.shadow else None)
        self._watch_targets(now)
        gathering = not isinstance(found, str) and found.gathering
        message = bursts.next_message(state, self._options, now, gathering=gathering)
        if message:
            for outbox in state.outboxes.values():
                outbox.append(replace(message))
            self._changed.notify_all()
        self._save()
        if message:
            self._show(message)

    def _reaches_someone(self) -> bool:
        return any(sender.reaches_someone and sender.is_alive() for sender in self._senders)

    def _watch_targets(self, now: float) -> None:
        """The others are told of a target or a recipient that is dead."""
        dead = [
            sender.trouble
            for sender in self._senders
            if sender.trouble and now - sender.failing_since >= (_TARGET_PATIENCE - 1) * self._options.patience
        ]
        key = conditions.OWN + "targets"
        # After a restart, a dead target has yet to fail again. Its outbox shows that it has not recovered.
        is_unsettled = key in self._state.conditions and any(self._state.outboxes.values())
        if dead and self._reaches_someone():
            self._note_own(key, "; ".join(dead), "check that target. Its messages are kept for a day", now)
        elif not (dead or is_unsettled):
            self._note_own(key, None, "", now)

    def _note_own(self, key: str, trouble: str | None, advice: str, now: float) -> None:
        if trouble:
            conditions.observe(self._state, key, Facts(kind="problem", cause=trouble, advice=advice), now)
        elif condition := self._state.conditions.get(key):
            conditions.end(condition, now)

    def _save(self) -> None:
        """A full disk must not stop the paging."""
        trouble = None
        try:
            self._file.save(self._state)
        except UserError as error:
            trouble = f"{error}; a restart could repeat messages"
        self._file_warning.update(trouble)
