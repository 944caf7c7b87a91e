"""InfiniBand and RoCE ports: there, up, at their rate, steady, and with an address.

An uncabled port looks just like one whose cable has failed, and a management port like one that jobs use. So, unless
the settings name the ports, one counts only with evidence: the agent has seen it up, or its counters say that it has
been. An Ethernet port takes its node out only if it has carried RDMA traffic.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from faultledger.model.levels import FREE_RESTART, PRE_SEPARATE, SEPARATE, SUB_HEALTH
from faultledger.model.names import device_key, matches
from faultledger.node.checks.check import (
    HOUR_SECONDS,
    Code,
    Faulty,
    Finding,
    HealthCheck,
    Healthy,
    Scan,
    Unsure,
    unless_unreadable,
    with_counters,
)
from faultledger.node.checks.ports import Port, find_ports, word
from faultledger.node.machine.host import MELLANOX, Host, is_pci_address

MISSING = Code("nic-missing", SEPARATE, scans=2)
DOWN = Code("link-down", SEPARATE, scans=2)
SLOW = Code("link-slow", PRE_SEPARATE, scans=2)
FLAPPING = Code("link-flapping", PRE_SEPARATE)
NO_ADDRESS = Code("roce-gid-missing", PRE_SEPARATE, scans=2)
HUNG = Code("nic-hung", FREE_RESTART, reboot=True, scans=2)

FLAPS_AN_HOUR = 3  # a switch that reboots causes one or two on every node
_LEAST_PEERS = 3
_GIDS_READ = 16
_INTERFACE_UP = 0x1
_BONDS = ("bond", "team")
_TRAFFIC = ("rx_write_requests", "rx_read_requests", "rx_atomic_requests")
_ERRORS = (
    "counters/link_downed", "counters/link_error_recovery", "counters/symbol_error", "counters/port_rcv_errors",
    "counters/local_link_integrity_errors", "counters/port_xmit_discards", "hw_counters/rx_drops",
    "hw_counters/retrans_timeout_events", "hw_counters/unresponsive_remote_events",
)  # fmt: skip


def inspect(scan: Scan) -> Iterator[Finding]:
    host, patterns, ports = scan.host, scan.settings.ports, list(find_ports(scan))
    used: dict[str, str] = scan.memory.lasting.setdefault("used", {})
    if not (ports or used or patterns):
        return
    if sum(port.active for port in ports) >= len(used):
        used.clear()  # as many are up as ever: a cable or a card may have moved
    used |= {port.key: port.name for port in ports if _is_in_use(scan, port) or port.key in used}
    if patterns:
        wanted = [port for port in ports if any(map(port.is_named, patterns)) and not port.is_ignored]
        minor = set()
    else:
        wanted = [port for port in ports if port.key in used and not port.is_ignored]
        minor = _without_rdma(scan, wanted)
    returned = _lent_to_pods(scan, ports, used)
    # A pod's interface comes back switched off, and stays so until the next pod takes it.
    wanted = [port for port in wanted if port.active or port.key not in returned or not _is_switched_off(host, port)]
    up = [port for port in wanted if port.active]
    unreadable = [f"the state of {port.name}" for port in wanted if port.state is None]

    def graded(judge: Callable[[list[Port]], Finding], ports: list[Port]) -> Finding:
        """Trouble on a port that no job is known to need only marks the node."""
        finding = judge([port for port in ports if port.key not in minor])
        lesser = judge([port for port in ports if port.key in minor])
        if isinstance(lesser, Faulty) and not isinstance(finding, Faulty):
            finding = lesser.code.at(SUB_HEALTH).faulty(f"{lesser.message}; it has carried no RDMA traffic")
        return _with_errors(host, finding, ports)

    missing = list(_missing(scan, ports, used, minor))
    yield from map(scan.unless_starting, missing)
    gone = any(isinstance(finding, Faulty) and finding.code.level != SUB_HEALTH for finding in missing)

    down = [port for port in wanted if port.state and not port.active]
    ever_up = [port for port in wanted if scan.best(f"up {port.key}", port.active)]

    def judge_down(ports: list[Port]) -> Finding:
        # A job that runs on while a port has been down since before the agent came does not need that port.
        code = DOWN if any(port in ever_up for port in ports) else DOWN.at(PRE_SEPARATE)
        return code.judge([_describe(host, port) for port in ports])

    if down or not gone:  # a port that has vanished has not come up
        yield scan.unless_starting(unless_unreadable(graded(judge_down, down), unreadable))
    whole = not gone and all(port.active or port.key in minor for port in wanted)
    own = [port for port in up if port.key not in returned]  # a move drops an interface's addresses
    for finding in (graded(lambda some: _rates(scan, some), up), graded(lambda some: _addresses(scan, some), own)):
        if whole or not isinstance(finding, Healthy):
            yield scan.unless_starting(finding)
    if isinstance(flaps := graded(lambda some: _flaps(scan, some), wanted), Faulty | Healthy):
        yield flaps
    yield from _efa(scan, wanted)


def _lent_to_pods(scan: Scan, ports: list[Port], used: dict[str, str]) -> set[str]:
    """The keys of the ports whose device or interface a container has had since the boot."""
    memory, keys = scan.memory.this_boot, {port.key for port in ports}
    away = {port.key for port in ports if port.roce and not port.interfaces}
    away |= {key for key in used.keys() - keys if _is_lent(scan.host, key.rpartition(":")[0])}
    for key in away:
        memory.pop(f"drops {key}", None)  # each move takes the link down, which is no flap
    memory["lent"] = sorted(away.union(memory.get("lent", ())))
    return set(memory["lent"])


def _is_switched_off(host: Host, port: Port) -> bool:
    flags = host.read_number(port.interface / "flags") if port.interface else None
    return flags is not None and not flags & _INTERFACE_UP


def _without_rdma(scan: Scan, ports: list[Port]) -> set[str]:
    """The keys of the Ethernet ports that have never been seen to carry RDMA traffic, those that are gone included."""
    memory = scan.memory.lasting
    minor, carriers = set(memory.get("without RDMA", ())), set(memory.get("with RDMA", ()))
    for port in ports:
        if port.roce and port.key not in carriers:
            (carriers if _has_traffic(scan.host, port) else minor).add(port.key)
    minor -= carriers
    memory["without RDMA"], memory["with RDMA"] = sorted(minor), sorted(carriers)
    return minor


def _has_traffic(host: Host, port: Port) -> bool:
    # RDMA over a bond has a device of its own, such as mlx5_bond_0.
    if port.interface and _is_in_a_bond(host, port.interface) and "bond" not in port.card.name:
        return False
    requests = [host.read_number(port.path / "hw_counters" / name) for name in _TRAFFIC]
    if any(count is not None for count in requests):
        return any(requests)
    return bool(host.read_number(port.path / "counters/port_rcv_data"))


def _is_in_a_bond(host: Host, interface: Path) -> bool:
    return host.exists(interface / "bonding_slave") or host.link_name(interface / "master").startswith(_BONDS)


def _missing(scan: Scan, ports: list[Port], used: dict[str, str], minor: set[str]) -> Iterator[Finding]:
    patterns, keys = scan.settings.ports, {port.key for port in ports}
    listed: dict[str, list[str]] = scan.memory.lasting.setdefault("named", {})  # the keys that each pattern has meant
    meant = {pattern: [port.key for port in ports if port.is_named(pattern)] for pattern in patterns}
    # While one is missing, the names of the others may have shifted.
    is_whole = all(len(now) >= len(listed.get(pattern, ())) for pattern, now in meant.items())
    listed |= {pattern: now for pattern, now in meant.items() if now and (is_whole or pattern not in listed)}
    if patterns:
        expected = {key: used.get(key, pattern) for pattern in patterns for key in listed.get(pattern, ())}
    else:
        expected = used
    gone = {
        key: f"port {name} ({key}) is not there"
        for key, name in expected.items()
        if key not in keys
        and not scan.settings.ignores(name, name.rpartition(":")[0], place := key.rpartition(":")[0])
        and not _is_lent(scan.host, place)
    }
    unseen = []
    for pattern in patterns:
        is_explained = pattern in listed and not expected.keys() <= keys
        if meant[pattern] or is_explained or scan.settings.ignores(pattern):
            continue
        names = ", ".join(dict.fromkeys(port.card.name for port in ports)) or "none"
        message = f"`ports` names {pattern}, which is not there: the node has {names}"
        if _has_lent_a_card(scan.host, ports):
            yield Unsure(f"port {pattern} is not there, and a container or a virtual machine may have it", needed=False)
        elif ports and not any(_is_alike(pattern, port) for port in ports):
            yield Unsure(message)  # a mistake in the settings is likelier than a fault, and is on every node
        else:
            unseen.append(message)
    if needed := [message for key, message in gone.items() if key not in minor]:
        yield MISSING.judge(needed + unseen)
    elif unseen:  # no running job can be using a port that was never there
        yield MISSING.at(PRE_SEPARATE).judge(unseen)
    else:
        yield MISSING.at(SUB_HEALTH).judge(list(gone.values()))


def _is_alike(pattern: str, port: Port) -> bool:
    """Whether a name differs from one of the port's in its numbers alone."""
    names = (port.name, port.card.name, *port.interfaces)
    shape = re.sub("[0-9]+", "0", device_key(pattern))
    return is_pci_address(f"{device_key(pattern)}.0"[:12]) or any(
        matches(shape, re.sub("[0-9]+", "0", name.lower())) for name in names
    )


def _is_lent(host: Host, address: str) -> bool:
    """Whether the card is on the bus, and a virtual machine or another network namespace may have its RDMA device."""
    driver = host.link_name(host.sys / "bus/pci/devices" / address / "driver")
    is_exclusive = host.read(host.sys / "module/ib_core/parameters/netns_mode") in ("N", "0")
    return "vfio" in driver or (bool(driver) and is_exclusive)


def _has_lent_a_card(host: Host, ports: list[Port]) -> bool:
    cards = {device.address for device in host.pci_devices() if device.vendor == MELLANOX} - host.switch_managers()
    return any(_is_lent(host, address) for address in cards - {port.place for port in ports})


def _describe(host: Host, port: Port) -> str:
    physical = word(host, port.path / "phys_state")
    hint = ": no subnet manager has set it up" if port.state == "INIT" else ""
    return f"port {port.name} is {port.state}" + (f" ({physical})" if physical else "") + hint


def _with_errors(host: Host, finding: Finding, ports: list[Port]) -> Finding:
    """With the error counters of the ports that a fault names."""
    named = [port for port in ports if isinstance(finding, Faulty) and f"port {port.name} " in finding.message]
    counts = {
        f"{port.name}.{file.partition('/')[2]}": host.read_number(port.path / file)
        for port in named
        for file in _ERRORS
    }
    return with_counters(finding, {name: count for name, count in counts.items() if count is not None})


def _efa(scan: Scan, ports: list[Port]) -> Iterator[Finding]:
    """After one command with no completion, the driver gives the device up. Its other counters may blame a peer."""
    host = scan.host
    counts = {port: host.read_number(port.card / "hw_counters/no_completion_cmds") for port in ports if not port.roce}
    if any(count is not None for count in counts.values()):
        hung = [f"port {port.name} has stopped answering its driver" for port, count in counts.items() if count]
        yield _with_errors(host, HUNG.judge(hung), ports)
    if any(host.link_name(port.card / "device/driver") == "efa" for port in ports):
        yield Unsure("EFA shows its links as up whatever happens", needed=False)


def _is_in_use(scan: Scan, port: Port) -> bool:
    """Whether it is up or, at the first scan of a boot, its counters say that it has been."""
    asked = scan.memory.this_boot.setdefault("asked", [])
    if port.state is None or port.key in asked:
        return port.active
    asked.append(port.key)
    if port.active:
        return True
    if _is_switched_off(scan.host, port):
        return False
    if port.interface and scan.host.read_number(port.interface / "carrier_up_count"):
        return True
    return any(scan.host.read_number(port.path / "counters" / name) for name in ("link_downed", "port_rcv_data"))


def _rates(scan: Scan, ports: list[Port]) -> Finding:
    rates = {port: port_rate(scan.host, port) for port in ports}
    alike: dict[tuple[object, ...], list[Port]] = {}
    slow = []
    for port, rate in rates.items():
        if rate is None:
            continue
        least = scan.best(f"rate {port.key}", rate)
        if scan.settings.port_rate:
            least = scan.settings.port_rate
        else:
            alike.setdefault(
                (port.roce, scan.host.read(port.card / "board_id"), scan.host.read(port.path / "sm_lid")), []
            ).append(port)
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
    return unless_unreadable(SLOW.healthy(), [f"the rate of {port.name}" for port in ports if rates[port] is None])


def port_rate(host: Host, port: Port) -> float | None:
    found = re.match(r"([0-9]+(\.[0-9]+)?) Gb/sec", host.read(port.path / "rate") or "")
    return float(found[1]) if found else None


def _addresses(scan: Scan, ports: list[Port]) -> Finding:
    """RoCE v2 needs a GID made from an IP address, and the kernel drops that GID when the address goes."""
    lost = []
    for port in ports:
        if port.interface and scan.host.exists(port.path / "gids"):
            routable = any(_is_own_address(scan.host, port, str(index)) for index in range(_GIDS_READ))
            if routable < scan.best(f"gid {port.key}", routable):
                lost.append(f"port {port.name} has no GID for an IP address")
    return NO_ADDRESS.judge(lost)


def _is_own_address(host: Host, port: Port, index: str) -> bool:
    """A pod's macvlan interface has GIDs in the same table, which go with the pod."""
    gid = host.read(port.path / "gids" / index) or ""
    if not gid.strip("0:") or gid.startswith("fe80"):
        return False
    interface = host.read(port.path / "gid_attrs/ndevs" / index)
    return not interface or interface in port.interfaces or interface in host.names_in(host.sys / "class/net")


def _flaps(scan: Scan, ports: list[Port]) -> Finding:
    drops = {}
    for port in ports:
        interface = port.interface
        count = scan.host.read_number(interface / "carrier_down_count") if interface else None
        if count is None:
            count = scan.host.read_number(port.path / "counters/link_downed")
        if count is not None:
            # A container's interface is out of sight, so another counter is read, from a baseline of its own.
            at_home, away = f"drops {port.key}", f"drops away {port.key}"
            key, other = (away, at_home) if port.roce and not port.interfaces else (at_home, away)
            scan.memory.this_boot.pop(other, None)
            if scan.host.uptime() < scan.settings.boot_grace:
                scan.memory.this_boot.pop(key, None)  # links bounce while they are being set up
            drops[port.name] = scan.rise(key, count, HOUR_SECONDS)
    flapping = [f"port {name} went down {n} times in an hour" for name, n in drops.items() if n >= FLAPS_AN_HOUR]
    if flapping or (not any(drops.values()) and (drops or not ports)):
        return FLAPPING.judge(flapping)
    return Unsure("flapping ends only with an hour of calm")


CHECK = HealthCheck("rdma", inspect, (MISSING, DOWN, SLOW, FLAPPING, NO_ADDRESS, HUNG), every=20)
