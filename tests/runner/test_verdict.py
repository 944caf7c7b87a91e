"""The leader's judgement, with no process and no clock: statuses go in, and faults and notices come out."""

import msgspec
import pytest
from msgspec.structs import replace

from faultledger.model.entries import RankStack, RankWait
from faultledger.model.view_types import PlacementView, Restart
from faultledger.node.diagnosis.evidence import Operation, RankEvidence, RecorderDump, StackFrame
from faultledger.node.runner import blame
from faultledger.node.runner.errors import Failure
from faultledger.node.runner.history import History
from faultledger.node.runner.launch import Stuck
from faultledger.node.runner.link import Instruction, Peer, SlowSwap, Status
from faultledger.node.runner.memory import oom_kills
from faultledger.node.runner.options import Options
from faultledger.node.runner.verdict import Judge
from faultledger.node.runner.watch.job_watch import JobWatch
from faultledger.node.runner.watch.messages import GroupSpan, NodePulse, NodeSnapshot, StepTime
from faultledger.node.runner.watch.stalls import find

NODES = ["a", "b", "c"]
VIEW = PlacementView(nodes=NODES, standby=["s"])
LOST_A_PEER = Failure(error="RuntimeError: Timed out waiting 600000ms for recv", lost_a_peer=True, rank=0)
STOPPED = Stuck(how="is stopped", state="T", rank=1, local_rank=0)


def dump(*unfinished):
    operations = [Operation("gloo", "0", 7, "all_reduce", True)]
    return RecorderDump(operations + [Operation("gloo", "0", 8, name, False) for name in unfinished])


class Round:
    """Three nodes of one rank, whose runners answer the leader as real ones do."""

    def __init__(self, *, watched=True, view=VIEW, swaps=(), step_seconds=0.1, **options):
        given = dict.fromkeys(Options.__dataclass_fields__) | {"lost_after": 20, "replace_slow": False} | options
        self.now, self.view, self.step_seconds, self.watched = 0.0, view, step_seconds, watched
        self.watch = JobWatch(0, given["replace_slow"], swaps, swaps[-1] if swaps else None)
        self.judge = Judge(Options(**given), 0, 0, True, self.watch)
        self.peers = {node: Peer(0, status=Status()) for node in view.nodes}
        self.said = {node: {} for node in view.nodes}
        self.evidence = {node: RankEvidence(rank, dump(), node=node) for rank, node in enumerate(view.nodes)}
        self.own_seconds = dict.fromkeys(view.nodes, 0.1)
        self.stalled_at, self.prints, self.alarms, self.steps, self.is_debugged = None, True, 0, 0, False

    def stall(self, *stuck, prints=False, **evidence):
        self.stalled_at, self.prints = self.now, prints
        for node, each in self.evidence.items():
            in_loader = {"stack": (StackFrame("train.py", 12, "next_batch"),), **evidence}
            self.evidence[node] = (
                replace(each, **in_loader) if node in stuck else replace(each, dump=dump("all_reduce"))
            )
        return self

    def crash(self, node, failure, **more):
        self.said[node] |= {"state": "crashed", "exit_code": 1, "failure": failure, **more}

    def run(self, seconds):
        """Until the first fault."""
        for _ in range(int(seconds * 2)):
            self.now += 0.5
            self.steps += self.stalled_at is None
            for node, peer in self.peers.items():
                if self.said[node] is not None:
                    sent = msgspec.json.encode(self._status(node))
                    peer.receive(msgspec.json.decode(sent, type=Status), self.now)
            fault = self.judge.fault(self.view, self.peers, self.now)
            assert not self.watch.failure
            if fault:
                return fault
        return None

    def _status(self, node):
        asked, still = self.judge.instruction(), 0 if self.stalled_at is None else self.now - self.stalled_at
        status = Status(round=0, state="running", quiet_for=0 if self.prints else still, is_steady=True)
        if self.watched:
            rank = self.evidence[node].rank
            status.pulse = NodePulse(
                ranks=1, still_for=still, step_seconds=self.step_seconds, steps=self.steps, alarms=self.alarms
            )
            status.pulse.has_stopped_rank = self.evidence[node].state == "stopped"
            status.pulse.has_ended = self.evidence[node].state == "exited"
            status.snapshot = NodeSnapshot(
                number=asked.gather,
                ranks=[self.evidence[node]],
                groups=[GroupSpan.of("0", tuple(range(len(self.peers))))],
                is_debugged=self.is_debugged,
            )
            status.steps = [] if still else [StepTime(rank, 0, self.steps, 0.12, 0, [self.own_seconds[node]])]
        return replace(status, probe=asked.probe, **self.said[node])

    def notices(self):
        return [(each.symptom, each.ranks, each.culprit) for each in self.watch.notices]


@pytest.mark.parametrize("watched", [True, False])
def test_a_hang_and_the_work_since_the_last_checkpoint_are_told_apart(watched):
    job = Round(watched=watched, hang_after=60, progress="checkpoints")
    job.run(100)
    job.said["b"]["saves"] = 1
    job.run(40)
    assert job.stall("b").run(100).symptom == "hang"
    assert job.judge.losses(job.now + 5) == pytest.approx({"stalled_for": job.now + 5 - 140, "unsaved": 40}, abs=1)


@pytest.mark.parametrize(("watched", "stalled_for"), [(True, 300), (False, 0)])
def test_only_the_watch_knows_that_a_job_hung_before_a_hardware_fault(watched, stalled_for):
    job = Round(watched=watched)
    job.run(10)
    assert job.stall("b").run(300) is None
    assert job.judge.losses(job.now) == pytest.approx({"stalled_for": stalled_for}, abs=1)


@pytest.mark.parametrize(
    ("error", "code", "culprit"),
    [
        ("", -11, "b"),
        ("", -9, "b"),
        ("", 139, "b"),
        ("what():  CUDA error: uncorrectable ECC error encountered", -6, "b"),
        ("torch.AcceleratorError: CUDA error: unspecified launch failure", 1, "b"),
        ("RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`", 1, "b"),
        ("torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled system error", 1, "b"),
        ("OSError: [Errno 101] Network is unreachable", 1, "b"),
        ("ValueError: the loss is nan", 1, "b"),
        ("RuntimeError: Rank 1: found NaN in local grad norm", 1, "b"),
        ("Fatal Python error: Segmentation fault", -11, "b"),
        ("torch.multiprocessing.spawn.ProcessExitedException: process 1 terminated with signal SIGSEGV", 1, "b"),
        ("subprocess.CalledProcessError: Command '['python', 'train.py']' died with <Signals.SIGILL: 4>.", 1, "b"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Segmentation fault. ", 1, "b"),
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", -6, "b"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Terminated. ", 1, None),
        (
            "RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error. It is out of shared memory.",
            1,
            None,
        ),
        ("KeyError: 'lr'", -6, None),
        ("KeyError: 'lr'", -11, None),
        ("", -15, None),
        ("", 1, None),
        ("KeyError: 'lr'", 1, None),
        ("KeyError: 'nan'", 1, None),
        ("FileNotFoundError: [Errno 2] No such file or directory: /data/nan/finance.bin", 1, None),
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", 1, None),
        ("what():  CUDA error: out of memory", -6, None),
        ("RuntimeError: CUDA error: device-side assert triggered", -6, None),
        ("what():  [enforce fail at pair.cc:456] op.preamble.length <= op.nbytes. 12 vs 4", -6, None),
    ],
)
def test_a_crash_has_a_culprit_only_where_the_node_could_be_the_cause(error, code, culprit):
    job = Round()
    job.crash("b", Failure(error=error, rank=1, local_rank=0, worker_code=code))
    fault = job.run(6)
    assert (fault.symptom, fault.ranks, fault.culprit) == ("crash", (1,), culprit)
    assert fault.error.startswith("rank 1 on b")


@pytest.mark.parametrize(("kills", "words", "culprit"), [(1, "ran", None), (0, "did not run", "b")])
@pytest.mark.parametrize(
    ("error", "code"), [("", -9), ("RuntimeError: worker (pid 7) is killed by signal: Killed.", 1)]
)
def test_a_sigkill_says_whether_the_host_ran_out_of_memory(kills, words, culprit, error, code):
    job = Round()
    job.crash("b", Failure(error=error, local_rank=0, worker_code=code), oom_kills=kills)
    fault = job.run(1)
    assert fault.error.endswith(f"(SIGKILL: the host {words} out of memory)") and fault.culprit == culprit


@pytest.mark.parametrize(
    ("groups", "count"), [("0::/job", 2), ("4:cpu,memory:/job\n0::/job", 3), ("0::/", 7), (None, 7)]
)
def test_kills_for_memory_are_counted_in_the_cgroup_or_else_on_the_host(tmp_path, groups, count):
    files = {
        "proc/self/cgroup": groups,
        "sys/fs/cgroup/job/memory.events": "oom 9\noom_kill 2\noom_group_kill 0\n",
        "sys/fs/cgroup/memory/job/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n",
        "proc/vmstat": "drop_slab 0\noom_kill 7\n",
    }
    assert oom_kills(tmp_path) is None
    for name, text in files.items():
        if text:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
    assert oom_kills(tmp_path) == count


def test_a_nan_on_several_nodes_has_no_culprit():
    job = Round()
    job.crash("a", Failure(error="ValueError: the loss is nan"))
    assert job.run(2) is None
    job.crash("c", Failure(error="ValueError: the loss is nan"))
    assert job.run(1).culprit is None


def test_the_rank_with_an_error_of_its_own_is_named_though_its_victim_fails_first():
    job = Round()
    job.crash("a", LOST_A_PEER)
    assert job.run(3) is None
    job.crash("c", Failure(error="KeyError: 'lr'", rank=2))
    assert job.run(1).error == "rank 2 on c: KeyError: 'lr'"


def test_victims_alone_name_nobody():
    job = Round()
    job.crash("a", LOST_A_PEER)
    fault = job.run(10)
    assert (fault.ranks, fault.culprit) == ((), None) and "only lost a peer" in fault.error


def test_a_silent_runner_is_a_lost_node_and_its_victims_are_not_blamed():
    job = Round()
    job.said["b"] = None
    job.crash("a", LOST_A_PEER)
    assert job.run(19) is None
    assert job.run(3) == blame.lost(["b"])


def test_ranks_are_given_as_the_service_counts_them():
    view = PlacementView(nodes=NODES, ranks=[8, 8, 1])
    assert blame.service_ranks(view, [("b", 3), ("c", 5)]) == (11, 16)
    assert blame.service_ranks(view, [("b", None)]) == tuple(range(8, 16))


@pytest.mark.parametrize(("step_seconds", "limit"), [(0.1, 10), (3, 30)])
def test_a_stall_is_named_after_ten_steps_and_ten_seconds_and_stops_nothing(step_seconds, limit):
    job = Round(step_seconds=step_seconds)
    job.run(5)
    assert job.stall("b").run(limit - 1) is None and not job.notices()
    assert job.run(2) is None and job.notices() == [("hang", (1,), "b")]
    assert "for rank 1 (on b, in next_batch (train.py:12))" in job.watch.notices[0].error
    told = job.watch.notices[0].diagnosis
    assert told.waits == (
        RankWait(who="ranks 0, 2 on a,c", waits_for="rank 1 on b", operation="all_reduce 8", group="0"),
    )
    assert told.stacks == (RankStack(who="rank 1 on b", frames=("next_batch (train.py:12)",), named=True),)
    assert job.run(300) is None
    job.stalled_at = None
    assert job.run(1) is None and job.notices() == [("hang", (1,), "b"), (None, (), None)]
    assert job.watch.notices[1].entry() == {"type": "agent", "message": "notice"}


def test_when_no_rank_waits_there_is_nothing_to_say():
    job = Round().stall(*NODES)
    assert job.run(130) is None and not job.notices()


def test_a_finished_collective_is_progress_and_so_is_output():
    job = Round(hang_after=5)
    job.said = {node: {"quiet_for": 1000} for node in NODES}
    assert job.run(100) is None
    job = Round(hang_after=5).stall("b", prints=True)
    assert job.run(100) is None and job.notices() == [("hang", (1,), "b")]


@pytest.mark.parametrize(
    ("stuck", "evidence", "ranks", "culprit"),
    [
        (["b"], {}, (1,), "b"),
        (["b"], {"dump": None, "state": "unresponsive"}, (1,), "b"),
        (["b"], {"dump": None, "state": "exited"}, (1,), None),
        (["b", "c"], {}, (1, 2), None),
        ([], {}, (), None),
    ],
)
def test_at_hang_after_the_job_restarts_with_a_culprit_if_one_node_is_waited_for(stuck, evidence, ranks, culprit):
    job = Round(hang_after=4)
    job.run(2)
    assert job.stall(*stuck, **evidence).run(3.5) is None
    fault = job.run(3)
    assert (fault.symptom, fault.ranks, fault.culprit) == ("hang", ranks, culprit)


@pytest.mark.parametrize(("error", "culprit"), [("KeyError: 'lr'", None), ("RuntimeError: CUDA error: ECC error", "b")])
def test_a_rank_that_hangs_in_the_shutdown_after_its_exception_is_judged_by_that(error, culprit):
    job = Round(hang_after=4).stall("b", dump=None, state="exited")
    job.said["b"]["failure"] = Failure(error=error, rank=1)
    fault = job.run(10)
    assert (fault.error, fault.culprit, fault.exit_code) == (f"rank 1 on b: {error}", culprit, None)


def test_a_job_whose_ranks_have_all_ended_has_a_minute_to_exit():
    job = Round(hang_after=4).stall(*NODES, dump=None, state="exited")
    assert job.run(59) is None
    fault = job.run(5)
    assert (fault.symptom, fault.culprit) == ("hang", None)


def test_a_rank_in_a_debugger_or_one_that_is_not_watched_is_no_culprit():
    job = Round(hang_after=4).stall("b")
    job.is_debugged = True
    assert job.run(10).culprit is None
    job = Round(hang_after=4).stall()
    job.said["b"] = {"pulse": None, "snapshot": NodeSnapshot(number=1)}
    fault = job.run(10)
    assert (fault.ranks, fault.culprit) == ((), None) and "not watched" in fault.error


def test_a_mismatch_is_proof_of_a_deadlock_and_names_no_culprit():
    job = Round().stall("c", dump=dump("broadcast"), prints=True)
    assert job.run(9) is None
    fault = job.run(3)
    assert (fault.symptom, fault.ranks, fault.culprit) == ("hang", (2,), None)
    assert fault.error.startswith("a deadlock: at collective 8")


@pytest.mark.parametrize(("state", "restarts"), [("running", False), ("unresponsive", False), ("exited", True)])
def test_a_mismatch_is_no_proof_while_an_awaited_rank_may_still_come(state, restarts):
    job = Round().stall("a", state=state, dump=dump() if state == "running" else None)
    job.evidence["c"] = replace(job.evidence["c"], dump=dump("broadcast"))
    assert bool(job.run(200)) == restarts


def test_jobs_that_run_side_by_side_on_their_own_nodes_are_not_mixed():
    def node(name, *dumps):
        ranks = [RankEvidence(rank, each, node=name) for rank, each in enumerate(dumps)]
        return NodeSnapshot(number=1, ranks=ranks, groups=[GroupSpan.of("0", tuple(range(len(dumps))))])

    finding = find([node("a", dump(), dump("all_reduce"), dump("all_reduce")), node("b", *[dump("broadcast")] * 2)])
    assert (finding.is_deadlock, finding.diagnosis.ranks, finding.culprit) == (False, [0], "a")


@pytest.mark.parametrize("watched", [True, False])
def test_a_rank_that_has_been_stopped_for_a_minute_is_proof(watched):
    job = Round(watched=watched).stall("b", dump=None, state="stopped")
    job.said["b"]["stuck"] = STOPPED
    assert job.run(59) is None
    fault = job.run(10)
    assert (fault.symptom, fault.culprit) == ("hang", "b") and fault.error.endswith("rank 1 on b is stopped")


@pytest.mark.parametrize(
    "stuck",
    [
        {"b": Stuck(how="is stopped by a debugger", state="t")},
        {"b": Stuck(how="waits in the kernel", state="D")},
        dict.fromkeys(NODES, STOPPED),
        {"a": replace(STOPPED, is_whole_command=True)},
    ],
)
def test_a_debugger_a_slow_disk_and_a_suspend_are_no_proof(stuck):
    job = Round(view=PlacementView(nodes=["a"]) if list(stuck) == ["a"] else VIEW)
    job.stall(*stuck, dump=None, state="stopped")
    for node, each in stuck.items():
        job.said[node]["stuck"] = each
    assert job.run(700) is None


def test_a_stopped_process_that_is_no_rank_is_no_proof():
    job = Round().stall("b")
    job.said["b"]["stuck"] = STOPPED
    assert job.run(130) is None


def test_evidence_is_saved_before_a_time_out_which_is_then_a_hang_with_a_culprit():
    job = Round(step_seconds=100).stall("b")
    assert job.run(540) is None and not job.judge.instruction().save
    job.alarms = 1
    assert job.run(60) is None and job.judge.instruction().save
    job.stalled_at = job.now  # gloo counts the collective as finished
    for node in "ac":
        job.evidence[node] = replace(job.evidence[node], dump=None, state="exited")
        job.crash(node, LOST_A_PEER)
    fault = job.run(10)
    assert (fault.symptom, fault.ranks, fault.culprit, fault.command_code) == ("hang", (1,), "b", 1)


def test_a_stall_that_has_passed_explains_no_later_failure():
    job = Round().stall("b")
    job.run(20)
    job.stalled_at = None
    job.run(10)
    job.crash("a", LOST_A_PEER)
    assert job.run(10).culprit is None


def test_a_slow_node_is_reported_and_nothing_more():
    job = Round()
    job.own_seconds["c"], job.said["a"]["saves"] = 0.11, 1
    assert job.run(25) is None and job.notices() == [("slow", (2,), "c")]
    times = [(each.node, each.seconds) for each in job.watch.notices[0].diagnosis.step_times]
    assert times[0] == ("c", 0.11) and sorted(times[1:]) == [("a", 0.1), ("b", 0.1)]
    job.said["a"]["saves"] = 2
    job.own_seconds["c"] = 0.1
    assert job.run(25) is None and job.notices()[1:] == [(None, (), None)]


@pytest.mark.parametrize(("slow", "degraded"), [(0.11, []), (0.1, ["c"])])
def test_with_replace_slow_the_swap_waits_until_the_next_checkpoint_is_whole(slow, degraded):
    job = Round(replace_slow=True, view=replace(VIEW, degraded=degraded))
    job.own_seconds["c"], job.said["a"]["saves"] = slow, 1
    assert job.run(100) is None
    job.said["a"]["saves"] = 2
    assert job.stall("a").run(5) is None
    job.stalled_at = None
    fault = job.run(2)
    assert (fault.symptom, fault.ranks, fault.culprit) == ("slow", (2,), "c")


@pytest.mark.parametrize("view", [replace(VIEW, standby=[]), replace(VIEW, faulty_standby=["s"])])
def test_with_no_fit_spare_a_slow_node_stays(view):
    job = Round(replace_slow=True, view=view)
    job.own_seconds["c"] = 0.2
    job.run(30)
    job.said["a"]["saves"] = 1
    assert job.run(30) is None


@pytest.mark.parametrize(("seconds", "ok"), [(0.1, True), (0.11, False)])
def test_after_a_swap_it_says_whether_the_rank_has_sped_up_and_swaps_it_no_more(seconds, ok):
    job = Round(replace_slow=True, swaps=[SlowSwap("old", (2,))])
    job.own_seconds["c"] = seconds
    job.run(30)
    job.said["a"]["saves"] = 1
    assert job.run(30) is None
    assert [(each.ranks, each.ok) for each in job.watch.notices if each.ok is not None] == [((2,), ok)]


def restart(history, number, now, *, trained=False, **order):
    history.note(Instruction(round=number, is_training=trained), None, now - 20)
    order = Restart(recovery=number + 1, **{"reason": "a crash", "replace": {}, **order})
    history.note(Instruction(round=number), order, now)
    history.note(Instruction(round=number, stalled_for=10), order, now)
    return history.pause(number)


def test_restarts_with_no_progress_between_them_pause_for_longer_each_time():
    history = History()
    assert [restart(history, number, 100 * number) for number in range(8)] == [0, 5, 10, 20, 40, 80, 120, 120]
    assert restart(history, 8, 800, replace={"b": "s"}) == 0
    assert restart(history, 9, 900, trained=True) == 0
    assert restart(history, 10, 1000) == 5


def test_the_summary_has_each_restart_with_its_cause_and_its_cost():
    history = History()
    assert history.summary(0, 59) == ["summary: exit code 0 after 59 s, with no restarts"]
    restart(history, 0, 100)
    restart(history, 1, 200, trained=True, reason="a hang", replace={"b": "s"})
    history.note(Instruction(round=2, is_training=True), None, 205)
    assert history.summary(0, 4000) == [
        "summary: exit code 0 after 1 h 6 min, with 2 restarts, and 1 min 45 s lost",
        "restart 1 cost 1 min 30 s: a crash",
        "restart 2 cost 15 s: a hang; s took the place of b",
    ]
