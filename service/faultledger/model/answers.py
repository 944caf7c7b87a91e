"""Answers of the REST API that are more than a view of the state."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from faultledger.model.decisions import DecisionJson
from faultledger.model.view_types import ClusterProblem, FleetView

T = TypeVar("T")
Role = Literal["reporter", "reader", "scheduler", "operator", "admin", "enroller"]
ENROLLER_PREFIX = "fle_"  # by which an agent tells an enrolment secret from a token of its own


class Listing(Struct, Generic[T]):
    """`seq` is the last decision that this state includes: follow the decisions from there."""

    items: list[T]
    seq: int


class FoldStatus(Struct, kw_only=True):
    cluster: str
    position: int
    folded: int
    decided: int
    published: int
    lag_seconds: float  # the age of the oldest entry that is not yet both folded and published
    problems: list[ClusterProblem]
    workers: int
    imported: bool
    stalled: bool
    clock_skew_seconds: float  # log time less the database's clock

    def has_folded(self, position: int) -> bool:
        return self.folded >= min(position, self.position)  # a restore shortens the log


class ClusterStatus(FoldStatus, kw_only=True):
    problem: str | None  # the details of `problems`, in one text
    fleet: FleetView | None
    refused_agents: int = 0  # nodes whose heartbeats come with a token that has expired or was revoked


SetupKind = Literal[
    "network",
    "apply",
    "inventory",
    "agents",
    "shared-token",
    "page",
    "guard",
    "shadow",
    "reboot",
    "load-test",
    "backup",
]


class DoctorFinding(Struct):
    kind: str  # a `SetupKind`, or that of one of the status's problems
    state: Literal["ok", "missing", "unsafe", "broken"]
    detail: str
    next: str | None = None  # a command to type, unless it is `ok`. Words in capitals are yours to fill in


class DoctorView(Struct):
    cluster: str
    findings: list[DoctorFinding]


class Rejected(Struct, gc=False):
    index: int  # counts the request's entries from 0
    field: str | None
    reason: str

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}" if self.field else self.reason


class Cluster(Struct):
    name: str
    imported: bool  # history: it takes no entries, and its decisions are never published


class ClusterList(Struct):
    items: list[Cluster]


class Logged(Struct):
    position: int


class PolicyTrial(Struct):
    decisions: list[DecisionJson]
    dropped: list[str]  # the keys of the last policy that this one lacks
    behind: int = 0  # logged entries that the dry run left out


class Token(Struct, frozen=True):
    name: str
    role: Role
    cluster: str | None  # null: every cluster
    created_at: datetime
    node: str | None = None  # the one node that it speaks for
    job: str | None = None
    expires: datetime | None = None
    made_by: str | None = None  # the name of the token that made it; null for one that was made on the database

    @property
    def is_bound(self) -> bool:
        return self.node is not None or self.job is not None


class NewToken(Token, frozen=True, kw_only=True):
    """The only answer that ever holds the secret."""

    token: str


class TokenList(Struct):
    items: list[Token]
