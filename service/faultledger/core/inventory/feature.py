"""What this feature gives the engine."""

from faultledger.core.inventory import device_counts, listing, views
from faultledger.core.kernel.feature import Feature, ListView
from faultledger.core.kernel.signals import NodeOverruled, Retired
from faultledger.model import entries

FEATURE = Feature(
    sections=[device_counts.LOW_COUNT],
    rows=[device_counts.Shortfall],
    handlers={
        entries.Inventory: listing.list_node,
        Retired: listing.retire,
        NodeOverruled: device_counts.after_release,
    },
    listings=[ListView("inventory", "List the inventory", views.inventory)],
    node_summary=views.node_summary,
    node_details=views.node_details,
    fleet_summary=lambda state: {"in_inventory": len(state.inventory)},
)
