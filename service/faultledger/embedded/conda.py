"""Installs conda packages: PREFIX SPEC... It runs as a program, so that Ctrl-C can end a download."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    channel = os.environ.get("FAULTLEDGER_CONDA_CHANNEL") or "conda-forge"
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix=".download-") as cache:
        records = await rattler.solve(
            [channel],
            specs,
            gateway=rattler.Gateway(cache_dir=Path(cache, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=Path(cache, "packages"), show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(str(error))
