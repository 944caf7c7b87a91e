"""A child process that has a log, can be started again, and does not outlive its owner."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from faultledger.embedded import leftovers
from faultledger.errors import UserError
from faultledger.files import lock

# -P keeps the current folder off the import path.
FAULTLEDGER = (sys.executable, "-P", "-m", "faultledger")
_STOP_SECONDS = 20


@cache
def _watchdog() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", leftovers.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd="/",
        start_new_session=True,
    )


def _tell_watchdog(pid_file: Path, pid: int) -> None:
    if _watchdog().poll() is not None:
        _watchdog.cache_clear()
    pipe = _watchdog().stdin
    assert pipe
    pipe.write(json.dumps([str(pid_file), pid]).encode() + b"\n")


class Process:
    """Its log is `folder/logs/NAME.log`, and its pid file `folder/run/NAME.pid`."""

    stop_signal = signal.SIGTERM
    start_seconds: float = 120

    def __init__(self, name: str, argv: Sequence[str], folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.name = name
        self.argv = argv
        self.env = env
        self.log_file = folder.absolute() / "logs" / f"{name}.log"
        self.pid_file = folder.absolute() / "run" / f"{name}.pid"
        self.child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def recipe(self) -> object:
        """Two processes with the same one are interchangeable."""
        return self.name, self.argv, self.env

    def is_ready(self) -> bool:
        return True

    def launch(self) -> None:
        """Starts it without waiting."""
        self._spawn(self.argv)

    def start(self) -> None:
        if not self.alive:
            self.launch()
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + self.start_seconds
        while not self.is_ready():
            if not self.alive:
                raise self.failure("stopped while starting")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {self.start_seconds:.0f} s")
            time.sleep(0.05)

    @property
    def alive(self) -> bool:
        if self.child is None or self.child.returncode is not None:
            return False
        if self.child.poll() is None:
            return True
        # Its children may still hold its port.
        leftovers.signal_group(self.child.pid, signal.SIGKILL)
        return False

    def ask_to_stop(self) -> None:
        if self.child and self.alive:
            os.kill(self.child.pid, self.stop_signal)
            leftovers.signal_group(self.child.pid, signal.SIGCONT)

    def wait_until_stopped(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        while self.child and self.alive:
            if time.monotonic() > deadline:
                leftovers.signal_group(self.child.pid, signal.SIGKILL)
            time.sleep(0.02)
        self.pid_file.unlink(missing_ok=True)

    def stop(self) -> None:
        self.ask_to_stop()
        self.wait_until_stopped()

    def failure(self, what: str) -> UserError:
        with self.log_file.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - 4096))
            lines = log.read().decode(errors="replace").splitlines()[-12:]
        return UserError("\n  ".join([f"{self.name} {what}. The end of {self.log_file}:", *lines]))

    def _spawn(self, argv: Sequence[str], *, pass_fds: Sequence[int] = (), **options: Any) -> None:
        for folder in (self.log_file.parent, self.pid_file.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        leftovers.end_leftover(self.pid_file)
        self.pid_file.unlink(missing_ok=True)
        with self.log_file.open("ab") as log, self.pid_file.open("x") as pid_file:
            self._log_start = log.tell()
            lock(pid_file, wait=True)
            # A session of its own keeps Ctrl-C from it, so that the owner can stop its parts in order.
            self.child = subprocess.Popen(
                argv,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno(), *pass_fds],
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, "env": self.env, **options},
            )
            pid_file.write(f"{self.child.pid} {self.stop_signal:d}\n")
        _tell_watchdog(self.pid_file, self.child.pid)
