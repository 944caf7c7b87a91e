"""Managing tokens. An admin who is limited to a cluster sees, and can make, only tokens with the same limit."""

from typing import Annotated

import structlog
from litestar import delete, get, post
from msgspec import Meta, Struct, structs

from faultledger.api.auth.access import ADMIN, ANY_TOKEN, reaches, require_cluster
from faultledger.api.contract.parameters import AnyRequest, Caller, Name, ServiceArg, read_object
from faultledger.api.contract.problems import Problem
from faultledger.model.answers import NewToken, Token, TokenList
from faultledger.store.admin import tokens
from faultledger.store.connection.database import Connection

TAGS = ["Tokens"]

log = structlog.get_logger(__name__)


class TokenRequest(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(extra_json_schema={"pattern": tokens.NAME_PATTERN})]
    role: Annotated[str, Meta(extra_json_schema={"enum": list(tokens.ROLES)})]
    cluster: Annotated[str, Meta(description="Left out: the caller's own cluster, or else `default`.")] | None = None
    all_clusters: Annotated[bool, Meta(description="For every cluster, in the place of `cluster`.")] = False
    node: Annotated[str, Meta(description="Binds a reporter's token to this node.")] | None = None
    job: Annotated[str, Meta(description="Binds a reporter's token to this job.")] | None = None
    expires: Annotated[str, Meta(description="A time, or a duration from now such as `90d`.")] | float | None = None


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


ROUTES = [whoami, list_tokens, create_token, revoke_token]
