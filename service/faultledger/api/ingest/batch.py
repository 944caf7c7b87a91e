"""Checks a request's entries one by one, and gives the valid ones their stored form."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from faultledger.api.auth import scope
from faultledger.api.auth.access import FOR_JOB, binding, gives_orders, may_send
from faultledger.api.contract.limits import MAX_ENTRY, MIB
from faultledger.api.ingest.body import Piece
from faultledger.core.filters.job_filter import LONGEST_FILTER
from faultledger.core.fleet.state import State
from faultledger.core.inventory.limits import Refusal
from faultledger.core.policy import builtin_defaults
from faultledger.formats.parsing import EntryError, parse_json, parse_usual_reports
from faultledger.model.answers import Rejected, Token
from faultledger.model.entries import Entry, Inventory, JobEnded, JobPlaced, Order, PolicyChange, Report, type_of
from faultledger.model.names import name_key
from faultledger.model.times import span
from faultledger.store.ledger.log import Prepared, Unfolded, prepare

_AT_ONCE = 250  # entries that are parsed together


class Batch:
    __slots__ = (
        "_cluster",
        "_gives_orders",
        "_ids",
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
        self._gives_orders = gives_orders(token)
        # By its bounds and not by its name, so that a node's next token still has its retries taken for duplicates.
        self._ids = f"\0{name_key(token.node or '')}\0{name_key(token.job or '')}\0" if token.is_bound else ""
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
        elif token.is_bound and isinstance(entry, JobPlaced) and _filters(entry):
            self.forbidden = True
            self.reject(
                "filters", f"the {binding(token)}, and may set none: only a scheduler or an operator hides faults"
            )
        elif self._reports_only and not isinstance(entry, Report):
            self.reject("type", f"/reports takes only reports: send '{type_of(entry)}' entries to /entries")
        elif isinstance(entry, Order) and not (entry.reason and entry.reason.strip()):
            self.reject("reason", "is required: an order has to say why it is given")
        elif isinstance(entry, JobPlaced) and any(span(seconds) > LONGEST_FILTER for seconds in _filters(entry)):
            self.reject("filters", "a job's filter lasts at most a day: for longer, an operator can give a silence")
        else:
            if self._names_another_node(entry) or self._is_limited(entry):
                self.unsettled[len(self)] = entry
            self.others.append(entry)
            sent = self._as_sent(entry)
            self.entries.append(prepare(self._cluster, self._within_role(sent), token.name, sent, self._ids))

    def settle(self, state: State, unfolded: Unfolded, has_job_ended: bool) -> None:
        """Rejects the entries that the state shows to be beyond the token."""
        refused = {
            index: refusal
            for index, entry in self.unsettled.items()
            if (refusal := self._judge(state, entry, unfolded, has_job_ended))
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

    def _is_limited(self, entry: Entry) -> bool:
        """Whether the state decides if this token may send it."""
        if isinstance(entry, Inventory):
            return not self._gives_orders or entry.observed is True
        return isinstance(entry, JobPlaced) and self._token.is_bound

    def _judge(self, state: State, entry: Entry, unfolded: Unfolded, has_job_ended: bool) -> Refusal | None:
        token = self._token
        if isinstance(entry, JobPlaced):
            return scope.judge_placement(state, entry, unfolded, has_job_ended)
        if token.node and not scope.is_own_node(state, token, node := _field(entry, "node")):
            return Refusal("node", f"the {scope.beyond(token, node)}")
        return scope.judge_inventory(state, token, entry, unfolded) if isinstance(entry, Inventory) else None

    def reject(self, field: str | None, reason: str) -> None:
        self.rejected.append(Rejected(len(self), field and _encodable(field), _encodable(reason)))

    def indexes(self) -> list[int]:
        """Where each of `entries` stood in the request."""
        rejected = {rejection.index for rejection in self.rejected}
        return [index for index in range(len(self)) if index not in rejected]

    def _as_sent(self, entry: Entry) -> Entry:
        if isinstance(entry, Order):
            entry = replace(entry, actor=self._token.name)
        elif isinstance(entry, PolicyChange):
            entry = replace(entry, actor=self._token.name, defaults=builtin_defaults(), upgrade=False)
        elif isinstance(entry, Report) and entry.time is None:
            entry = replace(entry, time=entry.at)
        elif isinstance(entry, JobPlaced | JobEnded):
            entry = replace(entry, by_owner=False)
        return replace(entry, at=None, position=None, sent_by=None)

    def _within_role(self, entry: Entry) -> Entry:
        """The fold does not know who sent an entry, so the entry has to say what its sender may do."""
        token = self._token
        if isinstance(entry, Inventory) and not self._gives_orders:
            return replace(entry, observed=True)
        if isinstance(entry, Inventory) and entry.observed is None and not entry.checks:
            return replace(entry, observed=False)
        if isinstance(entry, JobPlaced) and token.is_bound:
            return replace(entry, by_owner=True, user=scope.user_of(token))
        if isinstance(entry, JobEnded) and token.is_bound:
            return replace(entry, by_owner=True)
        return entry


def _filters(entry: JobPlaced) -> list[float]:
    return [*entry.filters.codes.values(), *entry.filters.levels.values()] if entry.filters else []


def _field(entry: Entry, name: str) -> str:
    return str(getattr(entry, name))


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
