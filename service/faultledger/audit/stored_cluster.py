"""What Postgres holds of a cluster, as `verify`, `export` and backtests read it."""

import msgspec

from faultledger.model.decisions import DecisionJson
from faultledger.model.entries import Entry, decode_entry
from faultledger.store.archives import read_extent
from faultledger.store.database import Connection
from faultledger.store.decisions import decisions_from, first_altered_decision
from faultledger.store.log import first_altered_entry, read_log
from faultledger.store.results import PAGE, Extent, Folded, Unreadable
from faultledger.store.state import snapshot
from faultledger.store.timeline import NO_BOUND


class StoredCluster:
    """Every read is a short statement: a long transaction would keep Postgres from pruning the hot counter rows."""

    def __init__(self, connection: Connection, cluster: str) -> None:
        self.connection = connection
        self.cluster = cluster

    def extent(self) -> Extent:
        return read_extent(self.connection, self.cluster)

    def folded(self) -> Folded:
        position, seq, state = snapshot(self.connection, self.cluster)
        return Folded(
            position=position,
            seq=seq,
            state=state,
            altered_entry=first_altered_entry(self.connection, self.cluster, position),
            altered_decision=first_altered_decision(self.connection, self.cluster, seq),
        )

    def entries(self, after: int) -> list[tuple[int, int, Entry]]:
        page = []
        for position, at, text in read_log(self.connection, self.cluster, after, PAGE):
            try:
                page.append((position, at, decode_entry(text)))
            except msgspec.DecodeError as error:
                if page:
                    break
                raise Unreadable(f"entry {position} cannot be read: {error}") from None
        return page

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
