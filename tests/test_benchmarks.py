"""The benchmarks run at a small size, where they check their own results. No time is asserted."""

import subprocess
import sys

import pytest

from benchmarks import reports, service
from benchmarks.__main__ import BENCHMARKS
from benchmarks.figures import Figure, WrongResult, percentile
from tests.support import ROOT, clean_environment, need_program
from tests.support.programs import released_command, torchrun_command

# Each part has a test's time limit to itself.
APART = [
    ["restart", "pods", "stragglers"],
    ["hangs", "pauses", "watch"],
    [name for name in BENCHMARKS if "busy" in name],
]
PARTS = [[name for name in BENCHMARKS if not any(name in part for part in APART)], *APART]


@pytest.mark.slow
@pytest.mark.parametrize("names", PARTS, ids=lambda names: names[0])
def test_every_benchmark_runs_and_finds_its_results_right(names):
    need_program("prometheus-alertmanager")
    torchrun_command()
    released_command("0.2.0")
    command = [sys.executable, "-m", "benchmarks", "--quick", *names]
    done = subprocess.run(command, cwd=ROOT, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    sections = done.stdout.split("\n## ")[1:]
    assert [section.partition(":")[0] for section in sections] == names
    assert all(section.count("\n| ") > 2 for section in sections)


@pytest.mark.slow
def test_a_benchmark_runs_on_the_last_release_in_turns():
    released_command("0.2.0")
    command = [sys.executable, "-m", "benchmarks", "--quick", "--release", "burst"]
    done = subprocess.run(command, cwd=ROOT, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    measures = [line.split(" | ")[0] for line in done.stdout.splitlines()[-3:]]
    assert measures == ["| Until the last decision", "| … release 0.2.0", "| … against the release"]


def test_one_report_in_ten_is_a_new_fault_and_each_has_its_own_id():
    storm = service.storm_on(100)
    nodes = [report["node"] for report in storm]
    assert [number for number, node in enumerate(nodes) if node not in nodes[:number]] == list(range(0, 1000, 10))
    assert len({report["id"] for report in storm}) == 1000


def test_a_figure_is_judged_by_its_median():
    assert Figure("a", "s", [0.5, 2, 1234], at_most=1).cells() == ("a", "2 s", "0.5 to 1,230", "≤ 1: missed")
    assert Figure("a", "s", [0.5, 2, 1234], at_least=2).cells()[3] == "≥ 2: met"
    assert percentile(range(200, 0, -1), 0.99) == 198


def test_work_that_was_not_done_gives_no_figure(cluster):
    first, second = (reports.report(target) for target in reports.one_device_each(reports.node_names(2)))
    cluster.post(first)
    with pytest.raises(WrongResult, match="reports accepted: expected 1, found 0"):
        service.send(cluster.service, service.requests_for(cluster, [first], 1), 1, 1)
    with pytest.raises(WrongResult, match="decisions"):
        service.check_storm(cluster, 0, [first, second])
