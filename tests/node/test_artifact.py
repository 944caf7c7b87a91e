"""The agent's own artifact, run by a Python that has none of the project's packages."""

import json
import subprocess

import pytest

from faultledger.cli import main as whole
from faultledger.node import main
from tests.diagnosis.synthetic import dump, entry, pickled
from tests.node.agents import ends_with, xid
from tests.node.artifact import bare_python, build_artifact, bytes_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    return build_artifact(tmp_path_factory.mktemp("artifact"))


def run(*words, **env):
    env = {"PATH": "/usr/bin:/bin"} | bare_python() | env
    return subprocess.run(words, env=env, cwd="/", capture_output=True, text=True, timeout=60)


def test_it_is_small_and_has_none_of_the_server(artifact):
    lib = artifact.parents[1] / "lib"
    assert bytes_in(lib.parent) < 25e6
    assert not {"celery", "litestar", "psycopg", "redis"} & {p.name for p in lib.glob("[a-z]*")}
    assert not any((lib / "faultledger" / name).exists() for name in ("core", "store", "api"))


def test_every_module_of_the_node_finds_its_libraries(artifact):
    script = """if True:
        import importlib, pkgutil, sys
        sys.path.insert(0, sys.argv[1])
        import faultledger.node as node, pynvml
        names = [each.name for each in pkgutil.walk_packages(node.__path__, "faultledger.node.")]
        names = [name for name in names if not name.endswith(".sitecustomize")]  # only a job's Python runs those
        print(len(list(map(importlib.import_module, names))))"""
    done = run(*bare_python().values(), "-I", "-S", "-c", script, artifact.parents[1] / "lib")
    assert done.returncode == 0 and int(done.stdout) > 20, done.stderr


def test_it_has_the_full_command_lines_node_commands():
    places = {name: place for commands in whole.COMMANDS.values() for name, place in commands.items()}
    assert {name: place[6:] for name, place in places.items() if place.startswith(".node.")} == main.COMMANDS


def test_it_runs_through_a_link_and_explains_mistakes(artifact, machine):
    (link := machine.root / "faultledger").symlink_to(artifact)
    assert run(link, "--version").stdout.startswith("faultledger 0.")
    assert "--reboot-command" in run(link, "agent", "--help").stdout
    assert json.loads(run(link, "agent", "--check", "--root", machine.root).stdout)["node"] == "gpu-017"
    for words, env, cause in [
        (["agent", "--chek"], {}, "--check"),
        (["agent", "--root", machine.root], {"FAULTLEDGER_DATA_DIR": str(machine.root)}, "FAULTLEDGER_URL"),
        (["--version"], {"FAULTLEDGER_PYTHON": "/no/python"}, "Install Python 3."),
    ]:
        done = run(link, *words, **env)
        assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr


def test_it_records_a_node_and_checks_the_recording(artifact, machine, tmp_path_factory):
    machine.add_amd().add_ports().set_port(0, up=False)
    folder = tmp_path_factory.mktemp("recording")
    assert "link-down" in run(artifact, "agent", "--record", folder, "--root", machine.root).stdout
    found = run(artifact, "agent", "--check", "--root", folder).stdout
    assert '"link-down"' in found and "gpu-017" not in found


def test_it_sees_a_fault_repairs_it_and_proves_the_repair(artifact, cluster, make_agent):
    make_agent(cluster, artifact=artifact).start().kernel_says(xid(119))
    assert ends_with(cluster, "release") == ["isolate", "reset", "cordon", "verify", "release"]


def test_it_diagnoses_a_hang(artifact, tmp_path):
    (tmp_path / "rank_0").write_bytes(pickled(dump([entry(0, 1)], {0: [0, 1]})))
    assert run(artifact, "diagnose", tmp_path).stdout.startswith("stuck: rank 1\n")


def test_it_runs_a_job(artifact, cluster):
    service = {"FAULTLEDGER_URL": cluster.service.api_url, "FAULTLEDGER_TOKEN": cluster.service.token}
    words = ["run", "--cluster", cluster.name, "--job", "j", "--", "sh", "-c", "echo $PET_NNODES; exit 3"]
    done = run(artifact, *words, **service)
    assert (done.returncode, done.stdout) == (3, "1\n" * 4), done.stderr
