"""Creating clusters."""

import re
from datetime import datetime
from typing import Any

from faultledger.core.engine import opening_entries
from faultledger.errors import UserError
from faultledger.model.entries import encode_entry, type_of
from faultledger.store.database import AsyncConnection, Connection

DEFAULT_CLUSTER = "default"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
_CREATE = "SELECT ledger.create_cluster(%s, %s, %s, %s, %s)"


class UnknownCluster(UserError):
    def __init__(self, cluster: str) -> None:
        super().__init__(f"there is no cluster named {cluster!r}")


class ImportedCluster(UserError):
    def __init__(self, cluster: str) -> None:
        super().__init__(f"cluster {cluster!r} holds imported history, and takes no new entries")


def check_cluster_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UserError("a cluster's name is 1 to 63 letters, digits, '.', '_' or '-', starting with a letter or digit")


def _opening(name: str, imported_at: datetime | None, policy: dict[str, Any] | None) -> tuple[Any, ...]:
    check_cluster_name(name)
    entries = opening_entries(name, policy)
    texts = [encode_entry(entry).decode() for entry in entries]
    return name, imported_at is not None, imported_at, [type_of(entry) for entry in entries], texts


def create_cluster(
    connection: Connection, name: str, *, imported_at: datetime | None = None, policy: dict[str, Any] | None = None
) -> bool:
    """False if it exists. With `imported_at` it is a cluster of history, whose log opens at that time."""
    return connection.execute(_CREATE, _opening(name, imported_at, policy)).fetchone() == (True,)


async def create_cluster_async(connection: AsyncConnection, name: str) -> bool:
    cursor = await connection.execute(_CREATE, _opening(name, None, None))
    return await cursor.fetchone() == (True,)
