"""Where `faultledger up` keeps its data, and so where clients look for it; and where followers keep theirs."""

import os
from pathlib import Path

CONNECTION_FILE = "connection.json"


def default_data_dir() -> Path:
    if chosen := os.environ.get("FAULTLEDGER_DATA_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "faultledger"


def default_state_dir() -> Path:
    """Where a follower notes how far it has come."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "faultledger"
