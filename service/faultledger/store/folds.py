"""The checkpoint: leasing it, and moving it together with all that a slice of the log produced."""

from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

import msgspec

from faultledger.core.engine import ENGINE_VERSION
from faultledger.model.output import Output
from faultledger.store.clusters import UnknownCluster
from faultledger.store.database import Connection
from faultledger.store.state import SEPARATOR, Checkpoint, derived_parameters

LEASE = timedelta(seconds=3)
CHANNEL = "faultledger_folds"  # each commit notifies its cluster's name


class Slice(NamedTuple):
    start: Checkpoint
    end: Checkpoint
    engine_version: int  # the highest that was logged in it, or 0
    next_due: int | None
    output: Output


class Positions(NamedTuple):
    logged: int
    folded: int


def positions(connection: Connection, cluster: str) -> Positions:
    row = connection.execute(
        "SELECT c.position, f.position FROM ledger.clusters c JOIN ledger.folds f ON cluster = name WHERE name = %s",
        (cluster,),
    ).fetchone()
    if row is None:
        raise UnknownCluster(cluster)
    return Positions(*row)


def claim(connection: Connection, cluster: str, worker: str) -> Checkpoint | None:
    """None if there is nothing to fold, or another worker holds the lease."""
    row = connection.execute(
        "SELECT epoch, position, coalesce(ledger.to_micros(at), 0) FROM ledger.claim_fold(%s, %s, %s, %s)",
        (cluster, worker, ENGINE_VERSION, LEASE),
    ).fetchone()
    return Checkpoint(*row) if row else None


def release(connection: Connection, cluster: str, worker: str) -> None:
    connection.execute(
        """UPDATE ledger.folds SET leased_to = NULL FROM set_config('synchronous_commit', 'off', true)
           WHERE cluster = %s AND leased_to = %s""",
        (cluster, worker),
    )


def is_behind(connection: Connection, cluster: str) -> bool:
    """Whether entries wait that no worker is at."""
    row = connection.execute(
        """SELECT f.position < c.position AND f.leased_to IS NULL AND f.engine <= %s AND f.fold_problem IS NULL
           FROM ledger.clusters c JOIN ledger.folds f ON f.cluster = c.name WHERE c.name = %s""",
        (ENGINE_VERSION, cluster),
    ).fetchone()
    return row == (True,)


def commit(connection: Connection, cluster: str, folded: Slice) -> bool:
    """False, with nothing stored, if the checkpoint has moved."""
    issued = []
    last = {False: 0, True: 0}
    for seq, at, position, by_timer, node_key, decision in folded.output.decisions:
        shadow = bool(decision.get("shadow"))
        last[shadow] = seq
        issued.append((seq, at, position, by_timer, shadow, decision["action"], node_key))
    texts = SEPARATOR.join([msgspec.json.encode(each.decision) for each in folded.output.decisions])
    row = connection.execute(
        "SELECT ledger.commit_fold(%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s)",
        (
            *(cluster, folded.start.epoch, folded.start.position, folded.end.position, folded.end.at),
            *(folded.engine_version, folded.next_due, last[False], last[True]),
            *(msgspec.json.encode(issued).decode(), texts.decode(), *derived_parameters(folded.output)),
        ),
    ).fetchone()
    return row == (True,)


def record_fold_problem(connection: Connection, cluster: str, epoch: UUID, position: int, problem: str) -> None:
    """Says why the checkpoint stays at `position`, unless it has moved since."""
    connection.execute(
        "UPDATE ledger.folds SET fold_problem = %s WHERE cluster = %s AND epoch = %s AND position = %s",
        (problem, cluster, epoch, position),
    )
