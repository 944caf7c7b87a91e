"""Each kind of job is found, restarted and ended. Of their controllers only the Job's is real: see operators.py."""

import pytest

from tests.schedulers.kubernetes_jobs import RECOVER, xid
from tests.schedulers.operators import (
    JobSet,
    OldPyTorchJob,
    PyTorchJob,
    TrainJob,
    VolcanoJob,
    install_kinds,
    remove_objects,
)

pytestmark = pytest.mark.slow

QUEUED = RECOVER | {"kueue.x-k8s.io/queue-name": "research"}


@pytest.fixture
def site(jobs):
    install_kinds(jobs.kubernetes)
    yield jobs.kubernetes
    remove_objects(jobs.kubernetes)


@pytest.mark.parametrize(
    ("kind", "labels", "suspended"),
    [
        (JobSet, RECOVER, "jobsets"),
        (JobSet, QUEUED, None),
        (TrainJob, RECOVER, "trainjobs"),
        (PyTorchJob, RECOVER, "pytorchjobs"),
        (OldPyTorchJob, RECOVER, "pytorchjobs"),
        (VolcanoJob, {"fault-scheduling": "force"}, None),
    ],
)
def test_a_job_is_found_restarted_once_and_ended(jobs, site, kind, labels, suspended):
    def until(check):
        return jobs.until(lambda: operator.make() or check())

    def ranks():
        return [each for each in jobs.kubelet.started() if "initializer" not in each.name]

    def listed():
        pods = jobs.registered().get("train", {}).get("listed_pods", [])
        return len(pods) == 3 and all(each.get("address") for each in pods) and pods

    operator = kind(site, labels)
    old = until(listed)
    assert list(jobs.registered()) == ["train"] and jobs.view()["job"] == f"default.train.{operator.uid[:8]}"
    assert [(each["index"], each["name"][: len(rank)]) for each, rank in zip(old, kind.ranks, strict=True)] == [
        *enumerate(kind.ranks)
    ]

    jobs.is_killed = True
    jobs.cluster.post(xid(old[2]["node"]))
    until(jobs.has_recovered)
    jobs.settle()

    assert [each.is_running for each in ranks()] == [False] * 3 + [True] * 3 and old[2]["node"] not in jobs.nodes()
    patched = {change.split("/")[-2] for change in jobs.changes if change.startswith("PATCH /apis")}
    assert patched - {"jobs"} == {suspended} - {None}
    assert "Rescheduling" in dict(jobs.events(operator.job["metadata"]["uid"]))

    operator.finish()
    jobs.until(lambda: not jobs.registered())
