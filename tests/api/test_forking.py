import asyncio
import errno
import os
import signal
import time

import psutil
import pytest

from faultledger.api.contract.problems import Problem
from faultledger.api.reads import forking
from faultledger.api.reads.dry_runs import DryRuns
from faultledger.api.reads.forking import in_fork
from faultledger.errors import UserError


def test_a_fork_answers_at_any_length_and_changes_nothing_here():
    numbers = list(range(500_000))
    assert asyncio.run(in_fork(lambda: numbers.append(-1) or numbers)) == [*range(500_000), -1]
    assert len(numbers) == 500_000


def refuse():
    raise UserError("no such order")


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (refuse, UserError, "no such order"),
        (lambda: 1 / 0, RuntimeError, "ZeroDivisionError"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), Problem, "was killed"),
    ],
)
def test_a_fork_that_fails_says_why(function, error, words):
    with pytest.raises(error, match=words):
        asyncio.run(in_fork(function, expected=(UserError,)))


def test_a_fork_ends_when_its_caller_leaves():
    before = set(psutil.Process().children())
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(in_fork(lambda: time.sleep(600)), 0.1))
    assert set(psutil.Process().children()) <= before


def test_a_fork_that_cannot_answer_or_end_itself_is_killed(monkeypatch):
    monkeypatch.setattr(forking, "LONGEST_SECONDS", 1)
    before = set(psutil.Process().children())
    with pytest.raises(Problem, match="took over 1 s"):
        asyncio.run(in_fork(lambda: os.kill(os.getpid(), signal.SIGSTOP)))
    assert set(psutil.Process().children()) <= before


def test_a_machine_that_cannot_fork_says_so(monkeypatch):
    def fork():
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    monkeypatch.setattr(os, "fork", fork)
    with pytest.raises(Problem, match=r"Cannot allocate memory.*posted to /entries"):
        asyncio.run(in_fork(list))


def test_an_operator_does_not_wait_for_all_of_a_readers_previews():
    async def served():
        runs, order = DryRuns(None, None), []

        async def ask(token):
            async with runs.turn("default", token):
                await asyncio.sleep(0)
                order.append(token)

        await asyncio.gather(*map(ask, ["reader"] * 20 + ["operator"]))
        return order

    assert asyncio.run(served()).index("operator") == 1
