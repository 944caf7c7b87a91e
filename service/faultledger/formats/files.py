"""Opens what the user named: a file, or `-` for standard input."""

import sys
from pathlib import Path
from typing import BinaryIO

from faultledger.formats.options import FormatError


def open_input(path: str | Path) -> BinaryIO:
    try:
        return open(sys.stdin.fileno(), "rb", closefd=False) if str(path) == "-" else open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror}") from None
