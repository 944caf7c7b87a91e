"""Checks a request's entries one by one, and gives the valid ones their stored form."""

from collections.abc import Iterator, Sequence, Set

from msgspec import Struct
from msgspec.structs import replace

from faultledger.api import scope
from faultledger.api.access import FOR_JOB, binding, may_send
from faultledger.api.body import Piece
from faultledger.api.limits import MAX_ENTRY, MIB
from faultledger.core.policy import builtin_defaults
from faultledger.core.state import State
from faultledger.formats.parsing import EntryError, parse_json, parse_usual_reports
from faultledger.model.entries import Entry, Hold, Inventory, Order, PolicyChange, Report, type_of
from faultledger.store.log import Prepared, prepare
from faultledger.store.tokens import Token

_AT_ONCE = 250  # entries that are parsed together


class Rejected(Struct, gc=False):
    index: int  # counts the request's entries from 0
    field: str | None
    reason: str


class Batch:
    __slots__ = (
        "_cluster",
        "_may_send",
        "_reports_only",
        "_token",
        "entries",
        "forbidden",
        "others",
        "rejected",
        "unsettled",
    )

    def __init__(self, cluster: str, token: Token, reports_only: bool = False) -> None:
        self._cluster = cluster
        self._token = token
        self._reports_only = reports_only
        self._may_send = may_send(token)
        self.entries: list[Prepared] = []
        self.others: list[Entry] = []  # those of `entries` that are more than a plain report
        self.rejected: list[Rejected] = []
        self.forbidden = False  # an entry was rejected for the token's role or bounds
        self.unsettled: dict[int, Entry] = {}  # by index: those of `entries` that `settle` has yet to judge

    def __len__(self) -> int:
        return len(self.entries) + len(self.rejected)

    def add_json(self, pieces: Sequence[Piece]) -> None:
        cluster, keep, sender, is_bound = self._cluster, self.entries.append, self._token.name, self._token.is_bound
        for entry in self._parsed(pieces):
            # Every role that may append may send a report, so a plain one needs no more checks.
            if type(entry) is Report and not (is_bound or entry.at or entry.position or entry.sent_by):
                keep(prepare(cluster, entry, sender))
            else:
                self.add(entry)

    def _parsed(self, pieces: Sequence[Piece]) -> Iterator[Entry]:
        """Rejects the others, each in its turn."""
        for start in range(0, len(pieces), _AT_ONCE):
            some = pieces[start : start + _AT_ONCE]
            if len(some) > 1 and sum(map(len, some)) <= MAX_ENTRY and (reports := parse_usual_reports(some)):
                yield from reports
                continue
            for piece in some:
                if len(piece) > MAX_ENTRY:
                    self.reject(None, f"the entry is over {MAX_ENTRY // MIB} MiB")
                    continue
                try:
                    yield parse_json(piece)
                except EntryError as error:
                    self.reject(error.field, error.reason)

    def add(self, entry: Entry) -> None:
        token = self._token
        if type(entry) not in self._may_send:
            self.forbidden = True
            who = f"the {binding(token)}, and" if token.is_bound else f"the role {token.role}"
            self.reject("type", f"{who} may not send '{type_of(entry)}' entries")
        elif (
            token.is_bound and type(entry) in FOR_JOB and not scope.is_own_name(token.job, job := _field(entry, "job"))
        ):
            self.forbidden = True
            self.reject("job", f"the {scope.beyond(token, job)}")
        elif self._reports_only and not isinstance(entry, Report):
            self.reject("type", f"/reports takes only reports: send '{type_of(entry)}' entries to /entries")
        elif isinstance(entry, Order) and not (entry.reason and entry.reason.strip()):
            self.reject("reason", "is required: an order has to say why it is given")
        else:
            if self._names_another_node(entry) or self._needs_aliases_judged(entry):
                self.unsettled[len(self)] = entry
            self.others.append(entry)
            self.entries.append(prepare(self._cluster, self._as_logged(entry), token.name))

    def settle(self, state: State, newly_held: Set[str]) -> None:
        """Rejects the entries that the state shows to be beyond the token."""
        refused = {
            index: refusal
            for index, entry in self.unsettled.items()
            if (refusal := self._judge(state, entry, newly_held))
        }
        self.unsettled = {}
        if refused:
            self.forbidden = True
            self.entries = [
                entry for index, entry in zip(self.indexes(), self.entries, strict=True) if index not in refused
            ]
            self.rejected += [Rejected(index, field, _encodable(reason)) for index, (field, reason) in refused.items()]
            self.rejected.sort(key=lambda rejection: rejection.index)

    def _names_another_node(self, entry: Entry) -> bool:
        """It may still be an alias."""
        node = self._token.node
        return node is not None and type(entry) not in FOR_JOB and not scope.is_own_name(node, _field(entry, "node"))

    def _needs_aliases_judged(self, entry: Entry) -> bool:
        return isinstance(entry, Inventory) and Hold not in self._may_send and scope.gives_aliases(entry)

    def _judge(self, state: State, entry: Entry, newly_held: Set[str]) -> scope.Refusal | None:
        token, node = self._token, _field(entry, "node")
        if token.node and not scope.is_own_node(state, token, node):
            return scope.Refusal("node", f"the {scope.beyond(token, node)}")
        return scope.judge_aliases(state, token, entry, newly_held) if isinstance(entry, Inventory) else None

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
            entry = replace(entry, actor=self._token.name, defaults=builtin_defaults(), upgrade=False)
        elif isinstance(entry, Report) and entry.time is None:
            entry = replace(entry, time=entry.at)
        return replace(entry, at=None, position=None, sent_by=None)


def _field(entry: Entry, name: str) -> str:
    return str(getattr(entry, name))


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
