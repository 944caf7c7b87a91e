"""The stored state of nodes and faults: small keyed rows. A change of their fields needs a migration.

`node`, `device` and `code` are lower-case keys, and `name` is a spelling. Standings are indexes into STANDINGS.
"""

from typing import Any, ClassVar

from msgspec import Struct


class Stored(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A row, or a part of one."""


class Row(Stored, kw_only=True):
    kind: ClassVar[str]
    key: str
    timers: dict[str, tuple[int, int]] = {}  # name: (due, the order in which it was set)


class Meta(Row, kw_only=True):
    kind = "meta"
    cluster: str
    engine: int
    position: int = 0
    clock: int = 0
    seq: int = 0
    order: int = 0
    notes: int = 0
    stalled: bool = False
    guard_tripped: bool = False
    guard_tripped_live: bool = False
    admissions: list[int] = []  # when nodes went out, within the guard's rate window


class PolicyRow(Row, kw_only=True):
    kind = "policy"
    version: int
    user: dict[str, Any]
    defaults: dict[str, Any]


class Quarantine(Stored, kw_only=True):
    order: int
    level: str
    reason: str
    since: int
    causes: list[int]
    release_after: int | None = None
    repaired: bool = False


class Episode(Stored, kw_only=True):
    """One opening of a fault. It outlasts the closing while a duration rule or an echo's hold needs it."""

    position: int
    opened_at: int
    time: int  # of the opening report, by the reporter's clock
    open_since: int  # later than `opened_at` once it has closed and reopened
    last_at: int
    repeats: int
    causes: list[int]
    once: bool = False
    open: bool = True
    source: str | None = None
    message: str | None = None
    reported_level: str | None = None
    reported_ttl: int | None = None
    reported_reboot: bool = False
    ttl: int | None = None
    levels: list[tuple[str, str]] = []  # (level, rule): its own, then those that rules add
    jobs: list[str] = []
    visible_at: int | None = None
    hiding: str | None = None  # the filter that hides it now
    hidden_by: str | None = None  # the first that did
    silences: list[str] = []
    echo_time: int | None = None
    echo_held_until: int | None = None
    echo_dropped: bool = False
    lasted: bool = False
    related: list[str] = []
    triggering: bool = False
    repaired: bool = False
    counted: str | None = None

    @property
    def visible(self) -> bool:
        return self.visible_at is not None and self.hiding is None


class PendingCount(Stored, kw_only=True):
    """A fault that waits for the end of its software window."""

    position: int
    time: int
    window_start: int
    jobs: list[str]
    rules: list[str]


class Fault(Row, kw_only=True):
    """All that is known of one code on one target."""

    kind = "fault"
    node: str
    device: str
    code: str
    name: str
    newest: int
    episode: Episode | None = None
    closed_at: int | None = None
    closed_by: str | None = None
    recent_times: list[int] = []  # kept only for the cause of an echo rule
    pending: list[PendingCount] = []
    counts: dict[str, list[tuple[int, int]]] = {}  # rule: [(time, position)]
    quarantines: dict[str, Quarantine] = {}


class HoldRow(Stored, kw_only=True):
    position: int
    name: str
    standing: int
    since: int
    until: int | None = None
    actor: str | None = None
    on_behalf_of: str | None = None
    reason: str | None = None


class Target(Stored, kw_only=True):
    name: str | None = None
    called: int = 0  # by faults and quarantines
    automatic: int = 0  # the same, after the guard and probation
    standing: int = 0  # as last decided, holds included
    live: int = 0  # as last decided outside shadow mode
    probation: tuple[int, int] | None = None  # (the milder standing, since when it is called for)
    holds: dict[str, HoldRow] = {}
    quarantines: dict[str, Quarantine] = {}
    seq: int | None = None
    since: int | None = None
    reason: str | None = None


class Repair(Stored, kw_only=True):
    seq: int
    since: int
    causes: list[int]
    codes: list[str]
    shadow: bool = False


class Outage(Stored, kw_only=True):
    seq: int
    since: int
    reason: str


class Node(Row, kw_only=True):
    kind = "node"
    name: str
    targets: dict[str, Target] = {}
    out: bool = False
    waiting: int | None = None  # its place in the guard's queue
    stranger: bool = False  # it has an open fault, and is missing from the inventory
    repairs: dict[str, Repair] = {}  # by device; the whole node's is a reboot
    withdrawn_in_shadow: dict[str, Repair] = {}  # live orders whose withdrawal nobody has heard of
    live_seq: int | None = None
    outage: Outage | None = None


class DeviceRow(Stored, kw_only=True):
    name: str
    aliases: list[str] = []
    cores: float | None = None
    memory: float | None = None


class InventoryRow(Row, kw_only=True):
    kind = "inventory"
    name: str
    aliases: list[str] = []
    devices: dict[str, DeviceRow] = {}
    rack: str | None = None


class SilenceRow(Row, kw_only=True):
    kind = "silence"
    name: str
    start: int
    end: int
    node: str | None = None
    device: str | None = None
    code: str | None = None
    rack: str | None = None
    discard: bool = False
    actor: str | None = None
    reason: str | None = None


class Sighting(Row, kw_only=True):
    """When a code last showed on a job's targets: on which one, and when on any other."""

    kind = "sighting"
    target: str
    at: int
    elsewhere_at: int | None = None
