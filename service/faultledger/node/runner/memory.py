"""Counts the processes that the kernel has killed for lack of memory."""

import re
from contextlib import suppress
from pathlib import Path

_COUNT = re.compile(r"^oom_kill (\d+)$", re.MULTILINE)


def oom_kills(root: Path = Path("/")) -> int | None:
    """In this process's cgroup, be it for the cgroup's limit or the host's. With no such count, on the whole host."""
    places: list[str] = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if "memory" in controllers.split(","):
                places.insert(0, f"sys/fs/cgroup/memory{group}/memory.oom_control")
            elif not controllers:
                places.append(f"sys/fs/cgroup{group}/memory.events")
    for place in (*places, "proc/vmstat"):
        with suppress(OSError):
            if found := _COUNT.search((root / place).read_text()):
                return int(found[1])
    return None


def oom_kills_since(before: int | None) -> int | None:
    return None if before is None or (now := oom_kills()) is None else max(now - before, 0)
