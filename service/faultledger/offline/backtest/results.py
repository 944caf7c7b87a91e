"""What a backtest finds. These are also the fields of its JSON."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from msgspec import Struct

from faultledger.model.decisions import DecisionJson


class Figures(Struct, kw_only=True):
    decisions: int
    actions: dict[str, int]
    node_hours: float
    device_hours: float
    peak_nodes: int
    jobs_interrupted: int
    faults: int
    faults_while_out: int  # opened on hardware that was already cordoned or isolated
    incidents: int = 0
    people_called: int = 0  # by `escalate` and `overdue`
    nodes_out: list[float]  # the mean over each of some equal slices of the history


class Difference(Struct, kw_only=True):
    only_in: Literal["candidate", "in_force"]
    decision: DecisionJson


class Outcome(Struct, kw_only=True):
    name: str
    policy: dict[str, Any]
    figures: Figures
    added: int
    removed: int
    differences: list[Difference]  # the earliest ones


class Backtest(Struct, kw_only=True):
    entries: int
    start: datetime
    end: datetime
    in_force: Figures
    candidates: list[Outcome]
    older_engine: int | None = None  # the history began under this earlier version, and is folded under today's rules


class BacktestStatus(Struct, kw_only=True):
    """It is over once it has a `result` or a `problem`."""

    id: UUID
    done: int
    total: int  # entries, times candidates
    waiting: int  # candidates that no worker has taken
    fleet_idle: bool  # no worker is running any backtest
    workers: int  # how many have had a part in it
    problem: str | None
    result: Backtest | None
