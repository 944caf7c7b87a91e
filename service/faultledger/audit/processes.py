"""Runs a function on several inputs side by side, in processes that end with this one."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from faultledger.errors import UserError

T = TypeVar("T")
R = TypeVar("R")

_MOST = 4  # each holds a cluster's state, and a container may have far fewer cores than it sees
_FEWEST_INPUTS = 3  # a process takes a second to start


def _count() -> int:
    return min(os.cpu_count() or 1, _MOST)


def worth_starting(inputs: int) -> bool:
    return inputs >= _FEWEST_INPUTS and _count() > 1


def in_processes(function: Callable[[T], R], inputs: Sequence[T]) -> Iterator[R]:
    """The results in order. An input's error is raised in its turn, and those that have not begun are dropped."""
    with ProcessPoolExecutor(_count(), multiprocessing.get_context("spawn"), _begin) as pool:
        try:
            yield from pool.map(function, inputs)
        except BrokenProcessPool:
            raise UserError("one of this command's processes was killed, perhaps for want of memory") from None


def _begin() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    gc.set_threshold(100_000)  # a fold makes many objects and almost no cycles
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
