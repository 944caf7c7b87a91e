"""The tasks themselves, with stand-ins that print the real tools' logs."""

import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from faultledger.errors import UserError
from faultledger.model.view_types import TaskView
from faultledger.node.machine.host import Host
from faultledger.node.machine.programs import MAX_OUTPUT_BYTES, Finished, Programs
from faultledger.node.settings import load_settings
from faultledger.node.tasks import meeting, process, tools
from faultledger.node.tasks.folder import TaskAssignment, TaskFolder
from tests.node.machines import Machine
from tests.support.programs import torchrun_command

PAIR = ["127.0.0.2", "127.0.0.3"]
# As the real one: the server waits for its client, and a client that finds no server gives up.
PERFTEST = """\
import socket, sys
value = lambda flag: sys.argv[sys.argv.index(flag) + 1]
if sys.argv[-1].startswith("127."):
    try:
        socket.create_connection((sys.argv[-1], int(value("-p")))).close()
    except OSError:
        sys.exit(f"Couldn't connect to {sys.argv[-1]}:{value('-p')}")
else:
    socket.create_server(("127.0.0.2", int(value("-p")))).accept()
text = open(f"{sys.argv[1]}/{value('-d')}.log").read()
print(text)
sys.exit("#bytes" in text and "8388608" not in text)
"""
FLIPS_A_BIT = """\
import itertools, runpy, sys, torch
calls, matmul = itertools.count(), torch.matmul
def faulty(left, right):
    product = matmul(left, right)
    if next(calls) in (2, 8):
        product.view(torch.int32)[3, 5] ^= 1
    return product
torch.matmul = faulty
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def log(shared):
    return lambda name: (shared / f"data/benchmark-logs/{name}.log").read_text()


def assignment(machine, task, settings="", nodes=("n1",), rank=0, decision=7):
    """As the task's process reads it."""
    if "python =" not in settings:
        settings = f'python = "{sys.executable}"\n{settings}'  # it has no PyTorch
    machine.write(".", {"agent.toml": settings})
    since = datetime(2027, 1, 1, tzinfo=UTC)
    view = TaskView(
        decision=decision, campaign="c", task=task, nodes=list(nodes), is_rollout=False, since=since, shadow=False
    )
    folder = TaskFolder(machine.root / "task")
    folder.prepare(
        TaskAssignment(view, rank, load_settings(machine.root / "agent.toml"), str(machine.root), os.getpid())
    )
    return folder.assignment()


def perform(machine, *args, **options):
    return process.perform(Host(machine.root), assignment(machine, *args, **options), machine.root / "task/values")


def free_range():
    with socket.create_server((PAIR[0], 0)) as probe:
        return f"pair_port = {min(probe.getsockname()[1], 65520)}\n"


def pair(machines, settings=""):
    settings += free_range()
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda rank: perform(machines[rank], "fabric", settings, PAIR, rank), (1, 0)))


def prints(machine, program, text, status=0):
    machine.write(".", {f"{program}.log": text})
    return machine.add_program(
        program, f'echo "$@" > {machine.root}/args; cat {machine.root}/{program}.log; exit {status}'
    )


def own_task(machine, script, **options):
    settings = f'[[command]]\nname = "mine"\nwhen = "task"\nrun = "{machine.add_program("mine", script)}"'
    return perform(machine, "Mine", settings, **options)


def test_a_sites_task_gets_its_partner_and_gives_figures(machine, monkeypatch):
    monkeypatch.setenv("FAULTLEDGER_TOKEN", "secret")
    script = """\
test "$# $FAULTLEDGER_PARTNER $FAULTLEDGER_RANK $FAULTLEDGER_TOKEN" = '0 a;b 1 ' || exit 1
printf 'copy = 51.5\\r\\n\\nodd=nan\\nbig=1e30\\n=3\\nfast\\n' > $FAULTLEDGER_VALUES"""
    answer = own_task(machine, script, nodes=["a;b", "n1"], rank=1)
    assert (answer.ok, answer.values) == (True, {"copy": 51.5})
    assert "odd=nan" in answer.message


@pytest.mark.parametrize(("script", "ok"), [("echo too hot >&2; exit 1", False), ("echo too hot; exit 127", None)])
def test_a_sites_task_fails_or_cannot_run(machine, script, ok):
    answer = own_task(machine, script)
    assert answer.ok is ok and "too hot" in answer.message


def test_a_task_has_hours_by_default_and_is_no_health_check(machine):
    settings = assignment(machine, "up", '[[command]]\nname = "up"\nwhen = "task"\nrun = "true"').settings
    assert (settings.commands[0].timeout, process.task_names(settings)) == (3 * 3600, ["burn-in", "fabric", "up"])


@pytest.mark.parametrize("line", ['pair_host = "gpu-1"', 'nccl_tests = "all_reduce_perf"', "pair_port = 65535"])
def test_wrong_settings_are_named(machine, line):
    with pytest.raises(UserError, match=line.split()[0]):
        assignment(machine, "fabric", line)


def test_a_program_that_ignores_its_grace_is_killed():
    programs = Programs()
    programs.grace = 0.1
    assert programs.run("deaf", ["sh", "-c", "trap '' TERM; sleep 600"], 0.3).status is None
    assert programs.run("deaf", ["true"], 60).status == 0


def test_the_end_of_a_long_output_is_kept():
    done = Programs().run("long", [sys.executable, "-c", "print('first', 'x' * 3_000_000, 'last')"], 60)
    assert (done.output[:5], done.output[-5:], len(done.output)) == ("first", "last\n", MAX_OUTPUT_BYTES)


@pytest.mark.parametrize(
    ("old", "new", "ok", "said"),
    [
        ("", "", True, "passed: gpu-burn (8 GPUs); not tested: dcgm"),
        ("GPU 5: OK", "GPU 5: FAULTY", False, "wrong results on GPU 5"),
        ("errors: 0 - 0", "errors: 0 (DIED!)- 0", False, "died"),
        ("\tGPU", "", None, "could not tell"),
    ],
)
def test_burn_in_by_gpu_burn(machine, log, old, new, ok, said):
    machine.add_program("dcgmi", "exit 127")
    prints(machine.add_nvidia(), "gpu_burn", log("gpu_burn").replace(old, new))
    answer = perform(machine, "burn-in")
    assert answer.ok is ok and said in answer.message and "has no PyTorch" in answer.message
    assert answer.values == ({"gpu_burn_gflops": 16890} if ok else {})


@pytest.mark.parametrize(("status", "ok"), [("Pass", True), ("Fail", False)])
def test_burn_in_prefers_dcgm(machine, status, ok):
    machine.add_nvidia().add_program("gpu_burn", "exit 1")
    prints(machine, "dcgmi", f'{{"tests": [{{"name": "Targeted Power", "results": [{{"status": "{status}"}}]}}]}}')
    answer = perform(machine, "burn-in")
    assert answer.ok is ok and "Targeted Power" in answer.message and "gpu-burn" not in answer.message
    assert (machine.root / "args").read_text() == "diag -r 3 --json\n"


def test_a_burn_in_that_ran_nothing_is_no_pass(machine):
    answer = perform(machine, "burn-in")
    assert answer.ok is None and "no NVIDIA GPU" in answer.message and "has no PyTorch" in answer.message


@pytest.mark.slow
def test_one_flipped_bit_fails_the_known_answers(machine):
    python = torchrun_command().with_name("python")
    assert "passed: known answers (cpu)" in perform(machine, "burn-in", f'python = "{python}"').message
    machine.write(".", {"flips.py": FLIPS_A_BIT})
    faulty = machine.add_program("faulty", f'exec {python} {machine.root}/flips.py "$@"')
    answer = perform(machine, "burn-in", f'python = "{faulty}"')
    assert answer.ok is False and answer.message.count("cpu got 1 of the values") == 2
    answer = perform(machine.add_amd(), "burn-in", f'python = "{python}"')
    assert answer.ok is None and "sees none of the node's accelerators" in answer.message


def validated(text):
    return text.replace("validation: 0", "validation: 1").replace("  N/A", "2e-07")


@pytest.mark.parametrize(("name", "largest"), [("nccl_allreduce", 235.26), ("nccl_alltoall", 226.16)])
def test_nccl_tests_are_judged_at_the_largest_size(log, name, largest):
    finding, rate = tools.read_nccl_tests(Finished(0, log(name)))
    assert "validation was off" in finding.reason and rate == 8 * largest


def test_the_columns_of_newer_nccl_tests():
    row = "  1073741824  268435456  float  sum  -1  8159.5  131.59  230.29  0  8176.5  131.32  229.81  N/A"
    finding, rate = tools.read_nccl_tests(Finished(0, f"{row}\n# Out of bounds values : 0 OK\n"))
    assert (type(finding).__name__, rate) == ("Healthy", 8 * 230.29)


@pytest.mark.parametrize(
    ("change", "status", "ok", "said"),
    [
        (validated, 0, True, "1882 Gb/s; no floor is known"),
        (str, 0, None, "validation was off"),
        (lambda text: validated(text).replace("0 OK", "3 FAILED"), 1, False, "3 wrong values"),
        (lambda text: text[:2000] + "Test NCCL failure", 3, False, "Test NCCL failure"),
        (lambda _: "error while loading shared libraries", 127, None, "shared libraries"),
    ],
)
def test_fabric_within_a_node(machine, log, change, status, ok, said):
    prints(machine.add_nvidia(), "all_reduce_perf", change(log("nccl_allreduce")), status)
    answer = perform(machine, "fabric")
    assert answer.ok is ok and said in answer.message


@pytest.fixture
def two(machine):
    machines = [Machine(machine.root / name) for name in "ab"]
    for each in machines:
        each.add_port(0, rate=200)
        each.add_port(1, rate=200)
        each.add_port(2, roce=True)
        each.add_port(3, cabled=False)
    return machines


@pytest.mark.parametrize(
    ("change", "settings", "ok", "said"),
    [
        (str, "", True, "mlx5_1:1 at 201.8 Gb/s, floor 140"),
        (
            lambda text: text.replace("24056.72", "12000.00"),
            "",
            False,
            "mlx5_1:1 at 100.7 Gb/s, under the floor of 140",
        ),
        (lambda text: text.replace("24056.72", "12000.00"), "fabric_floor = 90\n", True, "floor 90"),
        (lambda text: text.replace("MB/", "Gb/").replace("24056.72", "195.5"), "", True, "195.5 Gb/s"),
        (lambda text: text[: text.index(" 8388608")] + "Completion with error", "", False, "Completion with error"),
        (lambda _: "IB device mlx5_1 not found", "", None, "not found"),
    ],
)
def test_a_pair_by_perftest(machine, two, log, change, settings, ok, said):
    real = log("ib_loopback_8M_size")
    machine.write(".", {"perftest.py": PERFTEST, "mlx5_0.log": real, "mlx5_1.log": change(real)})
    machine.add_program("ib_write_bw", f'exec {sys.executable} -S {machine.root}/perftest.py {machine.root} "$@"')
    for answer in pair(two, settings):
        assert answer.ok is ok and said in answer.message
        assert round(answer.values["mlx5_0:1_gbps"]) == 202


@pytest.mark.parametrize(("floor", "ok"), [("", True), ("fabric_floor = 2000\n", False)])
def test_a_pair_by_nccl_tests(machine, two, log, floor, ok):
    prints(machine, "mpirun", validated(log("nccl_allreduce")))
    answers = pair(two, floor + 'nccl_tests = "mpirun -H {first},{second} all_reduce_perf -g 8"\n')
    assert [(each.ok, each.values) for each in answers] == [(ok, {"nccl_gbps": 8 * 235.26})] * 2
    assert (machine.root / "args").read_text().startswith("-H 127.0.0.2,127.0.0.3 all_reduce_perf -g 8 -b")


def test_a_pair_with_no_tool_is_untested(machine):
    answers = pair([Machine(machine.root / name) for name in "ab"])
    assert [(each.ok, "nothing was tested" in each.message) for each in answers] == [(None, True)] * 2


def test_two_pairs_share_a_range_of_ports(machine):
    settings = free_range()
    sides = [assignment(machine, "fabric", settings, PAIR, rank, decision) for rank in (1, 0) for decision in (1, 2)]

    def talk(side):
        met = meeting.meet(side)
        try:
            return met.exchange(side.task.decision * 10 + side.rank, int)
        finally:
            met.close()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(talk, sides)) == [(10, 11), (20, 21)] * 2


@pytest.mark.parametrize("rank", [0, 1])
def test_a_partner_that_never_comes_is_no_failure(machine, monkeypatch, rank):
    monkeypatch.setattr(meeting, "MEET_SECONDS", 0.1)
    answer = perform(machine, "fabric", free_range(), PAIR, rank)
    assert answer.ok is None and f"did not meet {PAIR[1 - rank]}" in answer.message


def test_an_error_in_a_task_is_its_answer(machine, monkeypatch):
    monkeypatch.setattr(socket, "gethostbyname", lambda _: "no address")
    answer = perform(machine, "fabric", "", PAIR, 0)
    assert answer.ok is None and "could not go on" in answer.message and "no address" in answer.message
