"""The parent of a job's command. It ends only when every process that the command started has ended.

It is a process of its own, so that it outlives a runner that is killed, and a script that needs only the standard
library, so that it starts in milliseconds. Each byte on its pipe is a signal for the command; the pipe's end kills all.
"""

import ctypes
import os
import re
import resource
import select
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
USER_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)
PASSED_SIGNALS = ENDING_SIGNALS + USER_SIGNALS
_SAVE_WITHIN = 600  # seconds, for ranks whose wrapper a signal has ended
_DRAIN_WITHIN = 1  # for the rest of a pipeline to write what the ranks said last
_PR_SET_CHILD_SUBREAPER = 36
_PF_FORKNOEXEC = 0x40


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
        _send(pid, signal.SIGKILL)


def _stat(pid: int) -> list[bytes]:
    """The fields of proc(5), from the state on. All are 0 for a process that has ended."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
        if fields and fields[0] != b"Z":
            return fields
    return [b"0"] * 32


def _handles(pid: int, number: int) -> bool:
    return bool(int(_stat(pid)[31]) >> (number - 1) & 1)


def _is_worker_of_handler(pid: int, number: int) -> bool:
    """A data loader's workers are forks of a rank, and have its handlers. They must not save in its place."""
    fields = _stat(pid)
    parent = int(fields[1])
    return bool(int(fields[6]) & _PF_FORKNOEXEC) and parent != os.getpid() and _handles(parent, number)


def _is_filter(pid: int, number: int) -> bool:
    """Such as tee. It ends with its input, and if it ended sooner, the ranks would die of their next print."""
    with suppress(OSError):
        source = os.readlink(f"/proc/{pid}/fd/0")
        return source.startswith("pipe:") and source != os.readlink("/proc/self/fd/0") and not _handles(pid, number)
    return False


def _send(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _traps(command: list[str], number: signal.Signals) -> bool:
    """Whether a wrapper sets a trap for it, which a shell cannot do for a signal that was ignored at its start."""
    texts = [os.fsencode(word) for word in command]
    for path in filter(os.path.isfile, command):
        with suppress(OSError), open(path, "rb") as file:
            texts.append(file.read(2**16))
    trap = re.compile(rb"\btrap\s.*\b(?:SIG)?(?:%s|%d)\b" % (number.name[3:].encode(), number))
    return any(map(trap.search, texts))


class _Family:
    """The command, and all that it has started."""

    def __init__(self, command: int) -> None:
        self.code: int | None = None  # the command's; negative for a signal
        self._command = command
        self._ending: int | None = None
        self._signalled: set[int] = set()
        self._saving: set[int] = set()  # they had a handler for the signal that ends the job
        self._deadline: float | None = None

    def reap(self) -> bool:
        """Whether any process is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._command:
                    self.code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def pass_on(self, number: int) -> None:
        if number in ENDING_SIGNALS:
            self._signalled.clear()
            self._end({self._command}, number)  # a launcher passes it on to its ranks, which have groups of their own
            return
        for pid in descendants(os.getpid()):
            if _handles(pid, number) and not _is_worker_of_handler(pid, number):
                _send(pid, number)

    def goes_on(self) -> bool:
        """A signal ends a wrapper at once, and its ranks may still have to save."""
        if self.code is None:
            return True
        number = self._ending or -self.code  # a scheduler may have signalled the wrapper itself
        if number not in ENDING_SIGNALS:
            return False
        orphans = {pid for pid, (parent, _) in processes().items() if parent == os.getpid()}
        self._end({int(_stat(pid)[2]) for pid in orphans - self._signalled}, number)
        is_saving = any(int(_stat(pid)[1]) for pid in self._saving)
        now = time.monotonic()
        self._deadline = min(self._deadline or now + _SAVE_WITHIN, now + (_SAVE_WITHIN if is_saving else _DRAIN_WITHIN))
        return now < self._deadline

    def _end(self, groups: set[int], number: int) -> None:
        self._ending = number
        family = descendants(os.getpid())
        self._saving |= {pid for pid in family if _handles(pid, number)}
        members = [pid for pid in family if int(_stat(pid)[2]) in groups and pid not in self._signalled]
        self._signalled.update(members)
        for pid in members:
            if not _is_filter(pid, number):
                _send(pid, number)


def _keep(orders: int, open_files: int, command: list[str]) -> int:
    adopt_orphans()
    os.set_inheritable(orders, False)
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    # A scheduler may signal every process of the job. What is ignored here stays so in wrappers and launchers.
    for number in (*PASSED_SIGNALS, signal.SIGCHLD):
        is_ignored = number in USER_SIGNALS and not _traps(command, number)
        signal.signal(number, signal.SIG_IGN if is_ignored else lambda *_: None)
    try:
        family = _Family(
            os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
        )
    except OSError as error:
        print(f"faultledger: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    while family.reap() and family.goes_on():
        ready = select.select([orders, woken], [], [], None if family.code is None else 0.2)[0]
        if woken in ready:
            os.read(woken, 4096)
        if orders in ready:
            if not (order := os.read(orders, 1)):
                break
            family.pass_on(order[0])
    while family.reap():
        kill(descendants(os.getpid()))
        time.sleep(0.01)
    assert family.code is not None
    return family.code if family.code >= 0 else 128 - family.code


if __name__ == "__main__":
    sys.exit(_keep(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
