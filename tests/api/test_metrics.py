import re
import subprocess
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.api.checks import report
from tests.support import eventually, need_program

ALERTS = Path(__file__).parents[2] / "deploy" / "alerts.yml"
ALERT_TESTS = Path(__file__).with_name("alert_cases.yml")


def _promtool(*args, text=None):
    done = subprocess.run([need_program("promtool"), *args], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def _scrape(stack, cluster):
    """By name and the values of any further labels."""
    found = {}
    for family in text_string_to_metric_families(stack.http.get("/metrics").text):
        for sample in family.samples:
            if sample.labels.pop("cluster", cluster.name) == cluster.name:
                found[" ".join([sample.name.removeprefix("faultledger_"), *sample.labels.values()])] = sample.value
    return found


def test_metrics_sum_over_processes_and_follow_trouble(make_stack):
    stack = make_stack(apis=0, workers=0)
    api = stack.add_api("--processes", 2)
    cluster = stack.cluster()
    cluster.post({"type": "policy", "policy": {"guard": {"max_nodes": 2}}}, wait=None)
    headers = {"authorization": f"Bearer {stack.token}"}
    for number in range(40):  # Each has a connection of its own, and the kernel spreads them over the processes.
        batch = [report(f"n{number % 3}", id=str(number)), report("n0", id="0"), {}]
        httpx.post(f"{api.url}{cluster.path}/reports", json=batch, headers=headers, trust_env=False, verify=False)
    cluster.http.get("/jobs/none")

    found = _scrape(stack, cluster)
    counted = [found[f"{outcome}_entries_total"] for outcome in ("appended", "duplicate", "rejected")]
    assert counted == [41, 40, 40] and found["refused_requests_total 404"] == 1
    assert (found["workers"], found["problem"], found["problems workers"]) == (0, 1, 1)
    assert found["fold_backlog_entries"] >= 41 and found["fold_lag_seconds"] > 0

    stack.add_worker()
    cluster.settle()
    found = _scrape(stack, cluster)
    assert (found["nodes isolate"], found["nodes degrade"], found["nodes cordon"]) == (2, 1, 0)
    assert [found[f"guard_{name}"] for name in ("tripped", "cap_nodes", "out_nodes", "waiting_nodes")] == [1, 2, 2, 1]
    assert (found["workers"], found["problem"], found["unpublished_decision_age_seconds"]) == (1, 0, 0)
    assert sum(name.startswith("worker_heartbeat_age_seconds ") for name in found) == 1

    stack.redis.kill()
    cluster.post({"type": "hold", "node": "held", "reason": "test"}, wait=60)
    eventually(lambda: _scrape(stack, cluster)["unpublished_decision_age_seconds"] > 0)
    assert _scrape(stack, cluster)["fold_lag_seconds"] == 0


def test_prometheus_accepts_the_metrics_and_the_alerts_use_no_others(service):
    text = service.http.get("/metrics").text
    _promtool("check", "metrics", text=text)
    declared = re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)  # a gauge of problems has no sample while all is well
    assert set(re.findall(r"faultledger_\w+", ALERTS.read_text())) <= set(declared)


def test_each_alert_fires_on_its_trouble_and_not_before():
    _promtool("check", "rules", ALERTS)
    _promtool("test", "rules", ALERT_TESTS)
    assert all(name in ALERT_TESTS.read_text() for name in re.findall(r"alert: (\w+)", ALERTS.read_text()))
