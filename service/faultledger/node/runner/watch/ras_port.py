"""Finds the port of NCCL's RAS service that is this job's own. Another job on the node may hold the usual one."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

_USUAL_PORT = 28028
_LISTENING = "0A"


def own_ras_address(given: Mapping[int, str | None], port: int = _USUAL_PORT) -> str | None:
    """`given` has each rank's NCCL_RAS_ADDR, by its process id."""
    if address := next(filter(None, given.values()), None):
        return address
    listeners = _listeners(port)
    return f"localhost:{port}" if listeners and listeners <= _open_files(given) else None


def _listeners(port: int) -> set[str]:
    found: set[str] = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            rows = map(str.split, Path("/proc/net", table).read_text().splitlines())
            found.update(
                f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{port:04X}") and row[3] == _LISTENING
            )
    return found


def _open_files(pids: Iterable[int]) -> set[str]:
    found = set()
    for pid in pids:
        with suppress(OSError):
            for path in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    found.add(os.readlink(path))
    return found
