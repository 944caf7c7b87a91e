"""`faultledger run`: how soon a job trains again, and how soon a large job's runners all know where."""

import asyncio
import re
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import msgspec
import psutil
import uvloop

from benchmarks.figures import Figure, Plan, WrongResult, expect, ratio
from benchmarks.release import released_program
from benchmarks.service import new_cluster
from faultledger.embedded.ports import LOOPBACK
from faultledger.errors import UserError
from faultledger.model.view_types import PlacementView
from faultledger.node.runner.link import LeaderLine, Status
from faultledger.node.runner.runner import link_secret
from tests.runner.jobs import Job
from tests.support import ROOT, Cluster, Part, Stack, free_port
from tests.support.parts import is_running

HANG_AFTER = 3
_PATIENCE = 120
_TORCHRUN = ROOT / ".tools" / "torch" / "bin" / "torchrun"
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "PET_LOCAL_ADDR": LOOPBACK, "OMP_NUM_THREADS": "1"}
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def torchrun() -> Path:
    if not _TORCHRUN.exists():
        raise UserError("this benchmark needs PyTorch: `make pytorch` installs it")
    return _TORCHRUN


def wait(what: str, check: Callable[[], object]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not check():
        if time.monotonic() > deadline:
            raise WrongResult(f"{what} never came")
        time.sleep(0.02)


def _steps(parts: Sequence[Part]) -> int:
    return sum(part.log().count(" loss ") for part in parts)


def _workers(parts: Sequence[Part]) -> dict[int, psutil.Process]:
    found = {}
    for process in (process for part in parts for process in part.tree()):
        with suppress(psutil.Error, KeyError):
            if "TORCHELASTIC_RUN_ID" in process.environ():  # under `run`, the launcher has a RANK too
                found[int(process.environ()["RANK"])] = process
    return found


def _is_steady(parts: Sequence[Part]) -> bool:
    """Only the workers are busy, as in all but the first seconds of a run: the next launcher has loaded."""
    others = {process for part in parts for process in part.tree()} - set(_workers(parts).values())
    before = sum(process.cpu_times().user for process in others)
    time.sleep(0.5)
    return sum(process.cpu_times().user for process in others) - before < 0.05


def _time_to_next_step(parts: Sequence[Part], fault: Callable[[psutil.Process], object]) -> float:
    """From the fault on rank 1 to the first step of a new rank 0."""
    before = _steps(parts)
    wait("a step", lambda: _steps(parts) > before)
    time.sleep(1)
    wait("a steady state", lambda: _is_steady(parts))
    workers, began = _workers(parts), time.perf_counter()
    fault(workers[1])
    wait("the end of the old rank 0", lambda: not is_running(workers[0]))
    before = _steps(parts)
    wait("the next step", lambda: _steps(parts) > before)
    return time.perf_counter() - began


def training(folder: Path) -> list[object]:
    script = ROOT / "examples" / "ddp" / "train.py"
    return ["--nproc-per-node=1", script, f"--checkpoint={folder}/checkpoint.pt", "--steps=1000000"]


@contextmanager
def _plain_torchrun(folder: Path) -> Iterator[list[Part]]:
    meeting = ["--nnodes=2", "--max-restarts=3", "--rdzv-backend=c10d", f"--rdzv-endpoint={LOOPBACK}:{free_port()}"]
    env = {**ON_LOOPBACK, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}  # or a restart can meet the old ranks' addresses
    agents = [
        Part(f"torchrun-{n}", [_TORCHRUN, *meeting, f"--rdzv-conf=is_host={n == 0}", *training(folder)], folder, env)
        for n in range(2)
    ]
    try:
        for agent in agents:
            agent.launch()
        yield agents
    finally:
        for agent in agents:
            agent.kill()


def _one_run(cluster: Cluster, plan: Plan) -> list[float]:
    with _plain_torchrun(plan.new_folder()) as agents:
        times = [_time_to_next_step(agents, psutil.Process.kill)]
    folder, nodes = plan.new_folder(), ["127.0.0.1", "127.0.0.2", "127.0.0.3"]
    options, command = ["--spares=1", f"--hang-after={HANG_AFTER}s"], [_TORCHRUN, *training(folder)]
    job = Job(cluster, folder, ",".join(nodes), *options, command=command, env=ON_LOOPBACK).start()
    # The hang comes last: straight after the crash, it would name the same node again and bring the spare in.
    faults = psutil.Process.kill, lambda _: cluster.post({"node": nodes[1], "code": "xid-79"}), psutil.Process.suspend
    try:
        times += [_time_to_next_step(list(job.runners.values()), fault) for fault in faults]
        expect("where rank 1 went", [order["spares"] for order in job.orders()], [[nodes[1]], [nodes[2]], [nodes[2]]])
    finally:
        job.kill()
    folder, others = plan.new_folder(), "127.0.0.4,127.0.0.5,127.0.0.6"
    command = [_TORCHRUN, *training(folder)]
    job = Job(cluster, folder, others, *options, command=command, env=ON_LOOPBACK, program=[released_program()])
    try:
        return [*times, _time_to_next_step(list(job.start().runners.values()), psutil.Process.kill)]
    finally:
        job.kill()


def restart(plan: Plan) -> list[Figure]:
    """From a fault to the next training step, beside torchrun and release 0.2.0. Two nodes of one gloo rank."""
    torchrun()
    released_program()
    with Stack(plan.new_folder()) as stack:
        runs = [_one_run(new_cluster(stack), plan) for _ in range(plan.runs)]
    names = "torchrun, after a crash", "After a crash", "After Xid 79", f"After a hang, with --hang-after {HANG_AFTER}s"
    plain, crash, xid, hang = (Figure(name, "s", [run[n] for run in runs]) for n, name in enumerate(names))
    released = Figure("Release 0.2.0, after a crash", "s", [run[-1] for run in runs])

    def beyond(name: str, figure: Figure, at_most: float) -> Figure:
        values = [ours - 1.1 * theirs for ours, theirs in zip(figure.values, plain.values, strict=True)]
        return Figure(f"{name}, beyond 1.1 times torchrun's crash", "s", values, at_most=at_most)

    compared = ratio("A crash, against torchrun's", crash, plain, at_most=1.1)
    margins = beyond("Xid 79", xid, 1), beyond("A hang", hang, HANG_AFTER)
    since = ratio("A crash, against release 0.2.0's", crash, released, at_most=1.1)
    return [plain, released, crash, xid, hang, compared, since, *margins]


class _Simulated:
    """A runner with no command. It asks the service what a real one asks, and has the real line to the leader."""

    def __init__(self, job: Job, node: str) -> None:
        self.view, self.seen_at = PlacementView(version="none"), 0.0
        self.line: LeaderLine | None = None
        self._job, self._node = job, node

    async def follow(self) -> None:
        job, token = self._job, self._job.env["FAULTLEDGER_TOKEN"]
        reader, writer = await asyncio.open_connection(LOOPBACK, httpx.URL(job.cluster.service.api_url).port)
        try:
            while True:
                path = f"{job.cluster.path}/jobs/{job.name}/placement?after={self.view.version}&wait=20"
                writer.write(
                    f"GET {path} HTTP/1.1\r\nHost: {LOOPBACK}\r\nAuthorization: Bearer {token}\r\n\r\n".encode()
                )
                length = _LENGTH.search(head := await reader.readuntil(b"\r\n\r\n"))
                if length is None or head[9:12] != b"200":
                    raise WrongResult(f"a runner was answered {head!r}")
                self._take(msgspec.json.decode(await reader.readexactly(int(length[1])), type=PlacementView), token)
        finally:
            writer.close()
            if self.line:
                self.line.close()

    def beat(self) -> None:
        if self.line and self.view.rendezvous:
            self.line.say(Status(round=self.view.rendezvous.round, state="running"))

    def _take(self, view: PlacementView, token: str) -> None:
        if view.rendezvous != self.view.rendezvous:
            self.seen_at = time.perf_counter()
        self.view = view
        if view.rendezvous and not self.line:
            to, secret = (LOOPBACK, view.rendezvous.leader_port), link_secret(token, self._job.name, None)
            self.line = LeaderLine(to, self._node, secret, time.monotonic, lambda: None)


async def _time_placements(job: Job, nodes: list[str], runs: int) -> list[float]:
    runners = [_Simulated(job, node) for node in nodes[1:]]
    tasks, times = [asyncio.create_task(runner.follow()) for runner in runners], []

    async def until_round(number: int, at_least: float = 0) -> None:
        began = time.monotonic()
        while time.monotonic() < began + at_least or not all(
            each.view.rendezvous and each.view.rendezvous.round == number for each in runners
        ):
            if time.monotonic() > began + _PATIENCE:
                raise WrongResult(f"round {number} did not reach every runner")
            for task, runner in zip(tasks, runners, strict=True):
                task.result() if task.done() else runner.beat()
            await asyncio.sleep(0.1)

    for run in range(runs):
        await until_round(run, at_least=3)
        began = time.perf_counter()
        await asyncio.to_thread(job.cluster.post, {"node": nodes[1 + run], "code": "xid-79"}, wait=None)
        await until_round(run + 1)
        times.append(max(runner.seen_at for runner in runners) - began)
        expect("the faulty node's successor", {each.view.nodes[1 + run] for each in runners}, {nodes[run - runs]})
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    return times


def placements(plan: Plan) -> list[Figure]:
    """From a fault until all of 1,000 runners have their new placement. The leader is real, the others simulated."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    nodes = [f"gpu-{number:04}" for number in range(max(plan.size(1000), 2 * plan.runs + 1))]
    with Stack(plan.new_folder()) as stack:
        job = Job(
            new_cluster(stack), plan.new_folder(), ",".join(nodes), f"--spares={plan.runs}", command=["sleep", "600"]
        )
        leader = job.runners[nodes[0]]
        try:
            leader.launch()
            times = uvloop.run(_time_placements(job.registered(), nodes, plan.runs))
            expect("restarts", len(job.orders()), plan.runs)
        finally:
            leader.kill()
    return [Figure("Until the last runner has it", "s", times, at_most=2)]
