"""Watches the file or folder of `--progress` during one round."""

import os
import threading
from contextlib import suppress
from pathlib import Path

_PATIENCE = 0.2


class ProgressFile:
    """It looks from a thread: a runner that waited for a stalled file server would fall silent, and count as lost."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._mark: int | None = None
        self._changes = self._changes_told = 0
        self._looker: threading.Thread | None = None
        self.has_changed()

    def has_changed(self) -> bool:
        """Since the last call. What a slow look finds is told by a later one."""
        if not (self._looker and self._looker.is_alive()):
            self._looker = threading.Thread(target=self._look, daemon=True)
            self._looker.start()
            self._looker.join(_PATIENCE)
        before, self._changes_told = self._changes_told, self._changes
        return self._changes_told != before

    def _look(self) -> None:
        before, self._mark = self._mark, _last_change(self._path)
        self._changes += before not in (None, self._mark)


def _last_change(path: Path) -> int:
    """Of a file, or of a folder and what lies directly in it. Only a change counts, so no two clocks are compared."""
    times = [0]
    with suppress(OSError):
        times.append(path.stat().st_mtime_ns)
        with os.scandir(path) as entries:
            times.extend(entry.stat().st_mtime_ns for entry in entries)
    return max(times)
