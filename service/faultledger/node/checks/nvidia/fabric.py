"""A GPU behind NVSwitches has joined their fabric, without which CUDA does not start, and the fabric is well."""

from collections.abc import Iterator

from faultledger.model.levels import PRE_SEPARATE, SUB_HEALTH
from faultledger.node.checks.check import Code, Finding, Look
from faultledger.node.checks.nvidia.reading import Gpu, error_name
from faultledger.node.inventory import count_nvswitches

UNHEALTHY = Code("gpu-fabric", PRE_SEPARATE, looks=2)

_NO_FABRIC, _NOT_STARTED, _COMPLETED = 0, 1, 3
# Two-bit fields of the health mask, by their shift. In each, 0 is "not supported", 1 is true and 2 is false.
_TRUE = 1
_DEGRADED_BANDWIDTH = 0
_TROUBLES = {2: "a route is being recovered", 4: "a route is unhealthy", 6: "it is recovering from an access time-out"}
_MISCONFIGURED, _CONFIGURED_WELL = 8, 1  # four bits; the values above name a mistake


def judge(look: Look, gpu: Gpu, device: str, _: list[Gpu]) -> Iterator[Finding]:
    if (fabric := gpu.fabric) is None or fabric.state == _NO_FABRIC:
        return
    ever_started = look.best(f"fabric {gpu.address}", fabric.state) > _NOT_STARTED
    if not (ever_started or count_nvswitches(look.host)):
        return  # nothing shows that there is a fabric to join
    if fabric.state != _COMPLETED:
        troubles = ["the GPU has not joined the NVLink fabric; is the fabric manager running?"]
    elif fabric.status:
        troubles = [f"the GPU failed to join the NVLink fabric: {error_name(fabric.status)}"]
    else:
        troubles = [
            f"NVLink fabric: {text}" for shift, text in _TROUBLES.items() if fabric.health >> shift & 3 == _TRUE
        ]
        if (mistake := fabric.health >> _MISCONFIGURED & 0xF) > _CONFIGURED_WELL:
            troubles.append(f"NVLink fabric: incorrect configuration {mistake}")
    if not troubles and fabric.health >> _DEGRADED_BANDWIDTH & 3 == _TRUE:
        yield UNHEALTHY.at(SUB_HEALTH).faulty("NVLink fabric: bandwidth is degraded", device)
    else:
        yield look.unless_starting(UNHEALTHY.judge(troubles, device))
