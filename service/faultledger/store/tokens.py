"""`ledger.tokens`: the API's tokens. Only a digest of each secret is stored."""

import hashlib
import re
import secrets
from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct
from sqlalchemy import bindparam, delete, select
from sqlalchemy.dialects.postgresql import insert

from faultledger.errors import UserError
from faultledger.model.names import nearest
from faultledger.store.clusters import check_cluster_name
from faultledger.store.database import AsyncConnection, Connection
from faultledger.store.sql import CLUSTER, Query
from faultledger_migrations.schema import tokens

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
_LIST = Query(_all_tokens.order_by(tokens.c.name))
_FIND = Query(_all_tokens.where(tokens.c.digest == bindparam("digest")))
_CREATE = Query(
    insert(tokens)
    .values({name: bindparam(name) for name in ("name", "digest", "role", "cluster")})
    .on_conflict_do_nothing()
)
_revoke = delete(tokens).where(tokens.c.name == bindparam("name"))
_REVOKE = Query(_revoke)
_REVOKE_IN_CLUSTER = Query(_revoke.where(tokens.c.cluster == CLUSTER))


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
    if not _CREATE.run(connection, digest=_digest(secret), name=name, role=role, cluster=cluster).rowcount:
        raise TokenExists(f"A token named {name!r} exists. Revoke it first, or choose another name.")
    return secret


def list_tokens(connection: Connection) -> list[Token]:
    return _LIST.objects(connection, Token)


def find_token(connection: Connection, secret: str) -> Token | None:
    row = _FIND.run(connection, digest=_digest(secret)).fetchone()
    return Token(*row) if row else None


async def find_token_async(connection: AsyncConnection, secret: str) -> Token | None:
    rows = await _FIND.rows_async(connection, digest=_digest(secret))
    return Token(*rows[0]) if rows else None


def revoke_token(connection: Connection, name: str, cluster: str | None = None) -> bool:
    """False if no token has that name and, if one is given, that cluster."""
    query = _REVOKE if cluster is None else _REVOKE_IN_CLUSTER
    return query.run(connection, name=name, cluster=cluster).rowcount > 0
