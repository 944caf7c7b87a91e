"""What this feature gives the engine."""

from faultledger.core.incidents import course, detection, views
from faultledger.core.incidents.rows import Gathering, Incident, Onset
from faultledger.core.kernel.feature import Feature, ListView
from faultledger.core.kernel.signals import FaultDoubted, LeftShadow
from faultledger.model import entries

FEATURE = Feature(
    filters=[detection.Incidents],
    rows=[Onset, Gathering, Incident],
    handlers={
        entries.IncidentOrder: course.take_order,
        FaultDoubted: detection.take_doubted,
        LeftShadow: course.return_to_live,
    },
    prepare=[course.follow_nodes],
    decide=[course.announce],
    recorders={Incident: lambda ctx, incident: ctx.record(incident.number, incident.record())},
    listings=[ListView("incidents", "List open incidents", views.incidents)],
    fleet_summary=views.fleet_summary,
)
