"""A command that folds in other processes ends, and says no more than it should, when they are stopped."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, sys, time
from faultledger.audit import verify
from faultledger.errors import UserError
from faultledger.model.entries import Checkpoint

def stop():
    if sys.argv[1] == "ctrl-c":  # the command may well get the signal first
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(0.2)
    signal.raise_signal(signal.SIGKILL)

def interrupt(*_):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # each process sends it
    raise KeyboardInterrupt

if __name__ == "__main__":
    signal.signal(signal.SIGINT, interrupt)
    verify.processes.count = lambda: 2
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
    ended = subprocess.run([sys.executable, script, how], capture_output=True, text=True, timeout=120, check=False)
    assert said in ended.stdout and "Traceback" not in ended.stderr
