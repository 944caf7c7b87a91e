"""The worst wait of a real fault, beside loads that are legal but awkward and readers that are greedy."""

import gc
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks import service
from benchmarks.figures import Figure, Plan, expect
from benchmarks.reports import Entry, batches, inventory, node_names
from tests.support import Cluster, Stack

_MIB = 2**20
Load = Callable[[Cluster, int], None]


def _post(cluster: Cluster, entries: Sequence[Entry], batch: int = 1000) -> None:
    for part in batches(entries, batch):
        cluster.post(*part, wait=None)
    cluster.settle(300)


def _each(nodes: Sequence[str], **fields: object) -> list[Entry]:
    return [{"node": node, **fields} for node in nodes]


def _silences_end(cluster: Cluster, size: int) -> None:
    nodes = node_names(size)
    _post(
        cluster, [{"type": "silence", "node": node, "name": node, "for": size / 500, "reason": "x"} for node in nodes]
    )
    _post(cluster, _each(nodes, code="xid-48"))
    time.sleep(1 + size / 500)
    cluster.settle(300)


def _silence_ends(cluster: Cluster, size: int) -> None:
    _post(cluster, [{"type": "silence", "node": "gpu-*", "name": "all", "for": "1h", "reason": "x"}])
    _post(cluster, _each(node_names(size), code="xid-48"))
    _post(cluster, [{"type": "unsilence", "name": "all", "reason": "x"}])


def _window_ends(cluster: Cluster, size: int) -> None:
    nodes = node_names(size)
    _post(cluster, [*inventory(nodes), {"type": "window", "nodes": nodes, "name": "w", "for": "1h", "reason": "x"}])
    _post(cluster, _each(nodes, code="xid-48"))
    _post(cluster, [{"type": "end_window", "name": "w", "reason": "x"}])


def _racks_fail(cluster: Cluster, size: int) -> None:
    nodes = node_names(size)
    _post(cluster, [entry | {"checks": True} for entry in inventory(nodes)])
    _post(cluster, _each(nodes, code="xid-79"))


def _guard_trips(cluster: Cluster, size: int) -> None:
    _post(cluster, [{"type": "policy", "policy": {}}, *_each(node_names(size), code="xid-79")])


def _many_codes(cluster: Cluster, size: int) -> None:
    _post(cluster, [{"node": "sick", "code": f"err-{number}"} for number in range(size)])


def _jobs_need_spares(cluster: Cluster, size: int) -> None:
    nodes = node_names(size)
    _post(cluster, inventory(nodes))
    _post(cluster, [{"type": "job", "job": node, "nodes": [node]} for node in nodes[: size // 10]])
    _post(cluster, _each(nodes[: size // 10], device="0", code="xid-13", assertion="once"))


def _late_aliases(cluster: Cluster, size: int) -> None:
    nodes = node_names(size)
    _post(cluster, [{"type": "job", "job": "j", "nodes": [f"{node}.site" for node in nodes]}])
    _post(cluster, [{"type": "node", "node": node, "aliases": [f"{node}.site"]} for node in nodes])


def _shadow_ends(cluster: Cluster, size: int) -> None:
    nodes = node_names(size)
    jobs = [{"type": "job", "job": node, "nodes": [node]} for node in nodes]
    _post(cluster, [{"type": "policy", "policy": {"guard": None, "shadow": True}}, *jobs, *_each(nodes, code="e")])
    _post(cluster, [{"type": "policy", "policy": {"guard": None, "shadow": False}}])


def _trigger_flaps(cluster: Cluster, size: int) -> None:
    nodes = node_names(size // 2)
    _post(cluster, [{"type": "job", "job": "j", "nodes": nodes, "reschedule": "observe"}])
    _post(cluster, _each(nodes, device="0", code="81078603"))
    flaps = [{"node": nodes[0], "device": "1", "code": "8C1F8608", "assertion": word} for word in ("occur", "recover")]
    _post(cluster, flaps * 100)


def _large_reports(cluster: Cluster, size: int) -> None:
    labels = {f"label{number}": "x" * 4000 for number in range(250)}
    _post(cluster, _each(node_names(size * 3 // 20), code="E1", labels=labels), batch=8)
    after = 0
    while (page := cluster.get("/entries", after=after))["items"]:
        after = page["next"]


def _greedy_reader(path: str, body: object = None) -> Load:
    def load(cluster: Cluster, size: int) -> None:
        nodes = node_names(size * 5 // 2)
        _post(cluster, [*inventory(nodes), *_each(nodes[::5], code="xid-48")])
        end = time.monotonic() + size / 500
        while time.monotonic() < end:
            cluster.http.request("GET" if body is None else "POST", path, json=body).raise_for_status()

    return load


def _oversized(path: str, body: Callable[[], object]) -> Load:
    def load(cluster: Cluster, size: int) -> None:
        _post(cluster, [entry | {"rack": "r"} for entry in inventory(node_names(size))])
        refused = cluster.http.post(path, json=body()).is_client_error
        expect("a refusal", refused, True)

    return load


_DEVICE_WORDS = [f"[0-99999]x{number}" for number in range(100)]

LOADS: dict[str, Load] = {
    "4,000 silences end": _silences_end,
    "One silence over 4,000 faults ends": _silence_ends,
    "Planned work on 4,000 nodes ends": _window_ends,
    "250 racks fail, one after another": _racks_fail,
    "4,000 faults trip the guard": _guard_trips,
    "4,000 codes on one node": _many_codes,
    "400 small jobs need spares": _jobs_need_spares,
    "Aliases come after a job of 4,000 nodes": _late_aliases,
    "Shadow mode ends with 4,000 jobs": _shadow_ends,
    "A trigger flaps in a job of 2,000 nodes": _trigger_flaps,
    "600 reports of 1 MiB, written and read": _large_reports,
    "A preview of a silence on 100 huge device lists": _oversized(
        "/orders/preview", lambda: {"type": "silence", "devices": _DEVICE_WORDS}
    ),
    "A preview of a hold on 100,000 devices of a rack": _oversized(
        "/orders/preview", lambda: {"type": "hold", "rack": "r", "devices": ["[0-99999]"]}
    ),
    "1,000 placements in one request": _oversized(
        "/entries", lambda: [{"type": "job", "job": "j", "nodes": node_names(1000)}] * 1000
    ),
    "A window of 200,000 unknown names": _oversized(
        "/entries", lambda: {"type": "window", "for": "1h", "reason": "x", "nodes": [f"u{n}" for n in range(200_000)]}
    ),
    "A loop of GET /nodes on 10,000": _greedy_reader("/nodes"),
    "A loop of GET /status on 10,000": _greedy_reader("/status"),
    "A loop of GET /inventory on 10,000": _greedy_reader("/inventory"),
    "A loop of GET /attention on 10,000": _greedy_reader("/attention"),
    "A loop of POST /placements on 10,000": _greedy_reader("/placements", {}),
    "A loop of GET /report on 10,000": _greedy_reader("/report"),
}


@contextmanager
def _real_faults(stack: Stack, name: str, every: float) -> Iterator[list[float]]:
    """Gives the seconds from each POST to its decisions."""
    cluster, waits, done = Cluster(stack, name), [], threading.Event()

    def probe() -> None:
        while True:
            began = time.perf_counter()
            cluster.post({"node": uuid.uuid4().hex, "code": "xid-79"}, wait=60)
            waits.append(time.perf_counter() - began)
            if done.wait(every):
                return

    with ThreadPoolExecutor(1) as thread:
        probing = thread.submit(probe)
        try:
            yield waits
        finally:
            done.set()
        probing.result()


def _peak_mib(stack: Stack) -> float:
    def peak(pid: int) -> int:
        with open(f"/proc/{pid}/status") as status:
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))

    return max(peak(process.pid) for part in (*stack.apis, *stack.workers) for process in part.tree()) / _MIB


def beside_awkward_loads(plan: Plan) -> list[Figure]:
    """A real fault's worst wait, in the same cluster and in another, with two workers"""
    figures = []
    for name, load in LOADS.items():
        here, elsewhere = Figure(f"{name}: here", "ms", at_most=2000), Figure("  in another cluster", "ms", at_most=250)
        memory = Figure("  largest process", "MiB", at_most=500)
        with Stack(plan.new_folder(), workers=2) as stack:
            service.warm_up(stack)
            for _ in range(plan.runs):
                cluster, other = service.new_cluster(stack), service.new_cluster(stack)
                with _real_faults(stack, cluster.name, 0.25) as own, _real_faults(stack, other.name, 0.25) as others:
                    load(cluster, plan.size(4_000))
                here.values.append(1000 * max(own))
                elsewhere.values.append(1000 * max(others))
                memory.values.append(_peak_mib(stack))
                gc.collect()  # it is off meanwhile, and the answers that were read take gigabytes
        figures += [here, elsewhere, memory]
    return figures
