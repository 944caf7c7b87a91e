"""The answer of `POST /orders/preview`."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from faultledger.model.decisions import DecisionJson
from faultledger.model.view_types import HoldView


class UnknownName(Struct):
    name: str
    similar: str | None
    kind: str  # node, device, domain (a rack is one), code, or name: of a hold, a silence or a window


class JobReached(Struct):
    job: str
    user: str | None
    interrupted: bool


class Overruled(Struct):
    """An open fault that the order would close, or a quarantine that it would lift."""

    node: str
    device: str | None
    code: str | None
    text: str


class Uncovered(Overruled):
    """A hidden fault that the order would let take effect."""

    standing: str  # what its level calls for; the decisions say what comes of that


class OrderPreview(Struct, kw_only=True):
    entries: list[dict[str, Any]]  # to be sent as they are
    names: list[str]  # the host lists, expanded
    devices: list[str]
    nodes: list[str]  # the known ones that it reaches
    unlisted: list[str]  # those of `names` that the inventory lacks, if there is one
    unknown: list[UnknownName]
    start: datetime | None
    end: datetime | None
    starts_in_past: bool = False  # it takes effect only when it is logged, and so lasts less than its `for`
    holds: list[HoldView]  # some of those that the targets have
    replaced: list[HoldView]  # of a hold: those of the same name, whose place it would take
    free_name: str | None  # a name that would replace none, even among the entries that are `behind`

    decisions: list[DecisionJson]  # the first ones
    decisions_count: int
    decisions_by_action: dict[str, int]
    ignored: list[str]  # some of the reasons why an entry or a field would have no effect
    ignored_count: int
    jobs: list[JobReached]
    overruled: list[Overruled]  # some of them
    overruled_count: int
    uncovered: list[Uncovered]  # the worst of them
    uncovered_count: int
    checked: list[str]  # of a release or a retirement: the nodes that must then pass a check
    unchecked: list[str]  # and those that are out, and get none
    still_escalated: list[str] = []  # and those that need a person afterwards too, as for another of their targets
    removed: list[str] = []  # of a retirement: the nodes that it removes whole

    # Unless both are 0, the dry run was not whole.
    behind: int  # logged entries that it left out
    untried: int  # the last of `entries`, for which it had no time
