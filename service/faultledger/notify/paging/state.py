"""All that the pager remembers. Times are the wall clock's seconds, since they must outlive the process."""

from typing import Literal

from msgspec import Struct, field

Kind = Literal["incident", "guard", "problem", "campaign", "escalate", "overdue", "job"]
KINDS: tuple[Kind, ...] = ("incident", "guard", "problem", "campaign", "escalate", "overdue", "job")  # worst first
FLEET_SILENT = "fleet-silent"  # a kind of problem that the pager finds in the fleet's figures


def problem_key(kind: str) -> str:
    return f"problem {kind}"


class Facts(Struct, kw_only=True, omit_defaults=True):
    kind: Kind
    cause: str
    subject: str = ""  # a domain, a device, a job or a campaign
    incident: int = 0
    codes: list[str] = []
    nodes: list[str] = []
    jobs: list[str] = []
    suspects: list[str] = []
    advice: str = ""  # in place of its kind's
    heading: str = ""  # likewise
    problem: str = ""  # which kind of problem it is
    rule: str = ""  # that made the decision
    explained_by: str = ""  # the kind of problem that the service puts it down to


class Condition(Struct, kw_only=True, omit_defaults=True):
    """One thing that needs a person."""

    facts: Facts
    seq: int  # a view from before this decision says nothing of it
    since: float
    changed_at: float
    ended_at: float | None = None
    outcome: str = ""
    alert: int | None = None  # once it has been paged
    came_with: list[str] = []  # the incidents and problems on whose page it is, and before which it is not resolved
    is_explained: bool = False  # by another condition, whose page stands for it
    unexplained_at: float | None = None  # when that ceased


class Alert(Struct, kw_only=True):
    """What one message opened, for the targets that keep track. It is closed when all its conditions have ended."""

    id: int
    cluster: str
    kind: Kind
    since: float
    title: str
    body: str
    link: str
    keyed: bool = False  # alerting services know it by its id. In release 0.2.0, only PagerDuty did

    @property
    def severity(self) -> str:
        return "critical" if self.kind in ("incident", "guard", "problem") else "warning"


class Message(Struct, kw_only=True):
    at: float
    title: str
    body: str
    opens: Alert | None = None
    closes: list[Alert] = []
    # In an outbox, as digests: the recipients that have it, and those that are known to lack it.
    reached: set[str] = set()
    owed: set[str] = set()


class PagerState(Struct, kw_only=True):
    cluster: str
    seq: int | None = None  # the last decision read
    shadow: bool = False  # as last seen
    conditions: dict[str, Condition] = field(default_factory=dict, name="concerns")
    burst_began: float | None = None
    alerts: dict[int, Alert] = {}  # those that are open
    last_alert: int = 0
    outboxes: dict[str, list[Message]]  # by a digest of the target's URL
