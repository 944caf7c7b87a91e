"""What one feature tells the others within a step, so that it need not know them. `ctx.emit` calls their handlers."""

from typing import NamedTuple

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.job_rows import Job, Recovery
from faultledger.core.fleet.node_rows import InventoryRow, Node, SchedulerRow
from faultledger.core.fleet.policy import Policy
from faultledger.model.entries import Release, Retire


class PolicyChanged(NamedTuple):
    earlier: Policy
    is_upgrade: bool


class LeftShadow(NamedTuple):
    """Before `PolicyChanged`. Nothing that was decided in shadow mode has reached a consumer."""


class FaultReleased(NamedTuple):
    """By an operator: forget what counts against it."""

    fault: Fault


class FaultExcused(NamedTuple):
    """Its openings from the position `since` on were an incident's doing: undo what they have counted toward."""

    fault: Fault
    since: int


class FaultDoubted(NamedTuple):
    """It has been hidden from its start, only because its observer is in doubt."""

    fault: Fault
    episode: Episode


class FaultJobsChanged(NamedTuple):
    """Other jobs now use the fault's target."""

    episode: Episode


class FaultMoved(NamedTuple):
    """The fault's target was an alias, and `moved` is the fault under the real name."""

    fault: Fault
    moved: Fault


class FaultsMerged(NamedTuple):
    """Two faults have turned out to be one: carry what is known of `other` over."""

    kept: Fault
    other: Fault


class TargetMoved(NamedTuple):
    """A node's or a device's name has turned out to be an alias."""

    source: Node
    device: str
    node: Node
    new_device: str


class NodesMerged(NamedTuple):
    kept: Node
    alias: Node


class NodeListed(NamedTuple):
    earlier: InventoryRow
    listed: InventoryRow


class SchedulerReported(NamedTuple):
    earlier: SchedulerRow
    now: SchedulerRow


class MachineReplaced(NamedTuple):
    """The scheduler has given the name of a node that is out to another machine."""

    node: str
    since: int


class NodeOverruled(NamedTuple):
    """An operator has released or retired this device, or with none all of the node."""

    node: Node
    device: str
    order: Release | Retire


class Retired(NamedTuple):
    """After `NodeOverruled`."""

    node: str
    device: str
    order: Retire
    was_listed: bool


class CheckWanted(NamedTuple):
    """The node has no fault, but is to pass a routine check."""

    node: str
    reason: str


class Rescheduling(NamedTuple):
    """The job is about to be restarted, or to fail. A handler may still mark a pod `unfit`, with a `swap_reason`."""

    job: Job
    recovery: Recovery


class RecoveryEnded(NamedTuple):
    """Also from the jobs' stage, when the standings are out: change a node only from a timer."""

    job: Job
    recovery: Recovery
    outcome: str


class JobLeaving(NamedTuple):
    """It has ended, and its rows are about to go."""

    job: Job
