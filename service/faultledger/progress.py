"""How work on a whole log tells of its progress."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[int, int], None]  # done, and of how many; 0 if that is unknown

_EVERY = 1000


def unwatched(done: int, total: int) -> None:
    pass


def watched(items: Iterable[T], total: int, progress: Progress) -> Iterator[T]:
    for done, item in enumerate(items, 1):
        if not done % _EVERY or done == total:
            progress(done, total)
        yield item
