"""Ends the processes of an owner that could not do so itself.

A process inherits a lock on its own pid file. So a pid is signalled only while that lock is held, and never because a
stale file names a number that now belongs to someone else.

Run as a program, this is the watchdog: it reads pid files from its owner through a pipe, and acts when the pipe closes.
"""

import fcntl
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TextIO

GRACE_SECONDS = 10


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _is_unlocked(file: TextIO, within: float) -> bool:
    deadline = time.monotonic() + within
    while True:
        with suppress(BlockingIOError):  # not `faultledger.files`: as a watchdog, this runs with no packages
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.05)


def end_leftover(pid_file: Path, only: int | None = None) -> None:
    """Ends the process group that holds `pid_file`, if there is one (and if its leader is `only`)."""
    with suppress(FileNotFoundError, ValueError), pid_file.open() as file:
        leader, stop_signal = map(int, file.read().split())
        if only not in (None, leader) or _is_unlocked(file, within=0):
            return
        signal_group(leader, stop_signal)
        signal_group(leader, signal.SIGCONT)
        _is_unlocked(file, within=GRACE_SECONDS)
        signal_group(leader, signal.SIGKILL)
        _is_unlocked(file, within=GRACE_SECONDS)


def _watch() -> None:
    leaders = dict(json.loads(line) for line in sys.stdin)
    for pid_file, leader in reversed(leaders.items()):
        end_leftover(Path(pid_file), only=leader)


if __name__ == "__main__":
    _watch()
