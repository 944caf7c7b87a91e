"""The loop: look at the service, and put what is due in the outboxes."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from faultledger.client import Client, ServiceError
from faultledger.consumers.locked_file import LockedFile
from faultledger.consumers.presence import Pulse
from faultledger.consumers.stopping import Stopping
from faultledger.errors import UserError
from faultledger.logs import redact
from faultledger.notify.paging import bursts, concerns, survey, upgrade
from faultledger.notify.paging.courier import Courier
from faultledger.notify.paging.memory import Facts, Memory, Message
from faultledger.notify.paging.targets import Target

_LONGEST_PAUSE = 2
_TARGET_PATIENCE = 10  # times that with the service, since a target's messages are only late
_BLIND = concerns.OWN + "service"


class Pager:
    def __init__(
        self,
        client: Client,
        targets: list[Target],
        path: Path,
        terms: bursts.Terms,
        *,
        pulses: list[Pulse],
        show: Callable[[Message], None],
        warn: Callable[[str], None],
    ) -> None:
        """`pulses` beat only while it can both read the service and reach someone."""
        self._pulses = pulses
        self._client, self._terms, self._show, self._warn = client, terms, show, warn
        self._file = LockedFile(path, Memory, holder="pager", noun="state file")
        self._memory = self._file.load() or Memory(cluster=client.cluster, outboxes={})
        if self._memory.cluster != client.cluster:
            raise UserError(f"{path} is the state of cluster '{self._memory.cluster}', not of '{client.cluster}'")
        upgrade.give_problems_their_kinds(self._memory)
        self._fit_outboxes(targets)
        self._file.save(self._memory)
        self._changed = threading.Condition()
        self._couriers = [Courier(target, self._memory, self._changed, self._save, warn) for target in targets]
        self._said: dict[str, str | None] = {}

    def _fit_outboxes(self, targets: list[Target]) -> None:
        """A new target is told of what is open."""
        memory = self._memory
        earlier = memory.outboxes
        still_open = [Message(at=time.time(), title=a.title, body=a.body, opens=a) for a in memory.alerts.values()]
        memory.outboxes = {target.key: earlier.pop(target.key, [*map(replace, still_open)]) for target in targets}
        if dropped := sum(map(len, earlier.values())):
            self._warn(f"{dropped} messages waited for a target that is no longer given, and are dropped")

    def run(self, stopping: Stopping) -> None:
        for courier in self._couriers:
            courier.start()
        try:
            while True:
                found = self._look()
                with stopping.deferred(), self._changed:
                    self._step(found)
                if not isinstance(found, str) and self._reaches_someone():
                    for pulse in self._pulses:
                        pulse.beat()
                time.sleep(min(_LONGEST_PAUSE, self._terms.burst / 5))
        finally:
            for courier in self._couriers:
                courier.stop()
            for courier in self._couriers:
                courier.join()

    def _look(self) -> survey.Survey | str:
        try:
            return survey.look(self._client, self._memory)
        except UserError as error:
            if isinstance(error, ServiceError) and error.status < 500 and self._memory.seq is None:
                raise  # it has never worked, so the person who started it is still there
            return redact(str(error))

    def _step(self, found: survey.Survey | str) -> None:
        memory, now = self._memory, time.time()
        trouble = found if isinstance(found, str) else None
        self._warn_once("service", trouble and f"{trouble}; trying again", "the service answers again")
        advice = "check the service, its database and the pager's token. Until then, nobody is told of faults"
        self._note_own(_BLIND, trouble, advice, now)
        if not isinstance(found, str):
            concerns.take_in(memory, found, now)
        shadow = f"cluster {memory.cluster} is in shadow mode, in which nothing pages"
        self._warn_once("shadow", shadow if memory.shadow else None, f"cluster {memory.cluster} is live")
        self._watch_targets(now)
        gathering = not isinstance(found, str) and found.gathering
        message = bursts.next_message(memory, self._terms, now, gathering=gathering)
        if message:
            for outbox in memory.outboxes.values():
                outbox.append(replace(message))
            self._changed.notify_all()
        self._save()
        if message:
            self._show(message)

    def _reaches_someone(self) -> bool:
        return any(courier.reaches_someone and courier.is_alive() for courier in self._couriers)

    def _watch_targets(self, now: float) -> None:
        """The others are told of a target or a recipient that is dead."""
        dead = [
            courier.trouble
            for courier in self._couriers
            if courier.trouble and now - courier.failing_since >= (_TARGET_PATIENCE - 1) * self._terms.patience
        ]
        key = concerns.OWN + "targets"
        # After a restart, a dead target has yet to fail again. Its outbox shows that it has not recovered.
        is_unsettled = key in self._memory.concerns and any(self._memory.outboxes.values())
        if dead and self._reaches_someone():
            self._note_own(key, "; ".join(dead), "check that target. Its messages are kept for a day", now)
        elif not (dead or is_unsettled):
            self._note_own(key, None, "", now)

    def _note_own(self, key: str, trouble: str | None, advice: str, now: float) -> None:
        if trouble:
            concerns.hold(self._memory, key, Facts(kind="problem", cause=trouble, advice=advice), now)
        elif concern := self._memory.concerns.get(key):
            concerns.end(concern, now)

    def _save(self) -> None:
        """A full disk must not stop the paging."""
        trouble = None
        try:
            self._file.save(self._memory)
        except UserError as error:
            trouble = f"{error}; a restart could repeat messages"
        self._warn_once("file", trouble, "the state is saved again")

    def _warn_once(self, topic: str, trouble: str | None, relief: str) -> None:
        if trouble != self._said.get(topic):
            self._warn(trouble or relief)
        self._said[topic] = trouble
