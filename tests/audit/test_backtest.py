"""The command: on a file, on the fleet, and the example in the docs."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from faultledger.model.times import parse_duration
from tests.audit.histories import (
    DATABASE_ONLY,
    DOCS,
    REST_ONLY,
    code_blocks,
    live_through_a_day,
    read_lines,
    report,
    write_lines,
)
from tests.support import eventually, run_cli

PAGE = (DOCS / "backtest.md").read_text()
CANDIDATES = {"candidates": [{"name": "a", "policy": {}}, {"name": "b", "policy": {"probation": "1h"}}]}


def modelled(reports, times, within, release_after):
    """Node-days out and faults while out, worked out from intervals and without the engine."""
    episodes = defaultdict(list)
    for order, each in enumerate(reports):
        moment, known = datetime.fromisoformat(each["time"]), episodes[each["node"], each["code"]]
        if each["assertion"] == "occur":
            known.append([(moment, order), None])
        else:
            known[-1][1] = moment, order
    out = defaultdict(list)
    for (node, _), faults in episodes.items():
        counted, lifts = [], None
        for opened, closed in faults:
            counted.append(opened[0])
            quarantined = lifts is not None and opened[0] <= lifts
            if len(counted) >= times and counted[-1] - counted[-times] <= within:
                counted, quarantined = [], True
            lifts = closed[0] + release_after if quarantined else None
            out[node].append((opened, (lifts, len(reports)) if lifts else closed))
    end, days, while_out = datetime.fromisoformat(reports[-1]["time"]), 0.0, 0
    for spans in out.values():
        while_out += sum(any(start < opened < stop for start, stop in spans) for opened, _ in spans)
        edges = sorted({min(end, moment) for span in spans for moment, _ in span})
        covered = [b - a for a, b in pairwise(edges) if any(start[0] <= a and b <= stop[0] for start, stop in spans)]
        days += sum(covered, timedelta()) / timedelta(days=1)
    return days, while_out


def test_the_example_in_the_docs_agrees_with_the_command_and_with_a_model(trace, tmp_path):
    (tmp_path / "reports.jsonl").symlink_to(trace / "reports.jsonl")
    script = code_blocks(PAGE, "sh")[-1].rstrip() + " --json"
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = json.loads(subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=env))
    base = result["in_force"]
    assert (round(base["node_hours"] / 24, 2), base["faults"], base["faults_while_out"]) == (3231.32, 584, 2)

    reports, rows = read_lines((trace / "reports.jsonl").read_text()), []
    for candidate in result["candidates"]:
        rule, figures = candidate["policy"]["frequency"][0], candidate["figures"]
        windows = (timedelta(seconds=parse_duration(rule[key])) for key in ("within", "release_after"))
        days, while_out = modelled(reports, int(rule["times"]), *windows)
        assert (round(figures["node_hours"] / 24, 4), figures["faults_while_out"]) == (round(days, 4), while_out)
        cost, gain = days - base["node_hours"] / 24, while_out - 2
        cells = (rule["times"], rule["within"], rule["release_after"], f"{cost:,.1f}", gain, f"{cost / gain:.1f}")
        rows.append(f"| {' | '.join(map(str, cells))} |")
    assert re.findall(r"^\| \d .*", PAGE, re.MULTILINE) == rows


def test_the_table_and_a_page_in_which_text_stays_text(tmp_path):
    markup = "<script>alert(1)</script>"
    entries = [report(markup, markup, time="2026-03-01T00:00Z"), report("b", "xid-63", time="2026-03-01T05:00Z")]
    (policy := tmp_path / "<b>strict.yaml").write_text(json.dumps({"codes": {markup: "SeparateNPU"}}))
    file = write_lines(tmp_path / "h.jsonl", entries)
    text = run_cli("backtest", policy, "--file", file, "--html", tmp_path / "r.html").stdout
    assert re.search(r"<b>strict +\+1 -1 +5.0 \(\+5.0\)", text) and "cannot know" in text
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in page and page.count("<svg") == 2 and "cannot know" in page
    assert not re.search("<script|<b>|src=|href=", page)

    one_moment = write_lines(tmp_path / "one.jsonl", entries[:1])
    run_cli("backtest", policy, "--file", one_moment, "--html", tmp_path / "r.html")


def test_the_fleet_the_database_and_an_export_agree(cluster, tmp_path):
    live_through_a_day(cluster)
    cluster.run("export", tmp_path / "log.jsonl")
    arguments = ("backtest", "--vary", "codes.xid-54=NotHandle,SeparateNPU", "--json")
    results = [
        json.loads(cluster.run(*arguments, *more, env=env).stdout)
        for more, env in (((), REST_ONLY), (("--file", tmp_path / "log.jsonl"), {}), ((), DATABASE_ONLY))
    ]
    # A busy machine can log a stall between the runs, which moves the end of the history.
    findings = [[(c["name"], c["policy"], c["differences"]) for c in result["candidates"]] for result in results]
    assert findings[0] == findings[1] == findings[2]
    assert [c["figures"]["peak_nodes"] for c in results[0]["candidates"]] == [3, 5]
    done = cluster.sql("SELECT worker FROM ledger.backtests WHERE cluster = %(cluster)s AND result IS NOT NULL")
    assert len(done) == 2


def test_refusals(cluster):
    assert cluster.http.post("/backtests", json={"candidates": []}).status_code == 422
    bad = cluster.http.post("/backtests", json={"candidates": [{"name": "x", "policy": {"gaurd": None}}]})
    assert bad.status_code == 422 and "guard" in bad.text
    started = cluster.http.post("/backtests", json=CANDIDATES).json()
    assert cluster.service.cluster().http.get(f"/backtests/{started['id']}").status_code == 404
    assert "--vary" in run_cli("backtest", check=False).stderr


@pytest.mark.slow
def test_candidates_spread_over_workers_that_keep_folding_and_outlive_one(make_stack):
    stack = make_stack(workers=2)
    cluster = stack.cluster()
    cluster.post(report("a", "xid-54"))

    def runners():
        children = (child for worker in stack.workers for child in psutil.Process(worker.pid).children(recursive=True))
        return [child for child in children if "faultledger_workers.backtest_runner" in child.cmdline()]

    with stack.connect() as blocker, blocker.transaction():
        # Of the workers' work, only a backtest reads this table. So each stops there, with its candidate taken.
        blocker.execute("LOCK ledger.archived_state")
        path = f"/backtests/{cluster.http.post('/backtests', json=CANDIDATES).json()['id']}"
        eventually(lambda: cluster.get(path)["workers"] == 2, timeout=180)
        assert [runner.nice() for runner in runners()] == [19, 19]
        assert [decision["node"] for decision in cluster.post(report("b", "xid-54"))["decisions"]] == ["b"]
        stack.workers[0].kill()
    stack.sql("UPDATE ledger.backtests SET leased_until = now() RETURNING id")  # rather than wait for the lease

    result = eventually(lambda: cluster.get(path)["result"], timeout=180)
    assert [(each["name"], each["figures"]["decisions"]) for each in result["candidates"]] == [("a", 1), ("b", 1)]
    eventually(lambda: not psutil.Process(stack.workers[1].pid).children())
