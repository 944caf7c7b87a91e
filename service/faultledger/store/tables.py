"""The schema `ledger`, as declared. It is private: operators read the views in `audit`.

JSON that must come back byte for byte is stored as text. There are no foreign keys on the write path, because each
would lock the cluster's counter row.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Index,
    Integer,
    Interval,
    LargeBinary,
    MetaData,
    Table,
    Text,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

SCHEMA = "ledger"
metadata = MetaData(schema=SCHEMA)

Name = Text(collation="C")
Time = DateTime(timezone=True)


def _key(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=None if default is None else text(default))


# One row. Log time is the database's clock plus `skew`, which cancels that clock's jumps.
clock = Table(
    "clock",
    metadata,
    _key("epoch"),
    _required("skew", Interval),
)

# The counter row, on which a cluster's appends are serialised.
clusters = Table(
    "clusters",
    metadata,
    _key("name", Name),
    _required("imported", Boolean, "false"),  # history: never published, ticked or appended to
    _required("created_at", Time, "now()"),
    _required("position", BigInteger, "0"),
    _required("at", Time),
    _required("archived", BigInteger, "0"),  # the log up to here may be deleted
    _required("stalled", Boolean, "false"),  # a `stalled` entry awaits its `resumed`
    Column("watched_from", Time),  # no stall starts before this: the first append, or the last `resumed`
    _required("skew", Interval, "'0'"),  # the clock's skew, as far as this log has recorded it
)

log = Table(
    "log",
    metadata,
    _key("cluster", Name),
    _key("position"),
    _required("at", Time),
    _required("type", Name),
    _required("entry", Text),
    _required("checksum", BigInteger),  # ledger.checksum(position, at, entry), which `verify` checks
    Index("log_by_type", "cluster", "type", "position", postgresql_where=text("type <> 'report'")),
)

entry_keys = Table(
    "entry_keys",
    metadata,
    _key("key", Uuid),  # a hash of (cluster, source, id)
    _required("digest", BigInteger),  # a hash of the content
    _required("at", Time),
    Index("entry_keys_by_age", "at", postgresql_using="brin"),
)

# The checkpoint, apart from the counter row so that a fold's commit never delays an append.
folds = Table(
    "folds",
    metadata,
    _key("cluster", Name),
    _required("epoch", Uuid, "gen_random_uuid()"),  # a new one voids every cache and every fold under way
    _required("position", BigInteger, "0"),
    Column("at", Time),
    _required("engine", Integer, "0"),
    Column("next_due", Time),
    _required("decided", BigInteger, "0"),
    _required("last_live", BigInteger, "0"),
    _required("last_shadow", BigInteger, "0"),
    _required("published", BigInteger, "0"),
    _required("pruned", BigInteger, "0"),  # the state_changes up to here are gone
    Column("healthy_at", Time),  # all that was logged before this is folded and published
    Column("leased_to", Text),
    Column("leased_until", Time),
    Column("fold_problem", Text),
    Column("publish_problem", Text),
)

state = Table(
    "state",
    metadata,
    _key("cluster", Name),
    _key("kind", Name),
    _key("key", Name),
    _required("value", Text),
)

# Which state rows each slice changed or deleted, so that a cache can load only those.
state_changes = Table(
    "state_changes",
    metadata,
    _key("cluster", Name),
    _key("position", BigInteger),  # the slice's end
    _required("kinds", Text),
    _required("keys", JSONB),
)

decisions = Table(
    "decisions",
    metadata,
    _key("cluster", Name),
    _key("seq"),
    _required("at", Time),
    _required("position", BigInteger),
    _required("by_timer", Boolean),
    _required("shadow", Boolean),
    _required("action", Name),
    Column("node_key", Name),
    _required("decision", Text),
    Index("decisions_by_position", "cluster", "position"),
    Index("decisions_by_node", "cluster", "node_key", "seq", postgresql_where=text("node_key IS NOT NULL")),
    Index("decisions_in_shadow", "cluster", "seq", postgresql_where=text("shadow")),
    Index("decisions_resync", "cluster", "seq", postgresql_where=text("action = 'resync'")),
)

faults = Table(
    "faults",
    metadata,
    _key("cluster", Name),
    _key("position"),
    _required("state_key", Name),
    _required("node_key", Name),
    _required("node", Text),
    Column("device", Text),
    _required("code", Text),
    _required("level", Text),
    _required("hardware", Boolean),
    _required("opened_at", Time),
    Column("visible_at", Time),
    Column("closed_at", Time),
    Column("closed_by", Text),
    _required("repeats", BigInteger),
    Column("hidden_by", Text),
    Column("counted", Text),
    Index("faults_by_node", "cluster", "node_key", "position"),
)

outages = Table(
    "outages",
    metadata,
    _key("cluster", Name),
    _key("started_seq"),
    _required("node_key", Name),
    _required("node", Text),
    _required("started_at", Time),
    _required("reason", Text),
    Column("ended_at", Time),
    Column("ended_seq", BigInteger),
    Column("ended_by", Text),
    Index("outages_by_node", "cluster", "node_key", "started_seq"),
)

jobs = Table(
    "jobs",
    metadata,
    _key("cluster", Name),
    _key("position"),
    _required("job", Text),
    _required("started_at", Time),
    Column("ended_at", Time),
    _required("state", Text),
    _required("health", Text),
    _required("pods", Integer),
    _required("ranks", Integer),
    _required("faulty_ranks", ARRAY(Integer)),
    _required("faulty_nodes", ARRAY(Text)),
    _required("recoveries", Integer),
)

recoveries = Table(
    "recoveries",
    metadata,
    _key("cluster", Name),
    _key("job_position"),
    _key("recovery", Integer),
    _required("job", Text),
    _required("kind", Text),
    _required("hardware", Boolean),
    _required("shadow", Boolean),
    _required("opened_at", Time),
    Column("ended_at", Time),
    Column("outcome", Text),
    _required("ranks", ARRAY(Integer)),
    _required("nodes", ARRAY(Text)),
    _required("codes", ARRAY(Text)),
    _required("steps", JSONB),
)

notes = Table(
    "notes",
    metadata,
    _key("cluster", Name),
    _key("number"),
    _required("at", Time),
    _required("position", BigInteger),
    _required("kind", Text),
    _required("text", Text),
    Column("node_key", Name),
    Column("device", Text),
    Column("code", Text),
    Column("job", Text),
    Index("notes_by_node", "cluster", "node_key", "number", postgresql_where=text("node_key IS NOT NULL")),
)

tokens = Table(
    "tokens",
    metadata,
    _key("name", Name),
    _required("digest", LargeBinary),
    _required("role", Text),
    Column("cluster", Name),
    _required("created_at", Time, "now()"),
    Index("tokens_by_digest", "digest", unique=True),
)

workers = Table(
    "workers",
    metadata,
    _key("name", Name),
    _required("engine", Integer),
    _required("seen_at", Time),
)
