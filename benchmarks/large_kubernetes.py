"""`apply kubernetes` beside a real API server with 5,000 synthetic nodes and 20,000 pods."""

import re
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.figures import Figure, Plan, expect
from benchmarks.reports import node_names
from benchmarks.service import new_cluster
from tests.schedulers.kubernetes_site import KubernetesSite
from tests.support import Cluster, Stack, eventually

_PODS_A_NODE, _NODES_A_JOB = 4, 4
_FAULTS, _BETWEEN_FAULTS = 50, 0.7  # so that one of apply's full comparisons falls among them
_PATIENCE = 300

_Json = dict[str, Any]


def _node(name: str) -> _Json:
    """About 12 kB, as with feature discovery's labels and a kubelet's list of images."""
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FEATURE{number}": "true" for number in range(100)}
    images = [
        {"names": [f"registry.example/image-{number}@sha256:{number:064}"], "sizeBytes": 1} for number in range(40)
    ]
    room = {"cpu": "128", "memory": "2Ti", "pods": "110", "nvidia.com/gpu": "8"}
    status = {"capacity": room, "images": images, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"metadata": {"name": name, "labels": labels | {"kubernetes.io/hostname": name}}, "status": status}


def _pod_spec() -> _Json:
    env = [{"name": f"SETTING_{number}", "value": "x" * 30} for number in range(20)]
    container = {"name": "main", "image": "none", "env": env, "resources": {"limits": {"nvidia.com/gpu": 2}}}
    return {"restartPolicy": "Never", "containers": [container]}


def _job(number: int) -> _Json:
    size = _PODS_A_NODE * _NODES_A_JOB
    spec = {"completionMode": "Indexed", "completions": size, "parallelism": size, "template": {"spec": _pod_spec()}}
    return {
        "metadata": {"name": f"train-{number}", "labels": {"faultledger/recover": str(number % 2 == 0).lower()}},
        "spec": spec,
    }


def _pod(job: _Json, index: int, node: str) -> _Json:
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job["name"], "uid": job["uid"], "controller": True}
    labels = {"batch.kubernetes.io/job-completion-index": str(index)}
    metadata = {"name": f"{job['name']}-{index}", "labels": labels, "ownerReferences": [owner]}
    return {"metadata": metadata, "spec": _pod_spec() | {"nodeName": node}}


def _create(site: KubernetesSite, path: str, objects: Iterable[_Json]) -> list[_Json]:
    def post(body: _Json) -> _Json:
        made = site.http.post(path, json=body).raise_for_status().json()["metadata"]
        return {"name": made["name"], "uid": made["uid"]}

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(post, objects))


def _until_cordon(site: KubernetesSite, cluster: Cluster, node: str) -> float:
    params = {"watch": "1", "resourceVersion": "0", "fieldSelector": f"metadata.name={node}"}
    with site.http.stream("GET", "/api/v1/nodes", params=params) as events:
        lines = events.iter_lines()
        next(lines)
        began = time.perf_counter()
        cluster.post({"node": node, "device": "0", "code": "xid-79"}, wait=None)
        next(line for line in lines if '"unschedulable":true' in line)
        return time.perf_counter() - began


def large_cluster(plan: Plan) -> list[Figure]:
    """apply kubernetes with 5,000 nodes and 20,000 pods"""
    nodes = node_names(plan.size(5_000))
    site, jobs = KubernetesSite(plan.new_folder(), []), len(nodes) // _NODES_A_JOB
    with site.http, ExitStack() as running:
        for part in site.parts:
            running.enter_context(part)
            running.callback(part.kill)
        site.populate()
        _create(site, "/api/v1/nodes", map(_node, nodes))
        owners = _create(site, "/apis/batch/v1/namespaces/default/jobs", map(_job, range(jobs)))
        size = _PODS_A_NODE * _NODES_A_JOB
        pods = (_pod(owners[n // size], n % size, nodes[n // _PODS_A_NODE]) for n in range(jobs * size))
        _create(site, "/api/v1/namespaces/default/pods", pods)

        stack = running.enter_context(Stack(plan.new_folder()))
        cluster, began = new_cluster(stack), time.perf_counter()
        apply = stack.spawn("apply", "kubernetes", env={"FAULTLEDGER_CLUSTER": cluster.name, **site.env})
        eventually(lambda: cluster.get("/status")["fleet"]["jobs"] == jobs, _PATIENCE)
        start = time.perf_counter() - began
        eventually(lambda: cluster.get("/status")["fleet"]["in_inventory"] == len(nodes), _PATIENCE)

        delays = []
        for node in nodes[::_NODES_A_JOB][: plan.size(_FAULTS)]:
            time.sleep(_BETWEEN_FAULTS)
            delays.append(_until_cordon(site, cluster, node))
        eventually(lambda: apply.log().count("suspended it") == len(delays) // 2, _PATIENCE)
        expect("apply's failures", "FAILED" in apply.log(), False)
        status = Path(f"/proc/{apply.pid}/status").read_text()
    peak = int(re.findall(r"VmHWM:\s+(\d+) kB", status)[0]) * 1024 / 1e6
    return [
        Figure("Peak memory", "MB", [peak], at_most=400),
        Figure("From its start until every job is registered", "s", [start]),
        Figure("From a fault's report to the cordon: median", "s", [median(delays)], at_most=1),
        Figure("… the slowest", "s", [max(delays)], at_most=1),
    ]
