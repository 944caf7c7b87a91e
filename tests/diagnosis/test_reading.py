"""Files and folders, through the command."""

import gzip
import json
import os
import pickle
import random
import re
import shutil
import subprocess
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest

from faultledger.errors import UserError
from faultledger.node.diagnosis import command
from faultledger.node.diagnosis.dumps import parse_dump
from faultledger.node.diagnosis.evidence import StackFrame
from faultledger.node.diagnosis.folder import read_folder, save_evidence
from tests.diagnosis.synthetic import as_json, dump, entry, pickled, rank
from tests.support import clean_environment
from tests.support.programs import torchrun_command


@pytest.fixture
def run(capsys):
    def run(folder):
        command.diagnose(folder, as_json=True)
        return json.loads(capsys.readouterr().out)

    return run


def hang(culprit, size=4, at=0, number=7):
    waits = [entry(0, number - 1, done=True, at=at), entry(0, number, at=at)]
    return [dump(waits[: 1 if each == culprit else 2], {0: range(size)}) for each in range(size)]


def write(folder, name, dumps, encode=pickled):
    for number, each in enumerate(dumps):
        if each:
            path = folder / name.format(number, host=number // 2)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode(each))


@pytest.fixture(params=["gpu_error_1st", "lock_gil_1st"])
def real(request, shared):
    folder = shared / "data/flight-recorder" / request.param
    return folder, json.loads(re.search(r"\[.*\]", (folder / "fault_injection.log").read_text())[0])


def test_real_nccl_dumps_name_the_injected_ranks(real, run):
    answer = run(real[0])
    assert (answer["verdict"], answer["ranks"], answer["notes"]) == ("stuck", real[1], [])
    assert sorted(rank for wait in answer["waiting"] for rank in wait["ranks"]) == sorted({*range(16)} - {*real[1]})


def test_no_lost_dump_makes_a_healthy_rank_a_culprit(real, run, tmp_path):
    folder, injected = real
    for lost in [*([each] for each in range(16)), injected]:
        copy = tmp_path / str(lost)
        copy.mkdir()
        for each in {*range(16)} - {*lost}:
            shutil.copyfile(folder / f"_dump_{each}", copy / f"_dump_{each}")
        answer = run(copy)
        assert answer["ranks"] == ([each for each in injected if each not in lost] or injected), lost
        assert answer["missing"] == lost


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("nccl_trace_rank_{}", pickled),
        ("rank{:04}.pkl", pickle.dumps),
        ("{}.json", as_json),
        ("trace.{}", lambda each: b"\xef\xbb\xbf" + as_json(each)),
        ("trace_{}.json", lambda each: as_json(each).decode().encode("utf-16")),
        ("trace_{}.json.gz", lambda each: gzip.compress(as_json(each))),
        ("comm_traces/node{host}/rank_{}", pickled),
        ("node{host}-rank{}", pickled),
        ("job_8812345{}", pickled),
    ],
)
def test_names_and_forms(tmp_path, run, name, encode):
    write(tmp_path, name, hang(11, size=12), encode)
    answer = run(tmp_path)
    assert (answer["ranks"], answer["notes"]) == ([11], [])


def test_long_lists_of_members_that_begin_alike_are_told_apart():
    lists = [(*range(2000), last) for last in (3000, 3001, 3001, 30_000)]
    for encode in (pickled, pickle.dumps):
        assert [parse_dump(encode(dump([], {0: each}))).members["0"] for each in lists] == lists


def test_old_formats(tmp_path, run):
    def old(seq_id, state):
        return {"seq_id": seq_id, "pg_id": 0, "state": state, "input_sizes": [[3]], "frames": frames}

    frames = [{"name": "main", "filename": "train.py", "line": 4}]
    lists = [[old(1, "completed"), old(2, "started")]] * 2 + [[old(1, "completed")]]
    write(tmp_path / "bare", "rank_{}", lists)
    write(tmp_path / "first", "rank_{}", [{"version": "1.0", "entries": each} for each in lists])
    for answer in (run(tmp_path / "bare"), run(tmp_path / "first")):
        assert answer["ranks"] == [2]
        assert answer["stacks"] == [{"ranks": [0, 1], "frames": [{"file": "train.py", "line": 4, "function": "main"}]}]


def test_stray_and_damaged_files_are_named_and_change_nothing(tmp_path, run):
    write(tmp_path, "rank_{}", hang(2))
    (tmp_path / "rank_0").write_bytes((tmp_path / "rank_0").read_bytes()[:300])
    strays = {
        "core.123": b"\x7fELF",
        "empty_1": b"",
        "step_2.json": b'{"loss": 1}',
        "slurm-1.out": b"",
        "._rank_1": b"",
    }
    for name, content in strays.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / os.fsdecode(b"\xff_1")).touch()
    os.mkfifo(tmp_path / "pipe_3")
    answer = run(tmp_path)
    assert (answer["ranks"], answer["missing"]) == ([2], [0])
    assert answer["notes"][1:] == [
        "core.123 was left out: it is no pickle and no JSON.",
        "empty_1 was left out: it is empty.",
        "rank_0 was left out: it is cut short.",
        "step_2.json was left out: it is not a flight recorder's dump.",
        "\udcff_1 was left out: it is empty.",
    ]


@pytest.mark.parametrize(("earlier", "later"), [("b/r{}", "a/r{}"), ("try1_{}", "try2_{}"), ("r{}", "r{}")])
def test_of_two_attempts_only_the_later_counts(tmp_path, run, earlier, later):
    write(tmp_path, earlier, hang(1, number=900))
    write(tmp_path, later, [*hang(3, at=2000)[:3], None])
    answer = run(tmp_path)
    assert (answer["ranks"], answer["missing"]) == ([3], [3])
    assert "was left out" in answer["notes"][0]


@pytest.mark.parametrize("ahead", [0, 2])
def test_a_node_whose_clock_is_ahead_is_not_a_later_attempt(tmp_path, run, ahead):
    dumps = hang(2)
    dumps[ahead] = hang(2, at=7200)[ahead]
    write(tmp_path, "r{}", dumps)
    answer = run(tmp_path)
    assert (answer["ranks"], answer["notes"]) == ([2], [])


def test_a_ranks_two_recorders_are_joined(tmp_path, run):
    write(tmp_path, "nccl_{}", [*hang(2)[:3], hang(3)[3]])
    gloo = [entry(0, 1, backend="gloo", done=True), entry(0, 2, "barrier", backend="gloo")]
    write(tmp_path, "gloo_{}", [dump(gloo[:1])] * 3 + [dump(gloo)])
    assert run(tmp_path)["ranks"] == [2]


def test_saved_evidence_comes_back_whole_and_goes_before_the_dumps_beside_it(tmp_path):
    evidence = [
        rank(0, hang(1)[0], stack=(StackFrame("a.py", 1, "f"),), members={"1": (0, 1)}, node="n0", pid=5),
        rank(1, state="stopped", blocked_on=()),
    ]
    save_evidence(tmp_path, evidence)
    write(tmp_path, "raw_{}", hang(0, at=1))
    assert read_folder(tmp_path) == (evidence, [])


def test_a_folder_with_no_dumps_is_unknown_and_no_folder_is_an_error(tmp_path, run):
    assert run(tmp_path)["verdict"] == "unknown"
    with pytest.raises(UserError, match="is not a folder"):
        run(tmp_path / "absent")


def test_text_from_a_dump_cannot_steer_the_terminal(tmp_path, capsys):
    write(tmp_path, "r{}", [dump([entry(0, 1, "\x1b[2J")], {0: [0, 1]})])
    command.diagnose(tmp_path)
    shown = capsys.readouterr().out
    assert shown.startswith("stuck: rank 1\n")
    assert "rank 0 for rank 1, in \\x1b[2J 1 of group 0 (default_pg)" in shown


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_runs_nothing(tmp_path, protocol):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(ValueError, match=r"more than plain data|no pickle"):
        parse_dump(pickle.dumps({"entries": [Touches()]}, protocol))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x02]r\xff\xff\xff\x3f.",
        b"\x80\x04\x8e" + (2**36).to_bytes(8, "little") + b".",
        b"\x80\x02X\xff\xff\xff\x7f.",
        b"\x80\x02}Nq\x00" + b"h\x00\x86q\x00" * 200 + b"Ns.",
        b"\x80\x02}N" + b"\x85" * 50_000 + b"Ns.",
        b"\x80\x02(" + b"]" * 2**23 + b".",
        b"[" * 100_000,
        pickled({"entries": [entry(0, 1, input_sizes=[[[1] * 3000] * 3000] * 3000)] * 3000}),
        pickled(dump([], {0: [0, 10**12]})),
        pickled(dump([], dict.fromkeys(range(1000), str(list(range(50_000)))))),
        b"\x80\x04\x95" + (2**36).to_bytes(8, "little") + b"].",
    ],
    ids=[
        "memo",
        "bytes",
        "text",
        "doubling key",
        "deep key",
        "many lists",
        "deep JSON",
        "shared lists",
        "huge rank",
        "shared members",
        "frame",
    ],
)
def test_a_small_file_cannot_take_much_memory(data):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"^it |^a group"):
            parse_dump(data)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encode", [pickled, pickle.dumps, as_json])
def test_a_damaged_dump_raises_nothing_but_value_error(encode):
    content = dump([entry(0, 1, frames=[{"name": "f", "filename": "a.py", "line": 1}])], {0: [0, 1]}, {0: (1, 0)})
    whole, chance = encode(content), random.Random(1)
    for cut in range(len(whole)):
        with pytest.raises(ValueError, match=r"^it is"):
            parse_dump(whole[:cut])
    for _ in range(3000):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        with suppress(ValueError):
            parse_dump(bytes(damaged))


GLOO_JOB = """
import json, os, sys, time, torch, torch.distributed as dist
recorder, folder = torch._C._distributed_c10d, sys.argv[1]
dist.init_process_group("gloo")
me, groups = dist.get_rank(), [dist.new_group([0, 1]), dist.new_group([1, 2])]
for group in groups[max(me - 1, 0) : me + 1]:
    dist.all_reduce(torch.ones(4), group=group)
dist.barrier()
while not all(entry["retired"] for entry in json.loads(recorder._dump_fr_trace_json())["entries"]):
    time.sleep(0.01)  # gloo records the end a moment after the call returns
if me < 2:  # 0 waits for 1, and 1 for 2
    work = dist.all_reduce(torch.ones(4), group=groups[me], async_op=True)
for form, content in ("json", recorder._dump_fr_trace_json()), ("pickle", recorder._dump_fr_trace(True, False, False)):
    with open(f"{folder}/{form}/rank_{me}", "wb") as file:
        file.write(content)
dist.barrier()
os._exit(0)
"""


@pytest.mark.slow
def test_the_dumps_of_a_real_gloo_job(tmp_path, run):
    (tmp_path / "job.py").write_text(GLOO_JOB)
    for form in ("json", "pickle"):
        (tmp_path / form).mkdir()
    words = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--nproc-per-node=3"]
    environment = clean_environment() | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run([torchrun_command(), *words, tmp_path / "job.py", tmp_path], env=environment, check=True)
    for form in ("json", "pickle"):
        answer = run(tmp_path / form)
        assert answer["ranks"] == [2]
        assert [(wait["ranks"], wait["waits_for"]) for wait in answer["waiting"]] == [([1], [2]), ([0], [1])]
