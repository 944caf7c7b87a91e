"""Finds the Postgres and Redis programs on this machine, or installs them from conda-forge."""

import glob
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

from faultledger import files
from faultledger.embedded.accounts import run_as, server_account
from faultledger.errors import UserError

OLDEST_POSTGRES = 14
OLDEST_REDIS = (6, 2)
_USUAL_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql@*/bin",
    "/usr/local/opt/postgresql@*/bin",
)
_COMPLETE = ".complete"
_INSTALL_SECONDS = 900

Say = Callable[[str], None]


def search_path() -> list[Path]:
    if (chosen := os.environ.get("FAULTLEDGER_SERVER_PATH")) is not None:
        folders = chosen.split(os.pathsep)
    else:
        usual = [found for pattern in _USUAL_FOLDERS for found in sorted(glob.glob(pattern), reverse=True)]
        folders = [*os.get_exec_path(), *usual]
    return [Path(folder) for folder in folders if folder]


def find_postgres(major: int | None = None, say: Say = print) -> Path:
    """The folder of `postgres` and `initdb`. Existing data needs its own `major` version."""

    def find() -> Path | None:
        for program, (found, _) in _candidates("postgres"):
            fits = found == major if major else found >= OLDEST_POSTGRES
            if fits and program.with_name("initdb").exists():
                return program.parent
        return None

    if major:
        return find() or _install(
            f"postgresql={major}",
            find,
            say,
            missing=f"This data folder was made by Postgres {major} and needs that major version",
            packages=(f"postgresql-{major}", f"postgresql{major}-server", f"postgresql@{major}"),
        )
    return find() or _install(
        f"postgresql>={OLDEST_POSTGRES}",
        find,
        say,
        missing=f"Postgres {OLDEST_POSTGRES} or later is needed",
        packages=("postgresql", "postgresql-server", "postgresql@17"),
    )


def find_pg_dump(major: int) -> Path:
    """The oldest that can dump a server of this version, so that the server's own `pg_restore` reads the dump."""
    found = [(version, program) for program, version in _candidates("pg_dump") if version[0] >= major]
    if not found:
        raise UserError(f"found no pg_dump of version {major} or later: install Postgres's client programs")
    return min(found)[1]


def find_redis(say: Say = print) -> Path:
    def find() -> Path | None:
        found = _candidates("redis-server", "valkey-server")
        return next((program for program, version in found if version >= OLDEST_REDIS), None)

    oldest = ".".join(map(str, OLDEST_REDIS))
    return find() or _install(
        f"redis-server>={oldest}",
        find,
        say,
        missing=f"Redis {oldest} or later is needed",
        packages=("redis-server", "redis", "redis"),
    )


def _install_folder() -> Path:
    if chosen := os.environ.get("FAULTLEDGER_INSTALL_DIR"):
        return Path(chosen).absolute()
    if os.geteuid() == 0:
        # The servers' account cannot read root's home.
        return Path("/var/cache/faultledger")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "faultledger"


def _candidates(*names: str) -> Iterator[tuple[Path, tuple[int, int]]]:
    """Each program of these names that the servers' account can run, with its version."""
    installed = sorted(glob.glob(f"*/{_COMPLETE}", root_dir=_install_folder()), reverse=True)
    for folder in [*search_path(), *(_install_folder() / Path(mark).with_name("bin") for mark in installed)]:
        for name in names:
            if not os.access(folder / name, os.X_OK):
                continue
            # Postgres's other programs lie beside the real file. Redis acts on the name that it is called by.
            program = (folder / name).resolve() if name == "postgres" else folder.absolute() / name
            if version := _version(program):
                yield program, version


def _version(program: Path) -> tuple[int, int] | None:
    try:
        answer = subprocess.run(
            [program, "--version"], capture_output=True, text=True, timeout=30, **run_as(server_account())
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = re.search(r"(\d+)\.(\d+)", answer.stdout)
    return (int(match[1]), int(match[2])) if match else None


def _install(
    spec: str, find: Callable[[], Path | None], say: Say, *, missing: str, packages: tuple[str, str, str]
) -> Path:
    apt, dnf, brew = packages
    advice = (
        "Install it with one of these, and Redis or Postgres too if that is missing "
        "(on Debian: apt-get install postgresql redis-server):\n"
        f"  apt-get install {apt}\n  dnf install {dnf}\n  brew install {brew}"
    )
    if not find_spec("rattler"):
        raise UserError(
            f"{missing}, and it was not found. {advice}\nOr let `up` install both from conda-forge, without root. "
            f"For that, add the package of the extra `servers`:\n  {sys.executable} -m pip install py-rattler"
        )
    prefix = _install_folder() / re.sub(r">=.*", "", spec).replace("=", "-")
    say(f"Installing {spec} from conda-forge into {prefix}")
    try:
        _download(spec, prefix)
        if found := find():
            return found
        cause = f"the servers' account cannot run what is in {prefix}; set FAULTLEDGER_INSTALL_DIR to an open folder"
    except subprocess.CalledProcessError as error:
        cause = error.stderr.strip()[-500:] or f"the installer ended with status {error.returncode}"
    except subprocess.TimeoutExpired:
        cause = f"no answer in {_INSTALL_SECONDS} s"
    except OSError as error:
        cause = f"{error}; FAULTLEDGER_INSTALL_DIR chooses another folder"
    raise UserError(f"{missing}. It was not found, and installing it from conda-forge failed: {cause}\n{advice}")


def _download(spec: str, prefix: Path) -> None:
    if not prefix.parent.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        prefix.parent.chmod(0o755)
    with (prefix.parent / "install.lock").open("a") as lock:
        files.lock(lock, wait=True)
        if (prefix / _COMPLETE).exists():
            return
        # A prefix cannot be moved, so it is built in place and marked when it is whole.
        shutil.rmtree(prefix, ignore_errors=True)
        subprocess.run(
            [sys.executable, "-P", "-m", "faultledger.embedded.conda", prefix, spec],
            check=True,
            capture_output=True,
            text=True,
            timeout=_INSTALL_SECONDS,
            umask=0o022,
            pass_fds=[lock.fileno()],
        )
        (prefix / _COMPLETE).touch()
