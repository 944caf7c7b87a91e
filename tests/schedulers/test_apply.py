"""What `apply` promises of any scheduler, against a real slurmctld and a real kube-apiserver."""

import json
import os

import pytest

from tests.support import eventually, need_program
from tests.support.entries import NODES, answers, applied, fault, recovery

pytestmark = pytest.mark.slow

A, B, C, D = NODES[:4]


def apply_once(cluster, site, *options, check=True):
    return cluster.run("apply", site.command, "--once", *options, env=site.env, check=check)


def test_starts_from_the_standings_and_not_from_old_decisions(cluster, site):
    cluster.post(fault(A), recovery(A), fault(B, device="3"), fault(C, "PreSeparateNPU"), fault(D, "SubHealthFault"))

    apply_once(cluster, site)
    apply_once(cluster, site)

    out = site.out()
    assert set(out) == {B, C}
    assert "isolate, device 3: broken" in out[B]
    assert "cordon, broken" in out[C]
    assert answers(cluster) == [(3, True), (4, True)]


def test_follows_decisions_and_keeps_a_node_out_until_its_last_device_is_back(cluster, site, spawn):
    token = cluster.service.new_token("scheduler", cluster.name)
    running = spawn(cluster, "apply", site.command, "--interval", "1h", env={**site.env, "FAULTLEDGER_TOKEN": token})
    cluster.post(fault(D))
    eventually(lambda: answers(cluster) == [(1, True)])

    cluster.post(fault(A, device="0"), fault(A, device="1"))
    eventually(lambda: len(answers(cluster)) == 3)
    cluster.post(recovery(A, device="0"))
    eventually(lambda: len(answers(cluster)) == 4)
    assert "device 1" in site.out()[A]

    cluster.post(fault(B), recovery(B), recovery(A, device="1"))
    eventually(lambda: (7, True) in answers(cluster))
    assert set(site.out()) == {D}
    assert answers(cluster) == [(seq, True) for seq in (1, 2, 3, 4, 6, 7)], "B's isolate was overtaken"
    running.stop()
    assert running.child.returncode == 0


def test_a_persons_drain_outlasts_ours_whichever_came_first(cluster, site):
    site.person_takes_out(A)
    site.person_takes_out(D)
    cluster.post(fault(A), fault(B), fault(C))
    apply_once(cluster, site)
    assert site.is_the_persons(A)
    assert "left as it is" in applied(cluster)[0]["message"]

    site.person_takes_over(B)
    cluster.post(recovery(A), recovery(B), recovery(C))
    apply_once(cluster, site)

    assert set(site.out()) == {A, B, D}
    assert all(map(site.is_the_persons, (A, B, D)))


def test_a_faulty_node_that_a_person_puts_back_is_taken_out_again(cluster, site, spawn):
    site.person_takes_out(A)
    cluster.post(fault(A))
    spawn(cluster, "apply", site.command, "--interval", "0.5", env=site.env)
    eventually(lambda: answers(cluster))

    site.person_puts_back(A)

    eventually(lambda: "isolate" in site.out().get(A, ""))


def test_another_clusters_marks_are_not_ours(service, cluster, site):
    cluster.post(fault(A))
    apply_once(cluster, site)

    apply_once(service.cluster(), site)

    assert set(site.out()) == {A}


def test_a_dry_run_says_what_it_would_do_and_does_nothing(cluster, site):
    cluster.post(fault(A))
    apply_once(cluster, site)
    cluster.post(recovery(A), fault(B))
    as_reader = {**site.env, "FAULTLEDGER_TOKEN": cluster.service.new_token("reader")}

    lines = cluster.run("apply", site.command, "--once", "--dry-run", "--json", env=as_reader).stdout.splitlines()
    refused = cluster.run("apply", site.command, env=as_reader, check=False)

    said = [json.loads(line) for line in lines]
    assert [(item["node"], item["action"]) for item in said] == [(A, "release"), (B, "isolate")]
    assert all(item["message"].startswith("would be ") for item in said)
    assert refused.returncode == 1 and "role scheduler" in refused.stderr
    assert set(site.out()) == {A}
    assert answers(cluster) == [(1, True)]


def test_names_match_in_any_case_by_host_or_by_alias_and_an_unknown_one_stops_nothing(cluster, site):
    cluster.post({"type": "node", "node": "serial-9", "aliases": [B]})
    cluster.post(fault("BIG-7"), fault(f"{A}.site.example"), fault("serial-9"), fault("gpu-[0003-0004]"), fault("ALL"))

    done = apply_once(cluster, site, check=False)

    assert {name.lower() for name in site.out()} == {"big-7", A, B}
    assert answers(cluster) == [(1, True), (2, True), (3, True), (4, False), (5, False)]
    assert done.returncode == 1
    assert f"FAILED: {site.name} has no node that matches" in done.stdout


def test_a_reports_text_is_only_data(cluster, site):
    text = f'x" State=DOWN NodeName={B}\nNodeName={C} $(true) [{cluster.name}] \x1b[2J é' + "!" * 900
    cluster.post(fault(A, code=text[:200].replace("\n", " ").replace("\x1b", ""), message=text))

    done = apply_once(cluster, site)
    assert set(site.out()) == {A}
    assert "\x1b" not in done.stdout + site.out()[A]

    cluster.post({"type": "release", "node": A, "reason": "fixed"})
    apply_once(cluster, site)
    assert site.out() == {}


def test_a_thousand_nodes_at_once(service, site, spawn):
    cluster = service.cluster(policy={"guard": None})
    with site.also(NODES):
        spawn(cluster, "apply", site.command, "--interval", "1h", env=site.env)
        eventually(lambda: cluster.get("/status")["fleet"]["components"])
        answered = cluster.post(*(fault(node, device=str(n)) for n, node in enumerate(NODES)))["position"] + 1000
        eventually(lambda: cluster.get("/status")["position"] >= answered, 240)
        assert set(site.out()) == set(NODES)

        answered = cluster.post(*(recovery(node, device=str(n)) for n, node in enumerate(NODES)))["position"] + 1000
        eventually(lambda: cluster.get("/status")["position"] >= answered, 240)
        assert site.out() == {}
    assert answers(cluster) == [(seq, True) for seq in range(1, 2001)]


def test_waits_out_a_scheduler_outage_and_then_does_only_what_is_still_wanted(cluster, site, spawn):
    running = spawn(cluster, "apply", site.command, "--interval", "1h", env=site.env)
    cluster.post(fault(A))
    eventually(lambda: answers(cluster) == [(1, True)])

    site.stop_server()
    cluster.post(fault(B), fault(C))
    eventually(lambda: (3, False) in answers(cluster))
    cluster.post(recovery(A), recovery(B))
    site.server.start()

    eventually(lambda: {(3, True), (4, True)} <= set(answers(cluster)))
    assert set(site.out()) == {C}
    assert (2, True) not in answers(cluster)
    assert "trying again" in running.log()


@pytest.mark.parametrize("site", ["slurm"], indirect=True)  # none of this is the scheduler's doing
def test_carries_on_through_a_restart_a_redis_flush_a_service_outage_and_resync(stack, site, spawn):
    cluster = stack.cluster()
    running = spawn(cluster, "apply", site.command, "--interval", "1h", env=site.env)
    cluster.post(fault(A))
    eventually(lambda: set(site.out()) == {A})

    running.kill()
    cluster.post(recovery(A), fault(B))
    running.start()
    eventually(lambda: set(site.out()) == {B})

    with stack.redis_client() as redis:
        redis.flushall()
    cluster.post(fault(C))
    eventually(lambda: set(site.out()) == {B, C})

    stack.apis[0].kill()
    eventually(lambda: "cannot reach the service" in running.log())
    stack.apis[0].start()
    eventually(lambda: cluster.post(recovery(B)))
    eventually(lambda: set(site.out()) == {C})

    site.person_puts_back(C)  # only a reload will notice
    assert cluster.http.post("/resync").is_success
    eventually(lambda: set(site.out()) == {C})
    cluster.post(fault(D))
    eventually(lambda: set(site.out()) == {C, D})
    assert running.alive


def test_repairs_get_its_answer_for_nodes_that_were_out_before_it_first_ran(cluster, site, spawn):
    def waiting():
        return {repair["node"]: repair["waits_for_jobs"] for repair in cluster.get("/repairs")["items"]}

    site.set_ready(B, False)
    site.person_takes_out(C)
    cluster.post({"type": "component", "kind": "apply"}, *(fault(node, "RestartNPU") for node in (A, B, C)))
    assert waiting() == {A: True, B: True, C: True}

    spawn(cluster, "apply", site.command, "--interval", "1s", env=site.env)
    eventually(lambda: waiting() == {A: False, B: False})
    site.person_puts_back(C)
    eventually(lambda: waiting() == {A: False, B: False, C: False})


def test_only_a_live_apply_that_can_read_and_change_its_scheduler_is_a_working_part(make_stack, slurm, spawn, tmp_path):
    def problems():
        return [problem["kind"] for problem in cluster.get("/status")["problems"]]

    cluster = make_stack(env={"FAULTLEDGER_SILENT_AFTER": "3s"}).cluster()
    cluster.post(fault(A))
    dry = spawn(cluster, "apply", "slurm", "--dry-run", env=slurm.env)
    eventually(lambda: "would be drained" in dry.log())
    apply_once(cluster, slurm)
    assert cluster.settle()["fleet"]["components"] == []

    refuses, wrapper = tmp_path / "refuses", tmp_path / "scontrol"
    wrapper.write_text(f'#!/bin/sh\n[ $# = 0 -a -e {refuses} ] && exit 1\nexec {need_program("scontrol")} "$@"\n')
    wrapper.chmod(0o755)
    spawn(cluster, "apply", "slurm", "--interval", "1s", env=slurm.env | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    eventually(lambda: cluster.get("/status")["fleet"]["components"] == ["apply"])
    slurm.stop_server()
    eventually(lambda: problems() == ["apply"])
    slurm.server.start()
    eventually(lambda: problems() == [])

    refuses.touch()
    cluster.post(fault(B))
    eventually(lambda: (2, False) in answers(cluster) and problems() == ["apply"])
    refuses.unlink()
    eventually(lambda: B in slurm.out() and problems() == [])
