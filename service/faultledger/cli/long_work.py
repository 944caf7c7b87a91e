"""What the commands that go through a whole log share: a progress bar, times as options, and files as output."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from faultledger.errors import UserError
from faultledger.files import replacing
from faultledger.model.times import parse_time, parse_time_or_ago


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (done, total). It draws on standard error, and only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(label, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)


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
