"""The runner's end of the connection from one rank's hook."""

import asyncio
import os
import signal
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median

from faultledger.node.diagnosis.evidence import RankEvidence, StackFrame
from faultledger.node.runner.watch import readings
from faultledger.node.runner.watch.messages import RankHello, RankPulse, RankSnapshot

_SILENT_AFTER = 3.0  # a hook pulses at least every two seconds
_ANSWER_WITHIN = 2.0
_STACK_WITHIN = 1.0
_STACK_PAUSE = 0.1
_TRAINING_STEPS = 3
_TRAINING_PULSES = 10  # with no optimizer. Setting a model up takes some collectives too.


class WatchedRank:
    def __init__(self, hello: RankHello, pid: int, writer: asyncio.StreamWriter, clock: Callable[[], float]) -> None:
        self.hello, self.pid, self.pulse = hello, pid, RankPulse()
        self.finished_at = self._changed_at = self._pulse_at = clock()
        self.alarms = 0
        self.is_connected = True
        self._writer, self._clock = writer, clock
        self._gaps: deque[float] = deque(maxlen=_TRAINING_PULSES * 2)  # between pulses that showed progress
        self._alarmed: set[float] = set()
        self._snapshot: RankSnapshot | None = None
        self._answered = asyncio.Event()

    @property
    def is_training(self) -> bool:
        return self.pulse.steps >= _TRAINING_STEPS or len(self._gaps) >= _TRAINING_PULSES

    @property
    def step_seconds(self) -> float:
        return self.pulse.step_seconds or (median(self._gaps) if len(self._gaps) > 2 else 0)

    def take_pulse(self, pulse: RankPulse) -> None:
        before, self.pulse, self._pulse_at = self.pulse, pulse, (now := self._clock())
        if (before.finished, before.transfers) != (pulse.finished, pulse.transfers):
            self._gaps.append(now - self.finished_at)
            self.finished_at = now
        if self.finished_at == now or before.queued != pulse.queued:
            self._changed_at = now
            self._alarmed.clear()
        if pulse.queued > pulse.finished or pulse.transfers:
            for timeout in set(pulse.timeouts) - self._alarmed:
                if now - self._changed_at >= timeout - min(max(timeout / 10, 3), timeout / 2):
                    self._alarmed.add(timeout)
                    self.alarms += 1

    def take_snapshot(self, snapshot: RankSnapshot | None) -> None:
        """None when the connection has ended."""
        self._snapshot, self.is_connected = snapshot, snapshot is not None
        self._answered.set()

    def process_state(self) -> str:
        """As in /proc, or nothing once the process has gone."""
        with suppress(OSError):
            return Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b")")[2].split()[0].decode().strip("ZX")
        return ""

    async def evidence(self, node: str) -> RankEvidence:
        found = RankEvidence(self.hello.rank, node=node, pid=self.pid)
        self._snapshot = None
        if self.is_connected and self.process_state() not in ("T", "t"):
            self._answered.clear()
            self._writer.write(b"?")
            if self._clock() - self._pulse_at < _SILENT_AFTER:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._answered.wait(), _ANSWER_WITHIN)
            if not self._answered.is_set():
                found.stack = await self._fetch_stack()
        if snapshot := self._snapshot:
            found.dump, found.members = readings.recorder_dump(snapshot), snapshot.groups
            found.stack, found.blocked_on = snapshot.stack, snapshot.blocked_on
        elif (state := self.process_state()) in ("T", "t"):
            found.state = "stopped"
        else:  # the hook closes its connection as Python shuts down, which can hang once the script has ended
            found.state = "unresponsive" if state and self.is_connected else "exited"
        return found

    async def _fetch_stack(self) -> tuple[StackFrame, ...]:
        """Linux gives a signal to the thread that it is sent to, so no call of the script's is cut short."""
        process, hello, text = Path(f"/proc/{self.pid}"), self.hello, b""
        if hello.stack_pipe is None or not (process / f"task/{hello.thread}").exists():  # as in a container
            return ()
        with suppress(OSError), open(process / f"fd/{hello.stack_pipe}", "rb", 0, opener=_never_blocking) as pipe:
            pipe.read()
            os.kill(hello.thread, signal.SIGURG)
            for _ in range(int(_STACK_WITHIN / _STACK_PAUSE)):
                await asyncio.sleep(_STACK_PAUSE)
                if not (more := pipe.read()) and text:
                    break
                text += more or b""
        return readings.main_stack(text.decode(errors="replace"))


def _never_blocking(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
