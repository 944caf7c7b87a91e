"""What this feature gives the engine."""

from faultledger.core.kernel.feature import Feature, in_turn
from faultledger.core.kernel.signals import (
    FaultExcused,
    FaultMoved,
    FaultReleased,
    FaultsMerged,
    NodeOverruled,
    NodesMerged,
)
from faultledger.core.offenders import device_blame, frequency, software_window, views

FEATURE = Feature(
    filters=[software_window.SoftwareWindow, frequency.Frequency, device_blame.DeviceBlame],
    rows=[software_window.LastShown, device_blame.Spread],
    handlers={
        FaultReleased: in_turn(software_window.forget_fault, frequency.forget_fault, device_blame.forget_fault),
        FaultExcused: in_turn(software_window.excuse_fault, frequency.excuse_fault),
        FaultMoved: in_turn(software_window.move_fault, device_blame.move_fault),
        FaultsMerged: in_turn(software_window.merge_faults, frequency.merge, device_blame.merge_faults),
        NodesMerged: frequency.merge,
        NodeOverruled: frequency.forget_node,
    },
    prepare=[frequency.time_node_waits],
    node_details=views.node_details,
)
