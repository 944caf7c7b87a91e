"""Lines that are harmless alone, and a fault of the node when they persist or spread."""

import re

LOCKUP_SECONDS = 600
_LOCKUP_GAP_SECONDS = 40  # the watchdog speaks every half minute or so, and one line may be lost
_GARBLED_SECONDS = 600

_LOCKUP = re.compile(r"soft lockup - CPU#(\d{1,5}) stuck for (\d{1,10})s!")


class Lockups:
    def __init__(self) -> None:
        self._cpus: dict[str, tuple[float, float]] = {}  # when its lockup began, and when it was last told

    def is_lasting(self, message: str, now: float | None) -> bool:
        """Newer kernels count from the lockup's start, and older ones from their last line.

        A virtual machine that was paused tells of a long lockup too, but only once, so no first line is believed.
        """
        if not (found := _LOCKUP.search(message)):
            return False
        cpu, seconds = found[1], int(found[2])
        now = seconds if now is None else now
        began, last = self._cpus.get(cpu, (now, now))
        goes_on = last < now and now - seconds <= last + _LOCKUP_GAP_SECONDS
        began = min(began, now - seconds) if goes_on else now - min(seconds, _LOCKUP_GAP_SECONDS)
        self._cpus[cpu] = began, now
        return now - began >= LOCKUP_SECONDS


class GarbledFaults:
    """Xid 31 whose record the driver cannot decode. A program can cause that on one GPU, so it takes several."""

    def __init__(self) -> None:
        self._gpus: dict[str, float] = {}

    def has_spread(self, gpu: str, text: str, now: float | None) -> bool:
        if "UNRECOGNIZED_" not in text.rpartition("MMU Fault")[2]:  # before that comes the process's name
            return False
        self._gpus[gpu] = now = now or 0
        return sum(abs(now - time) <= _GARBLED_SECONDS for time in self._gpus.values()) > 1
