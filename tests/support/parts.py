"""The product's own processes, with the means to make them fail."""

import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from faultledger.embedded.postgres import Postgres
from faultledger.embedded.process import Process
from faultledger.embedded.redis import Redis
from tests.support.programs import clean_environment
from tests.support.waiting import eventually


def is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Breakable(Process):
    @property
    def pid(self) -> int:
        assert self.child, f"{self.name} was never started"
        return self.child.pid

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def tree(self) -> list[psutil.Process]:
        """It and its descendants. Postgres's are not in its process group."""
        if not self.alive:
            return []
        leader = psutil.Process(self.pid)
        return [leader, *leader.children(recursive=True)]

    def freeze(self) -> None:
        if self.alive:
            psutil.Process(self.pid).suspend()  # first, so that it forks no more
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def kill(self) -> None:
        self.freeze()
        killed = self._signal(signal.SIGKILL)
        eventually(lambda: not self.alive and not any(map(is_running, killed)))

    def ask_to_stop(self) -> None:
        self.thaw()
        super().ask_to_stop()

    def restart(self) -> None:
        self.stop()
        self.start()

    def _signal(self, number: int) -> list[psutil.Process]:
        processes = self.tree()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return processes

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Part(Breakable):
    """Any program. `env` is added to a clean environment; `ready` is polled by `start`, and may raise until it is."""

    url = ""

    def __init__(
        self,
        name: str,
        argv: Sequence[object],
        folder: Path,
        env: Mapping[str, str] | None = None,
        ready: Callable[[], object] | None = None,
    ) -> None:
        super().__init__(name, [str(word) for word in argv], folder, clean_environment(env))
        self._ready = ready

    def is_ready(self) -> bool:
        try:
            return self._ready is None or bool(self._ready())
        except Exception:
            return False


class PostgresPart(Breakable, Postgres):
    pass


class RedisPart(Breakable, Redis):
    pass
