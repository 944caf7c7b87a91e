"""A process's memory, as Linux counts it."""

import re
from pathlib import Path


def peak_megabytes(pid: int) -> float:
    """The most that has been resident; 0 once it has exited."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0
