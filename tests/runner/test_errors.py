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


def test_an_exception_that_was_caught_is_not_the_cause():
    caught = "Traceback (most recent call last):\nOSError: the upload failed\nstep 8\n"
    assert read(f"{caught}[rank8]: {GLOO}\n{failed(1, 0)}").lost_a_peer
    assert read(f"{caught}{GLOO}\n").lost_a_peer
    assert read(f"{caught}[rank8]: KeyError: 3\n").error == "KeyError: 3"
    assert read(f"{caught}KeyError: 3\n").error == "KeyError: 3"
    assert read(f"{caught}{failed(-9, 2)}") == Failure(local_rank=2, worker_code=-9)


def test_a_chain_of_exceptions_has_its_first_as_the_cause_unless_it_ends_in_the_loss_of_a_peer():
    chain = "[rank5]: KeyError: 3\n\n[rank5]: During handling of the above exception, another exception occurred:\n"
    assert read(f"{chain}[rank5]: OSError: cannot save\n") == Failure(error="KeyError: 3", rank=5)
    assert read(f"{chain}[rank5]: {GLOO}\n") == Failure(error=GLOO, lost_a_peer=True, rank=5)


@pytest.mark.parametrize(("first", "error"), [(9, "KeyError: 3"), (8, GLOO)])
def test_an_exception_that_a_rank_prints_itself_counts_if_that_rank_ended_first(first, error):
    summary = f"Root Cause (first observed failure):\n[0]:\n  rank      : {first} (local_rank: {first - 8})\n=====\n"
    assert read(f"KeyError: 3\n[rank8]: {GLOO}\n{failed(1, first - 8)}{summary}").error == error


def test_stdout_counts_only_where_stderr_tells_less():
    reader = ErrorReader()
    reader.feed(b"ValueError: a sample that the model wrote\n", now=0, stream=1)
    reader.feed(b"KeyError: 3\n", now=0)
    assert reader.failure().error == "KeyError: 3" and not reader.ends_in_failure(now=3)
    reader.feed(f"[rank8]: {GLOO}\n".encode(), now=0, stream=1)
    assert reader.failure().lost_a_peer


def test_a_line_that_only_looks_like_an_exception_is_no_death():
    reader = ErrorReader()
    reader.feed(b"[rank0]: ValidationError: 0.05\n", now=1, stream=1)
    assert not reader.ends_in_failure(now=2)
    reader.feed(b"[rank0]: KeyError: 3\n", now=3, stream=3)
    assert reader.ends_in_failure(now=4)


@pytest.mark.parametrize("death", [failed(1, 0), "[rank0]: Traceback (most recent call last):\n[rank0]: KeyError: 3\n"])
@pytest.mark.parametrize("stream", [1, 2])
def test_a_failure_is_the_end_unless_the_wrapper_goes_on(death, stream):
    reader = ErrorReader()
    reader.feed(b"step\n" * 100, now=0, stream=1)
    reader.feed(death.encode(), now=1, stream=stream)
    reader.feed(b"done\n", now=2, stream=1)
    assert reader.ends_in_failure(now=3) and not reader.ends_in_failure(now=1000)
    reader.feed(b"step\n" * 100, now=3, stream=1)
    assert not reader.ends_in_failure(now=3)


def test_any_name_of_a_job_can_be_logged():
    owner = owner_from(
        {"SLURM_JOB_NAME": "a\n\udcff" + "é" * 999, "SLURM_JOB_ACCOUNT": "(null)", "SLURM_JOB_USER": "ann"}
    )
    assert owner.keys() == {"name", "user"} and owner["name"].startswith("a  éé") and len(owner["name"].encode()) <= 256
