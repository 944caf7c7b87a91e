"""Loads a file of history as a new cluster, on the history's own clock. Its decisions are never published."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from faultledger.core.engine import ENGINE_VERSION, opening_entries
from faultledger.core.policy import builtin_defaults
from faultledger.errors import UserError
from faultledger.model.entries import Checkpoint, EngineVersion, Entry, PolicyChange, Skip, Tick
from faultledger.offline.history_file import HistoryFile
from faultledger.progress import Progress, unwatched
from faultledger.runtime.fold import fold_to_end
from faultledger.store.connection.database import Connection
from faultledger.store.ledger.imports import store_history, update_statistics


def store_log(
    connection: Connection,
    cluster: str,
    history: HistoryFile,
    policy: dict[str, Any] | None = None,
    until: int | None = None,
    progress: Progress = unwatched,
) -> None:
    """All or nothing."""
    if not history.count:
        raise UserError("nothing was imported: the file has no valid entry")
    if not history.timed:
        raise UserError("nothing was imported: no entry has a `time` or an `at`, so the history has no clock")
    if until is not None and until < history.first_at:
        raise UserError("nothing was imported: --until is before the first entry")
    store_history(connection, cluster, _log(cluster, history, policy, until, progress))


def fold_log(connection: Connection, cluster: str, progress: Progress = unwatched) -> None:
    """If it is cut short, any worker finishes it."""
    fold_to_end(connection, cluster, progress)
    update_statistics(connection)


def _log(
    cluster: str, history: HistoryFile, policy: dict[str, Any] | None, until: int | None, progress: Progress
) -> Iterator[tuple[int, Entry]]:
    if not history.is_export:
        yield from ((history.first_at, entry) for entry in opening_entries(cluster, policy))
    for expected, (position, at, entry) in enumerate(history.entries(policy=policy, until=until, progress=progress), 1):
        if type(entry) is Checkpoint:
            raise UserError("nothing was imported: this file starts after an archive. Put the earlier files before it")
        if position != expected:
            raise UserError(f"nothing was imported: entry {expected} is missing from this export")
        yield at, _stored_form(cluster, entry, history.is_export)
    if until is not None:
        yield until, Tick()


def _stored_form(cluster: str, entry: Entry, is_export: bool) -> Entry:
    if type(entry) is EngineVersion:
        if entry.version > ENGINE_VERSION:
            raise UserError(f"nothing was imported: this log needs a newer faultledger (engine {entry.version})")
        entry = replace(entry, cluster=cluster)
    elif type(entry) is PolicyChange and entry.defaults is None:
        entry = replace(entry, defaults=builtin_defaults())
    elif type(entry) is Skip and not is_export:
        return Tick()  # its target is a position in some other log
    return entry
