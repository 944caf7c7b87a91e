"""The files through which the agent and a task's process speak, so that either can outlive the other.

A rollout may upgrade the agent, so the next version must still read this one's lock and result.
"""

import fcntl
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from faultledger.files import replacing
from faultledger.model.view_types import TaskView
from faultledger.node.settings import AgentSettings, Seconds


class TaskAssignment(Struct):
    """All that a task's process is told."""

    task: TaskView
    rank: int  # this node's place in `task.nodes`
    settings: AgentSettings
    root: str | None  # the agent's --root
    agent_pid: int

    @property
    def partner(self) -> str | None:
        return self.task.nodes[1 - self.rank] if len(self.task.nodes) > 1 else None


class TaskAnswer(Struct):
    ok: bool | None
    message: str
    values: dict[str, float] = {}


class TaskFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = path / "lock"  # the process holds it for as long as it lives
        self.values = path / "values"
        self._assignment, self._result = path / "assignment.json", path / "result.json"

    def prepare(self, assignment: TaskAssignment) -> None:
        """Raises OSError."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for stale in (self._result, self.values):
            stale.unlink(missing_ok=True)
        with replacing(self._assignment, sole_writer=True) as file:
            file.write(msgspec.json.encode(assignment, enc_hook=float))

    def assignment(self) -> TaskAssignment:
        data = self._assignment.read_bytes()
        return msgspec.json.decode(data, type=TaskAssignment, dec_hook=lambda _, seconds: Seconds(seconds))

    def save_answer(self, answer: TaskAnswer) -> None:
        with replacing(self._result, sole_writer=True) as file:
            file.write(msgspec.json.encode(answer))

    def answer(self) -> TaskAnswer | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._result.read_bytes(), type=TaskAnswer)
        return None

    def is_running(self, *, wait: bool = False) -> bool:
        """With `wait`, it returns once the process has ended."""
        try:
            with self.lock.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def ask_to_stop(self) -> None:
        """Only a test heeds it. To delete a file works even on a full disk."""
        with suppress(OSError):
            self._assignment.unlink()

    @property
    def is_asked_to_stop(self) -> bool:
        return not self._assignment.exists()
