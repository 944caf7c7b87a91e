"""Runs a function in a fork of this process.

The kernel copies only the pages that the function touches, so it gets a copy of any cluster's state in milliseconds,
and can change nothing here. It also has a GIL of its own, so no heartbeat waits for it.

Only the calling thread lives on in a fork. The function must therefore only compute: no log line, no connection, and
no lock that another thread may have held.
"""

import asyncio
import gc
import os
import pickle
import signal
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

from faultledger.api.contract.problems import Problem

T = TypeVar("T")

LONGEST_SECONDS = 60


async def in_fork(function: Callable[[], T], expected: tuple[type[Exception], ...] = ()) -> T:
    """The fork is made before the first `await`. An `expected` error is raised here too; any other is a defect."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            if not (child := _fork()):
                _answer(theirs, function, expected)
        loop, pieces = asyncio.get_running_loop(), []
        try:
            ours.setblocking(False)
            with suppress(TimeoutError):  # the fork's own alarm is no help if it is stopped, or hangs before setting it
                async with asyncio.timeout(LONGEST_SECONDS):
                    while piece := await loop.sock_recv(ours, 1 << 20):
                        pieces.append(piece)
        finally:
            os.kill(child, signal.SIGKILL)  # in case it hangs, or the caller has left
            loop.run_in_executor(None, os.waitpid, child, 0)
    try:
        result: T | Exception = pickle.loads(b"".join(pieces))
    except (EOFError, pickle.UnpicklingError):
        raise Problem(503, f"The dry run was killed, or took over {LONGEST_SECONDS} s. Nothing was logged.") from None
    if isinstance(result, Exception):
        raise result
    return result


def _fork() -> int:
    try:
        return os.fork()
    except OSError as error:
        cause = f"The API has no memory or process to spare for a dry run ({error.strerror})."
        raise Problem(503, f"{cause} Nothing was logged. An order can still be posted to /entries.") from None


def _answer(parent: socket.socket, function: Callable[[], object], expected: tuple[type[Exception], ...]) -> NoReturn:
    try:
        gc.disable()  # a collection would touch, and so copy, every page
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)
        signal.alarm(LONGEST_SECONDS)  # in case the parent is killed
        # Our copies would keep the port, and every connection that the parent closes, open.
        os.closerange(3, parent.fileno())
        os.closerange(parent.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        try:
            result = function()
        except expected as error:
            result = error
        except Exception:
            result = RuntimeError(f"the fork failed:\n{traceback.format_exc()}")
        parent.sendall(pickle.dumps(result))
        parent.close()  # the parent need not wait until our pages are freed
    finally:
        os._exit(0)
