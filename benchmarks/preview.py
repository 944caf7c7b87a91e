"""How long an operator waits for a preview on a large fleet, and how long heartbeats wait meanwhile."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any

import msgspec
import psutil

from benchmarks.figures import Figure, Plan, expect
from benchmarks.memory import peak_megabytes
from benchmarks.reports import inventory, job, node_names
from benchmarks.service import new_cluster
from faultledger.model.previews import OrderPreview
from tests.support import Cluster, Stack

NODES = 16_000
_BEAT_EVERY = 0.01

Case = tuple[dict[str, Any], str, int]  # a draft, an action, and how many decisions must have it


@contextmanager
def _heartbeats(cluster: Cluster, node: str) -> Iterator[list[float]]:
    """Gives each one's milliseconds."""
    waits: list[float] = []
    connected, done = Event(), Event()

    def beat() -> None:
        with cluster.service.client() as client:
            client.post(f"{cluster.path}/nodes/{node}/heartbeat")
            connected.set()
            while not done.wait(_BEAT_EVERY) or not waits:
                began = time.perf_counter()
                client.post(f"{cluster.path}/nodes/{node}/heartbeat").raise_for_status()
                waits.append(1000 * (time.perf_counter() - began))

    with ThreadPoolExecutor(1) as thread:
        beating = thread.submit(beat)
        connected.wait(60)
        try:
            yield waits
        finally:
            done.set()
        beating.result()


def _fork_megabytes(cluster: Cluster, draft: dict[str, Any]) -> tuple[float, float]:
    """What the fork adds to the machine, and its size with the pages that it shares. Sampling slows it."""
    [server] = [each for each in cluster.service.apis[0].tree() if not each.children()]
    own = resident = 0
    with ThreadPoolExecutor(1) as thread:
        asking = thread.submit(cluster.http.post, "/orders/preview", json=draft)
        while not asking.done():
            for fork in server.children():
                with suppress(psutil.Error):
                    memory = fork.memory_full_info()
                    own, resident = max(own, memory.uss), max(resident, memory.rss)
            time.sleep(0.02)
    return own / 1e6, resident / 1e6


def preview(plan: Plan) -> list[Figure]:
    """Previews on 16,000 nodes of 8 devices, with a job on 4,000 of them and a silence over 4,000 faults"""
    nodes = node_names(plan.size(NODES))
    quarter, fleet = len(nodes) // 4, f"gpu-[000000-{len(nodes) - 1:06}]"
    hold = {"type": "hold", "nodes": [nodes[-1]], "reason": "x"}
    cases: dict[str, Case] = {
        "A hold on one node": (hold, "cordon", 1),
        "Isolating a node of the job": (hold | {"nodes": [nodes[quarter]], "action": "isolate"}, "stop_train", 1),
        "A window on a rack": ({"type": "window", "rack": "r1", "for": "4h"}, "cordon", 16),
        "The end of the silence": ({"type": "unsilence", "name": "firmware"}, "isolate", quarter),
        "A window on the whole fleet": ({"type": "window", "nodes": [fleet], "for": "4h"}, "cordon", len(nodes)),
        "A hold on the whole fleet": (hold | {"nodes": [fleet]}, "cordon", len(nodes)),
    }
    entries = [
        *inventory(nodes),
        job("llm", nodes[quarter : 2 * quarter]),
        {"type": "silence", "name": "firmware", "node": "*", "for": "1d", "reason": "x"},
        *({"node": node, "device": "0", "code": "psu", "level": "SeparateNPU"} for node in nodes[:quarter]),
    ]
    first = Figure("The first request to a new API process", "ms", at_most=1000)
    idle = Figure("Slowest heartbeat in a second with no preview", "ms")
    answers = {name: Figure(name, "ms", at_most=1000) for name in cases}
    beats = {name: Figure("  slowest heartbeat meanwhile", "ms", at_most=100) for name in cases}

    def timed(case: Case) -> tuple[float, bytes]:
        began = time.perf_counter()
        body = cluster.http.post("/orders/preview", json=case[0]).raise_for_status().content
        return 1000 * (time.perf_counter() - began), body

    def checked(case: Case, milliseconds: float, body: bytes) -> float:
        found = msgspec.json.decode(body, type=OrderPreview)
        expect(f"{case[1]} decisions", found.decisions_by_action.get(case[1]), case[2])
        expect("entries left out", (found.behind, found.untried), (0, 0))
        return milliseconds

    with Stack(plan.new_folder(), env={"FAULTLEDGER_SILENT_AFTER": "1d"}) as stack:
        cluster = new_cluster(stack, entries, incidents=None)
        for _ in range(plan.runs):
            stack.apis[0].restart()
            first.values.append(checked(cases["A hold on one node"], *timed(cases["A hold on one node"])))
            with _heartbeats(cluster, nodes[-1]) as waits:
                time.sleep(1)
            idle.values.append(max(waits))
            for name, case in cases.items():
                with _heartbeats(cluster, nodes[-1]) as waits:
                    answer = timed(case)
                answers[name].values.append(checked(case, *answer))
                beats[name].values.append(max(waits))
        api = Figure("The API process", "MB", [max(peak_megabytes(each.pid) for each in stack.apis[0].tree())])
        own, resident = _fork_megabytes(cluster, cases["A hold on the whole fleet"][0])
    forks = Figure("The fork for the whole fleet: its own pages", "MB", [own])
    shared = Figure("  with those that it shares", "MB", [resident], at_most=600)
    return [first, idle, *(each for name in cases for each in (answers[name], beats[name])), api, forks, shared]
