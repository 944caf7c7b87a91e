"""What one cause across many nodes costs."""

import time
from collections import Counter
from collections.abc import Sequence

from benchmarks import service
from benchmarks.figures import Figure, Plan, expect
from benchmarks.reports import Entry, inventory, job, node_names, one_device_each, report
from faultledger.core.engine import Engine
from faultledger.formats.parsing import parse_entry
from tests.support import Stack


def _behind_switches(nodes: Sequence[str], per_switch: int) -> list[Entry]:
    listed = enumerate(inventory(nodes))
    return [{**entry, "rack": None, "domains": {"leaf": f"leaf{n // per_switch}"}} for n, entry in listed]


def _micros_per_fault(nodes: Sequence[str], per_switch: int) -> float:
    """In the fold alone, up to the incidents' opening."""
    engine = Engine()
    engine.start_policy({"guard": None, "incidents": {"merge_from": 100_000}})  # so that each domain has its own
    for entry in _behind_switches(nodes, per_switch):
        engine.apply(engine.position + 1, 0, parse_entry(entry))
    engine.drain()
    faults = [parse_entry(report(target)) for target in one_device_each(nodes)]
    began = time.process_time()
    for fault in faults:
        engine.apply(engine.position + 1, 1, fault)
    engine.advance(60_000_000)
    opened = sum(issued.decision.action == "incident_opened" for issued in engine.drain().decisions)
    spent = time.process_time() - began
    expect("incidents", opened, len(nodes) // per_switch)
    return spent / len(faults) * 1e6


def one_cause(plan: Plan) -> list[Figure]:
    """A switch takes 1,000 nodes of one job down; and a fault's cost by the size of its domain"""
    until_last = Figure("Until the last node is out and no repair is left", "s", at_most=1)
    nodes = node_names(plan.size(1_000))
    early = -(-len(nodes) // 4) - 1  # those before the hit, each of which has a repair ordered and cancelled
    wanted = {"isolate": len(nodes), "repair": early, "stop_train": 1, "cancel_repair": early}
    with Stack(plan.new_folder()) as stack:
        service.warm_up(stack)
        for _ in range(plan.runs):
            cluster = service.new_cluster(stack, [*_behind_switches(nodes, len(nodes)), job("training", nodes)])
            requests = service.requests_for(cluster, [report(target) for target in one_device_each(nodes)], 1)
            began = service.send(stack, requests, len(nodes), 64).began
            until_last.values.append(service.await_decision(cluster, sum(wanted.values())) - began)
            expect("decisions", dict(Counter(each["action"] for each in service.decisions_after(cluster, 0))), wanted)
    fleet = node_names(plan.size(10_000))
    costs = [
        Figure(
            f"A fault in a domain of {size:,} nodes", "µs", [_micros_per_fault(fleet, size) for _ in range(plan.runs)]
        )
        for size in (20, len(fleet))
    ]
    return [until_last, *costs]
