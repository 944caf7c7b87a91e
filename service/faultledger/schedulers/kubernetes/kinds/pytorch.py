"""The PyTorchJob of Kubeflow's training operator."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct, field

from faultledger.schedulers.kubernetes.kinds.kind import ConditionsStatus, JobKind, JobShape, PodTemplate, whole_number


class _Replicas(Struct):
    template: PodTemplate = field(default_factory=PodTemplate)
    replicas: int = 1


class _RunPolicy(Struct):
    suspend: bool = False


class _ElasticPolicy(Struct, rename="camel"):
    min_replicas: int | None = None


class _PyTorchSpec(Struct, rename="camel"):
    pytorch_replica_specs: dict[str, _Replicas] = {}
    run_policy: _RunPolicy = field(default_factory=_RunPolicy)
    elastic_policy: _ElasticPolicy = field(default_factory=_ElasticPolicy)


class _PyTorchJob(Struct):
    spec: _PyTorchSpec
    status: ConditionsStatus = field(default_factory=ConditionsStatus)


def _shape(data: Raw) -> JobShape:
    job = msgspec.json.decode(data, type=_PyTorchJob)
    roles = sorted(job.spec.pytorch_replica_specs.items(), key=lambda role: role[0].lower() != "master")
    return JobShape(
        groups={name.lower(): role.replicas for name, role in roles if role.template.spec.accelerators},
        least=job.spec.elastic_policy.min_replicas,
        is_over=job.status.has("Succeeded", "Failed"),
        has_failed=job.status.has("Failed"),
        is_suspended=job.spec.run_policy.suspend,
    )


def _place(marks: Mapping[str, str], _: JobShape) -> tuple[str, int | None]:
    role, index = (marks.get(f"training.kubeflow.org/replica-{key}", "") for key in ("type", "index"))
    return role, whole_number(index)


PYTORCH_JOB = JobKind(
    "kubeflow.org/v1", "PyTorchJob", "pytorchjobs", _shape, _place, ("runPolicy", "suspend"), reuses_names=True
)
