"""Where a command that reads a cluster's record gets it: from Postgres if it knows the way, else over REST."""

import atexit
import gc
import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

import msgspec

from faultledger.cli.long_work import spare_the_collector
from faultledger.data_folder import CONNECTION_FILE, default_data_dir
from faultledger.errors import UserError
from faultledger.model.decisions import DecisionJson
from faultledger.model.entries import Checkpoint, decode_entry, encode_entry
from faultledger.model.events import EventRecord
from faultledger.model.times import to_micros
from faultledger.settings import load_settings
from faultledger.store.history.results import (
    PAGE,
    DecisionExplanation,
    EventPage,
    Extent,
    Folded,
    NodeExplanation,
    Rows,
    StoredSnapshot,
    Summary,
    TableName,
    Unreadable,
)
from faultledger.store.history.review_types import Evidence, Review

# The core, SQLAlchemy and httpx each take longer to load than a review takes, and a command needs only some.
if TYPE_CHECKING:
    from faultledger.audit.refold import Logged
    from faultledger.cli.audit.database_source import Database
    from faultledger.client import Client

SCAN_SECONDS = 900


class _Page(msgspec.Struct):
    items: list[dict[str, Any]]


def _path_of(node: str) -> str:
    from faultledger.client.client import segment

    return f"nodes/{segment(node)}"


class Remote:
    def __init__(self, client: "Client") -> None:
        self.client = client
        self.cluster = client.cluster

    def cluster_names(self) -> list[str]:
        return [cluster.name for cluster in self.client.clusters()]

    def extent(self) -> Extent:
        return self.client.get("extent", Extent)

    def folded(self, after: int = 0) -> Folded:
        return self.client.get("proof", Folded, after=after or None)

    def snapshot(self, position: int) -> Checkpoint | None:
        found = self.client.get(f"proof/snapshots/{position}", StoredSnapshot)
        if found.problem:
            raise Unreadable(found.problem)
        return found.checkpoint

    def entries(self, after: int) -> list["Logged"]:
        page: list[Logged] = []
        for item in self.client.get("entries", _Page, after=after, limit=PAGE).items:
            try:
                entry = decode_entry(encode_entry(item))
            except msgspec.DecodeError as error:
                if page:
                    break
                raise Unreadable(f"entry {after + 1} cannot be read: {error}") from None
            assert entry.position is not None and entry.at is not None
            page.append((entry.position, to_micros(entry.at), msgspec.structs.replace(entry, position=None, at=None)))
        return page

    def decisions(self, after: int) -> list[DecisionJson]:
        return self.client.decisions(after, limit=PAGE, shadow=None)[0]

    def events(self, after: int) -> list[EventRecord]:
        return self.client.get("proof/events", EventPage, after=after).items

    def explain_node(self, node: str, at: datetime | None, limit: int) -> NodeExplanation:
        return self.client.get(f"{_path_of(node)}/explain", NodeExplanation, at=at and at.isoformat(), limit=limit)

    def explain_decision(self, seq: int) -> DecisionExplanation:
        return self.client.get(f"decisions/{seq}/explain", DecisionExplanation)

    def summary(self) -> Summary:
        return self.client.get("report", Summary)

    def table(self, name: TableName, limit: int | None = None) -> Rows:
        return self.client.get(f"report/{name}", Rows, limit=limit)

    def review(
        self, since: datetime | None, until: datetime | None, gpus_per_node: int | None, limit: int | None
    ) -> Review:
        period = {"since": since and since.isoformat(), "until": until and until.isoformat()}
        return self.client.get("review", Review, **period, gpus_per_node=gpus_per_node, limit=limit)

    def evidence(self, node: str, since: datetime | None) -> Evidence:
        return self.client.get(f"{_path_of(node)}/evidence", Evidence, since=since and since.isoformat())

    def policy(self) -> dict[str, Any]:
        return self.client.policy().policy


@contextmanager
def open_source(cluster: str, *, prefer_database: bool = False) -> Iterator["Database | Remote"]:
    """What the environment names beats `connection.json`. The preference only settles a tie."""
    has_database, has_api = (bool(os.environ.get(f"FAULTLEDGER_{name}")) for name in ("DATABASE_URL", "URL"))
    if has_database == has_api:
        has_database = prefer_database and (has_database or _local_database_url() is not None)
    if has_database:
        with open_database(cluster) as database:
            yield database
    else:
        from faultledger.client import Client

        with Client(cluster=cluster, retry_for=3, timeout=SCAN_SECONDS) as client:
            yield Remote(client)


def open_history(cluster: str) -> AbstractContextManager["Database | Remote"]:
    """For a person who waits. `up` always has an API, and asking that saves half a second of loading SQLAlchemy."""
    is_up = not any(os.environ.get(f"FAULTLEDGER_{name}") for name in ("DATABASE_URL", "URL", "TOKEN"))
    return open_source(cluster, prefer_database=not is_up)


@contextmanager
def open_database(cluster: str) -> Iterator["Database"]:
    spare_the_collector()
    atexit.register(gc.freeze)  # or the last collection walks all of SQLAlchemy
    import psycopg

    from faultledger.cli.audit.database_source import Database
    from faultledger.store.connection.database import connect_or_explain, describe

    url = load_settings(need_redis=False).database_url if os.environ.get("FAULTLEDGER_DATABASE_URL") else None
    url = url or _local_database_url()
    if url is None:
        raise UserError(
            "this command needs the database: set FAULTLEDGER_DATABASE_URL, "
            "or name the folder of a running `faultledger up` in FAULTLEDGER_DATA_DIR"
        )
    try:
        with connect_or_explain(url) as connection:
            yield Database(connection, cluster)
    except (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName):
        raise UserError("the database is not migrated: run `faultledger migrate`") from None
    except psycopg.Error as error:
        raise UserError(f"Postgres: {describe(error)}") from None


def _local_database_url() -> str | None:
    """That of `faultledger up`, unless FAULTLEDGER_URL points at some other service."""
    try:
        local = json.loads((default_data_dir() / CONNECTION_FILE).read_bytes())
        api_url = local["api_url"].rstrip("/")
        same_service = (os.environ.get("FAULTLEDGER_URL") or api_url).strip().rstrip("/") == api_url
        return str(local["database_url"]) if same_service else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
