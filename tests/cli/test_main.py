import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from tests.support import run_cli


def test_version():
    installed = Path(sys.executable).with_name("faultledger")
    assert subprocess.check_output([installed, "--version"], text=True) == f"faultledger {version('faultledger')}\n"


def test_replay_says_what_until_left_out():
    log = "".join(f'{{"node": "a", "code": "E1", "time": {time}}}\n' for time in (10, 20, 30))
    assert "1 taken, 2 after --until" in run_cli("replay", "-", "--until", "15", input=log).stdout
