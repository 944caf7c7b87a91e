"""Short ways to say what happens to a node."""

from typing import Any

from tests.support import Cluster

NODES = [f"gpu-{number:04}" for number in range(1, 1001)]


def fault(node: str, level: str = "SeparateNPU", **fields: Any) -> dict[str, Any]:
    return {"node": node, "code": "broken", "level": level, **fields}


def recovery(node: str, **fields: Any) -> dict[str, Any]:
    return {"node": node, "code": "broken", "assertion": "recover", **fields}


def logged(cluster: Cluster, kind: str) -> list[dict[str, Any]]:
    return [entry for entry in cluster.get("/entries", limit=10_000)["items"] if entry["type"] == kind]


def applied(cluster: Cluster) -> list[dict[str, Any]]:
    return logged(cluster, "applied")


def said(cluster: Cluster) -> list[tuple[str, set[str]]]:
    """What has been logged of the scheduler's word, in order."""
    flags = ("down", "drained", "busy", "cpu_only", "off", "rebooting")
    return [(entry["node"], set(filter(entry.get, flags))) for entry in logged(cluster, "scheduler")]


def answers(cluster: Cluster) -> list[tuple[int, bool]]:
    return sorted((entry["decision"], entry["ok"]) for entry in applied(cluster))
