"""What the commands that go through a whole log share: their progress, times as options, and files as output."""

import gc
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import IO

from faultledger.cli.common import warn
from faultledger.errors import UserError
from faultledger.files import replacing
from faultledger.model.times import parse_time, parse_time_or_ago
from faultledger.progress import Progress

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 10


@cache  # a second time, it would freeze the garbage of the work before
def spare_the_collector() -> None:
    """A fold makes many objects and almost no cycles."""
    gc.freeze()
    gc.set_threshold(100_000)


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """On standard error: a bar on a terminal, and elsewhere a line now and then."""
    if not sys.stderr.isatty():
        yield _at_most_every(_LOG_SECONDS, partial(_log_progress, label, time.monotonic()))
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(
        console=rich.console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=None)
        yield _at_most_every(_REDRAW_SECONDS, lambda done, total: bar.update(task, completed=done, total=total or None))


def _at_most_every(seconds: float, show: Progress) -> Progress:
    due = time.monotonic() + seconds

    def progress(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            show(done, total)
            due = time.monotonic() + seconds

    return progress


def _log_progress(label: str, began: float, done: int, total: int) -> None:
    if 0 < done <= total:
        left = (time.monotonic() - began) * (total - done) / done
        warn(f"{label}: {100 * done // total}%, about {left:,.0f} s left")
    else:
        warn(f"{label}: {done:,} so far")


def time_option(flag: str, text: str) -> datetime:
    try:
        return parse_time(text)
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from None


def since_option(flag: str, text: str) -> datetime:
    """A time, or with a unit at its end a duration back from now."""
    try:
        return parse_time_or_ago(text, datetime.now(UTC))
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from None


@contextmanager
def output_file(name: str) -> Iterator[IO[bytes]]:
    """`-` is standard output. A regular file appears whole or not at all, and an older one stays until then."""
    try:
        if name == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif (path := Path(name)).exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
        else:
            with replacing(path.resolve()) as file:
                yield file
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        raise UserError(f"cannot write {name}: {error.strerror}") from None
