"""A GPU has as many NVLinks up as it has had, and as its peers have."""

from collections.abc import Iterator

from faultledger.model.levels import FREE_RESTART
from faultledger.node.checks.check import Code, Finding, Look
from faultledger.node.checks.nvidia.fabric import is_switched, waits_for_partition
from faultledger.node.checks.nvidia.reading import Gpu

DOWN = Code("gpu-nvlink-down", FREE_RESTART, reboot=True, looks=2)


def _is_on_a_board(gpu: Gpu) -> bool:
    return "SXM" in (gpu.model or "")


def judge(look: Look, gpu: Gpu, device: str, peers: list[Gpu]) -> Iterator[Finding]:
    if gpu.links_up is None or "instances" in gpu.errors:
        return
    switched = is_switched(look, peers)
    # MIG turns a GPU's links off, and with no switch between them, the far ends too.
    if any(other.has_mig_on for other in ([gpu] if switched else peers)):
        yield DOWN.sound(device)
        return
    if switched and not gpu.links_up and waits_for_partition(look):
        return
    wanted = look.best(f"links {gpu.address}", gpu.links_up)
    if gpu.links_up or switched or _is_on_a_board(gpu):  # of PCIe cards, only some may have a bridge
        wanted = max(wanted, *(other.links_up or 0 for other in peers if other.model == gpu.model))
    message = f"{gpu.links_up} of {wanted:g} NVLinks are up"
    yield look.unless_starting(DOWN.judge([message] * (gpu.links_up < wanted), device))
