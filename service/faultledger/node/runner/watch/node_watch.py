"""The watch over this node's ranks: it listens to their hooks, answers the leader, and saves the evidence."""

import asyncio
import logging
import os
import secrets
import socket
import struct
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from faultledger.node.diagnosis.evidence import RankEvidence
from faultledger.node.diagnosis.ras import RasReport, ask_ras
from faultledger.node.runner.background import in_thread
from faultledger.node.runner.link import Instruction, Status
from faultledger.node.runner.options import Options
from faultledger.node.runner.watch import messages, readings
from faultledger.node.runner.watch.evidence_folder import EvidenceFolder
from faultledger.node.runner.watch.messages import GroupSpan, NodePulse, NodeSnapshot, StepTime
from faultledger.node.runner.watch.ranks import WatchedRank
from faultledger.node.runner.watch.ras_port import own_ras_address

HOOK_FOLDER = Path(__file__).with_name("hook")
_RAS_WITHIN = 3.0
_RANKS_WITHIN = 600.0
_LONGEST_MESSAGE = 2**27
_STEPS_AT_ONCE = 500  # a leader of version 0.2.0 drops a connection at a line of over 64 KiB
_GATHERING_HOLDS = 3.0  # after the next progress: to gloo, a collective whose peer was killed has finished
_DEBUGGERS = ("/bdb.py", "/pydevd.py")  # pdb, and that of VS Code and PyCharm
_DECODER = msgspec.json.Decoder(messages.FromRank)

log = logging.getLogger(__name__)


class NodeWatch:
    """With `--no-watch` no rank ever connects, and it has nothing to say."""

    def __init__(self, options: Options, clock: Callable[[], float], changed: Callable[[], None]) -> None:
        self.env: dict[str, str] = {}  # for the command
        self._options, self._clock, self._changed = options, clock, changed
        self._tasks: set[asyncio.Task[None]] = set()
        self._has_failed = False
        self._folder = EvidenceFolder(options.job, options.attempt)
        self._begin_round(-1)
        if options.watch:
            self._listen()

    def follow_round(self, number: int) -> None:
        if number != self.round:
            self._begin_round(number)

    def _begin_round(self, number: int) -> None:
        self.round, self._began = number, self._clock()
        self.ranks: dict[int, WatchedRank] = {}
        self._known: list[WatchedRank] = []  # those of other jobs too
        self._steps: list[StepTime] = []
        self._gathered = self._saved = 0
        self._evidence: list[RankEvidence] = []  # of the last gathering, until the job has gone on
        self._finished_then = 0.0
        self._moved_at: float | None = None  # the first progress since then
        self._ras: RasReport | None = None
        self._snapshot: NodeSnapshot | None = None
        self._last_look: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        return not self._tasks

    @property
    def counts_output(self) -> bool:
        """Where no rank is watched and there is no other sign of progress, ignoring output would end a healthy job."""
        return not (self._options.ignore_output and (self.ranks or self._options.progress))

    def _listen(self) -> None:
        """On an abstract socket, which leaves no file behind, and which a container with its own /tmp can reach."""
        name = f"faultledger-{secrets.token_hex(8)}"
        try:
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(f"\0{name}")
            listener.listen()
        except OSError as error:
            self.fail(error)
            return
        self._server = asyncio.create_task(
            asyncio.start_unix_server(self._serve, sock=listener, limit=_LONGEST_MESSAGE)
        )
        path = os.pathsep.join(filter(None, (str(HOOK_FOLDER), os.environ.get("PYTHONPATH"))))
        self.env = {"FAULTLEDGER_WATCH": name, "PYTHONPATH": path}

    def complete(self, status: Status, instruction: Instruction) -> None:
        """Does what the leader asks, and adds the watch's part to this node's status."""
        if instruction.round != self.round:
            return
        if instruction.gather > self._gathered:
            self._gathered = instruction.gather
            self._start(self._gather(instruction.gather))
        if instruction.save > self._saved and self._evidence:
            self._saved = instruction.save
            self._start(self._save(self._evidence, self.round, self._ras, is_before_timeout=True))
        self._expire_gathering()
        status.snapshot, self._snapshot = self._snapshot, None
        status.steps, self._steps = self._steps[:_STEPS_AT_ONCE], self._steps[_STEPS_AT_ONCE:]
        if ranks := self.ranks.values():
            status.pulse = NodePulse(
                ranks=len(ranks),
                still_for=self._clock() - self._finished_at(),
                step_seconds=max(rank.step_seconds for rank in ranks),
                steps=max(rank.pulse.steps for rank in ranks),
                queued=sum(rank.pulse.queued for rank in ranks),
                is_training=any(rank.is_training for rank in ranks),
                has_stopped_rank=bool(status.stuck) and any(rank.process_state() == "T" for rank in ranks),
                has_ended=not any(rank.is_connected for rank in ranks),
                alarms=sum(rank.alarms for rank in ranks),
            )
        elif self.env and status.state == "running" and self._clock() - self._began > _RANKS_WITHIN:
            self.fail("no process of the command has set up a PyTorch process group with the runner's PYTHONPATH")

    def _finished_at(self) -> float:
        return max((rank.finished_at for rank in self.ranks.values()), default=0)

    def _expire_gathering(self) -> None:
        if self._moved_at is None and self._finished_at() > self._finished_then:
            self._moved_at = self._clock()
        if self._moved_at is not None and self._clock() - self._moved_at > _GATHERING_HOLDS:
            self._evidence, self._ras = [], None

    def take_last_look(self) -> bool:
        """Call it until it is true, before any rank is killed. Writing the files holds nothing up."""
        if self._last_look is None and (self._evidence or any(rank.is_connected for rank in self.ranks.values())):
            self._last_look = self._start(self._look_and_save(self.round))
        return self._last_look is None or self._last_look.done()

    async def _look_and_save(self, number: int) -> None:
        """Another node may be the first to kill its ranks. Then only the last gathering still shows the hang."""
        gathered, ras = self._evidence, self._ras
        evidence = await self._look()
        is_disturbed = self._finished_at() > self._finished_then or any(each.state == "exited" for each in evidence)
        evidence = gathered if gathered and is_disturbed else evidence
        if any(each.dump or each.state == "stopped" or each.stack for each in evidence):
            self._start(self._save(evidence, number, ras))

    async def _look(self) -> list[RankEvidence]:
        return await asyncio.gather(*(rank.evidence(self._options.node) for rank in self.ranks.values()))

    async def _gather(self, number: int) -> None:
        ranks = self.ranks
        evidence, ras = await asyncio.gather(self._look(), self._ask_ras())
        if ranks is not self.ranks or number != self._gathered:
            return
        in_pdb = any(frame.file.endswith(_DEBUGGERS) for each in evidence for frame in each.stack)
        self._evidence, self._ras, self._finished_then, self._moved_at = evidence, ras, self._finished_at(), None
        self._snapshot = NodeSnapshot(
            number=number,
            ranks=[readings.condensed(each) for each in evidence],
            groups=[GroupSpan.of(*group) for group in {group for each in evidence for group in each.members.items()}],
            local_ranks={each: self._local_rank(rank) for each, rank in ranks.items()},
            is_debugged=in_pdb or any(rank.process_state() == "t" for rank in ranks.values()),
            ras=ras,
        )

    async def _ask_ras(self) -> RasReport | None:
        """It answers for the whole job, so only rank 0's node asks."""
        given = {rank.pid: rank.hello.ras for rank in self.ranks.values()}
        address = await in_thread(partial(own_ras_address, given)) if 0 in self.ranks else None
        return await in_thread(partial(ask_ras, address, _RAS_WITHIN)) if address else None

    async def _save(
        self, evidence: list[RankEvidence], number: int, ras: RasReport | None, *, is_before_timeout: bool = False
    ) -> None:
        try:
            folder, is_first = await in_thread(partial(self._folder.save, evidence, ras, number, is_before_timeout))
        except OSError as error:
            log.warning("cannot save the ranks' recorders and stacks: %s", error)
            return
        if is_first or 0 in (each.rank for each in evidence):  # on a shared file system, not every node need say it
            log.warning("saved the ranks' recorders and stacks, for `faultledger diagnose %s`", folder)

    def _local_rank(self, rank: WatchedRank) -> int:
        told = rank.hello.local_rank
        return sum(other < rank.hello.rank for other in self.ranks) if told is None else told

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finish)
        return task

    def _finish(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(repr(error))
        self._changed()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        credentials = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, user, _ = struct.unpack("iII", credentials)
        rank = None
        try:
            while user == os.getuid() and (line := await reader.readline()).endswith(b"\n"):
                rank = self._receive(line, rank, pid, writer)
        except (ConnectionError, asyncio.CancelledError):
            pass
        except Exception as error:
            self.fail(repr(error), pid)
        if rank:
            rank.take_snapshot(None)
        writer.close()

    def _receive(
        self, line: bytes, rank: WatchedRank | None, pid: int, writer: asyncio.StreamWriter
    ) -> WatchedRank | None:
        match message := _DECODER.decode(line):
            case messages.RankHello():
                rank = self._admit(WatchedRank(message, pid, writer, self._clock))
            case messages.RankFailure():
                self.fail(message.error, pid)
            case messages.RankPulse() if rank:
                rank.take_pulse(message)
            case messages.RankSnapshot() if rank:
                rank.take_snapshot(message)
            case messages.RankSample() if rank and self.ranks.get(rank.hello.rank) is rank:
                hello, has_transfers = rank.hello, bool(rank.pulse.transfers)
                times = readings.step_times(message, hello.rank, self._local_rank(rank), hello.size, has_transfers)
                self._steps += times
        return rank

    def _admit(self, new: WatchedRank) -> WatchedRank:
        """A script may run one job after another, or start a helper with a group of its own, such as an evaluator.

        The largest job is watched, and of equal ones the first. A rank that sets its groups up again says hello again.
        """
        self._forget(new.pid)
        self._known = [*(each for each in self._known if each.is_connected), new]
        first = max(self._known, key=lambda each: each.hello.size).hello
        job = [each for each in self._known if (each.hello.size, each.hello.port) == (first.size, first.port)]
        if any(rank not in job for rank in self.ranks.values() if rank.is_connected) or job == [new]:
            self.ranks = {}
        self.ranks.update({each.hello.rank: each for each in reversed(job)})
        return new

    def _forget(self, pid: int | None) -> None:
        self._known = [each for each in self._known if each.pid != pid]
        for number in [number for number, rank in self.ranks.items() if rank.pid == pid]:
            del self.ranks[number]

    def fail(self, error: object, pid: int | None = None) -> None:
        """A rank whose watch has ended is forgotten, or its silence would count against it."""
        self._forget(pid)
        if not self._has_failed:
            self._has_failed = True
            log.warning("the watch has failed, and the job goes on without it: %s", error)
