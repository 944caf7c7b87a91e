"""The pods that Kubernetes has given a job, as its scheduler last listed them."""

from collections.abc import Iterable

from faultledger.core.fleet.job_rows import Job, Pod
from faultledger.core.fleet.rows import Row
from faultledger.core.fleet.state import State
from faultledger.model.entries import JobPod


class Roster(Row, kw_only=True):
    """A pod's name here is its `unique_name`."""

    kind = "roster"
    size: int  # how many pods the job has when none is missing
    pods: dict[str, JobPod]  # by name, in the order of their indexes
    running: list[str] = []  # those with an address, in the order in which they got it
    placed: list[str] = []  # those that the runners gave the ranks, in the placement's order. Some may have gone.
    leaving: list[str] = []  # those that the scheduler is to delete
    stopping: list[str] = []  # the UIDs of those that it no longer lists, and that have not ended
    # The UIDs of each round's pods, until one of them is known to have stopped its ranks. The rest then take no step.
    rounds: list[list[str]] = []
    exit_code: int | None = None  # once the runners have ended the job

    @property
    def labels_in_index(self) -> Iterable[str]:
        return [pod.uid for pod in self.pods.values()]

    def spares(self) -> dict[str, JobPod]:
        taken = {*self.placed, *self.leaving}
        return {name: pod for name, pod in self.oldest_first().items() if name not in taken}

    def may_still_train(self) -> list[str]:
        """The pods of a round that the job has lost whole. If they are only cut off, they go on together."""
        if self.exit_code is not None:
            return []
        lost = {*self.stopping, *(self.pods[name].uid for name in self.leaving)}
        return next((uids for uids in self.rounds if lost.issuperset(uids)), [])

    def oldest_first(self) -> dict[str, JobPod]:
        """The runner in a new pod may still be starting."""
        return {name: self.pods[name] for name in (*self.running, *self.pods)}


def roster_of(state: State, job: str) -> Roster | None:
    return state.table(Roster).get(job)


def job_of_pod(state: State, uid: str) -> str | None:
    """The name of the job that lists it."""
    key = min(state.labelled(Roster, uid), default=None)
    return None if key is None else state.jobs[key].name


def pods_named(state: State, job: Job, names: Iterable[str]) -> list[Pod]:
    """A runner in a pod names pods, and any other job agent names nodes."""
    if (roster := roster_of(state, job.key)) and roster.placed:
        by_name = dict(zip(roster.placed, state.placements[job.key].pods, strict=True))
        return [by_name[name] for name in names if name in by_name]
    return [pod for name in names for pod in state.pods.get(state.resolve_node(name), {}).get(job.key, ())]
