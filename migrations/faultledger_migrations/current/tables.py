"""The tables as the newest revision leaves them. The schema `ledger` is private: operators read the views in `audit`.

The service builds its queries from these tables, and a test holds them against a migrated database. A change here needs
a new revision, and no revision may import this file, because it must do the same for ever.

JSON that must come back byte for byte is stored as text. There are no foreign keys on the write path, because each
would lock the cluster's counter row.

Throughout, `position` is a place in a cluster's log, `seq` the number of a decision, `at` a log time, and `node_key` a
node's name in the form in which names are compared.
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
    func,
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
    _key("epoch"),  # rises with each correction, so that a jump that several processes see is cancelled once
    _required("skew", Interval),
)

# The counter row, on which a cluster's appends are serialised.
clusters = Table(
    "clusters",
    metadata,
    _key("name", Name),
    _required("imported", Boolean, "false"),  # history: never published, ticked or appended to
    _required("created_at", Time, "now()"),
    _required("position", BigInteger, "0"),  # the last entry
    _required("at", Time),  # that entry's time
    _required("archived", BigInteger, "0"),  # the log up to here may be deleted
    _required("stalled", Boolean, "false"),  # a `stalled` entry awaits its `resumed`
    Column("watched_from", Time),  # no stall starts before this: the first append, or the last `resumed`
    _required("skew", Interval, "'0'"),  # the clock's skew, as far as this log has recorded it
)

# The entries, append-only. A cluster's positions have no gaps, and its times never fall.
log = Table(
    "log",
    metadata,
    _key("cluster", Name),
    _key("position"),
    _required("at", Time),
    _required("type", Name),  # the entry's `type`, for the index
    _required("entry", Text),  # JSON, without `position` and `at`
    _required("checksum", BigInteger),  # ledger.checksum(position, at, entry), which `verify` checks
    Column("sent_by", Name),  # the token's name. It is no part of the entry, which older workers must be able to read
    Index("log_by_type", "cluster", "type", "position", postgresql_where=text("type <> 'report'")),
)

# The ids of recent entries, so that one that is sent twice is logged once.
entry_keys = Table(
    "entry_keys",
    metadata,
    _key("key", Uuid),  # a hash of (cluster, source, id)
    _required("digest", BigInteger),  # a hash of the content
    _required("at", Time),
    Index("entry_keys_by_age", "at", postgresql_using="brin"),
)

# How far each cluster is folded and published. It is apart from the counter row, so that a fold never delays an append.
folds = Table(
    "folds",
    metadata,
    _key("cluster", Name),
    _required("epoch", Uuid, "gen_random_uuid()"),  # a new one voids every cache and every fold under way
    _required("position", BigInteger, "0"),  # the last entry that is folded
    Column("at", Time),  # that entry's time
    _required("engine", Integer, "0"),  # the version that folds it, whose format the state has; older workers keep off
    Column("next_due", Time),  # the earliest timer
    _required("decided", BigInteger, "0"),  # the last seq
    _required("last_live", BigInteger, "0"),  # the last seq of the live stream
    _required("last_shadow", BigInteger, "0"),  # the last seq of the shadow stream
    _required("published", BigInteger, "0"),  # the decisions up to here have reached their streams
    _required("pruned", BigInteger, "0"),  # the state_changes up to here are gone
    Column("healthy_at", Time),  # all that was logged before this is folded and published
    Column("leased_to", Text),  # the worker that is folding. It only saves work: the commit is a compare-and-swap
    Column("leased_until", Time),
    Column("fold_problem", Text),  # why the fold has stopped, in words
    Column("publish_problem", Text),  # why publishing has stopped, in words
    _required("fired", BigInteger, "0"),  # how many timers after that entry the state has in it as well
)

# The folded state, as of `folds.position`.
state = Table(
    "state",
    metadata,
    _key("cluster", Name),
    _key("kind", Name),  # the type of row, such as `fault`
    _key("key", Name),
    _required("value", Text),  # JSON, which only the core interprets
)

# Which state rows each slice changed or deleted, so that a cache can load only those.
state_changes = Table(
    "state_changes",
    metadata,
    _key("cluster", Name),
    _key("position", BigInteger),  # the slice's end
    _required("kinds", Text),  # separated by U+001E
    _required("keys", JSONB),  # an array, in the same order
    Column("fired", BigInteger, primary_key=True, server_default="0"),  # as in `folds`
)

# Append-only. It is also the outbox from which the Redis streams are filled.
decisions = Table(
    "decisions",
    metadata,
    _key("cluster", Name),
    _key("seq"),
    _required("at", Time),
    _required("position", BigInteger),  # the entry whose fold led to it
    _required("by_timer", Boolean),  # a timer fell due before that entry, which did not cause it
    _required("shadow", Boolean),  # made in shadow mode, and kept off the live stream
    _required("action", Name),
    Column("node_key", Name),
    _required("decision", Text),  # JSON, as it is published
    Index("decisions_by_position", "cluster", "position"),
    Index("decisions_by_node", "cluster", "node_key", "seq", postgresql_where=text("node_key IS NOT NULL")),
    Index("decisions_in_shadow", "cluster", "seq", postgresql_where=text("shadow")),
    Index("decisions_resync", "cluster", "seq", postgresql_where=text("action = 'resync'")),
)

# A row for each fault, from its opening to its closing. Like the other audit records, `rebuild` makes it again.
faults = Table(
    "faults",
    metadata,
    _key("cluster", Name),
    _key("position"),  # the report that opened it
    _required("state_key", Name),  # its row in `state`, while it is open
    _required("node_key", Name),
    _required("node", Text),
    Column("device", Text),
    _required("code", Text),
    _required("level", Text),  # the latest
    _required("hardware", Boolean),  # false if the policy puts the code down to the running program
    _required("opened_at", Time),
    Column("visible_at", Time),  # when it took effect; null if it has stayed hidden
    Column("closed_at", Time),
    Column("closed_by", Text),  # a recovery, expiry, a repair or an order
    _required("repeats", BigInteger),  # while it is open, the current count is in `state`
    Column("hidden_by", Text),  # the first filter that hid it
    Column("counted", Text),  # its place in the frequency windows, in words
    Index("faults_by_node", "cluster", "node_key", "position"),
)

# A row for each stretch in which live decisions kept a node out, wholly or in part, or the scheduler had it down.
outages = Table(
    "outages",
    metadata,
    _key("cluster", Name),
    _key("started_seq"),  # the decision that took the node out
    _required("node_key", Name),
    _required("node", Text),
    _required("started_at", Time),
    _required("reason", Text),  # that decision's
    Column("ended_at", Time),
    Column("ended_seq", BigInteger),  # the decision that brought it back
    Column("ended_by", Text),  # the actor of the order that did, else the rule
    Column("cause", Text),  # the one that it is known by; null until an upgrade has filled it in
    _required("causes", ARRAY(Text), "'{}'"),  # its hours go to the first, until a `cause` event names another
    _required("began_planned", Boolean, "false"),
    _required("routine", Boolean, "false"),  # it is only a routine check
    Column("fault_at", Time),  # from when its time to return counts; null if its end is no return from a failure
    _required("person", Boolean, "false"),  # one gave an order or an answer in it
    Column("ending", Text),  # back, retired, renamed or drained
    Index("outages_by_node", "cluster", "node_key", "started_seq"),
)

# A row for each node of each decision that asks for a reset, a reboot, a check or a person.
repairs = Table(
    "repairs",
    metadata,
    _key("cluster", Name),
    _key("seq"),
    _key("node_key", Name),
    _required("node", Text),
    Column("device", Text),
    _required("step", Text),  # reset, reboot, verify, escalate or overdue
    _required("shadow", Boolean),
    _required("ordered_at", Time),
    _required("codes", ARRAY(Text)),
    _required("reason", Text),
    Column("claimed_by", Text),
    Column("claimed_at", Time),
    Column("ended_at", Time),
    Column("outcome", Text),  # null while it is outstanding
    Column("message", Text),  # of the answer, or of the order that ended it
    _required("figures", JSONB, "'{}'"),  # what the answer measured
    Index("repairs_by_node", "cluster", "node_key", "seq"),
)

# A row for each incident.
incidents = Table(
    "incidents",
    metadata,
    _key("cluster", Name),
    _key("incident"),  # 1, 2, 3 and so on, within the cluster
    _required("domain", Text),
    _required("shadow", Boolean),
    _required("began_at", Time),  # its first fault
    _required("opened_at", Time),
    Column("closed_at", Time),
    _required("codes", ARRAY(Text)),
    _required("nodes", ARRAY(Text)),
    _required("jobs", ARRAY(Text)),
    _required("suspects", ARRAY(Text)),
)

# A row for each test or rollout. A name that is used again gets another row.
campaigns = Table(
    "campaigns",
    metadata,
    _key("cluster", Name),
    _key("started_at", Time),
    _key("name", Name),
    _required("kind", Text),
    _required("task", Text),
    _required("shadow", Boolean),
    Column("actor", Text),
    Column("reason", Text),
    _required("nodes", BigInteger),
    _required("halts", ARRAY(Text)),
    Column("finished_at", Time),
    Column("failed", ARRAY(Text)),
    Column("domains", ARRAY(Text)),
    Column("untested", ARRAY(Text)),
)

# A row for each job, from its registration to its end. A name that is used again gets another row.
jobs = Table(
    "jobs",
    metadata,
    _key("cluster", Name),
    _key("position"),  # its first `job` entry
    _required("job", Text),
    _required("started_at", Time),
    Column("ended_at", Time),
    _required("state", Text),  # running, downgraded, recovering or failed
    _required("health", Text),  # Healthy, SubHealthy or UnHealthy
    _required("pods", Integer),  # how many nodes it is placed on
    _required("ranks", Integer),  # how many it has
    _required("faulty_ranks", ARRAY(Integer)),  # now, or at its end
    _required("faulty_nodes", ARRAY(Text)),
    _required("recoveries", Integer),  # how many it has had
    Column("owner", Text),  # the entry's `user`, which SQL reserves
    Column("account", Text),
    Column("name", Text),
)
Index("jobs_by_name", jobs.c.cluster, func.lower(jobs.c.job), jobs.c.position)

# A row for each `job` entry that brought a job to new nodes. A row for each node would be most of a busy cluster's.
placements = Table(
    "placements",
    metadata,
    _key("cluster", Name),
    _key("position"),
    _required("job_position", BigInteger),  # joins to `jobs.position`
    _required("at", Time),
    _required("nodes", ARRAY(Text)),  # their keys
    # A commit merges the pending list once it is full, so a short one keeps that pause short.
    Index("placements_by_node", "nodes", postgresql_using="gin", postgresql_with={"gin_pending_list_limit": 512}),
)

# The GPUs that an outage or a recovery made idle. An outage of a node that the inventory did not know has no row.
gpu_counts = Table(
    "gpu_counts",
    metadata,
    _key("cluster", Name),
    _key("seq"),  # its first decision
    _required("at", Time),
    _required("gpus", JSONB),  # by node key; null for a whole node of unknown size
    Column("same_as", BigInteger),  # an earlier row's seq: its gpus are this one's too
)

# A row for each recovery of a job.
recoveries = Table(
    "recoveries",
    metadata,
    _key("cluster", Name),
    _key("job_position"),  # joins to `jobs.position`
    _key("recovery", Integer),  # 1, 2, 3 and so on, within the job
    _required("job", Text),
    _required("kind", Text),  # fault, sub_health, hot_switch, upgrade or stress_test
    _required("hardware", Boolean),  # a hardware fault was among its causes
    _required("shadow", Boolean),
    _required("opened_at", Time),
    Column("ended_at", Time),
    Column("outcome", Text),  # null while it runs
    _required("ranks", ARRAY(Integer)),  # the faulty ones
    _required("nodes", ARRAY(Text)),  # of those ranks
    _required("codes", ARRAY(Text)),
    _required("steps", JSONB),  # its decisions, in order
)

# A row for each time that a job stood still. faultledger.model.output.StopRecord explains the columns.
stops = Table(
    "stops",
    metadata,
    _key("cluster", Name),
    _key("job_position"),
    _key("at", Time),
    _key("recovery", Integer),
    Column("seq", BigInteger),
    _required("rule", Text),
    _required("planned", Boolean),
    Column("node", Text),
    Column("gpus", JSONB),
    Column("ran", BigInteger),  # null for a recovery that an earlier release opened: it ends when that does
    Column("hung", BigInteger),
    Column("unsaved", BigInteger),
    Column("reported_at", Time),
    Column("failed_at", Time),
    Column("ended_at", Time),
    Column("requeued_at", Time),
    Column("taken", JSONB),
)

# What happened to a node or a job, where no decision and no other record says it. See faultledger.model.events.
events = Table(
    "events",
    metadata,
    _key("cluster", Name),
    _key("number"),  # 1, 2, 3 and so on, within the cluster; negative if an upgrade filled it in
    _required("at", Time),
    _required("position", BigInteger),  # the entry that it is about
    _required("kind", Text),  # order, late, hidden and so on
    _required("text", Text),
    Column("node_key", Name),
    Column("device", Text),
    Column("code", Text),
    Column("job", Text),
    Column("data", JSONB),
    Index("events_by_node", "cluster", "node_key", "at", "number", postgresql_where=text("node_key IS NOT NULL")),
    Index(
        "events_listing",
        *("cluster", "node_key", "at", "number"),
        postgresql_where=text("kind IN ('listed', 'alias')"),
    ),
    Index(
        "events_naming",
        *("cluster", "at"),
        postgresql_where=text("kind IN ('named', 'accused', 'proved', 'unproved', 'cleared')"),
    ),
)
Index(
    "events_by_job",
    *(events.c.cluster, func.lower(events.c.job), events.c.at, events.c.number),
    postgresql_where=text("job IS NOT NULL"),
)

# A row for each cluster whose events `migrate` has yet to fill in, for what an earlier release folded.
backfills = Table(
    "backfills",
    metadata,
    _key("cluster", Name),
    _required("until", BigInteger),  # the last position that it folded
    _required("outages_done", BigInteger, "0"),  # up to this seq
    _required("levels_done", BigInteger, "0"),  # up to this event
    _required("placements_done", BigInteger, "0"),  # up to this position
    _required("entries_done", BigInteger, "0"),  # likewise
)

# The API's tokens. Revoking one deletes its row.
tokens = Table(
    "tokens",
    metadata,
    _key("name", Name),  # the log records it with each entry
    _required("digest", LargeBinary),  # SHA-256 of the secret
    _required("role", Text),
    Column("cluster", Name),  # null: every cluster
    _required("created_at", Time, "now()"),
    Column("node", Text),  # the one node that it speaks for
    Column("job", Text),
    Column("expires", Time),
    Column("made_by", Text),  # the name of the token that made it
    Column("public_key", LargeBinary),  # Ed25519: checks the jobs' tokens that it signs
    Column("enrolled_as", Name),  # the key of its node, if that enrolled itself
    Index("tokens_by_digest", "digest", unique=True),
    Index("tokens_by_enrolled_node", "cluster", "enrolled_as", unique=True),
)

# One row, which changes whenever a token is revoked. Until then an API process need not look a token up again.
token_revision = Table("token_revision", metadata, _key("revision", Uuid))

# One row: some API process has been storing heartbeats, with no long gap, from `since` to `at`.
listening = Table("listening", metadata, _required("since", Time), _required("at", Time))

# The last heartbeat of each node's agent.
heartbeats = Table(
    "heartbeats",
    metadata,
    _key("cluster", Name),
    _key("node_key", Name),
    _required("node", Text),
    _required("called", Name),  # the key of the name that the agent used, which may be an alias
    _required("listed", Boolean),  # the inventory had the node
    _required("token", Text),  # the name of the token that the agent used,
    _required("digest", LargeBinary),  # and the SHA-256 of its secret
    _required("heard_at", Time),
    Column("refused_until", Time),  # that token has been refused since. Up to this time the agent counts as alive
    Column("rival_since", Time),  # another agent has been trying to enrol as this node from then
    Column("rival_at", Time),  # to then
    Column("judged_at", Time),  # it was last found silent, or excused
    _required("silent", Boolean, "false"),  # what the service's last report of it says
    Column("report", Uuid),  # that report's id, until it is surely in the log
    Column("position", BigInteger),  # a position by which it is
    Column("can", Text),  # its abilities, with commas; null if it has not said
)

# The last heartbeat of any `apply`, or any pager, of a cluster.
components = Table(
    "components",
    metadata,
    _key("cluster", Name),
    _key("kind", Name),
    _required("heard_at", Time),  # or, before its first heartbeat, when it was found in the state
    _required("silent", Boolean, "false"),
    _required("entry", Uuid, "gen_random_uuid()"),  # the id under which the service logs it,
    Column("position", BigInteger),  # and a position of the log that includes that entry
    Column("can", Text),
)

# When each backup of this database began, and where it went.
backups = Table("backups", metadata, Column("at", Time, primary_key=True), _required("place", Text))

# A heartbeat for each worker process.
workers = Table(
    "workers",
    metadata,
    _key("name", Name),  # host:pid:random
    _required("engine", Integer),  # its engine version
    _required("seen_at", Time),  # by the database's clock
)

# A row for each archive file.
archives = Table(
    "archives",
    metadata,
    _key("cluster", Name),
    _key("position"),  # its last entry
    _required("first_at", Time),  # its first entry's time
    _required("at", Time),  # its last entry's time
    _required("seq", BigInteger),  # the last decision that its entries led to
    _required("file", Text),  # the path to which it was written
    _required("policies", Text),  # its `policy` entries, which later decisions still cite
    _required("records_dropped", Boolean, "false"),  # decisions and records that had ended by then may be deleted
)

# The whole state after some entries: the last archived one, and later ones from which `verify` can start.
snapshots = Table(
    "snapshots",
    metadata,
    _key("cluster", Name),
    _key("position"),
    _required("state", Text),  # JSON: [kind, key, value] for each row. One value, so that Postgres compresses it
    _required("digest", LargeBinary),  # ledger.digest_snapshot(position, state)
)

# A row for each place at which a newer engine version took a cluster over. What lies before is not folded again.
seals = Table(
    "seals",
    metadata,
    _key("cluster", Name),
    _key("position"),  # the last entry that the earlier version folded
    _required("at", Time),  # that entry's time
    _required("engine", Integer),  # the earlier version
    _required("state_digest", LargeBinary),
)

# The state at each seal, as the version that took over converted it.
sealed_state = Table(
    "sealed_state",
    metadata,
    _key("cluster", Name),
    _key("position"),
    _key("kind", Name),
    _key("key", Name),
    _required("value", Text),
)

# The sealed positions in blocks, each with a digest of its entries and one of the decisions that they led to.
sealed_blocks = Table(
    "sealed_blocks",
    metadata,
    _key("cluster", Name),
    _key("until"),
    _required("after", BigInteger),
    Column("entries_after", BigInteger),  # later than `after` where entries are archived; decisions never are
    Column("entries_digest", LargeBinary),
    Column("decisions_digest", LargeBinary),  # like the two above, null until a worker has got to the block
    Index("sealed_blocks_to_digest", "cluster", "until", postgresql_where=text("decisions_digest IS NULL")),
)

# A row for each candidate of a backtest.
backtests = Table(
    "backtests",
    metadata,
    _key("id", Uuid),
    _key("number", Integer),  # the candidate's, from 1
    _required("cluster", Name),
    _required("created_at", Time, "now()"),
    _required("asked_at", Time, "now()"),  # when its client last asked; work that nobody awaits is dropped
    _required("first_position", BigInteger),  # the history starts after this entry
    _required("last_position", BigInteger),
    _required("candidate", Text),  # JSON
    Column("worker", Text),  # the last to lease it
    Column("leased_until", Time),
    _required("attempts", Integer, "0"),  # leases that were not given back
    _required("done", BigInteger, "0"),  # how many entries are folded
    Column("result", Text),  # JSON
    Column("problem", Text),  # why there is no result, in words
)
