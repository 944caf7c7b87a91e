"""What this feature gives the engine."""

from faultledger.core.filters import duration, echo, job_filter, new_part, old_event, relation, self_heal
from faultledger.core.kernel.feature import Feature
from faultledger.core.kernel.signals import FaultJobsChanged, FaultsMerged

FEATURE = Feature(
    filters=[
        old_event.OldEvent,
        job_filter.JobFilter,
        echo.Echo,
        duration.Duration,
        relation.Relation,
        self_heal.SelfHeal,
        new_part.NewPart,
    ],
    handlers={FaultsMerged: echo.merge_faults, FaultJobsChanged: relation.follow_jobs},
)
