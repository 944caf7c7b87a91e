from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def trace(shared: Path) -> Path:
    return shared / "data" / "infinitehbd"
