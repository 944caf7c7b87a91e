"""The stored state of jobs. A job's placement is a row apart, so that a fault never rewrites it."""

from collections.abc import Iterable
from typing import Literal

from faultledger.core.fleet.rows import Row, Stored
from faultledger.model.decisions import JobDecision
from faultledger.model.entries import Rendezvous
from faultledger.model.output import Step


class Pod(Stored, kw_only=True):
    index: int
    node: str
    name: str
    first_rank: int
    devices: list[str] = []
    whole: bool = False  # then `devices` are the inventory's, and serve only to number the ranks
    count: int = 0  # of its devices, where it is not known which they are. No single device's fault then reaches it.
    by_owner: bool = False  # only the job's own token has placed it here: see `jobs.ownership`
    only: list[str] | None = None  # of such a pod, where it must yield: it occupies these devices, and not the node

    @property
    def ranks(self) -> range:
        return range(self.first_rank, self.first_rank + (len(self.devices) or self.count or 1))

    def uses(self, devices: tuple[str, ...]) -> bool:
        """`devices` are those that one fault reaches: see `State.reach`."""
        return self.whole or not devices or any(device in self.devices for device in devices)

    def occupies(self, devices: tuple[str, ...]) -> bool:
        """Whether it counts there for anything but its own job's recovery."""
        return self.uses(devices) if self.only is None else any(device in self.only for device in devices)

    def ranks_on(self, devices: tuple[str, ...]) -> list[int]:
        hit = [self.first_rank + index for index, device in enumerate(self.devices) if device in devices]
        return hit or list(self.ranks)


class Placement(Row, kw_only=True):
    kind = "placement"
    pods: list[Pod]
    standby: dict[str, str] | None = None  # their names, by node; None for a job that has no such thing
    owner_standby: dict[str, bool] = {}  # those that only its own token has named, and whether it occupies each

    @property
    def nodes(self) -> set[str]:
        """Those with a pod."""
        return {pod.node for pod in self.pods}

    @property
    def labels_in_index(self) -> Iterable[str]:
        return [node for node in self.standby if self.owner_standby.get(node, True)] if self.standby else ()


class FaultyPod(Stored, kw_only=True):
    node: str
    name: str
    size: int
    whole: bool
    ranks: list[int]
    unfit: bool = False  # the job cannot start again there


class Recovery(Stored, kw_only=True):
    number: int
    kind: str
    opened_at: int
    rule: str
    shadow: bool = False
    reason: str = ""
    pods: dict[int, FaultyPod] = {}  # by index in the placement
    codes: list[str] = []
    # What came too late to change its course, and is only recorded.
    later_ranks: dict[str, list[int]] = {}  # by the node's name
    later_codes: list[str] = []
    later_hardware: bool = False
    causes: list[int] = []
    level: str | None = None
    hardware_level: str | None = None
    retry_kinds: list[str] = []
    offered: list[str] = []
    ruled_out: list[str] = []
    tried: list[str] = []
    strategy: str | None = None  # whose result is awaited
    placed: bool = False
    reserved: dict[str, list[str]] = {}
    operations: list[str] = []
    verdict: str | None = None
    symptom: str | None = None
    culprit: str | None = None  # the node that the job agent named
    swap_reason: str | None = None  # why a node with no fault leaves; such a restart spends no retry
    steps: list[Step] = []
    awaiting: list[JobDecision] = []


class JobSettings(Stored, kw_only=True):
    strategies: list[str]
    reschedule: str
    sub_health: str
    wait_reschedule: int
    crash_retries: int
    runner: bool = False
    requeue: bool = False
    cpu_only: bool = False
    in_pods: bool = False  # the scheduler lists its pods
    in_slurm: bool = False
    rendezvous: Rendezvous | None = None
    code_filters: dict[str, int] = {}
    level_filters: dict[str, int] = {}


class JobNotice(Stored, kw_only=True):
    """A hang or a slow node that has stopped nothing so far."""

    symptom: str
    since: int
    text: str
    culprit: str | None = None


class Job(Row, kw_only=True):
    kind = "job"
    name: str
    position: int
    started_at: int
    settings: JobSettings
    state: str = "running"
    attempt: int | None = None
    placed_by: Literal["scheduler", "owner"] | None = None  # None: an earlier release, which did not note it
    user: str | None = None
    account: str | None = None
    title: str | None = None
    recoveries: int = 0
    recovered_at: int | None = None  # when the last recovery ended
    restarted_at: int | None = None  # when its present attempt began, unless that is its first
    placed_at: int | None = None  # when the last recovery's new placement came
    crashes: int = 0
    downgraded: bool = False
    dropped: list[str] = []  # the nodes that a downgrade left behind
    no_spares: list[str] = []  # standby nodes that it must not move onto
    notice: JobNotice | None = None
    upgrade_due: bool = False
    last_offer: list[str] = []
    recovery: Recovery | None = None
    gpus_counted: int | None = None  # the `seq` of a `GpuCount` of all its pods that still holds
