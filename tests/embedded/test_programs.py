"""Choosing the servers' programs."""

import socket
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from faultledger.embedded.postgres import Postgres
from faultledger.embedded.programs import find_postgres, find_redis
from faultledger.errors import UserError
from tests.support import run_cli


@pytest.fixture(autouse=True)
def bare_machine(open_folder, monkeypatch) -> Iterator[None]:
    """No servers, and a channel that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("FAULTLEDGER_CONDA_CHANNEL", f"http://127.0.0.1:{closed.getsockname()[1]}/channel")
        monkeypatch.setenv("FAULTLEDGER_SERVER_PATH", "")
        monkeypatch.setenv("FAULTLEDGER_INSTALL_DIR", str(open_folder / "installed"))
        yield


@pytest.fixture
def offer(open_folder, monkeypatch):
    """Puts programs that only tell their version at the end of the search path."""
    folders = []

    def add(version: str, *names: str) -> Path:
        folders.append(open_folder / str(len(folders)))
        folders[-1].mkdir()
        for name in names:
            (folders[-1] / name).write_text(f"#!/bin/sh\necho '{version}'\n")
            (folders[-1] / name).chmod(0o755)
        folders[-1].chmod(0o755)
        monkeypatch.setenv("FAULTLEDGER_SERVER_PATH", ":".join(map(str, folders)))
        return folders[-1].resolve()

    return add


def test_with_no_servers_and_no_network_it_names_the_packages(tmp_path):
    failed = run_cli("up", "--data-dir", tmp_path, "--port", 0, check=False)
    assert failed.returncode == 1
    assert "apt-get install postgresql redis-server" in failed.stderr
    assert "Traceback" not in failed.stderr


def test_the_extra_is_asked_for_only_when_a_server_is_missing(offer, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)  # as if it were not installed
    postgres = offer("postgres (PostgreSQL) 16.4", "postgres", "initdb")
    assert find_postgres() == postgres
    with pytest.raises(UserError, match=r"(?s)Redis 6.2.*apt-get install redis-server.*pip install py-rattler"):
        find_redis()


def test_programs_that_are_too_old_or_incomplete_are_passed_over(offer):
    offer("postgres (PostgreSQL) 13.9", "postgres", "initdb")
    offer("postgres (PostgreSQL) 17.2", "postgres")
    postgres = offer("postgres (PostgreSQL) 16.4 (Debian 16.4-1)", "postgres", "initdb")
    offer("Redis server v=6.0.16 sha=00000000:0", "redis-server")
    valkey = offer("Valkey server v=8.0.1 sha=00000000:0", "valkey-server")
    assert find_postgres() == postgres
    assert find_redis().resolve() == valkey / "valkey-server"


def test_a_data_folder_stays_with_its_major_version(offer, tmp_path):
    (tmp_path / "postgres").mkdir()
    (tmp_path / "postgres" / "PG_VERSION").write_text("15\n")
    offer("postgres (PostgreSQL) 17.2", "postgres", "initdb")
    with pytest.raises(UserError, match=r"(?s)made by Postgres 15.*apt-get install postgresql-15"):
        Postgres(tmp_path, 1, "password")

    matching = offer("postgres (PostgreSQL) 15.8", "postgres", "initdb")
    assert Postgres(tmp_path, 1, "password").programs == matching
