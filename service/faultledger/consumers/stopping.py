"""Ends a consumer on SIGINT or SIGTERM, but lets a delivery finish, so that a restart does not repeat it."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class GracefulStop:
    def __init__(self) -> None:
        self._busy = self._asked = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """A second signal does not wait."""
        self._busy = True
        try:
            yield
        finally:
            self._busy = False
            if self._asked:
                raise SystemExit(0)

    def _on_signal(self, *_: object) -> None:
        if self._asked or not self._busy:
            raise SystemExit(0)
        self._asked = True
