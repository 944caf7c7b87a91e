"""Injects failures into a service of its own, under load, and checks that nothing was lost, doubled or reordered."""

import argparse
import os
import shutil
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import mean, median

from tests.chaos.failures import FAILURES, POSTGRES_PROMOTION, REDIS_PROMOTION
from tests.chaos.run import TWO_WITH_PROMOTION, Outcome, plan, run

PROMOTION_SECONDS = 15


def report(outcome: Outcome) -> None:
    acknowledged, logged, decided, load = outcome.acknowledged, outcome.logged, outcome.decided, outcome.machine_load
    print(f"\n{outcome.injected.total()} failures in {outcome.seconds:.0f} s: {_listed(outcome.injected)}")
    rate = acknowledged / outcome.seconds
    print(f"\n{acknowledged:,} entries acknowledged, {rate:,.0f} a second; {_listed(outcome.tally)}")
    print(f"{logged.total():,} logged: {_listed(logged)}")
    print(f"{decided.total():,} decisions: {_listed(decided)}")
    print(f"{os.cpu_count()} cores; load average {mean(load):.1f}, at most {max(load):.1f}")
    print(f"\n{'Seconds to a new decision in every cluster, from':<50}{'times':>6}{'median':>8}{'worst':>8}")
    for group, delays in sorted(outcome.delays.items()):
        print(f"{group:<50}{len(delays):>6}{median(delays):>8.1f}{max(delays):>8.1f}")
    print("", *outcome.defects or ["Nothing was lost, doubled, reordered or altered."], sep="\n")


def shortfalls(outcome: Outcome, rate: float) -> list[str]:
    """What a busy machine alone can cause, and so no test asserts."""
    found = [
        f"Decisions took {worst:.1f} s after {group}: the limit is {PROMOTION_SECONDS} s."
        for group in (POSTGRES_PROMOTION, REDIS_PROMOTION, TWO_WITH_PROMOTION)
        if (worst := max(outcome.delays.get(group, [0]))) > PROMOTION_SECONDS
    ]
    if outcome.acknowledged < rate * outcome.seconds:
        found.append(f"Fewer than {rate:,.0f} entries a second were acknowledged.")
    return found


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="fixes the failures, not their timing")
    parser.add_argument("--failures", type=int, default=500, help="default: %(default)s")
    parser.add_argument("--rate", type=float, default=1000, help="entries a second; default: %(default)s")
    parser.add_argument("--only", default="", metavar="TEXT", help="only failures with this in their name")
    parser.add_argument("--keep", action="store_true", help="keep the logs and exports of a good run too")
    options = parser.parse_args()
    if options.failures < 1 or options.rate <= 0:
        parser.error("--failures and --rate must be above 0")
    kinds = [each for each in FAILURES if options.only in each.name]
    if not kinds:
        parser.error(f"--only matches none of: {', '.join(each.name for each in FAILURES)}")
    folder = Path(tempfile.mkdtemp(prefix="faultledger-chaos-"))
    print(f"Seed {options.seed}. Logs and exports: {folder}", flush=True)
    rounds = plan(options.seed, options.failures, kinds)
    outcome = run(folder, options.seed, rounds, options.rate, partial(print, flush=True))
    report(outcome)
    for shortfall in (missed := shortfalls(outcome, options.rate)):
        print(shortfall)
    if not outcome.defects and not missed and not options.keep:
        shutil.rmtree(folder)
    return bool(outcome.defects or missed)


if __name__ == "__main__":
    sys.exit(main())
