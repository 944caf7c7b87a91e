"""Installs one conda package. It runs as a program, so that Ctrl-C can end a download and the umask is its own."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import rattler


async def install(spec: str, prefix: Path) -> None:
    channel = os.environ.get("FAULTLEDGER_CONDA_CHANNEL") or "conda-forge"
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix=".download-") as cache:
        records = await rattler.solve(
            [channel],
            [spec],
            gateway=rattler.Gateway(cache_dir=Path(cache, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=Path(cache, "packages"), show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(str(error))
