"""Any user can write a job's objects, and one `apply` reads everyone's."""

import msgspec

from faultledger.schedulers.kubernetes.jobs.finder import JobFinder, KubeJob
from faultledger.schedulers.kubernetes.kinds.batch import COMPLETION_INDEX, JOB
from faultledger.schedulers.kubernetes.kinds.jobset import JOB_SET
from faultledger.schedulers.kubernetes.mirror import Mirror
from faultledger.schedulers.kubernetes.pods import read_pod
from tests.schedulers.kubernetes_jobs import RECOVER

TEMPLATE = {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": "8"}}}]}}


def read(kind, spec, **metadata):
    metadata = {"name": "train", "namespace": "team", "uid": "5fa85f64", **metadata}
    return kind.read(msgspec.json.encode({"metadata": metadata, "spec": spec}))


def test_a_jobset_of_any_size_takes_little_memory_and_orders_its_pods():
    part = {"name": "node", "replicas": 10**8, "template": {"spec": {"parallelism": 4, "template": TEMPLATE}}}
    shape = read(JOB_SET, {"replicatedJobs": [part]}).shape
    marks = {"jobset.sigs.k8s.io/replicatedjob-name": "node", "jobset.sigs.k8s.io/job-index": "2"}
    assert shape.groups == {"node": 4 * 10**8}
    assert [JOB_SET.place(marks | {COMPLETION_INDEX: index}, shape)[1] for index in "034x"] == [8, 11, None, None]


def test_huge_settings_give_a_few_notes_and_the_job_still_opts_in():
    words = ",".join(f"w{number}" for number in range(30_000))
    annotations = {"huawei.com/schedule.filter.faultCode": words, "recover-strategy": words[:500]}
    own = read(JOB, {}, labels=RECOVER, annotations=annotations)
    job = KubeJob(own.key, JOB, own, own, [own], [])
    fields, notes = job.settings
    assert job.has_opted_in and "filters" not in fields and len(str(own.settings)) < 3000
    assert len(notes) == 10 and "faultCode is longer than 2000 characters" in notes[0]


def test_a_job_whose_owner_can_be_no_jobset_is_a_job_of_its_own():
    owner = {"apiVersion": JOB_SET.api_version, "kind": "JobSet", "name": "a\nb", "uid": "?", "controller": True}
    job = read(JOB, {}, ownerReferences=[owner])
    assert JobFinder(None, Mirror(None, "", read_pod, print), print).jobs_under(job) == [job.key]


def test_a_pod_that_failed_with_no_container_failed_at_its_last_change():
    metadata = {"name": "p", "creationTimestamp": "1970-01-01T00:01:00Z"}
    unready = {"type": "Ready", "status": "False", "lastTransitionTime": "1970-01-01T00:02:00Z"}
    pods = ({"metadata": metadata, "spec": {}, "status": {"conditions": each}} for each in ([], [unready]))
    assert [read_pod(msgspec.json.encode(pod)).failed_at for pod in pods] == [60, 120]
