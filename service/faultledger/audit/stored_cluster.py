"""What Postgres holds of a cluster, as `verify`, `export` and backtests read it."""

import msgspec

from faultledger.audit.verify import lost_decision
from faultledger.core.engine import ENGINE_VERSION
from faultledger.errors import UserError
from faultledger.model.decisions import DecisionJson
from faultledger.model.entries import Checkpoint, Entry, decode_entry
from faultledger.model.events import EventRecord
from faultledger.store.connection.database import Connection
from faultledger.store.fold.decisions import (
    count_decisions,
    decisions_from,
    first_altered_decision,
    first_gap_in_decisions,
)
from faultledger.store.fold.state import snapshot as stored_state
from faultledger.store.history.events import events_after
from faultledger.store.history.results import PAGE, Extent, Folded, Unreadable
from faultledger.store.ledger import seals, snapshots
from faultledger.store.ledger.archives import last_archived, read_extent
from faultledger.store.ledger.log import count_missing_entries, first_altered_entry, read_log
from faultledger.store.ledger.timeline import NO_BOUND


class StoredCluster:
    """Every read is a short statement: a long transaction would keep Postgres from pruning the hot counter rows."""

    def __init__(self, connection: Connection, cluster: str) -> None:
        self.connection = connection
        self.cluster = cluster

    def extent(self) -> Extent:
        return read_extent(self.connection, self.cluster)

    def folded(self, after: int = 0) -> Folded:
        """`after` is the position of a snapshot. What lies before it is then not checked."""
        start = after or last_archived(self.connection, self.cluster)
        position, engine, fired_ahead, seq, last_event, state = stored_state(self.connection, self.cluster)
        return Folded(
            position=position,
            engine=engine,
            fired_ahead=fired_ahead,
            seq=seq,
            state=state,
            last_event=last_event,
            altered_entry=first_altered_entry(self.connection, self.cluster, after, position),
            altered_decision=first_altered_decision(self.connection, self.cluster, after, seq),
            altered_snapshot=start if snapshots.is_altered(self.connection, self.cluster, start) else None,
            decisions=count_decisions(self.connection, self.cluster, after, seq) if after else 0,
            missing_entries=0 if after else count_missing_entries(self.connection, self.cluster, position),
            missing_decision=self._first_missing_decision(seq, state) if engine < ENGINE_VERSION else None,
            sealed=seals.last_sealed(self.connection, self.cluster),
            undigested=seals.last_undigested(self.connection, self.cluster),
            broken_seals=[] if after else seals.broken_seals(self.connection, self.cluster),
        )

    def snapshot(self, position: int) -> Checkpoint | None:
        return snapshots.read(self.connection, self.cluster, position)

    def _first_missing_decision(self, last_stored: int, state: list[tuple[str, str, str]]) -> int | None:
        """Until the seal, neither a fold nor a digest would miss it."""
        issued = next((msgspec.json.decode(value).get("seq", 0) for kind, _, value in state if kind == "meta"), 0)
        gap = first_gap_in_decisions(self.connection, self.cluster)
        return gap or (last_stored + 1 if last_stored < issued else None)

    def complete_seal(self) -> None:
        """For a command that is about to store state, which it can only do in this version's format."""
        if seals.needs_seal(self.connection, self.cluster):
            *_, seq, _, state = stored_state(self.connection, self.cluster)
            if missing := self._first_missing_decision(seq, state):
                raise UserError(f"{self.cluster} was not sealed: {lost_decision(missing)}")
            seals.seal(self.connection, self.cluster)
        seals.finish_digests(self.connection, self.cluster)

    def entries(self, after: int) -> list[tuple[int, int, Entry]]:
        page = []
        for row in read_log(self.connection, self.cluster, after, PAGE, senders=True):
            try:
                page.append((row.position, row.at, decode_entry(row.text)))
            except msgspec.DecodeError as error:
                if page:
                    break
                raise Unreadable(f"entry {row.position} cannot be read: {error}") from None
        return page

    def events(self, after: int) -> list[EventRecord]:
        return events_after(self.connection, self.cluster, after, PAGE)

    def decisions(self, after: int) -> list[DecisionJson]:
        page = []
        for seq, text in decisions_from(self.connection, self.cluster, None, after + 1, NO_BOUND, PAGE):
            try:
                page.append(msgspec.json.decode(text, type=dict) | {"seq": seq})
            except msgspec.DecodeError as error:
                if page:
                    break
                raise Unreadable(f"decision {seq} cannot be read: {error}") from None
        return page
