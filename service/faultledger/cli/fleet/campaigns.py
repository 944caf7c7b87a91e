"""`faultledger test`, `rollout`, `campaign` and `figures`."""

import secrets
from typing import Annotated, Any

import typer

from faultledger.cli.appending import WAIT, OnBehalfOption, ReasonOption, WaitOption, counted, print_outcome, submit
from faultledger.cli.common import (
    ClusterOption,
    JsonOption,
    connect,
    print_decision,
    print_json,
    print_table,
    say,
    show,
)
from faultledger.cli.fleet.orders import did_you_mean, new_order, preview_order, require_name
from faultledger.cli.fleet.status import print_campaigns
from faultledger.client import Client
from faultledger.client.client import segment
from faultledger.errors import UserError
from faultledger.model.answers import Listing
from faultledger.model.figures import Figure, NodeFigures
from faultledger.model.previews import OrderPreview
from faultledger.model.times import quoted
from faultledger.model.view_types import CampaignView

app = typer.Typer(no_args_is_help=True, help="List, end and resume tests and rollouts.")

Hosts = Annotated[list[str] | None, typer.Argument(help="Nodes or host lists, such as 'gpu-[001-016,020]'.")]
Rack = Annotated[str | None, typer.Option(help="All of this rack.")]
Domain = Annotated[str | None, typer.Option(help="All of this domain, such as leaf=leaf10.")]
MaxOut = Annotated[int | None, typer.Option(min=1, help="Nodes out at once. Default: 5%, and at least 2.")]
NewName = Annotated[str | None, typer.Option(help="The name to end or resume it by. Default: a new one.")]
Reason = Annotated[str | None, typer.Option(help="Why, for the audit.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would follow at once.")]
NameArgument = Annotated[str, typer.Argument(help="The campaign's name.")]

_FOR_NODES, _FOR_PAIRS = "burn-in", "fabric"


def test(
    hosts: Hosts = None,
    task: Annotated[str | None, typer.Option(help=f"Default: {_FOR_NODES}, or with --pairs {_FOR_PAIRS}.")] = None,
    pairs: Annotated[
        bool, typer.Option("--pairs", help=f"Test nodes two at a time, as {_FOR_PAIRS} always does.")
    ] = False,
    rack: Rack = None,
    domain: Domain = None,
    max_out: MaxOut = None,
    name: NewName = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Take nodes through a test, a few at a time. No job is interrupted."""
    task = (_FOR_PAIRS if pairs else _FOR_NODES) if task is None else task
    order = new_order("test", f"a test with {task}" if reason is None else reason, on_behalf_of)
    order |= {"task": task, "pairs": pairs or task == _FOR_PAIRS or None, "max_out": max_out, "name": name}
    _begin(cluster, order | {"nodes": hosts, "rack": rack, "domain": domain}, dry_run, wait, as_json)


def rollout(
    task: Annotated[str, typer.Option(help="The task's name in the agents' settings.")],
    hosts: Hosts = None,
    reboot: Annotated[bool, typer.Option("--reboot", help="Reboot each node after the task.")] = False,
    expect: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="The driver, the model or a label that each node must then have."),
    ] = None,
    rack: Rack = None,
    domain: Domain = None,
    max_out: MaxOut = None,
    name: NewName = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Take nodes through a change: one first, and then a few at a time. No job is interrupted."""
    order = new_order("rollout", f"a rollout of {task}" if reason is None else reason, on_behalf_of)
    order |= {"task": task, "reboot": reboot or None, "expect": _expectation(expect), "max_out": max_out, "name": name}
    _begin(cluster, order | {"nodes": hosts, "rack": rack, "domain": domain}, dry_run, wait, as_json)


@app.command("list")
def list_(cluster: ClusterOption = "default", as_json: JsonOption = False) -> None:
    """List the campaigns that have yet to finish, with their progress."""
    with connect(cluster) as client:
        if as_json:
            print_json(client.get("campaigns", Listing[CampaignView]))
        else:
            print_campaigns(client.campaigns(), empty="No campaigns.")


@app.command()
def end(
    name: NameArgument,
    reason: ReasonOption,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Start no more nodes, and return those that have not begun. Those that have are seen through."""
    with connect(cluster) as client:
        preview = preview_order(client, new_order("end_campaign", reason, on_behalf_of), name=name)
        require_name(preview)
        _send(client, preview, f"Logged the end of the campaign {name}", wait, as_json)


@app.command()
def resume(
    name: NameArgument,
    reason: ReasonOption,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Let a halted campaign go on. A node whose rollout failed is not tried again."""
    with connect(cluster) as client:
        preview = preview_order(client, new_order("resume_campaign", reason, on_behalf_of), name=name)
        require_name(preview)
        _require_effect(preview)
        _send(client, preview, f"Resumed the campaign {name}", wait, as_json)


def figures(
    node: Annotated[str, typer.Argument(help="A node's name or alias.")],
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Show what a node's tests measured, beside like nodes and its own past."""
    with connect(cluster) as client:
        found = client.get(f"nodes/{segment(node)}/figures", NodeFigures)
    if as_json:
        print_json(found)
        return
    columns = ("Task", "Figure", "Latest", "Against like nodes", "Against its past", "Measured")
    print_table(columns, map(_figure_row, found.items), empty=f"No task has measured anything on {found.node}.")


def _figure_row(figure: Figure) -> tuple[object, ...]:
    value = figure.latest.value

    def beside(median: float | None, of: str) -> str | None:
        difference = f"{(value - median) / abs(median):+.0%} " if median else ""
        return None if median is None else f"{difference}(median {median:g}, of {of})"

    peers = beside(figure.peer_median, counted(figure.peers, "node"))
    past = beside(figure.earlier_median, counted(len(figure.earlier), "run"))
    return figure.task or "check", figure.name, f"{value:g}", peers, past, figure.latest.time


def _expectation(words: list[str] | None) -> dict[str, Any] | None:
    labels = {}
    for word in words or ():
        key, _, value = (part.strip() for part in word.partition("="))
        if not (key and value):
            raise UserError(f"--expect: {quoted(word)} is not KEY=VALUE, such as driver=570")
        labels[key] = value
    own = {key.lower(): labels.pop(key) for key in list(labels) if key.lower() in ("driver", "model")}
    return own | {"labels": labels} if words else None


def _begin(cluster: str, order: dict[str, Any], dry_run: bool, wait: float, as_json: bool) -> None:
    if not (order["nodes"] or order["rack"] or order["domain"]):
        raise UserError("say which nodes: a host list, --rack or --domain")
    name = order["name"] or f"{order['type']}-{secrets.token_hex(3)}"
    with connect(cluster) as client:
        preview = preview_order(client, order, name=name)
        # A mistyped name would never answer, and so halt a rollout hours later.
        if preview.unknown and not preview.behind:
            unknown = [each.name + did_you_mean(each) for each in preview.unknown]
            raise UserError(f"nothing was sent: the cluster does not know {show(unknown)}")
        _require_effect(preview)
        what = f"the {order['type']} {name}, of {order['task']} on {counted(len(preview.nodes), 'node')}"
        if not dry_run:
            _send(client, preview, f"Began {what}", wait, as_json)
        elif as_json:
            print_json(preview)
        else:
            say(f"Would begin {what}: {show(preview.nodes)}")
            if jobs := [each.job for each in preview.jobs]:
                say(f"It would wait for {counted(len(jobs), 'job')}: {show(jobs)}")
            for decision in preview.decisions:
                print_decision(decision)
    if not (as_json or preview.decisions or preview.behind):
        say("No node can start yet: each is out of service or in another campaign, or the guard's cap is reached.")


def _require_effect(preview: OrderPreview) -> None:
    if preview.ignored and not preview.behind:
        raise UserError(f"nothing was sent: {preview.ignored[0]}")


def _send(client: Client, preview: OrderPreview, summary: str, wait: float, as_json: bool) -> None:
    """A campaign moves on just after an order, so the receipt has none of its decisions."""
    receipt = submit(client, preview.entries, wait)
    if receipt.folded and not as_json:
        say(f"{summary} (log position {receipt.position}). See `faultledger campaign list`.")
    else:
        print_outcome(receipt, summary, wait=wait, as_json=as_json)
