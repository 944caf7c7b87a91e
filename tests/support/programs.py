"""Running the `faultledger` command, and finding other programs."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

import pytest

from faultledger.embedded.programs import find_postgres, find_redis
from tests.forked_command import run_forked

ROOT = Path(__file__).resolve().parents[2]
_ABOUT_THE_MACHINE = ("FAULTLEDGER_SERVER_PATH", "FAULTLEDGER_INSTALL_DIR", "FAULTLEDGER_CONDA_CHANNEL")


def clean_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's environment, with nothing that leads to the developer's own service."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("FAULTLEDGER_") or k in _ABOUT_THE_MACHINE}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of processes would compile the product again
    kept.pop("KUBERNETES_SERVICE_HOST", None)  # the tests may themselves run in a pod
    return {**kept, "FAULTLEDGER_DATA_DIR": f"{os.devnull}.none", "COLUMNS": "200", **(extra or {})}


def run_cli(
    *args: object,
    env: Mapping[str, str] | None = None,
    input: str | None = None,
    check: bool = True,
    timeout: float = 120,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """To test the interpreter's own start (PYTHON* variables, the locale), give `FAULTLEDGER` to `subprocess`."""
    __tracebackhide__ = True
    done = run_forked([*map(str, args)], clean_environment(env), input or "", timeout, cwd)
    if check and done.returncode:
        raise AssertionError(f"faultledger {args} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}")
    return done


def skip_unless_ci(reason: str) -> None:
    """.ci/run installs everything, so nothing may be skipped there for want of a program."""
    __tracebackhide__ = True
    if os.environ.get("REQUIRE_PROGRAMS"):
        pytest.fail(reason)
    pytest.skip(reason)


def need_program(name: str) -> str:
    __tracebackhide__ = True
    folders = [ROOT / ".tools" / "bin", *os.get_exec_path(), "/usr/sbin", "/sbin"]
    if name == "psql" or name.startswith("pg_"):
        folders.insert(0, find_postgres())
    elif name.startswith("redis-"):
        folders.insert(0, find_redis().parent)
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if not found:
        skip_unless_ci(f"{name} is not installed (.ci/run installs it)")
    return str(found)


def torchrun_command() -> Path:
    __tracebackhide__ = True
    folder = (ROOT / ".tools" / "torch").resolve()
    if not (folder / ".built").exists():
        skip_unless_ci("PyTorch is not installed (`make pytorch` installs it)")
    return folder / "bin" / "torchrun"


def released_command(release: str = "0.1.0") -> Path:
    """The `faultledger` of an earlier release, in an environment of its own."""
    __tracebackhide__ = True
    folder = (ROOT / ".tools" / f"release-{release}").resolve()
    if not (folder / ".built").exists():
        skip_unless_ci(f"release {release} is not built (`make old-release` builds it)")
    return folder / ".venv" / "bin" / "faultledger"
