"""A fault's level, message and repeats at a past time. Its record has only the latest."""

from functools import cache

from faultledger.core.kernel.tasks import KEPT_OF_MESSAGE
from faultledger.model.events import LevelChanged
from faultledger.model.names import code_key, device_key, name_key
from faultledger.model.view_types import NodeView
from faultledger.store.fold import folds
from faultledger.store.history.events import events_of
from faultledger.store.history.repeats import count_reports
from faultledger.store.history.results import ExplainedFault
from faultledger.store.ledger import log
from faultledger.store.ledger.timeline import AsOf

MOST_SEARCHED = 500_000  # entries of the log, for all of a node's faults together


def as_they_were(
    as_of: AsOf, faults: list[ExplainedFault], names: list[str], view: NodeView | None
) -> list[ExplainedFault]:
    """Each with its level at the moment and the message that came with that, and at a past time its repeats."""
    positions, keys = [fault.position for fault in faults], list(map(name_key, names))
    changes: dict[int, list[tuple[bool, LevelChanged]]] = {}
    for event in events_of(as_of._replace(at=None), keys, kinds=[LevelChanged.kind], positions=positions):
        if event.data:  # else `migrate` has yet to fill it in
            is_past = as_of.at is None or event.at <= as_of.at
            changes.setdefault(event.position, []).append((is_past, event.read(LevelChanged)))
    repeats = _RepeatCounter(as_of, names, view) if as_of.at else None
    for fault in reversed(faults):  # the newest first, which are the cheapest to count
        own = changes.get(fault.position, [])
        if past := [change for is_past, change in own if is_past]:
            fault.level = past[-1].after
            fault.message = past[-1].message if has_new_message(past[-1], fault.message) else fault.message
        elif own:
            fault.level = own[0][1].before
        if repeats and fault.repeats:
            count = repeats.of(fault)
            fault.repeats, fault.exact = (fault.repeats, False) if count is None else (count, True)
    return faults


def has_new_message(change: LevelChanged, opening: str | None) -> bool:
    """An event has only the start of a long message."""
    return change.message != (opening and opening[:KEPT_OF_MESSAGE])


class _RepeatCounter:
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
        return count_reports(connection, cluster, self._names, first, last)

    def _device(self, name: str | None) -> str:
        return self._devices.get(device_key(name), device_key(name))
