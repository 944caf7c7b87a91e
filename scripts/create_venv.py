"""Creates a virtual environment that has pip, also on Debian and Ubuntu, whose Python comes without ensurepip."""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

OLDEST = (3, 11)


def succeeds(*argv, cwd=None):
    return bool(shutil.which(argv[0])) and subprocess.run(argv, cwd=cwd, capture_output=True).returncode == 0


def switch_to_newer_python():
    for minor in range(OLDEST[1], 20):
        if succeeds(f"python3.{minor}", "--version"):
            os.execvp(f"python3.{minor}", [f"python3.{minor}", *sys.argv])
    sys.exit(f"faultledger needs Python 3.11 or later, not {sys.version.split()[0]}. Name one: make PYTHON=/its/path")


def install_debians_pip(python):
    """Unpacks Debian's wheel of pip, which takes no root, and has it install itself."""
    with tempfile.TemporaryDirectory() as folder:
        succeeds("apt-get", "download", "python3-pip-whl", cwd=folder)
        for package in Path(folder).glob("*.deb"):
            succeeds("dpkg-deb", "--extract", package, folder)
        wheels = Path(folder).rglob("pip-*.whl")
        return any(succeeds(python, wheel / "pip", "install", "--no-index", wheel) for wheel in wheels)


def main(folder):
    if sys.version_info < OLDEST:
        switch_to_newer_python()
    python = str(folder / "bin" / "python")
    if not succeeds(python, "--version"):
        venv.create(folder, symlinks=True)
    if not (
        succeeds(python, "-m", "pip", "--version")
        or succeeds(python, "-m", "ensurepip")
        or succeeds(sys.executable, "-m", "pip", "--python", python, "install", "pip")
        or install_debians_pip(python)
    ):
        sys.exit("This Python has neither pip nor ensurepip. On Debian or Ubuntu: apt-get install python3-venv")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
