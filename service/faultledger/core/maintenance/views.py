"""Silences, windows and the faults that are hidden, for the API."""

from faultledger.core.fleet.state import State
from faultledger.core.maintenance.rows import WINDOW
from faultledger.core.maintenance.silences import SilenceRow
from faultledger.core.maintenance.windows import WindowRow
from faultledger.model.times import to_datetime
from faultledger.model.view_types import HiddenFault, SilenceView, WindowView


def silences(state: State) -> list[SilenceView]:
    return [
        SilenceView(
            name=row.name,
            node=row.node,
            device=row.device,
            code=row.code,
            rack=row.rack,
            discard=row.discard,
            actor=row.actor,
            reason=row.reason,
            since=to_datetime(row.start),
            until=to_datetime(row.end),
            hiding=len(state.silenced.get(key, ())),
        )
        for key, row in sorted(state.table(SilenceRow).items())
    ]


def windows(state: State) -> list[WindowView]:
    return [
        WindowView(
            name=row.name,
            nodes=row.nodes,
            rack=row.rack,
            domain=row.domain,
            since=to_datetime(row.start),
            until=to_datetime(row.end),
            begun=row.begun,
            actor=row.actor,
            reason=row.reason,
        )
        for _, row in sorted(state.table(WindowRow).items())
    ]


def _windows_on(state: State, node: str) -> list[str]:
    rows = state.table(WindowRow)
    holds = (hold for target in state.nodes[node].targets.values() for hold in target.holds.values())
    return [rows[hold.window].name for hold in holds if hold.window and hold.window in rows]


def hidden_faults(state: State) -> list[HiddenFault]:
    silences = state.table(SilenceRow)
    return [
        HiddenFault(
            node=state.nodes[fault.node].name,
            device=state.nodes[fault.node].targets[fault.device].name,
            code=state.code_name(fault),
            level=episode.worst[0],
            opened_at=to_datetime(episode.opened_at),
            message=episode.message,
            hidden_by=episode.hiding,
            silences=[silences[key].name for key in episode.silences],
            windows=_windows_on(state, fault.node) if episode.hiding == WINDOW else [],
        )
        for fault in state.all_active()
        if (episode := fault.episode) and episode.hiding
    ]
