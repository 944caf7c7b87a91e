"""`faultledger token`."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from faultledger.cli.appending import counted
from faultledger.cli.common import JsonOption, connect, print_json, print_table, say, show, warn
from faultledger.client import Client
from faultledger.client.client import segment
from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import expand
from faultledger.model.answers import NewToken, Token, TokenList

if TYPE_CHECKING:
    from faultledger.store.connection.database import Connection

app = typer.Typer(
    no_args_is_help=True,
    help="Create, list and revoke tokens.\n\n"
    "With FAULTLEDGER_DATABASE_URL and no FAULTLEDGER_TOKEN, these work on the database itself: "
    "that is how the first token is made.",
)

NameArgument = Annotated[str, typer.Argument(help="The token's name, which the log records with each of its entries.")]
NodesOption = Annotated[
    str | None, typer.Option(metavar="HOSTS", help="A host list: one token for each node, named NAME@NODE.")
]


@app.command()
def create(
    name: NameArgument,
    role: Annotated[
        str, typer.Option(help="reporter, reader, scheduler, operator, admin, or enroller for a fleet's agents.")
    ],
    cluster: Annotated[
        str | None, typer.Option(help="Default: FAULTLEDGER_CLUSTER, your token's own cluster, or `default`.")
    ] = None,
    all_clusters: Annotated[bool, typer.Option("--all-clusters", help="Make it for every cluster.")] = False,
    node: Annotated[str | None, typer.Option(help="Bind a reporter's token to this node.")] = None,
    nodes: NodesOption = None,
    job: Annotated[str | None, typer.Option(help="Bind a reporter's token to this job.")] = None,
    expires: Annotated[str | None, typer.Option(help="A time, or a duration such as 90d. Default: never.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a token for one cluster, and print its secret. With --nodes, print a node and its secret on each line.

    A file that the output is redirected to is made readable by its owner alone.
    """
    if node is not None and nodes is not None:
        raise UserError("give --node for one token, or --nodes for one a node, and not both")
    make_output_private()
    with _tokens() as tokens:
        if cluster is None and not all_clusters:
            # Only an admin of all clusters can create one, or make tokens for another.
            all_clusters = role == "admin" and tokens.has_no_admin()
            cluster = None if all_clusters else os.environ.get("FAULTLEDGER_CLUSTER") or None
        bounds = {"cluster": cluster, "all_clusters": all_clusters, "node": node, "job": job, "expires": expires}
        wanted = {"name": name, "role": role, **bounds}
        if nodes is not None:
            _create_for_nodes(tokens, wanted, _names_for(name, nodes), as_json)
            return
        token = tokens.create(wanted)
    if as_json:
        print_json(token)
    else:
        say(token.token)
        warn(f"created the {token.role} token {token.name} for {_reach(token)}; its secret cannot be shown again")


def make_output_private() -> None:
    """The shell has created the file by its umask, which as a rule lets everyone read it."""
    descriptor = sys.stdout.fileno()
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode) and mode & 0o077:
        try:
            os.fchmod(descriptor, mode & 0o700)
        except OSError as error:
            raise UserError(
                f"others can read the output file, and its mode cannot be changed ({error.strerror}), so no token was "
                "made: redirect to a file of your own"
            ) from None


def _reach(token: Token) -> str:
    return f"the cluster {token.cluster}" if token.cluster else "all clusters"


def _create_for_nodes(tokens: "_Tokens", wanted: dict[str, Any], names: dict[str, str], as_json: bool) -> None:
    """Each secret is printed at once, and a second run makes only those that are missing."""
    taken = {token.name for token in tokens.all()}
    new = {node: name for node, name in names.items() if name not in taken}
    if not new:
        raise UserError("each of these nodes has its token already: revoke them first, or choose another name")
    for node, name in new.items():
        token = tokens.create(wanted | {"name": name, "node": node})
        if as_json:
            print_json(token)
        else:
            say(f"{node} {token.token}")
    if had := [node for node in names if node not in new]:
        warn(f"these have their tokens already, and got no new one: {show(had)}")
    warn(f"created {counted(len(new), 'token')} for {_reach(token)}; the secrets cannot be shown again")


def _names_for(name: str, hosts: str) -> dict[str, str]:
    from faultledger.store.admin.tokens import check_token_name

    names = {node: f"{name}@{node}" for node in expand([hosts])}
    for each in names.values():
        try:
            check_token_name(each)
        except UserError as error:
            raise UserError(f"{each!r} cannot name a token. {error}") from None
    return names


@app.command("list")
def list_(as_json: JsonOption = False) -> None:
    """List the tokens that are not revoked."""
    with _tokens() as tokens:
        found = tokens.all()
    if as_json:
        print_json({"items": found})
    else:
        columns = ("Name", "Role", "Cluster", "Created", "Node", "Job", "Expires")
        print_table(columns, map(_row, found), empty="No tokens.")


def _row(token: Token) -> tuple[object, ...]:
    return token.name, token.role, token.cluster or "all", token.created_at, token.node, token.job, token.expires


@app.command()
def revoke(name: NameArgument, nodes: NodesOption = None, as_json: JsonOption = False) -> None:
    """Revoke a token. It stops working within seconds."""
    with _tokens() as tokens:
        names = [name]
        if nodes is not None:
            known = {token.name for token in tokens.all()}
            names = [each for each in _names_for(name, nodes).values() if each in known]
            if not names:
                raise UserError(f"none of these nodes has a token named {name}@NODE")
        for each in names:
            tokens.revoke(each)
            if as_json:
                print_json({"name": each, "revoked": True})
            else:
                say(f"Revoked {each}.")


class _OverRest:
    def __init__(self, client: Client) -> None:
        self._client = client

    def has_no_admin(self) -> bool:
        return False

    def create(self, wanted: dict[str, Any]) -> NewToken:
        return self._client.post("/v1/tokens", NewToken, wanted)

    def all(self) -> list[Token]:
        return self._client.get("/v1/tokens", TokenList).items

    def revoke(self, name: str) -> None:
        self._client.request("DELETE", f"/v1/tokens/{segment(name)}")


class _OnDatabase:
    def __init__(self, connection: "Connection") -> None:
        from faultledger.store.admin import tokens

        self._connection = connection
        self._store = tokens

    def has_no_admin(self) -> bool:
        return not any(token.role == "admin" for token in self.all())

    def create(self, wanted: dict[str, Any]) -> NewToken:
        fields = dict(wanted)
        cluster = self._store.cluster_for(fields.pop("cluster"), fields.pop("all_clusters"))
        secret = self._store.create_token(self._connection, cluster=cluster, **fields)
        created = self._store.find_token(self._connection, secret)
        assert created is not None
        return NewToken(**msgspec.structs.asdict(created), token=secret)

    def all(self) -> list[Token]:
        return self._store.list_tokens(self._connection)

    def revoke(self, name: str) -> None:
        if not self._store.revoke_token(self._connection, name):
            raise UserError(f"no token is named {name!r}")


_Tokens = _OverRest | _OnDatabase


@contextmanager
def _tokens() -> Iterator[_Tokens]:
    if os.environ.get("FAULTLEDGER_DATABASE_URL") and not os.environ.get("FAULTLEDGER_TOKEN"):
        with _database() as connection:
            yield _OnDatabase(connection)
    else:
        with connect() as client:
            yield _OverRest(client)


@contextmanager
def _database() -> Iterator["Connection"]:
    import psycopg

    from faultledger.settings import load_settings
    from faultledger.store.connection import database

    try:
        with database.connect(load_settings(need_redis=False).database_url) as connection:
            yield connection
    except psycopg.errors.UndefinedTable:
        raise UserError("the database has no tables yet: run `faultledger migrate` first") from None
    except psycopg.errors.UndefinedColumn:
        raise UserError("the database is of an earlier release: run `faultledger migrate` first") from None
    except psycopg.Error as error:
        raise UserError(f"cannot use Postgres: {database.describe(error)}") from None
