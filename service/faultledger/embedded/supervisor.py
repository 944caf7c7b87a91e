"""Keeps a set of processes running until a signal says to stop."""

import os
import shutil
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

from faultledger.backoff import Backoff
from faultledger.embedded.process import Process
from faultledger.embedded.programs import Say
from faultledger.errors import UserError

_LONGEST_PAUSE = 5.0
_STABLE_SECONDS = 10.0
_LOG_BYTES = 20 << 20


class _Stop(BaseException):
    pass


@dataclass
class _Restarts:
    backoff: Backoff = field(default_factory=lambda: Backoff(0.25, _LONGEST_PAUSE))
    due: float | None = None
    started: float = field(default_factory=time.monotonic)


class Supervisor:
    """As a context manager, it takes over the stop signals, and at its end stops all that it launched."""

    def __init__(self, say: Say) -> None:
        self._say = say
        self._tiers: dict[str, list[Process]] = {}
        self._restarts: defaultdict[Process, _Restarts] = defaultdict(_Restarts)
        self._signalled = False
        self._interruptible = False

    def __enter__(self) -> Self:
        signal.signal(signal.SIGINT, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # not under nohup
            signal.signal(signal.SIGHUP, self._on_signal)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        for tier in reversed(self._tiers.values()):
            _stop_all(tier)
        # Ctrl-C also reaches a setup program, whose failure is then no news.
        return self._signalled and isinstance(error, _Stop | UserError)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Elsewhere a signal waits its turn, so that no process is lost between its fork and its record."""
        self._interruptible = True
        try:
            if self._signalled:
                raise _Stop
            yield
        finally:
            self._interruptible = False

    def run(self, tier: str, *wanted: Process) -> None:
        """Makes these the tier's parts, and leaves alone any that run already. A tier stops before earlier ones."""
        earlier = self._tiers.get(tier, [])
        kept = [part for part in earlier if any(part.recipe == each.recipe for each in wanted)]
        new = [part for part in wanted if all(part.recipe != each.recipe for each in kept)]
        _stop_all([part for part in earlier if part not in kept])
        self._tiers[tier] = [*kept, *new]
        for part in new:
            part.launch()
        with self.interruptible():
            for part in new:
                part.wait_until_ready()

    def watch(self, between_rounds: Callable[[], None]) -> None:
        while not self._signalled:
            for tier in self._tiers.values():
                for part in tier:
                    self._revive(part)
                    _trim_log(part)
            between_rounds()
            time.sleep(0.2)

    def _revive(self, part: Process) -> None:
        if part.alive:
            return
        restarts, now = self._restarts[part], time.monotonic()
        if restarts.due is None:
            stable = now - restarts.started > _STABLE_SECONDS
            if stable:
                restarts.backoff.reset()
            restarts.due = now if stable else now + restarts.backoff.pause()
            self._say(f"{part.name} {_ending(part)}; restarting it. Its log: {part.log_file}")
        if now >= restarts.due:
            restarts.due, restarts.started = None, now
            try:
                part.launch()
            except (OSError, UserError) as error:
                self._say(f"{part.name} could not be started: {error}")

    def _on_signal(self, *_: object) -> None:
        self._signalled = True
        if self._interruptible:
            self._interruptible = False
            raise _Stop


def _stop_all(parts: list[Process]) -> None:
    for part in parts:
        part.ask_to_stop()
    for part in parts:
        part.wait_until_stopped()


def _ending(part: Process) -> str:
    status = part.child.returncode if part.child else 0
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"


def _trim_log(part: Process) -> None:
    with suppress(OSError):
        if part.log_file.stat().st_size > _LOG_BYTES:
            shutil.copyfile(part.log_file, part.log_file.with_suffix(".log.1"))
            os.truncate(part.log_file, 0)
