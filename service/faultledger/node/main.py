"""The `faultledger` command of the agent's own artifact, which has only what runs on a node."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from faultledger.errors import UserError

# Command -> "module:function" in this package. The full command line lists them too, in cli/main.py.
COMMANDS = {"agent": "agent.command:agent", "run": "runner.command:run", "diagnose": "diagnosis.command:diagnose"}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("faultledger", version("faultledger"))
        raise typer.Exit


VersionOption = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
]


def _root(version: VersionOption = False) -> None:
    """The part of faultledger that runs on each node."""


def main() -> None:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    asked = COMMANDS.keys() & sys.argv[1:2]
    for name in asked or COMMANDS:
        module, function = COMMANDS[name].split(":")
        app.command(name)(getattr(import_module(f"faultledger.node.{module}"), function))
    try:
        app(prog_name="faultledger")
    except UserError as error:
        sys.exit("faultledger: " + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(error)))
