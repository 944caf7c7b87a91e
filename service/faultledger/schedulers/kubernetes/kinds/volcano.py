"""Volcano's Job. It has no field that suspends it, and its command to restart would spend one of its `maxRetry`."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct, field

from faultledger.schedulers.kubernetes.kinds.kind import JobKind, JobShape, PodTemplate, whole_number


class _VolcanoTask(Struct):
    name: str = ""
    replicas: int = 0
    template: PodTemplate = field(default_factory=PodTemplate)


class _VolcanoSpec(Struct, rename="camel"):
    tasks: list[_VolcanoTask] = []
    min_available: int = 0


class _VolcanoState(Struct):
    phase: str = ""


class _VolcanoStatus(Struct):
    state: _VolcanoState = field(default_factory=_VolcanoState)


class _VolcanoJob(Struct):
    spec: _VolcanoSpec
    status: _VolcanoStatus = field(default_factory=_VolcanoStatus)


def _shape(data: Raw) -> JobShape:
    job = msgspec.json.decode(data, type=_VolcanoJob)
    tasks, phase = job.spec.tasks, job.status.state.phase
    groups = {task.name: task.replicas for task in tasks if task.template.spec.accelerators}
    others = sum(task.replicas for task in tasks) - sum(groups.values())
    return JobShape(
        groups=groups,
        least=max(job.spec.min_available - others, 1) if job.spec.min_available else None,
        is_over=phase in ("Completing", "Completed", "Terminating", "Terminated", "Failed"),
        has_failed=phase == "Failed",
        is_suspended=phase in ("Aborting", "Aborted"),
    )


def _place(marks: Mapping[str, str], _: JobShape) -> tuple[str, int | None]:
    return marks.get("volcano.sh/task-spec", ""), whole_number(marks.get("volcano.sh/task-index"))


VOLCANO_JOB = JobKind("batch.volcano.sh/v1alpha1", "Job", "jobs", _shape, _place, None, reuses_names=True)
