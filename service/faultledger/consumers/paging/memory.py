"""All that the pager remembers. Times are the wall clock's seconds, since they must outlive the process."""

from typing import Literal

from msgspec import Struct

Kind = Literal["incident", "guard", "problem", "escalate", "overdue", "job"]
KINDS: tuple[Kind, ...] = ("incident", "guard", "problem", "escalate", "overdue", "job")  # the gravest first


class Facts(Struct, kw_only=True, omit_defaults=True):
    kind: Kind
    cause: str
    subject: str = ""  # a domain, a device or a job
    incident: int = 0
    codes: list[str] = []
    nodes: list[str] = []
    jobs: list[str] = []
    suspects: list[str] = []
    advice: str = ""  # in place of its kind's


class Concern(Struct, kw_only=True, omit_defaults=True):
    """One thing that needs a person."""

    facts: Facts
    seq: int  # a view from before this decision says nothing of it
    since: float
    changed_at: float
    ended_at: float | None = None
    outcome: str = ""
    alert: int | None = None  # once it has been told
    came_with: list[str] = []  # the incidents that were told in the same message


class Alert(Struct, kw_only=True):
    """What one message opened, for the targets that keep track. It is closed when all its concerns have ended."""

    id: int
    cluster: str
    kind: Kind
    since: float
    title: str
    body: str
    link: str

    @property
    def severity(self) -> str:
        return "critical" if self.kind in ("incident", "guard", "problem") else "warning"


class Message(Struct, kw_only=True):
    at: float
    title: str
    body: str
    opens: Alert | None = None
    closes: list[Alert] = []


class Memory(Struct, kw_only=True):
    cluster: str
    seq: int | None = None  # the last decision read
    shadow: bool = False  # as last seen
    concerns: dict[str, Concern] = {}
    burst_began: float | None = None
    alerts: dict[int, Alert] = {}  # those that are open
    last_alert: int = 0
    outboxes: dict[str, list[Message]]  # by a digest of the target's URL
