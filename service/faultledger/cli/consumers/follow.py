"""`faultledger follow`: decisions as they come, to the terminal, a command or a webhook."""

import hashlib
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from faultledger.cli.common import ClusterOption, JsonOption, connect, print_decision, warn
from faultledger.cli.consumers.options import chosen, seconds
from faultledger.errors import UserError
from faultledger.model.decisions import FAMILIES, DecisionJson

if TYPE_CHECKING:
    from faultledger.client import Client

ACTIONS = tuple(action for family in FAMILIES for action in get_args(family.__annotations__["action"]))


def follow(
    cluster: ClusterOption = "default",
    after: Annotated[
        int | None,
        typer.Option(min=0, max=2**63 - 1, help="Start after this seq. Default: the cursor's, else the newest."),
    ] = None,
    action: Annotated[list[str] | None, typer.Option(help="Only these actions; repeat it, or use commas.")] = None,
    shadow: Annotated[bool, typer.Option("--shadow", help="Shadow decisions in place of live ones.")] = False,
    outstanding: Annotated[
        bool,
        typer.Option(
            "--outstanding",
            help="Claim each repair for --exec or --webhook. With neither, print only the orders that still stand.",
        ),
    ] = False,
    no_claim: Annotated[
        bool, typer.Option("--no-claim", help="With --outstanding: leave repairs for others to carry out too.")
    ] = False,
    command: Annotated[
        str | None,
        typer.Option(
            "--exec",
            metavar="COMMAND",
            help="Run this shell command for each, with its JSON on standard input and FAULTLEDGER_NODE etc. set.",
        ),
    ] = None,
    webhook: Annotated[str | None, typer.Option(metavar="URL", help="POST each one's JSON here.")] = None,
    header: Annotated[list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="For the webhook.")] = None,
    cursor: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the last seq here. With --exec or --webhook, there is a default."),
    ] = None,
    retries: Annotated[
        int | None, typer.Option(min=0, help="Give up on a decision after this many retries. Default: never.")
    ] = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="For each try. Default: 15m for --exec, 30s for --webhook.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Exit at the newest decision.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Print decisions as they come, or hand each to a command or a webhook, which gets no withdrawn order."""
    from faultledger.consumers.stopping import GracefulStop
    from faultledger.notify.cursor import Cursor, default_cursor_file
    from faultledger.notify.follower import Follower, until_answered

    actions = chosen(action or [], ACTIONS, "'{}' is not an action")
    sink = _sink(command, webhook, header or [], timeout)
    with connect(cluster) as client:
        unattended = (sink or cursor) and not once
        status = until_answered(client.cluster_status, warn) if unattended else client.cluster_status()
        if status.fleet and status.fleet.shadow and not shadow:
            warn(f"cluster {cluster} is in shadow mode, and makes no live decisions; see --shadow")
        if sink and not cursor:
            cursor = default_cursor_file(client.url, cluster, command, webhook, sorted(actions), shadow)
        saved = Cursor(cursor, cluster) if cursor else None
        last = saved.load() if saved else None
        if after is not None and after > status.decided:
            raise UserError(f"--after {after} is past the newest decision, {status.decided}")
        start = next(seq for seq in (after, last, status.decided) if seq is not None)
        acts = sink is not None and outstanding and not (shadow or no_claim)
        follower = Follower(
            client,
            sink or partial(print_decision, as_json=as_json),
            cursor=saved,
            actions=actions,
            shadow=shadow,
            outstanding=outstanding or sink is not None,
            claim_as=_executor_name(client, cursor) if acts and cursor else None,
            retries=retries,
            stopping=GracefulStop(),
            warn=warn,
        )
        if saved:
            saved.save(start)
        if not once:
            warn(f"following cluster {cluster} after decision {start}" + (f"; cursor in {cursor}" if cursor else ""))
        elif start > status.decided:
            raise UserError(
                f"the cursor {cursor} is past the newest decision: run `faultledger resync`, or use --after"
            )
        raise typer.Exit(0 if follower.run(start, until=status.decided if once else None) else 1)


def _executor_name(client: "Client", cursor: Path) -> str | None:
    """The same after a restart, and different for each follower. None if the token may not claim."""
    if client.role() == "reader":
        warn("a reader's token cannot claim repairs, so another executor may carry the same one out")
        return None
    return f"follow:{socket.gethostname()}:{hashlib.sha256(bytes(cursor.resolve())).hexdigest()[:8]}"


def _sink(
    command: str | None, webhook: str | None, headers: list[str], timeout: str | None
) -> Callable[[DecisionJson], None] | None:
    from faultledger.notify.sinks import Command, Webhook

    if command is not None and webhook is not None:
        raise UserError("give --exec or --webhook, not both: run one follower for each")
    if webhook is not None:
        return Webhook(webhook, headers, seconds("--timeout", timeout or "30s"))
    if headers:
        raise UserError("--header needs --webhook")
    return None if command is None else Command(command, seconds("--timeout", timeout or "15m"))
