"""How fast a storm goes through."""

from benchmarks.alertmanager import accepting_rate
from benchmarks.figures import Figure, Plan, ratio
from benchmarks.service import BATCH, CONNECTIONS, Outcome, cpu_figures, new_cluster, run_storms, storm_on, warm_up
from tests.support import Stack


def _beside_alertmanager(plan: Plan, nodes: int, batch: int, connections: int) -> tuple[Figure, list[Outcome]]:
    peer, outcomes = Figure("Alertmanager, until the last 200", "reports/s"), []
    with plan.stack(plan.new_folder()) as stack:
        warm_up(stack)
        for _ in range(plan.runs):
            reports = storm_on(plan.size(nodes))
            peer.values.append(accepting_rate(plan.new_folder(), reports, batch, connections))
            outcomes.append(run_storms(stack, {new_cluster(stack): reports}, batch, connections))
    return peer, outcomes


def _accepted(outcomes: list[Outcome]) -> Figure:
    return Figure("Until the last 202", "reports/s", [each.reports / each.accepted for each in outcomes])


def _decided(outcomes: list[Outcome], name: str = "Until the last decision") -> Figure:
    return Figure(name, "reports/s", [each.reports / each.decided for each in outcomes])


def batched(plan: Plan) -> list[Figure]:
    """100,000 reports over 10,000 nodes, in batches of 100 on 8 connections"""
    peer, outcomes = _beside_alertmanager(plan, 10_000, BATCH, CONNECTIONS)
    accepted, decided = _accepted(outcomes), _decided(outcomes)
    return [
        *(peer, accepted, decided),
        ratio("Last 202, against Alertmanager", accepted, peer, at_least=0.6),
        ratio("Last decision, against Alertmanager", decided, peer, at_least=0.35),
        *cpu_figures(outcomes),
    ]


def single(plan: Plan) -> list[Figure]:
    """30,000 reports over 3,000 nodes, one a request on 64 connections"""
    peer, outcomes = _beside_alertmanager(plan, 3_000, 1, 64)
    accepted = _accepted(outcomes)
    return [
        *(peer, accepted, _decided(outcomes)),
        ratio("Last 202, against Alertmanager", accepted, peer, at_least=0.2),
        *cpu_figures(outcomes),
    ]


def clusters(plan: Plan) -> list[Figure]:
    """Four clusters of 25,000 reports each, on one worker and on two"""
    outcomes: dict[int, list[Outcome]] = {1: [], 2: []}
    with Stack(plan.new_folder(), workers=1) as one, Stack(plan.new_folder(), workers=2) as two:
        for stack in (one, two, two):
            warm_up(stack)
        for _ in range(plan.runs):
            for stack in (one, two):
                storms = {new_cluster(stack): storm_on(plan.size(2_500)) for _ in range(4)}
                outcomes[len(stack.workers)].append(run_storms(stack, storms))
    alone = _decided(outcomes[1], "One worker, until the last decision")
    together = _decided(outcomes[2], "Two workers, until the last decision")
    return [
        *(alone, together, ratio("Gain", together, alone)),
        *cpu_figures(outcomes[1], "One worker, CPU time per report"),
        *cpu_figures(outcomes[2], "Two workers, CPU time per report"),
    ]
