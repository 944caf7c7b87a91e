"""The stored state of incidents. Domains, nodes and codes are keys, with their spellings beside them."""

from collections.abc import Iterable

from faultledger.core.fleet.rows import Memory, Row, Stored
from faultledger.model.output import IncidentRecord


class Member(Stored, kw_only=True):
    """A node's part in an onset or a gathering."""

    at: int
    position: int
    jobs: list[str] = []  # that it ran then, by name
    codes: list[str] = []  # in a gathering
    hit_at: int = 0  # the same
    last_at: int = 0  # in an onset: when the code last showed on it


class Onset(Row, kw_only=True):
    """The nodes of one domain on which one code has lately shown, in the order of their `last_at`."""

    kind = "onset"
    nodes: dict[str, Member] = {}


class Gathering(Row, kw_only=True):
    kind = "gathering"
    hits: dict[str, list[str]] = {}  # by domain: the codes
    spread: dict[str, int] = {}  # by code: how many domains it has hit
    nodes: dict[str, Member] = {}  # in the order of their `hit_at`


def code_label(code: str) -> str:
    return f"code {code}"


class IncidentCount(Memory, kw_only=True):
    """On the cluster."""

    owner = "incidents"
    opened: int = 0


class News:
    """The incidents whose opening or closing this step is to announce."""

    def __init__(self) -> None:
        self.incidents: list[Incident] = []


class Incident(Row, kw_only=True):
    kind = "incident"
    number: int
    domain: str
    began_at: int
    opened_at: int
    last_at: int  # when a fault last joined
    causes: list[int] = []
    codes: dict[str, str] = {}
    first_codes: list[str] = []  # those that it opened with
    nodes: dict[str, str] = {}
    faulty: dict[str, bool] = {}  # those that still have the fault
    to_check: dict[str, int] = {}  # those that were more than silent, and when they last joined
    jobs: list[str] = []
    suspects: list[str] = []
    repairing: bool = False
    finding: str | None = None  # of one that a test has found. It has no faulty nodes, and lasts until it is closed.
    is_over: bool = False  # by an operator's order
    closed_at: int | None = None
    seq: int = 0  # the decision that opened it; 0 until that is out
    published: bool = False  # that decision was live

    @property
    def labels_in_index(self) -> Iterable[str]:
        return (self.domain.lower(), *map(code_label, self.first_codes))

    @property
    def node_names(self) -> list[str]:
        return [self.nodes[key] for key in sorted(self.nodes)]

    def record(self) -> IncidentRecord:
        return IncidentRecord(
            incident=self.number,
            domain=self.domain,
            shadow=not self.published,
            began_at=self.began_at,
            opened_at=self.opened_at,
            closed_at=self.closed_at,
            codes=sorted(self.codes.values()),
            nodes=self.node_names,
            jobs=list(self.jobs),
            suspects=self.suspects,
        )
