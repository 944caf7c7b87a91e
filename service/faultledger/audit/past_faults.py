"""A fault's level, message and repeats at a past time. They come from notes and the log, which its record lacks."""

from collections.abc import Callable, Iterable
from functools import cache

from msgspec.structs import replace

from faultledger.core.kernel.tasks import KEPT_OF_MESSAGE
from faultledger.core.upgrades import level_in_note_of_1
from faultledger.model.names import code_key, device_key, name_key
from faultledger.model.view_types import NodeView
from faultledger.store.fold import folds
from faultledger.store.history.node_timeline import LevelNote, count_reports, level_notes
from faultledger.store.history.results import ExplainedFault
from faultledger.store.ledger import log
from faultledger.store.ledger.timeline import AsOf

MOST_SEARCHED = 500_000  # entries of the log, for all of a node's faults together


def as_they_were(
    as_of: AsOf,
    faults: list[ExplainedFault],
    names: list[str],
    view: NodeView | None,
    own_level: Callable[[ExplainedFault], str],
) -> list[ExplainedFault]:
    """`own_level` gives the level at the opening, where the notes are those of a release that did not name it."""
    assert as_of.at
    notes = level_changes(as_of, names, [fault.position for fault in faults])
    repeats, found = _Repeats(as_of, names, view), []
    for fault in reversed(faults):  # the newest first, which are the cheapest to count
        level = fault.level
        if changes := notes.get(fault.position):
            if earlier := [note for note in changes if note.at <= as_of.at]:
                level = earlier[-1].after or level_in_note_of_1(earlier[-1].text)
            else:
                level = changes[0].before or own_level(fault)
        count = repeats.of(fault) if fault.repeats else 0
        known = count is not None
        found.append(replace(fault, level=level, repeats=fault.repeats if count is None else count, exact=known))
    return found[::-1]


def level_changes(as_of: AsOf, names: Iterable[str], positions: list[int]) -> dict[int, list[LevelNote]]:
    """By the position of the fault, oldest first."""
    notes: dict[int, list[LevelNote]] = {}
    for note in level_notes(as_of, list(map(name_key, names)), positions) if positions else ():
        notes.setdefault(note.position, []).append(note)
    return notes


def with_messages(as_of: AsOf, faults: list[ExplainedFault], names: list[str]) -> list[ExplainedFault]:
    """Each with the message that came with its level at the moment, and not that of its opening."""
    notes, found = level_changes(as_of, names, [fault.position for fault in faults]), []
    for fault in faults:
        earlier = [note for note in notes.get(fault.position, ()) if not as_of.at or note.at <= as_of.at]
        is_new = earlier and has_new_message(earlier[-1], fault.message)
        found.append(replace(fault, message=earlier[-1].message) if is_new else fault)
    return found


def has_new_message(note: LevelNote, opening: str | None) -> bool:
    """A note has only the start of a long message, and release 0.1.0's have none."""
    return note.after is not None and note.message != (opening and opening[:KEPT_OF_MESSAGE])


class _Repeats:
    """Counts a fault's reports from its opening to the moment, or from the moment to its end if that is nearer."""

    def __init__(self, as_of: AsOf, names: list[str], view: NodeView | None) -> None:
        self._as_of, self._names = as_of, names
        self._folded = folds.positions(as_of.connection, as_of.cluster).folded
        self._moment = min(log.TIMELINE.last_key(as_of), self._folded)
        self._left = MOST_SEARCHED
        self._reports = cache(self._count)
        devices = view.inventory if view else []
        self._devices = {device_key(alias): device_key(each.id) for each in devices for alias in each.aliases}

    def of(self, fault: ExplainedFault) -> int | None:
        """None if too much of the log lies between, or it is archived."""
        connection, cluster, _ = self._as_of
        end = log.TIMELINE.last_key(self._as_of._replace(at=fault.closed_at)) if fault.closed_at else self._folded
        # Counting back from a closing would take in a new fault of the same instant.
        goes_back = end - self._moment < self._moment - fault.position and (
            fault.closed_at is None or self._moment - fault.position > self._left
        )
        first, last = (self._moment + 1, end) if goes_back else (fault.position, self._moment)
        if first > last:
            return fault.repeats
        reports = self._reports(first, last) if log.type_at(connection, cluster, min(first, self._moment)) else None
        if reports is None:
            return None
        target = self._device(fault.device), code_key(fault.code)
        count = sum(count for device, code, count in reports if (self._device(device), code_key(code)) == target)
        return max(0, min(fault.repeats, fault.repeats - count if goes_back else count - 1))

    def _count(self, first: int, last: int) -> list[tuple[str | None, str, int]] | None:
        if last - first > self._left:
            return None
        self._left -= last - first
        connection, cluster, _ = self._as_of
        return count_reports(connection, cluster, self._names, list(map(name_key, self._names)), first, last)

    def _device(self, name: str | None) -> str:
        return self._devices.get(device_key(name), device_key(name))
