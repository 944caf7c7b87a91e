"""What this feature gives the engine."""

from faultledger.core.fleet.job_rows import Job
from faultledger.core.jobs import after_job, ownership, pod_jobs, registry, stops, views
from faultledger.core.jobs.recovery import answers, machine, steps
from faultledger.core.jobs.roster import Roster
from faultledger.core.jobs.rows import Allocation, EndedJob, Impact, ImpactIndex
from faultledger.core.kernel.feature import Feature, in_turn
from faultledger.core.kernel.signals import JobLeaving, LeftShadow, NodeListed, RecoveryEnded, Rescheduling, Retired
from faultledger.model import entries

FEATURE = Feature(
    sections=[steps.CRASH_REFILL],
    filters=[after_job.AfterJob],
    rows=[Impact, EndedJob, Allocation, Roster, after_job.Departure, stops.Stop],
    indexes=[ImpactIndex, ownership.OwnersIndex],
    handlers={
        entries.JobPlaced: pod_jobs.place,
        entries.JobEnded: pod_jobs.end,
        entries.AgentAnswer: answers.take_answer,
        entries.StressTest: answers.take_stress_test,
        NodeListed: registry.follow_inventory,
        Retired: registry.follow_inventory,
        LeftShadow: machine.return_to_live,
        Rescheduling: pod_jobs.note_restart,
        RecoveryEnded: stops.after_recovery,
        JobLeaving: in_turn(stops.after_job, pod_jobs.forget),
    },
    decide=[machine.settle, pod_jobs.give_back],
    recorders={Job: registry.record_job},
    node_details=views.node_details,
    fleet_summary=lambda state: {"jobs": len(state.jobs)},
)
