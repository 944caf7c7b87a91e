"""What `apply` logs of the scheduler's own view, against a real slurmctld and a real kube-apiserver."""

import json
import time

import pytest

from tests.support import eventually
from tests.support.entries import NODES, fault, recovery, said

pytestmark = pytest.mark.slow

A, B, C, D = NODES[:4]


def apply_once(cluster, site, *options):
    done = cluster.run("apply", site.command, "--once", *options, env=site.env)
    cluster.settle()
    return done


def test_logs_each_change_once_and_neither_our_own_drains_nor_ordinary_jobs(cluster, site):
    site.person_takes_out(A)
    site.set_ready(B, False)
    site.start_work(C)
    cluster.post(fault(D))

    apply_once(cluster, site, "--dry-run")
    assert said(cluster) == []
    apply_once(cluster, site)
    apply_once(cluster, site)
    assert said(cluster) == [(A, {"drained"}), (B, {"down"})]

    site.person_puts_back(A)
    site.set_ready(B, True)
    cluster.post(recovery(D))
    apply_once(cluster, site)
    apply_once(cluster, site)
    assert said(cluster)[2:] == [(A, set()), (B, set())]


def test_a_persons_drain_bars_the_repair_under_whatever_name_the_log_has(cluster, site):
    cluster.post({"type": "node", "node": "serial-9", "aliases": [B]})
    cluster.post(fault(f"{A}.site.example", "RestartNPU"), fault("serial-9", "RestartNPU"))
    for node in (A, B):
        site.person_takes_out(node)

    apply_once(cluster, site)
    assert cluster.get("/repairs")["items"] == []
    cluster.post(recovery("serial-9"))
    apply_once(cluster, site)
    for node in (A, B):
        site.person_puts_back(node)
    apply_once(cluster, site)

    assert [repair["node"] for repair in cluster.get("/repairs")["items"]] == [f"{A}.site.example"]
    assert [flags for node, flags in said(cluster) if node == "serial-9"] == [{"drained"}, set()]


def test_no_check_or_repair_begins_before_the_scheduler_has_told_of_its_jobs(service, site):
    cluster = service.cluster(policy={"await_apply": True, "guard": None})
    for node in (A, B):
        site.start_work(node)
    cluster.post(*({"type": "node", "node": node, "checks": True} for node in (A, B, C)))
    cluster.post(fault(A), recovery(A), fault(B, "RestartNPU"), fault(C, "RestartNPU"))
    assert [repair["waits_for_jobs"] for repair in cluster.get("/repairs")["items"]] == [True, True]

    apply_once(cluster, site)

    assert [repair["waits_for_jobs"] for repair in cluster.get("/repairs")["items"]] == [True, False]
    assert "verify" not in {decision["action"] for decision in cluster.decisions()}
    assert said(cluster) == [(A, {"busy"}), (B, {"busy"})]


def test_logs_nothing_twice_while_no_worker_folds(stack, site, spawn):
    cluster = stack.cluster()
    stack.workers[0].kill()
    spawn(cluster, "apply", site.command, "--interval", "0.1", env=site.env)

    for count, node in enumerate((A, B, C), 1):
        site.person_takes_out(node)
        eventually(lambda: len(said(cluster)) >= count)  # noqa: B023

    assert said(cluster) == [(node, {"drained"}) for node in (A, B, C)]


def test_the_reason_names_the_present_causes_though_no_decision_follows(cluster, site):
    cluster.post(fault(A), fault(A, code="psu-dead"), fault(A, "PreSeparateNPU", device="3", code="worn"))
    apply_once(cluster, site)
    assert all(code in site.out()[A] for code in ("broken", "psu-dead", "device 3: worn"))
    decided = len(cluster.decisions())

    cluster.post(recovery(A))
    apply_once(cluster, site)

    assert len(cluster.decisions()) == decided
    assert "psu-dead" in site.out()[A] and "broken" not in site.out()[A]


def test_a_dry_run_shows_what_shadow_decisions_would_do(service, site, spawn):
    cluster = service.cluster(policy={"shadow": True})
    cluster.post(fault(A))

    [line] = apply_once(cluster, site, "--dry-run", "--json").stdout.splitlines()
    assert json.loads(line)["node"] == A and json.loads(line)["message"].startswith("would be ")

    running = spawn(cluster, "apply", site.command, "--dry-run", "--interval", "1h", env=site.env)
    eventually(lambda: A in running.log())
    cluster.post(fault(B))
    eventually(lambda: f"{B}  isolate  would be " in running.log())
    assert site.out() == {}


def test_a_shadow_week_is_compared_with_the_drains_that_people_made_in_the_scheduler(cluster, site):
    def tick():
        time.sleep(1.1)  # the schedulers keep whole seconds

    if site.command == "kubernetes":
        for node in (A, B, D, "big-7"):
            site.record_changes(node)
    site.person_takes_out(A)  # not in the week, though `apply` first sees it then
    tick()
    cluster.put_policy({"shadow": True})
    cluster.post(fault(B), fault(C), fault(C, code="psu-dead"))
    tick()
    for node in (B, D):
        site.person_takes_out(node)
    apply_once(cluster, site)

    def lists():
        found = json.loads(cluster.run("compare", "--json").stdout)
        agreed = [(each["node"], each["first"]) for each in found["agreed"]]
        return agreed, *([each["node"] for each in found[name]] for name in ("missed", "false_alarms"))

    assert lists() == ([(B, "faultledger")], [D], [C])
    assert site.out().keys() == {A, B, D}

    site.person_puts_back(D)
    apply_once(cluster, site)
    site.person_takes_out("big-7" if site.command == "kubernetes" else "Big-7")
    cluster.post(fault("big-7"))
    apply_once(cluster, site)  # it sees the drain only after the fault
    assert lists() == ([("big-7", "people"), (B, "faultledger")], [D], [C])
