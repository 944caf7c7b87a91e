"""What a fold hands to its caller, to be stored in one transaction. Times are microseconds since 1970, UTC."""

from typing import Literal, get_args

from msgspec import Struct

from faultledger.model.decisions import Decision
from faultledger.model.events import EventRecord

Ending = Literal["back", "retired", "renamed", "drained"]


class Issued(Struct, frozen=True, gc=False):
    seq: int
    at: int
    position: int  # the entry that was being folded
    by_timer: bool  # a timer that fell due before that entry made it, and not the entry itself
    node_key: str | None  # the lower-case name, to look a node up by
    decision: Decision


class StateRow(Struct, frozen=True, gc=False):
    kind: str
    key: str
    value: bytes | None  # JSON; None when the row is gone


class FaultRecord(Struct, kw_only=True, gc=False, omit_defaults=True):
    """One opening of a fault, keyed by `position`, that of the report that opened it.

    A plain repeat sends no record. While `closed_at` is None, the current count is `episode.repeats` in the state row
    of kind "fault" and key `state_key`.
    """

    position: int
    state_key: str
    node_key: str
    node: str
    device: str | None = None
    code: str
    level: str
    hardware: bool
    opened_at: int
    visible_at: int | None = None
    closed_at: int | None = None
    closed_by: str | None = None
    repeats: int
    hidden_by: str | None = None  # the first filter that hid it, kept after it shows
    counted: str | None = None  # its place in the frequency windows, in words


class OutageRecord(Struct, kw_only=True, gc=False, omit_defaults=True):
    """A stretch in which live decisions kept a node out, or the scheduler had it down; keyed by `started_seq`."""

    started_seq: int
    node_key: str
    node: str
    started_at: int
    reason: str
    cause: str  # the one that it is known by
    causes: list[str]  # all, as they came. Its hours go to the first, until a `cause` event names another
    began_planned: bool = False
    routine: bool = False  # it is only a routine check
    fault_at: int | None = None  # from when its time to return counts; None if its end is no return from a failure
    person: bool = False  # one gave an order or an answer in it
    ending: Ending | None = None
    ended_at: int | None = None
    ended_seq: int | None = None
    ended_by: str | None = None  # the actor of an order, else the rule


class RepairRecord(Struct, kw_only=True, gc=False, omit_defaults=True):
    """One node's part in a task, keyed by that node and `seq`, the decision that asked for it."""

    seq: int
    node_key: str
    node: str
    device: str | None = None
    step: str  # reset, reboot, verify, escalate or overdue
    shadow: bool
    ordered_at: int
    codes: list[str]
    reason: str
    claimed_by: str | None = None
    claimed_at: int | None = None
    ended_at: int | None = None
    outcome: str | None = None
    message: str | None = None
    values: dict[str, float] = {}  # what its answer measured


class IncidentRecord(Struct, kw_only=True):
    """An incident, keyed by its number."""

    incident: int
    domain: str
    shadow: bool
    began_at: int  # its first fault
    opened_at: int
    closed_at: int | None
    codes: list[str]
    nodes: list[str]
    jobs: list[str]
    suspects: list[str]


class CampaignRecord(Struct, kw_only=True):
    """A test or a rollout, keyed by (`started_at`, `name`). The last four are those of `campaign_finished`."""

    started_at: int
    name: str
    kind: str  # test or rollout
    task: str
    shadow: bool
    actor: str | None
    reason: str | None
    nodes: int
    halts: list[str]  # why, each time
    finished_at: int | None = None
    failed: list[str] | None = None
    domains: list[str] | None = None
    untested: list[str] | None = None


class JobRecord(Struct, kw_only=True):
    """A job from its registration to its end, keyed by `position`, that of its first `job` entry."""

    position: int
    job: str
    started_at: int
    ended_at: int | None
    state: str
    health: str
    pods: int
    ranks: int
    faulty_ranks: list[int]
    faulty_nodes: list[str]
    recoveries: int
    user: str | None = None
    account: str | None = None
    name: str | None = None


class PlacementRecord(Struct, gc=False):
    """The nodes that a job has come to. Never changed; keyed by `position`, that of the `job` entry."""

    position: int
    job_position: int
    at: int
    nodes: list[str]  # their keys


class Step(Struct, kw_only=True, omit_defaults=True):
    time: str  # ISO 8601
    action: str
    seq: int
    strategy: str | None = None
    scope: str | None = None
    outcome: str | None = None


class RecoveryRecord(Struct, kw_only=True):
    """One recovery, keyed by (`job_position`, `recovery`)."""

    job_position: int
    recovery: int
    job: str
    kind: str  # fault, sub_health, hot_switch, upgrade or stress_test
    hardware: bool
    shadow: bool
    opened_at: int
    ended_at: int | None
    outcome: str | None
    ranks: list[int]
    nodes: list[str]
    codes: list[str]
    steps: list[Step]


class StopRecord(Struct, kw_only=True, omit_defaults=True):
    """A time in which a job stood still, keyed by (`job_position`, `at`, `recovery`). Lengths are microseconds."""

    job_position: int
    at: int
    recovery: int = 0  # 0 if nothing recovered the job
    seq: int | None = None  # the recovery's first decision, which has a `GpuCount`
    rule: str  # the cause, unless the recovery has codes
    planned: bool = False
    node: str | None = None  # with no recovery: the one whose hardware failed
    gpus: dict[str, float | None] | None = None  # in the place of a `GpuCount`'s
    ran: int  # since the job's last start or recovery
    hung: int = 0  # the end of that, in which it made no progress
    unsaved: int | None = None  # its work since the last checkpoint
    reported_at: int | None = None  # when those two became known
    failed_at: int | None = None  # when the job failed, or ended before it had recovered
    ended_at: int | None = None  # when it went on, or gave up its GPUs
    requeued_at: int | None = None  # when it started again after that
    taken: dict[str, int] = {}  # by node key: when another job got its GPUs there


class GpuCount(Struct, kw_only=True):
    """What stood still from the first decision of an outage or a recovery on. Never changed; keyed by that `seq`."""

    seq: int
    at: int
    gpus: dict[str, float | None]  # by node key; None for a whole node whose devices the inventory did not know
    same_as: int | None = None  # the `seq` of an earlier count, which then stands for `gpus`


class Output(Struct, kw_only=True):
    """All since the last drain. A record or row appears once, at its newest, and replaces the stored one."""

    decisions: list[Issued] = []
    state: list[StateRow] = []
    faults: list[FaultRecord] = []
    outages: list[OutageRecord] = []
    repairs: list[RepairRecord] = []
    incidents: list[IncidentRecord] = []
    campaigns: list[CampaignRecord] = []
    jobs: list[JobRecord] = []
    placements: list[PlacementRecord] = []
    recoveries: list[RecoveryRecord] = []
    stops: list[StopRecord] = []
    gpu_counts: list[GpuCount] = []
    events: list[EventRecord] = []


# The field of `Output` for each type of record.
RECORD_FIELDS: dict[type, str] = {get_args(kind)[0]: name for name, kind in Output.__annotations__.items()}
