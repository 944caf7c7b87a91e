"""What consumers have heard. In shadow mode the fold runs on as usual, and they hear none of it.

The stages report each change here, and only a difference from what was published live is remembered. Outside shadow
mode there is none, so no row then has any of these memories.
"""

from faultledger.core.job_rows import Job, Recovery
from faultledger.core.rows import Memory, Node, Request
from faultledger.core.state import State
from faultledger.model.levels import CORDON

NAME = "shadow"


class HeardOfNode(Memory, kw_only=True):
    owner = NAME
    standings: dict[str, int] = {}  # by device, where it differs
    repairs: dict[str, Request] = {}  # live orders whose withdrawal nobody has heard of


class GuardDiffers(Memory):
    """The guard has tripped or cleared in shadow alone."""

    owner = NAME


class JobInShadow(Memory, kw_only=True):
    owner = NAME
    crashes: int = 0
    failed: bool = False


def live_standing(node: Node, device: str) -> int:
    heard, standing = HeardOfNode.of(node), node.targets[device].standing
    return heard.standings.get(device, standing) if heard else standing


def withdrawn_repairs(node: Node) -> dict[str, Request]:
    heard = HeardOfNode.of(node)
    return heard.repairs if heard else {}


def standing_changed(state: State, node: Node, device: str, previous: int, seq: int) -> None:
    if not state.policy.shadow:
        node.live_seq = seq
        return
    heard = HeardOfNode.on(node)
    if heard.standings.setdefault(device, previous) == node.targets[device].standing:
        del heard.standings[device]


def repair_withdrawn(state: State, node: Node, device: str, repair: Request) -> None:
    if state.policy.shadow and not repair.shadow:
        HeardOfNode.on(node).repairs[device] = repair


def guard_changed(state: State) -> None:
    if state.policy.shadow and not GuardDiffers.take(state.meta):
        GuardDiffers.on(state.meta)


def crashes_forgiven(job: Job) -> None:
    if in_shadow := JobInShadow.of(job):
        in_shadow.crashes = 0


def crash_counted(job: Job, recovery: Recovery) -> None:
    if recovery.shadow:
        JobInShadow.on(job).crashes += 1


def job_failed(job: Job, recovery: Recovery) -> None:
    if recovery.shadow or JobInShadow.of(job):
        JobInShadow.on(job).failed = recovery.shadow


def restore_node(node: Node) -> None:
    """Puts back what consumers last heard, on leaving shadow mode. Settling then issues each difference."""
    heard = HeardOfNode.take(node) or HeardOfNode()
    for device, standing in heard.standings.items():
        node.targets[device].standing = standing
        if standing >= CORDON:
            node.targets[device].unchecked_fault = True  # a check in shadow was only taken as passed
    node.repairs = heard.repairs | {device: repair for device, repair in node.repairs.items() if not repair.shadow}


def restore_job(job: Job) -> bool:
    """Refunds the crashes that were counted in shadow. True if the job last failed there."""
    in_shadow = JobInShadow.take(job) or JobInShadow()
    job.crashes -= in_shadow.crashes
    return in_shadow.failed
