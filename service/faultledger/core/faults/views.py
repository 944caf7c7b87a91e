"""A node's faults, for the API."""

from typing import Any

from faultledger.core.fleet.fault_rows import Fault
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.state import State
from faultledger.model.levels import LEVEL, STANDINGS
from faultledger.model.times import to_datetime
from faultledger.model.view_types import FaultView


def node_summary(state: State, row: Node) -> dict[str, Any]:
    episodes = [fault.episode for fault in state.active.get(row.key, {}).values()]
    return {"open_faults": sum(1 for episode in episodes if episode and episode.open)}


def node_details(state: State, row: Node) -> dict[str, Any]:
    return {"faults": [view for fault in state.faults_on(row.key) if (view := _fault(state, row, fault))]}


def _fault(state: State, row: Node, fault: Fault) -> FaultView | None:
    episode = fault.episode
    if episode is None:
        return None
    level, rule = episode.worst
    return FaultView(
        device=row.targets[fault.device].name,
        code=state.code_name(fault),
        level=level,
        action=STANDINGS[LEVEL[level].standing],
        rule=rule,
        open=episode.open,
        opened_at=to_datetime(episode.opened_at),
        repeats=episode.repeats,
        hidden_by=episode.hiding,
        message=episode.message,
        causes=episode.causes,
        incident=episode.incident or None,
        position=episode.position,
    )
