"""What a command's error output says of its failure."""

import pytest

from faultledger.formats.fields.slurm_owner import owner_from
from faultledger.node.runner.errors import ErrorReader, Failure

GLOO = "RuntimeError: [../gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4410"
NCCL = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, remote process exited or network error"
SUMMARY = "Traceback (most recent call last):\ntorch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"


def failed(code, local_rank):
    return (
        f"E0102 api.py:1002] failed (exitcode: {code}) local_rank: {local_rank} (pid: 9) of binary: python\n{SUMMARY}"
    )


def read(text, piece=7):
    reader, data = ErrorReader(), text.encode()
    for start in range(0, len(data), piece):
        reader.feed(data[start : start + piece], now=0)
    return reader.failure()


@pytest.mark.parametrize("error", [GLOO, NCCL])
def test_a_rank_that_lost_its_peer_is_no_culprit(error):
    expected = Failure(error=error, lost_a_peer=True, rank=8, local_rank=0, worker_code=1)
    assert read(f"[rank8]: {error}\n{failed(1, 0)}") == expected


def test_an_error_of_its_own_counts_before_a_neighbour_s_lost_peer():
    found = read(f"[rank8]: {GLOO}\n[rank9]: torch.OutOfMemoryError: CUDA out of memory\n{failed(1, 1)}")
    assert (found.error, found.rank, found.lost_a_peer) == ("torch.OutOfMemoryError: CUDA out of memory", 9, False)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("[rank5]:", "[rank5]: "),
        ("", "[rank5]: "),
        ("[rank5]:", ""),
        ("[default1]:", "[default1]:"),
        ("[default1]:[rank5]:", "[default1]:[rank5]: "),
    ],
)
def test_an_error_that_follows_the_loss_of_a_peer_is_not_the_cause(first, then):
    timeout = "[E ProcessGroupNCCL.cpp:563] [Rank 5] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=41)"
    found = read(f"{first}{timeout}\n{then}torch.OutOfMemoryError: Tried to allocate more than 1EB memory.\n")
    assert found == Failure(error=timeout, lost_a_peer=True, rank=5)


def test_an_error_that_comes_before_the_loss_of_a_peer_is_the_cause():
    assert read(f"[rank5]: KeyError: 3\n[rank5]: {GLOO}\n") == Failure(error="KeyError: 3", rank=5)


@pytest.mark.parametrize("role", ["default", "trainer", "rank"])
def test_the_prefix_of_torchrun_s_tee_is_passed_over(role):
    assert read(f"[{role}0]:[rank8]: {GLOO}\n") == Failure(error=GLOO, lost_a_peer=True, rank=8)
    found = read(f"[{role}0]:[rank8]: {GLOO}\n[{role}1]:[rank9]: KeyError: 3\n")
    assert found == Failure(error="KeyError: 3", rank=9)


@pytest.mark.parametrize(
    "ending", ["Socket Timeout", "Broken pipe", "wait timeout after 300000ms", "failed to recv, got 0 bytes"]
)
def test_a_rank_that_waits_in_vain_for_rank_0_is_no_culprit(ending):
    text = (
        "[3] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '0'"
    )
    assert read(
        f"[rank3]: torch.distributed.DistBackendError: {text}, but store->get('0') got error: {ending}\n"
    ).lost_a_peer


def test_a_worker_that_was_killed_is_the_culprit_though_its_neighbours_complain():
    assert read(f"[rank8]: {GLOO}\n{failed(-9, 3)}") == Failure(local_rank=3, worker_code=-9)


def test_torchrun_s_summary_is_whole_only_with_its_last_border():
    reader = ErrorReader()
    reader.feed(f"{failed(1, 0)}======\ntrain.py FAILED\nRoot Cause (first observed failure):\n".encode(), now=0)
    assert not reader.has_summary
    reader.feed(b"  rank      : 0 (local_rank: 0)\n======\n", now=0)
    assert reader.has_summary


def test_another_program_s_last_line_is_its_error_and_stays_text():
    reader = ErrorReader()
    reader.feed(b"loading\nno such \xff\0file\n\n" + b"x" * 10**6, now=0)
    assert reader.failure() == Failure(error="no such \ufffdfile")


def test_an_error_that_the_program_outlived_is_forgotten():
    reader = ErrorReader()
    reader.feed(b"OSError: the upload failed, trying again\n", now=1)
    reader.feed(f"{GLOO}\n".encode(), now=1000)
    assert reader.failure().lost_a_peer


def test_any_name_of_a_job_can_be_logged():
    owner = owner_from(
        {"SLURM_JOB_NAME": "a\n\udcff" + "é" * 999, "SLURM_JOB_ACCOUNT": "(null)", "SLURM_JOB_USER": "ann"}
    )
    assert owner.keys() == {"name", "user"} and owner["name"].startswith("a  éé") and len(owner["name"].encode()) <= 256
