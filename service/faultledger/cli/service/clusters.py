"""`faultledger cluster`."""

from typing import Annotated

import typer

from faultledger.cli.common import JsonOption, connect, print_json, print_table, say

app = typer.Typer(no_args_is_help=True, help="Create and list clusters.")


@app.command()
def create(name: Annotated[str, typer.Argument(help="The cluster's name.")], as_json: JsonOption = False) -> None:
    """Create a cluster with the default policy. One that exists is left as it is."""
    if not name:
        raise typer.BadParameter("the name is empty")
    with connect(name) as client:
        answer = client.create_cluster()
    if as_json:
        print_json(answer)
    else:
        say(f"Cluster {name} is ready.")


@app.command("list")
def list_(as_json: JsonOption = False) -> None:
    """List the clusters that the token may see."""
    with connect() as client:
        found = client.clusters()
    if as_json:
        print_json({"items": found})
    else:
        print_table(("Cluster",), ((each.name,) for each in found))
