"""`faultledger send`: takes entries from a reader to the service, in batches."""

import dataclasses
import itertools
import os
import signal
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, BinaryIO, NamedTuple, cast

import msgspec
import typer

from faultledger.cli import input_options as reading
from faultledger.cli.common import ClusterOption, JsonOption, connect, print_json, say, warn
from faultledger.client import Client, Receipt, ServiceError, Unreachable
from faultledger.errors import UserError
from faultledger.formats.fields.entry_ids import StableIds
from faultledger.formats.options import BadRecord, Items
from faultledger.formats.reading import read
from faultledger.formats.sources.files import GrowingFile, is_regular, open_input
from faultledger.formats.sources.generations import Generation, Generations
from faultledger.model.entries import encode_entry

BATCH_ENTRIES = 2000
BATCH_BYTES = 4 * 2**20


class EncodedEntry(NamedTuple):
    line: int
    body: bytes


def encode_entries(items: Items, origin: Callable[[], str]) -> Iterator[EncodedEntry | BadRecord]:
    ids = StableIds(origin)
    for line, item in items:
        yield item if isinstance(item, BadRecord) else EncodedEntry(line, encode_entry(ids.give(item)))


def batches(source: Iterable[EncodedEntry]) -> Iterator[list[EncodedEntry]]:
    """If the source fails, what it gave before is still yielded."""
    batch: list[EncodedEntry] = []
    size = 0
    try:
        for entry in source:
            if batch and (len(batch) == BATCH_ENTRIES or size + len(entry.body) > BATCH_BYTES):
                yield batch
                batch, size = [], 0
            batch.append(entry)
            size += len(entry.body)
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


class Backlog:
    """Reads on while the service is away, so that no pipe fills and no rotation is missed. What waits is on disk."""

    def __init__(self, source: Iterable[EncodedEntry]) -> None:
        self._file = tempfile.TemporaryFile(prefix="faultledger-")  # noqa: SIM115
        self._changed = threading.Condition()
        self._sent = self._written = 0
        self._ended = False
        self._error: Exception | None = None
        threading.Thread(target=self._fill, args=[source], daemon=True).start()

    def _fill(self, source: Iterable[EncodedEntry]) -> None:
        try:
            for entry in source:
                with self._changed:
                    self._file.seek(self._written)
                    self._written += self._file.write(b"%d %s\n" % entry)
                    self._changed.notify()
        except Exception as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def batches(self, *, wait: bool = True) -> Iterator[list[EncodedEntry]]:
        """A batch counts as sent once the next is asked for."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._ended or self._sent < self._written or not wait)
                self._file.seek(self._sent)
                records = (record[:-1].partition(b" ") for record in self._file)
                batch = next(batches(EncodedEntry(int(line), body) for line, _, body in records), None)
            if batch is None:
                break
            yield batch
            with self._changed:
                self._sent += sum(len(b"%d \n" % entry.line) + len(entry.body) for entry in batch)
                if self._sent == self._written:
                    self._sent = self._written = self._file.truncate(0)
        if self._error and wait:
            raise self._error


_FIRST_PATIENCE_SECONDS = 3
_PATIENCE_SECONDS = 60
_MAX_LISTED = 10_000


@reading.with_reader_flags
def send(
    file: reading.FileArgument,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep sending as the file or pipe grows, and wait out any outage.")
    ] = False,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
    *,
    flags: reading.ReaderFlags,
) -> None:
    """Send a file of reports to the service. Sending it again adds nothing."""
    options = dataclasses.replace(flags.options(), follows=follow, summarises=not follow)
    with open_input(file) as stream, connect(cluster) as client:
        source, generation = _source(file, stream, follow)
        items = read(source, flags.format, dataclasses.replace(options, rotation=lambda: generation().rotation))
        sender = _BatchSender(client)
        ready = sender.without_rejections(encode_entries(items, lambda: generation().origin))
        try:
            if follow:
                _follow(Backlog(ready), sender)
            else:
                _send_all(ready, sender, stream)
        except UserError:
            if sender.position is not None:
                warn(f"Stopped after {sender.summary()}")
            raise
        except OSError as error:
            raise UserError(f"cannot go on reading {file}: {error.strerror}") from None
    if as_json:
        print_json(sender.as_json())
    else:
        say(sender.summary())
    if sender.rejected:
        raise UserError(f"{sender.rejected:,} rejected, as listed above")


def _source(file: str, stream: BinaryIO, follow: bool) -> tuple[BinaryIO, Callable[[], Generation]]:
    """What to read, and which file that is just now, for the ids of entries that have no time."""
    if not is_regular(stream):
        only = Generation(uuid.uuid4().hex)  # down a pipe, they are news each time
    elif not follow:
        only = Generation(file) if file == "-" else Generations(file, warn).to_send_once(stream)
    else:
        generations = Generations(file, warn)
        generations.resume(stream)
        return cast(BinaryIO, GrowingFile(file, stream, generations)), generations.current
    return stream, lambda: only


class _BatchSender:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._listed: list[BadRecord] = []
        self.accepted = self.duplicates = self.rejected = 0
        self.position: int | None = None

    def without_rejections(self, items: Iterable[EncodedEntry | BadRecord]) -> Iterator[EncodedEntry]:
        for item in items:
            if isinstance(item, BadRecord):
                self._reject(item)
            else:
                yield item

    def _reject(self, rejection: BadRecord) -> None:
        reading.print_rejection(rejection)
        self.rejected += 1
        if len(self._listed) < _MAX_LISTED:
            self._listed.append(rejection)

    def post(self, batch: list[EncodedEntry], retry_for: float) -> None:
        body = b"\n".join(entry.body for entry in batch)
        try:
            receipt = self._client.post("entries", Receipt, content=body, repeatable=True, retry_for=retry_for)
        except ServiceError as error:
            if error.problem.get("split") and (half := len(batch) // 2):
                for part in (batch[:half], batch[half:]):
                    self.post(part, retry_for and _PATIENCE_SECONDS)
                return
            if not error.problem.get("rejected"):
                raise
            receipt = msgspec.convert(error.problem, Receipt)
        self.accepted += receipt.accepted
        self.duplicates += receipt.duplicates
        self.position = receipt.position or self.position
        for rejected in receipt.rejected:
            self._reject(BadRecord(batch[rejected.index].line, rejected.field, rejected.reason))

    def summary(self) -> str:
        return f"{self.accepted:,} accepted, {self.duplicates:,} duplicates, {self.rejected:,} rejected."

    def as_json(self) -> dict[str, object]:
        rejected = [rejection._asdict() for rejection in sorted(self._listed, key=lambda rejection: rejection.line)]
        counts = {"accepted": self.accepted, "duplicates": self.duplicates}
        return {**counts, "rejected": rejected, "position": self.position}


def _send_all(ready: Iterable[EncodedEntry], sender: _BatchSender, stream: BinaryIO) -> None:
    with _progress(stream) as show:
        for number, batch in enumerate(batches(ready)):
            sender.post(batch, _PATIENCE_SECONDS if number else _FIRST_PATIENCE_SECONDS)
            show(sender.summary())


@contextmanager
def _progress(stream: BinaryIO) -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty() or stream.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    size = os.fstat(stream.fileno()).st_size if is_regular(stream) else None
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Sending", total=size)
        yield lambda text: bar.update(task, description=text, completed=stream.tell() if size else 0)


def _follow(backlog: Backlog, sender: _BatchSender) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            for batch in backlog.batches():
                _post_until_taken(batch, sender)
        except KeyboardInterrupt:
            for batch in backlog.batches(wait=False):
                sender.post(batch, retry_for=0)
    except (UserError, KeyboardInterrupt):
        _save_unsent(backlog)
        raise


def _post_until_taken(batch: list[EncodedEntry], sender: _BatchSender) -> None:
    for attempt in itertools.count():
        try:
            sender.post(batch, _FIRST_PATIENCE_SECONDS)
        except (Unreachable, ServiceError) as error:
            if isinstance(error, ServiceError):
                if error.status < 500:
                    raise
                time.sleep(_FIRST_PATIENCE_SECONDS)
            if not attempt:
                warn(f"{error}. Reading goes on, and nothing is lost.")
        else:
            if attempt:
                warn("The service is back.")
            return


def _save_unsent(backlog: Backlog) -> None:
    """A pipe cannot be read again."""
    unsent = (entry.body + b"\n" for batch in backlog.batches(wait=False) for entry in batch)
    if first := next(unsent, None):
        with tempfile.NamedTemporaryFile(prefix="faultledger-unsent-", suffix=".jsonl", delete=False) as saved:
            saved.writelines(itertools.chain([first], unsent))
        warn(f"Some entries were not sent. To send them: faultledger send {saved.name}")
