import asyncio
import os
import signal
import time

import psutil
import pytest

from faultledger.api.contract.problems import Problem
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
