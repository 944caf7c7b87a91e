"""`faultledger window`."""

import secrets
from typing import Annotated

import typer

from faultledger.cli.appending import WAIT, OnBehalfOption, ReasonOption, WaitOption, counted, print_outcome, submit
from faultledger.cli.common import ClusterOption, JsonOption, connect, print_json, show, target, warn
from faultledger.cli.fleet.orders import (
    did_you_mean,
    is_over,
    new_order,
    preview_order,
    require_name,
    warn_of_past_start,
    warn_of_unknown,
)
from faultledger.cli.fleet.status import print_windows
from faultledger.errors import UserError
from faultledger.model.answers import Listing
from faultledger.model.view_types import WindowView

app = typer.Typer(no_args_is_help=True, help="Book, list and end windows of planned work.")


@app.command()
def book(
    duration: Annotated[str, typer.Option("--for", help="How long, such as 4h.")],
    reason: ReasonOption,
    hosts: Annotated[list[str] | None, typer.Argument(help="Nodes or host lists.")] = None,
    rack: Annotated[str | None, typer.Option(help="All of this rack.")] = None,
    domain: Annotated[str | None, typer.Option(help="All of this domain, such as leaf=leaf10.")] = None,
    start: Annotated[str | None, typer.Option("--from", help="When it starts (no zone: UTC). Default: now.")] = None,
    name: Annotated[str | None, typer.Option(help="The name to end or change it by. Default: a new one.")] = None,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Hold nodes for planned work. Faults that open once their jobs have left are hidden until it ends."""
    if not (hosts or rack or domain):
        raise UserError("say where the work is: nodes, --rack or --domain")
    name = name or f"window-{secrets.token_hex(3)}"
    order = new_order("window", reason, on_behalf_of) | {"for": duration, "from": start, "name": name}
    with connect(cluster) as client:
        preview = preview_order(client, order, nodes=hosts, rack=rack, domain=domain)
        warn_of_unknown(preview)
        # A mistyped domain would hold nothing, and the work would then be taken for an incident.
        if mistyped := next((each for each in preview.unknown if each.kind == "domain"), None):
            raise UserError(f"no node in the inventory has {mistyped.name!r}{did_you_mean(mistyped)}")
        if is_over(preview):
            ended = show(preview.end)
            raise UserError(f"that window ended at {ended}, and would hold nothing; a time with no zone is UTC")
        warn_of_past_start(preview)
        receipt = submit(client, preview.entries, wait)
    count = len(preview.nodes) + len(preview.unknown)
    print_outcome(receipt, f"Booked the window {name} for {counted(count, 'node')}", wait=wait, as_json=as_json)


@app.command("list")
def list_(cluster: ClusterOption = "default", as_json: JsonOption = False) -> None:
    """List the windows that are on, or yet to come."""
    with connect(cluster) as client:
        if as_json:
            print_json(client.get("windows", Listing[WindowView]))
        else:
            print_windows(client.windows(), empty="No windows.")


@app.command()
def end(
    name: Annotated[str, typer.Argument(help="The window's name.")],
    reason: ReasonOption,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """End a window now, or call off one that has not begun.

    Nodes with checks are checked, and their events that need no new part are discarded. Other hidden faults show.
    """
    with connect(cluster) as client:
        preview = preview_order(client, new_order("end_window", reason, on_behalf_of), name=name)
        require_name(preview)
        receipt = submit(client, preview.entries, wait)
    print_outcome(receipt, f"Logged the end of the window {name}", wait=wait, as_json=as_json)
    for verb, count, some in (
        ("discards", preview.overruled_count, preview.overruled),
        ("uncovers", preview.uncovered_count, preview.uncovered),
    ):
        if count:
            faults = [f"{each.code} on {target(each.node, each.device)}" for each in some]
            warn(f"this {verb} {counted(count, 'open fault')} that the window hid: {show(faults)}")
