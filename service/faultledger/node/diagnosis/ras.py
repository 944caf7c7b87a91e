"""NCCL's RAS service as a second witness. It runs in threads of NCCL's own, and knows which processes answer."""

import re
import socket
import time
from collections import Counter
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from faultledger.node.diagnosis.evidence import MOST_INFERRED, Diagnosis, RankEvidence, name_ranks

_MAX_BYTES = 2**27
_MISSING_COMMA = re.compile(rb'(?<=[\d"el])(?=[ \r]{0,8}\n *")')  # NCCL 2.28.9 leaves one out in `missing_ranks`


class RasStatus(Struct, omit_defaults=True, gc=False):
    async_error: int = 0
    unresponsive: bool = False
    considered_dead: bool = False


class RasRank(Struct, gc=False):
    rank: int  # within its communicator
    host: str  # an IP address
    pid: int
    status: RasStatus = msgspec.field(default_factory=RasStatus)
    collective_counts: dict[str, int] = {}


class RasCommunicator(Struct):
    size: int
    ranks: list[RasRank] = []
    missing_ranks: list[RasRank] = []


class RasReport(Struct):
    communicators: list[RasCommunicator]


def parse_ras(data: bytes) -> RasReport:
    """What `ncclras -f json` prints. Raises ValueError."""
    return msgspec.json.decode(_MISSING_COMMA.sub(b",", data), type=RasReport)


def ask_ras(address: str = "localhost:28028", timeout: float = 5) -> RasReport | None:
    """None if there is no whole answer in time, or if NCCL is older than 2.28.7 and has no JSON."""
    deadline = time.monotonic() + timeout
    host, _, port = address.rpartition(":")
    # RAS waits this long for each silent process, and must then still have time to answer. 0 would be for ever.
    commands = b"SET FORMAT json\nTIMEOUT %d\nSTATUS\n" % max(1, int(timeout / 3))
    answer = bytearray()
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout) as connection:
            connection.sendall(commands)
            while (left := deadline - time.monotonic()) > 0 and len(answer) < _MAX_BYTES:
                connection.settimeout(left)
                if not (part := connection.recv(2**20)):
                    return parse_ras(bytes(answer).removeprefix(b"OK\nOK\n"))
                answer += part
    except (OSError, ValueError, OverflowError, RecursionError):
        pass
    return None


def weigh_ras(diagnosis: Diagnosis, report: RasReport, evidence: Mapping[int, RankEvidence], size: int) -> None:
    """Notes whether RAS agrees. Only a process that it cannot reach changes the verdict: counts miss too much."""
    if not (rank_of := _identify(report, evidence, size)):
        diagnosis.notes.append("NCCL's RAS answered for other processes than this job's, and was ignored.")
        return
    lost, behind, failing = set(), set(), set()
    for communicator in report.communicators:
        most = max((sum(each.collective_counts.values()) for each in communicator.ranks), default=0)
        for each in communicator.ranks + communicator.missing_ranks:
            if (rank := rank_of.get((each.host, each.pid))) is None:
                continue
            if each.status.unresponsive or each.status.considered_dead:
                lost.add(rank)
            elif each.collective_counts and sum(each.collective_counts.values()) < most:
                behind.add(rank)
            if each.status.async_error not in (0, 7):  # 7 is "in progress"
                failing.add(rank)
    if failing:
        diagnosis.notes.append(f"NCCL's RAS reports an error on {name_ranks(failing)}.")
    # A rank that has exited may only have timed out. If half are lost, it may be the one that answered that is cut off.
    lost -= {rank for rank, each in evidence.items() if each.state == "exited"}
    is_telling = 0 < len(lost) <= MOST_INFERRED and (len(lost) == 1 or 2 * len(lost) < size)
    named = set(diagnosis.ranks)
    if is_telling and diagnosis.verdict == "unknown" and diagnosis.waiting:
        diagnosis.notes.append(diagnosis.reason)
        diagnosis.verdict, diagnosis.ranks = "stuck", sorted(lost)
        diagnosis.reason = f"The job waits, and NCCL's RAS cannot reach {name_ranks(lost)}."
    elif is_telling and diagnosis.verdict == "stuck" and named.isdisjoint(lost):
        diagnosis.verdict, diagnosis.ranks = "unknown", []
        diagnosis.reason = f"The dumps point to {name_ranks(named)}, but NCCL's RAS cannot reach {name_ranks(lost)}."
    elif lost:
        diagnosis.notes.append(f"NCCL's RAS cannot reach {name_ranks(lost)}.")
    elif diagnosis.verdict == "stuck" and named & behind:
        diagnosis.notes.append(f"NCCL's RAS agrees: it counts fewer collectives on {name_ranks(named & behind)}.")
    elif diagnosis.verdict == "stuck":
        diagnosis.notes.append(f"NCCL's RAS does not show {name_ranks(named)} behind, but it counts only launches.")


def _identify(report: RasReport, evidence: Mapping[int, RankEvidence], size: int) -> dict[tuple[str, int], int]:
    """The job's rank of each process. Another job on the node may own the port, and containers repeat process ids."""
    pids = {rank: each.pid for rank, each in evidence.items() if each.pid}
    for communicator in report.communicators:
        everyone = communicator.ranks + communicator.missing_ranks
        if communicator.size == size and all(pids.get(each.rank, each.pid) == each.pid for each in everyone):
            return {(each.host, each.pid): each.rank for each in everyone}
    processes = {(each.host, each.pid) for one in report.communicators for each in one.ranks + one.missing_ranks}
    uses = Counter(pids.values()) + Counter(pid for _, pid in processes)
    by_pid = {pid: rank for rank, pid in pids.items() if uses[pid] == 2}
    found = {(host, pid): by_pid[pid] for host, pid in processes if pid in by_pid}
    return found if 2 * len(found) > len(processes) else {}
