"""What the synthetic cluster is made of, and what goes wrong in it."""

from typing import Any, NamedTuple

CLUSTER = "demo"
NODES = [f"gpu-{number:03d}" for number in range(1, 129)]
DEVICES = [str(number) for number in range(8)]
_NODES_PER_RACK = 16
_NODES_PER_LEAF = 4

# The built-in policy, with some site codes, and with quarantines and waits short enough to watch.
POLICY = {
    "codes": {
        "fan-slow": {"level": "SubHealthFault", "description": "a fan runs below its target speed"},
        "gpu-hot": {"level": "SubHealthFault", "description": "clocks are throttled by temperature"},
        "row-remap-pending": {"level": "FreeRestartNPU", "description": "a memory row remap waits for a reset"},
        "ib-link-flap": {"level": "PreSeparateNPU", "description": "an InfiniBand port keeps going down"},
        "ib-port-down": {"level": "PreSeparateNPU", "description": "an InfiniBand port is down"},
        "psu-failed": {"level": "SeparateNPU", "description": "a power supply has failed"},
    },
    "frequency": [{"name": "repeat-offender", "codes": ["*"], "times": 3, "within": "15m", "release_after": "10m"}],
    "guard": {"max_share": 0.2},
    "ladder": {"within": "15m"},
    "checks": {"drain_within": "3m"},
}


class DemoJob(NamedTuple):
    nodes: list[str]
    user: str
    settings: dict[str, Any]


JOBS = {
    "llm-pretrain": DemoJob(NODES[2:50], "team-llm", {"strategies": ["retry", "recover", "dump"], "reschedule": "pod"}),
    "video-diffusion": DemoJob(NODES[52:76], "team-vision", {"strategies": ["recover", "dump"], "reschedule": "pod"}),
    "rlhf-tune": DemoJob(NODES[80:92], "team-llm", {"strategies": ["dump"]}),
    "speech-finetune": DemoJob(NODES[96:102], "team-speech", {"reschedule": "pod"}),
    "nightly-eval": DemoJob(NODES[112:114], "ci", {}),
}


HANGING_JOB, SLOW_JOB = "speech-finetune", "rlhf-tune"
ROLLOUT_NODES = NODES[120:]


class FaultKind(NamedTuple):
    code: str
    message: str
    weight: int
    lasts: tuple[int, int] | None = None  # seconds; None for an event, which a repair or its ttl closes
    whole_node: bool = False


FAULT_KINDS = {
    kind.code: kind
    for kind in (
        FaultKind("xid-63", "row remapping event recorded", 5),
        FaultKind("xid-92", "high single-bit ECC error rate", 4),
        FaultKind("gpu-hot", "GPU at 91 C, clocks throttled", 5, lasts=(40, 150)),
        FaultKind("fan-slow", "fan 3 at 2,100 rpm", 2, lasts=(90, 240), whole_node=True),
        FaultKind("ib-link-flap", "mlx5_2 went down 4 times in a minute", 2, lasts=(60, 180), whole_node=True),
        FaultKind("row-remap-pending", "row remap pending", 1, lasts=(120, 300)),
        FaultKind("xid-48", "double-bit ECC error", 2),
        FaultKind("xid-74", "NVLink error on link 5", 2),
        FaultKind("xid-119", "GSP did not answer in time", 2),
        FaultKind("xid-79", "fell off the bus", 1),
        FaultKind("psu-failed", "PSU 2 has no output", 1, lasts=(180, 360), whole_node=True),
    )
}


def nodes_behind(leaf: int) -> list[str]:
    return NODES[leaf * _NODES_PER_LEAF : (leaf + 1) * _NODES_PER_LEAF]


def inventory() -> list[dict[str, Any]]:
    return [
        {
            "type": "node",
            "node": node,
            "rack": f"rack-{chr(ord('a') + index // _NODES_PER_RACK)}",
            "domains": {"leaf": f"leaf{index // _NODES_PER_LEAF}"},
            "devices": [{"id": device, "serial": f"DEMO{index + 1:03d}{device}"} for device in DEVICES],
            "driver": "570.86",
            "checks": True,
        }
        for index, node in enumerate(NODES)
    ]
