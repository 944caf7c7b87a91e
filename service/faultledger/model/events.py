"""Events: what the fold records of a node or a job, where no decision and no other record says it.

To add one, subclass `EventData` and call `ctx.event`; one that needs only words takes `ctx.note`. Either then shows in
the node's timeline and evidence, or in the job's recoveries. Stored events are never converted, so a field that is
added later needs a default.
"""

from typing import Any, ClassVar

from msgspec import Struct

from faultledger.model.entries import Device, JobDiagnosis

EVERY_NODE = ""  # the `node_key` of an event that is about all of them


class EventRecord(Struct, kw_only=True, gc=False, omit_defaults=True):
    """Never changed; keyed by `number`, which is negative for those that an upgrade filled in."""

    number: int
    at: int
    position: int  # the entry that it is about
    kind: str
    text: str
    node_key: str | None = None
    device: str | None = None
    code: str | None = None
    job: str | None = None
    data: Any = None  # the `EventData` of its kind, if that has one


class EventData(Struct, gc=False, omit_defaults=True):
    """`verify` compares it, so our own wording belongs in the event's text."""

    kind: ClassVar[str]


class OrderGiven(EventData):
    kind = "order"
    type: str  # the entry's
    by: str | None = None
    reason: str | None = None  # only of an order that names one node


class AnswerReceived(EventData):
    """A claim, or the result of a repair or a check, whether or not a task awaited it."""

    kind = "answer"
    type: str
    ok: bool | None = None
    source: str | None = None
    message: str | None = None
    values: dict[str, float] = {}


class LevelChanged(EventData):
    """At the position of the fault. The levels are its worst."""

    kind = "level"
    before: str
    after: str
    message: str | None = None  # the fault's, from then on


class InventoryChanged(EventData):
    """What the inventory has of the node from then on."""

    kind = "listed"
    node: str
    aliases: list[str] = []
    devices: list[Device] = []
    driver: str | None = None


class AliasDeclared(EventData):
    """Filed under the alias."""

    kind = "alias"
    of: str  # the node's key


class CauseChanged(EventData):
    """An outage's hours go to this cause from then on."""

    kind = "cause"
    outage: int  # its `started_seq`
    cause: str
    planned: bool = False


class Diagnosed(EventData):
    """Of a job. The event's text is the runner's."""

    kind = "diagnosis"
    symptom: str
    diagnosis: JobDiagnosis
    culprit: str | None = None
    is_fault: bool = False


# The kinds that are read for a table of their own, and that a timeline leaves out.
TABULATED = (InventoryChanged.kind, AliasDeclared.kind, CauseChanged.kind, Diagnosed.kind)
# The kinds that tell of a job's naming a node. The review counts them, from an index that lists them too.
NAMINGS = ("named", "accused", "proved", "unproved", "cleared")
