"""Folds the repeats of a kernel fault into `count`. News goes at once, and repeats at ever longer intervals."""

from dataclasses import dataclass, field

from faultledger.node.agent.reports import Entry

FIRST_SECONDS, LONGEST_SECONDS = 1, 60

Terms = tuple[object, ...]


@dataclass
class _Storm:
    """Of one code on one target. It ends with an interval that brings no repeat."""

    due: float
    interval: float = FIRST_SECONDS
    told: set[Terms] = field(default_factory=set)
    held: dict[Terms, Entry] = field(
        default_factory=dict
    )  # in the order of their last lines, so the latest report holds

    def flush(self) -> list[Entry]:
        entries, self.held = list(self.held.values()), {}
        return entries


class RepeatFolder:
    def __init__(self) -> None:
        self._storms: dict[tuple[str | None, str], _Storm] = {}

    def take(self, report: Entry, now: float) -> list[Entry]:
        """What to send for this report now."""
        key = report.get("device"), report["code"]
        storm = self._storms.get(key) or self._storms.setdefault(key, _Storm(now + FIRST_SECONDS))
        terms = tuple(report.get(name) for name in ("assertion", "level", "repair", "ttl"))
        if terms not in storm.told:
            storm.told.add(terms)
            return [*storm.flush(), report]
        storm.held[terms] = report | {"count": storm.held.pop(terms, {}).get("count", 0) + 1}
        return []

    def due(self, now: float) -> list[Entry]:
        entries = []
        for key, storm in list(self._storms.items()):
            if storm.due <= now:
                if not storm.held:
                    del self._storms[key]
                entries += storm.flush()
                storm.interval = min(storm.interval * 2, LONGEST_SECONDS)
                storm.due = now + storm.interval
        return entries

    def held(self) -> list[Entry]:
        return [entry for storm in self._storms.values() for entry in storm.held.values()]

    def end(self) -> list[Entry]:
        """All that is held. Whatever comes next is news."""
        entries, self._storms = self.held(), {}
        return entries
