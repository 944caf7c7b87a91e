"""What `apply` logs of the scheduler's own view, against a real slurmctld and a real kube-apiserver."""

import json
import time

import pytest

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
