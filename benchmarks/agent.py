"""The node agent, run from its own artifact on a synthetic node with eight GPUs and six RDMA ports."""

import resource
import subprocess
import time

import psutil

from benchmarks.figures import Figure, Plan, expect
from tests.node.agents import AgentNode, logged, xid
from tests.node.artifact import bare_python, build_artifact, bytes_in
from tests.support import Stack, eventually

_IDLE_SECONDS = 60  # one round of the checks
_SETTLING_SECONDS = 2


def agent(plan: Plan) -> list[Figure]:
    """The agent's artifact, an idle agent, and 100,000 repeated kernel lines."""
    artifact = build_artifact(folder := plan.new_folder())
    packed = Figure("The artifact", "MB", [(folder / "faultledger-agent.tar.gz").stat().st_size / 1e6], at_most=25)
    unpacked = Figure("Unpacked", "MB", [bytes_in(artifact.parents[1]) / 1e6], at_most=25)
    memory, cpu = Figure("Idle: memory", "MB", at_most=50), Figure("Idle: CPU", "% of a core", at_most=0.5)
    probe = Figure("Starting the NVML probe, once a minute on a real node", "% of a core")
    entries, peak = Figure("100,000 lines: entries", "entries", at_most=99), Figure("100,000 lines: peak memory", "MB")
    work = Figure("100,000 lines: CPU time", "s")
    with Stack(plan.new_folder()) as stack:
        for _ in range(plan.runs):
            node = AgentNode(stack.cluster(), plan.new_folder(), may=(), artifact=artifact, interval=None)
            node.machine.add_ports()
            try:
                process = psutil.Process(node.start().process.pid)
                time.sleep(_SETTLING_SECONDS)
                cpu.values.append(_share_of_a_core(process, plan.size(_IDLE_SECONDS)))
                memory.values.append(process.memory_info().rss / 1e6)
                expect("the node's GPUs", len(node.cluster.get("/nodes/n1")["devices"]), 8)
                before = sum(process.cpu_times()[:4])
                entries.values.append(_entries_for(node, plan.size(100_000)))
                work.values.append(sum(process.cpu_times()[:4]) - before)
                peak.values.append(_peak_bytes(process) / 1e6)
            finally:
                node.kill()
            probe.values.append(100 * _probe_seconds(str(artifact.parents[1] / "lib")) / _IDLE_SECONDS)
    return [packed, unpacked, memory, cpu, probe, entries, work, peak]


def _share_of_a_core(process: psutil.Process, seconds: float) -> float:
    before = sum(process.cpu_times()[:4])
    time.sleep(seconds)
    return 100 * (sum(process.cpu_times()[:4]) - before) / seconds


def _entries_for(node: AgentNode, lines: int) -> int:
    def counted() -> int:
        return sum(each.get("count", 1) for each in logged(node.cluster, "report"))

    node.kernel_says(*[xid(13)] * lines)
    eventually(lambda: counted() >= lines, 180)
    expect("lines counted", counted(), lines)
    return len(logged(node.cluster, "report"))


def _peak_bytes(process: psutil.Process) -> int:
    with open(f"/proc/{process.pid}/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def _probe_seconds(lib: str) -> float:
    """Its imports alone: what NVML itself takes needs a GPU to measure."""
    words = [*bare_python().values(), "-S", "-P", "-c", "import faultledger.node.machine.nvml_probe, pynvml"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(words, env={"PYTHONPATH": lib}, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
