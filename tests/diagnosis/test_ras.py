"""Against a stand-in that follows NCCL's manual (ras.rst) and its src/ras/client_support.cc."""

import json
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from faultledger.node.diagnosis import command
from faultledger.node.diagnosis.folder import save_evidence
from faultledger.node.diagnosis.hangs import diagnose
from faultledger.node.diagnosis.ras import ask_ras, parse_ras
from tests.diagnosis.synthetic import dump, entry, rank


def status(counts, first_pid=100, order=range(4)):
    """A count of None is a process that does not answer."""
    ranks, missing = [], []
    for place, number in enumerate(order):
        who = {"rank": place, "host": "192.0.2.1", "pid": first_pid + number, "cuda_dev": number, "nvml_dev": number}
        if counts[number] is None:
            missing.append(who | {"status": {"unresponsive": True, "considered_dead": False}})
        else:
            state = {"init_state": 0, "async_error": 0, "finalize_called": False, "abort_flag": False}
            ranks.append(who | {"status": state, "collective_counts": {"Broadcast": 0, "AllReduce": counts[number]}})
    communicator = {"hash": "0xae94423cfbb2ef4a", "size": len(order), "ranks": ranks, "missing_ranks": missing}
    return json.dumps({"nccl_version": "2.29.1", "communicators": [communicator]}, indent=2).encode()


@contextmanager
def serving(answer, *, knows_json=True, trickles=False):
    def serve():
        connection, _ = listener.accept()
        with suppress(OSError), connection, connection.makefile("rb") as lines:
            as_json = False
            for line in map(bytes.lower, lines):
                if line == b"status\n":
                    while trickles:
                        connection.sendall(b" ")
                        time.sleep(0.02)
                    connection.sendall(answer if as_json else b"NCCL version 2.27.3 compiled with CUDA 12.9\n")
                    return
                is_known = line.startswith(b"timeout ") or (knows_json and line == b"set format json\n")
                as_json = as_json or (is_known and line.startswith(b"set"))
                connection.sendall(b"OK\n" if is_known else b"ERROR: Unknown command " + line)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        thread.join()


def job(idle=None):
    entries = [[entry(0, 1, done=True), entry(0, 2)][: 1 if each == idle else 2] for each in range(4)]
    return [rank(each, dump(own, {0: range(4)}), pid=100 + each, node=f"n{each}") for each, own in enumerate(entries)]


def test_the_answer_is_read_with_or_without_the_comma_that_one_version_leaves_out():
    whole = status([2, 2, None, 2])
    lacking = whole.replace(b'"nvml_dev": 2,', b'"nvml_dev": 2')
    assert lacking != whole
    for answer in (whole, lacking):
        with serving(answer) as address:
            (communicator,) = ask_ras(address, 60).communicators
        assert [(each.pid, each.status.unresponsive) for each in communicator.missing_ranks] == [(102, True)]


def test_no_usable_answer_is_none():
    with serving(b"", knows_json=False) as address:
        assert ask_ras(address, 60) is None
    with serving(status([2] * 4)[:200]) as address:
        assert ask_ras(address, 60) is None
    with serving(b"", trickles=True) as address:
        assert ask_ras(address, 0.2) is None
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert ask_ras(f"127.0.0.1:{closed.getsockname()[1]}") is None


@pytest.mark.parametrize(
    ("idle", "answer", "verdict", "ranks", "says"),
    [
        (2, status([2, 2, 1, 2]), "stuck", [2], "agrees"),
        (2, status([2, 2, 2, 2]), "stuck", [2], "does not show rank 2 behind"),
        (2, status([2, 2, None, 2]), "stuck", [2], "cannot reach rank 2"),
        (2, status([2, None, 1, 2]), "unknown", [], "point to rank 2, but NCCL's RAS cannot reach rank 1"),
        (2, status([2, None, 1, 2], first_pid=500), "stuck", [2], "other processes"),
        (None, status([2, 2, 2, None]), "stuck", [3], "cannot reach rank 3"),
        (None, status([2, 2, 2, None], order=[3, 1]), "stuck", [3], "cannot reach rank 3"),
        (None, status([2, None, None, None]), "unknown", [], "cannot reach ranks 1-3"),
    ],
    ids=["behind", "level", "lost", "another lost", "another job", "only RAS knows", "a sub-group", "cut off"],
)
def test_ras_supports_or_contradicts_the_dumps(idle, answer, verdict, ranks, says):
    diagnosis = diagnose(job(idle), parse_ras(answer))
    assert (diagnosis.verdict, diagnosis.ranks, diagnosis.nodes) == (verdict, ranks, [f"n{each}" for each in ranks])
    assert says in " ".join([diagnosis.reason, *diagnosis.notes])


def test_the_command_uses_a_saved_answer(tmp_path, capsys):
    save_evidence(tmp_path, job(), parse_ras(status([2, 2, 2, None])))
    command.diagnose(tmp_path)
    assert capsys.readouterr().out.startswith("stuck: rank 3\n")
