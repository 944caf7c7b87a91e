"""One start of the job's command on this node: its processes, its output and its progress."""

import json
import os
import resource
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from msgspec import Struct

from faultledger.node.runner import environment, keeper, warm_start
from faultledger.node.runner.errors import UNCAUGHT, ErrorReader

OPEN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[0]  # the command's limit, whatever the runner takes for itself
_APART = 0.05  # seconds between outputs that count as two
_STEADY = 21
_WEIGHT = {1: 7, 2: 1}  # by stream: banners and warnings go to stderr, so it takes more of that to end the start-up
_STUCK = {"T": "is stopped", "t": "is stopped by a debugger", "D": "waits in the kernel"}


class Stuck(Struct, kw_only=True, omit_defaults=True):
    how: str
    state: str = ""  # as in /proc
    is_whole_command: bool = False  # every process of it is so
    rank: int | None = None
    local_rank: int | None = None


class Launch:
    """`changed` is called, from another thread, when it ends. Once it has an `exit_code`, no process is left."""

    _keepers: set[int] = set()
    is_mid_line = False  # what was last copied to the runner's stderr did not end its line

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], changed: Callable[[], None], gate: Sequence[int] = ()
    ) -> None:
        self.exit_code: int | None = None
        self.errors = ErrorReader()
        self._changed, self._gate = changed, gate[1] if gate else None
        self._is_new, self._counted_at = False, 0.0
        self._outputs = 0
        self._is_signalled = False
        self._writing: set[int] = set()
        self._to_stderr = {2}
        with suppress(OSError):
            self._to_stderr |= {1} if os.path.sameopenfile(1, 2) else set()  # as in a batch job's log
        # By its path, since launchers close the descriptors that they inherit.
        self._uncaught = os.pipe()
        env = {**env, "FAULTLEDGER_UNCAUGHT": f"/proc/{os.getpid()}/fd/{self._uncaught[1]}"}
        orders, pipe = os.pipe()
        self._orders: int | None = pipe
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", keeper.__file__, str(orders), str(OPEN_FILES), *command],
            env=environment.for_launch(env),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=(orders, *gate[:1]),
            start_new_session=True,
        )
        os.close(orders)
        self._keepers.add(self._process.pid)
        threading.Thread(target=self._attend, daemon=True).start()

    @classmethod
    def ahead(cls, command: Sequence[str], env: Mapping[str, str], changed: Callable[[], None]) -> Self | None:
        """One that waits for `release`, if the command can be started so."""
        gate = os.pipe()
        held = warm_start.gated(command, gate[0])
        launch = cls(held, env, changed, gate) if held else None
        for end in gate[:1] if launch else gate:
            os.close(end)
        return launch

    def release(self, env: Mapping[str, str]) -> bool:
        """False if it has died while it waited."""
        assert self._gate is not None
        gate, self._gate = self._gate, None
        self._outputs = 0
        try:
            with open(gate, "w") as pipe:
                json.dump(env, pipe)
        except BrokenPipeError:
            return False
        return self.exit_code is None

    def has_new_output(self) -> bool:
        """Since the last call. A command that waits for its output to be read is not hung either."""
        is_new, self._is_new = self._is_new, False
        return is_new or bool(self._writing)

    @property
    def is_steady(self) -> bool:
        return self._outputs >= _STEADY

    def signal(self, number: int) -> None:
        self._is_signalled |= number in keeper.ENDING_SIGNALS
        if self._orders is not None:
            with suppress(BrokenPipeError):
                os.write(self._orders, bytes([number]))

    def kill(self) -> None:
        if self._orders is not None:
            os.close(self._orders)
            self._orders = None
            if self._process.returncode is None:
                with suppress(ProcessLookupError):  # a keeper that was stopped with its workers would not notice
                    os.kill(self._process.pid, signal.SIGCONT)

    def stuck(self) -> Stuck | None:
        """A process that cannot be waiting for a peer. Any process is in the kernel at times, so this looks twice."""
        living = {pid: state for pid, state in keeper.descendants(self._process.pid).items() if state != "Z"}
        found = {pid: state for pid, state in living.items() if state in _STUCK}
        if "D" in found.values():
            time.sleep(0.1)
            found = dict(found.items() & keeper.descendants(self._process.pid).items())
        described = [_describe(pid, state, found == living) for pid, state in found.items()]
        described.reverse()  # a launcher has its node's RANK, so its children come first
        return next((each for each in described if each.rank is not None), described[0] if described else None)

    def _attend(self) -> None:
        streams = {1: self._process.stdout, 2: self._process.stderr}
        copiers = [threading.Thread(target=self._copy, args=each, daemon=True) for each in streams.items()]
        copiers.append(threading.Thread(target=self._read_uncaught, daemon=True))
        for copier in copiers:
            copier.start()
        code = self._process.wait()
        self._keepers.discard(self._process.pid)
        if code < 0:
            self._kill_orphans()
        os.close(self._uncaught[1])
        for copier in copiers:
            copier.join()
        if code == 0 and not self._is_signalled and self.errors.ends_in_failure(time.monotonic()):
            code = 1  # a pipeline's exit code is that of its last program, such as tee
        self.exit_code = code if code >= 0 else 128 - code
        self._changed()

    def _copy(self, target: int, source: IO[bytes]) -> None:
        with source:
            while chunk := os.read(source.fileno(), 2**16):
                had_summary = self.errors.has_summary
                self._note(target, chunk)
                self._writing.add(target)
                with suppress(OSError):  # nobody reads it any more, which is no reason to end the job
                    if target in self._to_stderr:
                        Launch.is_mid_line = not chunk.endswith(b"\n")
                    while chunk:
                        select.select([], [target], [])
                        chunk = chunk[os.write(target, chunk) :]
                self._writing.discard(target)
                self._is_new = True
                if self.errors.has_summary and not had_summary:
                    self._changed()

    def _read_uncaught(self) -> None:
        with open(self._uncaught[0], "rb") as pipe:
            for line in pipe:
                self.errors.feed(line, time.monotonic(), UNCAUGHT)

    def _note(self, stream: int, chunk: bytes) -> None:
        now = time.monotonic()
        if now - self._counted_at >= _APART:
            self._outputs, self._counted_at = self._outputs + _WEIGHT[stream], now
        self.errors.feed(chunk, now, stream)

    def _kill_orphans(self) -> None:
        """The keeper was killed, and its children have passed to the runner."""
        while orphans := [pid for pid, (parent, _) in keeper.processes().items() if self._is_orphan(pid, parent)]:
            for pid in orphans:
                keeper.kill([pid, *keeper.descendants(pid)])
                with suppress(ChildProcessError):
                    os.waitpid(pid, 0)

    def _is_orphan(self, pid: int, parent: int) -> bool:
        with suppress(ProcessLookupError):
            return parent == os.getpid() and pid not in self._keepers and os.getsid(pid) != os.getsid(0)
        return False


def _describe(pid: int, state: str, is_whole_command: bool) -> Stuck:
    variables: dict[bytes, bytes] = {}
    with suppress(OSError):
        variables = dict(each.partition(b"=")[::2] for each in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))
    rank, local = (variables.get(name, b"") for name in (b"RANK", b"LOCAL_RANK"))
    return Stuck(
        how=_STUCK[state],
        state=state,
        is_whole_command=is_whole_command,
        rank=int(rank) if rank.isdigit() else None,
        local_rank=int(local) if local.isdigit() else None,
    )
