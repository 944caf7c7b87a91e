"""The connection from each runner to the job's leader: a line of JSON each way, every second and on every change.

It tells who is alive, who failed first and when all are done. It does not pass through the service, so it works while
that is away.
"""

import asyncio
import hmac
import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec import Struct

from faultledger.node.runner.errors import Failure
from faultledger.node.runner.launch import Stuck
from faultledger.node.runner.watch.messages import NodePulse, NodeSnapshot, StepTime

BEAT = 1.0
_RECONNECT = 0.2
_CLOSED_FOR = 1.0  # a runner that is alive is back by then
_LONGEST_LINE = 2**24
_BROKEN = (OSError, ValueError, TimeoutError, msgspec.DecodeError)

log = logging.getLogger(__name__)


class Status(Struct, kw_only=True, omit_defaults=True):
    """From a runner to the leader."""

    round: int = -1
    state: Literal["idle", "running", "done", "crashed", "leaving"] = "idle"
    quiet_for: float = 0
    is_steady: bool = False  # its output looks like training
    saves: int = 0  # how often the file of --progress has changed
    exit_code: int = 0
    failure: Failure | None = None
    probe: int = 0  # the last that it has answered, with `stuck`
    stuck: Stuck | None = None
    oom_kills: int | None = None  # in this round, once it has failed
    pulse: NodePulse | None = None
    snapshot: NodeSnapshot | None = None  # this and `steps` are sent once
    steps: list[StepTime] = []

    def is_news(self, before: "Status") -> bool:
        def outline(status: Status) -> object:
            return status.round, status.state, status.probe, status.saves, status.pulse and status.pulse.alarms

        return outline(self) != outline(before) or bool(self.snapshot or self.steps)


class SlowSwap(Struct, frozen=True):
    node: str
    ranks: tuple[int, ...]  # the slow ones, as the program counts; none for a degraded node


class Instruction(Struct, kw_only=True, omit_defaults=True):
    """From the leader to a runner."""

    round: int = -1
    probe: int = 0  # a new number asks for a look at its processes
    gather: int = 0  # a new number asks for a snapshot of its ranks
    save: int = 0  # a new number asks it to save the last, as a collective is about to time out
    stalled_for: float | None = None  # once there is a fault: the time without progress until then
    swap: SlowSwap | None = None  # if that is the fault
    is_training: bool = False  # most nodes print nothing, and cannot tell
    exit_code: int | None = None  # it is to stop and exit so


class _Hello(Struct):
    node: str
    proof: str


@dataclass
class Contact:
    """What is known of the other end."""

    received_at: float
    closed_at: float | None = None

    def is_lost(self, now: float, lost_after: float) -> bool:
        """A closed connection means a dead runner. A silent one may be a dead node, or only a slow one."""
        return now - self.received_at > lost_after or (
            self.closed_at is not None and now - self.closed_at > _CLOSED_FOR
        )

    def is_overdue(self, now: float) -> bool:
        return self.closed_at is not None or now - self.received_at > 2 * BEAT


@dataclass(kw_only=True)
class Peer(Contact):
    status: Status
    writer: asyncio.StreamWriter | None = None
    is_dismissed: bool = False
    snapshot: NodeSnapshot | None = None  # the last in this round
    steps: list[StepTime] = field(default_factory=list)

    def receive(self, status: Status, now: float) -> None:
        if status.round != self.status.round:
            self.snapshot, self.steps = None, []
        self.status, self.received_at, self.snapshot = status, now, status.snapshot or self.snapshot
        if len(self.steps) < 10_000:  # nobody takes them once the watch has failed
            self.steps += status.steps

    def take_steps(self) -> list[StepTime]:
        steps, self.steps = self.steps, []
        return steps


def _hello(secret: bytes, side: str, node: str) -> _Hello:
    return _Hello(node, hmac.new(secret, f"{side} {node}".encode(), "sha256").hexdigest())


def _write(writer: asyncio.StreamWriter, message: Struct) -> None:
    if not writer.is_closing() and writer.transport.get_write_buffer_size() < _LONGEST_LINE:
        writer.write(msgspec.json.encode(message) + b"\n")


async def _greeted(reader: asyncio.StreamReader, secret: bytes, side: str) -> str | None:
    hello = msgspec.json.decode(await asyncio.wait_for(reader.readline(), 10), type=_Hello)
    is_proved = hmac.compare_digest(hello.proof.encode(), _hello(secret, side, hello.node).proof.encode())
    return hello.node if is_proved else None


class Hub:
    """The leader's end."""

    def __init__(self, listener: socket.socket, secret: bytes, clock: Callable[[], float], changed: Callable[[], None]):
        self.port: int = listener.getsockname()[1]
        self.peers: dict[str, Peer] = {}
        self._secret, self._clock, self._changed = secret, clock, changed
        self._instruction, self._said_at = Instruction(), 0.0
        self._has_refused = False
        self._server = asyncio.ensure_future(
            asyncio.start_server(self._serve, sock=listener, backlog=4096, limit=_LONGEST_LINE)
        )

    def say(self, instruction: Instruction) -> None:
        if instruction != self._instruction or self._clock() - self._said_at >= BEAT:
            self._instruction, self._said_at = instruction, self._clock()
            for peer in self.peers.values():
                self._tell(peer)

    def dismiss(self, node: str) -> None:
        self.peers[node].is_dismissed = True
        self._tell(self.peers[node])

    def is_in_touch(self, node: str) -> bool:
        return node in self.peers and not self.peers[node].is_overdue(self._clock())

    def close(self) -> None:
        self._server.add_done_callback(lambda started: started.result().close())
        for peer in self.peers.values():
            if peer.writer:
                peer.writer.close()

    def _tell(self, peer: Peer) -> None:
        if peer.writer:
            _write(
                peer.writer,
                Instruction(round=self._instruction.round, exit_code=0) if peer.is_dismissed else self._instruction,
            )

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(*_BROKEN, asyncio.CancelledError):
            if node := await _greeted(reader, self._secret, "runner"):
                _write(writer, _hello(self._secret, "leader", node))
                await self._listen_to(node, reader, writer)
            elif not self._has_refused:
                self._has_refused = True
                log.warning("turned away a runner of another job, or with another token: a job's runners need the same")
        writer.close()

    async def _listen_to(self, node: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        earlier = self.peers.get(node)
        peer = self.peers[node] = Peer(self._clock(), status=earlier.status if earlier else Status(), writer=writer)
        self._tell(peer)
        try:
            while line := await reader.readline():
                before = peer.status
                peer.receive(msgspec.json.decode(line, type=Status), self._clock())
                if (before.state, before.probe) != (peer.status.state, peer.status.probe) or peer.status.snapshot:
                    self._changed()
        finally:
            peer.closed_at, peer.writer = self._clock(), None


class LeaderLine:
    """The end of any other runner. It keeps connecting."""

    def __init__(
        self, to: tuple[str, int], node: str, secret: bytes, clock: Callable[[], float], changed: Callable[[], None]
    ) -> None:
        self.to = to
        self.instruction: Instruction | None = None  # None until the leader has answered
        self.leader = Contact(clock())
        self._node, self._secret, self._clock, self._changed = node, secret, clock, changed
        self._status, self._said_at = Status(), 0.0
        self._writer: asyncio.StreamWriter | None = None
        self._task = asyncio.create_task(self._keep_up())

    def say(self, status: Status) -> None:
        before, self._status = self._status, status
        if self._writer and (status.is_news(before) or self._clock() - self._said_at >= BEAT):
            self._said_at = self._clock()
            _write(self._writer, status)

    def close(self) -> None:
        self._task.cancel()

    async def _keep_up(self) -> None:
        while True:
            with suppress(*_BROKEN):
                reader, writer = await asyncio.wait_for(asyncio.open_connection(*self.to), 5)
                try:
                    await self._converse(reader, writer)
                finally:
                    self._writer = None
                    writer.close()
            if self.instruction and self.leader.closed_at is None:
                self.leader.closed_at = self._clock()
            await asyncio.sleep(_RECONNECT)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        _write(writer, _hello(self._secret, "runner", self._node))
        if await _greeted(reader, self._secret, "leader") != self._node:
            return
        self._writer = writer
        _write(writer, self._status)
        while line := await reader.readline():
            before, self.instruction = self.instruction, msgspec.json.decode(line, type=Instruction)
            self.leader = Contact(self._clock())
            if self.instruction != before:
                self._changed()
