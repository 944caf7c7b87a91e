"""A period's review and a node's evidence, as Postgres or the API gives them. docs/review.md defines each figure."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from faultledger.model.output import Ending
from faultledger.store.history.results import TimelineEvent

MAX_GPUS_PER_NODE = 1024
Grouping = Literal["cause", "node", "job", "owner", "account"]


class Line(Struct, kw_only=True):
    name: str | None  # None for what has no node, job, owner or account
    gpu_hours: float
    planned_gpu_hours: float
    outages: int
    interruptions: int
    chief_cause: str
    unsaved_gpu_hours: float = 0
    failed_runs: int = 0
    failed_run_gpu_hours: float = 0
    position: int | None = None  # of a job, since an id may be used again


class Bucket(Struct, kw_only=True):
    since: datetime
    until: datetime
    out_gpu_hours: float = 0
    stopped_gpu_hours: float = 0
    planned_gpu_hours: float = 0


class Returns(Struct, kw_only=True):
    count: int
    no_person: int
    repaired: int  # of those with no person
    no_person_share: float | None
    mean_seconds: float | None
    median_seconds: float | None
    p90_seconds: float | None


class NamedNode(Struct, kw_only=True):
    """A node that jobs have named for a crash, a hang or slowness, with its events of each kind in the period."""

    node: str
    named: int
    accused: int
    proved: int
    unproved: int
    cleared: int
    jobs: int
    last_at: datetime
    last: str  # what the latest said


class Review(Struct, kw_only=True):
    cluster: str
    since: datetime  # both within what the cluster has observed
    until: datetime
    gpu_hours: float  # the sum of the next two
    out_gpu_hours: float
    stopped_gpu_hours: float
    hung_gpu_hours: float  # a part of the stopped ones
    queued_gpu_hours: float  # another
    planned_gpu_hours: float
    assumed_gpu_hours: float  # of all those, planned or not
    # Work that was lost, which is in none of those.
    unsaved_gpu_hours: float  # since the last checkpoint
    unsaved_known: int  # the interruptions for which that is known
    failed_runs: int
    failed_run_gpu_hours: float  # all that those had worked, where no checkpoint is known
    gpus_per_node: int  # where the inventory does not know
    faults: int
    nodes_with_faults: int
    outages: int
    node_days_out: float
    peak_nodes_out: int
    interruptions: int
    shadow_decisions: int
    returns: Returns
    by: dict[Grouping, list[Line]]  # the costliest first, and the one with no name last
    more: dict[Grouping, int]  # how many lines `limit` has left out
    timeline: list[Bucket]
    named: list[NamedNode]  # the most often named first
    more_named: int  # how many `limit` has left out


class Part(Struct, kw_only=True):
    """A device in its slot, for as long as it had one serial."""

    device: str
    serial: str | None
    aliases: list[str]
    since: datetime
    until: datetime | None = None
    left_by: Literal["retired", "replaced", "unlisted"] | None = None


class Driver(Struct, kw_only=True):
    version: str
    since: datetime


class LevelChange(Struct, kw_only=True):
    at: datetime
    text: str
    message: str | None  # unless it is that of the opening


class PastFault(Struct, kw_only=True):
    position: int
    device: str | None
    code: str
    level: str
    opened_at: datetime
    closed_at: datetime | None
    closed_by: str | None
    repeats: int
    hidden_by: str | None
    # From the report that opened it, unless that is archived.
    time: datetime | None
    message: str | None
    labels: dict[str, str] | None
    # At that moment.
    serial: str | None = None
    driver: str | None = None
    level_changes: list[LevelChange] = []  # `level` is the last


class PastRepair(Struct, kw_only=True):
    seq: int
    device: str | None
    step: str
    ordered_at: datetime
    reason: str
    ended_at: datetime | None
    outcome: str | None
    message: str | None
    figures: dict[str, float]  # what its answer measured


class ExplainedOutage(Struct, kw_only=True):
    started_at: datetime
    ended_at: datetime | None
    reason: str
    ended_by: str | None
    causes: list[str]  # codes, `hold`, `window`, `scheduler`, `checks` and `routine_check`, as they came
    ending: Ending | None
    present: list[str] = []  # of one that goes on: what keeps each target out now


class Deed(Struct, kw_only=True):
    """An order, or the result of a repair or a check, as it was logged."""

    at: datetime
    type: str
    device: str | None
    ok: bool | None
    by: str | None
    text: str | None
    figures: dict[str, float] = {}


class Evidence(Struct, kw_only=True):
    cluster: str
    node: str
    aliases: list[str]
    since: datetime | None
    until: datetime
    archived_until: datetime | None
    parts: list[Part]
    drivers: list[Driver]
    faults: list[PastFault]
    repairs: list[PastRepair]
    outages: list[ExplainedOutage]
    results: list[Deed]
    orders: list[Deed]
    events: list[TimelineEvent]  # all others, oldest first
