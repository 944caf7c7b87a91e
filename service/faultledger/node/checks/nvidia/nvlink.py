"""A GPU has as many NVLinks up as it has had, and as its peers have."""

import re
from collections.abc import Iterator

from faultledger.model.levels import FREE_RESTART
from faultledger.node.checks.check import Code, Finding, Scan
from faultledger.node.checks.nvidia.fabric import (
    has_joined_now,
    is_blackwell_module,
    is_switched,
    links_are_off,
    waits_for_partition,
)
from faultledger.node.checks.nvidia.reading import Gpu

DOWN = Code("gpu-nvlink-down", FREE_RESTART, reboot=True, scans=2)

# Since Hopper, the name of a GPU on a board has no "SXM". A card's ends in "PCIe" or "NVL".
_BOARD_MODEL = re.compile(r"\bH100 .*HBM|\b(H20|H200|H800)$")
_MESH_LINKS = 6  # up to Volta
_LEAST_OF_A_BOARD = 4


def judge(scan: Scan, gpu: Gpu, device: str, peers: list[Gpu]) -> Iterator[Finding]:
    if gpu.links_up is None or "instances" in gpu.errors:
        return
    switched = is_switched(scan, peers)
    # MIG turns a GPU's links off, and with no switch between them, the far ends too.
    if links_are_off(scan) or any(other.has_mig_on for other in ([gpu] if switched else peers)):
        yield DOWN.healthy(device)
        return
    if switched and not gpu.links_up and waits_for_partition(scan):
        return
    wanted = scan.best(f"links {gpu.address}", gpu.links_up)
    twins = [other for other in peers if other.model == gpu.model]
    most = max(other.links_up or 0 for other in twins)
    # In a virtual machine's share of an older board's mesh, the links to the other GPUs are down, and unevenly.
    is_a_share = scan.host.is_virtual and not switched and most <= _MESH_LINKS and len(twins) < 2 * _LEAST_OF_A_BOARD
    # A bridge brings up all of a card's links. On a board, a GPU that has lost its links takes some from each peer.
    model, slots = gpu.model or "", len(gpu.links or ())
    is_on_a_board = (
        "SXM" in model or is_blackwell_module(gpu) or (most < slots and _BOARD_MODEL.search(model) is not None)
    )
    if (gpu.links_up or switched or is_on_a_board) and not is_a_share:  # of PCIe cards, only some may have a bridge
        wanted = max(wanted, most)
    if not wanted and is_on_a_board and len(twins) >= _LEAST_OF_A_BOARD and has_joined_now(gpu):
        wanted = slots  # every GPU has lost its links, so none shows how many there should be
    message = f"{gpu.links_up} of {wanted:g} NVLinks are up"
    yield scan.unless_starting(DOWN.judge([message] * (gpu.links_up < wanted), device))
