"""Builds the node agent's artifact: an archive of its code and libraries, for one Python version and processor."""

import argparse
import compileall
import platform
import py_compile
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
NAME = "faultledger-agent"
OWN = (
    "__init__.py",
    "errors.py",
    "files.py",
    "backoff.py",
    "kubernetes_api.py",
    "data_folder.py",
    "client",
    "formats",
    "model",
    "node",
)
# At the versions of requirements.lock. Typer needs pydantic, and does without rich, which would add 12 MB.
LIBRARIES = (
    "annotated-doc", "annotated-types", "anyio", "certifi", "h11", "httpcore", "httpx", "idna", "msgspec",
    "nvidia-ml-py", "pydantic", "pydantic-core", "pyyaml", "shellingham", "typer", "typing-extensions",
    "typing-inspection",
)  # fmt: skip
UNUSED = ("bin", "example.py", "pydantic/v1")

LAUNCHER = """\
#!/bin/sh
python=${{FAULTLEDGER_PYTHON:-python{python}}}
command -v "$python" >/dev/null && exec "$python" -I -S "$(dirname "$(readlink -f "$0")")/../lib" "$@"
echo "faultledger: found no $python. Install Python {python}, or give its path in FAULTLEDGER_PYTHON" >&2
exit 1
"""
MAIN = """\
import os
import sys

found = "Python %d.%d on %s" % (*sys.version_info[:2], os.uname().machine)
if found != "Python {python} on {processor}":
    sys.exit("faultledger: this agent was built for Python {python} on {processor}, not " + found)

from faultledger.node.main import main

main()
"""


def add_libraries(lib, python, processor, pins_file):
    pins = re.split(r"\n(?=\S)", (SOURCE / "requirements.lock").read_text())
    pins_file.write_text("\n".join(pin for pin in pins if pin.partition("==")[0] in LIBRARIES))
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    pip += ["--no-deps", "--only-binary=:all:", f"--python-version={python}"]
    pip += [f"--platform=manylinux{glibc}_{processor}" for glibc in ("2014", "_2_28")]
    if subprocess.run([*pip, "--require-hashes", "-r", pins_file, "--target", lib]).returncode:
        sys.exit(f"pip could not get the libraries for Python {python} on {processor}")
    for unused in (lib / name for name in UNUSED):
        shutil.rmtree(unused) if unused.is_dir() else unused.unlink(missing_ok=True)


def add_own_code(lib, python, processor):
    (lib / "faultledger").mkdir()
    for name in OWN:
        source, target = SOURCE / "service/faultledger" / name, lib / "faultledger" / name
        if source.is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(source, target)
    (lib / "__main__.py").write_text(MAIN.format(python=python, processor=processor))
    version = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]["version"]
    (about := lib / f"faultledger-{version}.dist-info").mkdir()
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: faultledger\nVersion: {version}\n")


def owned_by_root(member):
    """Root runs it, so the builder's account and umask must not decide who can change it."""
    mode = 0o755 if member.isdir() or member.name.endswith("bin/faultledger") else 0o644
    member.uid, member.gid, member.uname, member.gname, member.mode = 0, 0, "root", "root", mode
    return member


def main(folder, python, processor):
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, NAME)
        add_libraries(tree / "lib", python, processor, Path(scratch, "pins.txt"))
        add_own_code(tree / "lib", python, processor)
        if platform.python_version().startswith(f"{python}."):  # or else the node's first start does it
            checked = py_compile.PycInvalidationMode.CHECKED_HASH
            compileall.compile_dir(tree / "lib", quiet=1, stripdir=scratch, invalidation_mode=checked)
        (tree / "bin").mkdir()
        (tree / "bin/faultledger").write_text(LAUNCHER.format(python=python))
        shutil.copy(SOURCE / "LICENSE", tree)
        shutil.copy(SOURCE / "deploy/systemd/faultledger-agent.service", tree)
        folder.mkdir(parents=True, exist_ok=True)
        with tarfile.open(folder / f"{NAME}.tar.gz", "w:gz") as archive:
            archive.add(tree, NAME, filter=owned_by_root)
    print(f"{folder / NAME}.tar.gz, for Python {python} on {processor}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=SOURCE / "dist")
    parser.add_argument("--python", choices=("3.11", "3.12", "3.13", "3.14"), default="3.11")
    parser.add_argument("--processor", choices=("x86_64", "aarch64"), default=platform.machine())
    main(**vars(parser.parse_args()))
