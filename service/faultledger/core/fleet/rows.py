"""What the state is made of: small keyed rows. A field with a default may be added freely. Any other change needs a
conversion in `upgrades`.

`node`, `device` and `code` are lower-case keys, and `name` is a spelling. Standings are indexes into STANDINGS.
"""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import msgspec
from msgspec import Struct

MAX_CAUSES = 16


def first_and_latest(positions: Iterable[int]) -> list[int]:
    ordered = sorted(set(positions))
    del ordered[1 : 1 - MAX_CAUSES]
    return ordered


class Stored(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A row, or a part of one."""


class Holder(Stored, kw_only=True):
    """A row, an episode or a target: what a feature or a filter can remember something about."""

    memory: dict[str, Any] = {}  # by owner; see Memory


class Memory(Stored, kw_only=True):
    """What a feature or filter keeps on a row, an episode or a target. Every field has a default.

    Only a filter's lasts on an episode: a new policy drops those of all but the filters that apply to its code.
    """

    owner: ClassVar[str]  # the feature's or the filter's name

    @classmethod
    def of(cls, holder: Holder) -> Self | None:
        found: Any = holder.memory.get(cls.owner)
        if type(found) is dict:
            # Rows are loaded with no knowledge of the features, so a memory gets its type when it is first read.
            found = holder.memory[cls.owner] = msgspec.convert(found, cls)
        return found  # type: ignore[no-any-return]

    @classmethod
    def on(cls, holder: Holder) -> Self:
        """As `of`, but makes one if there is none."""
        return cls.of(holder) or holder.memory.setdefault(cls.owner, cls())

    @classmethod
    def take(cls, holder: Holder) -> Self | None:
        """As `of`, and the holder forgets it."""
        found = cls.of(holder)
        holder.memory.pop(cls.owner, None)
        return found


class Row(Holder, kw_only=True):
    kind: ClassVar[str]
    key: str
    timers: dict[str, dict[str, tuple[int, int]]] = {}  # only for `timers`: kind, about, (due, order of setting)
    expires: int | None = None  # give it to a new row, or see `State.keep_until`

    def after_expiry(self) -> Self | None:
        """What takes its place then, if anything."""
        return None

    @property
    def labels_in_index(self) -> Iterable[str]:
        """What `State.labelled` finds it by. To change them, `put` a new row."""
        return ()


class Meta(Row, kw_only=True):
    kind = "meta"
    cluster: str
    engine: int  # the version whose format the rows have
    position: int = 0
    clock: int = 0
    seq: int = 0
    order: int = 0  # a counter, to break ties in the order in which things happened
    notes: int = 0  # the last event's number
    stalled: bool = False
    fired_ahead: tuple[int, int] | None = None  # (position, how many timers have fired since that entry)


class PolicyRow(Row, kw_only=True):
    kind = "policy"
    version: int
    user: dict[str, Any]
    defaults: dict[str, Any]
