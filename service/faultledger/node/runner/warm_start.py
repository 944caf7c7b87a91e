"""Starts torchrun ahead of its need. Loading PyTorch takes it seconds, which a restart would otherwise pay twice."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress

_MODULE = "torch.distributed.run"
# It runs in the job's own Python: loads the launcher, and waits for its PET_ variables on a pipe.
# Rank 0 gets a head start, since a launcher that finds no master listening pauses for up to a second.
_GATE = f"""\
import json, os, sys, time
gate, sys.path[0], sys.argv = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
from {_MODULE} import main
with open(gate) as pipe:
    os.environ.update(json.loads(pipe.read() or sys.exit()))
time.sleep(0 if os.environ["PET_NODE_RANK"] == "0" else 0.1)
sys.exit(main())
"""
_SCRIPT = re.compile(rb"#!(/\S*python[\d.]*)\n.*^from torch\.distributed\.run import main$", re.DOTALL | re.MULTILINE)


def is_torchrun(command: Sequence[str]) -> bool:
    return _taken_apart(command) is not None


def gated(command: Sequence[str], gate: int) -> list[str] | None:
    """The same command, held back until the pipe `gate` ends. None for one that is not plainly torchrun."""
    parts = _taken_apart(command)
    return [parts[0], "-c", _GATE, str(gate), *parts[1:]] if parts else None


def _taken_apart(command: Sequence[str]) -> list[str] | None:
    """Its Python, the first entry of that one's `sys.path`, and its `sys.argv`."""
    if list(command[1:3]) == ["-m", _MODULE] and os.path.basename(command[0]).startswith("python"):
        return [command[0], os.getcwd(), "torchrun", *command[3:]]
    if os.path.basename(command[0]) != "torchrun" or not (path := shutil.which(command[0])):
        return None
    with suppress(OSError), open(path, "rb") as script:
        if found := _SCRIPT.match(script.read(4096)):
            return [os.fsdecode(found[1]), os.path.dirname(path), path, *command[1:]]
    return None
