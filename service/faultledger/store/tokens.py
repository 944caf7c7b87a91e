"""API tokens. Only a digest of each secret is stored."""

import hashlib
import re
import secrets
from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct
from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.postgresql import insert

from faultledger.errors import UserError
from faultledger.model.names import nearest
from faultledger.store.clusters import check_cluster_name
from faultledger.store.database import AsyncConnection
from faultledger.store.tables import tokens

Role = Literal["reporter", "reader", "scheduler", "operator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._@:+-]{0,127}$"
SECRET = re.compile(r"fl_[A-Za-z0-9_-]{43}")


class Token(Struct, frozen=True):
    name: str
    role: Role
    cluster: str | None  # null: every cluster
    created_at: datetime


class TokenExists(UserError):
    pass


_all_tokens = select(tokens.c.name, tokens.c.role, tokens.c.cluster, tokens.c.created_at)


def _digest(secret: str) -> bytes:
    # The secret is 256 random bits, so a salt or a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()


def create_token(connection: Connection, name: str, role: str, cluster: str | None = None) -> str:
    """Returns the secret, which cannot be read back later."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise UserError("A token's name is 1 to 128 letters, digits and ._@:+-, and starts with a letter or digit.")
    if role not in ROLES:
        raise UserError(f"Unknown role {role!r}{nearest(role, ROLES)}. The roles are {', '.join(ROLES)}.")
    if cluster is not None:
        check_cluster_name(cluster)
    secret = "fl_" + secrets.token_urlsafe(32)
    new = insert(tokens).values(digest=_digest(secret), name=name, role=role, cluster=cluster)
    if connection.scalar(new.on_conflict_do_nothing().returning(tokens.c.name)) is None:
        raise TokenExists(f"A token named {name!r} exists. Revoke it first, or choose another name.")
    return secret


def list_tokens(connection: Connection) -> list[Token]:
    return [Token(*row) for row in connection.execute(_all_tokens.order_by(tokens.c.name))]


def find_token(connection: Connection, secret: str) -> Token | None:
    row = connection.execute(_all_tokens.where(tokens.c.digest == _digest(secret))).first()
    return Token(*row) if row else None


async def find_token_async(connection: AsyncConnection, secret: str) -> Token | None:
    cursor = await connection.execute(
        "SELECT name, role, cluster, created_at FROM ledger.tokens WHERE digest = %s",
        [_digest(secret)],
    )
    row = await cursor.fetchone()
    return Token(*row) if row else None


def revoke_token(connection: Connection, name: str, cluster: str | None = None) -> bool:
    """False if no token has that name and, if one is given, that cluster."""
    revoke = delete(tokens).where(tokens.c.name == name)
    if cluster is not None:
        revoke = revoke.where(tokens.c.cluster == cluster)
    return connection.execute(revoke).rowcount > 0
