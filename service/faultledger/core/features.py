"""The features, in order. This is the only list of them.

It is the order of their handlers and stages, and so of one step's decisions. It is also that of their filters: of
several that hide a fault the first is named, and one that raises a level sees what those before it have added.
A feature imports only those above it, and tells those below it through a signal.
"""

from faultledger.core.faults import feature as faults
from faultledger.core.filters import feature as filters
from faultledger.core.incidents import feature as incidents
from faultledger.core.inventory import feature as inventory
from faultledger.core.jobs import feature as jobs
from faultledger.core.kernel.feature import Feature
from faultledger.core.maintenance import feature as maintenance
from faultledger.core.offenders import feature as offenders
from faultledger.core.repairs import feature as repairs
from faultledger.core.scheduler import feature as scheduler
from faultledger.core.silent_nodes import feature as silent_nodes
from faultledger.core.standings import feature as standings
from faultledger.core.suspects import feature as suspects

FEATURES: tuple[Feature, ...] = (
    faults.FEATURE,
    scheduler.FEATURE,
    standings.FEATURE,
    maintenance.FEATURE,
    silent_nodes.FEATURE,
    filters.FEATURE,
    incidents.FEATURE,
    offenders.FEATURE,
    inventory.FEATURE,
    repairs.FEATURE,
    jobs.FEATURE,
    suspects.FEATURE,
)
