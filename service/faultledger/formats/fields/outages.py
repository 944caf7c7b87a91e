"""Rows that give a fault's start and its end, as a report and its `recover`."""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate

from msgspec.structs import replace

from faultledger.formats.options import Items, ReadOptions
from faultledger.model.entries import Report
from faultledger.model.names import device_key, name_key
from faultledger.model.times import LATEST

FaultKey = tuple[str, str, str]


def fault_key(report: Report) -> FaultKey:
    return name_key(report.node), device_key(report.device), name_key(report.code)


class Outages:
    """Rows come in any order, and may overlap. A fault lasts until the last row that covers it ends."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._spans: dict[FaultKey, list[tuple[datetime, datetime, int, Report | None]]] = {}
        self._last_end: dict[FaultKey, datetime] = {}
        self._open: set[FaultKey] = set()

    def add(self, line: int, report: Report, end: datetime | None) -> Iterator[Report]:
        key, start = fault_key(report), report.time or report.at
        if start is None:
            yield report
        elif self._options.history:
            self._spans.setdefault(key, []).append((start, end or LATEST, line, _ending(report, end) if end else None))
            yield report
        else:
            yield from self._live(key, report, start, end)

    def _live(self, key: FaultKey, report: Report, start: datetime, end: datetime | None) -> Iterator[Report]:
        """The service acts on an entry at once, and ignores one that is older than its fault's last."""
        if end and end > self._options.now():
            end = None
        last = self._last_end.get(key, start)
        yield replace(report, time=last) if start < last < (end or LATEST) else report
        if end is None:
            self._open.add(key)
        elif key not in self._open:
            self._last_end[key] = max(last, end)
            yield _ending(report, end)

    def ends(self) -> Items:
        """A history is sorted after it is read, so its ends can wait until every row is known."""
        for spans in self._spans.values():
            spans.sort(key=lambda span: span[0])
            starts = [span[0] for span in spans]
            covered_until = list(accumulate((span[1] for span in spans), max))
            for _, end, line, ending in spans:
                if ending and covered_until[bisect_right(starts, end) - 1] == end:
                    yield line, ending


def _ending(report: Report, end: datetime) -> Report:
    return Report(
        id=report.id and f"{report.id}/end",
        source=report.source,
        time=end,
        node=report.node,
        device=report.device,
        code=report.code,
        assertion="recover",
    )
