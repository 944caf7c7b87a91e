"""Runs other programs under a time limit, which holds even for one that is stuck in a driver and cannot be killed."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

MAX_OUTPUT_BYTES = 2**20
_DYING_SECONDS = 1
_EXIT_POLL_SECONDS = 0.2


class Finished(NamedTuple):
    status: int | None  # None: out of time. Negative: killed by that signal.
    output: str = ""
    errors: str = ""


class Programs:
    def __init__(self) -> None:
        self._alive: dict[str, subprocess.Popen[bytes]] = {}
        self.grace = 0.0  # seconds from a SIGTERM to the SIGKILL. With none, there is no SIGTERM.

    def run(self, name: str, words: Sequence[str], timeout: float, env: Mapping[str, str] | None = None) -> Finished:
        """While the last program of this `name` will not die, no other starts. Raises OSError if it cannot start."""
        if (earlier := self._alive.get(name)) and earlier.poll() is None:
            return Finished(None)
        process = self._alive[name] = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment() | dict(env or {}),
            start_new_session=True,
        )
        deadline = time.monotonic() + timeout
        output, errors = _read(process, deadline)
        try:
            return Finished(process.wait(max(deadline - time.monotonic(), 0)), output, errors)
        except subprocess.TimeoutExpired:
            _kill(process, self.grace)
            return Finished(None, output, errors)

    def attempt(self, name: str, words: Sequence[str], timeout: float) -> Finished:
        """As `run`, but one that cannot start ends with 127, as in a shell."""
        try:
            return self.run(name, words, timeout)
        except OSError as error:
            return Finished(127, errors=error.strerror or "")

    def stop(self, names: Container[str] | None = None) -> None:
        for name, process in list(self._alive.items()):
            if names is None or name in names:
                _kill(process, self.grace)


def environment() -> dict[str, str]:
    """The agent's token is no business of a site's script, whose output may end up in the log."""
    return {key: value for key, value in os.environ.items() if key != "FAULTLEDGER_TOKEN"}


def outcome(program: str, done: Finished) -> str:
    ending = "ran out of time" if done.status is None else f"exited with {done.status}"
    said = " ".join(f"{done.output} {done.errors}".split())[-500:]
    return f"{program} {ending}" + (f": {said}" if said else "")


def _read(process: subprocess.Popen[bytes], deadline: float) -> tuple[str, str]:
    assert process.stdout and process.stderr
    output, errors = bytearray(), bytearray()
    with process.stdout, process.stderr, selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, output)
        pipes.register(process.stderr, selectors.EVENT_READ, errors)
        while pipes.get_map() and (left := deadline - time.monotonic()) > 0:
            ended = process.poll() is not None
            ready = pipes.select(0 if ended else min(left, _EXIT_POLL_SECONDS))
            if ended and not ready:
                break  # something that it left running holds the pipe
            for pipe, _ in ready:
                if chunk := os.read(pipe.fd, 2**16):
                    pipe.data.extend(chunk)
                    del pipe.data[MAX_OUTPUT_BYTES // 2 : -MAX_OUTPUT_BYTES // 2]  # a verdict comes first or last
                else:
                    pipes.unregister(pipe.fileobj)
    return output.decode(errors="replace"), errors.decode(errors="replace")


def _kill(process: subprocess.Popen[bytes], grace: float) -> None:
    if process.poll() is None:
        if grace:
            with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(grace)
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(_DYING_SECONDS)
