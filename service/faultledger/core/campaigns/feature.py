"""What this feature gives the engine."""

from faultledger.core.campaigns import orders, progress, results, rollouts, views
from faultledger.core.campaigns.rows import Campaign, Participant
from faultledger.core.campaigns.settings import CAMPAIGNS, SWEEPS
from faultledger.core.kernel.feature import Feature, ListView
from faultledger.core.kernel.signals import NodeListed, NodeOverruled, PolicyChanged, Retired
from faultledger.model import entries

FEATURE = Feature(
    sections=[CAMPAIGNS, SWEEPS],
    rows=[Campaign, Participant],
    handlers={
        entries.FleetTest: orders.begin,
        entries.Rollout: orders.begin,
        entries.EndCampaign: orders.steer,
        entries.ResumeCampaign: orders.steer,
        entries.TaskResult: results.answer,
        NodeListed: orders.follow_aliases,
        NodeOverruled: rollouts.keep_reboot,
        PolicyChanged: orders.follow_policy,
        Retired: orders.after_retirement,
    },
    prepare=[rollouts.fail_on_faults],
    decide=[orders.start_schedule, progress.wake],
    listings=[ListView("campaigns", "List the campaigns that have yet to finish", views.campaigns)],
    node_details=views.node_details,
    agent_details=views.agent_details,
    fleet_summary=views.fleet_summary,
)
