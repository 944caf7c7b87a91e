"""The scheduler's side, for the API."""

from typing import Any

from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.state import State
from faultledger.core.scheduler.apply import ComponentRow
from faultledger.model.times import to_datetime
from faultledger.model.view_types import SchedulerView


def node_summary(state: State, row: Node) -> dict[str, Any]:
    said = state.scheduler.get(row.key)
    return {
        "scheduler": said
        and SchedulerView(
            down=said.down,
            drained=said.drained,
            busy=said.busy,
            message=said.message,
            since=to_datetime(said.since),
            cpu_only=said.cpu_only,
            off=said.off,
            rebooting=said.rebooting,
            machine=said.machine,
        )
    }


def fleet_summary(state: State) -> dict[str, Any]:
    return {
        "components": sorted(state.table(ComponentRow)),
        "out_in_scheduler": sum(
            (said.down or said.drained) and (key not in state.nodes or state.nodes[key].out_since is None)
            for key, said in state.scheduler.items()
        ),
    }
