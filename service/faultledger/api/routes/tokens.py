"""Managing tokens. An admin who is limited to a cluster sees, and can make, only tokens with the same limit."""

from datetime import timedelta
from typing import Annotated

import structlog
from litestar import delete, get, post, put
from msgspec import Meta, Struct, structs

from faultledger.api.auth.access import ADMIN, ANY_TOKEN, ENROL, reaches, require_cluster
from faultledger.api.contract.limits import LogThrottle
from faultledger.api.contract.parameters import CLUSTER, AnyRequest, Caller, ClusterName, Name, ServiceArg, read_object
from faultledger.api.contract.problems import Problem
from faultledger.model.answers import NewToken, Token, TokenList
from faultledger.model.names import name_key
from faultledger.store.admin import enrolment, tokens
from faultledger.store.connection.database import Connection
from faultledger.store.heartbeat.heartbeats import Periods

TAGS = ["Tokens"]
# Two heartbeats are missed. A node is silent only after four, so an agent that lost its token is back before that.
_INTERVALS_AWAY = 2.5

log = structlog.get_logger(__name__)
_refusal_lines = LogThrottle()


class TokenRequest(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(extra_json_schema={"pattern": tokens.NAME_PATTERN})]
    role: Annotated[str, Meta(extra_json_schema={"enum": list(tokens.ROLES)})]
    cluster: Annotated[str, Meta(description="Left out: the caller's own cluster, or else `default`.")] | None = None
    all_clusters: Annotated[bool, Meta(description="For every cluster, in the place of `cluster`.")] = False
    node: Annotated[str, Meta(description="Binds a reporter's token to this node.")] | None = None
    job: Annotated[str, Meta(description="Binds a reporter's token to this job.")] | None = None
    expires: Annotated[str, Meta(description="A time, or a duration from now such as `90d`.")] | float | None = None


class EnrolmentRequest(Struct, forbid_unknown_fields=True):
    sha256: Annotated[
        str, Meta(pattern="^[0-9a-f]{64}$", max_length=64, description="Of the token that the node made.")
    ]


@get("/v1/whoami", opt=ANY_TOKEN, tags=TAGS, summary="Show this token")
async def whoami(caller: Caller) -> Token:
    return caller


@get("/v1/tokens", opt=ADMIN, tags=TAGS, summary="List tokens")
async def list_tokens(service: ServiceArg, caller: Caller) -> TokenList:
    return TokenList([token for token in await service.query(tokens.list_tokens) if reaches(caller, token.cluster)])


@post("/v1/tokens", opt={**ADMIN, "body": TokenRequest}, tags=TAGS, summary="Create a token")
async def create_token(request: AnyRequest, service: ServiceArg, caller: Caller) -> NewToken:
    wanted = await read_object(request, TokenRequest)
    cluster = tokens.cluster_for(wanted.cluster, wanted.all_clusters, caller.cluster)
    require_cluster(caller, cluster)

    def create(connection: Connection) -> NewToken:
        secret = tokens.create_token(
            connection,
            wanted.name,
            wanted.role,
            cluster,
            node=wanted.node,
            job=wanted.job,
            expires=wanted.expires,
            made_by=caller.name,
        )
        token = tokens.find_token(connection, secret)
        assert token is not None
        return NewToken(**structs.asdict(token), token=secret)

    new = await service.query(create)
    log.info(
        "token created",
        name=new.name,
        role=new.role,
        cluster=new.cluster,
        node=new.node,
        job=new.job,
        actor=caller.name,
    )
    return new


@delete("/v1/tokens/{name:str}", opt=ADMIN, tags=TAGS, summary="Revoke a token")
async def revoke_token(service: ServiceArg, caller: Caller, name: Name) -> None:
    """Every API process refuses the token within 2 seconds."""
    if not await service.query(tokens.revoke_token, name, caller.cluster):
        raise Problem(404, "No token has that name.")  # It is not repeated: it may be the secret, sent by mistake.
    service.admission.forget_tokens()
    log.info("token revoked", name=name, actor=caller.name)


@put(CLUSTER + "/nodes/{node:str}/token", opt={**ENROL, "body": EnrolmentRequest}, tags=TAGS, summary="Enrol a node")
async def enrol_node(
    request: AnyRequest, service: ServiceArg, caller: Caller, cluster: ClusterName, node: Name
) -> Token:
    """The token is `fl_` and 32 random bytes in URL-safe base64. The answer is 409 while the node has another agent."""
    digest = bytes.fromhex((await read_object(request, EnrolmentRequest)).sha256)
    keys = [await service.view(cluster, lambda state: state.resolve_node(node)), name_key(node)]
    interval = timedelta(seconds=service.listener.interval)
    quiet = Periods(limit=_INTERVALS_AWAY * interval, gap=interval)
    about = {"cluster": cluster, "node": node, "actor": caller.name, "address": request.client and request.client.host}
    try:
        token, replaced = await service.read(enrolment.enrol, caller, cluster, node, keys, digest, quiet)
    except enrolment.NodeIsAlive:
        if _refusal_lines.allows(cluster):
            log.warning("enrolment refused: the node has another agent", **about)
        raise
    if replaced is not None:
        log.info("node enrolled", name=token.name, replaced=replaced, **about)
    return token


ROUTES = [whoami, list_tokens, create_token, revoke_token, enrol_node]
