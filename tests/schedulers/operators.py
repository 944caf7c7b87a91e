"""Stand-ins for the controllers of JobSet, Trainer, the training operator and Volcano, none of which is run.

Each `make` does one pass, and gives its objects the names, labels and owners that the controller's source does:
`labelAndAnnotateObject` in JobSet, the JobSet plugin's `Build` in Trainer, `createNewPod` in the training operator, and
`createJobPod` in Volcano. Their kinds are installed with no schema.
"""

from tests.support import eventually

_KINDS = {
    "JobSet": ("jobset.x-k8s.io/v1alpha2", "jobsets"),
    "TrainJob": ("trainer.kubeflow.org/v1alpha1", "trainjobs"),
    "PyTorchJob": ("kubeflow.org/v1", "pytorchjobs"),
    "Job": ("batch.volcano.sh/v1alpha1", "jobs"),
}
_PODS, _JOBS = "/api/v1/namespaces/default/pods", "/apis/batch/v1/namespaces/default/jobs"


def install_kinds(site):
    for kind, (api_version, plural) in _KINDS.items():
        group, version = api_version.split("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions}
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        site.http.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition)
    eventually(lambda: all(site.http.get(_path(kind)).is_success for kind in _KINDS))


def remove_objects(site):
    for kind in _KINDS:
        site.http.delete(_path(kind)).raise_for_status()


def _path(kind):
    api_version, plural = _KINDS[kind]
    return f"/apis/{api_version}/namespaces/default/{plural}"


def _template(gpus=2, command=("sleep", "600")):
    container = {"name": "main", "image": "none", "command": command, "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    return {"spec": {"restartPolicy": "OnFailure", "containers": [container]}}


def _owned_by(owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True, "blockOwnerDeletion": True}
    return {"ownerReferences": [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]}


class Operator:
    """Of a job named train, with three pods that have GPUs."""

    def __init__(self, site, labels, **metadata):
        self.site, self.path = site, f"{_path(self.kind)}/train"
        job = {"apiVersion": _KINDS[self.kind][0], "kind": self.kind, "spec": self.spec}
        job["metadata"] = {"name": "train", "labels": labels, **metadata}
        site.http.post(_path(self.kind), json=job).raise_for_status()

    @property
    def job(self):
        return self.site.http.get(self.path).raise_for_status().json()

    @property
    def uid(self):
        """The one in the job's id."""
        return self.job["metadata"]["uid"]

    def finish(self):
        self.site.merge(self.path, {"status": self.finished})
        for path in (_JOBS, _PODS):
            self.site.http.delete(path, params={"propagationPolicy": "Background"}).raise_for_status()

    def _create(self, path, body):
        answer = self.site.http.post(path, json=body)
        assert answer.status_code in (201, 409), answer.text


class JobSet(Operator):
    kind = "JobSet"
    ranks = ("train-leader-0-0", "train-node-0-0", "train-node-1-0")

    @property
    def finished(self):
        return {"conditions": [{"type": "Completed", "status": "True"}], "terminalState": "Completed"}

    @property
    def spec(self):
        def part(name, replicas, template):
            job = {"completionMode": "Indexed", "completions": 1, "parallelism": 1, "backoffLimit": 0}
            return {"name": name, "replicas": replicas, "template": {"spec": {**job, "template": template}}}

        parts = [
            ("dataset-initializer", 1, _template(0, ["true"])),
            ("leader", 1, _template()),
            ("node", 2, _template()),
        ]
        return {"replicatedJobs": [part(*each) for each in parts]}

    def make(self):
        owner = self.job
        suspend = {"suspend": owner["spec"].get("suspend", False)}
        for part in owner["spec"]["replicatedJobs"]:
            for index in range(part["replicas"]):
                name, spec = f"train-{part['name']}-{index}", part["template"]["spec"]
                keys = {"jobset-name": "train", "jobset-uid": self.uid, "replicatedjob-name": part["name"]}
                keys |= {"replicatedjob-replicas": part["replicas"], "job-index": index, "restart-attempt": 0}
                marks = {f"jobset.sigs.k8s.io/{key}": str(value) for key, value in keys.items()}
                metadata = {"labels": marks, "annotations": marks}
                spec = spec | suspend | {"template": spec["template"] | {"metadata": metadata}}
                self._create(_JOBS, {"metadata": {"name": name, **metadata, **_owned_by(owner)}, "spec": spec})
                self.site.merge(f"{_JOBS}/{name}", {"spec": suspend})


class TrainJob(Operator):
    kind, ranks = "TrainJob", JobSet.ranks

    def __init__(self, site, labels):
        self.spec = {"runtimeRef": {"name": "torch-distributed"}, "trainer": {"numNodes": 3}, "suspend": False}
        super().__init__(site, labels)
        self.job_set = JobSet(site, {}, **_owned_by(self.job))

    @property
    def uid(self):
        return self.job_set.uid

    def make(self):
        self.site.merge(self.job_set.path, {"spec": {"suspend": self.job["spec"]["suspend"]}})
        self.job_set.make()

    def finish(self):
        self.job_set.finish()


class PyTorchJob(Operator):
    kind = "PyTorchJob"
    ranks = ("train-master-0", "train-worker-0", "train-worker-1")
    can_suspend = True

    @property
    def finished(self):
        return {"conditions": [{"type": "Running", "status": "False"}, {"type": "Succeeded", "status": "True"}]}

    @property
    def spec(self):
        roles = {"Worker": {"replicas": 2, "template": _template()}, "Master": {"replicas": 1, "template": _template()}}
        return {"pytorchReplicaSpecs": roles, "runPolicy": {"cleanPodPolicy": "None"}}

    def make(self):
        owner = self.job
        if owner["spec"]["runPolicy"].get("suspend"):
            self.site.http.delete(_PODS).raise_for_status() if self.can_suspend else self._drop_suspend()
            return
        for role, spec in owner["spec"]["pytorchReplicaSpecs"].items():
            for index in range(spec["replicas"]):
                keys = {"job-name": "train", "operator-name": "pytorchjob-controller", "replica-type": role.lower()}
                labels = {
                    f"training.kubeflow.org/{key}": str(value)
                    for key, value in (keys | {"replica-index": index}).items()
                }
                metadata = {"name": f"train-{role.lower()}-{index}", "labels": labels, **_owned_by(owner)}
                self._create(_PODS, {"metadata": metadata, **spec["template"]})

    def _drop_suspend(self):
        self.site.merge(self.path, {"spec": {"runPolicy": {"suspend": None}}})


class OldPyTorchJob(PyTorchJob):
    """Its schema has no `suspend`, so the API server drops that field."""

    can_suspend = False


class VolcanoJob(Operator):
    kind = "Job"
    ranks = ("train-master-0", "train-worker-0", "train-worker-1")

    @property
    def finished(self):
        return {"state": {"phase": "Completed"}}

    @property
    def spec(self):
        tasks = [("master", 1, _template()), ("worker", 2, _template())]
        fields = ("name", "replicas", "template")
        return {"minAvailable": 3, "maxRetry": 3, "tasks": [dict(zip(fields, each, strict=True)) for each in tasks]}

    def make(self):
        owner = self.job
        for task in owner["spec"]["tasks"]:
            for index in range(task["replicas"]):
                keys = {"job-name": "train", "queue-name": "default", "task-spec": task["name"], "task-index": index}
                labels = {f"volcano.sh/{key}": str(value) for key, value in keys.items()}
                annotations = labels | {
                    "volcano.sh/job-version": "0",
                    "scheduling.k8s.io/group-name": f"train-{self.uid}",
                }
                metadata = {"name": f"train-{task['name']}-{index}", "labels": labels, "annotations": annotations}
                self._create(_PODS, {"metadata": metadata | _owned_by(owner), **task["template"]})
