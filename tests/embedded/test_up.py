"""A running `faultledger up`: what it offers, what it guards, and what it mends."""

import os
import stat
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest
import redis

from tests.embedded.running import Up
from tests.support import eventually, need_program, run_cli


@pytest.fixture(scope="module")
def up(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Up]:
    """Its data lies below a private folder, at a path that no Unix socket could have, with awkward characters."""
    scratch = tmp_path_factory.mktemp("up")
    scratch.chmod(0o700)
    with Up(scratch, data=scratch.joinpath("it's 数据 $HOME", *["d" * 200] * 6)) as running:
        yield running


def output_of(*argv: str) -> str:
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.strip()


def test_the_printed_curl_line_reports_a_fault(up):
    need_program("curl")
    [line] = [line for line in up.log().splitlines() if line.strip().startswith("curl ")]
    assert '"action":"isolate"' in output_of("sh", "-c", line).replace(" ", "")
    assert up.connection["api_url"] in up.log()


def test_connection_file_is_private_and_its_urls_work_in_the_usual_clients(up):
    assert set(up.connection) == {"api_url", "token", "database_url", "redis_url"}
    for name in ("connection.json", "secrets.json"):
        assert stat.S_IMODE((up.data / name).stat().st_mode) == 0o600
    assert output_of(need_program("psql"), up.connection["database_url"], "-XAtc", "SELECT 6 * 7") == "42"
    assert output_of(need_program("redis-cli"), "-u", up.connection["redis_url"], "ping") == "PONG"


def test_clients_find_it_by_its_folder(up):
    assert '"position"' in run_cli("status", "--json", env={"FAULTLEDGER_DATA_DIR": str(up.data)}).stdout


def test_both_servers_want_a_password(up):
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(up.connection["database_url"], password="wrong")
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", urlsplit(up.connection["redis_url"]).port).ping()


def test_only_three_loopback_ports_are_open(up):
    listening = set()
    for process in up.tree():
        # A container's root may not look into the processes of other users.
        with suppress(psutil.AccessDenied, psutil.NoSuchProcess):
            listening |= {tuple(each.laddr) for each in process.net_connections() if each.status == "LISTEN"}
    urls = [urlsplit(url) for name, url in up.connection.items() if name != "token"]
    assert listening and listening <= {("127.0.0.1", url.port) for url in urls}
    with redis.Redis.from_url(up.connection["redis_url"], decode_responses=True) as client:
        assert client.config_get("bind") == {"bind": "127.0.0.1"}


def test_no_secret_is_in_a_command_line_or_a_log(up):
    found = up.connection
    visible = up.log() + "".join(log.read_text() for log in (up.data / "logs").iterdir())
    for process in up.tree():
        with suppress(psutil.NoSuchProcess):
            visible += " ".join(process.cmdline())
    assert "redis" in visible and "postgres" in visible
    for secret in (found["token"], urlsplit(found["database_url"]).password, urlsplit(found["redis_url"]).password):
        assert secret not in visible


def test_neither_server_runs_as_root(up):
    assert up.part("postgres").uids().effective != 0
    assert up.part("redis").uids().effective != 0


def test_postgres_is_durable_private_and_in_utf8(up):
    wanted = {
        "fsync": "on",
        "synchronous_commit": "on",
        "full_page_writes": "on",
        "server_encoding": "UTF8",
        "listen_addresses": "127.0.0.1",
        "unix_socket_directories": "",
    }
    with psycopg.connect(up.connection["database_url"]) as connection:
        rows = connection.execute("SELECT name, setting FROM pg_settings WHERE name = ANY(%s)", [list(wanted)])
        assert dict(rows.fetchall()) == wanted


def test_a_second_up_on_the_folder_is_refused_and_harms_nothing(up):
    second = run_cli("up", "--data-dir", up.data, "--port", 0, check=False)
    assert second.returncode == 1
    assert f"(pid {up.pid}) is already running on" in second.stderr
    up.assert_isolates("after-second-up")


def test_a_taken_port_is_refused(up, tmp_path):
    port = urlsplit(up.connection["api_url"]).port
    refused = run_cli("up", "--data-dir", tmp_path, "--port", port, check=False)
    assert refused.returncode == 1
    assert f"port {port} is already in use. Choose another with --port" in refused.stderr
    assert not (tmp_path / "postgres").exists()


def test_another_folder_runs_beside_it_with_the_demo(up, tmp_path):
    meant_for_other_servers = {"PGSSLMODE": "require", "FAULTLEDGER_DATABASE_URL": up.connection["database_url"]}
    with Up(tmp_path, "--demo", env=meant_for_other_servers) as other:
        assert "FAULTLEDGER_DATABASE_URL is ignored" in other.log()
        other.assert_isolates("over-there")
        assert ("isolate", "over-there") not in up.streamed()

        def demo(path):
            return other.request("GET", f"/v1/clusters/demo/{path}")["items"]

        eventually(lambda: {"isolate", "repair", "recovered"} <= {each["action"] for each in demo("decisions")}, 120)
        assert len({node["rack"] for node in demo("nodes")}) == 8
        assert len(demo("jobs")) == 5

        other.part("demo").kill()
        eventually(lambda: any(entry.get("reason") == "the demo starts again" for entry in demo("entries")))
        assert (other.data / "logs" / "demo.log").read_text() == ""


@pytest.mark.parametrize("name", ["worker-1", "api", "redis", "postgres"])
def test_a_killed_part_is_restarted(up, name):
    up.assert_isolates(f"before-{name}")
    connection, stream, victim = up.connection, up.streamed(), up.part(name)
    os.kill(victim.pid, 9)
    eventually(lambda: f"{name} was ended by signal 9; restarting it" in up.log())
    up.assert_isolates(f"after-{name}")
    assert up.streamed() == [*stream, ("isolate", f"after-{name}")]
    assert up.part(name).pid != victim.pid
    assert up.connection == connection
