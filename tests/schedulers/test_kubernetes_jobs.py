"""Jobs under `apply kubernetes`, with the real Job controller and scheduler. No `apply` here outlives one pass."""

import pytest

from faultledger.kubernetes_api import KubernetesApi, KubernetesError
from faultledger.schedulers.kubernetes.jobs import entries
from faultledger.schedulers.kubernetes.jobs.restarts import Restarts
from tests.schedulers.kubernetes_jobs import RECOVER, SHUT_DOWN, silent, xid
from tests.support import eventually, free_port
from tests.support.entries import fault, logged, recovery

pytestmark = pytest.mark.slow

POD_ALONE = {"fault-scheduling": "grace", "pod-rescheduling": "on"}


@pytest.fixture
def no_waits(monkeypatch):
    monkeypatch.setattr("faultledger.schedulers.kubernetes.jobs.entries.FAULT_WAIT", -1)


def started(jobs):
    return jobs.kubelet.started("train-")


def test_a_job_is_known_by_its_owner_and_ends_with_it(jobs):
    job = jobs.submit()
    pods = jobs.running("train", 2)
    stolen = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": job["metadata"]["uid"]}
    forged = {"labels": pods[0].pod["metadata"]["labels"] | RECOVER, "ownerReferences": [stolen | {"controller": True}]}
    jobs.submit("no-gpus", gpus=0, pods=1)
    jobs.kubernetes.start_work(pods[0].node, "forged", **forged)
    jobs.settle()

    [view] = jobs.registered().values()
    assert (view["job"], view["account"]) == (f"team.train.{job['metadata']['uid'][:8]}", "team")
    assert view["nodes"] == [{"node": each.node, "devices": []} for each in pods]
    assert [(each["name"], each["index"]) for each in view["listed_pods"]] == [(pods[0].name, 0), (pods[1].name, 1)]
    assert view["settings"]["reschedule"] == "observe" and len(logged(jobs.cluster, "job")) == 1

    jobs.kubernetes.kubectl("delete", "job", "train", "--namespace=team")
    jobs.until(lambda: not jobs.registered())


def test_a_job_ends_when_its_pods_go_some_time_after_it(jobs, spawn):
    jobs.submit(pods=1)
    jobs.submit("other", pods=1)
    spawn(jobs.cluster, "apply", "kubernetes", env=jobs.kubernetes.env)
    eventually(lambda: len(jobs.registered()) == 2)
    collector = jobs.kubernetes.controllers[0]
    collector.freeze()
    try:
        jobs.kubernetes.kubectl("delete", "job", "train", "--namespace=team")
        jobs.kubernetes.kubectl("label", "job", "other", "--namespace=team", "faultledger/recover=true")
        eventually(lambda: jobs.view("other")["settings"]["reschedule"] == "job")  # so it has seen the deletion
        assert "train" in jobs.registered()
    finally:
        collector.thaw()
    eventually(lambda: [each["name"] for each in jobs.cluster.get("/jobs")["items"]] == ["other"])


def test_a_job_that_did_not_opt_in_is_not_touched_and_its_loss_is_in_the_review(jobs):
    job = jobs.submit()
    pods = jobs.running("train", 2)
    jobs.settle()
    jobs.cluster.post(xid(pods[1].node))
    jobs.settle()

    assert jobs.running("train", 2) == pods and jobs.stored()["spec"] == job["spec"] and not jobs.actions()
    assert {change.split("/")[3] for change in jobs.changes if change.startswith(("PATCH", "DELETE"))} == {"nodes"}
    assert [reason for reason, _ in jobs.events(job["metadata"]["uid"])] == ["Interrupted"]

    jobs.evicts = True
    jobs.until(lambda: not pods[1].is_running)
    jobs.until(lambda: not jobs.cluster.get(f"/nodes/{pods[1].node}")["repairs"][0]["waits_for_jobs"])
    assert pods[0].is_running
    review = jobs.cluster.get("/review")
    assert [(each["name"], each["interruptions"]) for each in review["by"]["account"] if each["name"]] == [("team", 1)]


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_gang_is_restarted_once_off_the_faulty_node_and_spends_no_failure(jobs, is_killed):
    jobs.is_killed, jobs.evicts = is_killed, True
    job = jobs.submit(labels=RECOVER, pods=3, backoffLimit=0)
    old = jobs.running("train", 3)
    jobs.settle()
    jobs.cluster.post(xid(old[1].node))

    jobs.until(jobs.has_recovered)
    jobs.settle()

    new = jobs.running("train", 3)
    assert len(started(jobs)) == 6 and not any(each.is_running for each in old)
    assert jobs.nodes() == [each.node for each in new] and old[1].node not in jobs.nodes()
    assert jobs.actions() == ["reschedule", "recovered"] and "failed" not in jobs.stored()["status"]
    assert "faultledger/suspended-for" not in jobs.stored()["metadata"]["annotations"]
    assert not jobs.cluster.get(f"/nodes/{old[1].node}")["repairs"][0]["waits_for_jobs"]
    reason, message = jobs.events(job["metadata"]["uid"])[0]
    assert reason == "Rescheduling" and old[1].node in message and "xid-79" in message


def test_only_the_faulty_pod_is_replaced_if_the_job_asks_so(jobs):
    jobs.is_killed = True
    jobs.submit(labels=POD_ALONE, backoffLimit=0)
    first, second = jobs.running("train", 2)
    jobs.settle()
    jobs.cluster.post(xid(second.node))

    jobs.until(jobs.has_recovered)

    assert first.is_running and len(started(jobs)) == 3 and second.node not in jobs.nodes()
    assert "failed" not in jobs.stored()["status"]


def test_a_job_that_needs_the_faulty_node_back_does_not_hold_its_reboot_up(jobs):
    jobs.submit(labels=RECOVER, pods=5)
    node = jobs.running("train", 5)[2].node
    jobs.settle()
    jobs.cluster.post(xid(node))

    jobs.until(lambda: not jobs.cluster.get(f"/nodes/{node}")["repairs"][0]["waits_for_jobs"])
    assert jobs.view()["state"] == "recovering"

    jobs.cluster.post(xid(node) | {"assertion": "recover"})
    jobs.until(jobs.has_recovered)
    assert node in jobs.nodes()


def taint(jobs, node):
    jobs.kubernetes.kubectl("taint", "node", node, SHUT_DOWN)


def boot(jobs, node):
    jobs.kubelet.boot(node)


def power_cycle(jobs, node):
    jobs.cluster.put_policy({"guard": None, "power_cycle": {"after": "1s"}})
    jobs.cluster.post({"type": "component", "kind": "power_cycle"})
    [order] = jobs.until(lambda: [each for each in jobs.cluster.decisions() if each["action"] == "power_cycle"])
    assert len(started(jobs)) == 2
    jobs.cluster.post({"type": "repair", "node": node, "decision": order["seq"], "ok": True})


@pytest.mark.parametrize(("labels", "fence"), [(RECOVER, taint), (RECOVER, boot), (POD_ALONE, power_cycle)])
def test_a_dead_nodes_pod_is_replaced_only_once_it_is_known_not_to_run(jobs, labels, fence):
    jobs.is_killed = True
    job = jobs.submit(labels=labels)
    node = jobs.running("train", 2)[1].node
    jobs.settle()
    jobs.kubelet.cut_off(node)
    jobs.cluster.post({"type": "node", "node": node, "checks": True}, silent(node))

    jobs.until(lambda: "WaitingForNode" in dict(jobs.events(job["metadata"]["uid"])))
    jobs.settle()
    assert len(started(jobs)) == 2 and jobs.view()["state"] == "recovering"

    fence(jobs, node)
    jobs.until(jobs.has_recovered)
    assert node not in jobs.nodes() and "failed" not in jobs.stored()["status"]


def test_a_pod_that_cannot_be_killed_holds_up_neither_the_reboot_nor_the_job(jobs, monkeypatch):
    jobs.submit(labels=RECOVER, pod_spec={"terminationGracePeriodSeconds": 1})
    stuck = jobs.running("train", 2)[1]
    stuck.is_unkillable = True
    jobs.settle()
    jobs.cluster.post(xid(stuck.node))
    jobs.settle()
    assert jobs.cluster.get(f"/nodes/{stuck.node}")["repairs"][0]["waits_for_jobs"] and len(started(jobs)) == 2

    monkeypatch.setattr("faultledger.schedulers.kubernetes.pods.STUCK_SECONDS", 0)
    jobs.until(jobs.has_recovered)
    assert stuck.is_running and not jobs.cluster.get(f"/nodes/{stuck.node}")["repairs"][0]["waits_for_jobs"]


def test_on_a_shared_node_one_devices_fault_interrupts_only_if_it_needs_a_reboot(jobs):
    jobs.submit(labels=RECOVER, pods=1, gpus=1)
    [pod] = jobs.running("train", 1)
    jobs.settle()
    assert jobs.view()["nodes"] == [{"node": pod.node, "devices": [], "device_count": 1}]

    jobs.cluster.post(fault(pod.node, device="1"))
    jobs.settle()
    assert pod.is_running and not jobs.actions()

    jobs.cluster.post(xid(pod.node))
    jobs.until(jobs.has_recovered)


def test_a_job_that_works_through_a_queue_loses_only_the_faulty_pod(jobs):
    jobs.submit(labels=RECOVER, completions=10)
    first, second = jobs.running("train", 2)
    jobs.settle()
    jobs.cluster.post(xid(first.node))

    jobs.until(jobs.has_recovered)
    jobs.until(lambda: len(jobs.nodes()) == 2)
    assert second.is_running and len(started(jobs)) == 3


def test_a_crash_spends_a_retry_and_with_none_left_the_jobs_own_limit_ends_it(jobs, no_waits):
    job = jobs.submit(labels={"fault-scheduling": "grace", "fault-retry-times": "0"}, backoffLimit=0)
    jobs.settle()
    first, second = jobs.running("train", 2)

    first.kill()
    eventually(lambda: jobs.stored()["status"].get("failed"))
    jobs.settle()
    assert not jobs.actions() and not jobs.kubernetes.outcome(job), "its peer's node may be dead"

    second.kill()
    jobs.until(lambda: jobs.kubernetes.outcome(job) == "Failed")
    [failed] = [each for each in jobs.cluster.decisions() if "job" in each]
    assert failed["action"] == "job_failed" and "exit code 137" in failed["reason"]
    jobs.until(lambda: not jobs.registered())


def test_after_a_crash_the_peers_that_hang_are_restarted_too(jobs, monkeypatch):
    monkeypatch.setattr("faultledger.schedulers.kubernetes.jobs.entries.DEAD_NODE_WAIT", -1)
    jobs.is_killed = True
    jobs.submit(labels=RECOVER)
    jobs.settle()
    first, second = jobs.running("train", 2)

    first.kill()
    jobs.until(lambda: not second.is_running)
    assert jobs.actions() == ["reschedule"] and len(logged(jobs.cluster, "agent")) == 1


def test_opting_out_gives_the_job_its_own_limit_back(jobs):
    jobs.submit(backoffLimit=2)
    jobs.kubernetes.kubectl("label", "job", "train", "--namespace=team", "faultledger/recover=true")
    jobs.settle()
    assert jobs.stored()["spec"]["backoffLimit"] > 2 and jobs.view()["settings"]["reschedule"] == "job"

    jobs.kubernetes.kubectl("label", "--overwrite", "job", "train", "--namespace=team", "faultledger/recover=yes")
    jobs.settle()
    assert jobs.stored()["spec"]["backoffLimit"] == 2 and jobs.view()["settings"]["reschedule"] == "observe"
    assert 'only "true" opts in' in dict(jobs.events(jobs.stored()["metadata"]["uid"]))["InvalidSetting"]


def test_a_job_that_its_owner_has_suspended_stays_so(jobs):
    jobs.submit(labels=RECOVER)
    jobs.settle()
    jobs.cluster.post(xid(jobs.nodes()[0]))
    jobs.kubernetes.merge("/apis/batch/v1/namespaces/team/jobs/train", {"spec": {"suspend": True}})

    jobs.until(lambda: not jobs.registered())
    assert jobs.stored()["spec"]["suspend"] and len(started(jobs)) == 2


def test_a_job_that_its_owner_suspends_just_before_apply_does_stays_so(jobs, monkeypatch):
    def after_its_owner(*args, **options):
        jobs.kubernetes.merge("/apis/batch/v1/namespaces/team/jobs/train", {"spec": {"suspend": True}})
        restart(*args, **options)

    restart = Restarts.restart
    monkeypatch.setattr(Restarts, "restart", after_its_owner)
    jobs.submit(labels=RECOVER)
    jobs.settle()
    jobs.cluster.post(xid(jobs.nodes()[0]))

    jobs.until(lambda: jobs.stored()["spec"]["suspend"])
    assert "faultledger/suspended-for" not in jobs.stored()["metadata"]["annotations"]
    jobs.until(lambda: not jobs.registered())


def test_an_error_over_one_job_holds_up_no_other(jobs, monkeypatch):
    placement = entries.placement
    monkeypatch.setattr(
        entries, "placement", lambda job, *rest: int("odd") if "odd" in job.id else placement(job, *rest)
    )
    odd = jobs.submit("odd", pods=1)
    jobs.submit(pods=1)

    jobs.until(lambda: list(jobs.registered()) == ["train"])
    assert "it is not followed" in dict(jobs.events(odd["metadata"]["uid"]))["NotRestarted"]


def test_a_job_that_went_while_apply_was_away_ends_though_another_kind_cannot_be_listed(jobs, monkeypatch):
    def pages(api, path, *args, **params):
        if "volcano" in path:
            raise KubernetesError("forbidden", 403)
        return allowed(api, path, *args, **params)

    allowed = KubernetesApi.pages
    monkeypatch.setattr(KubernetesApi, "pages", pages)
    jobs.submit(pods=1)
    jobs.until(jobs.registered)
    jobs.clear()

    jobs.until(lambda: not jobs.registered())


def test_a_job_that_apply_has_suspended_is_resumed_while_the_service_is_away(jobs, spawn):
    jobs.submit(labels=RECOVER)
    patch = {"metadata": {"annotations": {"faultledger/suspended-for": "7"}}, "spec": {"suspend": True}}
    jobs.kubernetes.merge("/apis/batch/v1/namespaces/team/jobs/train", patch)

    away = {"FAULTLEDGER_URL": f"http://127.0.0.1:{free_port()}"}
    spawn(jobs.cluster, "apply", "kubernetes", env=jobs.kubernetes.env | away)
    eventually(lambda: len(started(jobs)) == 4)


def test_a_pod_that_comes_back_to_the_faulty_node_is_not_restarted_in_a_loop(jobs, spawn):
    node = jobs.kubernetes.nodes[0]
    jobs.submit(labels=RECOVER, pods=1, pod_spec={"nodeName": node})
    spawn(jobs.cluster, "apply", "kubernetes", env=jobs.kubernetes.env)
    eventually(jobs.registered)

    jobs.cluster.post(xid(node))
    eventually(lambda: jobs.actions() == ["reschedule", "recovered", "reschedule"])
    jobs.submit("later", pods=1)
    eventually(lambda: "later" in jobs.registered())
    assert len(started(jobs)) == 2 and not jobs.stored()["spec"]["suspend"]


@pytest.mark.parametrize("mode", ["shadow", "dry run"])
def test_shadow_mode_and_a_dry_run_change_no_job(jobs, mode):
    jobs.cluster.put_policy({"guard": None, "shadow": mode == "shadow"})
    jobs.submit(labels=RECOVER)
    pods = jobs.running("train", 2)
    jobs.settle()
    jobs.is_dry, jobs.changes[:] = mode == "dry run", []
    jobs.cluster.post(xid(pods[0].node))
    jobs.settle()

    assert jobs.actions() == ["reschedule"] and jobs.running("train", 2) == pods and not jobs.changes
    assert any("suspended" in str(each) for each in jobs.shown) == jobs.is_dry
    assert (jobs.stored()["spec"]["backoffLimit"] == 6) == (mode == "shadow")


def test_a_node_gets_a_condition_and_events(jobs):
    node = jobs.kubernetes.nodes[0]

    def conditions():
        return {each["type"]: each for each in jobs.kubernetes.node(node)["status"]["conditions"]}

    jobs.is_killed = True
    jobs.cluster.post(fault(node))
    jobs.settle()
    ours = conditions()["FaultledgerOutOfService"]
    assert (ours["status"], ours["reason"]) == ("True", "Isolated") and "broken" in ours["message"]
    assert "broken" in jobs.kubernetes.kubectl("describe", "node", node).partition("Events:")[2]

    jobs.cluster.post(recovery(node))
    jobs.settle()
    assert {kind: each["status"] for kind, each in conditions().items()} == {"Ready": "True", ours["type"]: "False"}
    assert [reason for reason, _ in jobs.events(node)] == ["Isolated", "InService"]


def test_a_decision_does_not_reach_a_new_job_of_the_same_name(jobs):
    jobs.submit(labels=RECOVER)
    jobs.settle()
    node = jobs.nodes()[0]
    jobs.cluster.post(xid(node))
    jobs.kubernetes.patch(node, {"spec": {"unschedulable": True}})
    jobs.kubernetes.kubectl("delete", "job", "train", "--namespace=team", "--cascade=foreground")
    uid = jobs.submit(labels=RECOVER)["metadata"]["uid"]
    jobs.settle()

    assert jobs.view()["job"].endswith(uid[:8]) and len(jobs.cluster.get("/jobs")["items"]) == 1
    assert len(started(jobs)) == 4 and not jobs.events(uid)


def test_two_applies_restart_a_job_once(jobs, spawn, tmp_path):
    jobs.submit(labels=RECOVER)
    for name in "ab":
        spawn(jobs.cluster, "apply", "kubernetes", env=jobs.kubernetes.env | {"XDG_STATE_HOME": str(tmp_path / name)})
    eventually(jobs.registered)
    jobs.cluster.post(xid(jobs.nodes()[0]))

    eventually(jobs.has_recovered)
    jobs.settle()
    assert len(started(jobs)) == 4 and jobs.actions() == ["reschedule", "recovered"]
