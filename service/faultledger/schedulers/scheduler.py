"""What `apply` needs of a scheduler. The marks that it leaves on nodes are its only memory."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from faultledger.errors import UserError
from faultledger.model.names import name_key

# In the inventory, on a node that may be gone when `apply` next starts. Its value is the scheduler's name.
ELASTIC_LABEL = "faultledger/elastic"


class SchedulerError(UserError):
    """The scheduler cannot be read now. It may come back."""


class Reboot(Struct, frozen=True):
    """One that the scheduler was asked for."""

    stage: Literal["requested", "issued", "done", "timed out"]
    decision: int | None  # None if it is not ours

    @property
    def is_under_way(self) -> bool:
        return self.stage in ("requested", "issued")


class SchedulerNode(Struct, frozen=True, kw_only=True):
    name: str
    ours: str | None = None  # the label of our own drain or cordon
    theirs: str | None = None  # someone else's, in words
    stale: bool = False  # our mark is not as it should be, whatever its label
    drained: bool = False  # a person or another program keeps it out
    drained_at: int | None = None  # Unix seconds, where the scheduler keeps that
    down: bool = False
    runs_pods: bool = False
    still_runs_jobs: bool = False  # it is `down` for its configuration, and the scheduler has not given its jobs up
    off: bool = False  # the scheduler is powering it down, waking it or removing it, or has powered it down
    state: str = ""  # in the scheduler's words
    reboot: Reboot | None = None
    drained_for_reboot: bool = False  # unless the log has a person's drain from before
    to_stay_down: bool = False  # a person has asked for that after the reboot that is under way
    timed_out_with_reason: bool = False  # a person's, for the reboot or for a drain that the time-out has lifted
    down_for_boot: bool = False  # for all that the scheduler shows, `down_since_boot` is the only cause
    kept: bool | None = None  # we keep autoscalers from removing it; None where there are none
    machine: str | None = None  # where a name may pass to another machine, as in a cloud: which one has it
    added_at: int | None = None  # Unix seconds
    # Unix seconds. Only the log can tell whether these came of an outage of ours.
    down_since_boot: int | None = None  # it answers, but the scheduler has kept it down since this boot
    relabelled_at: int | None = None  # the scheduler put a reason of its own on a drain, whoever's that was
    has_no_reason: bool = False  # it may have wiped the reason out instead, as Slurm does at a wake
    needs_repair: bool = False  # that reason is a stuck task or a full disk, which no check of ours would find


# "cpu" is work that is known to have no accelerators.
Work = Literal["cpu", "any"]


class NodeChange(Struct, frozen=True):
    node: SchedulerNode
    label: str | None  # None takes our mark away
    revive: bool = False  # it is down because of our reboot, or of a boot that has been checked
    keep: bool = False  # no autoscaler is to remove it


class NodeUpdate(Struct, frozen=True):
    """What `apply` did, for people."""

    node: str
    action: str
    ok: bool
    message: str

    def __str__(self) -> str:
        return f"{self.node}  {self.action:<7}  {'' if self.ok else 'FAILED: '}{self.message}"


class JobUpdate(Struct, frozen=True):
    job: str
    decision: int
    ok: bool
    message: str

    def __str__(self) -> str:
        return f"{self.job}  {'' if self.ok else 'FAILED: '}{self.message}"


class ChangeFailure(Struct, frozen=True):
    reason: str
    raced: bool = False  # the node changed after it was read, so it was left alone


RACED = ChangeFailure("the node changed while it was being updated", raced=True)


class Scheduler(Protocol):
    name: str
    taken_out: str  # as in "drained"
    put_back: str
    hides_nodes: bool  # an elastic node that it no longer shows may only be powered down

    def label(self, action: str, reason: str) -> str:
        """What people will read on the node, exactly as `read` will give it back."""

    def read(self, names: Collection[str] | None = None) -> dict[str, SchedulerNode]:
        """At least those of `names` that exist; with None, every node."""

    def write(self, changes: Sequence[NodeChange]) -> dict[str, ChangeFailure]:
        """Makes what changes it can, and returns the others by node name."""

    def work(self, names: Collection[str]) -> dict[str, Work]:
        """For those that run jobs or pods. They have just been read."""

    def now(self) -> float:
        """By the clock of the times that `read` gives."""


class NodeNames:
    """Finds the scheduler's name for a node."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_key: dict[str, list[str]] = defaultdict(list)
        self._by_host: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_key[name_key(name)].append(name)
            self._by_host[name_key(name).partition(".")[0]].append(name)

    def find(self, name: str) -> str | None:
        """The same name in any case, else the same host with or without its domain. Never one of several."""
        key = name_key(name)
        host, dot, _ = key.partition(".")
        found = self._by_key.get(key) or (self._by_key if dot else self._by_host).get(host, [])
        if name in found:
            return name
        return found[0] if len(found) == 1 else None
