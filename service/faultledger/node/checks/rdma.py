"""InfiniBand and RoCE ports: there, up, at their rate, steady, and with an address.

An uncabled port looks just like one whose cable has failed. So a port counts only with evidence that it is in use: the
settings name it, the agent has seen it up, or its counters say that it has been.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from faultledger.model.levels import PRE_SEPARATE, SEPARATE, SUB_HEALTH
from faultledger.model.names import matches
from faultledger.node.checks.check import HOUR_SECONDS, Check, Code, Finding, Look, Sound, all_told
from faultledger.node.host import names_in, pci_address, read, read_number

MISSING = Code("nic-missing", SEPARATE, looks=2)
DOWN = Code("link-down", SEPARATE, looks=2)
SLOW = Code("link-slow", PRE_SEPARATE, looks=2)
FLAPPING = Code("link-flapping", PRE_SEPARATE)
NO_ADDRESS = Code("roce-gid-missing", PRE_SEPARATE, looks=2)

FLAPS_AN_HOUR = 3  # a switch that reboots causes one or two on every node
_LEAST_PEERS = 3
_GIDS_READ = 16
_INTERFACE_UP = 0x1


@dataclass(frozen=True)
class Port:
    name: str  # such as mlx5_0:1
    key: str  # by PCI address where there is one, since the names shift when a card is lost
    path: Path
    card: Path
    state: str | None
    roce: bool

    @property
    def active(self) -> bool:
        return (self.state or "").startswith("ACTIVE")

    @property
    def interface(self) -> Path | None:
        """The network interface of a RoCE port, unless a container has taken it."""
        names = names_in(self.card / "device/net") if self.roce else []
        return self.card / "device/net" / names[0] if len(names) == 1 else None


def look_at(look: Look) -> Iterator[Finding]:
    ports = list(_ports(look))
    used: dict[str, str] = look.memory.lasting.setdefault("used", {})
    if not (ports or used or look.settings.ports):
        return
    active = [port for port in ports if port.active]
    if len(active) >= len(used):
        used.clear()  # as many are up as ever: a cable or a card may have moved
    used |= {port.key: port.name for port in ports if _is_in_use(look, port) or port.key in used}

    def is_ignored(key: str, name: str) -> bool:
        return look.settings.ignores(name, name.rpartition(":")[0], key.rpartition(":")[0])

    named = [port for port in ports if any(_is_named(port.name, pattern) for pattern in look.settings.ports)]
    wanted = [port for port in ports if (port in named or port.key in used) and not is_ignored(port.key, port.name)]
    up = [port for port in wanted if port.active]
    unreadable = [f"the state of {port.name}" for port in wanted if port.state is None]

    keys = {port.key for port in ports}
    gone = [f"{name} ({key})" for key, name in used.items() if key not in keys and not is_ignored(key, name)]
    gone += [pattern for pattern in look.settings.ports if not any(_is_named(port.name, pattern) for port in ports)]
    yield look.unless_starting(MISSING.judge([f"port {name} is not there" for name in gone]))

    down = [port for port in wanted if port.state and not port.active]
    ever_up = [port for port in wanted if look.best(f"up {port.key}", port.active)]
    # A job that runs on while a port has been down since before the agent came does not need that port.
    code = DOWN if any(port in ever_up for port in down) else DOWN.at(PRE_SEPARATE)
    if down or not gone:  # a port that has vanished has not come up
        yield look.unless_starting(all_told(code.judge([_describe(port) for port in down]), unreadable))
    whole = not gone and len(up) == len(wanted)
    for finding in (_rates(look, up), _addresses(look, up)):
        if whole or not isinstance(finding, Sound):
            yield look.unless_starting(finding)
    yield from _flaps(look, wanted)


def _ports(look: Look) -> Iterator[Port]:
    folder = look.host.sys / "class/infiniband"
    for name in names_in(folder):
        card = folder / name
        if os.path.lexists(card / "device/physfn"):
            continue  # an SR-IOV function
        place = pci_address(card / "device") or name
        for number in names_in(card / "ports"):
            path = card / "ports" / number
            # Even reading some restricted functions floods the kernel log, so an ignored port is left alone.
            ignored = look.settings.ignores(name, f"{name}:{number}", place)
            state = None if ignored else _word(path / "state")
            roce = not ignored and read(path / "link_layer") == "Ethernet"
            yield Port(f"{name}:{number}", f"{place}:{number}", path, card, state, roce)


def _word(path: Path) -> str | None:
    """From a line such as `4: ACTIVE`."""
    return (read(path) or "").rpartition(":")[2].strip() or None


def _is_named(name: str, pattern: str) -> bool:
    return matches(pattern, name) or matches(pattern, name.rpartition(":")[0])


def _describe(port: Port) -> str:
    physical = _word(port.path / "phys_state")
    hint = ": no subnet manager has set it up" if port.state == "INIT" else ""
    return f"port {port.name} is {port.state}" + (f" ({physical})" if physical else "") + hint


def _is_in_use(look: Look, port: Port) -> bool:
    """Whether it is up or, at the first look of a boot, its counters say that it has been."""
    asked = look.memory.this_boot.setdefault("asked", [])
    if port.state is None or port.key in asked:
        return port.active
    asked.append(port.key)
    if port.active:
        return True
    if (interface := port.interface) and (flags := read_number(interface / "flags")) is not None:
        if not flags & _INTERFACE_UP:
            return False  # switched off on purpose
        if read_number(interface / "carrier_up_count"):
            return True
    return any(read_number(port.path / "counters" / name) for name in ("link_downed", "port_rcv_data"))


def _rates(look: Look, ports: list[Port]) -> Finding:
    rates = {port: _rate(port) for port in ports}
    alike: dict[tuple[object, ...], list[Port]] = {}
    slow = []
    for port, rate in rates.items():
        if rate is None:
            continue
        least = look.best(f"rate {port.key}", rate)
        named = not look.settings.ports or any(_is_named(port.name, pattern) for pattern in look.settings.ports)
        if look.settings.port_rate and named:
            least = look.settings.port_rate
        else:
            alike.setdefault((port.roce, read(port.card / "board_id"), read(port.path / "sm_lid")), []).append(port)
        if rate < least:
            slow.append(f"port {port.name} runs at {rate:g} Gb/s, not {least:g}")
    if slow:
        return SLOW.judge(slow)
    # One port behind all the others of its model and subnet was probably slow before the agent came. It might also
    # serve another network, so this alone takes no node out.
    for group in alike.values():
        last, *peers = sorted(group, key=lambda port: rates[port] or 0)
        if len(peers) >= _LEAST_PEERS and rates[last] != rates[peers[0]] == rates[peers[-1]]:
            message = f"port {last.name} runs at {rates[last]:g} Gb/s, and its peers at {rates[peers[0]]:g}"
            return SLOW.at(SUB_HEALTH).faulty(message)
    return all_told(SLOW.sound(), [f"the rate of {port.name}" for port in ports if rates[port] is None])


def _rate(port: Port) -> float | None:
    found = re.match(r"([0-9]+(\.[0-9]+)?) Gb/sec", read(port.path / "rate") or "")
    return float(found[1]) if found else None


def _addresses(look: Look, ports: list[Port]) -> Finding:
    """RoCE v2 needs a GID made from an IP address, and the kernel drops that GID when the address goes."""
    lost = []
    for port in ports:
        if port.interface and (port.path / "gids").is_dir():
            gids = (read(port.path / "gids" / str(index)) or "" for index in range(_GIDS_READ))
            routable = any(gid.strip("0:") and not gid.startswith("fe80") for gid in gids)
            if routable < look.best(f"gid {port.key}", routable):
                lost.append(f"port {port.name} has no GID for an IP address")
    return NO_ADDRESS.judge(lost)


def _flaps(look: Look, ports: list[Port]) -> Iterator[Finding]:
    drops = {}
    for port in ports:
        interface = port.interface
        count = read_number(interface / "carrier_down_count") if interface else None
        if count is None:
            count = read_number(port.path / "counters/link_downed")
        if count is not None:
            if look.host.uptime() < look.settings.boot_grace:
                look.memory.this_boot.pop(f"drops {port.key}", None)  # links bounce while they are being set up
            drops[port.name] = look.rise(f"drops {port.key}", count, HOUR_SECONDS)
    flapping = [f"port {name} went down {n} times in an hour" for name, n in drops.items() if n >= FLAPS_AN_HOUR]
    if flapping or (not any(drops.values()) and (drops or not ports)):  # it ends only with an hour of calm
        yield FLAPPING.judge(flapping)


CHECK = Check("rdma", look_at, (MISSING, DOWN, SLOW, FLAPPING, NO_ADDRESS), every=20)
