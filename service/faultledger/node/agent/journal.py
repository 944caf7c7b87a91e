"""What the agent must not lose in a restart: unsent entries, its place in the kernel log, and the work it began.

They share one file, so they always agree: a line is passed only with its report, and a repair ends with its answer.
An entry has an `uptime` until the service has told the time, and then a `time` by the service's clock.
"""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from faultledger.model.catalogue import builtin_codes
from faultledger.model.levels import CORDON, LEVEL
from faultledger.model.names import name_key
from faultledger.model.times import SECOND, iso
from faultledger.model.view_types import RepairView, TaskView
from faultledger.node.agent.clock import AgentClock
from faultledger.node.agent.reports import Entry
from faultledger.node.saved import SavedFile

FILE_NAME = "journal.json"
MAX_UNSENT = 1000
IF_KNOWN = "if_known"  # on an undated entry: it is for the service only if an agent has run on this node before

_BEGUN_REMEMBERED = 100
_MAX_ENTRY_BYTES = 2**16
_MAX_ENTRY_DEPTH = 6
_CLOCK_ERROR = 60 * SECOND

Micros = Annotated[int, Meta(ge=-(2**58), le=2**58)]

log = logging.getLogger(__name__)


class BegunRepair(Struct):
    """Or a campaign's task."""

    decision: int
    since: datetime  # a restored database may give the number to another order
    method: str
    boot_id: str
    uptime: Micros | None = None  # when it began
    refused: bool = False  # the reboot command failed, so the node is not going down


class StoppedClients(Struct, omit_defaults=True):
    """What was stopped for a GPU's reset, and is yet to be started again."""

    units: list[str] = []
    persistent_gpus: list[str] = []


class JournalPage(Struct, omit_defaults=True):
    boot_id: str | None = None  # None until the agent has run once
    boot_time: Micros | None = None  # by the service's clock, once that is known
    owes_boot: bool = False  # this boot is yet to be reported
    last_time: Micros = 0  # of the last entry that was dated
    kernel_record: int = -1  # the number of the last one read
    repeats: list[Entry] = []  # read, and not yet reported
    unsent: list[Entry] = []
    begun: list[BegunRepair] = []
    stopped: StoppedClients | None = None


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = SavedFile(path, JournalPage, "the agent starts as if for the first time")
        self.page = self._file.load(_salvage)
        self.clock = AgentClock()
        self.is_dating = False
        self.is_saved = False
        self.has_news = threading.Event()
        self._lock = threading.RLock()
        self._depth = 0
        self._is_full = False

    @contextmanager
    def writing(self) -> Iterator[JournalPage]:
        """All the changes made inside reach the disk together."""
        with self._lock:
            self._depth += 1
            try:
                yield self.page
            finally:
                self._depth -= 1
            if not self._depth:
                self.is_saved = self._file.save(self.page)
                if self.page.unsent:
                    self.has_news.set()

    def record(self, entries: Iterable[Entry]) -> None:
        """Adds entries that happened now, or at their `uptime`."""
        with self.writing():
            undated = [{key: value for key, value in entry.items() if key != "time"} for entry in entries]
            for entry in undated:
                if entry["type"] != "node":  # it precedes the kernel's old lines, and must not push their times on
                    entry.setdefault("uptime", self.clock.uptime())
            if self.is_dating:
                self._date(undated)
            self.add(undated)

    def add(self, entries: Iterable[Entry]) -> None:
        with self.writing() as page:
            page.unsent += entries
            if (excess := len(page.unsent) - MAX_UNSENT) > 0:
                if not self._is_full:
                    log.warning("over %d entries wait for the service, so the mildest are dropped", MAX_UNSENT)
                self._is_full = True
                self._drop(_least_needed(page.unsent)[:excess])

    def begin(self, order: RepairView | TaskView, method: str) -> None:
        with self.writing() as page:
            begun = BegunRepair(order.decision, order.since, method, page.boot_id or "", self.clock.uptime())
            page.begun = [*page.begun, begun][-_BEGUN_REMEMBERED:]

    def begun(self, order: RepairView | TaskView) -> BegunRepair | None:
        key = order.decision, order.since
        return next((each for each in self.page.begun if (each.decision, each.since) == key), None)

    def begin_boot(self, boot_id: str) -> None:
        """Entries of the last boot that have no time yet are placed just before this one."""
        with self.writing() as page:
            undated = [entry for entry in page.unsent if "uptime" in entry]
            end = max((entry["uptime"] for entry in undated), default=0) + SECOND
            for entry in undated:
                entry["uptime"] -= end
            page.boot_id, page.boot_time, page.owes_boot, self.is_dating = boot_id, None, True, False
            page.kernel_record, page.repeats, page.stopped = -1, [], None

    def begin_dating(self, booted_after: int, *, is_known: bool) -> None:
        """Call it once the clock is set. `booted_after` is a time at which an earlier boot is known to have run."""
        with self.writing() as page:
            self._drop([entry for entry in page.unsent if entry.pop(IF_KNOWN, False) and not is_known])
            latest = self.clock.now() + _CLOCK_ERROR
            if max(page.last_time, page.boot_time or 0) > latest:  # they are of another database's clock
                page.last_time, page.boot_time = 0, None
            self._date([entry for entry in page.unsent if entry.get("uptime", 0) < 0])
            if page.boot_time is None and page.owes_boot:
                page.boot_time = page.last_time = max(self.clock.time_at(0), page.last_time + 1, booted_after + 1)
            self._date(page.unsent)
            self.is_dating = True

    def forget_boot_time(self) -> None:
        """The service knew this boot's id. A pause of the machine may since have made the boot seem later."""
        with self.writing() as page:
            page.boot_time = None

    def oldest(self, count: int) -> list[Entry]:
        """Of those that can be sent."""
        with self._lock:
            first = self.page.unsent[:count]
            return [] if any("uptime" in entry for entry in first) else first

    def sent(self, entries: list[Entry]) -> None:
        with self.writing() as page:
            self._drop(entries)
            self._is_full &= bool(page.unsent)

    def _date(self, entries: list[Entry]) -> None:
        """Times only rise, since the service ignores a report that is older than the last of its fault."""
        for entry in entries:
            if "uptime" in entry:
                time = min(self.clock.time_at(entry.pop("uptime")), self.clock.now())
                self.page.last_time = max(time, self.page.last_time + 1, 0)
                entry["time"] = iso(self.page.last_time)

    def _drop(self, entries: list[Entry]) -> None:
        gone = set(map(id, entries))
        self.page.unsent = [entry for entry in self.page.unsent if id(entry) not in gone]


def _least_needed(entries: list[Entry]) -> list[Entry]:
    """First those that a later entry says again, then the other reports from the mildest up, each oldest first."""
    catalogue = builtin_codes()

    def subject(entry: Entry) -> tuple[object, ...]:
        keys = ("type", "device", "code", "assertion", "level", "repair", "decision")
        return tuple(entry.get(key) for key in keys)

    def weight(entry: Entry) -> float:
        level = LEVEL.get(entry.get("level") or catalogue.get(name_key(entry.get("code", "")), {}).get("level", ""))
        if level is None or entry.get("assertion") == "recover":
            return CORDON - 0.5  # it may matter, though less than what is known to take hardware out
        return level.standing + level.severity / 100

    latest = {subject(entry): entry for entry in entries}
    return sorted(
        entries, key=lambda entry: (latest[subject(entry)] is entry, entry["type"] != "report", weight(entry))
    )


class _StoredEntry(Struct):
    """The fields that the agent itself reads. The service judges the rest."""

    type: str
    id: str = ""
    code: str = ""
    device: str | None = None
    assertion: str = ""
    level: str = ""
    repair: str = ""
    decision: int = 0
    uptime: Micros = 0


def _salvage(stored: dict[str, Any]) -> JournalPage:
    """All that is whole in a journal, so that one bad value costs no report and repeats no repair."""
    page, damaged = JournalPage(), []
    for field in msgspec.structs.fields(JournalPage):
        if field.name not in stored:
            continue
        value = stored[field.name]
        if field.name in ("unsent", "repeats", "begun") and isinstance(value, list):
            whole = [item for item in value if _is_whole(item, BegunRepair if field.name == "begun" else _StoredEntry)]
            damaged += [field.name] * (len(whole) < len(value))
            value = whole
        try:
            setattr(page, field.name, msgspec.convert(value, field.type))
        except msgspec.ValidationError:
            damaged.append(field.name)
    if not page.boot_id or {"boot_id", "kernel_record"} & {*damaged}:  # neither means anything without the other
        page.boot_id, page.boot_time, page.kernel_record = None, None, -1
    if damaged:
        log.warning("the journal is damaged, so the bad values are dropped from: %s", ", ".join(damaged))
    return page


def _is_whole(item: object, kind: type) -> bool:
    with suppress(msgspec.ValidationError):
        msgspec.convert(item, kind)
        return _is_shallow(item, _MAX_ENTRY_DEPTH) and len(msgspec.json.encode(item)) <= _MAX_ENTRY_BYTES
    return False


def _is_shallow(value: object, depth: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and all(_is_shallow(each, depth - 1) for each in inner)
