"""What `explain`, `report`, `verify` and `export` are answered, by Postgres or over REST.

It imports no database library, so that a command that asks over REST starts quickly.
"""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from faultledger.errors import UserError
from faultledger.model.decisions import DecisionJson
from faultledger.model.entries import Checkpoint
from faultledger.model.events import EventRecord
from faultledger.model.output import Step
from faultledger.model.view_types import CountView, EscalationView, HoldView, QuarantineView, SchedulerView, TargetView

PAGE = 5000  # how many entries or decisions a reader of the whole log takes at once
MAX_EVENTS = 1000  # in the timeline of a node
TableName = Literal["nodes", "codes", "outages"]


class Unreadable(UserError):
    """A stored entry or decision is missing, or is not what the service writes."""


class SnapshotPlace(Struct):
    position: int  # the snapshot has the state after this entry
    at: datetime


class Extent(Struct, kw_only=True):
    position: int  # the last entry
    checkpoint: Checkpoint | None  # the state after the last archived entry, with that entry's position and time
    seals: list[Checkpoint] = []  # those after it, oldest first
    snapshots: list[SnapshotPlace] = []  # those after the last of all these, oldest first

    @property
    def archived(self) -> int:
        return position_of(self.checkpoint)

    @property
    def length(self) -> int:
        return self.position - self.archived

    @property
    def older_engine(self) -> int | None:
        return self.seals[0].seal if self.seals else None

    def start(self, until: int) -> Checkpoint | None:
        """The latest archive or seal from which the log can be folded up to a position."""
        return next((seal for seal in reversed(self.seals) if position_of(seal) <= until), self.checkpoint)


def position_of(checkpoint: Checkpoint | None) -> int:
    return checkpoint.position or 0 if checkpoint else 0


class Folded(Struct, kw_only=True):
    position: int
    seq: int
    state: list[tuple[str, str, str]]  # kind, key, JSON
    altered_entry: int | None  # the first whose checksum is wrong
    altered_decision: int | None  # the first whose columns disagree with its JSON
    engine: int  # the version that has folded it
    fired_ahead: int = 0  # the timers after `position` that are in the state as well
    missing_entries: int = 0
    missing_decision: int | None = None  # the first; looked for only while the cluster awaits its seal
    sealed: int = 0  # the position of the last seal
    undigested: int = 0  # up to here, some sealed entries have no digest yet
    broken_seals: list[str] = []
    last_event: int = 0
    altered_snapshot: int | None = None  # the position of the one that the proof starts from, if its digest is wrong
    decisions: int = 0  # those after the snapshot that a proof of a period starts from


class StoredSnapshot(Struct):
    checkpoint: Checkpoint | None = None  # None if there is none at that position
    problem: str | None = None  # or if it cannot be read


class EventPage(Struct):
    items: list[EventRecord]


class TimelineEvent(Struct, kw_only=True):
    time: datetime
    kind: str  # decision, opened, closed, order, answer, or that of another event
    text: str
    device: str | None = None
    code: str | None = None
    job: str | None = None
    position: int | None = None
    seq: int | None = None
    action: str | None = None
    outage: Literal["began", "ended"] | None = None  # with this decision the whole node went out, or came back
    seconds_out: float | None = None  # where it ended
    retired: bool = False  # this decision brought nothing back: the whole node was retired
    drained: bool = False  # nor did this one: someone has drained a node that was down
    renamed: bool = False  # nor this one: the target goes on under its real name
    shadow: bool = False  # this decision was made in shadow mode


class ExplainedFault(Struct, kw_only=True):
    position: int
    device: str | None
    code: str
    level: str
    opened_at: datetime
    visible_at: datetime | None
    closed_at: datetime | None
    closed_by: str | None
    repeats: int
    hidden_by: str | None
    counted: str | None
    message: str | None
    exact: bool = True  # false at a past time whose reports are archived or too many to count: `repeats` is the latest


class PolicyInForce(Struct, kw_only=True):
    version: int | None
    position: int | None
    at: datetime | None
    actor: str | None
    reason: str | None
    settings: dict[str, Any]  # the parts that bear on the decision


class DecisionExplanation(Struct, kw_only=True):
    decision: DecisionJson
    by_timer: bool
    entries: list[dict[str, Any]]
    archived: list[int]  # causes that are no longer in the database
    policy: PolicyInForce | None
    faults: list[ExplainedFault]
    notes: list[TimelineEvent]


class FirstFault(Struct, kw_only=True):
    device: str | None
    code: str
    opened_at: datetime
    message: str | None


class StepTried(Struct, kw_only=True):
    decision: int
    device: str | None
    step: str  # reset, reboot, verify, or another task's kind
    ordered_at: datetime
    outcome: str | None  # null while it is outstanding
    message: str | None


class NodeExplanation(Struct, kw_only=True):
    node: str
    at: datetime | None
    node_action: str
    standings: list[DecisionExplanation]
    faults: list[ExplainedFault]
    holds: list[HoldView]  # at a past time, those whose orders are not archived
    # These two come from the current state, and are empty for a past time.
    counts: list[CountView]
    quarantines: list[QuarantineView]
    timeline: list[TimelineEvent]  # newest first
    more: bool  # there are earlier events
    # So do these.
    targets: list[TargetView] = []  # what holds each where it is now, which need not be what its decision said
    policies: list[PolicyInForce | None] = []  # the one behind each of `targets`; null for an operator's order
    escalations: list[EscalationView] = []
    began_with: list[FirstFault] = []  # the first faults that led to the escalations
    tried: list[StepTried] = []  # since then, oldest first
    scheduler: SchedulerView | None = None
    causes: list[dict[str, Any]] = []  # the entries behind the present standings and faults
    out_since: datetime | None = None
    retired_at: datetime | None = None  # if it has not been listed or had a fault since
    shadow: bool = False  # the cluster was in shadow mode at that time
    filling_in: bool = False  # `migrate` has yet to fill in the orders and answers from before an upgrade


class PastRecovery(Struct, kw_only=True):
    job: str
    recovery: int
    kind: str
    hardware: bool
    shadow: bool
    opened_at: datetime
    ended_at: datetime | None
    seconds: float | None
    outcome: str | None
    ranks: list[int]
    nodes: list[str]
    codes: list[str]
    steps: list[Step]
    reasons: list[str | None] = []  # one for each step


class PastJob(Struct, kw_only=True):
    position: int
    job: str
    started_at: datetime
    ended_at: datetime | None
    state: str
    pods: int
    ranks: int
    faulty_nodes: list[str]
    recoveries: int
    user: str | None
    account: str | None
    name: str | None


class PastJobs(Struct):
    items: list[PastJob]
    next: int | None = None  # if there are older ones: the `before` that gives them


class Recoveries(Struct):
    items: list[PastRecovery]
    job: PastJob | None = None
    events: list[TimelineEvent] = []  # newest first
    more: bool = False  # there are older recoveries or events
    earlier: int | None = None  # the position of the job that had this id before


class PastIncident(Struct, kw_only=True):
    incident: int
    domain: str
    shadow: bool
    began_at: datetime
    opened_at: datetime
    closed_at: datetime | None
    codes: list[str]
    nodes: list[str]
    jobs: list[str]
    suspects: list[str]


class ExplainedIncident(PastIncident, kw_only=True):
    closed_by: str | None = None  # null if it is open, or closed because too few nodes still had its fault
    closing_reason: str | None = None
    standings: dict[str, list[str]] = {}  # its nodes by their standing now, or under `down` or `retired`


class PastIncidents(Struct):
    items: list[PastIncident]
    next: int | None = None  # if there are older ones: the `before` that gives them


class Agreement(Struct, kw_only=True):
    node: str
    first: Literal["faultledger", "people", "scheduler"]  # the last: it had the node down before anyone acted
    by_seconds: float
    decided_at: datetime
    drained_at: datetime
    decision: int
    reason: str
    their_reason: str | None


class Miss(Struct, kw_only=True):
    node: str
    drained_at: datetime
    their_reason: str | None


class FalseAlarm(Struct, kw_only=True):
    node: str
    decided_at: datetime
    ended_at: datetime | None
    decision: int
    reason: str


class ShadowComparison(Struct, kw_only=True):
    agreed: list[Agreement] = []
    missed: list[Miss] = []
    false_alarms: list[FalseAlarm] = []
    shadow_seconds: float = 0  # how long the cluster has been in shadow mode within the period
    heard_from_scheduler: bool = False


class Summary(Struct, kw_only=True):
    cluster: str
    observed_from: datetime
    observed_until: datetime
    entries: int
    faults: int
    nodes_with_faults: int
    decisions: dict[str, int]  # live ones, by action
    shadow_decisions: int
    outages: int
    node_days_out: float
    peak_nodes_out: int
    nodes_out_now: int
    mttr_hours: float | None
    recoveries: int
    mean_seconds_to_recover: float | None


class Rows(Struct):
    columns: list[str]
    rows: list[list[Any]]
