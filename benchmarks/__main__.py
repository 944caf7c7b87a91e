"""`make benchmark`: prints a Markdown table for each benchmark."""

import argparse
import gc
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    agent,
    awkward,
    busy,
    diagnose,
    fleet,
    hangs,
    heartbeats,
    history,
    incidents,
    large_kubernetes,
    latency,
    pods,
    preview,
    release,
    replay,
    runner,
    throughput,
)
from benchmarks.alertmanager import find_alertmanager
from benchmarks.figures import Figure, Plan, WrongResult
from faultledger.errors import UserError

# The history comes last, because the disk is slow for a while after it.
BENCHMARKS: dict[str, Callable[[Plan], list[Figure]]] = {
    "storm": throughput.batched,
    "single": throughput.single,
    "latency": latency.to_stream,
    "burst": latency.burst,
    "incident": incidents.one_cause,
    "awkward": awkward.beside_awkward_loads,
    "replay": replay.replay,
    "fleet": fleet.fleet_size,
    "job": fleet.job_size,
    "footprint": fleet.footprint,
    "heartbeats": heartbeats.heartbeats,
    "preview": preview.preview,
    "clusters": throughput.clusters,
    "agent": agent.agent,
    "restart": runner.restart,
    "pods": pods.faults_in_a_row,
    "hangs": hangs.hangs,
    "pauses": hangs.pauses,
    "stragglers": hangs.slow_ranks,
    "watch": hangs.cost,
    "runners": runner.placements,
    "diagnose": diagnose.diagnose,
    "busy": busy.beside_release,
    "busy-features": busy.with_features,
    "busy-memory": busy.memory,
    "busy-fleet": busy.large_fleet,
    "busy-year": busy.year,
    "busy-kubernetes": large_kubernetes.large_cluster,
    "history": history.history_size,
}
_ALSO_ON_RELEASE = ("storm", "single", "latency", "burst")  # `restart` and `busy` always have it beside them


def _read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Measure the service beside Alertmanager.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--runs", type=int, help="how many times each is measured; default: 5, and 1 for the busy ones")
    parser.add_argument("--quick", action="store_true", help="one run at a fiftieth of the size, to see that it works")
    parser.add_argument(
        "--release", action="store_true", help=f"run {', '.join(_ALSO_ON_RELEASE)} on the last release too, in turns"
    )
    parser.add_argument("--history", type=Path, metavar="FILE", help="JSON Lines, for busy, busy-fleet and busy-year")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}: choose from {', '.join(BENCHMARKS)}")
    if options.runs is not None and options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.history and not options.history.is_file():
        parser.error(f"--history: {options.history} is not a file")
    return options


def main() -> None:
    options = _read_options()
    names = options.names or list(BENCHMARKS)
    if {"storm", "single"}.intersection(names):
        find_alertmanager()
    print(f"Cores: {os.cpu_count()}. Load before the start: {os.getloadavg()[0]:.2f}.")
    if options.quick:
        print("The sizes are far below those named, so the figures say nothing about the targets.")
    gc.disable()  # a collection in the load generator would count as the service's delay
    for name in names:
        benchmark, runs = BENCHMARKS[name], options.runs or (1 if options.quick or name.startswith("busy") else 5)
        print(f"\n## {name}: {benchmark.__doc__}\n\nRuns: {runs}.\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="faultledger-benchmark-") as scratch:
            plan = Plan(runs, options.quick, Path(scratch), options.history)
            in_turns = options.release and name in _ALSO_ON_RELEASE
            figures = release.in_turns(benchmark, plan) if in_turns else benchmark(plan)
        for cells in (("Measure", "Median", "Range", "Target"), ("---",) * 4, *(each.cells() for each in figures)):
            print("|", " | ".join(cells), "|", flush=True)
        gc.collect()


if __name__ == "__main__":
    try:
        main()
    except (UserError, WrongResult) as error:
        sys.exit(f"benchmarks: {error}")
