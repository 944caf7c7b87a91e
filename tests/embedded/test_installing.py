"""The ways to get faultledger running on a machine that does not have it. These need the package registries."""

import os
import pwd
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.embedded.running import Up, assert_all_end
from tests.support import ROOT, need_program
from tests.support.programs import skip_unless_ci

PYTHON = Path(sys.executable).resolve()


def run(*argv: object, **options) -> str:
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pins(lock: str) -> list[Requirement]:
    return [Requirement(line) for line in re.findall(r"^(\w.*?) \\$", (ROOT / lock).read_text(), re.MULTILINE)]


def git_url() -> str:
    need_program("git")
    if not (ROOT / ".git").exists():
        skip_unless_ci("this is not a git checkout")
    return ROOT.as_uri()


def test_the_locks_satisfy_pyproject_and_name_no_index():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    runtime = project["project"]["dependencies"]
    servers = project["project"]["optional-dependencies"]["servers"]
    for lock, wanted in (
        ("requirements.lock", runtime),
        ("requirements-servers.lock", servers),
        ("requirements-dev.lock", runtime + servers + project["dependency-groups"]["dev"]),
    ):
        locked = {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in pins(lock)}
        for requirement in map(Requirement, wanted):
            assert locked[canonicalize_name(requirement.name)] in requirement.specifier, "run `make lock`"
        assert "://" not in (ROOT / lock).read_text()


def test_make_up_in_a_fresh_clone_needs_only_python_and_make(tmp_path, open_folder):
    run("git", "clone", git_url(), tmp_path / "clone")
    tools = open_folder / "bin"
    tools.mkdir()
    (tools / "python3").symlink_to(PYTHON)
    for name in ("make", "sh", "touch", "uname"):
        (tools / name).symlink_to(need_program(name))
    env = {
        "PATH": str(tools),
        "MAKEFLAGS": "",
        "ARGS": "--port 0",
        "FAULTLEDGER_DATA_DIR": str(tmp_path / "data"),
        "FAULTLEDGER_SERVER_PATH": "",
        "FAULTLEDGER_INSTALL_DIR": str(open_folder / "servers"),
    }
    with Up(tmp_path, argv=[tools / "make", "up"], env=env, cwd=tmp_path / "clone") as up:
        up.assert_isolates("fresh")
        assert up.part("postgres").cmdline()[0].startswith(str(open_folder.resolve()))
        assert "Installing redis-server" in up.log()
        everything = up.tree()
    assert_all_end(everything)
    assert "faultledger has stopped" in up.log()
    assert "No broken requirements" in run(tmp_path / "clone/.venv/bin/python", "-m", "pip", "check")
    assert run("git", "status", "--porcelain", cwd=tmp_path / "clone") == ""


@pytest.fixture(scope="module")
def outside(tmp_path_factory) -> Path:
    """The `bin` of a new environment, whose pip keeps to the locked versions."""
    folder = tmp_path_factory.mktemp("outside")
    run(PYTHON, ROOT / "scripts" / "create_venv.py", folder)
    (folder / "pins.txt").write_text("\n".join(map(str, pins("requirements.lock"))))
    return folder / "bin"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_up_runs_when_installed_outside_the_checkout(outside, tmp_path, origin):
    pip = (outside / "python", "-m", "pip")
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        [package] = tmp_path.glob("faultledger-*.whl")
    else:
        package = f"git+{git_url()}"
    run(*pip, "uninstall", "--yes", "faultledger")
    run(*pip, "install", "--constraint", outside.parent / "pins.txt", package)

    argv = [outside / "faultledger", "up", "--data-dir", "data", "--port", 0, "--workers", 1]
    with Up(tmp_path, argv=argv, cwd=tmp_path) as up:
        up.assert_isolates(origin)
        assert up.part("worker-1").cmdline()[0].startswith(str(outside))
        for page in ("/docs", "/docs/swagger-ui.css", "/console"):
            assert httpx.get(up.connection["api_url"] + page, follow_redirects=True).status_code == 200


def link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy(source, destination)


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test already runs as an ordinary user")
def test_up_runs_as_an_ordinary_user_with_the_default_folder(tmp_path, open_folder):
    nobody = pwd.getpwnam("nobody")
    as_nobody = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": open_folder}
    # Root's own Python, environment and checkout may all be private.
    for python in (PYTHON, Path("/usr/bin", f"python3.{sys.version_info.minor}")):
        if python.exists() and all(folder.stat().st_mode & 0o001 for folder in python.parents):
            break
    else:
        skip_unless_ci("no Python of this version is open to other users")
    library, home = open_folder / "library", open_folder / "home"
    for source in (sysconfig.get_path("purelib"), ROOT / "service", ROOT / "workers", ROOT / "migrations"):
        shutil.copytree(source, library, copy_function=link_or_copy, dirs_exist_ok=True)
    home.mkdir()
    os.chown(home, nobody.pw_uid, nobody.pw_gid)

    env = {"HOME": str(home), "PYTHONPATH": str(library), "TMPDIR": str(home)}
    env |= dict.fromkeys(["FAULTLEDGER_DATA_DIR", "XDG_DATA_HOME", "XDG_CACHE_HOME"], "")
    argv = [python, "-m", "faultledger", "up", "--port", 0, "--workers", 1]
    with Up(tmp_path, argv=argv, data=home / ".local/share/faultledger", env=env, **as_nobody) as up:
        up.assert_isolates("ordinary")
        assert up.part("postgres").uids().effective == nobody.pw_uid
        assert '"position"' in run(python, "-m", "faultledger", "status", "--json", env=up.env, **as_nobody)
