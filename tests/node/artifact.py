"""The agent's own artifact, built and unpacked as its users do it."""

import subprocess
import sys
from pathlib import Path

from tests.support import ROOT


def build_artifact(folder: Path) -> Path:
    """Returns its `faultledger`. The archive is in `folder` too."""
    python = "{}.{}".format(*sys.version_info)
    subprocess.run(["make", "-s", "agent", f"ARGS=--folder {folder} --python {python}"], cwd=ROOT, check=True, stdout=2)
    subprocess.run(["tar", "-xf", "faultledger-agent.tar.gz"], cwd=folder, check=True)
    return folder / "faultledger-agent/bin/faultledger"


def bare_python() -> dict[str, str]:
    """The interpreter that the virtual environment was made from."""
    return {"FAULTLEDGER_PYTHON": str(Path(sys.executable).resolve())}


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
