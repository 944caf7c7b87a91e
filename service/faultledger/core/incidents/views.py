"""Incidents, for the API."""

from typing import Any

from faultledger.core.fleet.state import State
from faultledger.core.incidents.rows import Gathering, Incident
from faultledger.model.times import to_datetime
from faultledger.model.view_types import GatheringView, IncidentView


def incidents(state: State) -> list[IncidentView]:
    """Those that are open."""
    return [
        IncidentView(
            incident=row.number,
            domain=row.domain,
            decision=row.seq,
            shadow=not row.published,
            began_at=to_datetime(row.began_at),
            opened_at=to_datetime(row.opened_at),
            codes=sorted(row.codes.values()),
            nodes=row.node_names,
            still_faulty=[row.nodes[key] for key in sorted(row.faulty)],
            jobs=row.jobs,
            suspects=row.suspects,
            repairing=row.repairing,
        )
        for row in sorted(state.table(Incident).values(), key=lambda row: row.number)
        if row.closed_at is None
    ]


def gathering(state: State) -> GatheringView | None:
    if (row := state.table(Gathering).get("")) is None or not row.nodes:
        return None
    codes = {code for member in row.nodes.values() for code in member.codes}
    return GatheringView(
        domains=sorted(row.hits),
        codes=sorted(state.policy.code(code).name or code for code in codes),
        nodes=[state.node_name(key, key) for key in sorted(row.nodes)],
    )


def fleet_summary(state: State) -> dict[str, Any]:
    return {
        "incidents": sum(row.closed_at is None for row in state.table(Incident).values()),
        "gathering": sum(len(row.nodes) for row in state.table(Gathering).values()),
    }
