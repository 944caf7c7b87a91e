"""What this feature gives the engine."""

from faultledger.core.kernel.feature import Feature, in_turn
from faultledger.core.kernel.signals import (
    JobLeaving,
    NodeListed,
    NodeOverruled,
    PolicyChanged,
    RecoveryEnded,
    Rescheduling,
    Retired,
)
from faultledger.core.suspects import accusations, record
from faultledger.core.suspects.settings import SUSPECTS
from faultledger.model import entries

FEATURE = Feature(
    sections=[SUSPECTS],
    rows=[record.Suspect],
    handlers={
        entries.AgentAnswer: accusations.take_speed,
        Rescheduling: accusations.take_failure,
        RecoveryEnded: accusations.after_recovery,
        JobLeaving: accusations.after_job,
        NodeListed: in_turn(accusations.follow_aliases, record.follow_aliases),
        NodeOverruled: record.after_overruling,
        PolicyChanged: record.follow_policy,
        Retired: accusations.after_retiring,
    },
    prepare=[accusations.follow_faults, record.follow_nodes],
    node_details=record.node_details,
)
