"""A Kubernetes that runs jobs, a service, and an `apply` between them that can be killed after any step."""

import time
from contextlib import closing, suppress
from pathlib import Path

from faultledger.client import Client
from faultledger.schedulers.apply.applier import Applier
from faultledger.schedulers.apply.context import ApplyContext
from faultledger.schedulers.kubernetes.evictions import Evictions
from faultledger.schedulers.kubernetes.jobs.tracker import JobTracker
from faultledger.schedulers.kubernetes.kubeconfig import open_api
from faultledger.schedulers.kubernetes.scheduler import Kubernetes
from tests.support import eventually

RECOVER = {"faultledger/recover": "true"}
SHUT_DOWN = "node.kubernetes.io/out-of-service=nodeshutdown:NoSchedule"  # without NoExecute, Kubernetes frees nothing


def xid(node, number=79):
    return {"node": node, "device": "0", "code": f"xid-{number}"}


def silent(node):
    return {"node": node, "code": "node-silent", "level": "PreSeparateNPU"}


class Killed(BaseException):
    pass


class JobSite:
    """Each node has two GPUs."""

    def __init__(self, kubernetes, cluster):
        self.kubernetes, self.kubelet, self.cluster = kubernetes, kubernetes.kubelet, cluster
        self.is_killed = False  # each `apply` then dies after its first change
        self.evicts = self.is_dry = False
        self.changes, self.shown = [], []
        cluster.put_policy({"guard": None})
        cluster.post({"type": "component", "kind": "apply"})

    def submit(self, name="train", command=("sleep", "600"), *, gpus=2, namespace="team", **options):
        job = self.kubernetes.submit(name, command, gpus=gpus, namespace=namespace, **options)
        self.running(name, job["spec"]["parallelism"])
        return job

    def running(self, name, count):
        """Its containers, by their names, once so many are reported to run."""

        def found():
            running = [each for each in self.kubelet.running(f"{name}-") if each.pod["status"]["phase"] == "Running"]
            return len(running) == count and sorted(running, key=lambda each: each.name)

        return eventually(found)

    def apply(self):
        """One pass of an `apply` that has just started, with the account of the chart."""
        service = self.cluster.service
        api = open_api(Path(self.kubernetes.env["KUBECONFIG"]), None)
        with (
            Client(service.api_url, service.token, cluster=self.cluster.name) as client,
            closing(api),
            suppress(Killed),
        ):
            self._watch_changes(api, client)
            scheduler = Kubernetes(self.cluster.name, api, warn=self.shown.append)
            ctx = ApplyContext(client, scheduler, dry_run=self.is_dry, show=self.shown.append, warn=self.shown.append)
            jobs = JobTracker(ctx, scheduler)
            jobs.once()  # first, since its thread may well be ahead of the cordon
            self.cluster.settle()
            Applier(ctx, scheduler, [Evictions(ctx, scheduler, jobs.will_move)] * self.evicts).once()
        self.cluster.settle()

    def _watch_changes(self, api, client):
        request, append = api.request, client.append
        is_dead = False

        def note(change):
            nonlocal is_dead
            self.changes.append(change)
            if is_dead := self.is_killed:
                raise Killed

        def requesting(method, path, *args, **options):
            if is_dead:
                raise Killed
            answer = request(method, path, *args, **options)
            if method != "GET" and not path.endswith("reviews"):
                note(f"{method} {path}")
            return answer

        def appending(entries, **options):
            receipt = append(entries, **options)
            if receipt.accepted:
                note("append")
            return receipt

        api.request, client.append = requesting, appending

    def until(self, check, timeout=60):
        def checked():
            self.apply()
            found = check()
            assert found, "\n".join(map(str, self.shown[-10:]))
            return found

        return eventually(checked, timeout)

    def settle(self):
        """Until `apply` finds nothing more to change."""
        for _ in range(2):
            time.sleep(0.3)  # for the controllers to answer the last change
            before = None
            while before != len(self.changes):
                before = len(self.changes)
                self.apply()

    def registered(self):
        return {each["name"]: self.cluster.get(f"/jobs/{each['job']}") for each in self.cluster.get("/jobs")["items"]}

    def view(self, name="train"):
        return self.registered()[name]

    def nodes(self, name="train"):
        return [each["node"] for each in self.view(name)["nodes"]]

    def has_recovered(self, times=1, name="train"):
        view = self.view(name)
        return (view["recoveries"], view["state"]) == (times, "running")

    def actions(self):
        return [each["action"] for each in self.cluster.decisions() if "job" in each]

    def stored(self, name="train"):
        return self.kubernetes.http.get(f"/apis/batch/v1/namespaces/team/jobs/{name}").raise_for_status().json()

    def events(self, uid):
        found = self.kubernetes.http.get("/api/v1/events", params={"fieldSelector": f"involvedObject.uid={uid}"})
        ours = [each for each in found.json()["items"] if each["source"].get("component") == "faultledger"]
        return [(each["reason"], each["message"]) for each in sorted(ours, key=_version)]

    def clear(self):
        site, at_once = self.kubernetes, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        for namespace in ("default", "team", "other"):
            for api, kind in (("apis/batch/v1", "jobs"), ("api/v1", "pods"), ("api/v1", "events")):
                site.http.request("DELETE", f"/{api}/namespaces/{namespace}/{kind}", json=at_once).raise_for_status()
        for node in site.nodes:
            site.patch(node, {"metadata": {"annotations": None}, "spec": {"unschedulable": None, "taints": None}})
            site.merge(f"/api/v1/nodes/{node}/status", {"status": {"conditions": None}})
            self.kubelet.boot(node)
        eventually(lambda: not site.http.get("/api/v1/pods").json()["items"] and self.kubelet.forget())


def _version(event):
    return int(event["metadata"]["resourceVersion"])
