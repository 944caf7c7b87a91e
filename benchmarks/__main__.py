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
    diagnose,
    fleet,
    hangs,
    heartbeats,
    history,
    incidents,
    latency,
    preview,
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
    "hangs": hangs.hangs,
    "pauses": hangs.pauses,
    "stragglers": hangs.slow_ranks,
    "watch": hangs.cost,
    "runners": runner.placements,
    "diagnose": diagnose.diagnose,
    "history": history.history_size,
}


def _read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Measure the service beside Alertmanager.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--runs", type=int, help="how many times each is measured; default: 5")
    parser.add_argument("--quick", action="store_true", help="one run at a fiftieth of the size, to see that it works")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}: choose from {', '.join(BENCHMARKS)}")
    if options.runs is not None and options.runs < 1:
        parser.error("--runs must be at least 1")
    return options


def main() -> None:
    options = _read_options()
    names, runs = options.names or list(BENCHMARKS), options.runs or (1 if options.quick else 5)
    if {"storm", "single"}.intersection(names):
        find_alertmanager()
    print(f"Cores: {os.cpu_count()}. Load before the start: {os.getloadavg()[0]:.2f}. Runs: {runs}.")
    if options.quick:
        print("The sizes are a fiftieth of those named, so the figures say nothing about the targets.")
    gc.disable()  # a collection in the load generator would count as the service's delay
    for name in names:
        print(f"\n## {name}: {BENCHMARKS[name].__doc__}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="faultledger-benchmark-") as scratch:
            figures = BENCHMARKS[name](Plan(runs, options.quick, Path(scratch)))
        for cells in (("Measure", "Median", "Range", "Target"), ("---",) * 4, *(each.cells() for each in figures)):
            print("|", " | ".join(cells), "|", flush=True)
        gc.collect()


if __name__ == "__main__":
    try:
        main()
    except (UserError, WrongResult) as error:
        sys.exit(f"benchmarks: {error}")
