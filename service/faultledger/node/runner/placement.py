"""The placements that runners propose, and the addresses in them."""

import socket
import zlib
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import msgspec

from faultledger.errors import UserError
from faultledger.model.entries import Rendezvous
from faultledger.model.names import name_key
from faultledger.model.view_types import PlacementView
from faultledger.node.runner.options import Options

PORTS = range(20_000, 29_000)  # below those of outgoing connections, and of torchrun's own defaults
LEASE = 86_400  # renewed each hour, so that a job whose runners were all killed does not keep its nodes for ever


def after_restart(view: PlacementView) -> tuple[list[str], list[str]]:
    """The nodes and the standby nodes. A spare takes the rank of the node that it replaces."""
    assert view.restart is not None
    replace, lost = view.restart.replace, view.restart.lost
    nodes = [replace.get(node) or node for node in view.nodes]
    standby = [node for node in (*view.standby, *replace) if node not in replace.values() and node not in lost]
    return nodes, standby


def entry_for(options: Options, view: PlacementView, recovery: int | None = None) -> dict[str, Any]:
    return {
        "type": "job",
        "nodes": view.nodes,
        "standby": view.standby,
        "rendezvous": msgspec.to_builtins(view.rendezvous),
        "recovery": recovery,
        "runner": True,
        "attempt": options.attempt,
        "crash_retries": options.crash_retries,
        "for": LEASE,
        **options.owner,
    }


def agreed_ports(options: Options, round_number: int) -> tuple[int, int]:
    """The master's and the leader's. Every runner works out the same, so a job can start with no service."""
    start = zlib.crc32(f"{name_key(options.job)} {options.attempt}".encode())
    return PORTS[(start + 1 + round_number) % len(PORTS)], PORTS[start % len(PORTS)]


def first_rendezvous(options: Options, master_addr: str, own_addr: str) -> Rendezvous:
    """What a runner assumes until the service says otherwise."""
    master_port, leader_port = agreed_ports(options, 0)
    return Rendezvous(
        round=0,
        leader=options.nodes[0],
        leader_addr=own_addr if _is_loopback(own_addr) else master_addr,
        leader_port=leader_port,
        master_addr=master_addr,
        master_port=master_port,
    )


def listen(own_addr: str, port: int) -> socket.socket:
    """On that port or the next that is free."""
    family = socket.AF_INET6 if ":" in own_addr else socket.AF_INET
    for step in range(200):
        with suppress(OSError):
            place = own_addr if _is_loopback(own_addr) else "", PORTS[(port - PORTS.start - step) % len(PORTS)]
            return socket.create_server(place, family=family, backlog=4096)
    raise UserError(f"cannot listen on any port near {port}")


def free_port(own_addr: str, port: int) -> int:
    with listen(own_addr, port) as listener:
        return int(listener.getsockname()[1])


def address_towards(url: str) -> str | None:
    """This node's address on the network that leads to the service, which every node is on. Nothing is sent."""
    with suppress(OSError):
        family, _, _, _, place = socket.getaddrinfo(urlsplit(url).hostname, 1, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(place)
            return str(probe.getsockname()[0])
    return None


def _is_loopback(address: str) -> bool:
    try:
        return ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"
