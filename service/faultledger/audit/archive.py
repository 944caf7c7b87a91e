"""Moves the old part of a log to a file, and keeps the state that it led to.

The order makes a crash harmless: write the file, sync it, read it back, store the state, and only then delete.
"""

import gzip
import hashlib
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from faultledger.audit.refold import Logged, Mismatch, Refold, export_line, whole_log
from faultledger.audit.stored_cluster import StoredCluster
from faultledger.audit.verify import alterations
from faultledger.errors import UserError
from faultledger.files import replacing, sync_folder
from faultledger.model.entries import Checkpoint, Entry, PolicyChange
from faultledger.model.times import to_datetime
from faultledger.progress import Progress, unwatched, watched
from faultledger.store.admin.clusters import maintenance_lock
from faultledger.store.fold.decisions import last_seq_at
from faultledger.store.history.events import require_whole_history
from faultledger.store.history.results import Extent, Unreadable, position_of
from faultledger.store.ledger import archives, log, seals
from faultledger.store.ledger.archives import Archive
from faultledger.store.ledger.timeline import AsOf

_KEEP_RECORDS = timedelta(days=30)


def archive(stored: StoredCluster, before: datetime, folder: Path, progress: Progress = unwatched) -> Archive | None:
    """None if no entry is that old."""
    connection, cluster = stored.connection, stored.cluster
    with maintenance_lock(connection, cluster):
        stored.complete_seal()
        require_whole_history(connection, cluster)  # the events are filled in from these entries
        extent = stored.extent()
        archives.delete_archived(connection, cluster)  # an earlier run may have been cut short
        folded = stored.folded()
        last_old = log.TIMELINE.last_key(AsOf(connection, cluster, before - timedelta(microseconds=1)))
        # Each commit of the fold checks the last entry folded, so that one stays.
        last = min(last_old, folded.position - 1)
        if last <= extent.archived:
            return None
        path = folder.absolute() / f"{cluster}-{extent.archived + 1:012}-{last:012}.jsonl.gz"
        try:
            if altered := alterations(folded):
                raise Mismatch(altered[0])
            writer = _Writer(stored, extent, last)
            writer.save(path, progress)
        except (Mismatch, Unreadable) as error:
            raise UserError(f"nothing was archived, because the log and its decisions disagree: {error}") from None
        except OSError as error:
            raise UserError(f"nothing was archived: cannot write {path}: {error.strerror or error}") from None
        made = Archive(
            cluster=cluster,
            file=str(path),
            first_position=extent.archived + 1,
            position=last,
            first_at=to_datetime(writer.first_at or 0),
            at=to_datetime(writer.last_at),
            seq=last_seq_at(connection, cluster, last),
        )
        archives.store_archive(connection, made, writer.policies, writer.refold.engine.state.all_rows())
        archives.delete_archived(connection, cluster)
        return made


def check_age_of_records(before: datetime) -> None:
    if datetime.now(UTC) - before < _KEEP_RECORDS:
        raise UserError(
            f"nothing was archived: --drop-records needs a --before that is at least {_KEEP_RECORDS.days} days ago, "
            "since jobs' tokens are checked against the jobs that have ended in that time"
        )


def drop_records(stored: StoredCluster, before: datetime) -> datetime | None:
    """Deletes the decisions and records that had ended by the last archive before that moment, and gives its time."""
    with maintenance_lock(stored.connection, stored.cluster):
        stored.complete_seal()
        if broken := seals.broken_seals(stored.connection, stored.cluster):  # a digest is about to be made again
            raise UserError(f"no records were dropped: {broken[0]}")
        return archives.drop_records(stored.connection, stored.cluster, before)


class _Writer:
    """Writes the entries as it folds them, so that the file and the state are of the very same ones."""

    def __init__(self, stored: StoredCluster, extent: Extent, last: int) -> None:
        self._stored, self._extent, self._last = stored, replace(extent, position=last), last
        self._digest = hashlib.sha256()
        self._start = position_of(start := extent.start(last))
        # An archive that ends before a seal gets the state that today's rules give. Nothing is verified from that one.
        is_sealed = any(position_of(seal) > last for seal in extent.seals)
        self.refold = Refold(stored, start, compare=not is_sealed)
        self.policies: list[Entry] = []
        self.first_at: int | None = None
        self.last_at = 0

    def save(self, path: Path, progress: Progress) -> None:
        created = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, mode=0o600) as draft:
            self._write(draft, progress)
            self._check(Path(draft.name), "it does not read back as it was written")
            if path.exists():
                self._check(path, "a file of that name exists, with other entries")
        for folder in created:
            sync_folder(folder.parent)

    def _write(self, file: IO[bytes], progress: Progress) -> None:
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file) as packed:
            log = watched(self._copied(packed), self._extent.length, progress)
            for _ in self.refold.run(logged for logged in log if logged[0] > self._start):
                pass
        file.flush()

    def _copied(self, file: gzip.GzipFile) -> Iterator[Logged]:
        for logged in whole_log(self._stored, self._extent, with_seals=True):
            position, at, entry = logged
            line = export_line(*logged)
            self._digest.update(line)
            file.write(line)
            if isinstance(entry, Checkpoint):
                continue
            self.first_at, self.last_at = at if self.first_at is None else self.first_at, at
            if isinstance(entry, PolicyChange):
                self.policies.append(replace(entry, position=position, at=to_datetime(at)))
            yield logged

    def _check(self, path: Path, complaint: str) -> None:
        try:
            with gzip.open(path) as file:
                same = hashlib.file_digest(file, "sha256").digest() == self._digest.digest()
        except (gzip.BadGzipFile, EOFError, zlib.error):
            same = False
        if not same:
            raise OSError(complaint)
