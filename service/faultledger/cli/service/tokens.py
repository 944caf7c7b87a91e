"""`faultledger token`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from faultledger.cli.common import JsonOption, connect, print_json, print_table, say, warn
from faultledger.client.client import segment
from faultledger.errors import UserError
from faultledger.model.times import parse_time

if TYPE_CHECKING:
    from faultledger.store.database import Connection

app = typer.Typer(
    no_args_is_help=True,
    help="Create, list and revoke tokens.\n\n"
    "With FAULTLEDGER_DATABASE_URL and no FAULTLEDGER_TOKEN, these work on the database itself: "
    "that is how the first token is made.",
)

NameArgument = Annotated[
    str, typer.Argument(help="The token's name, which the log records as the actor of its orders.")
]


@app.command()
def create(
    name: NameArgument,
    role: Annotated[str, typer.Option(help="reporter, reader, scheduler, operator or admin.")],
    cluster: Annotated[str | None, typer.Option(help="Limit the token to this cluster.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a token, and print its secret."""
    token: dict[str, Any] = {"name": name, "role": role, "cluster": cluster}
    if _works_on_database():
        from faultledger.store.tokens import create_token

        with _database() as connection:
            token["token"] = create_token(connection, name, role, cluster)
    else:
        with connect() as client:
            token = client.request("POST", "/v1/tokens", json=token)
    if as_json:
        print_json(token)
    else:
        say(token["token"])
        warn(f"created the {token['role']} token {token['name']}; its secret cannot be shown again")


@app.command("list")
def list_(as_json: JsonOption = False) -> None:
    """List the tokens that are not revoked."""
    if _works_on_database():
        from faultledger.store.tokens import list_tokens

        with _database() as connection:
            tokens = msgspec.to_builtins(list_tokens(connection))
    else:
        with connect() as client:
            tokens = client.request("GET", "/v1/tokens")["items"]
    if as_json:
        print_json({"items": tokens})
    else:
        rows = ((t["name"], t["role"], t["cluster"] or "all", parse_time(t["created_at"])) for t in tokens)
        print_table(("Name", "Role", "Cluster", "Created"), rows, empty="No tokens.")


@app.command()
def revoke(name: NameArgument, as_json: JsonOption = False) -> None:
    """Revoke a token. It stops working within seconds."""
    if _works_on_database():
        from faultledger.store.tokens import revoke_token

        with _database() as connection:
            if not revoke_token(connection, name):
                raise UserError(f"no token is named {name!r}")
    else:
        with connect() as client:
            client.request("DELETE", f"/v1/tokens/{segment(name)}")
    if as_json:
        print_json({"name": name, "revoked": True})
    else:
        say(f"Revoked {name}.")


def _works_on_database() -> bool:
    return bool(os.environ.get("FAULTLEDGER_DATABASE_URL")) and not os.environ.get("FAULTLEDGER_TOKEN")


@contextmanager
def _database() -> Iterator["Connection"]:
    import psycopg

    from faultledger.settings import load_settings
    from faultledger.store import database

    try:
        with database.connect(load_settings(need_redis=False).database_url) as connection:
            yield connection
    except psycopg.errors.UndefinedTable:
        raise UserError("the database has no tables yet: run `faultledger migrate` first") from None
    except psycopg.Error as error:
        raise UserError(f"cannot use Postgres: {database.describe(error)}") from None
