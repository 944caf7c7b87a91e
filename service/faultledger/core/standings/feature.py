"""What this feature gives the engine."""

from faultledger.core.kernel.feature import Feature, ListView
from faultledger.core.kernel.signals import LeftShadow, MachineReplaced
from faultledger.core.standings import guard, orders, outages, probation, published, stage, views
from faultledger.core.standings.guard_index import GuardIndex
from faultledger.model import entries

FEATURE = Feature(
    sections=[probation.PROBATION, guard.GUARD, guard.EXCHANGE],
    indexes=[GuardIndex],
    handlers={
        entries.Hold: orders.hold,
        entries.Unhold: orders.unhold,
        entries.Release: orders.release,
        entries.Retire: orders.retire,
        MachineReplaced: orders.release_replaced,
        LeftShadow: published.return_to_live,
    },
    decide=[stage.settle, guard.announce],
    clean_up=[outages.follow_causes, stage.forget_idle],
    listings=[ListView("holds", "List holds", views.holds)],
    node_summary=views.node_summary,
    node_details=views.node_details,
    fleet_summary=views.fleet_summary,
)
