"""An operator's orders: hold, unhold, silence, unsilence, release and retire."""

import secrets
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from faultledger.cli.appending import WAIT, OnBehalfOption, ReasonOption, WaitOption, counted, print_outcome, submit
from faultledger.cli.common import ClusterOption, JsonOption, connect, say, show, show_seconds, warn
from faultledger.cli.fleet.replaced_holds import warn_of_replaced
from faultledger.cli.fleet.status import print_holds
from faultledger.client import Client
from faultledger.errors import UserError
from faultledger.model.names import name_key
from faultledger.model.previews import OrderPreview, UnknownName
from faultledger.model.times import as_number, parse_duration
from faultledger.model.view_types import HoldView

HostsArgument = Annotated[list[str], typer.Argument(help="Nodes or host lists, such as 'gpu-[001-016,020]'.")]
DeviceOption = Annotated[list[str] | None, typer.Option(help="Devices, such as 3 or '[0-3]'. Default: the whole node.")]


def hold(
    hosts: HostsArgument,
    reason: ReasonOption,
    device: DeviceOption = None,
    action: Annotated[str, typer.Option(help="cordon (no new work) or isolate (no work at all).")] = "cordon",
    duration: Annotated[str | None, typer.Option("--for", help="How long, such as 2h. Default: until unhold.")] = None,
    name: Annotated[str | None, typer.Option(help="The hold's name. Default: the token's.")] = None,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Keep nodes or devices out of service. No recovery or release lifts a hold."""
    order = new_order("hold", reason, on_behalf_of) | {"action": action, "for": duration, "name": name}
    with connect(cluster) as client:
        preview = preview_order(client, order, nodes=hosts, devices=device)
        if preview.behind and not name:
            warn(f"so that it replaces no hold among those entries, its --name is {preview.free_name}")
            preview.entries, preview.replaced = [each | {"name": preview.free_name} for each in preview.entries], []
        receipt = submit(client, preview.entries, wait)
    summary = f"Logged {counted(len(preview.entries), 'hold')}{_period(preview, duration)}"
    print_outcome(receipt, summary, wait=wait, as_json=as_json)
    warn_of_replaced(preview.replaced, preview.free_name, cluster)
    if preview.unlisted:  # a mistyped name is a target like any other, and the node that was meant stays in service
        warn(f"held, but not in the inventory: {show(preview.unlisted)}")


def unhold(
    hosts: HostsArgument,
    reason: ReasonOption,
    device: DeviceOption = None,
    name: Annotated[str | None, typer.Option(help="The hold's name. Default: the token's.")] = None,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Lift one hold from nodes or devices."""
    order = new_order("unhold", reason, on_behalf_of) | {"name": name}
    with connect(cluster) as client:
        preview = preview_order(client, order, nodes=hosts, devices=device)
        warn_of_unknown(preview)
        receipt = submit(client, preview.entries, wait)
        print_outcome(receipt, f"Logged {counted(len(preview.entries), 'unhold')}", wait=wait, as_json=as_json)
        if not receipt.folded:
            return
        remaining = _holds_on(client, preview)
    if not as_json:
        print_holds(remaining, "Still held")
    if remaining and preview.ignored_count == len(preview.entries) and not (preview.behind or receipt.decisions):
        raise UserError("no hold was lifted: those that remain have another --name or --device")


def silence(
    duration: Annotated[str, typer.Option("--for", help="How long, such as 2h.")],
    reason: ReasonOption,
    hosts: Annotated[list[str] | None, typer.Argument(help="Host lists, or patterns such as 'gpu-0*'.")] = None,
    device: Annotated[str | None, typer.Option(help="A pattern for the device, or a list such as '[0-3]'.")] = None,
    code: Annotated[str | None, typer.Option(help="A pattern for the code, such as 'xid-*'.")] = None,
    rack: Annotated[str | None, typer.Option(help="A pattern for the rack.")] = None,
    start: Annotated[str | None, typer.Option("--from", help="When it starts (no zone: UTC). Default: now.")] = None,
    discard: Annotated[bool, typer.Option("--discard", help="Close the faults still open at its end.")] = False,
    name: Annotated[str | None, typer.Option(help="The name to end it by. Default: a new one.")] = None,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Hide the faults that open during planned work."""
    if not (hosts or device or code or rack):
        raise UserError("say what to silence: nodes, --rack, --code or --device. To silence everything, give '*'")
    name = name or f"silence-{secrets.token_hex(3)}"
    order = new_order("silence", reason, on_behalf_of) | {"for": duration, "from": start, "discard": discard or None}
    for flag, pattern in {"code": code, "rack": rack}.items():
        if pattern is not None and not pattern.strip():
            raise UserError(f"--{flag} is empty")
    with connect(cluster) as client:
        devices = None if device is None else [device]
        preview = preview_order(client, order, nodes=hosts, devices=devices, code=code, rack=rack, name=name)
        receipt = submit(client, preview.entries, wait)
    summary = f"Logged {counted(len(preview.entries), 'silence')} named {name}{_period(preview, duration)}"
    print_outcome(receipt, summary, wait=wait, as_json=as_json)
    if unknown := [each.name + did_you_mean(each) for each in preview.unknown if each.kind != "node"]:
        warn(f"it may hide nothing: nothing is known of {show(unknown)}")
    if is_over(preview):
        warn(f"that silence ended at {show(preview.end)}, and hides nothing; a time with no zone is UTC")
    else:
        warn_of_past_start(preview)


def unsilence(
    names: Annotated[list[str], typer.Argument(help="Names of silences, or host lists of silenced nodes.")],
    reason: ReasonOption,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """End silences now. Faults that they hide become visible."""
    order = new_order("unsilence", reason, on_behalf_of)
    with connect(cluster) as client:
        preview = preview_order(client, order, names=names)
        require_name(preview)
        receipt = submit(client, preview.entries, wait)
    print_outcome(receipt, f"Logged the end of {counted(len(preview.entries), 'silence')}", wait=wait, as_json=as_json)


def release(
    hosts: HostsArgument,
    reason: ReasonOption,
    device: DeviceOption = None,
    force: Annotated[bool, typer.Option("--force", help="Return it with no check, as after a false alarm.")] = False,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Say that it is fixed: end its faults and quarantines. A node with checks that was out must then pass one."""
    order = new_order("release", reason, on_behalf_of) | {"force": force or None}
    with connect(cluster) as client:
        preview = preview_order(client, order, nodes=hosts, devices=device)
        warn_of_unknown(preview)
        receipt = submit(client, preview.entries, wait)
        print_outcome(receipt, f"Logged {counted(len(preview.entries), 'release')}", wait=wait, as_json=as_json)
        if receipt.folded and not as_json:
            print_holds(_holds_on(client, preview), "Still held (a release lifts no hold)")
            _print_checked(preview)
            if preview.checked and not force:
                say("After a false alarm, release with --force to skip the check.")


def retire(
    hosts: HostsArgument,
    reason: ReasonOption,
    device: DeviceOption = None,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Forget parts that were removed or swapped, so that their replacements start clean.

    A node with checks must then pass one: at once after a device's retirement, and after its own when it is back.
    """
    order = new_order("retire", reason, on_behalf_of)
    with connect(cluster) as client:
        preview = preview_order(client, order, nodes=hosts, devices=device)
        warn_of_unknown(preview)
        receipt = submit(client, preview.entries, wait)
    print_outcome(receipt, f"Logged {counted(len(preview.entries), 'retirement')}", wait=wait, as_json=as_json)
    if receipt.folded and not as_json:
        if preview.removed:
            say(f"Retired whole, with every device and hold (after a swap, give --device): {show(preview.removed)}")
        _print_checked(preview)


def new_order(kind: str, reason: str, on_behalf_of: str | None) -> dict[str, Any]:
    if not reason.strip():
        raise UserError("--reason is empty")
    return {"type": kind, "reason": reason, "on_behalf_of": on_behalf_of}


def preview_order(client: Client, order: dict[str, Any], **words: Any) -> OrderPreview:
    """The service turns the words into the entries to send."""
    draft = {key: value for key, value in (order | words).items() if value is not None}
    if not all(each.strip() for each in draft.get("devices", ())):
        raise UserError("--device is empty; leave it out to mean the whole node")
    if (seconds := as_number(draft.get("for"))) is not None:
        draft["for"] = float(seconds)  # as text it would need a unit
    preview = client.post("orders/preview", OrderPreview, draft, repeatable=True)
    if preview.behind:
        warn(
            "the workers are behind, so what the order reaches and does was worked out "
            f"without the last {preview.behind:,} entries of the log"
        )
    return preview


def warn_of_unknown(preview: OrderPreview) -> None:
    """An order for a mistyped name is logged like any other, and does nothing."""
    if unknown := [each.name for each in preview.unknown if each.kind == "node"]:
        warn(f"check the spelling: nothing is known of {show(unknown)}")


def warn_of_past_start(preview: OrderPreview) -> None:
    if preview.starts_in_past:
        warn(f"its start, {show(preview.start)}, has passed: it takes effect only now; a time with no zone is UTC")


def require_name(preview: OrderPreview) -> None:
    """Of what the order ends. That may be among the entries that the preview left out."""
    if preview.unknown and not preview.behind:
        raise UserError(f"{preview.unknown[0].name} does not exist{did_you_mean(preview.unknown[0])}")


def did_you_mean(unknown: UnknownName) -> str:
    return f" (did you mean '{unknown.similar}'?)" if unknown.similar else ""


def is_over(preview: OrderPreview) -> bool:
    return bool(preview.start and preview.end and preview.end < datetime.now(UTC))


def _print_checked(preview: OrderPreview) -> None:
    if preview.checked:
        say(f"Must pass a check before returning to service: {show(preview.checked)}")
    if preview.still_escalated:
        say(f"Still escalated, until the whole node is released: {show(preview.still_escalated)}")
    if preview.untried:
        warn(f"the order was too large to preview whole: {counted(preview.untried, 'more target')} may need a check")


def _period(preview: OrderPreview, duration: str | None) -> str:
    """A bare number is seconds, which may not be what was meant."""
    return f" for {show_seconds(parse_duration(duration))}, until {show(preview.end)}" if duration else ""


def _holds_on(client: Client, preview: OrderPreview) -> list[HoldView]:
    keys = set(map(name_key, preview.nodes))
    return [each for each in client.holds() if name_key(each.node) in keys]
