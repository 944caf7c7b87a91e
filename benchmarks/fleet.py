"""What a larger fleet or job costs."""

import time
from statistics import median

from benchmarks import service
from benchmarks.figures import Figure, Plan, expect, percentile, ratio
from benchmarks.memory import peak_megabytes
from benchmarks.reports import DECISIONS_PER_FAULT, DEVICES, inventory, job, node_names, one_device_each, report, storm
from tests.support import Cluster, Stack

MOST_GROWTH = 1.2
_RECOVERY = ["degrade", "stop_train", "global_fault", "change_strategy", "recovered", "release"]


def fleet_size(plan: Plan) -> list[Figure]:
    """A storm of 16,000 reports on 1,600 nodes, in an inventory of 1,600 and of 16,000"""
    struck = plan.size(1_600)
    costs = {times: Figure(f"CPU time per report, {times * struck:,} nodes", "µs") for times in (1, 10)}
    with Stack(plan.new_folder()) as stack:
        service.warm_up(stack)
        for _ in range(2 * plan.runs):  # these runs are short, and so noisy
            for times, cost in costs.items():
                nodes = node_names(times * struck)
                storms = {
                    service.new_cluster(stack, inventory(nodes), incidents=None): list(
                        storm(one_device_each(nodes[::times]))
                    )
                }
                cost.values.append(service.run_storms(stack, storms).micros_per_report())
    return [*costs.values(), ratio("Ten times the fleet", costs[10], costs[1], at_most=MOST_GROWTH)]


def _recover(cluster: Cluster, node: str, seq: int) -> float:
    """Leads the job through a retry after a memory error. Gives the seconds from the report to `stop_train`."""
    fault = {"node": node, "device": DEVICES[-1], "code": "80E01801"}
    agent = {"type": "agent", "job": "training", "recovery": seq // len(_RECOVERY) + 1}
    began = time.perf_counter()
    cluster.post(fault, wait=None)
    stopped = service.await_decision(cluster, seq + 2)
    cluster.post(
        {**agent, "message": "stopped"},
        {**agent, "message": "offer", "strategies": ["retry"]},
        {**agent, "message": "result", "strategy": "retry", "ok": True},
        {**fault, "assertion": "recover"},
        wait=None,
    )
    service.await_decision(cluster, seq + len(_RECOVERY))
    return stopped - began


def job_size(plan: Plan) -> list[Figure]:
    """A fault on a job of 16, 10,000 and 100,000 ranks, and the recovery that follows"""
    sizes, faults = (16, plan.size(10_000), plan.size(100_000)), plan.size(80)
    delays = {ranks: Figure(f"From the fault to `stop_train`, {ranks:,} ranks", "ms") for ranks in sizes}
    costs = {ranks: Figure(f"CPU time per recovery, {ranks:,} ranks", "ms") for ranks in sizes}
    with Stack(plan.new_folder()) as stack:
        service.warm_up(stack)
        nodes = {ranks: node_names(ranks // len(DEVICES)) for ranks in sizes}
        # With the frequency rule, the third fault on a device would quarantine it.
        clusters = {
            ranks: service.new_cluster(stack, [*inventory(names), job("training", names)], frequency=[])
            for ranks, names in nodes.items()
        }
        for _ in range(plan.runs):
            for ranks, cluster in clusters.items():
                seq, before = service.last_seq(cluster), sum(service.cpu_seconds(stack).values())
                waits = [_recover(cluster, nodes[ranks][-1], seq + n * len(_RECOVERY)) for n in range(faults)]
                costs[ranks].values.append(1000 * (sum(service.cpu_seconds(stack).values()) - before) / faults)
                delays[ranks].values.append(1000 * median(waits))
                decisions = service.decisions_after(cluster, seq)
                expect("decisions", [each["action"] for each in decisions], _RECOVERY * faults)
                expect("faulty ranks", decisions[1]["ranks"], [ranks - 1])
    small, large, huge = costs.values()
    return [
        *delays.values(),
        *costs.values(),
        ratio("Ten times the job", huge, large, at_most=MOST_GROWTH),
        ratio("The largest job against the smallest", huge, small, at_most=MOST_GROWTH),
    ]


def _explain(cluster: Cluster, node: str) -> float:
    began = time.perf_counter()
    explanation = cluster.get(f"/nodes/{node}/explain")
    taken = 1000 * (time.perf_counter() - began)
    expect("the node's standing", explanation["node_action"], "isolate")
    return taken


def footprint(plan: Plan) -> list[Figure]:
    """16,000 nodes of 8 devices, with 10,000 open faults"""
    memory = Figure("A worker's peak memory", "MB", at_most=500)
    cold = Figure("From starting a worker to its first decision", "s", at_most=5)
    first_explain = Figure("`explain`, the first on a new API process", "ms")
    explain = Figure("`explain`, p99 of the next 100", "ms", at_most=200)
    nodes = node_names(plan.size(16_000))
    targets, faults = one_device_each(nodes), plan.size(10_000)
    for _ in range(plan.runs):
        with Stack(plan.new_folder()) as stack:
            cluster, [worker] = service.new_cluster(stack, inventory(nodes), incidents=None), stack.workers
            service.run_storms(stack, {cluster: list(storm(targets[:faults]))})
            peak = peak_megabytes(worker.pid)

            worker.stop()
            cluster.post(report(targets[-1]), wait=None)
            began = time.perf_counter()
            worker.launch()
            cold.values.append(service.await_decision(cluster, (faults + 1) * DECISIONS_PER_FAULT) - began)
            memory.values.append(max(peak, peak_megabytes(worker.pid)))

            stack.apis[0].restart()
            first, *others = (_explain(cluster, node) for node, _ in targets[: plan.size(100) + 1])
            first_explain.values.append(first)
            explain.values.append(percentile(others, 0.99))
    return [memory, cold, first_explain, explain]
