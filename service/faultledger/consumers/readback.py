"""Tells the log what the scheduler says of each node, when that differs from what the log has."""

import uuid
from typing import NamedTuple

from faultledger.consumers.outbox import Outbox
from faultledger.consumers.scheduler import SchedulerNode
from faultledger.consumers.standings import Standing
from faultledger.model.names import name_key

_MESSAGE_LENGTH = 200


class Word(NamedTuple):
    down: bool = False
    drained: bool = False
    busy: bool = False


class Readback:
    def __init__(self, outbox: Outbox, scheduler: str) -> None:
        self._outbox = outbox
        self._prefix = f"{scheduler}: "
        self._told: dict[str, Word] = {}  # what the standings may not have yet

    @property
    def is_ahead(self) -> bool:
        return bool(self._told)

    def caught_up(self) -> None:
        """The standings have been loaded with all that was told."""
        self._told = {}

    def known(self, standing: Standing) -> Word:
        said = standing.scheduler
        logged = Word(said.down, said.drained, said.busy) if said else Word()
        return self._told.get(name_key(standing.node), logged)

    def compare(self, standing: Standing, node: SchedulerNode, *, busy: bool, our_reboot: bool) -> None:
        down = node.down and (self.known(standing).down or not our_reboot)
        self._tell(standing, Word(down, node.drained, busy), node.state, node.drained_at)

    def missing(self, standing: Standing) -> None:
        """The scheduler has no such node. What another scheduler has said of it stands."""
        said = standing.scheduler
        if name_key(standing.node) in self._told or (said and (said.message or "").startswith(self._prefix)):
            self._tell(standing, Word(), "it has no such node")

    def _tell(self, standing: Standing, word: Word, state: str, drained_at: int | None = None) -> None:
        if word != self.known(standing):
            self._told[name_key(standing.node)] = word
            message = (self._prefix + state)[:_MESSAGE_LENGTH]
            entry = {"type": "scheduler", "node": standing.node, **word._asdict(), "message": message}
            # A drain may be months older than our first look at it.
            self._outbox.add(uuid.uuid4().hex, entry | ({"time": drained_at} if word.drained and drained_at else {}))
