"""The stored state of nodes and faults: small keyed rows. A field with a default may be added freely. Any other
change needs a conversion in `upgrades`.

`node`, `device` and `code` are lower-case keys, and `name` is a spelling. Standings are indexes into STANDINGS.
"""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Self

import msgspec
from msgspec import Struct

Lifter = Literal["reboot", "check", "count"]  # what ends a quarantine by itself


class Stored(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A row, or a part of one."""


class Holder(Stored, kw_only=True):
    """A row, an episode or a target: what a rule can remember something about."""

    memory: dict[str, Any] = {}  # by owner; see Memory


class Memory(Stored, kw_only=True):
    """What one rule remembers of a row, an episode or a target, and is stored with it. Every field has a default."""

    owner: ClassVar[str]  # the rule's name

    @classmethod
    def of(cls, holder: Holder) -> Self | None:
        found: Any = holder.memory.get(cls.owner)
        if type(found) is dict:
            # Rows are loaded with no knowledge of the rules, so a memory gets its type when it is first read.
            found = holder.memory[cls.owner] = msgspec.convert(found, cls)
        return found  # type: ignore[no-any-return]

    @classmethod
    def on(cls, holder: Holder) -> Self:
        """As `of`, but makes one if there is none."""
        return cls.of(holder) or holder.memory.setdefault(cls.owner, cls())

    @classmethod
    def take(cls, holder: Holder) -> Self | None:
        """As `of`, and the holder forgets it."""
        found = cls.of(holder)
        holder.memory.pop(cls.owner, None)
        return found


class Row(Holder, kw_only=True):
    kind: ClassVar[str]
    key: str
    timers: dict[str, dict[str, tuple[int, int]]] = {}  # only for `timers`: kind, about, (due, order of setting)

    @property
    def labels_in_index(self) -> Iterable[str]:
        """For a rule's own kind of row: what `State.labelled` finds it by. To change them, `put` a new row."""
        return ()


class Meta(Row, kw_only=True):
    kind = "meta"
    cluster: str
    engine: int  # the version whose format the rows have
    position: int = 0
    clock: int = 0
    seq: int = 0
    order: int = 0  # a counter, to break ties in the order in which things happened
    notes: int = 0
    incidents: int = 0
    stalled: bool = False
    fired_ahead: tuple[int, int] | None = None  # (position, how many timers have fired since that entry)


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
    lifted_by: Lifter | None = None
    rule: str | None = None  # where that is not its key
    codes: list[str] = []  # of one on a target: the faults that led to it
    repaired: bool = False
    # So that a frequency rule can undo it, should its last fault turn out to be an incident's.
    counts: list[tuple[int, int]] = []
    is_renewal: bool = False

    @property
    def needs_operator(self) -> bool:
        return self.release_after is None and self.lifted_by is None


class PastJob(Stored, kw_only=True):
    """The job that a fault happened under, although that had ended by the time it was reported."""

    key: str
    position: int
    user: str | None = None


class Episode(Holder, kw_only=True):
    """One opening of a fault. It outlasts the closing while a rule needs it."""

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
    witnesses: dict[str, tuple[int, bool]] = {}  # by source: its newest time, and whether it still has the fault
    message: str | None = None
    reported_level: str | None = None
    reported_ttl: int | None = None
    reported_reboot: bool = False
    ttl: int | None = None
    levels: list[tuple[str, str]] = []  # (level, rule): its own, then those that rules add
    jobs: list[str] = []
    past_job: PastJob | None = None
    incident: int | None = None  # 0 while that has yet to be opened
    silences: list[str] = []  # those that it opened under, and that are still on
    visible_at: int | None = None
    hiding: str | None = None  # the filter that hides it now
    hidden_by: str | None = None  # the first that did
    repaired: bool = False
    kept_level: str | None = None  # its own level before an upgrade's catalogue changed that
    predates: list[str] = []  # the jobs on its node that began long after it happened
    counted: str | None = None  # for the audit: its place in the frequency windows, in words

    @property
    def visible(self) -> bool:
        return self.visible_at is not None and self.hiding is None

    @property
    def jobs_to_blame(self) -> list[str]:
        return [self.past_job.key] if self.past_job else self.jobs


class Fault(Row, kw_only=True):
    """All that is known of one code on one target."""

    kind = "fault"
    node: str
    device: str
    code: str
    name: str
    newest: int
    episode: Episode | None = None
    was_once: bool = False  # its last episode was an event, whose line may be sent again
    closed_at: int | None = None
    closed_by: str | None = None
    quarantines: dict[str, Quarantine] = {}


class HoldRow(Stored, kw_only=True):
    position: int
    name: str
    standing: int
    since: int
    until: int | None = None
    actor: str | None = None
    window: str | None = None  # the planned work that it is for
    on_behalf_of: str | None = None
    reason: str | None = None


class Request(Stored, kw_only=True):
    """A decision that awaits something: a repair, a check, or a person."""

    seq: int
    since: int
    causes: list[int]
    codes: list[str]
    shadow: bool = False
    reason: str = ""
    claimed_by: str | None = None
    claimed_at: int | None = None
    callers: list[str] = []  # of a repair: the devices whose faults it is for


class PresentGrounds(Stored, kw_only=True):
    level: str | None
    codes: list[str]
    rule: str
    reason: str


class Target(Holder, kw_only=True):
    name: str | None = None
    wanted: int = 0  # by faults and quarantines
    automatic: int = 0  # the same, after the guard and probation
    standing: int = 0  # as last decided, with holds and the wait for a check
    holds: dict[str, HoldRow] = {}
    quarantines: dict[str, Quarantine] = {}
    # On a node with checks: it has been out, for a fault or under a hold, and no check has passed since.
    unchecked_fault: bool = False
    unchecked_hold: bool = False
    routine_check: str | None = None  # of the whole node: why it awaits one
    carried_out: list[int] = []  # when its latest repairs were ordered
    escalation: Request | None = None
    seq: int | None = None
    since: int | None = None
    present: PresentGrounds | None = None  # for the audit views, where the decision's no longer hold

    @property
    def is_unchecked(self) -> bool:
        return self.unchecked_fault or self.unchecked_hold or self.routine_check is not None


class Outage(Stored, kw_only=True):
    seq: int
    since: int
    reason: str
    unapplied: bool = False  # `apply` has yet to say that the scheduler has taken the node out
    only_down: bool = False  # our own standing is in service, and the scheduler has it down
    out_seq: int | None = None  # the decision that took it out, where that is not `seq`


class Node(Row, kw_only=True):
    kind = "node"
    name: str
    targets: dict[str, Target] = {}
    out: bool = False
    waiting: int | None = None  # its place in the guard's queue
    repairs: dict[str, Request] = {}  # by device; the whole node's is a reboot
    check: Request | None = None
    live_seq: int | None = None  # its last standing decision outside shadow mode
    outage: Outage | None = None  # by live decisions
    # These last for an outage, live or in shadow.
    out_since: int | None = None
    rebooted: bool = False
    overdue: Request | None = None
    out_for: list[str] = []  # all the codes and rules that have called it out; of a node that waits, those that do

    @property
    def has_unchecked_fault(self) -> bool:
        return any(target.unchecked_fault for target in self.targets.values())


class DeviceRow(Stored, kw_only=True):
    name: str
    aliases: list[str] = []
    cores: float | None = None
    memory: float | None = None
    parent: str | None = None
    serial: str | None = None


def count_whole(devices: dict[str, DeviceRow]) -> int:
    """A GPU counts once, however many instances it has."""
    return sum(device.parent is None for device in devices.values())


class InventoryRow(Row, kw_only=True):
    kind = "inventory"
    name: str
    aliases: list[str] = []
    devices: dict[str, DeviceRow] = {}
    rack: str | None = None
    domains: dict[str, str] = {}  # by kind, in lower case
    labels: dict[str, str] = {}
    driver: str | None = None
    model: str | None = None
    checks: bool = False
    booted_before: int = 0  # a boot up to this time is no news: it has been checked, or is to be, or needs no check
    cleared_at: int | None = None  # when it last passed a check, or was let back without one

    @property
    def labels_in_index(self) -> Iterable[str]:
        return self.domain_names.keys()

    @property
    def domain_names(self) -> dict[str, str]:
        """`leaf=leaf10` and the like, the rack among them, by their keys."""
        names = [f"{kind}={name}" for kind, name in (*self.domains.items(), ("rack", self.rack)) if name]
        return {name.lower(): name for name in names}

    @property
    def has_only_a_count(self) -> bool:
        """Its devices, if any, are 0, 1, 2…, and nothing else is known of them."""
        return all(self.devices.get(str(n)) == DeviceRow(name=str(n)) for n in range(len(self.devices)))

    @property
    def units(self) -> list[str]:
        """The devices that a rank runs on: a GPU that has instances is not one of them."""
        parents = {device.parent for device in self.devices.values()}
        return [key for key in self.devices if key not in parents]


class SchedulerRow(Row, kw_only=True):
    """Only for a node of which the scheduler says any of these."""

    kind = "scheduler"
    name: str
    since: int
    position: int
    down: bool = False
    drained: bool = False
    busy: bool = False
    cpu_only: bool = False
    off: bool = False
    rebooting: bool = False
    was_down: bool = False  # just before it was `off`
    message: str | None = None


class Absence(Row, kw_only=True):
    """For a node that the scheduler has powered down or is rebooting, and for a moment after."""

    kind = "absence"
    reason: str


class Shortfall(Row, kw_only=True):
    """For a node that shows fewer accelerators than the inventory lists."""

    kind = "shortfall"
    found: int
    position: int
    by_agent: bool = False  # else by the scheduler
