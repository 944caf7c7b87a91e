"""Reads a command's output for what went wrong first, and whether that was only the loss of a peer."""

import re
import threading
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

STDOUT, STDERR, UNCAUGHT = 1, 2, 3  # the last has a line for each exception that ends a process which uses PyTorch
_LONGEST_LINE = 2000
_ERRORS_LAST = 120  # seconds
_LINES_AFTER_END = 20  # a wrapper may say this much after a program that has failed; more, and it has gone on
# `torchrun --tee` puts the role and the local rank first, and PyTorch the rank before a traceback or a log line.
_PREFIX = re.compile(r"(?P<tee>\[(?!rank\d+\]:(?!\[rank))[A-Za-z_][\w-]{0,63}\d\]:)?(?:\[rank(?P<rank>\d{1,9})\]: ?)?")
_ERROR = re.compile(
    r"(?:\w+\.)*\w*(?:Error|Exception)(?::|$)|Fatal Python error|\s*what\(\):|.*Watchdog caught collective operation"
)
_ABORT = re.compile(r"Fatal Python error|\s*what\(\):|.*Watchdog caught")
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_ROOT_CAUSE = re.compile(r"\s+rank\s+: (\d{1,9}) \(local_rank")
_RANK_IN_TEXT = re.compile(r"\bRank (\d{1,9})\] (?:Watchdog|Process group watchdog)")
_LAUNCHERS_OWN = re.compile(r"torch\.distributed\.elastic\.\S*(?:ChildFailedError|SignalException)")
_WORKER_FAILED = re.compile(r"failed \(exitcode: (-?\d{1,3})\) local_rank: (\d{1,4})\b")
# What gloo, NCCL, HCCL and the rendezvous say when the trouble is at the other end.
_PEER_IS_GONE = re.compile(
    r"connection (?:closed|reset) by (?:remote )?peer|gloo.*(?:read error|timed out|broken pipe|connect)"
    r"|timed out waiting \d+ms for|watchdog caught collective|ncclRemoteError|remote process exited"
    r"|NCCL communicator was aborted|Dist(?:Network|Store)Error|Rendezvous(?:Connection|Timeout)Error"
    r"|\bEI000[26]\b|retrieving ncclUniqueId from",
    re.IGNORECASE,
)


class Failure(Struct, kw_only=True, omit_defaults=True):
    error: str = ""
    lost_a_peer: bool = False
    rank: int | None = None  # as the program counts
    local_rank: int | None = None
    worker_code: int | None = None  # negative for a signal


class _Error(NamedTuple):
    failure: Failure
    worker: frozenset[int | str]  # its rank and its name in torchrun's tee, as far as its line gives them
    is_fatal: bool  # PyTorch puts the rank only before an exception that nothing caught


class ErrorReader:
    """`2>&1 | tee` moves the errors to stdout, and `>log 2>&1` out of sight. The stream that tells most counts."""

    def __init__(self) -> None:
        self._streams = {stream: _Stream(only_deaths=stream == UNCAUGHT) for stream in (STDERR, STDOUT, UNCAUGHT)}
        self._lock = threading.Lock()  # each stream has its own thread

    @property
    def has_summary(self) -> bool:
        """torchrun has said its last word on a failure."""
        return self._streams[STDERR].has_summary

    def feed(self, chunk: bytes, now: float, stream: int = STDERR) -> None:
        with self._lock:
            for number, each in self._streams.items():
                each.feed(chunk if number == stream else b"", now)
            if self._streams[stream].died_at == now:
                for number in self._streams.keys() - {stream}:
                    self._streams[number].lines = 0

    def failure(self) -> Failure:
        with self._lock:
            streams = self._streams.values()
            errors = max((each.errors for each in streams), key=lambda found: (_has_fatal(found), bool(found)))
            launcher = next((each for each in streams if each.failed), self._streams[STDERR])
            first = _cause(errors, launcher.failed_rank)
            code, local_rank = launcher.failed or (None, None)
        # A rank that loses a peer or raises an exception exits or aborts. Any other signal has another cause.
        if first and code is not None and code < 0 and code not in (-6, -15):
            first = first if first.is_fatal and not first.failure.lost_a_peer else None
        found = first.failure if first else Failure(error=launcher.last_line if code is None else "")
        return replace(found, local_rank=local_rank, worker_code=code)

    def ends_in_failure(self, now: float) -> bool:
        """Whether a rank died and nothing ran after that, whatever the exit code says."""
        streams = self._streams.values()
        has_death = any(each.died_at is not None and now - each.died_at <= _ERRORS_LAST for each in streams)
        return has_death and sum(each.lines for each in streams) <= _LINES_AFTER_END


def _has_fatal(errors: list[_Error]) -> bool:
    return any(each.is_fatal for each in errors)


def _cause(errors: list[_Error], first_to_end: int | None) -> _Error | None:
    """A rank with an error of its own counts before one that lost a peer, which may be its neighbour."""
    own = [each for each in errors if not each.failure.lost_a_peer]
    losses = [each for each in errors if each.failure.lost_a_peer]
    if fatal := next((each for each in own if each.is_fatal), None):
        return fatal
    # Any other may have been caught and only printed, unless the rank that ended first had lost no peer.
    is_other_first = first_to_end is not None and not any(each.failure.rank in (None, first_to_end) for each in losses)
    return next(iter(own + losses if is_other_first else losses + own), None)


class _Stream:
    def __init__(self, *, only_deaths: bool) -> None:
        self._only_deaths = only_deaths
        self.has_summary = False
        self.lines = 0  # of ordinary output, since a rank's death
        self._is_in_summary = False
        self._dying: set[int] = set()  # ranks that have begun the traceback of an exception that nothing caught
        self._rest = b""
        self.last_line = ""
        self._forget(0.0)

    def _forget(self, now: float) -> None:
        self.died_at: float | None = None
        self.errors: list[_Error] = []  # the first of each kind from each worker
        self._chaining: set[frozenset[int | str]] = set()
        self.failed: tuple[int, int] | None = None  # the exit code and local rank that torchrun saw first
        self.failed_rank: int | None = None
        self._error_at = now

    def feed(self, chunk: bytes, now: float) -> None:
        if now - self._error_at > _ERRORS_LAST:  # the program went on, so its errors so far were not fatal
            self._forget(now)
        *lines, rest = (self._rest + chunk).split(b"\n")
        self._rest = rest[:_LONGEST_LINE]
        for line in lines:
            self._read(line[:_LONGEST_LINE].decode(errors="replace").replace("\0", "").rstrip(), now)

    def _read(self, line: str, now: float) -> None:
        prefix = _PREFIX.match(line)
        assert prefix  # each part is optional
        rank, text = int(prefix["rank"]) if prefix["rank"] else None, line[prefix.end() :]
        self.last_line = text or self.last_line
        if text and rank is None and not text[0].isspace():
            self.lines += 1
        if found := _WORKER_FAILED.search(text):
            self.failed, self.failed_rank = (int(found[1]), int(found[2])), None
            self.died_at, self.lines, self._error_at = now, 0, now
        elif self.failed:
            self._read_summary(text)
        elif rank is not None and text.startswith("Traceback (most recent call last)"):
            self._dying.add(rank)
        elif text.startswith(_CHAINED):
            self._chaining.add(_worker(rank, prefix["tee"]))
        elif _ERROR.match(text) and not _LAUNCHERS_OWN.match(text):
            is_fatal = rank is not None or bool(_ABORT.match(text))
            if rank is None and (named := _RANK_IN_TEXT.search(text)):
                rank = int(named[1])
            failure = Failure(error=text.strip(), rank=rank, lost_a_peer=bool(_PEER_IS_GONE.search(text)))
            self._add(_Error(failure, _worker(rank, prefix["tee"]), is_fatal))
            self._error_at = now
            # A healthy program may print "[rank0]: Error: 0.05" as its last line.
            if rank is not None and (self._only_deaths or rank in self._dying or _ABORT.match(text)):
                self.died_at, self.lines = now, 0

    def _read_summary(self, text: str) -> None:
        if self._is_in_summary and self.failed_rank is None and (found := _ROOT_CAUSE.match(text)):
            self.failed_rank = int(found[1])
        if self._is_in_summary and text.startswith("====="):
            self.has_summary, self._is_in_summary, self.lines = True, False, 0
        self._is_in_summary |= text.startswith("Root Cause (first observed failure)")

    def _add(self, new: _Error) -> None:
        is_chained = new.worker in self._chaining
        self._chaining.discard(new.worker)
        lost = new.failure.lost_a_peer
        # A worker that has lost a peer goes on to read garbage, or fails as it shuts down. Where a line does not say
        # whose it is, only the order is left to go by.
        losses = (each for each in self.errors if each.failure.lost_a_peer)
        if not lost and any(not new.worker or each.worker & new.worker for each in losses):
            return
        # A worker's earlier error was caught, unless it was fatal or led to this one. Nothing leads to a peer's loss.
        for each in [each for each in self.errors if each.worker == new.worker and not each.failure.lost_a_peer]:
            if lost if is_chained else not each.is_fatal:
                self.errors.remove(each)
        if not any((each.worker, each.failure.lost_a_peer) == (new.worker, lost) for each in self.errors):
            self.errors.append(new)


def _worker(rank: int | None, tee: str | None) -> frozenset[int | str]:
    return frozenset(name for name in (rank, tee) if name is not None)
