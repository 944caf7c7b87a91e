"""docker-compose.yml, with no engine: Compose reads it, and its commands and variables run as plain processes."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from faultledger.embedded.programs import find_postgres, find_redis
from tests.support import ROOT, Part, clean_environment, eventually, free_port, need_program, run_cli
from tests.support.parts import PostgresPart

PASSWORDS = {"POSTGRES_PASSWORD": "5e1f0c7ab2", "REDIS_PASSWORD": "9d44be61c3"}


def read_compose(passwords: dict[str, str]) -> subprocess.CompletedProcess[str]:
    argv = [need_program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(argv, cwd=ROOT, env=passwords, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services() -> dict[str, dict]:
    done = read_compose(PASSWORDS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.replace("$$", "$"))["services"]


@pytest.mark.parametrize("missing", PASSWORDS)
def test_there_is_no_built_in_password(missing):
    done = read_compose({name: value for name, value in PASSWORDS.items() if name != missing})
    assert done.returncode != 0 and missing in done.stderr


def test_only_the_api_is_published_and_data_is_on_a_volume(services):
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert services["api"]["ports"][0]["host_ip"] == "127.0.0.1"
    assert services["postgres"]["volumes"][0]["type"] == "volume"
    assert "container_name" not in services["worker"]
    for name in ("api", "worker"):
        assert services[name]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"


def test_the_image_is_built_from_all_that_the_wheel_needs():
    lines = re.findall(r"^COPY (?!--)(.*) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    copied = {source for line in lines for source in line.split()}
    assert copied == set(re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in copied)
    assert copied >= {"pyproject.toml", "README.md", "service", "workers", "migrations"}


def test_its_commands_make_a_working_service(services, tmp_path):
    ports = {usual: str(free_port()) for usual in ("5432", "6379", "8470")}
    on_loopback = {"@postgres:": "@127.0.0.1:", "@redis:": "@127.0.0.1:", "0.0.0.0": "127.0.0.1", "* -::*": "127.0.0.1"}
    text = json.dumps(services)
    for there, here in on_loopback.items():
        text = text.replace(there, here)
    services = json.loads(re.sub(rf'(?<=[:" ])({"|".join(ports)})(?=[/"\\])', lambda usual: ports[usual[0]], text))
    path = os.pathsep.join(map(str, [Path(sys.executable).parent, find_postgres(), find_redis().parent, os.defpath]))

    def env(name: str) -> dict[str, str]:
        return {**services[name]["environment"], "PATH": path}

    def healthy(name: str) -> bool:
        check = services[name]["healthcheck"]["test"][1:]
        return subprocess.run(check, env=clean_environment(env(name)), capture_output=True).returncode == 0

    # The image's entry point would run initdb with these variables.
    variables = services["postgres"]["environment"]
    postgres = PostgresPart(tmp_path, int(ports["5432"]), variables["POSTGRES_PASSWORD"])
    postgres.argv = [*postgres.argv, *services["postgres"]["command"][1:]]
    assert postgres.url(variables["POSTGRES_DB"]) == env("api")["FAULTLEDGER_DATABASE_URL"]
    assert f"//{variables['POSTGRES_USER']}:" in postgres.url()

    with ExitStack() as running:

        def start(name: str) -> Part:
            assert not healthy(name)
            part = Part(name, services[name]["command"], tmp_path, env(name), ready=lambda: healthy(name))
            return running.enter_context(part)

        assert not healthy("postgres")
        running.enter_context(postgres).ensure_database(variables["POSTGRES_DB"])
        assert healthy("postgres")
        start("redis")
        subprocess.run(services["migrate"]["command"], env=clean_environment(env("migrate")), check=True)
        start("api")
        worker = start("worker")

        created = run_cli("token", "create", "admin", "--role", "admin", "--json", env=env("api"))
        answer = httpx.post(
            f"http://127.0.0.1:{ports['8470']}/v1/clusters/default/reports?wait=60",
            headers={"Authorization": f"Bearer {json.loads(created.stdout)['token']}"},
            json={"node": "a", "code": "xid-54"},
            timeout=90,
        )
        assert [decision["action"] for decision in answer.json()["decisions"]] == ["isolate"]

        worker.freeze()
        eventually(lambda: not healthy("worker"))
