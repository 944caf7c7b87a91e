"""Real runners and a real service, with a stand-in for the training program."""

import os
import signal
import time

import psutil
import pytest

from tests.support import eventually, free_port, run_cli

pytestmark = pytest.mark.slow

LOST_PEER = "[rank0]: RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer [127.0.0.1]:4"
STALLING = """
import os, sys, time

def wait(event, args):
    if event == "os.scandir" and str(args[0]) == {folder!r} and os.path.exists({stall!r}):
        with open({stall!r}, "w") as file:
            file.write("waiting")
        time.sleep(600)

sys.addaudithook(wait)
"""


def xid_79(cluster, node):
    cluster.post({"node": node, "code": "xid-79"})


def stays(check, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check()
        time.sleep(0.1)


def is_over(job):
    return eventually(lambda: not job.placement()["nodes"])


@pytest.mark.parametrize(("faulty", "after"), [("b", ["a", "c"]), ("a", ["c", "b"])])
def test_a_spare_takes_a_faulty_node_s_rank_and_the_node_is_given_back(running, cluster, faulty, after):
    job = running("a,b,c", "--spares", 1)
    first = job.round(0)
    assert [(each["node"], each["PET_MASTER_ADDR"]) for each in first] == [("a", "a"), ("b", "a")]
    xid_79(cluster, faulty)
    assert job.nodes(1) == after
    assert len({(each["PET_MASTER_ADDR"], each["PET_MASTER_PORT"]) for each in job.round(1)}) == 1
    assert job.round(1)[0]["PET_MASTER_ADDR"] == after[0]
    assert job.exit_codes(faulty) == [0]
    eventually(lambda: any(each["action"] == "repair" for each in cluster.decisions()))
    assert sorted(job.processes()) == sorted(pid for each in job.round(1) for pid in each["pids"])
    job.finish()
    assert is_over(job) and len(job.starts()) == 4
    recoveries = cluster.sql("SELECT outcome FROM audit.recoveries WHERE cluster = %(cluster)s")
    assert recoveries == [{"outcome": "recovered"}]


def test_a_runner_that_takes_itself_for_the_whole_job_does_not_succeed_without_running(running):
    job = running("a")
    words = ["run", "--job", job.name, "--nodes=z", "--node=z", "--", "echo", "started"]
    done = run_cli(*words, env=job.env, check=False)
    assert (done.returncode, done.stdout) == (1, "") and "the job runs on a, which is not among" in done.stderr


def test_the_culprit_is_named_though_its_victim_exits_first(running):
    job = running("a,b,c", "--spares", 1)
    job.tell("a-0", error=LOST_PEER, exit=1)
    job.tell("b-0", error="[rank1]: ValueError: the loss is nan", exit=3, after=1)
    assert job.nodes(1) == ["a", "b"]
    (order,) = job.orders()
    assert (order["nodes"], order["ranks"]) == (["b"], [1])
    assert order["reason"].endswith("exit code 3: rank 1 on b: ValueError: the loss is nan")
    job.finish()


def test_a_program_that_always_crashes_ends_with_its_own_code_and_takes_no_node_out(make_job, cluster):
    job = make_job(cluster, "a,b,c", "--spares", 1, "--crash-retries", 2)
    job.tell("a", quiet=True)
    job.tell("b", error="KeyError: 'lr'", exit=7)
    assert job.start().exit_codes() == [7, 7, 7]
    assert [each["action"] for each in cluster.decisions()] == ["reschedule", "recovered"] * 2 + ["job_failed"]
    assert job.logs().count("no progress since its last restart, so the next waits 5 s") == 1
    assert job.logs().count("summary: exit code 7 after ") == 1 and "restart 2 cost " in job.logs()
    assert is_over(job) and not job.processes()


def test_with_no_spare_left_every_runner_exits_with_75(running, cluster):
    job = running("a,b")
    xid_79(cluster, "b")
    assert job.exit_codes() == [75, 75]
    assert "No spare is left for b" in job.logs()
    sent = cluster.sql("SELECT type FROM audit.entries WHERE cluster = %(cluster)s AND job > '' ORDER BY position")
    assert [each["type"] for each in sent[-2:]] == ["agent", "job_end"]  # what it has lost, while it is still known
    assert is_over(job) and not job.processes()


@pytest.mark.parametrize(("dead", "after"), [("b", ["a", "c"]), ("a", ["c", "b"])])
def test_a_runner_that_is_killed_is_a_lost_node_and_leaves_no_process(running, dead, after):
    job = running("a,b,c", "--spares", 1)
    time.sleep(1)  # for the spare to connect
    job.tell(f"{'a' if dead == 'b' else 'b'}-0", error=LOST_PEER, exit=1)
    os.kill(job.runners[dead].pid, signal.SIGKILL)
    assert job.nodes(1) == after
    assert not job.processes(dead) and job.placement()["standby"] == []
    assert [order["nodes"] for order in job.orders()] == [[dead]]
    job.finish(*after)


def test_a_frozen_leader_is_replaced_and_gives_way_when_it_thaws(running):
    job = running("a,b,c", "--spares", 1, "--lost-after", "3s")
    job.runners["a"].freeze()
    assert job.nodes(1) == ["c", "b"]
    job.runners["a"].thaw()
    assert job.exit_codes("a") == [0] and not job.processes("a")
    job.finish()
    assert len(job.orders()) == 1


def test_a_spare_that_is_dead_when_it_is_needed_is_replaced_too(running, cluster):
    job = running("a,b,c,d", "--spares", 2, "--lost-after", "3s")
    job.runners["c"].freeze()
    xid_79(cluster, "a")
    assert job.nodes(2) == ["d", "b"]
    job.finish("a", "b", "d")


def test_workers_do_not_outlive_a_keeper_that_is_killed(running):
    job = running("a")
    psutil.Process(job.round(0)[0]["pids"][0]).parent().kill()
    job.round(1)
    assert job.processes() == job.round(1)[0]["pids"]
    job.finish()


def test_a_hang_names_the_rank_that_is_stopped_or_says_that_it_cannot(running, cluster):
    job = running("a,b", "--hang-after", "2s")
    job.tell("b", quiet=True)
    stays(lambda: not job.orders(), 3)  # one node's output is enough
    os.kill(job.round(0)[1]["pids"][1], signal.SIGSTOP)
    job.tell("a-0", quiet=True)
    job.round(1)
    time.sleep(1)
    job.tell("a-1", quiet=True)
    job.round(2)
    named, unnamed = job.orders()
    assert named["nodes"] == ["b"] and named["reason"].endswith("rank 7 on b is stopped")
    assert unnamed["nodes"] == [] and "no stuck rank can be named" in unnamed["reason"]
    assert {each["action"] for each in cluster.decisions()} == {"reschedule", "recovered"}


def test_a_slow_start_is_no_hang_and_a_checkpoint_is_progress(make_job, cluster, tmp_path):
    job = make_job(cluster, "a", "--hang-after", "1.5s", "--progress", tmp_path / "checkpoint")
    job.tell("a", quiet=True)
    job.start().round(0)
    stays(lambda: not job.orders(), 3)
    job.tell("a", quiet=True, save=True)
    stays(lambda: not job.orders(), 3)
    job.tell("a", quiet=True)
    assert job.nodes(1) == ["a"]
    eventually(lambda: (review := cluster.get("/review"))["unsaved_known"] and review["hung_gpu_hours"])


def test_with_ignore_output_a_program_that_still_logs_has_hung(running, tmp_path):
    job = running("a", "--hang-after", "3s", "--ignore-output", "--progress", tmp_path / "checkpoint")
    job.tell("a", save=True)
    stays(lambda: not job.orders(), 2)
    job.tell("a")
    assert job.nodes(1) == ["a"]


def test_a_suspended_job_has_neither_hung_nor_lost_a_node(running):
    job = running("a,b", "--hang-after", "3s", "--lost-after", "4s")
    time.sleep(1)
    for runner in job.runners.values():
        runner.freeze()
    time.sleep(5)
    for runner in job.runners.values():
        runner.thaw()
    stays(lambda: not job.orders(), 2)
    job.finish()


def test_signals_reach_the_command_and_its_exit_code_comes_back(running, tmp_path):
    job = running("a,b,c", "--spares", 1)
    time.sleep(1)
    os.kill(job.runners["b"].pid, signal.SIGUSR1)
    eventually((tmp_path / "usr1-b").exists)
    for runner in job.runners.values():
        os.kill(runner.pid, signal.SIGTERM)
    assert job.exit_codes() == [42, 42, 143]
    assert is_over(job) and not job.orders() and not job.processes()


def test_the_job_runs_on_while_the_service_is_away_and_restarts_once_when_it_returns(make_job, stack):
    job = make_job(stack.cluster(), "a,b,c", "--spares", 1)
    stack.apis[0].kill()
    first = job.start().round(0)
    stack.apis[0].start()
    job.registered()
    stack.apis[0].kill()
    stays(lambda: len(job.processes()) == 4, 2)
    job.tell("b-0", exit=3)
    stays(lambda: job.processes("a") == first[0]["pids"], 2)
    stack.apis[0].start()
    job.round(1)
    stays(lambda: len(job.starts()) == 4 and len(job.orders()) == 1, 2)
    stack.apis[0].kill()
    job.tell("all", exit=0)
    assert job.exit_codes("b", "c") == [0, 0]
    stack.apis[0].start()
    assert job.exit_codes("a") == [0]


def test_a_crash_with_no_service_ends_the_job_in_the_end(make_job, cluster):
    away = {"FAULTLEDGER_URL": f"http://127.0.0.1:{free_port()}"}
    job = make_job(cluster, "a,b", "--wait-for-service", "1s", env=away)
    job.tell("b", exit=9)
    assert job.start().exit_codes() == [9, 9]
    assert not job.processes()


def test_a_spare_that_starts_after_a_short_job_has_ended_exits_with_0(make_job, cluster):
    job = make_job(cluster, "a,b", "--spares", 1, command=["true"])
    job.runners["a"].launch()
    eventually(lambda: cluster.sql("SELECT 1 FROM audit.jobs WHERE cluster = %(cluster)s AND ended_at IS NOT NULL"))
    job.runners["b"].launch()
    assert job.exit_codes() == [0, 0]


def test_in_shadow_mode_nothing_is_stopped_or_restarted(running, cluster):
    cluster.put_policy({"shadow": True})
    job = running("a,b,c", "--spares", 1)
    xid_79(cluster, "b")
    stays(lambda: len(job.processes()) == 4, 1)
    job.tell("b", exit=5)
    assert job.exit_codes() == [5, 5, 5] and len(job.starts()) == 2


def test_in_shadow_mode_a_job_that_finishes_without_its_lost_node_ends(running, cluster):
    cluster.put_policy({"shadow": True})
    job = running("a,b")
    time.sleep(1)  # for b to connect
    os.kill(job.runners["b"].pid, signal.SIGKILL)
    eventually(lambda: "no answer from the runner on b" in job.logs())
    job.finish("a")
    assert is_over(job)


def test_a_command_that_outlasts_its_signal_is_killed_when_the_job_goes_on_without_it(running, cluster):
    job = running("a,b,c", "--spares", 1)
    os.kill(job.round(0)[1]["pids"][0], signal.SIGSTOP)
    os.kill(job.runners["b"].pid, signal.SIGTERM)
    stays(lambda: len(job.processes("b")) == 2, 1)
    xid_79(cluster, "b")
    assert job.nodes(1) == ["a", "c"]
    assert job.exit_codes("b") == [143] and not job.processes("b")
    eventually(lambda: job.placement()["standby"] == [])
    job.finish("a", "c")


def test_a_stalled_file_server_under_the_checkpoints_loses_no_node(running, tmp_path):
    stall, hooks = tmp_path / "stall", tmp_path / "hooks"
    hooks.mkdir()
    (hooks / "sitecustomize.py").write_text(STALLING.format(folder=str(tmp_path), stall=str(stall)))
    job = running("a,b", "--spares", 1, "--lost-after", "3s", "--progress", tmp_path, env={"PYTHONPATH": str(hooks)})
    time.sleep(1)  # for the spare to connect
    stall.touch()
    eventually(stall.read_text)
    stays(lambda: not job.orders(), 7)
    job.finish()


def test_a_new_run_takes_over_from_one_whose_runners_were_all_killed(running):
    job = running("a,b")
    job.kill()
    assert job.start().nodes(1) == ["a", "b"]
    job.finish()
    assert len(job.starts()) == 4 and not job.orders()
