"""`faultledger run` in pods: faults in a row, beside what the Job controller does alone."""

import time

from benchmarks.figures import Figure, Plan, expect
from benchmarks.runner import ON_LOOPBACK, torchrun, training, wait
from tests.runner.pods import JobInPods, pod_site, recipe
from tests.schedulers.kubelet import Container
from tests.schedulers.kubernetes_site import KubernetesCluster
from tests.support import Cluster

_STOCK_FAULTS = 3  # the next would take 80 s, and the one after it 160 s
_IGNORE_EVICTIONS = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def _steps(first: Container) -> int:
    return int(first.output.count(" loss "))


def _await_step(first: Container, after: int) -> None:
    wait("the next step", lambda: _steps(first) > after)


def _await_replacement(site: KubernetesCluster, faulty: Container) -> None:
    wait("the replacement", lambda: any(each is not faulty for each in site.kubelet.running("stock-1-")))


def _with_run(site: KubernetesCluster, cluster: Cluster, plan: Plan, faults: int) -> tuple[list[float], list[float]]:
    """Each fault comes as soon as the job has taken a step and has a spare again. They hit the two ranks in turn."""
    job = JobInPods(site, cluster, recipe("train", 3, [torchrun(), *training(plan.new_folder())], ON_LOOPBACK))
    to_step, to_spare = [], []
    placed, standby = job.round(0, spares=1)
    _await_step(placed[0], 0)
    for number in range(1, faults + 1):
        rank, began = number % 2, time.perf_counter()
        cluster.post({"node": placed[rank].node, "code": "xid-79"}, wait=None)
        placed[rank] = standby[0]
        expect("the pods with ranks", job.round(number)[0], placed)
        time.sleep(0.2)  # for the old ranks to be killed; no new one has loaded PyTorch by then
        steps = _steps(placed[0])
        standby = job.round(number, spares=1)[1]
        to_spare.append(time.perf_counter() - began)
        _await_step(placed[0], steps)
        to_step.append(time.perf_counter() - began)
    expect("failures that the Job controller counted", job.failures(), 0)
    job.delete()
    return to_step, to_spare


def _stock(site: KubernetesCluster, faults: int) -> list[float]:
    """Only until the replacement runs. Restarting the ranks would come on top, and nothing does that."""
    site.submit("stock", ["sleep", "infinity"], gpus=8, backoffLimit=0, podFailurePolicy=_IGNORE_EVICTIONS)
    wait("the stock job", lambda: len(site.kubelet.running("stock-")) == 2)
    times = []
    for _ in range(faults):
        (faulty,), began = site.kubelet.running("stock-1-"), time.perf_counter()
        site.patch(faulty.node, {"spec": {"unschedulable": True}})
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": faulty.name}}
        site.http.post(f"/api/v1/namespaces/default/pods/{faulty.name}/eviction", json=eviction).raise_for_status()
        _await_replacement(site, faulty)
        times.append(time.perf_counter() - began)
    return times


def faults_in_a_row(plan: Plan) -> list[Figure]:
    """Xid 79 under a Job of two gloo ranks and a spare pod, once for each run. The kubelet is a stand-in."""
    torchrun()
    with pod_site(plan.new_folder(), nodes=plan.runs + 5 + _STOCK_FAULTS) as (site, cluster):
        to_step, to_spare = _with_run(site, cluster, plan, plan.runs)
        stock = _stock(site, min(plan.runs, _STOCK_FAULTS))
    return [
        Figure("With `run`: until the next step", "s", to_step),
        Figure("… the slowest", "s", [max(to_step)], at_most=10),
        Figure("With `run`: until the replacement stands by", "s", to_spare),
        *(Figure(f"The controller alone: until replacement {n} runs", "s", [each]) for n, each in enumerate(stock, 1)),
    ]
