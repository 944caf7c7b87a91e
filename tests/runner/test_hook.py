"""The hook and the runner's end of it, with no PyTorch. NCCL's recorder is a stand-in, after PyTorch's source."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import time

import msgspec
import pytest

from faultledger.node.diagnosis.evidence import Operation, RankEvidence, RecorderDump, StackFrame
from faultledger.node.diagnosis.folder import read_folder
from faultledger.node.diagnosis.hangs import diagnose
from faultledger.node.runner.link import Instruction, Status
from faultledger.node.runner.options import Options
from faultledger.node.runner.watch import readings
from faultledger.node.runner.watch.evidence_folder import EvidenceFolder
from faultledger.node.runner.watch.messages import GroupSpan, RankSample, SampledEntry, SampledRecorder
from faultledger.node.runner.watch.node_watch import HOOK_FOLDER, NodeWatch
from faultledger.node.runner.watch.ras_port import own_ras_address
from faultledger.node.runner.watch.stalls import find

# What the hook touches, as in torch/csrc/distributed/c10d/{init.cpp,FlightRecorderDetail.hpp} of a build with NCCL.
TORCH = {
    "__init__.py": """
import json, os
from types import SimpleNamespace as Space

sizes, entries = {}, []

def recorder(name, entries):
    def dump(includeCollectives=True, onlyActive=False):
        sizes.setdefault(name, os.environ.get("TORCH_FR_BUFFER_SIZE"))
        done = [each["collective_seq_id"] for each in entries if each["retired"]]
        status = {"last_enqueued_collective": str(len(entries)), "last_completed_collective": str(len(done) or -1)}
        result = {"version": "2.10", "pg_config": {}, "pg_status": {"0": status} if entries else {}}
        if includeCollectives and entries:
            result["entries"] = entries
        return json.dumps(result).encode()
    return dump

native = Space(_dump_nccl_trace_json=recorder("nccl", entries), _dump_fr_trace_json=recorder("gloo", []))
_C, compiler, cuda = Space(_distributed_c10d=native), Space(is_compiling=bool), Space(is_initialized=bool)
""",
    "optim/optimizer.py": "def register_optimizer_step_pre_hook(hook): pass",
    "distributed/distributed_c10d.py": """
import sys
from types import SimpleNamespace as Space

class Group:
    _device_types = []
    rank, size = lambda _: int(sys.argv[1]), lambda _: 2

_world = Space(default_pg=None, pg_names={}, pg_map={}, pg_group_ranks={})

def _new_process_group_helper():
    group = Group()
    _world.pg_names[group], _world.pg_map[group], _world.pg_group_ranks[group] = "0", ("nccl", None), {0: 0, 1: 1}
    return group

def _update_default_pg(group):
    _world.default_pg = group

def init_process_group():
    _update_default_pg(_new_process_group_helper())
""",
}
RANK = """
import atexit, ctypes, os, sys, threading, time, torch
from torch.distributed.distributed_c10d import init_process_group

if "shutdown" in sys.argv:
    atexit.register(os.read, 0, 1)
if "another job" in sys.argv:
    os.environ["MASTER_PORT"] = "1"
if "again" in sys.argv:  # at first it has the other rank's number
    sys.argv[1] = "0"
    init_process_group()
    time.sleep(0.5)
    sys.argv[1] = "1"
init_process_group()
assert torch.sizes == {"nccl": "2000", "gloo": "96"} and "TORCH_FR_BUFFER_SIZE" not in os.environ
for number, state in enumerate(sys.argv[2].split(), 1):
    torch.entries.append({
        "record_id": number - 1, "pg_id": 0, "process_group": ["0", "default_pg"], "collective_seq_id": number,
        "p2p_seq_id": 0, "op_id": number, "profiling_name": "nccl:all_reduce", "time_created_ns": time.time_ns(),
        "state": state, "retired": state == "completed", "is_p2p": False, "timeout_ms": 600000,
    })
time.sleep(1)
print(flush=True)

def load_a_batch(depth=80):
    if depth:
        load_a_batch(depth - 1)
    libc = ctypes.PyDLL(None) if "with the GIL" in sys.argv else ctypes.CDLL(None)
    sys.exit(libc.read(0, ctypes.create_string_buffer(1), 1))  # -1 if a signal cuts it short

if "thread left" in sys.argv:
    threading.Thread(target=os.read, args=(0, 1)).start()
elif "shutdown" not in sys.argv:
    load_a_batch()
"""


@pytest.fixture
def two_ranks(tmp_path, monkeypatch):
    """Rank 0 waits for rank 1. Gives the watch's answer to a gathering, once it has saved its evidence too."""
    for name, text in TORCH.items():
        (tmp_path / "torch" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "torch" / name).write_text(text)
    monkeypatch.chdir(tmp_path)

    async def gather(*behind, **env):
        given = dict.fromkeys(Options.__dataclass_fields__) | {"watch": True, "node": "a", "job": "../j"}
        watch, status = NodeWatch(Options(**given), time.monotonic, lambda: None), Status()
        watch.follow_round(0)
        pipes = {"env": {**os.environ, **watch.env, **env}, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        ranks = [
            await asyncio.create_subprocess_exec(sys.executable, "-c", RANK, *args, **pipes)
            for args in (("0", "completed started"), ("1", "completed", *behind))
        ]
        try:
            async with asyncio.timeout(60):
                assert [await rank.stdout.readline() for rank in ranks] == [b"\n"] * 2
                await asyncio.sleep(0.5)
                while not status.snapshot:
                    watch.complete(status, Instruction(round=0, gather=1))
                    await asyncio.sleep(0.01)
                watch.complete(Status(), Instruction(round=0, gather=1, save=1))
                while not watch.is_idle:
                    await asyncio.sleep(0.01)
                if "killed" in behind:  # as when another node's runner is the first to restart
                    ranks[0].stdin.close()
                    await ranks[0].wait()
                    while not (watch.take_last_look() and watch.is_idle):
                        await asyncio.sleep(0.01)
        finally:
            for rank in ranks:
                rank.stdin.close()
        assert [await rank.wait() for rank in ranks] == [0, 0]
        return msgspec.json.decode(msgspec.json.encode(status), type=Status).snapshot

    return lambda *behind, **env: asyncio.run(gather(*behind, **env))


@pytest.mark.parametrize(("behind", "state"), [((), "running"), (("with the GIL",), "unresponsive")])
def test_the_rank_that_nccl_waits_for_is_named_with_its_place_and_is_not_disturbed(two_ranks, tmp_path, behind, state):
    finding = find([two_ranks(*behind)])
    assert (finding.diagnosis.ranks, finding.culprit) == ([1], "a")
    assert "in load_a_batch (<string>:" in finding.diagnosis.reason
    saved, notes = read_folder(tmp_path / "evidence-..%2Fj" / "round-0-before-timeout")
    assert [(each.state, len(each.stack)) for each in saved] == [("running", 82), (state, 82)] and not notes


@pytest.mark.parametrize("how", ["shutdown", "thread left"])
def test_a_rank_whose_script_has_ended_is_no_culprit_though_its_process_stays(two_ranks, how):
    finding = find([two_ranks(how)])
    assert (finding.diagnosis.ranks, finding.culprit) == ([1], None)


def test_a_rank_has_the_number_of_its_latest_process_group(two_ranks):
    assert find([two_ranks("again")]).diagnosis.ranks == [1]


def test_the_ranks_of_two_jobs_on_one_node_are_not_mixed(two_ranks):
    assert len(two_ranks("another job").ranks) == 1


def test_the_evidence_shows_the_hang_though_its_victims_have_died_since(two_ranks, tmp_path):
    two_ranks("killed")
    found = diagnose(read_folder(tmp_path / "evidence-..%2Fj" / "round-0")[0])
    assert (found.verdict, found.ranks) == ("stuck", [1])


@pytest.mark.parametrize("is_writable", [True, False])
def test_evidence_is_private_and_bounded_over_many_restarts(tmp_path, monkeypatch, is_writable):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    if not is_writable:
        (tmp_path / "evidence-j").touch()
    members, folder = {"0": tuple(range(8000))}, EvidenceFolder("j", 0)
    evidence = [RankEvidence(rank, RecorderDump(), members) for rank in range(8)]
    (top,) = {folder.save(evidence, None, number, early)[0].parent for number in range(15) for early in (True, False)}
    assert top.stat().st_mode & 0o777 == 0o700 and (top.parent == tmp_path) == is_writable
    assert {int(each.name.split("-")[1]) for each in top.iterdir()} == {0, *range(5, 15)}
    assert [each.members for each in read_folder(top / "round-14")[0]] == [members] + [{}] * 7


def test_ras_is_asked_where_the_job_s_environment_says(two_ranks):
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            with server.accept()[0] as client:
                client.recv(100)
                client.sendall(b"OK\nOK\n" + json.dumps({"communicators": [{"size": 2}]}).encode())

        threading.Thread(target=answer, daemon=True).start()
        snapshot = two_ranks(NCCL_RAS_ADDR=f"127.0.0.1:{server.getsockname()[1]}")
    assert [each.size for each in snapshot.ras.communicators] == [2]


def test_with_no_such_address_only_a_port_of_the_job_s_own_ranks_counts():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert own_ras_address({os.getpid(): None}, port) == f"localhost:{port}"
        assert own_ras_address({os.getppid(): None}, port) is None
    assert own_ras_address({os.getpid(): None}, port) is None


@pytest.mark.parametrize("has_own", [True, False])
def test_the_hook_hides_no_other_sitecustomize_and_leaves_a_plain_process_alone(tmp_path, has_own):
    if has_own:
        (tmp_path / "sitecustomize.py").write_text("print('own')")
    script = "import sys; print(any('/hook' in each for each in sys.path), {'socket', 'json'} & set(sys.modules))"
    env = {"PYTHONPATH": f"{HOOK_FOLDER}:{tmp_path}", "FAULTLEDGER_WATCH": "nobody"}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("own\n" * has_own + "False set()\n", "")


def test_a_long_queue_is_cut_to_what_the_diagnosis_needs():
    operations = [Operation("nccl", "0", number, "all_reduce", number <= 16) for number in range(1, 2001)]
    short = readings.condensed(RankEvidence(0, RecorderDump(operations)))
    assert [each.number for each in short.dump.operations] == [*range(13, 21), 2000]


def test_a_deep_stack_is_cut_to_what_the_diagnosis_needs():
    files = ["/lib/python3/a.py"] * 50 + ["/site-packages/distributed_c10d.py"] + ["train.py"] * 50
    stack = tuple(StackFrame(file, line, "f") for line, file in enumerate(files))
    assert [each.line for each in readings.condensed(RankEvidence(0, stack=stack)).stack] == [0, 1, 2, 50, 51, 100]


@pytest.mark.parametrize("members", [(3,), tuple(range(16384)), (1, 9, 17), (0, 1, 5), (4, 2, 0)])
def test_a_group_s_members_cross_the_link_whole_and_short(members):
    sent = msgspec.json.encode(GroupSpan.of("0", members))
    assert msgspec.json.decode(sent, type=GroupSpan).members == members and len(sent) < 30


def times(*entries, size=4, parameters=10):
    """Of steps that begin each second. An entry is its time in seconds, and its group's name."""
    recorded = [
        SampledEntry(int(at * 1e9), "nccl:op", (group, "default_pg" * (group == "0")), is_p2p=group == "p2p")
        for at, group in entries
    ]
    sample = RankSample([(step, step * 10**9) for step in (1, 2, 3, 4)], parameters, [SampledRecorder(recorded)])
    return readings.step_times(sample, 0, 0, size, has_transfers=False)


def test_own_time_runs_to_each_of_a_step_s_first_collectives_where_the_recorder_holds_them_all():
    found = times((1.5, "0"), (2.1, "0"), (2.5, "0"), (2.6, "0"), (2.7, "0"), (3.25, "0"))
    assert [(each.step, each.arrivals) for each in found] == [(2, [0.1, 0.5, 0.6]), (3, [0.25])]
    assert [each.step for each in times((0.5, "0"), (1.5, "0"), (2.5, "0"), (3.5, "0"), size=8000)] == [2]


def test_the_stages_of_a_pipeline_are_not_compared():
    def work(group, **more):
        return [each.work for each in times((0.5, "p2p"), (1.2, "p2p"), (1.5, group), **more)]

    assert work("1") == work("1") != work("2")
    assert work("1") != work("1", parameters=11)
    assert work("0") == []
