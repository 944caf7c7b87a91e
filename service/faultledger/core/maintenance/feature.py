"""What this feature gives the engine."""

from faultledger.core.kernel.feature import Feature, ListView
from faultledger.core.kernel.signals import SchedulerReported
from faultledger.core.maintenance import absences, silences, views, windows
from faultledger.core.maintenance.rows import Absence
from faultledger.model import entries

FEATURE = Feature(
    sections=[absences.ABSENCE],
    filters=[windows.PlannedWork, silences.Silences],
    rows=[windows.WindowRow, silences.SilenceRow, Absence],
    handlers={
        entries.Window: windows.book,
        entries.EndWindow: windows.end,
        entries.Silence: silences.begin,
        entries.Unsilence: silences.unsilence,
        SchedulerReported: absences.follow_scheduler,
    },
    listings=[
        ListView("silences", "List silences", views.silences),
        ListView("windows", "List planned work", views.windows),
    ],
)
