"""The parent of a job's command. It ends only when every process that the command started has ended.

It is a process of its own, so that it outlives a runner that is killed, and a script that needs only the standard
library, so that it starts in milliseconds. Each byte on its pipe is a signal for the command; the pipe's end kills all.
"""

import ctypes
import os
import resource
import select
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

PASSED_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Then no descendant can get away, not even in a session of its own."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def processes() -> dict[int, tuple[int, str]]:
    """The parent and the state of each."""
    found = {}
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as file:
            state, parent, _ = file.read().rpartition(b")")[2].split(maxsplit=2)
            found[int(pid)] = int(parent), state.decode()
    return found


def descendants(root: int) -> dict[int, str]:
    """The state of each, parents first."""
    table = processes()
    children: dict[int, list[int]] = {}
    for pid, (parent, _) in table.items():
        children.setdefault(parent, []).append(pid)
    family = [root]
    for pid in family:
        family += children.pop(pid, ())
    return {pid: table[pid][1] for pid in family[1:]}


def kill(pids: Iterable[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)


def _reap(codes: dict[int, int]) -> bool:
    """Whether any child is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _keep(orders: int, open_files: int, command: list[str]) -> int:
    adopt_orphans()
    os.set_inheritable(orders, False)
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    for number in (*PASSED_SIGNALS, signal.SIGCHLD):  # a scheduler may signal every process of the job
        signal.signal(number, lambda *_: None)
    try:
        child = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )
    except OSError as error:
        print(f"faultledger: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    codes: dict[int, int] = {}
    while _reap(codes) and child not in codes:
        if orders not in select.select([orders, woken], [], [])[0]:
            os.read(woken, 4096)
        elif order := os.read(orders, 1):
            with suppress(ProcessLookupError):
                os.killpg(child, order[0])
        else:
            break
    while _reap(codes):
        kill(descendants(os.getpid()))
        time.sleep(0.01)
    return codes[child] if codes[child] >= 0 else 128 - codes[child]


if __name__ == "__main__":
    sys.exit(_keep(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
