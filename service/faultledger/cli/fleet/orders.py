"""An operator's orders: hold, unhold, silence, unsilence, release and retire."""

import secrets
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
import typer

from faultledger.cli.appending import WAIT, OnBehalfOption, ReasonOption, WaitOption, counted, print_outcome, submit
from faultledger.cli.common import ClusterOption, JsonOption, connect, say, show, show_seconds, warn
from faultledger.cli.fleet.hosts import LIST_SYNTAX, nodes_meant, warn_of_unknown
from faultledger.cli.fleet.replaced_holds import warn_of_replaced
from faultledger.cli.fleet.status import print_holds
from faultledger.client import Client, Receipt, ServiceError
from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import expand_devices, require_few_targets
from faultledger.model.names import name_key, nearest
from faultledger.model.times import LATEST, parse_duration, parse_time
from faultledger.model.view_types import HoldView, SilenceView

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
        entries = [order | each for each in _targets(client, nodes_meant(client, hosts), device)]
        replaced, free_name = _holds_replaced(client, hosts, device, name)
        sent = datetime.now(UTC)
        receipt = submit(client, entries, wait)
        period = _period(sent, duration) if duration else ""
        print_outcome(receipt, f"Logged {counted(len(entries), 'hold')}{period}", wait=wait, as_json=as_json)
        warn_of_replaced(replaced, free_name, cluster)
        _warn_if_not_in_inventory(client, receipt)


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
        nodes = nodes_meant(client, hosts)
        entries = [order | each for each in _targets(client, nodes, device)]
        warn_of_unknown(client, nodes)
        before, was_current = _holds_on(client, nodes), _is_folded(client)
        receipt = submit(client, entries, wait)
        print_outcome(receipt, f"Logged {counted(len(entries), 'unhold')}", wait=wait, as_json=as_json)
        if not receipt.folded:
            return
        after = _holds_on(client, nodes)
    if not as_json:
        print_holds(after, "Still held")
    if after and after == before and was_current and not receipt.decisions:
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
    for field, pattern in {"device": device, "code": code, "rack": rack}.items():
        if pattern is not None and not pattern.strip():
            raise UserError(f"--{field} is empty")
        order[field] = pattern
    with connect(cluster) as client:
        nodes = nodes_meant(client, hosts or [])
        devices, unknown = _silenced_devices(client, hosts or [], device, code, rack)
        require_few_targets(len(nodes), len(devices))
        entries: list[dict[str, Any]] = [order | {"name": name}]
        for field, values in {"node": nodes, "device": devices}.items():
            entries = [
                entry | {field: value, "name": entry["name"] + (f"/{value}" if len(values) > 1 else "")}
                for entry in entries
                for value in values
            ] or entries
        sent = datetime.now(UTC)
        receipt = submit(client, entries, wait)
    period = _period(parse_time(start) if start else sent, duration)
    print_outcome(
        receipt, f"Logged {counted(len(entries), 'silence')} named {name}{period}", wait=wait, as_json=as_json
    )
    if unknown:
        warn(f"it may hide nothing: nothing is known of {show(unknown)}")
    if over := past_end(start, duration):
        warn(f"that silence ended at {show(over)}, and hides nothing; a time with no zone is UTC")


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
        entries = [order | {"name": name} for name in _silences_meant(client, names)]
        receipt = submit(client, entries, wait)
    print_outcome(receipt, f"Logged the end of {counted(len(entries), 'silence')}", wait=wait, as_json=as_json)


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
        nodes = nodes_meant(client, hosts)
        entries = [order | each for each in _targets(client, nodes, device)]
        warn_of_unknown(client, nodes)
        receipt = submit(client, entries, wait)
        print_outcome(receipt, f"Logged {counted(len(entries), 'release')}", wait=wait, as_json=as_json)
        if receipt.folded and not as_json:
            print_holds(_holds_on(client, nodes), "Still held (a release lifts no hold)")
            if _print_unchecked(client, hosts) and not force:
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
        nodes = nodes_meant(client, hosts)
        entries = [order | each for each in _targets(client, nodes, device)]
        warn_of_unknown(client, nodes)
        receipt = submit(client, entries, wait)
        print_outcome(receipt, f"Logged {counted(len(entries), 'retirement')}", wait=wait, as_json=as_json)
        if receipt.folded and not as_json:
            _print_unchecked(client, hosts)


def _print_unchecked(client: Client, hosts: list[str]) -> bool:
    """Names those that await a check, and says whether there are any."""
    preview = preview_order(client, {"type": "release", "nodes": hosts})
    if waiting := preview and preview["checked"]:
        say(f"Must pass a check before returning to service: {show(waiting)}")
    return bool(waiting)


def new_order(kind: str, reason: str, on_behalf_of: str | None) -> dict[str, Any]:
    if not reason.strip():
        raise UserError("--reason is empty")
    return {"type": kind, "reason": reason, "on_behalf_of": on_behalf_of}


def past_end(start: str | None, duration: str) -> datetime | None:
    """The end of the span of a checked order's --from and --for, if that has passed."""
    if not start:
        return None
    end = parse_time(start) + timedelta(seconds=parse_duration(duration))
    return end if end < datetime.now(UTC) else None


def _period(start: datetime, duration: str) -> str:
    """Of a checked order. A bare number is seconds, which may not be what was meant."""
    seconds = parse_duration(duration)
    return f" for {show_seconds(seconds)}, until {show(min(start + timedelta(seconds=seconds), LATEST))}"


def _targets(client: Client, nodes: list[str], devices: list[str] | None) -> list[dict[str, str | None]]:
    if devices and not all(each.strip() for each in devices):
        raise UserError("--device is empty; leave it out to mean the whole node")
    parts: list[str | None] = [*_devices_meant(client, nodes, devices)] if devices else [None]
    if patterns := [name for name in (*nodes, *parts) if name and "*" in name]:
        raise UserError(f"{patterns[0]!r} is a pattern, which only `silence` takes; use a list such as 'gpu-[001-016]'")
    require_few_targets(len(nodes), len(parts))
    return [{"node": node, "device": part} for node in nodes for part in parts]


def _devices_meant(client: Client, nodes: list[str], words: list[str]) -> list[str]:
    """Each word is a list, unless a device of these nodes has that very name."""
    draft = {"type": "release", "nodes": nodes, "devices": words}
    preview = preview_order(client, draft) if any(map(LIST_SYNTAX.search, words)) else None
    return preview["devices"] if preview else expand_devices(words)


def _holds_replaced(
    client: Client, hosts: list[str], devices: list[str] | None, name: str | None
) -> tuple[list[HoldView], str | None]:
    """Those that have the new hold's name, and a name that is free."""
    preview = preview_order(client, {"type": "hold", "nodes": hosts, "devices": devices or [], "name": name})
    return (msgspec.convert(preview["replaced"], list[HoldView]), preview["free_name"]) if preview else ([], None)


def _silenced_devices(
    client: Client, hosts: list[str], device: str | None, code: str | None, rack: str | None
) -> tuple[list[str], list[str]]:
    """The patterns that --device stands for, and the devices, codes and racks that match nothing."""
    given = [device] if device else []
    draft = {"type": "silence", "nodes": hosts, "devices": given, "code": code, "rack": rack}
    if (device or code or rack) and (preview := preview_order(client, draft)):
        unknown = (each["name"] for each in preview["unknown"])
        return preview["devices"], [name for name in unknown if name.startswith(("device ", "code ", "rack="))]
    return given, []


def preview_order(client: Client, draft: dict[str, Any]) -> dict[str, Any] | None:
    try:
        preview: dict[str, Any] = client.request("POST", "orders/preview", json=draft)
    except ServiceError as error:
        # Only the order's own size is a reason to refuse it. The service judges the rest when it is sent.
        if error.status in (413, 422) and not error.problem.get("too_many"):
            return None
        raise
    return preview


def _is_folded(client: Client) -> bool:
    status = client.cluster_status()
    return status.folded >= status.position


def _holds_on(client: Client, nodes: list[str]) -> list[HoldView]:
    keys = {name_key(node) for node in nodes}
    return [each for each in client.holds() if name_key(each.node) in keys]


def _names_under(key: str, silence: SilenceView) -> tuple[str, ...]:
    """What a silence that was given this name is called, as one of a list of nodes, of devices, or of both."""
    node, device = name_key(silence.node or ""), name_key(silence.device or "")
    return key, f"{key}/{node}", f"{key}/{device}", f"{key}/{node}/{device}"


def _silences_meant(client: Client, words: list[str]) -> list[str]:
    silences = client.silences()
    meant: list[str] = []
    for word in words:
        key = name_key(word)
        found = [s.name for s in silences if name_key(s.name) in _names_under(key, s)]
        if not found:
            hosts = {name_key(host) for host in nodes_meant(client, [word])}
            found = [s.name for s in silences if name_key(s.node or "") in hosts or name_key(s.name) in hosts]
        if not found and _is_folded(client):
            hint = nearest(word, {each.name.partition("/")[0] for each in silences})
            raise UserError(f"no silence has the name or node {word!r}{hint}")
        meant += found or [word]  # the silence may be in the log, and not yet folded
    return list(dict.fromkeys(meant))


def _warn_if_not_in_inventory(client: Client, receipt: Receipt) -> None:
    """A mistyped name is a target like any other, so the node that was meant would stay in service unnoticed."""
    if held := {decision.get("node") for decision in receipt.decisions}:
        nodes = client.nodes()
        unlisted = [node.node for node in nodes if node.node in held and not node.in_inventory]
        if unlisted and any(node.in_inventory for node in nodes):
            warn(f"held, but not in the inventory: {show(unlisted)}")
