"""Reads a history in a fork, so that its fold can begin meanwhile."""

import dataclasses
import os
import signal
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from multiprocessing import Pipe
from typing import NoReturn, Self

from faultledger.errors import UserError
from faultledger.offline.history_file import HistoryFile
from faultledger.offline.time_sort import Row, TimeSort
from faultledger.progress import Progress, unwatched

_FINDINGS = ("is_export", "has_seal", "older_engine", "cluster", "count", "timed", "first_at", "last_at", "_suspects")


class HistoryReadAside(HistoryFile):
    """Entering only starts the reading. Until `is_read`, `entries` bets that the file is in order, with no id twice.

    What it gave holds only if `is_in_order` is still true once the file is read.
    """

    is_read = False

    def __enter__(self) -> Self:
        self._rows = TimeSort()
        self._news, self._to_parent = Pipe(duplex=False)
        self._reader = os.fork()
        if not self._reader:
            self._read_in_fork()
        self._to_parent.close()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError, ChildProcessError):  # a parent may have left SIGCHLD ignored
            if not self.is_read:
                os.kill(self._reader, signal.SIGKILL)
            os.waitpid(self._reader, 0)
        self._news.close()
        super().__exit__()

    @property
    def is_in_order(self) -> bool:
        """As far as it is read. An export's seals and a file that begins with no time need the whole."""
        return self.timed and not self.is_export and self._rows.is_one_run and self._suspects == set()

    def follow(self, progress: Progress = unwatched, *, wait: bool = False) -> None:
        """Takes in what the reader has found, after waiting for more if so told."""
        while not self.is_read and (wait or self._news.poll()):
            try:
                kind, news = self._news.recv()
            except EOFError:
                raise UserError(f"the process that read {self._path} was killed") from None
            if kind == "rejection":
                self._reject(news)
            elif kind == "note":
                self._options.note(news)
            elif kind == "error":
                raise news
            else:
                findings, self._rows.layout, share = news
                vars(self).update(findings)
                self.is_read, wait = kind == "end", False
                progress(*share)

    def _new_rows(self) -> Iterable[Row]:
        return super()._new_rows() if self.is_read else self._rows_so_far()

    def _rows_so_far(self) -> Iterator[Row]:
        place = 0
        while self.is_in_order and (place < (end := self._rows.size) or not self.is_read):
            yield from self._rows.between(place, end)
            place = end
            self.follow(wait=place == self._rows.size)

    def _read_in_fork(self) -> NoReturn:
        send = self._to_parent.send

        def tell(kind: str, done: int, total: int) -> None:
            send((kind, ({name: getattr(self, name) for name in _FINDINGS}, self._rows.layout, (done, total))))

        try:
            self._news.close()  # so that it ends if its parent has
            self._on_rejection = lambda rejection: send(("rejection", rejection))
            self._options = dataclasses.replace(self._options, note=lambda text: send(("note", text)))
            self._progress = lambda done, total: tell("batch", done, total)
            self._read()
            tell("end", 1, 1)
        except UserError as error:
            send(("error", UserError(str(error))))
        except Exception:
            send(("error", RuntimeError(f"the reader failed:\n{traceback.format_exc()}")))
        finally:
            os._exit(0)
