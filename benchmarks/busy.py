"""A busy cluster's history: how fast the commands go through it, and the memory and the disk that it takes."""

import json
import os
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import busy_history, service
from benchmarks.busy_history import FLAPPING, STEADY, Shape
from benchmarks.figures import Figure, Plan, WrongResult, expect, ratio
from benchmarks.memory import peak_megabytes
from benchmarks.release import VERSION, ReleasedStack
from benchmarks.reports import DECISIONS_PER_FAULT
from tests.support import Cluster, Stack, clean_environment

COMMANDS = ("replay", "import", "verify", "backtest")
_IMPORTED = ("--cluster", "imported")
_CANDIDATE = ("--vary", "probation=1h")
_PATIENCE = 1800


class _Run(NamedTuple):
    seconds: float
    cpu_seconds: float  # without Postgres's
    megabytes: float  # of its largest process
    output: Path

    def answer(self) -> Any:
        return json.loads(self.output.read_bytes())

    def decisions(self) -> Iterator[dict[str, Any]]:
        with self.output.open("rb") as lines:
            yield from map(json.loads, lines)


def _peak_of_tree(pid: int) -> float:
    with suppress(OSError):  # it has ended
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return max([peak_megabytes(pid), *(_peak_of_tree(int(child)) for child in children)])
    return 0


def _run(stack: Stack, *args: object) -> _Run:
    """With `--json`, and straight from the database."""
    output, errors = stack.folder / f"{args[0]}.json", stack.folder / "errors.txt"
    env = clean_environment({"FAULTLEDGER_DATABASE_URL": stack.database_url, "TMPDIR": str(stack.folder)})
    command = [*stack.program, *map(str, args), "--json"]
    began, cpu_before, peak = time.perf_counter(), sum(os.times()[2:4]), 0.0
    with (
        output.open("wb") as stdout,
        errors.open("wb") as stderr,
        subprocess.Popen(command, stdout=stdout, stderr=stderr, env=env) as process,
    ):
        while process.poll() is None:
            peak = max(peak, _peak_of_tree(process.pid))
            time.sleep(0.02)
    if process.returncode:
        raise WrongResult(f"{args[0]} exited with {process.returncode}: {errors.read_text()[-2000:]}")
    return _Run(time.perf_counter() - began, sum(os.times()[2:4]) - cpu_before, peak, output)


def _run_commands(stack: Stack, history: Path) -> dict[str, _Run]:
    runs = {
        "replay": _run(stack, "replay", history),
        "import": _run(stack, "import", history, *_IMPORTED),
        "verify": _run(stack, "verify", *_IMPORTED),
        "backtest": _run(stack, "backtest", "--file", history, *_CANDIDATE),
    }
    actions = Counter(decision["action"] for decision in runs["replay"].decisions())
    expect("decisions imported", runs["import"].answer()["decisions"], actions.total())
    expect("decisions verified", runs["verify"].answer()["decisions"], actions.total())
    expect(
        "repairs in the backtest", runs["backtest"].answer()["in_force"]["actions"].get("repair"), actions.get("repair")
    )
    return runs


def _history(plan: Plan, days: int, *, features: bool = False, scale: int = 1) -> Path:
    """The quick size has a tenth of the nodes, of the jobs and of the days."""
    shape = (
        Shape(max(days // 10, 1), 125 * scale, 300 * scale) if plan.quick else Shape(days, 1250 * scale, 3000 * scale)
    )
    return busy_history.write(plan.new_folder() / "history.jsonl", shape, features=features)


def _length(history: Path) -> int:
    with history.open("rb") as lines:
        return sum(1 for _ in lines)


class _Figures(dict[str, Figure]):
    """Gathers the runs' values by name, in the order in which they first come."""

    def add(self, name: str, unit: str, value: float, **target: float) -> Figure:
        figure = self.setdefault(name, Figure(name, unit, [], **target))
        figure.values.append(value)
        return figure

    def add_ratio(self, name: str, over: Figure, under: Figure, **target: float) -> None:
        self[name] = ratio(name, over, under, **target)


def _outline(run: _Run) -> list[tuple[object, ...]]:
    """All that the two releases' rules have in common on this history."""
    fields = ("time", "action", "node", "device", "job", "method", "scope", "ranks", "level", "codes")
    return [tuple(map(decision.get, fields)) for decision in run.decisions()]


def beside_release(plan: Plan) -> list[Figure]:
    """21 days of 1,250 nodes and 3,000 jobs a day, beside the last release. A backtest has one candidate."""
    history, figures = plan.history or _history(plan, 21), _Figures()
    entries = _length(history)
    for _ in range(plan.runs):
        with Stack(plan.new_folder(), 0, 0) as stack:
            ours = _run_commands(stack, history)
        with ReleasedStack(plan.new_folder(), 0, 0) as stack:
            theirs = _run_commands(stack, history)
        pairs = zip([*_outline(ours["replay"]), None], [*_outline(theirs["replay"]), None], strict=False)
        expect("the first decision that is not the release's", next((p for p in pairs if p[0] != p[1]), None), None)
        costs = [runs["backtest"].answer()["candidates"][0]["figures"]["node_hours"] for runs in (ours, theirs)]
        expect("the candidate's node-hours out", *costs)
        for name in COMMANDS:
            present = figures.add(f"`{name}`", "entries/s", entries / ours[name].seconds)
            released = figures.add(f"`{name}`, release {VERSION}", "entries/s", entries / theirs[name].seconds)
            figures.add_ratio(f"`{name}`, against the release", present, released, at_least=3)
            figures.add(
                f"`{name}`, the same by its CPU time", "times", theirs[name].cpu_seconds / ours[name].cpu_seconds
            )
    return list(figures.values())


def with_features(plan: Plan) -> list[Figure]:
    """30 days with accusations, a weekly sweep, and a rollout and a test of pairs every third day, and without them"""
    histories = {"with": _history(plan, 30, features=True), "without": _history(plan, 30)}
    figures = _Figures()
    for _ in range(plan.runs):
        rates: defaultdict[str, list[Figure]] = defaultdict(list)
        for which, history in histories.items():
            with Stack(plan.new_folder(), 0, 0) as stack:
                for name, run in _run_commands(stack, history).items():
                    rates[name].append(figures.add(f"`{name}`, {which}", "entries/s", _length(history) / run.seconds))
                    figures.add(f"`{name}`, {which}: peak memory", "MB", run.megabytes)
                used = stack.sql(
                    "SELECT kind FROM audit.campaigns UNION SELECT kind FROM audit.events WHERE kind = 'accused'"
                )
                wanted = {"test", "rollout", "accused"} if which == "with" else set()
                expect("the features in the load", {row["kind"] for row in used}, wanted)
        for name, pair in rates.items():
            figures.add_ratio(f"`{name}`, with against without", *pair)
    return list(figures.values())


# A live cluster with the imported one's log, and nothing folded.
_COPY_LOG = """
    INSERT INTO ledger.log (cluster, position, at, type, entry, checksum)
    SELECT 'live', position, at, type, entry, checksum FROM ledger.log WHERE cluster = 'imported';
    INSERT INTO ledger.folds (cluster) VALUES ('live');
    INSERT INTO ledger.clusters (name, position, at)
    SELECT 'live', position, at FROM ledger.clusters WHERE name = 'imported'
"""


def _footprint(plan: Plan, history: Path) -> tuple[dict[str, float], float]:
    """Each process's peak memory, and the seconds from starting a new worker to its first decision."""
    with Stack(plan.new_folder(), workers=0) as stack:
        peaks = {f"`{name}`": run.megabytes for name, run in _run_commands(stack, history).items()}
        stack.sql(_COPY_LOG)
        cluster, worker = Cluster(stack, "live"), stack.add_worker()
        # One worker folds all the days, and the API keeps its copy of the state up with it.
        deadline = time.monotonic() + _PATIENCE
        while (status := cluster.get("/status"))["folded"] < status["position"] and time.monotonic() < deadline:
            cluster.get("/jobs")
            time.sleep(0.5)
        cluster.post({"type": "node", "node": "last"})
        seq, folding = service.last_seq(cluster), peak_megabytes(worker.pid)
        cluster.get("/nodes")
        following = _peak_of_tree(stack.apis[0].pid)

        worker.stop()
        cluster.post({"node": "last", "code": "xid-79"}, wait=None)
        began = time.perf_counter()
        worker.launch()
        seconds = service.await_decision(cluster, seq + DECISIONS_PER_FAULT) - began
        stack.apis[0].restart()
        expect("the new fault's node", cluster.get("/nodes/last")["node_action"], "isolate")
        peaks["A worker"] = max(folding, peak_megabytes(worker.pid))
        peaks["An API process"] = max(following, _peak_of_tree(stack.apis[0].pid))
    return peaks, seconds


def memory(plan: Plan) -> list[Figure]:
    """Peak memory after 10 days of 1,250 nodes and 3,000 jobs a day, and after 100"""
    histories, figures = [_history(plan, 10), _history(plan, 100)], _Figures()
    for _ in range(plan.runs):
        (few, _), (many, _) = (_footprint(plan, history) for history in histories)
        for name in few:
            short, long = (
                figures.add(f"{name}, 10 days", "MB", few[name]),
                figures.add(f"{name}, 100 days", "MB", many[name]),
            )
            figures.add_ratio(f"{name}, ten times the days", long, short, at_most=1.5)
    return list(figures.values())


def large_fleet(plan: Plan) -> list[Figure]:
    """5 days of 12,500 nodes and 30,000 jobs a day"""
    history, figures = plan.history or _history(plan, 5, scale=10), _Figures()
    for _ in range(plan.runs):
        peaks, seconds = _footprint(plan, history)
        for name, peak in peaks.items():
            figures.add(f"{name}, peak memory", "MB", peak, at_most=600)
        figures.add("From starting a worker to its first decision", "s", seconds, at_most=4)
    return list(figures.values())


def _time_queries(cluster: Cluster, history: Path, figures: _Figures) -> None:
    with history.open() as lines:
        entries = [json.loads(line) for line in lines if f'"{FLAPPING[0]}"' in line or f'"{STEADY}"' in line]
    flaps = sum(each.get("node") == FLAPPING[0] and "level" in each for each in entries)
    jobs = sum({"node": STEADY} in each.get("nodes", ()) for each in entries)
    [counted] = cluster.sql("SELECT count(*) AS outages FROM audit.outages WHERE cluster = %(cluster)s")
    written = cluster.service.folder / "evidence.txt"

    def timed(name: str, at_most: float, env: dict[str, str], *args: object) -> str:
        began = time.perf_counter()
        printed = cluster.run(*args, env=env).stdout
        figures.add(name, "s", time.perf_counter() - began, at_most=at_most)
        return " ".join(printed.split())

    cluster.get("/nodes")  # a process's first query loads the state
    ways = {"over REST": {"FAULTLEDGER_DATABASE_URL": ""}, "from the database": {"FAULTLEDGER_URL": ""}}
    for way, env in ways.items():
        timed(f"A week's review, {way}", 1, env, "report", "--since", "7d")
        review = timed(f"The whole review, {way}", 5, env, "report", "--since", "1000d")
        expect("every outage is in the review", f"Outages begun {counted['outages']:,} " in review, True)
        timeline = timed(f"A flapping node's timeline, {way}", 1, env, "explain", FLAPPING[0], "--limit", 1000)
        expect("the timeline is full", "earlier events" in timeline or 2 * flaps < 1000, True)
        evidence = timed(f"Its evidence, {way}", 1, env, "evidence", FLAPPING[0], written)
        expect("every fault is in the evidence", f"faults: {flaps:,};" in evidence, True)
    listed = timed("All of a node's job history", 1, {}, "job", "list", "--node", STEADY)
    expect("jobs of a node", listed.count("slurm-"), jobs)


_SIZES = """
    SELECT relname AS table, pg_total_relation_size(oid) / 1e6 AS megabytes FROM pg_class
    WHERE relnamespace = 'ledger'::regnamespace AND relkind = 'r' ORDER BY 2 DESC
"""


def year(plan: Plan) -> list[Figure]:
    """365 days of 1,250 nodes and 3,000 jobs a day. Each query is a command, with its start-up."""
    history, figures = plan.history or _history(plan, 365), _Figures()
    for _ in range(plan.runs):
        with Stack(plan.new_folder(), workers=0) as stack:
            figures.add("Entries", "", _length(history))
            for name, run in _run_commands(stack, history).items():
                figures.add(f"`{name}`", "s", run.seconds)
                figures.add(f"`{name}`, peak memory", "MB", run.megabytes)
            yesterday = _run(stack, "verify", *_IMPORTED, "--since", "1d")
            figures.add("`verify --since 1d`", "s", yesterday.seconds)
            proof = yesterday.answer()
            figures.add(
                "Entries that it folds", "", proof["position"] - (proof["trusted"] or {"position": 0})["position"]
            )
            stack.sql("VACUUM ANALYZE")  # as autovacuum would have done in the course of a year
            _time_queries(Cluster(stack, "imported"), history, figures)
            sizes = {row["table"]: float(row["megabytes"]) for row in stack.sql(_SIZES)}
            for table, size in sizes.items():
                if size >= sum(sizes.values()) / 1000:
                    figures.add(f"Disk: `{table}`", "MB", size)
            figures.add("Disk, in all", "MB", sum(sizes.values()))
    return list(figures.values())
