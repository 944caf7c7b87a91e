"""The tables of archives and backtests, as declared."""

from sqlalchemy import BigInteger, Column, Index, Integer, Table, Text, Uuid, func

from faultledger.store.tables import Name, Time, _key, _required, metadata, recoveries

# A row for each archive file.
archives = Table(
    "archives",
    metadata,
    _key("cluster", Name),
    _key("position"),  # its last entry
    _required("first_at", Time),
    _required("at", Time),
    _required("seq", BigInteger),  # the last decision that its entries led to
    _required("file", Text),
    _required("policies", Text),  # its `policy` entries, which later decisions still cite
)

# The state after the last archived entry.
archived_state = Table(
    "archived_state",
    metadata,
    _key("cluster", Name),
    _key("kind", Name),
    _key("key", Name),
    _required("value", Text),
)

# A row for each candidate of a backtest.
backtests = Table(
    "backtests",
    metadata,
    _key("id", Uuid),
    _key("number", Integer),
    _required("cluster", Name),
    _required("created_at", Time, "now()"),
    _required("asked_at", Time, "now()"),  # when its client last asked; work that nobody awaits is dropped
    _required("first_position", BigInteger),
    _required("last_position", BigInteger),
    _required("candidate", Text),
    Column("worker", Text),
    Column("leased_until", Time),
    _required("attempts", Integer, "0"),
    _required("done", BigInteger, "0"),
    Column("result", Text),
    Column("problem", Text),
)

Index(
    "recoveries_by_job",
    recoveries.c.cluster,
    func.lower(recoveries.c.job),
    recoveries.c.job_position,
    recoveries.c.recovery,
)
