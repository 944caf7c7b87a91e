"""What this feature gives the engine."""

from faultledger.core.faults import judging, overflow, reports, views
from faultledger.core.kernel.feature import Feature
from faultledger.core.kernel.signals import PolicyChanged
from faultledger.model import entries

FEATURE = Feature(
    sections=[overflow.MAX_OPEN_FAULTS],
    handlers={entries.Report: reports.report, entries.Snapshot: reports.snapshot, PolicyChanged: judging.follow_policy},
    prepare=[judging.judge_queued],
    node_summary=views.node_summary,
    node_details=views.node_details,
)
