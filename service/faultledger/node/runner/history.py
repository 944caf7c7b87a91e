"""The job's restarts as one runner saw them: for the pause before the next, and for the summary at the end.

Every runner keeps it, since any may be the leader by then.
"""

from dataclasses import dataclass

from faultledger.model.view_types import Restart
from faultledger.node.runner.link import Instruction, SlowSwap

_FIRST_PAUSE = 5.0
_LONGEST_PAUSE = 120.0  # the service waits 270 s for a placement
_MOST_LISTED = 20


@dataclass
class _PastRestart:
    order: Restart
    stopped_at: float  # the last progress before it
    in_a_row: int  # earlier restarts with no progress since
    swap: SlowSwap | None
    resumed_at: float | None = None


class History:
    def __init__(self) -> None:
        self._restarts: dict[int, _PastRestart] = {}  # by the round that each ended
        self._instruction = Instruction()
        self._first_round: int | None = None  # a pod may join a job that has long been running

    @property
    def swaps(self) -> dict[int, SlowSwap]:
        """By the round that each ended."""
        return {number: each.swap for number, each in self._restarts.items() if each.swap}

    def note(self, instruction: Instruction, order: Restart | None, now: float) -> None:
        """A runner may get the service's order a moment before the leader's last instruction."""
        number, earlier = instruction.round, self._restarts.get(instruction.round - 1)
        self._first_round = number if self._first_round is None else self._first_round
        if earlier and earlier.resumed_at is None and instruction.is_training:
            earlier.resumed_at = now
        if order is None:
            return
        in_a_row = earlier.in_a_row + 1 if earlier and earlier.resumed_at is None else 0
        restart = self._restarts.setdefault(number, _PastRestart(order, now, in_a_row, None))
        if instruction != self._instruction:
            self._instruction, restart.swap = instruction, instruction.swap or restart.swap
            restart.stopped_at = min(restart.stopped_at, now - (instruction.stalled_for or 0))
        restart.order, restart.in_a_row = order, in_a_row

    def pause(self, round_number: int) -> float:
        """Before the round after that one. With other nodes it is a new try, which need not wait."""
        restart = self._restarts.get(round_number)
        if restart is None or not restart.in_a_row or restart.order.replace:
            return 0
        return min(_FIRST_PAUSE * (1 << min(restart.in_a_row - 1, 10)), _LONGEST_PAUSE)

    def summary(self, exit_code: int, now: float) -> list[str]:
        """A restart's time runs from the last progress until the job trains again. Steps done twice are not counted."""
        restarts, lines, lost = list(self._restarts.values()), [], 0.0
        for number, restart in enumerate(restarts, 1):
            until = restarts[number].stopped_at if number < len(restarts) else now
            seconds = max(min(restart.resumed_at or until, until) - restart.stopped_at, 0)
            lost += seconds
            moves = "".join(f"; {spare} took the place of {node}" for node, spare in restart.order.replace.items())
            lines.append(f"restart {number} cost {_spell(seconds)}: {restart.order.reason}{moves}")
        count = f"{len(restarts) or 'no'} restart{'s' * (len(restarts) != 1)}"
        cost = f", and {_spell(lost)} lost" if restarts else ""
        title = f"summary since round {self._first_round}" if self._first_round else "summary"
        return [f"{title}: exit code {exit_code} after {_spell(now)}, with {count}{cost}", *lines[-_MOST_LISTED:]]


def _spell(seconds: float) -> str:
    minutes, hours = round(seconds) // 60, round(seconds) // 3600
    if hours:
        return f"{hours} h {minutes % 60} min"
    return f"{minutes} min {round(seconds) % 60} s" if minutes else f"{seconds:.0f} s"
