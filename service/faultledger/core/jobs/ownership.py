"""What a job's own token may do to nodes: its owner chooses what the entries say, and must affect only that job.

Where the scheduler registered the job, the owner stays within that allocation. Elsewhere it may name any node, and the
job recovers from that node's faults. But on a node that another job has, or that awaits a repair or a check, its pod
*occupies* nothing: no repair waits for it, no fault is put down to it, and it takes no spare from anyone.
"""

from collections.abc import Iterable
from operator import attrgetter

from msgspec.structs import replace

from faultledger.core.fleet.demands import demands_on
from faultledger.core.fleet.job_rows import Job, JobSettings, Placement, Pod
from faultledger.core.fleet.node_rows import REPAIRS, VERIFY
from faultledger.core.fleet.state import RowIndex, State
from faultledger.core.jobs.roster import Roster, roster_of
from faultledger.core.jobs.rows import Allocation, EndedJob
from faultledger.core.kernel.context import Context
from faultledger.model.entries import JobPlaced
from faultledger.model.names import WHOLE_NODE, name_key
from faultledger.model.times import quoted

Shares = dict[str, list[str]]  # by node: its devices, or none for all of it

_by_owner = attrgetter("by_owner")


def shares_of(pods: list[Pod], standby: Iterable[str] | None) -> Shares:
    return {node: [] for node in standby or ()} | {pod.node: [] if pod.whole else pod.devices for pod in pods}


def allocation_of(state: State, key: str) -> Allocation | None:
    """It needs a row of its own only once the owner has changed the job."""
    if row := state.table(Allocation).get(key):
        return row
    if job := state.jobs.get(key):
        if job.placed_by != "scheduler":
            return None
        placement = state.placements[key]
        return given_to(job, shares_of(placement.pods, placement.standby), job.attempt, job.settings)
    ended = state.table(EndedJob).get(key)
    if ended and ended.job and ended.job.placed_by == "scheduler":
        return given_to(ended.job, {}, ended.attempt, ended.job.settings)
    return None


def given_to(job: Job, shares: Shares, attempt: int | None, settings: JobSettings) -> Allocation:
    return Allocation(
        key=job.key, shares=shares, attempt=attempt, settings=settings, user=job.user, account=job.account
    )


def resolved(state: State, shares: Shares) -> Shares:
    """The inventory may have given other names since."""
    nodes = ((state.resolve_node(node), devices) for node, devices in shares.items())
    return {node: [state.resolve_device(node, device) for device in devices] for node, devices in nodes}


def beyond(state: State, allowed: Shares, wanted: Shares) -> str | None:
    """The first of `wanted` that is not allowed. A whole node stands for the job's share of it."""
    for name, devices in wanted.items():
        node = state.resolve_node(name)
        if node not in allowed:
            return f"the node {quoted(name)}"
        for device in devices if allowed[node] else ():
            if state.resolve_device(node, device) not in allowed[node]:
                return f"device {quoted(device)} of {quoted(name)}"
    return None


def refusal(state: State, entry: JobPlaced) -> str | None:
    """Why the job's own token cannot place it so."""
    if roster := roster_of(state, name_key(entry.job)):
        return _refusal_of_pods(state.jobs[roster.key], roster, entry)
    allocation = allocation_of(state, name_key(entry.job))
    if allocation is None:
        return None
    if not allocation.shares:
        return "the scheduler has ended this job, so its own token can place it only after the scheduler has again"
    wanted = {each.node: list(each.devices) for each in entry.nodes} | shares_of([], entry.standby)
    what = beyond(state, resolved(state, allocation.shares), wanted)
    return what and f"the scheduler did not give this job {what}, and the job's own token can use only what it gave"


def _refusal_of_pods(job: Job, roster: Roster, entry: JobPlaced) -> str | None:
    if roster.exit_code is not None:
        return "this job's runners have ended it"
    if job.settings.reschedule == "observe":
        return "the scheduler only observes this job, as it has not opted in to recovery"
    if entry.rendezvous is None:
        return "the scheduler lists this job's pods, so only its runners can place it, with a rendezvous"
    allowed = {*roster.placed, *roster.spares()}
    other = next((each.node for each in entry.nodes if each.node not in allowed), None)
    return other and f"{quoted(other)} is not one of the pods that the scheduler lists for this job, or is leaving it"


def as_owners(state: State, wanted: Placement, allowed: Shares) -> Placement:
    """Marks what the owner alone has named, and limits it. What the job has had without a break, it keeps."""
    key, earlier = wanted.key, state.placements.get(wanted.key)
    had = {pod.node: pod for pod in earlier.pods} if earlier else {}
    if earlier:
        for node in earlier.standby or ():
            occupied = earlier.owner_standby.get(node)
            had[node] = _standing_by(node, by_owner=occupied is not None, only=[] if occupied is False else None)

    def limited(pod: Pod) -> Pod:
        before = had.get(pod.node)
        if before and before.only is None and (before.whole or (not pod.whole and {*pod.devices} <= {*before.devices})):
            return replace(pod, by_owner=before.by_owner)
        if before and not before.by_owner and allowed.get(pod.node) and not pod.whole:
            return pod  # more of the devices that the scheduler gave it there
        kept = [] if before is None else before.devices if before.only is None else before.only
        return replace(pod, by_owner=True, only=_free_part(state, key, pod, kept))

    standby = [limited(_standing_by(node)) for node in wanted.standby or ()]
    owner_standby = {pod.node: pod.only is None for pod in standby if pod.by_owner}
    return replace(wanted, pods=[limited(pod) for pod in wanted.pods], owner_standby=owner_standby)


def _standing_by(node: str, by_owner: bool = False, only: list[str] | None = None) -> Pod:
    """A standby node is occupied as by a pod that has all of it."""
    return Pod(index=0, node=node, name=node, first_rank=0, whole=True, by_owner=by_owner, only=only)


def _free_part(state: State, key: str, pod: Pod, kept: list[str]) -> list[str] | None:
    """None if nothing is in its way. `kept` are the devices that it occupies already."""
    node = pod.node
    others = [each for job, pods in state.pods.get(node, {}).items() if job != key for each in pods]
    rivals = [each for each in others if each.only is None or any(pod.uses(state.reach(node, d)) for d in each.only)]
    rivals += [_standing_by(node) for job in state.standby_for(node) if job != key]
    reserved = [devices for job, devices in state.reserved.get(node, {}).items() if job != key]
    rivals += [replace(_standing_by(node), whole=not devices, devices=devices) for devices in reserved]
    due = [reached for device in _awaiting_work(state, node) if pod.uses(reached := state.reach(node, device))]
    if not (rivals or due):
        return None
    return [
        device
        for device in _apart_from(state, pod, rivals)
        if device in kept or not any(not reached or device in reached for reached in due)
    ]


def _apart_from(state: State, pod: Pod, rivals: list[Pod]) -> list[str]:
    devices = () if pod.whole else pod.devices
    return [each for each in devices if not any(rival.occupies(state.reach(pod.node, each)) for rival in rivals)]


def _awaiting_work(state: State, key: str) -> set[str]:
    """The targets whose repair or check a job would hold up."""
    if (node := state.nodes.get(key)) is None:
        return set()
    due = {
        *node.tasks_of(REPAIRS),
        *(demand.repairs for demand in demands_on(state, node) if demand.repairs is not None),
    }
    is_unchecked = VERIFY in node.tasks or node.is_unchecked
    return due | {WHOLE_NODE} if is_unchecked else due


class OwnersIndex(RowIndex):
    """The jobs that have a node which only their own token has named. Under a scheduler there are none."""

    kinds = (Placement,)

    def __init__(self, state: State) -> None:
        self.jobs: set[str] = set()

    def changed(self, old: Placement | None, new: Placement | None) -> None:
        if old:
            self.jobs.discard(old.key)
        if new and (new.owner_standby or any(map(_by_owner, new.pods))):
            self.jobs.add(new.key)


def make_way(ctx: Context, nodes: Iterable[str]) -> None:
    """After jobs have come or left: an owner's placement yields to the scheduler's, and gets what is freed."""
    state = ctx.state
    if not state.index(OwnersIndex).jobs:
        return
    yielded: dict[str, list[str]] = {}
    for node in sorted({node for node in nodes if _is_named_by_an_owner(state, node)}):
        on_node = [(key, pod) for key, pods in state.pods.get(node, {}).items() for pod in pods]
        standing_by = {key: node in state.placements[key].owner_standby for key in state.standby_for(node)}
        firm = [pod for _, pod in on_node if not pod.by_owner]
        firm += [_standing_by(node) for by_owner in standing_by.values() if not by_owner]
        for key, by_owner in standing_by.items():
            if firm and by_owner:
                yielded.setdefault(key, []).append(node)
        named = [(key, pod) for key, pod in on_node if pod.by_owner]
        for key, pod in sorted(named, key=lambda each: (state.jobs[each[0]].position, each[1].index)):
            if pod.only is None:
                only = _apart_from(state, pod, firm) if firm else None
            else:
                only = _free_part(state, key, pod, pod.only)
            if only != pod.only:
                state.replace_pod(state.placements[key], replace(pod, only=only))
    for key, lost in sorted(yielded.items()):
        placement = state.placements[key]
        state.put(replace(placement, owner_standby=placement.owner_standby | dict.fromkeys(lost, False)))
        ctx.touched.update(lost)


def _is_named_by_an_owner(state: State, node: str) -> bool:
    for pods in state.pods.get(node, {}).values():
        for pod in pods:
            if pod.by_owner:
                return True
    return any(node in state.placements[key].owner_standby for key in state.standby_for(node))
