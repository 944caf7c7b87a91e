"""What `run` would tell of a hang and of a slow node, in a synthetic job of eight ranks a node."""

from random import Random
from typing import Any

from faultledger.formats.fields.hostlist import compress

_NODE, _LOCAL_RANK = 1, 5
_RANK = 8 * _NODE + _LOCAL_RANK
_SCRIPT = ["train_step (train.py:141)", "main (train.py:212)", "<module> (train.py:230)"]
_STUCK = ["synchronize (torch/cuda/__init__.py:1040)", "clip_gradients (optim.py:57)", *_SCRIPT]
_WAITING = ["all_reduce (torch/distributed/distributed_c10d.py:2810)", "clip_gradients (optim.py:61)", *_SCRIPT]
_BEHIND = ["all_reduce (torch/distributed/distributed_c10d.py:2810)", "average_loss (metrics.py:33)", *_SCRIPT]


def hang(job: str, nodes: list[str], message: str, random: Random) -> dict[str, Any]:
    node = nodes[_NODE]
    culprit, beside = f"rank {_RANK} on {node}", f"ranks 8-{_RANK - 1}, {_RANK + 1}-15 on {node}"
    others = f"ranks 0-7, 16-{8 * len(nodes) - 1} on {compress(set(nodes) - {node})}"
    diagnosis = {
        "waits": [
            {"who": beside, "waits_for": culprit, "operation": "all_reduce 88214", "group": "tensor_parallel"},
            {
                "who": others,
                "waits_for": f"ranks 8-15 on {node}",
                "operation": "all_reduce 4107",
                "group": "default_pg",
            },
        ],
        "stacks": [
            {"who": culprit, "frames": _STUCK, "named": True},
            {"who": beside, "frames": _WAITING},
            {"who": others, "frames": _BEHIND},
        ],
        **_step_times(nodes, 1, random),
    }
    seconds = 60 if message == "fault" else 12
    error = f"no collective has finished for {seconds} s: all wait for {culprit}, in {_STUCK[0]}"
    return _entry(job, node, message, "hang", error, diagnosis)


def slow_node(job: str, nodes: list[str], random: Random) -> dict[str, Any]:
    error = f"{nodes[_NODE]} is slow: rank {_RANK} needs 14% longer than its peers for its own part of a step"
    return _entry(job, nodes[_NODE], "notice", "slow", error, _step_times(nodes, 1.14, random))


def _step_times(nodes: list[str], worst: float, random: Random) -> dict[str, Any]:
    ratios = {node: round(random.uniform(0.985, 1.015), 3) for node in nodes} | {nodes[_NODE]: worst}
    slowest_first = sorted(ratios.items(), key=lambda pair: -pair[1])
    times = [{"node": node, "seconds": round(1.8 * ratio, 3), "ratio": ratio} for node, ratio in slowest_first]
    return {"step_times": times, "usual_seconds": 1.8}


def _entry(job: str, node: str, message: str, symptom: str, error: str, diagnosis: dict[str, Any]) -> dict[str, Any]:
    found = {"symptom": symptom, "culprit": node, "ranks": [_RANK], "error": error, "diagnosis": diagnosis}
    return {"type": "agent", "job": job, "message": message, **found}
