"""Work that goes on beside a test."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def in_background(loop: Callable[[threading.Event], None]) -> Iterator[None]:
    """Runs `loop` in a thread. At the end of the block, sets the event that it was given and waits for it."""
    done = threading.Event()
    thread = threading.Thread(target=loop, args=(done,))
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
