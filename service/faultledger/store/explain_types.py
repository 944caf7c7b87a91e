"""What `explain` answers."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from faultledger.model.output import Decision, Step
from faultledger.model.view_types import CountView, HoldView, QuarantineView


class Event(Struct, kw_only=True):
    time: datetime
    kind: str  # decision, opened, closed, or the kind of a note
    text: str
    device: str | None = None
    code: str | None = None
    position: int | None = None
    seq: int | None = None
    action: str | None = None


class Fault(Struct, kw_only=True):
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


class PolicyInForce(Struct, kw_only=True):
    version: int | None
    position: int | None
    at: datetime | None
    actor: str | None
    reason: str | None
    settings: dict[str, Any]  # the parts that bear on the decision


class Why(Struct, kw_only=True):
    decision: Decision
    by_timer: bool
    entries: list[dict[str, Any]]
    archived: list[int]  # causes that are no longer in the database
    policy: PolicyInForce | None
    faults: list[Fault]
    notes: list[Event]


class NodeExplanation(Struct, kw_only=True):
    node: str
    at: datetime | None
    node_action: str
    standings: list[Why]
    faults: list[Fault]
    # These three come from the current state, and are empty for a past time.
    counts: list[CountView]
    quarantines: list[QuarantineView]
    holds: list[HoldView]
    timeline: list[Event]  # newest first
    more: bool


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


class Recoveries(Struct):
    items: list[PastRecovery]
