"""What `apply` keeps of a pod."""

import re
import sys
import time
from datetime import datetime

import msgspec
from msgspec import Raw, Struct, field

from faultledger.formats.mindcluster import job_labels
from faultledger.schedulers.kubernetes.objects import (
    JsonObject,
    ObjectCondition,
    ObjectMeta,
    ObjectRef,
    count_accelerators,
)

PODS = "/api/v1/pods"
RECOVER = "faultledger/recover"
JOB_TRACKING = "batch.kubernetes.io/job-tracking"
# Past its grace period. That is also long enough for a node whose kubelet or runtime has hung to be marked not ready.
STUCK_SECONDS = 300
LONGEST_MARK = 2000  # characters. An annotation can have 256 kB, on each of a job's pods.

_MIRROR = "kubernetes.io/config.mirror"
_VISIBLE_DEVICES = re.compile(r"[A-Z]+_VISIBLE_DEVICES")
_SETTINGS = {RECOVER, *job_labels.KEYS}
_PLACE = re.compile(
    r".*/(?:job-completion-index|replicatedjob-name|job-index|replica-(?:type|index)|task-(?:spec|index))"
)


class _Resources(Struct):
    limits: JsonObject = {}


class _SecurityContext(Struct):
    privileged: bool = False


class _Variable(Struct):
    name: str = ""
    value: str = ""

    @property
    def shows_devices(self) -> bool:
        return bool(_VISIBLE_DEVICES.fullmatch(self.name)) and self.value not in ("none", "void")


class _Container(Struct, rename="camel"):
    resources: _Resources = field(default_factory=_Resources)
    security_context: _SecurityContext = field(default_factory=_SecurityContext)
    env: list[_Variable] = []


class _Volume(Struct, rename="camel"):
    host_path: dict[str, str] = {}


class PodSpec(Struct, rename="camel"):
    containers: list[_Container] = []
    init_containers: list[_Container] = []
    node_name: str = ""
    runtime_class_name: str = ""
    resource_claims: list[JsonObject] = []
    volumes: list[_Volume] = []

    @property
    def accelerators(self) -> int:
        """A claim does not say what it is for, and counts as one."""
        return sum(count_accelerators(each.resources.limits) for each in self.containers) or bool(self.resource_claims)


class _Terminated(Struct, rename="camel"):
    exit_code: int
    finished_at: datetime | None = None


class _ContainerState(Struct):
    terminated: _Terminated | None = None


class _ContainerStatus(Struct):
    state: _ContainerState = field(default_factory=_ContainerState)


class _PodStatus(Struct, rename="camel"):
    phase: str = "Pending"
    pod_ip: str | None = field(default=None, name="podIP")
    container_statuses: list[_ContainerStatus] = []
    conditions: list[ObjectCondition] = []


class _KubePod(Struct):
    metadata: ObjectMeta
    spec: PodSpec
    status: _PodStatus = field(default_factory=_PodStatus)


class PodRecord(Struct, frozen=True, kw_only=True, gc=False):
    """Times are in Unix seconds."""

    namespace: str
    name: str
    uid: str
    version: str
    node: str  # empty until it is bound
    phase: str
    owner: ObjectRef | None
    belongs_to_node: bool  # a DaemonSet's or a static one, which an eviction would not move
    accelerators: int
    has_devices: bool  # of any vendor
    may_reach_devices: bool  # without having asked for any
    created_at: float
    deadline: float | None  # the end of its grace period, once it is being deleted
    is_tracked: bool  # the Job controller has yet to count it
    address: str | None
    exit_code: int | None  # of a container that failed
    failed_at: float
    marks: dict[str, str]  # its labels and annotations that give its place in a job, or the job's settings

    def __str__(self) -> str:
        return f"pod {self.namespace}/{self.name}"

    @property
    def key(self) -> str:
        return self.uid

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_leaving(self) -> bool:
        return self.deadline is not None

    @property
    def is_stuck(self) -> bool:
        return self.deadline is not None and time.time() > self.deadline + STUCK_SECONDS

    @property
    def is_work(self) -> bool:
        """Whether a reboot would interrupt it. One that is stuck in a driver never ends, and only a reboot frees it."""
        return bool(self.node) and not (self.belongs_to_node or self.has_ended or self.is_stuck)


def settings_of(metadata: ObjectMeta) -> dict[str, str]:
    return {key: value for key, value in _marks(metadata).items() if key in _SETTINGS}


def _marks(metadata: ObjectMeta) -> dict[str, str]:
    """Of a value that is too long, only enough is kept to show that."""
    marks = (metadata.annotations | metadata.labels).items()
    return {
        sys.intern(key): text[: LONGEST_MARK + 1] for key, text in marks if key in _SETTINGS or _PLACE.fullmatch(key)
    }


def read_pod(data: Raw) -> PodRecord:
    pod = msgspec.json.decode(data, type=_KubePod)
    metadata, spec, status, owner = pod.metadata, pod.spec, pod.status, pod.metadata.controller
    containers, accelerators = [*spec.containers, *spec.init_containers], int(spec.accelerators)
    limits = (limit for each in containers for limit in each.resources.limits.items())
    ends = (each.state.terminated for each in status.container_statuses)
    failure = next((each for each in ends if each and each.exit_code), None)
    return PodRecord(
        namespace=sys.intern(metadata.namespace),
        name=metadata.name,
        uid=metadata.uid,
        version=metadata.resource_version,
        node=sys.intern(spec.node_name),
        phase=sys.intern(status.phase),
        owner=owner,
        belongs_to_node=_MIRROR in metadata.annotations or (owner is not None and owner.kind == "DaemonSet"),
        accelerators=accelerators,
        # Devices are the resources with a vendor's prefix, such as nvidia.com/gpu.
        has_devices=bool(spec.resource_claims) or any("/" in name and count != "0" for name, count in limits),
        may_reach_devices=spec.runtime_class_name == "nvidia"
        or any(each.security_context.privileged for each in containers)
        or any(each.host_path.get("path", "").startswith("/dev") for each in spec.volumes)
        or any(variable.shows_devices for each in containers for variable in each.env),
        created_at=_seconds(metadata.creation_timestamp),
        deadline=_seconds(metadata.deletion_timestamp) or None,
        is_tracked=JOB_TRACKING in metadata.finalizers,
        address=status.pod_ip,
        exit_code=failure.exit_code if failure else None,
        failed_at=_seconds(failure.finished_at if failure else None) or _last_change(pod),
        marks=_marks(metadata) if accelerators else {},
    )


def _last_change(pod: _KubePod) -> float:
    """A pod that its kubelet has turned away, evicted or lost in a reboot has no container that says when it ended."""
    moments = (each.last_transition_time for each in pod.status.conditions)
    return max(map(_seconds, (pod.metadata.creation_timestamp, *moments)))


def _seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0.0
