"""Decisions, a type for each family of actions. Their JSON is public: fields may be added, and none may change.

Only the core makes them. Whatever reads a stored or published one takes it as `DecisionJson`, since a later version
may have added fields and actions.
"""

from typing import Any, Literal, TypedDict

import msgspec
from msgspec import UNSET, Struct, UnsetType

DecisionJson = dict[str, Any]

Standing = Literal["release", "degrade", "cordon", "isolate"]
RepairMethod = Literal["reset", "reboot"]
JobAction = Literal[
    "stop_train",
    "global_fault",
    "change_strategy",
    "save_and_exit",
    "kill_master",
    "reschedule",
    "recovered",
    "job_failed",
    "hot_switch",
    "stop_switch",
    "pause_train",
    "stress_test",
]


class DecisionHeader(TypedDict):
    """What the engine gives every decision."""

    id: str
    seq: int
    cluster: str
    time: str
    policy: int
    shadow: bool


class Explanation(TypedDict):
    """The fields that say why a decision about a target or a job was made."""

    level: str | None
    codes: list[str]
    rule: str
    reason: str
    causes: list[int]


class Decision(Struct, kw_only=True, omit_defaults=True, gc=False):
    id: str
    seq: int
    cluster: str
    time: str
    action: str
    rule: str
    reason: str
    causes: list[int]
    policy: int
    shadow: bool = False


class NodeDecision(Decision, kw_only=True):
    node: str
    device: str | None
    node_action: Standing


class StandingDecision(NodeDecision, kw_only=True):
    """A device or a whole node has a new standing."""

    action: Standing
    previous: Standing
    level: str | None
    codes: list[str]
    wanted: Standing | UnsetType = UNSET
    actor: str | UnsetType | None = UNSET


class RepairDecision(NodeDecision, kw_only=True):
    """Reset a device, or reboot a node."""

    action: Literal["repair"]
    method: RepairMethod
    level: str | None
    codes: list[str]


class CancelRepairDecision(NodeDecision, kw_only=True):
    """The repair that `decision` ordered is no longer wanted."""

    action: Literal["cancel_repair"]
    method: RepairMethod
    decision: int
    codes: list[str]


class EscalateDecision(NodeDecision, kw_only=True):
    """A target needs a person. It gets no more repairs, and stays out until `release` or `retire`."""

    action: Literal["escalate"]
    level: str | None
    codes: list[str]


class OutageDecision(Decision, kw_only=True):
    """`verify`: check this node, and answer. `overdue`: it is out, and nothing is bringing it back.

    `power_cycle`: cut its power, and switch it on again.

    `node_down` and `node_up` begin and end an outage that only the scheduler knows of. They ask for nothing.
    """

    action: Literal["verify", "overdue", "power_cycle", "node_down", "node_up"]
    node: str
    node_action: Standing
    task: str | None = None  # of `verify`: the node must pass this task too


class SuspicionDecision(Decision, kw_only=True):
    """So many nodes fail their checks, or are silent, that the test or the observer is suspected; or no longer."""

    action: Literal["checks_suspected", "checks_trusted", "silence_suspected", "silence_trusted"]
    nodes: list[str]  # some of them


class IncidentDecision(Decision, kw_only=True):
    """One cause has hit many nodes of a domain; or few enough of them are left for the ordinary rules."""

    action: Literal["incident_opened", "incident_closed"]
    incident: int
    domain: str
    codes: list[str]
    nodes: list[str]
    jobs: list[str]
    suspects: list[str]


class RunTaskDecision(Decision, kw_only=True):
    """Run this task of a campaign, on one node or a pair. Each node answers with a `result`."""

    action: Literal["run_task"]
    campaign: str
    task: str
    nodes: list[str]


class CampaignHaltedDecision(Decision, kw_only=True):
    """A campaign starts no further node, and needs a person."""

    action: Literal["campaign_halted"]
    campaign: str
    nodes: list[str]  # some of those that halted it


class CampaignFinishedDecision(Decision, kw_only=True):
    action: Literal["campaign_finished"]
    campaign: str
    failed: list[str]
    domains: list[str]
    untested: list[str]


class GuardDecision(Decision, kw_only=True):
    """The guard has begun, or ceased, to hold nodes back."""

    action: Literal["guard_tripped", "guard_cleared"]
    cap: int | None
    out: int
    waiting: int


class ResyncDecision(Decision, kw_only=True):
    """Reload the current state."""

    action: Literal["resync"]
    actor: str | None


class JobDetails(TypedDict, total=False):
    """The fields of a `JobDecision` that only some of its actions have."""

    strategy: str
    scope: str
    spares: list[str | None]
    spare_devices: list[list[str] | None]
    unplaced: dict[str, int]
    operations: list[str]
    verdict: str
    untested: list[int]
    hardware: bool


class JobDecision(Decision, kw_only=True):
    """A step of a job's recovery."""

    action: JobAction
    job: str
    recovery: int
    ranks: list[int]
    nodes: list[str]
    level: str | None
    codes: list[str]
    strategy: str | UnsetType = UNSET
    scope: str | UnsetType = UNSET
    spares: list[str | None] | UnsetType = UNSET
    spare_devices: list[list[str] | None] | UnsetType = UNSET
    unplaced: dict[str, int] | UnsetType = UNSET
    operations: list[str] | UnsetType = UNSET
    verdict: str | UnsetType = UNSET
    untested: list[int] | UnsetType = UNSET
    hardware: bool | UnsetType = UNSET  # of `job_failed`: false if no hardware fault was behind it


class GiveBackDecision(Decision, kw_only=True):
    """The scheduler is to delete these pods of a job, so that their controller makes others."""

    action: Literal["give_back"]
    job: str
    pods: list[str]
    nodes: list[str]  # one for each pod


FAMILIES = (
    StandingDecision,
    RepairDecision,
    CancelRepairDecision,
    EscalateDecision,
    OutageDecision,
    SuspicionDecision,
    IncidentDecision,
    RunTaskDecision,
    CampaignHaltedDecision,
    CampaignFinishedDecision,
    GuardDecision,
    ResyncDecision,
    JobDecision,
    GiveBackDecision,
)


def as_json(decision: Decision) -> DecisionJson:
    plain: DecisionJson = msgspec.to_builtins(decision)
    return plain
