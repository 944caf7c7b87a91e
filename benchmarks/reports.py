"""Synthetic fault reports."""

import random
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

T = TypeVar("T")
Entry = dict[str, Any]
Target = tuple[str, str]  # node, device

REPORTS_PER_FAULT = 10
DECISIONS_PER_FAULT = 2  # `isolate` and `repair`
DEVICES = [str(number) for number in range(8)]

_START = datetime(2025, 1, 1, tzinfo=UTC)


def node_names(count: int, prefix: str = "gpu") -> list[str]:
    return [f"{prefix}-{number:06}" for number in range(count)]


def one_device_each(nodes: Sequence[str]) -> list[Target]:
    """In no order, as nodes fail."""
    targets = [(node, DEVICES[number % len(DEVICES)]) for number, node in enumerate(nodes)]
    random.Random(0).shuffle(targets)
    return targets


def report(target: Target, number: int = 0) -> Entry:
    return {
        "id": uuid.uuid4().hex,
        "source": "dmesg",
        "node": target[0],
        "device": target[1],
        "code": "xid-79",
        "message": "GPU has fallen off the bus.",
        "time": (_START + timedelta(milliseconds=number)).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    }


def storm(targets: Sequence[Target], length: int | None = None) -> Iterator[Entry]:
    """Every tenth report opens the next target's fault, while one is left. The others repeat any that is open."""
    choose = random.Random(0).randrange
    for number in range(length or len(targets) * REPORTS_PER_FAULT):
        newest, repeat = divmod(number, REPORTS_PER_FAULT)
        is_new = not repeat and newest < len(targets)
        yield report(targets[newest if is_new else choose(min(newest + 1, len(targets)))], number)


def inventory(nodes: Sequence[str]) -> list[Entry]:
    return [{"type": "node", "node": node, "devices": DEVICES, "rack": f"r{n // 16}"} for n, node in enumerate(nodes)]


def job(name: str, nodes: Sequence[str]) -> Entry:
    pods = [{"node": node, "devices": DEVICES} for node in nodes]
    return {"type": "job", "job": name, "nodes": pods, "strategies": ["retry", "recover", "dump"], "reschedule": "pod"}


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
