"""What `apply` needs to know of a kind of job."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct, field

from faultledger.schedulers.kubernetes.objects import ObjectCondition, ObjectMeta, ObjectRef
from faultledger.schedulers.kubernetes.pods import PodSpec, settings_of

SUSPENDED_FOR = "faultledger/suspended-for"  # an annotation: the decision for which `apply` suspended the job
OWN_LIMIT = "faultledger/backoff-limit"  # an annotation: the Job's `backoffLimit`, while `apply` has raised that

_QUEUE = "kueue.x-k8s.io/queue-name"


class PodTemplate(Struct):
    spec: PodSpec = field(default_factory=PodSpec)


class ConditionsStatus(Struct):
    conditions: list[ObjectCondition] | None = None

    def has(self, *kinds: str) -> bool:
        return any(each.type in kinds and each.status == "True" for each in self.conditions or ())


class JobShape(Struct, frozen=True, kw_only=True):
    """What a job's own object says."""

    groups: dict[str, int] = {}  # how many pods with accelerators each part has, in the order of their ranks
    job_sizes: dict[str, int] = {}  # where a part is made of Jobs: the pods of each
    least: int | None = None  # the pods that it can run with, if that is not all
    is_gang: bool = True  # its pods work together, so they start again together
    is_over: bool = False
    has_failed: bool = False
    is_suspended: bool = False
    failures: int = 0  # of its pods
    failure_limit: int | None = None  # at more, it fails

    @property
    def least_pods(self) -> int:
        return self.least or sum(self.groups.values())


class JobObject(Struct, frozen=True, kw_only=True):
    kind: "JobKind"
    key: ObjectRef
    version: str
    parent: ObjectRef | None
    shape: JobShape
    settings: dict[str, str]
    is_queued: bool  # Kueue decides whether it is suspended
    suspended_for: str | None
    own_limit: int | None

    @property
    def path(self) -> str:
        return f"/apis/{self.key.api_version}/namespaces/{self.key.namespace}/{self.kind.plural}/{self.key.name}"


class _AnyJob(Struct):
    metadata: ObjectMeta


class JobKind(NamedTuple):
    api_version: str
    name: str
    plural: str
    shape: Callable[[Raw], JobShape]
    place: Callable[[Mapping[str, str], JobShape], tuple[str, int | None]]  # a pod's group and its index there
    suspend: tuple[str, ...] | None  # the field under `spec` that stops its pods
    reuses_names: bool = False  # a pod is replaced only once it has been deleted

    @property
    def path(self) -> str:
        return f"/apis/{self.api_version}/{self.plural}"

    def read(self, data: Raw) -> JobObject:
        metadata, shape = msgspec.json.decode(data, type=_AnyJob).metadata, self.shape(data)
        limit = metadata.annotations.get(OWN_LIMIT, "")
        return JobObject(
            kind=self,
            key=ObjectRef(self.api_version, self.name, metadata.namespace, metadata.name, metadata.uid),
            version=metadata.resource_version,
            parent=metadata.controller,
            shape=msgspec.structs.replace(shape, is_over=True) if metadata.deletion_timestamp else shape,
            settings=settings_of(metadata),
            is_queued=_QUEUE in metadata.labels,
            suspended_for=metadata.annotations.get(SUSPENDED_FOR),
            own_limit=whole_number(limit),
        )


def whole_number(text: str | None) -> int | None:
    """Of a label or an annotation, which any user can write."""
    return int(text) if text and text.isdecimal() and len(text) <= 10 else None
