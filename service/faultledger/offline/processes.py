"""Processes for folds that run side by side. They end with this one."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress

from faultledger.errors import UserError

_MOST = 4  # each holds a cluster's state, and a container may have far fewer cores than it sees


def count() -> int:
    """How many are worth having."""
    return min(os.cpu_count() or 1, _MOST)


@contextmanager
def pool(size: int) -> Iterator[Executor]:
    """Each takes up to a second to start. On leaving, the work that has not begun is dropped.

    Use `submit`. At Ctrl-C, `map` cancels its futures while the pool fails them, and that ends in a traceback.
    """
    executor = ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _begin)
    try:
        yield executor
    except BrokenProcessPool:
        raise UserError("one of this command's processes was killed, perhaps for want of memory") from None
    finally:
        if sys.version_info < (3, 11, 5):  # as in Debian 12. It would wait for ever to send work to a dead process
            with suppress(OSError):
                executor._call_queue._reader.close()  # type: ignore[attr-defined]
        executor.shutdown(cancel_futures=True)


def _begin() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    gc.set_threshold(100_000)  # a fold makes many objects and almost no cycles
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
