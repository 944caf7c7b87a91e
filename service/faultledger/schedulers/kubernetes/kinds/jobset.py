"""A JobSet, which makes Jobs, and Kubeflow's TrainJob, which makes a JobSet."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct, field

from faultledger.schedulers.kubernetes.kinds.batch import COMPLETION_INDEX, BatchSpec
from faultledger.schedulers.kubernetes.kinds.kind import ConditionsStatus, JobKind, JobShape, whole_number


class _JobTemplate(Struct):
    spec: BatchSpec


class _Dependency(Struct):
    name: str
    status: str


class _ReplicatedJob(Struct, rename="camel"):
    name: str
    template: _JobTemplate
    replicas: int = 1
    depends_on: list[_Dependency] = []


class _JobSetSpec(Struct, rename="camel"):
    replicated_jobs: list[_ReplicatedJob] = []
    suspend: bool = False


class _JobSet(Struct):
    spec: _JobSetSpec
    status: ConditionsStatus = field(default_factory=ConditionsStatus)


def _shape(data: Raw) -> JobShape:
    job = msgspec.json.decode(data, type=_JobSet)
    parts = {each.name: each for each in job.spec.replicated_jobs if each.template.spec.template.spec.accelerators}
    sizes = {name: part.replicas * part.template.spec.size for name, part in parts.items()}
    # A later stage has no pods until the one before it is complete.
    later = [
        name
        for name, part in parts.items()
        if any(on.status == "Complete" and on.name in parts for on in part.depends_on)
    ]
    return JobShape(
        groups=sizes,
        job_sizes={name: part.template.spec.size for name, part in parts.items()},
        least=sum(size for name, size in sizes.items() if name not in later),
        is_over=job.status.has("Completed", "Failed"),
        has_failed=job.status.has("Failed"),
        is_suspended=job.spec.suspend,
    )


def _place(marks: Mapping[str, str], shape: JobShape) -> tuple[str, int | None]:
    part = marks.get("jobset.sigs.k8s.io/replicatedjob-name", "")
    job, index = (whole_number(marks.get(key)) for key in ("jobset.sigs.k8s.io/job-index", COMPLETION_INDEX))
    size = shape.job_sizes.get(part, 0)
    return part, None if job is None or index is None or index >= size else job * size + index


JOB_SET = JobKind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets", _shape, _place, ("suspend",))
# Its controller sets its JobSet's `suspend` to its own.
TRAIN_JOB = JobKind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs", _shape, _place, ("suspend",))
