"""The process in which one task runs. A rollout's outlives the agent, and a test's ends with it."""

import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

from faultledger.model.names import name_key
from faultledger.node.machine.host import Host
from faultledger.node.machine.programs import environment
from faultledger.node.settings import AgentSettings, SiteCommand
from faultledger.node.tasks import burn_in, fabric, site
from faultledger.node.tasks.folder import TaskAnswer, TaskAssignment, TaskFolder

_BUILT_IN = {"burn-in": burn_in.run, "fabric": fabric.run}
_POLL_SECONDS = 0.5
# The load of `dcgmi diag` runs in DCGM's daemon, and that of `mpirun` on other hosts. Each ends it on a SIGTERM.
GRACE_SECONDS = 10
# The agent's import path is passed as arguments, since PYTHONPATH would reach the site's commands.
_MAIN = f"import sys; sys.path[:0] = sys.argv[2:]; from {__name__} import main; main(sys.argv[1])"
# systemd ends every process in a service's cgroup when it restarts the service.
_OWN_CGROUP = ("systemd-run", "--scope", "--quiet", "--collect", "--description=faultledger rollout", "--")


def task_names(settings: AgentSettings) -> list[str]:
    return sorted({*_BUILT_IN, *_site_tasks(settings)})


def _site_tasks(settings: AgentSettings) -> dict[str, SiteCommand]:
    return {command.name: command for command in settings.commands if command.when == "task"}


def start(folder: TaskFolder, host: Host, *, is_rollout: bool) -> subprocess.Popen[bytes]:
    """The lock is taken first and handed on, so a running task is never without it. Raises OSError."""
    words = [sys.executable, "-S", "-P", "-c", _MAIN, str(folder.path.absolute()), *filter(None, sys.path)]
    if is_rollout and "INVOCATION_ID" in os.environ and os.geteuid() == 0 and host.has_program(_OWN_CGROUP[0]):
        words[:0] = _OWN_CGROUP
    with folder.lock.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return subprocess.Popen(words, stdin=lock, env=environment(), start_new_session=True)


def perform(host: Host, assignment: TaskAssignment, values_file: Path) -> TaskAnswer:
    name = name_key(assignment.task.task)
    try:
        if command := _site_tasks(assignment.settings).get(name):
            return site.run(host, assignment, command, values_file)
        return _BUILT_IN[name](host, assignment)
    except Exception as error:  # with no answer, the agent would take the task for killed, and name no cause
        return TaskAnswer(None, f"the task could not go on: {error!r}")


def main(path: str) -> None:
    folder = TaskFolder(Path(path))
    if folder.is_asked_to_stop:
        return
    assignment = folder.assignment()
    host = Host(Path(assignment.root) if assignment.root else None)
    host.programs.grace = GRACE_SECONDS

    def end(*_: object) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)  # or else each alarm would start the grace again
        host.programs.stop()
        os._exit(1)

    def end_if_unwanted(*_: object) -> None:
        if folder.is_asked_to_stop or os.getppid() != assignment.agent_pid:
            end()

    signal.signal(signal.SIGTERM, end)
    if not assignment.task.is_rollout:
        signal.signal(signal.SIGALRM, end_if_unwanted)
        signal.setitimer(signal.ITIMER_REAL, _POLL_SECONDS, _POLL_SECONDS)
    try:
        folder.save_answer(perform(host, assignment, folder.values))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        host.programs.stop()
