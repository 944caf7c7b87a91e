"""What `apply` needs of a scheduler. The marks that it leaves on nodes are its only memory."""

from collections.abc import Collection, Sequence
from typing import Protocol

from msgspec import Struct

from faultledger.errors import UserError


class SchedulerError(UserError):
    """The scheduler cannot be read now. It may come back."""


class Node(Struct, frozen=True, kw_only=True):
    name: str
    ours: str | None = None  # the label of our own drain or cordon
    theirs: str | None = None  # someone else's, in words
    stale: bool = False  # our label outlived our cordon, and is to be removed
    down: bool = False


class Change(Struct, frozen=True):
    node: Node
    label: str | None  # None takes our mark away


class Failure(Struct, frozen=True):
    reason: str
    raced: bool = False  # the node changed after it was read, so it was left alone


RACED = Failure("the node changed while it was being updated", raced=True)


class Scheduler(Protocol):
    name: str
    taken_out: str  # as in "drained"
    put_back: str

    def label(self, action: str, reason: str) -> str:
        """What people will read on the node, exactly as `read` will give it back."""

    def read(self, names: Collection[str] | None = None) -> dict[str, Node]:
        """At least those of `names` that exist; with None, every node."""

    def write(self, changes: Sequence[Change]) -> dict[str, Failure]:
        """Makes what changes it can, and returns the others by node name."""
