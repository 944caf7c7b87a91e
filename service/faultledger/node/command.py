"""`faultledger agent`."""

import json
import logging
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from faultledger.errors import UserError
from faultledger.model import values
from faultledger.node import settings, state
from faultledger.node.checker import Checker
from faultledger.node.host import Host


def agent(
    check: Annotated[
        bool, typer.Option("--check", help="Run the checks once, with no service, and print the entries.")
    ] = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="With --check: run the site's tests too, and print the verdict.")
    ] = False,
    root: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="Read only DIR/sys and DIR/proc."),
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="NAME", help="The node's name. Default: the host's, up to its first dot.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Default: {settings.DEFAULT_FILE}, if it exists.")
    ] = None,
    state_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"What the checks remember. Default: {state.DEFAULT_FILE}.")
    ] = None,
) -> None:
    """Check this node's hardware."""
    if not check:
        raise UserError("give --check, which runs the checks once and prints what they find")
    logging.basicConfig(format="faultledger: %(message)s")
    with closing(open_checker(root, node, config, state_file, read_only=True)) as checker:
        entries = checker.check_all(at_once=True)
        if verify:
            verdict = checker.verify()
            entries += [*checker.poll(), checker.answer(verdict)]
    for entry in entries:
        print(json.dumps(entry))


def open_checker(
    root: Path | None, node: str | None, config: Path | None, state_file: Path | None, *, read_only: bool
) -> Checker:
    """Under a `root`, this machine's own settings and memory do not apply."""
    if root is None:
        config = config or (settings.DEFAULT_FILE if settings.DEFAULT_FILE.exists() else None)
        state_file = state_file or state.DEFAULT_FILE
    host = Host(root)
    if not (host.sys.is_dir() or host.proc.is_dir()):
        logging.warning("%s holds neither sys nor proc, so there is nothing to check", host.root)
    try:
        name = values.name(host.name() if node is None else node)
    except ValueError as error:
        raise UserError(f"--node {error}") from None
    chosen = settings.load_settings(config) if config else settings.Settings()
    return Checker(name, host, chosen, state.StateFile(state_file, read_only=read_only))
