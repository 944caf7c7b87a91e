"""The job's command on this node, from one round to the next."""

from collections.abc import Callable

from faultledger.model.entries import Rendezvous
from faultledger.node.runner import environment, memory, warm_start
from faultledger.node.runner.launch import Launch, Stuck
from faultledger.node.runner.link import BEAT, Status
from faultledger.node.runner.options import Options
from faultledger.node.runner.progress import ProgressFile

_WARM_AFTER = 30.0  # seconds into a round, unless it is training sooner: the next start must not slow this one


class Workload:
    def __init__(
        self, options: Options, clock: Callable[[], float], changed: Callable[[], None], env: dict[str, str]
    ) -> None:
        """`env` is for every round."""
        self.launch: Launch | None = None
        self.stopped_at: float | None = None  # while processes that were killed are still there
        self._options, self._clock, self._changed, self._env = options, clock, changed, env
        self._round, self._began, self._output_at = -1, 0.0, 0.0
        self._ahead: Launch | None = None
        self._is_torchrun = warm_start.is_torchrun(options.command)
        self._is_warmed = False
        self._probe = 0
        self._stuck: Stuck | None = None
        self._progress: ProgressFile | None = None
        self._looked_at = 0.0
        self._marked_at: float | None = None
        self._saves = 0
        self._oom_kills: int | None = None  # before this round

    @property
    def is_running(self) -> bool:
        return self.launch is not None and self.launch.exit_code is None

    def run(self, rendezvous: Rendezvous, nodes: list[str]) -> None:
        """Starts this round, once, when the last has left no process."""
        if rendezvous.round == self._round or not self.stop():
            return
        env = environment.for_round(rendezvous, nodes, self._options.node)
        self._round, self._began, self._probe, self._stuck = rendezvous.round, self._clock(), 0, None
        self._progress, self._marked_at = ProgressFile(self._options.progress) if self._options.progress else None, None
        self._saves, self._oom_kills = 0, memory.oom_kills()
        ahead, self._ahead, self._is_warmed = self._ahead, None, False
        if ahead and not ahead.release(env):
            ahead.kill()
            ahead = None
        self.launch = ahead or Launch(self._options.command, self._env | env, self._changed)

    def stop(self) -> bool:
        """Whether every process is gone."""
        if self.launch:
            self.launch.kill()
            if self.is_running:
                self.stopped_at = self._clock() if self.stopped_at is None else self.stopped_at
                return False
        self.launch = self.stopped_at = None
        return True

    def close(self) -> bool:
        if self._ahead:
            self._ahead.kill()
        return self.stop() and not (self._ahead and self._ahead.exit_code is None)

    def warm_up(self, is_training: bool) -> None:
        is_time = self.launch is None or is_training or self._clock() - self._began > _WARM_AFTER
        if is_time and not self._is_warmed:
            self._is_warmed = True
            self._ahead = Launch.ahead(self._options.command, self._env, self._changed)

    def status(self, probe: int, counts_output: bool) -> Status:
        launch, now = self.launch, self._clock()
        if launch is None or self.stopped_at is not None:
            return Status(round=self._round)
        is_probed = probe != self._probe
        if is_probed:
            self._probe, self._stuck = probe, launch.stuck() if probe and self.is_running else None
        if self._progress and (is_probed or now - self._looked_at >= BEAT):
            self._looked_at = now
            if self._progress.has_changed():
                self._marked_at, self._saves = now, self._saves + 1
        if launch.has_new_output() and counts_output:
            self._output_at = now
        code = launch.exit_code
        if code is None and self._is_torchrun and launch.errors.has_summary:
            code = 1  # which is certain by now, though unloading PyTorch takes another second
        failure = launch.errors.failure() if code or (code is None and self._probe) else None
        return Status(
            round=self._round,
            state="running" if code is None else "crashed" if code else "done",
            quiet_for=now - max(self._began, self._output_at, self._marked_at or 0),
            is_steady=launch.is_steady and not self._options.ignore_output,
            saves=self._saves,
            exit_code=code or 0,
            failure=failure,
            probe=self._probe,
            stuck=self._stuck,
            oom_kills=memory.oom_kills_since(self._oom_kills) if failure and (code or failure.worker_code) else None,
        )
