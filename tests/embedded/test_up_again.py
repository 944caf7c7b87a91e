"""Stopping `faultledger up`, gently or not, and starting it again."""

import os
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.embedded.running import Up, assert_all_end
from tests.support import eventually, free_port, run_cli
from tests.support.parts import is_running


def stop_by(up: Up, number: int) -> None:
    servers = [up.part(file.stem) for file in (up.data / "run").iterdir()]
    everything = up.tree()
    os.kill(up.pid, number)
    assert up.child.wait(timeout=120) == 0, up.log()
    assert not any(map(is_running, servers))
    assert_all_end(everything)
    assert not (up.data / "connection.json").exists()


def test_a_signal_stops_everything_and_a_new_start_has_the_same_data(tmp_path):
    with Up(tmp_path, "--port", free_port()) as up:
        up.assert_isolates("kept")
        first = up.connection
        stop_by(up, signal.SIGINT)

        up.start()
        assert up.connection == first
        eventually(lambda: up.streamed() == [("isolate", "kept")])
        up.request("DELETE", "/v1/tokens/local")
        stop_by(up, signal.SIGTERM)

        with socket.create_server(("127.0.0.1", urlsplit(first["database_url"]).port)):
            up.start()
        assert up.connection["database_url"] != first["database_url"]
        assert up.connection["token"] != first["token"]
        assert up.request("GET", "/v1/clusters/default/nodes/kept")["node_action"] == "isolate"
        assert "Traceback" not in up.log()


def test_it_starts_again_after_any_kind_of_sigkill(tmp_path):
    with Up(tmp_path, "--port", free_port()) as up:
        up.assert_isolates("first")

        # Alone: its watchdog ends the rest.
        everything = up.tree()
        up.child.kill()
        assert_all_end(everything)
        up.start()
        up.assert_isolates("second")

        # With its watchdog: the next start ends the rest.
        everything = up.tree()
        [watchdog] = [process for process in everything if "leftovers.py" in " ".join(process.cmdline())]
        watchdog.kill()
        up.child.kill()
        up.child.wait()
        assert is_running(up.part("postgres"))
        up.start()
        assert_all_end(everything)
        up.assert_isolates("third")

        # With everything, as in a power cut, after which the old pids belong to another program.
        up.kill()
        bystander = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, start_new_session=True)
        with bystander:
            for pid_file in (up.data / "run").iterdir():
                pid_file.write_text(f"{bystander.pid} 15\n")
            lock = up.data / "postgres" / "postmaster.pid"
            lock.write_text(f"{bystander.pid}\n" + lock.read_text().partition("\n")[2])
            up.start()
            assert bystander.poll() is None
            bystander.kill()
        eventually(lambda: [node for _, node in up.streamed()] == ["first", "second", "third"])


@pytest.mark.parametrize("sign_of_progress", ["postgres.new", "run/postgres.pid", "run/api.pid"])
def test_ctrl_c_during_the_first_start_leaves_nothing_behind(tmp_path, sign_of_progress):
    up = Up(tmp_path)
    up.launch()
    try:
        eventually(lambda: (up.data / sign_of_progress).exists() or up.is_ready())
        everything = up.tree()
        os.killpg(up.pid, signal.SIGINT)
        assert up.child.wait(timeout=120) == 0, up.log()
    finally:
        up.stop()
    assert_all_end(everything)
    assert not list(up.data.glob("run/*")) and not (up.data / "postgres.new").exists()
    assert "Traceback" not in up.log()


def test_a_part_that_cannot_start_is_named_with_its_reason(tmp_path):
    failed = run_cli("up", "--data-dir", tmp_path, "--port", 0, env={"FAULTLEDGER_LOG_LEVEL": "loud"}, check=False)
    assert failed.returncode == 1
    assert "api stopped while starting" in failed.stderr and "FAULTLEDGER_LOG_LEVEL" in failed.stderr
    assert not (tmp_path / "postgres" / "postmaster.pid").exists()


def test_a_file_is_no_data_folder(tmp_path):
    (tmp_path / "file").touch()
    assert "it is not a folder" in run_cli("up", "--data-dir", tmp_path / "file", check=False).stderr


def test_a_database_whose_secrets_are_gone_is_left_alone(tmp_path):
    (tmp_path / "postgres").mkdir()
    refused = run_cli("up", "--data-dir", tmp_path, "--port", 0, check=False)
    assert "secrets.json, which holds the password of the database" in refused.stderr
    assert not (tmp_path / "secrets.json").exists()
