"""Kubernetes' own Job."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct, field

from faultledger.schedulers.kubernetes.kinds.kind import ConditionsStatus, JobKind, JobShape, PodTemplate, whole_number

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"


class BatchSpec(Struct, rename="camel"):
    template: PodTemplate = field(default_factory=PodTemplate)
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = ""
    backoff_limit: int | None = None
    suspend: bool = False

    @property
    def size(self) -> int:
        return min(self.parallelism, self.completions or self.parallelism)


class _BatchStatus(ConditionsStatus):
    failed: int = 0


class _BatchJob(Struct):
    spec: BatchSpec
    status: _BatchStatus = field(default_factory=_BatchStatus)


def _shape(data: Raw) -> JobShape:
    job = msgspec.json.decode(data, type=_BatchJob)
    spec, has_failed = job.spec, job.status.has("Failed", "FailureTarget")
    # Any other Job works through a queue, and one pod's fault is no reason to stop the rest.
    is_gang = (spec.completions or spec.size) == spec.size and (spec.completion_mode == "Indexed" or spec.size == 1)
    return JobShape(
        groups={"": spec.size},
        least=None if is_gang else 1,
        is_gang=is_gang,
        is_over=has_failed or job.status.has("Complete", "SuccessCriteriaMet"),
        has_failed=has_failed,
        is_suspended=spec.suspend,
        failures=job.status.failed,
        failure_limit=spec.backoff_limit,
    )


def _place(marks: Mapping[str, str], _: JobShape) -> tuple[str, int | None]:
    return "", whole_number(marks.get(COMPLETION_INDEX))


JOB = JobKind("batch/v1", "Job", "jobs", _shape, _place, ("suspend",))
