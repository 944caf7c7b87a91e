"""The watch of `faultledger run`, on real gloo jobs: hangs, long pauses and slow ranks, and what it costs."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import product
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.figures import Figure, Plan, expect, percentile
from benchmarks.service import new_cluster
from faultledger.errors import UserError
from tests.runner.gloo_jobs import GlooJob
from tests.support import ROOT, Stack

# Where a rank of `tests/runner/training.py` hangs, or how.
KINDS = (
    "compute", "loader", "gil", "stopped", "lock", "backward", "barrier",
    "first_group", "second_group", "send", "isend",
)  # fmt: skip
_NODES = "abc"
_RANKS_PER_NODE = 2
_JOBS = 6  # side by side, since they mostly wait
_NAMED_WITHIN = 40
_PAUSE = 90  # longer than any proof takes
_STEP = 0.1
_TURN = 1.8  # seconds: short, so that both jobs meet the same load, yet with two readings of the recorder
_PAIRS = 8
_CULPRITS = re.compile(r"ranks? ([\d, -]+) \(on ")


class _Naming(NamedTuple):
    is_exact: bool
    is_wrong_node: bool
    seconds: float


@contextmanager
def _job(stack: Stack, plan: Plan, nodes: str, *options: str, script: Sequence[str] = ()) -> Iterator[GlooJob]:
    if not (ROOT / ".tools" / "torch" / ".built").exists():
        raise UserError("this benchmark needs PyTorch: `make pytorch` installs it")
    job = GlooJob(new_cluster(stack), plan.new_folder(), ",".join(nodes), *options, script=script)
    try:
        yield job
    finally:
        job.kill()


def _inject(job: GlooJob, kind: str, rank: int) -> _Naming:
    """The time runs until the service has logged the notice."""
    before = len(job.sent("notice"))
    began = job.hang(rank, kind)
    notice = job.await_notice("hang", before, _NAMED_WITHIN)
    job.release()
    job.train(3)
    if notice is None:
        return _Naming(False, False, _NAMED_WITHIN)
    job.wait_for(lambda: job.sent("notice")[-1].get("symptom") != "hang")
    node, culprit = _NODES[rank // _RANKS_PER_NODE], notice.get("culprit")
    is_exact = culprit == node and _CULPRITS.findall(notice["error"]) == [str(rank)]
    if not is_exact:
        print(f"Missed {kind} on rank {rank}: {notice['error']}", flush=True)
    return _Naming(is_exact, culprit not in (None, node), datetime.fromisoformat(notice["at"]).timestamp() - began)


def hangs(plan: Plan) -> list[Figure]:
    """Eleven kinds of hang, twice on each of six ranks on three nodes. It runs once, whatever --runs says."""
    cases = list(product(KINDS, range(len(_NODES) * _RANKS_PER_NODE))) * 2
    cases, count = (cases[-1:], 1) if plan.quick else (cases, _JOBS)
    script = [f"--ranks-per-node={_RANKS_PER_NODE}", "--groups"]
    with Stack(plan.new_folder()) as stack, ExitStack() as held, ThreadPoolExecutor(count) as pool:
        jobs = [held.enter_context(_job(stack, plan, _NODES, script=script)).start().train(3) for _ in range(count)]

        def work(number: int) -> list[_Naming]:
            return [_inject(jobs[number], *case) for case in cases[number::count]]

        namings = [naming for share in pool.map(work, range(count)) for naming in share]
        expect("restarts", [order for job in jobs for order in job.orders()], [])
    times = [naming.seconds for naming in namings]
    return [
        Figure("Hangs", "", [len(namings)], at_least=100),
        Figure("Named exactly", "%", [100 * sum(each.is_exact for each in namings) / len(namings)], at_least=95),
        Figure("Wrong nodes", "", [sum(each.is_wrong_node for each in namings)], at_most=0),
        Figure("Until it is named", "s", times),
        Figure("The same, at p95", "s", [percentile(times, 0.95)], at_most=15),
    ]


def pauses(plan: Plan) -> list[Figure]:
    """One rank takes 90 s for a checkpoint, an evaluation, or a compile that holds the GIL. It runs once."""
    with Stack(plan.new_folder()) as stack, ExitStack() as held:
        script = [f"--ranks-per-node={_RANKS_PER_NODE}", "--groups"]
        kinds = ["barrier"] if plan.quick else ["barrier", "compute", "gil"]
        jobs = [held.enter_context(_job(stack, plan, "ab", script=script)).start().train(3) for _ in kinds]
        for job, kind in zip(jobs, kinds, strict=True):
            job.hang(0, kind)
        time.sleep(plan.size(_PAUSE))
        restarts = sum(len(job.orders()) for job in jobs)
        for job in jobs if not restarts else ():
            job.release()
            job.train(3)
    return [Figure("Restarts", "", [restarts], at_most=0)]


def _steps_until_named(job: GlooJob) -> int:
    began, before = job.steps(), len(job.sent("notice"))
    job.order(2, slow=0.1)
    notice = job.await_notice("slow", before, 1000 * _STEP)
    steps = job.steps() - began
    expect("the slow node", notice and notice["culprit"], "b")
    job.order(2)
    job.wait_for(lambda: "symptom" not in job.sent("notice")[-1])
    return steps


def slow_ranks(plan: Plan) -> list[Figure]:
    """Four ranks with steps of 0.1 s. All vary by 30% for 500 steps, and then one is 10% slower."""
    with Stack(plan.new_folder()) as stack, _job(stack, plan, "ab", script=["--ranks-per-node=2"]) as job:
        for node in "ab":
            job.order(node, uneven=0.3)
        accused = len(job.start().train(plan.size(500)).sent("notice"))
        for node in "ab":
            job.order(node)
        steps = [_steps_until_named(job.train(50)) for _ in range(plan.runs)]
    return [
        Figure("Accused under uneven load", "", [accused], at_most=0),
        Figure("Until the slow rank is named", "steps", list(steps), at_most=50),
    ]


@contextmanager
def _suspended(job: GlooJob) -> Iterator[None]:
    """Its runner too, so that nothing of it competes with the other job."""
    child = job.runners["a"].child
    assert child
    runner = psutil.Process(child.pid)
    processes = [runner, *runner.children(recursive=True)]
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def _step_in(marks: list[list[float]], began: float) -> tuple[float, float]:
    """The mean wall time and CPU time of the whole steps in a turn. A median would hide what only some steps pay."""
    inside = [mark for mark in marks if began < mark[0] < began + _TURN]
    expect("whole steps in a turn", len(inside) > 1, True)
    wall, cpu = ((last - first) / (len(inside) - 1) for first, last in zip(inside[0], inside[-1], strict=True))
    return wall, cpu


def cost(plan: Plan) -> list[Figure]:
    """Steps of 0.1 s on two ranks. Jobs with and without the watch take turns, and a run is the median of 8 pairs."""
    pairs = plan.size(_PAIRS)
    steps = round((plan.runs * pairs + 2) * _TURN / _STEP)
    script = ["--ranks-per-node=2", f"--steps={steps}", "--timed"]
    turns: list[list[float]] = [[], []]  # when each of a job's began
    with Stack(plan.new_folder()) as stack, ExitStack() as held:
        jobs, waiting = [], []
        for options in ([], ["--no-watch"]):
            jobs.append(held.enter_context(_job(stack, plan, "a", *options, script=script)).start().train(1))
            waiting.append(held.enter_context(ExitStack()))
            waiting[-1].enter_context(_suspended(jobs[-1]))
        for job, pause, starts in list(zip(jobs, waiting, turns, strict=True)) * (plan.runs * pairs):
            pause.close()
            starts.append(time.perf_counter())  # every process has the same clock
            time.sleep(_TURN)
            pause.enter_context(_suspended(job))
        for pause in waiting:
            pause.close()
        expect("the weights", *(job.result("weights") for job in jobs))
        expect("a failed watch", "the watch has failed" in jobs[0].logs(), False)
        marks = [json.loads(job.result("times")) for job in jobs]
    watched, plain = ([_step_in(own, began) for began in starts] for own, starts in zip(marks, turns, strict=True))
    figures = []
    for kind, name in enumerate(("A step takes longer by", "A rank's CPU time, of a step")):
        more = [100 * (ours[kind] - theirs[kind]) / theirs[0] for ours, theirs in zip(watched, plain, strict=True)]
        figures.append(
            Figure(name, "%", [median(more[at : at + pairs]) for at in range(0, len(more), pairs)], at_most=1)
        )
    return figures
