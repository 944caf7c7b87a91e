"""`ledger.tokens`: the API's tokens. Only a digest of each secret is stored."""

import hashlib
import re
import secrets
from datetime import UTC, datetime, timedelta
from typing import get_args
from uuid import UUID

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from faultledger.errors import UserError
from faultledger.model import job_tokens, values
from faultledger.model.answers import ENROLLER_PREFIX, Role, Token
from faultledger.model.names import nearest
from faultledger.model.times import as_number, parse_duration, parse_time
from faultledger.store.admin.clusters import check_cluster_name
from faultledger.store.connection.database import AsyncConnection, Connection
from faultledger.store.connection.sql import CLUSTER, Query
from faultledger_migrations.current.tables import token_revision, tokens

ROLES: tuple[Role, ...] = get_args(Role)
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._@:+-]{0,127}$"
POD_SECRET = re.compile(r"(?<![\w-])eyJ[\w-]{1,1000}\.[\w-]{1,6000}\.[\w-]{1,2000}", re.ASCII)  # a JSON Web Token
SECRET = re.compile(rf"fle?_[\w-]{{43}}|{job_tokens.PATTERN.pattern}|{POD_SECRET.pattern}", re.ASCII)

_SIGNERS = ("scheduler", "operator", "admin")  # each can place any job itself
_DEFAULT_CLUSTER = "default"
_LEAST_UNIX_TIME = 10**9  # a smaller number is a duration
_DATE = re.compile(r"\s*\d{4}-")


class SignedToken(Token, frozen=True):
    """A job's token that has no row. It lasts only as long as the token that signed it."""

    key_id: str = ""
    user: str | None = None  # the job's, by the scheduler's word


class TokenExists(UserError):
    pass


_all_tokens = select(*tokens.c[Token.__struct_fields__])
_LIST = Query(_all_tokens.order_by(tokens.c.name))
_with_keys = _all_tokens.add_columns(tokens.c.public_key)
_FIND = Query(_with_keys.where(tokens.c.digest == bindparam("digest")))
_KEEP_KEY = Query(update(tokens).where(tokens.c.digest == bindparam("of")).values(public_key=bindparam("key")))
_NAMED = Query(_all_tokens.where(tokens.c.name == bindparam("name")))
_SIGNER = Query(_with_keys.where(tokens.c.digest.between(bindparam("first"), bindparam("last"))))
_REVISION = Query(select(token_revision))
_CREATE = Query(
    insert(tokens)
    .values(
        {name: bindparam(name) for name in ("digest", "public_key", *Token.__struct_fields__) if name != "created_at"}
    )
    .on_conflict_do_nothing()
)
_revoke = delete(tokens).where(tokens.c.name == bindparam("name"))
_REVOKE = Query(_revoke)
_REVOKE_IN_CLUSTER = Query(_revoke.where(tokens.c.cluster == CLUSTER))


def digest_of(secret: str) -> bytes:
    # The secret is 256 random bits, so a salt or a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()


def check_token_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise UserError("A token's name is 1 to 128 letters, digits and ._@:+-, and starts with a letter or digit.")


def create_token(
    connection: Connection,
    name: str,
    role: str,
    cluster: str | None = None,
    *,
    node: str | None = None,
    job: str | None = None,
    expires: str | float | None = None,
    made_by: str | None = None,
) -> str:
    """Returns the secret, which cannot be read back later.

    A `cluster` of None stands for all of them. `expires` is a time, or a duration from now.
    """
    check_token_name(name)
    if role not in ROLES:
        raise UserError(f"Unknown role {role!r}{nearest(role, ROLES)}. The roles are {', '.join(ROLES)}.")
    if cluster is not None:
        check_cluster_name(cluster)
    limits = {"node": _bound_name("node", node), "job": _bound_name("job", job), "expires": _expiry(expires)}
    if (node or job) and role != "reporter":
        raise UserError(f"Only a reporter's token can be bound to a node or a job, and this one's role is {role}.")
    if role == "enroller" and cluster is None:
        raise UserError("An enroller's token is for one cluster: make one for each.")
    secret = (ENROLLER_PREFIX if role == "enroller" else "fl_") + secrets.token_urlsafe(32)
    keys = {"digest": digest_of(secret), "public_key": job_tokens.public_key_of(secret) if role in _SIGNERS else None}
    created = _CREATE.run(connection, **keys, name=name, role=role, cluster=cluster, made_by=made_by, **limits)
    if not created.rowcount:
        raise TokenExists(f"A token named {name!r} exists. Revoke it first, or choose another name.")
    return secret


def cluster_for(named: str | None, all_clusters: bool, current: str | None = None) -> str | None:
    """The limit of a new token: the cluster that is named, or else the current one, unless it asks for all."""
    if all_clusters and named is not None:
        raise UserError("A token is for one cluster or for all clusters: ask for one of the two.")
    return None if all_clusters else (current or _DEFAULT_CLUSTER) if named is None else named


def _bound_name(field: str, given: str | None) -> str | None:
    try:
        return None if given is None else values.name(given)
    except ValueError as error:
        raise UserError(f"The token's {field} is refused: {error}.") from None


def _expiry(given: str | float | None) -> datetime | None:
    if given is None:
        return None
    now, number = datetime.now(UTC), as_number(given)
    try:
        is_time = number >= _LEAST_UNIX_TIME if number is not None else bool(_DATE.match(str(given)))
        moment = parse_time(given) if is_time else now + timedelta(seconds=parse_duration(given))
    except ValueError as error:
        raise UserError(f"`expires` is a time, such as 2030-01-31, or a duration, such as 90d: {error}.") from None
    if moment <= now:
        raise UserError(f"`expires` is {moment:%Y-%m-%d %H:%M:%S} UTC, which has passed.")
    return moment


def list_tokens(connection: Connection) -> list[Token]:
    return _LIST.objects(connection, Token)


def find_token(connection: Connection, secret: str) -> Token | None:
    row = _FIND.run(connection, digest=digest_of(secret)).fetchone()
    return Token(*row[:-1]) if row else None


async def find_token_async(connection: AsyncConnection, secret: str) -> Token | None:
    if claims := job_tokens.claims_of(secret):
        return await _signed_token(connection, secret, claims)
    rows = await _FIND.rows_async(connection, digest=digest_of(secret))
    token = Token(*rows[0][:-1]) if rows else None
    if token and token.role in _SIGNERS and rows[0][-1] is None:  # an earlier release made it, and kept no key
        await _KEEP_KEY.run_async(connection, of=digest_of(secret), key=job_tokens.public_key_of(secret))
    return token


async def _signers(connection: AsyncConnection, key_id: str) -> dict[bytes, Token]:
    first = bytes.fromhex(key_id)
    rows = await _SIGNER.rows_async(connection, first=first, last=first.ljust(32, b"\xff"))
    return {bytes(row[-1]): Token(*row[:-1]) for row in rows if row[-1]}


async def _signed_token(connection: AsyncConnection, secret: str, claims: job_tokens.JobClaims) -> SignedToken | None:
    for key, signer in (await _signers(connection, claims.key_id)).items():
        may_sign = signer.role in _SIGNERS and signer.cluster in (None, claims.cluster)
        if may_sign and job_tokens.is_signed_with(secret, key):
            expires = datetime.fromtimestamp(claims.expires, UTC)
            return SignedToken(
                name=f"{signer.name}@{claims.job}",
                role="reporter",
                cluster=claims.cluster,
                created_at=datetime.fromtimestamp(claims.issued, UTC),
                job=claims.job,
                expires=min(expires, signer.expires or expires),
                made_by=signer.name,
                key_id=claims.key_id,
                user=claims.user,
            )
    return None


async def is_unrevoked(connection: AsyncConnection, token: Token) -> bool:
    if isinstance(token, SignedToken):
        return bool(await _signers(connection, token.key_id))
    return [Token(*row) for row in await _NAMED.rows_async(connection, name=token.name)] == [token]


async def read_revision(connection: AsyncConnection) -> UUID:
    """It changes with each revocation."""
    revision: UUID = (await _REVISION.rows_async(connection))[0][0]
    return revision


def revoke_token(connection: Connection, name: str, cluster: str | None = None) -> bool:
    """False if no token has that name and, if one is given, that cluster."""
    query = _REVOKE if cluster is None else _REVOKE_IN_CLUSTER
    return query.run(connection, name=name, cluster=cluster).rowcount > 0
