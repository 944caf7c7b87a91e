"""What this feature gives the engine."""

from faultledger.core.kernel.feature import Feature
from faultledger.core.silent_nodes import doubt

FEATURE = Feature(
    filters=[doubt.SilentNodes],
    decide=[doubt.announce],
    node_details=doubt.node_details,
    fleet_summary=lambda state: {"silent": doubt.count(state)},
    problem=doubt.suspicion,
)
