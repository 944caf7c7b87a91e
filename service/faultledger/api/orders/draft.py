"""An order as an operator words it: its entry, with lists in place of `node` and `device`."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from faultledger.model.entries import ENTRY_TYPES, BaseEntry, Order

ORDER_TYPES = {tag: kind for tag, kind in ENTRY_TYPES.items() if issubclass(kind, Order)}


class OrderWords(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The fields that the expansion reads."""

    type: Annotated[str, Meta(extra_json_schema={"enum": list(ORDER_TYPES)})]
    nodes: list[str] = []  # host lists, or for a silence patterns
    devices: list[str] = []  # lists too, or for a silence patterns
    names: list[str] = []  # of an unsilence: names of silences, or host lists of silenced nodes
    code: str | None = None  # a silence's pattern
    rack: str | None = None
    domain: str | None = None
    name: str | None = None
    duration: str | float | None = field(default=None, name="for")
    start: str | None = field(default=None, name="from")


_TAKEN = {*OrderWords.__struct_encode_fields__, *BaseEntry.__struct_encode_fields__, "node", "device", "actor"}
_OTHERS = sorted({name for kind in ORDER_TYPES.values() for name in kind.__struct_encode_fields__} - _TAKEN)

# With every other field that any order has. The entry's own parser checks those.
OrderDraft: type[OrderWords] = msgspec.defstruct(  # type: ignore[assignment]
    "OrderDraft", [(name, Any, None) for name in _OTHERS], bases=(OrderWords,), kw_only=True, module=__name__
)
