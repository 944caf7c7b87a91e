"""A command that folds in other processes ends, and says no more than it should, when they are stopped."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, sys
from functools import partial
from faultledger.audit import verify
from faultledger.errors import UserError
from faultledger.model.entries import Checkpoint

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    verify.processes.count = lambda: 2
    stop = partial(os.killpg, 0, signal.SIGINT) if sys.argv[1] == "ctrl-c" else partial(signal.raise_signal, 9)
    state = Checkpoint(rows=(("node", "a", "x" * 300_000),))  # more than a pipe holds
    stretches = [verify._Stretch(n * 50_000, (n + 1) * 50_000, state, None) for n in range(40)]
    try:
        list(verify._prove_all(None, stretches, print, stop))
    except (KeyboardInterrupt, UserError) as error:
        print(repr(error))
"""


@pytest.mark.parametrize(("how", "said"), [("ctrl-c", "KeyboardInterrupt"), ("killed", "processes was killed")])
def test_verify_ends_with_no_traceback_of_its_own(how, said, tmp_path):
    (script := tmp_path / "stop.py").write_text(SCRIPT)
    ended = subprocess.run(
        [sys.executable, script, how], capture_output=True, text=True, timeout=120, start_new_session=True, check=False
    )
    assert said in ended.stdout and "InvalidStateError" not in ended.stderr
