"""Reads a command's error output for what went wrong first, and whether that was only the loss of a peer."""

import re

from msgspec import Struct

_LONGEST_LINE = 2000
_ERRORS_LAST = 120  # seconds
# `torchrun --tee` puts the role and the local rank first, and PyTorch the rank before a traceback or a log line.
_PREFIX = re.compile(r"(?P<tee>\[(?!rank\d+\]:(?!\[rank))[A-Za-z_][\w-]{0,63}\d\]:)?(?:\[rank(?P<rank>\d{1,9})\]: ?)?")
_ERROR = re.compile(
    r"(?:\w+\.)*\w*(?:Error|Exception)(?::|$)|Fatal Python error|\s*what\(\):|.*Watchdog caught collective operation"
)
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


class ErrorReader:
    def __init__(self) -> None:
        self.has_summary = False  # torchrun has said its last word on a failure
        self._is_in_summary = False
        self._rest = b""
        self._own = self._peers = Failure()
        self._stranded: set[int | str | None] = set()  # the workers that have lost a peer
        self._worker: tuple[int, int] | None = None
        self._last_line = ""
        self._error_at = 0.0

    def feed(self, chunk: bytes, now: float) -> None:
        if now - self._error_at > _ERRORS_LAST:  # the program went on, so its errors so far were not fatal
            self._own = self._peers = Failure()
            self._worker, self._error_at = None, now
            self._stranded.clear()
        before = self._own, self._peers, self._worker
        *lines, rest = (self._rest + chunk).split(b"\n")
        self._rest = rest[:_LONGEST_LINE]
        for line in lines:
            self._read(line[:_LONGEST_LINE].decode(errors="replace").replace("\0", "").rstrip())
        if before != (self._own, self._peers, self._worker):
            self._error_at = now

    def failure(self) -> Failure:
        """A rank with an error of its own counts before one that lost a peer, which may be its neighbour."""
        first = self._own if self._own.error else self._peers
        code, local_rank = self._worker or (None, None)
        # A rank that loses a peer exits or aborts. Any other signal has another cause.
        if first.lost_a_peer and code is not None and code < 0 and code not in (-6, -15):
            first = Failure()
        return Failure(
            error=first.error or ("" if self._worker else self._last_line),
            lost_a_peer=first.lost_a_peer,
            rank=first.rank,
            local_rank=local_rank,
            worker_code=code,
        )

    def _read(self, line: str) -> None:
        prefix = _PREFIX.match(line)
        assert prefix  # each part is optional
        rank, text = int(prefix["rank"]) if prefix["rank"] else None, line[prefix.end() :]
        self._last_line = text or self._last_line
        if self._worker:
            self.has_summary |= self._is_in_summary and text.startswith("=====")
            self._is_in_summary |= text.startswith("Root Cause (first observed failure)")
            return
        if found := _WORKER_FAILED.search(text):
            self._worker = int(found[1]), int(found[2])
        elif _ERROR.match(text) and not _LAUNCHERS_OWN.match(text):
            if rank is None and (named := _RANK_IN_TEXT.search(text)):
                rank = int(named[1])
            failure = Failure(error=text.strip(), rank=rank, lost_a_peer=bool(_PEER_IS_GONE.search(text)))
            worker = {name for name in (rank, prefix["tee"]) if name is not None}
            if failure.lost_a_peer:
                self._stranded |= worker or {None}
                self._peers = self._peers if self._peers.error else failure
            elif not (self._own.error or self._follows_a_loss(worker)):
                self._own = failure

    def _follows_a_loss(self, worker: set[int | str]) -> bool:
        """A worker that has lost a peer goes on to read garbage, or fails as it shuts down.

        Where a line does not say whose it is, only the order is left to go by.
        """
        return bool(worker & self._stranded if worker else self._stranded)
