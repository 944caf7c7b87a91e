"""Signals, under the wrappers that researchers write. The launcher here treats its rank as torchrun does."""

import os
import shlex
import signal
import sys

import psutil
import pytest

from faultledger.node.runner.launch import Launch
from tests.support import eventually

RANK = """
import os, signal, sys, time

def note(text):
    with open("notes", "a") as notes:
        print(text, file=notes)

def save(*_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(1.5)
    print("saved", flush=True)
    sys.exit(0)

for number in (signal.SIGUSR1, signal.SIGUSR2):
    signal.signal(number, lambda number, _: note(signal.Signals(number).name))
if os.fork():  # the other is a data loader's worker
    signal.signal(signal.SIGTERM, save)
    note("ready")
while True:
    time.sleep(0.02)
"""
LAUNCHER = """
import signal, subprocess, sys
signal.signal(signal.SIGTERM, lambda *_: rank.terminate())
rank = subprocess.Popen([sys.executable, "-S", "rank.py"], start_new_session=True)
rank.wait()
"""
PYTHON = f"{shlex.quote(sys.executable)} -S"
WRAPPERS = [
    f"{PYTHON} launcher.py 2>&1 | tee log; echo next >>log",
    f"trap 'true' EXIT; (trap '' TERM; sleep 600) & {PYTHON} rank.py >log; echo next >>log",
    f"timeout 600 {PYTHON} rank.py >log; echo next >>log",
]


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rank.py").write_text(RANK)
    (tmp_path / "launcher.py").write_text(LAUNCHER)
    launches = []

    def started(wrapper):
        (tmp_path / "wrapper.sh").write_text(wrapper)
        launches.append(Launch(["bash", "wrapper.sh"], {}, lambda: None))
        eventually(lambda: notes() == ["ready"])
        return launches[-1]

    yield started
    for launch in launches:
        launch.kill()


def notes():
    with open("notes", "a+") as file:
        file.seek(0)
        return file.read().split()


def family(launch):
    return psutil.Process(launch._process.pid).children(recursive=True)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_usr_reaches_the_rank_alone_and_term_lets_it_save(start, tmp_path, wrapper):
    launch = start(wrapper)
    processes = family(launch)
    for count, number in enumerate((signal.SIGUSR1, signal.SIGUSR2), 2):
        launch.signal(number)
        eventually(lambda count=count: len(notes()) >= count)
    assert all(each.is_running() for each in processes)
    launch.signal(signal.SIGTERM)
    eventually(lambda: launch.exit_code is not None)
    assert (tmp_path / "log").read_text() == "saved\n" and launch.exit_code == 143
    assert notes() == ["ready", "SIGUSR1", "SIGUSR2"]
    assert not any(each.is_running() for each in processes)


def test_a_scheduler_may_signal_every_process(start, tmp_path):
    launch = start(f"{PYTHON} launcher.py >log; echo next >>log")
    for number in (signal.SIGUSR1, signal.SIGTERM):
        for pid in [launch._process.pid, *(each.pid for each in family(launch))]:
            os.kill(pid, number)
        eventually(lambda: "SIGUSR1" in notes())
    eventually(lambda: launch.exit_code is not None)
    assert (tmp_path / "log").read_text() == "saved\n"


def test_a_wrapper_s_own_trap_works(start):
    launch = start(f"trap 'echo trapped >>notes' USR1\n{PYTHON} rank.py &\nwait; wait")
    launch.signal(signal.SIGUSR1)
    eventually(lambda: sorted(notes()) == ["SIGUSR1", "ready", "trapped"])
