"""Checks a request's entries one by one, and gives the valid ones their stored form."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from faultledger.api.access import MAY_SEND
from faultledger.api.body import Piece
from faultledger.api.limits import MAX_ENTRY, MIB
from faultledger.core.policy import builtin_defaults
from faultledger.formats.parsing import EntryError, parse_json
from faultledger.model.entries import Entry, Order, PolicyChange, Report, type_of
from faultledger.store.log import Prepared, prepare
from faultledger.store.tokens import Token


class Rejected(Struct, gc=False):
    index: int  # counts the request's entries from 0
    field: str | None
    reason: str


class Batch:
    __slots__ = ("_cluster", "_reports_only", "_token", "entries", "forbidden", "rejected")

    def __init__(self, cluster: str, token: Token, reports_only: bool = False) -> None:
        self._cluster = cluster
        self._token = token
        self._reports_only = reports_only
        self.entries: list[Prepared] = []
        self.rejected: list[Rejected] = []
        self.forbidden = False  # an entry was rejected for the token's role

    def __len__(self) -> int:
        return len(self.entries) + len(self.rejected)

    def add_json(self, pieces: Iterable[Piece]) -> None:
        cluster, keep = self._cluster, self.entries.append
        for piece in pieces:
            if len(piece) > MAX_ENTRY:
                self.reject(None, f"the entry is over {MAX_ENTRY // MIB} MiB")
                continue
            try:
                entry = parse_json(piece)
            except EntryError as error:
                self.reject(error.field, error.reason)
                continue
            # Every role that may append may send a report, so a plain one needs no more checks.
            if type(entry) is Report and entry.at is None and entry.position is None:
                keep(prepare(cluster, entry))
            else:
                self.add(entry)

    def add(self, entry: Entry) -> None:
        if type(entry) not in MAY_SEND[self._token.role]:
            self.forbidden = True
            self.reject("type", f"the role {self._token.role} may not send '{type_of(entry)}' entries")
        elif self._reports_only and not isinstance(entry, Report):
            self.reject("type", f"/reports takes only reports: send '{type_of(entry)}' entries to /entries")
        elif isinstance(entry, Order) and not (entry.reason and entry.reason.strip()):
            self.reject("reason", "is required: an order has to say why it is given")
        else:
            self.entries.append(prepare(self._cluster, self._as_logged(entry)))

    def reject(self, field: str | None, reason: str) -> None:
        self.rejected.append(Rejected(len(self), field and _encodable(field), _encodable(reason)))

    def indexes(self) -> list[int]:
        """Where each of `entries` stood in the request."""
        rejected = {rejection.index for rejection in self.rejected}
        return [index for index in range(len(self)) if index not in rejected]

    def _as_logged(self, entry: Entry) -> Entry:
        if isinstance(entry, Order):
            entry = replace(entry, actor=self._token.name)
        elif isinstance(entry, PolicyChange):
            entry = replace(entry, actor=self._token.name, defaults=builtin_defaults())
        elif isinstance(entry, Report) and entry.time is None:
            entry = replace(entry, time=entry.at)
        return replace(entry, at=None, position=None)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
