"""The units in deploy/, as systemd reads them."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from faultledger.cli.main import build_app
from tests.support import ROOT, need_program

pytestmark = pytest.mark.slow

UNITS = sorted((ROOT / "deploy/systemd").glob("*.service"))


def complaints(folder, units):
    """systemd wants each program to exist, and exits with 0 after a warning."""
    for name, text in units.items():
        (folder / name).write_text(re.sub(r"/opt/faultledger[a-z-]*/bin", str(Path(sys.executable).parent), text))
    words = [need_program("systemd-analyze"), "verify", "--man=no", *(folder / name for name in units)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    ours = [line for line in (done.stdout + done.stderr).splitlines() if "faultledger" in line]
    return ours or done.returncode


def test_systemd_finds_nothing_wrong_with_the_units(tmp_path):
    assert not complaints(tmp_path, {unit.name: unit.read_text() for unit in UNITS})
    assert complaints(tmp_path, {UNITS[0].name: UNITS[0].read_text().replace("Restart=", "Restrat=")})


def commands():
    started = (re.search(r"^ExecStart=(.*)", unit.read_text(), re.MULTILINE)[1] for unit in UNITS)
    yield from ([word for word in shlex.split(line) if not word.startswith("$")] for line in started)


@pytest.mark.parametrize("words", list(commands()), ids=lambda words: " ".join(words[1:3]))
def test_each_runs_a_command_with_flags_that_it_has_and_none_repairs(words):
    require_known_flags(words)
    assert not any("reboot" in word or "reset" in word for word in words)


def require_known_flags(words):
    command, rest = typer.main.get_command(build_app(words[1])), words[1:]
    while hasattr(command, "commands"):
        command, rest = command.commands[rest[0]], rest[1:]
    flags = {word.partition("=")[0] for word in rest if word.startswith("--")}
    assert flags <= {flag for option in command.params for flag in option.opts}
