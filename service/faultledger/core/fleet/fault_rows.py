"""The stored state of faults and quarantines."""

from typing import Literal

from faultledger.core.fleet.rows import Holder, Row, Stored
from faultledger.model.levels import LEVEL

Lifter = Literal["reboot", "check", "count"]  # what ends a quarantine by itself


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
    is_planned: bool = False  # it only asks for a reboot: it takes nothing out, and is no rung of the ladder
    # So that a frequency rule can undo it, should its last fault turn out to be an incident's.
    counts: list[tuple[int, int]] = []
    is_renewal: bool = False

    @property
    def needs_operator(self) -> bool:
        return self.release_after is None and self.lifted_by is None


class EarlierJob(Stored, kw_only=True):
    """The job that a fault happened under, although that had ended by the time it was reported."""

    key: str
    position: int
    user: str | None = None


def worst_of(levels: list[tuple[str, str]]) -> tuple[str, str]:
    return levels[0] if len(levels) == 1 else max(levels, key=lambda item: LEVEL[item[0]].severity)


class Episode(Holder, kw_only=True):
    """One opening of a fault. It outlasts the closing while a filter needs it."""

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
    levels: list[tuple[str, str]] = []  # (level, rule): its own, then those that filters add
    jobs: list[str] = []
    past_job: EarlierJob | None = None
    incident: int | None = None  # 0 while that has yet to be opened
    silences: list[str] = []  # those that it opened under, and that are still on
    visible_at: int | None = None
    hiding: str | None = None  # the filter that hides it now
    hidden_by: str | None = None  # the first that did
    repaired: bool = False
    kept_level: str | None = None  # its own level before an upgrade's catalogue changed that
    predates_jobs: bool = False  # a job on its node began long after it happened
    counted: str | None = None  # for the audit: its place in the frequency windows, in words

    @property
    def visible(self) -> bool:
        return self.visible_at is not None and self.hiding is None

    @property
    def worst(self) -> tuple[str, str]:
        """The worst of its levels, and the rule that gave it."""
        return worst_of(self.levels)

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
