"""What this feature gives the engine."""

from faultledger.core.kernel.feature import Feature
from faultledger.core.scheduler import apply, reports, views
from faultledger.model import entries

FEATURE = Feature(
    sections=[apply.AWAIT_APPLY],
    rows=[apply.ComponentRow],
    handlers={
        entries.SchedulerState: reports.take_report,
        entries.Applied: apply.take_applied,
        entries.Component: apply.take_component,
    },
    node_summary=views.node_summary,
    fleet_summary=views.fleet_summary,
)
