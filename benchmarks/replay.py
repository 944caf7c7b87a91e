"""The fold with no server."""

import subprocess
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.figures import Figure, Plan, expect, ratio
from benchmarks.memory import peak_megabytes
from benchmarks.reports import DECISIONS_PER_FAULT, REPORTS_PER_FAULT, Entry, node_names, one_device_each, storm
from faultledger.embedded.process import FAULTLEDGER


class _Run(NamedTuple):
    seconds: float
    megabytes: float


def _write(path: Path, entries: Iterable[Entry]) -> Path:
    with path.open("wb") as file:
        file.writelines(msgspec.json.encode(entry) + b"\n" for entry in entries)
    return path


def _replay(file: Path, faults: int) -> _Run:
    policy, output = file.with_name("policy.yaml"), file.with_name("decisions.jsonl")
    policy.write_text("guard: null\n")
    began, peak = time.perf_counter(), 0.0
    with (
        output.open("wb") as decisions,
        subprocess.Popen([*FAULTLEDGER, "replay", file, "--json", "--policy", policy], stdout=decisions) as process,
    ):
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.005)
    seconds = time.perf_counter() - began
    expect("replay's exit status", process.returncode, 0)
    expect("decisions", output.read_bytes().count(b"\n"), faults * DECISIONS_PER_FAULT)
    return _Run(seconds, peak)


def replay(plan: Plan) -> list[Figure]:
    """`replay --json` of the storm, and of a file ten times as long in which its faults go on repeating"""
    folder, targets = plan.new_folder(), one_device_each(node_names(plan.size(10_000)))
    length = len(targets) * REPORTS_PER_FAULT
    files = [(_write(folder / "start.jsonl", storm(targets, 1)), 1)]
    files += [(_write(folder / f"{times}.jsonl", storm(targets, times * length)), len(targets)) for times in (1, 10)]
    start, short, long = zip(*([_replay(*file) for file in files] for _ in range(plan.runs)), strict=True)
    memory = Figure("The storm, peak memory", "MB", [run.megabytes for run in short])
    memory_of_long = Figure("The long file, peak memory", "MB", [run.megabytes for run in long])
    return [
        Figure("Start-up (a file of one entry)", "s", [run.seconds for run in start]),
        Figure("The storm, with start-up", "entries/s", [length / run.seconds for run in short], at_least=100_000),
        Figure("The long file, with start-up", "entries/s", [10 * length / run.seconds for run in long]),
        *(memory, memory_of_long, ratio("Memory, long against short", memory_of_long, memory)),
    ]
