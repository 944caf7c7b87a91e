"""A GPU has as many NVLinks up as it has had, and as its peers have."""

from collections.abc import Iterator

from faultledger.model.levels import FREE_RESTART
from faultledger.node.checks.check import Code, Finding, Look
from faultledger.node.checks.nvidia.reading import Gpu
from faultledger.node.inventory import count_nvswitches

DOWN = Code("gpu-nvlink-down", FREE_RESTART, reboot=True, looks=2)


def judge(look: Look, gpu: Gpu, device: str, peers: list[Gpu]) -> Iterator[Finding]:
    if gpu.links_up is None or "instances" in gpu.errors:
        return
    switched = count_nvswitches(look.host) > 0
    # MIG turns a GPU's links off, and with no switch between them, the far ends too.
    if any(other.instances is not None for other in ([gpu] if switched else peers)):
        yield DOWN.sound(device)
        return
    wanted = look.best(f"links {gpu.address}", gpu.links_up)
    if gpu.links_up or switched:  # of PCIe cards, only some may have a bridge
        wanted = max(wanted, *(other.links_up or 0 for other in peers if other.model == gpu.model))
    message = f"{gpu.links_up} of {wanted:g} NVLinks are up"
    yield look.unless_starting(DOWN.judge([message] * (gpu.links_up < wanted), device))
