"""The command: on a file, on the fleet, and the example in the docs."""

import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import psutil
import pytest
import yaml

from faultledger.core.policy import builtin_defaults
from tests.audit.histories import (
    DATABASE_ONLY,
    DOCS,
    REST_ONLY,
    code_blocks,
    live_through_a_day,
    report,
    write_lines,
)
from tests.support import eventually, run_cli

PAGE = (DOCS / "backtest.md").read_text()
CANDIDATES = {"candidates": [{"name": "a", "policy": {}}, {"name": "b", "policy": {"probation": "1h"}}]}


def modelled(events, wait):
    """The faults that a node's second in 30 days keeps from jobs, and the days that it costs, without the engine."""
    opened, still_open, waits_from, kept, days = defaultdict(list), Counter(), {}, [], 0.0
    for event in events:
        node, day = event["node_id"], event["event_time"]
        if event["event_type"] == "fault_end":
            still_open[node] -= 1
            waits_from.update({node: day} if node in waits_from else {})
            continue
        if node in waits_from and not still_open[node]:
            waited = day - waits_from.pop(node)
            days += min(waited, wait)
            if waited <= wait:
                kept.append(event)
                waits_from[node] = day
        still_open[node] += 1
        if any(60 / 86400 < day - earlier <= 30 for earlier in opened[node]):
            waits_from[node] = day
        opened[node].append(day)
    end = events[-1]["event_time"]
    return kept, days + sum(min(end - since, wait) for node, since in waits_from.items() if not still_open[node])


def gains_and_costs(events, folder):
    """Runs the page's commands on these events."""
    folder.mkdir()
    (folder / "fault_trace.json").write_text(json.dumps(events))
    script = code_blocks(PAGE, "sh")[-1].replace('"$@"', '"$@" --json')
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    output = subprocess.check_output(["sh", "-ec", script], cwd=folder, env=env, text=True)
    first, end = json.JSONDecoder().raw_decode(output)
    base = first["in_force"]
    tried = [each["figures"] for each in (*first["candidates"], *json.loads(output[end:])["candidates"])]
    return base, [
        (each["faults_while_out"] - base["faults_while_out"], (each["node_hours"] - base["node_hours"]) / 24)
        for each in tried
    ]


def test_the_example_in_the_docs_agrees_with_the_command_and_with_a_model(trace, tmp_path):
    events = json.loads((trace / "fault_trace.json").read_text())
    base, year = gains_and_costs(events, tmp_path / "year")
    _, first_half = gains_and_costs([event for event in events if event["event_time"] < 174], tmp_path / "half")
    assert (round(base["node_hours"] / 24, 2), base["faults"], base["faults_while_out"]) == (3231.32, 584, 2)

    for hours, (gain, cost) in zip((1, 2, 8, 48), year[1:], strict=True):
        kept, days = modelled(events, hours / 24)
        assert (gain, cost) == (len(kept), pytest.approx(days))
    gain, cost = year[2]
    assert gain >= 45 and cost <= 25
    under_test = sum(event["fault_type"]["Class"] == "Stress Test Failure" for event in modelled(events, 2 / 24)[0])
    assert f"{under_test} of the {gain} are stress-test failures" in PAGE
    assert f"up to {gain} faults from jobs for {cost:.0f} node-days" in (DOCS / "recipes.md").read_text()

    rows = [
        [f"{gain} for {cost:.1f}" for gain, cost in (whole, half, (whole[0] - half[0], whole[1] - half[1]))]
        for whole, half in zip(year, first_half, strict=True)
    ]
    assert [re.findall(r"\d+ for [\d.]+", row) for row in re.findall(r"^\|.* for \d.*", PAGE, re.MULTILINE)] == rows


def test_the_recipes_recommend_the_default_rule_and_that_of_the_example():
    recommended = yaml.safe_load(code_blocks((DOCS / "recipes.md").read_text(), "yaml")[0])["frequency"]
    [tried] = yaml.safe_load(re.search("echo '(.*)' > soak.yaml", PAGE)[1])["frequency"]
    assert recommended == [*builtin_defaults()["frequency"], tried | {"release_after": "2h"}]


def test_the_table_and_a_page_in_which_text_stays_text(tmp_path):
    markup = "<script>alert(1)</script>"
    entries = [report(markup, markup, time="2026-03-01T00:00Z"), report("b", "xid-63", time="2026-03-01T05:00Z")]
    (policy := tmp_path / "<b>strict.yaml").write_text(json.dumps({"codes": {markup: "SeparateNPU"}}))
    file = write_lines(tmp_path / "h.jsonl", entries)
    text = run_cli("backtest", policy, "--file", file, "--html", tmp_path / "r.html").stdout
    assert re.search(r"<b>strict +\+2 -1 +5.0 \(\+5.0\)", text) and "cannot know" in text
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in page and page.count("<svg") == 2 and "cannot know" in page
    assert not re.search("<script|<b>|src=|href=", page)

    one_moment = write_lines(tmp_path / "one.jsonl", entries[:1])
    text = run_cli("backtest", policy, "--file", one_moment, "--html", tmp_path / "r.html").stdout
    assert "with 1 hardware fault\n" in text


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
        blocker.execute("LOCK ledger.sealed_state")
        path = f"/backtests/{cluster.http.post('/backtests', json=CANDIDATES).json()['id']}"
        eventually(lambda: cluster.get(path)["workers"] == 2, timeout=180)
        assert [runner.nice() for runner in runners()] == [19, 19]
        assert [decision["node"] for decision in cluster.post(report("b", "xid-54"))["decisions"]] == ["b"]
        stack.workers[0].kill()
    stack.sql("UPDATE ledger.backtests SET leased_until = now() RETURNING id")  # rather than wait for the lease

    result = eventually(lambda: cluster.get(path)["result"], timeout=180)
    assert [(each["name"], each["figures"]["decisions"]) for each in result["candidates"]] == [("a", 1), ("b", 1)]
    eventually(lambda: not psutil.Process(stack.workers[1].pid).children())
