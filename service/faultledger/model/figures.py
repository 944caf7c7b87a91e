"""What a node's tasks and checks measured, as the REST API shows it."""

from datetime import datetime

from msgspec import Struct


class FigureValue(Struct):
    decision: int
    time: datetime
    value: float


class Figure(Struct, kw_only=True):
    task: str | None  # null for a check that had none
    name: str
    latest: FigureValue
    peers: int  # the other nodes of its model and device count whose latest run of the task has this figure
    peer_median: float | None
    earlier: list[FigureValue]  # its own, newest first
    earlier_median: float | None


class NodeFigures(Struct):
    node: str
    items: list[Figure]
