import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest


@pytest.fixture
def open_folder() -> Iterator[Path]:
    """Unlike `tmp_path`, one that other users may enter."""
    with tempfile.TemporaryDirectory(prefix="faultledger-test-") as name:
        Path(name).chmod(0o755)
        yield Path(name)
