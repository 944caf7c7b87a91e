"""Gives a node a token of its own, at the request of whoever holds the fleet's enrolment secret."""

from sqlalchemy import Text, and_, any_, bindparam, case, cast, delete, exists, func, or_, select, update
from sqlalchemy.dialects.postgresql import ARRAY, insert

from faultledger.errors import UserError
from faultledger.model.answers import Token
from faultledger.store.admin.tokens import TokenExists, check_token_name
from faultledger.store.connection.database import AsyncConnection
from faultledger.store.connection.sql import CLUSTER, UNFLUSHED, Query, interval
from faultledger.store.heartbeat.heartbeats import NOW, Periods, is_past_limit
from faultledger_migrations.current.tables import heartbeats, tokens

_keys = any_(cast(bindparam("keys"), ARRAY(Text)))
_is_enrolled = and_(tokens.c.cluster == CLUSTER, tokens.c.enrolled_as == _keys)
_fields = tokens.c[Token.__struct_fields__]

_LOCK = Query(select(func.pg_advisory_xact_lock(func.hashtextextended(bindparam("subject"), 0))))
_ENROLLED = Query(select(tokens.c.digest, *_fields).where(_is_enrolled))
_IS_ALIVE = Query(
    select(
        or_(
            exists().where(
                heartbeats.c.cluster == CLUSTER,
                heartbeats.c.node_key == _keys,
                is_past_limit(heartbeats.c.heard_at).is_not(True),
            ),
            # An agent that has just enrolled has had no time for a heartbeat.
            exists().where(_is_enrolled, is_past_limit(tokens.c.created_at).is_not(True)),
        )
    )
)
_REVOKE = Query(delete(tokens).where(_is_enrolled))
_given = ("name", "digest", "cluster", "node", "made_by", "enrolled_as")
_CREATE = Query(
    insert(tokens)
    .values(role="reporter", created_at=NOW, **{name: bindparam(name) for name in _given})
    .on_conflict_do_nothing()
    .returning(*_fields)
)
_beats = heartbeats.c
_RIVALRY = interval("2 minutes")  # how long it must last to count, and the pause that ends it
_has_rival = _beats.rival_at > NOW - _RIVALRY
_NOTE_RIVAL = Query(
    update(heartbeats)
    .where(_beats.cluster == CLUSTER, _beats.node_key == bindparam("key"), UNFLUSHED)
    .values(rival_since=case((_has_rival, _beats.rival_since), else_=NOW), rival_at=NOW)
)
_CONTESTED = Query(
    select(_beats.cluster, func.array_agg(_beats.node))
    .where(_has_rival, _beats.rival_at > _beats.rival_since + _RIVALRY, _beats.heard_at > _beats.rival_since + _RIVALRY)
    .group_by(_beats.cluster)
)


class NodeIsAlive(UserError):
    pass


async def enrol(
    connection: AsyncConnection,
    enroller: Token,
    cluster: str,
    node: str,
    keys: list[str],
    digest: bytes,
    quiet: Periods,
) -> tuple[Token, list[str] | None]:
    """The node's token, and the names of those that it replaced, or None if it had this one already.

    `keys` are those of the node and of the name that was given for it. `quiet` is how long its agent must have been
    away for another to take its place.
    """
    name = f"{enroller.name}@{node}"
    try:
        check_token_name(name)
    except UserError as error:
        raise UserError(f"The node cannot be enrolled, since {name!r} cannot name its token. {error}") from None
    subject = {"cluster": cluster, "keys": keys}
    async with connection.transaction():
        await _LOCK.run_async(connection, subject=f"enrol {cluster} {keys[0]}")
        earlier = {bytes(row[0]): Token(*row[1:]) for row in await _ENROLLED.rows_async(connection, **subject)}
        if digest in earlier:
            return earlier[digest], None
        if not (await _IS_ALIVE.rows_async(connection, **subject, **quiet._asdict()))[0][0]:
            if earlier:  # Even a statement that deletes nothing makes every API process look all tokens up again.
                await _REVOKE.run_async(connection, **subject)
            row = {"name": name, "digest": digest, "node": node, "made_by": enroller.name, "enrolled_as": keys[0]}
            if not (created := await _CREATE.rows_async(connection, cluster=cluster, **row)):
                raise TokenExists(
                    f"A token named {name!r}, or with this secret, exists. An admin must revoke it first."
                )
            return Token(*created[0]), [token.name for token in earlier.values()]
    await _NOTE_RIVAL.run_async(connection, cluster=cluster, key=keys[0])
    raise NodeIsAlive(
        f"Another agent speaks for the node {node!r}. This one can enrol once that has sent no heartbeat for "
        f"{quiet.limit.total_seconds():.0f} s. If that does not happen, two machines use this name."
    )


async def contested_nodes(connection: AsyncConnection) -> dict[str, list[str]]:
    """By cluster: those as which a second agent has long been trying to enrol, while the first went on."""
    return {cluster: sorted(nodes) for cluster, nodes in await _CONTESTED.rows_async(connection)}
