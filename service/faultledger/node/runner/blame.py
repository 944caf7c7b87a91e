"""Puts a failure into words, and says whether a node could be its cause."""

import re
import signal
from collections.abc import Iterable
from typing import Any, NamedTuple

from faultledger.model.entries import JobDiagnosis, Symptom
from faultledger.model.view_types import PlacementView
from faultledger.node.diagnosis.evidence import name_ranks
from faultledger.node.runner.errors import Failure
from faultledger.node.runner.launch import Stuck
from faultledger.node.runner.link import Status
from faultledger.node.runner.watch.slowness import SlowNode
from faultledger.node.runner.watch.stalls import Finding

# These go first: CUDA and gloo report the program's mistakes in the words, and with the signals, of their own faults.
_PROGRAM_ERROR = re.compile(
    r"out of memory|OutOfMemory|MemoryError|bad_alloc|ALLOC_FAILED|can't allocate memory|Cannot allocate memory"
    r"|device-side assert|invalid (?:device ordinal|argument|configuration|usage)|ncclInvalid|no kernel image"
    r"|preamble\.length|mismatch between collectives|No space left|shared memory",
    re.IGNORECASE,
)
_DEVICE_OR_NETWORK_ERROR = re.compile(
    r"\b(?:CUDA|HIP|NPU|ACL|NCCL|HCCL|ECC|NVLink)\b.{0,40}\b(?:error|failure|failed)|AcceleratorError|\bXid\b"
    r"|CU(?:BLAS|DNN)_STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR)|nccl(?:System|UnhandledCuda|Internal)Error"
    r"|uncorrectable|fallen off the bus|No CUDA GPUs are available|\bibv_\w+|Network is (?:down|unreachable)"
    r"|No route to host",
    re.IGNORECASE,
)
# Not a key, or part of a path.
_NAN = re.compile(r"(?<![/.-])\bnans?\b(?!['\"/])|\bnon-?finite\b|\bnot finite\b", re.IGNORECASE)
# Nobody sends these to ask a process to end.
_FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT, signal.SIGKILL)
# How torch.multiprocessing, `subprocess` and a data loader report the signal that ended a child.
_CHILD_SIGNAL = re.compile(r"(?:terminated with signal |died with <Signals\.)(SIG\w+)|is killed by signal: ([\w -]+)")
_SIGNALS_BY_NAME = {name: number for number in _FATAL_SIGNALS for name in (number.name, signal.strsignal(number))}
_PYTHON_EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception)(?::|$)")
_LONGEST_ERROR = 2000


class RoundFault(NamedTuple):
    error: str
    ranks: tuple[int, ...] = ()
    lost: tuple[str, ...] = ()
    exit_code: int | None = None
    command_code: int | None = None  # what the job ends with, if it is not restarted
    symptom: Symptom = "crash"
    culprit: str | None = None
    diagnosis: JobDiagnosis | None = None

    def entry(self, recovery: int) -> dict[str, Any]:
        told = {"ranks": self.ranks, "lost": self.lost, "exit_code": self.exit_code, "culprit": self.culprit}
        told |= {"error": self.error[:_LONGEST_ERROR], "symptom": self.symptom}
        return {"type": "agent", "message": "fault", "recovery": recovery, "diagnosis": self.diagnosis, **told}


class Notice(NamedTuple):
    """It stops nothing. One with no symptom clears the last."""

    error: str
    symptom: Symptom | None = None
    ranks: tuple[int, ...] = ()
    culprit: str | None = None
    ok: bool | None = None
    diagnosis: JobDiagnosis | None = None

    def entry(self) -> dict[str, Any]:
        told = self._replace(error=self.error[:_LONGEST_ERROR])._asdict() if self.symptom else {}
        return {"type": "agent", "message": "notice", **told}


def lost(nodes: list[str]) -> RoundFault:
    return RoundFault("no answer from the runner", lost=tuple(nodes))


def crash(view: PlacementView, node: str, status: Status) -> RoundFault:
    failure = status.failure or Failure()
    code = status.exit_code if failure.worker_code is None else max(-255, min(failure.worker_code, 255))
    if failure.lost_a_peer:
        error = f"no rank can be named, as {_who(node, failure.rank)} only lost a peer: {failure.error}"
        return RoundFault(error, exit_code=code, command_code=status.exit_code)
    rank = _who(node, failure.rank, failure.local_rank)
    error = f"{rank}: {failure.error}" if failure.error else f"{rank} ended with no error message"
    ending = -code if code < 0 else code - 128  # a shell gives 128 and the signal
    if child := _CHILD_SIGNAL.search(failure.error):
        ending = _SIGNALS_BY_NAME.get(child[1] or child[2], 0)
    elif failure.rank is not None and _PYTHON_EXCEPTION.match(failure.error) and ending != signal.SIGKILL:
        ending = 0  # the exception ended it, and PyTorch's threads often crash in the shutdown that follows
    is_out_of_memory = ending == signal.SIGKILL and bool(status.oom_kills)
    if ending == signal.SIGKILL and status.oom_kills is not None:
        error += f" (SIGKILL: the host {'ran' if is_out_of_memory else 'did not run'} out of memory)"
    could_be_the_node = not (is_out_of_memory or _PROGRAM_ERROR.search(failure.error)) and bool(
        ending in _FATAL_SIGNALS or _DEVICE_OR_NETWORK_ERROR.search(failure.error) or reports_nan(status)
    )
    ranks = service_ranks(view, [(node, failure.local_rank)])
    return RoundFault(error, ranks, (), code, status.exit_code, culprit=node if could_be_the_node else None)


def reports_nan(status: Status) -> bool:
    return status.failure is not None and bool(_NAN.search(status.failure.error))


def hang(view: PlacementView, what: str, finding: Finding) -> RoundFault:
    reason = finding.diagnosis.reason
    error = f"{what}: {reason[0].lower()}{reason[1:].removesuffix('.')}"
    return RoundFault(error, service_ranks(view, finding.places), symptom="hang", culprit=finding.culprit)


def stuck(view: PlacementView, what: str, node: str, process: Stuck) -> RoundFault:
    error = f"{what}: {_who(node, process.rank, process.local_rank)} {process.how}"
    ranks = service_ranks(view, [(node, process.local_rank)])
    return RoundFault(error, ranks, symptom="hang", culprit=None if process.state == "t" else node)


def slow(view: PlacementView, found: SlowNode) -> RoundFault:
    error = f"{found.node} is slow: {name_ranks(found.ranks)} needs {found.ratio - 1:.0%} longer than its peers"
    ranks = service_ranks(view, [(found.node, local_rank) for local_rank in found.local_ranks])
    return RoundFault(f"{error} for its own part of a step", ranks, symptom="slow", culprit=found.node)


def _who(node: str, rank: int | None, local_rank: int | None = None) -> str:
    if rank is None and local_rank is None:
        return f"the command on {node}"
    return f"rank {rank} on {node}" if rank is not None else f"local rank {local_rank} on {node}"


def service_ranks(view: PlacementView, places: Iterable[tuple[str, int | None]]) -> tuple[int, ...]:
    """As the service counts: a rank for each device that it knows, or else one for the node."""
    own, first = {}, 0
    for node, size in zip(view.nodes, view.ranks or [1] * len(view.nodes), strict=True):
        own[node], first = range(first, first + size), first + size
    found: set[int] = set()
    for node, local_rank in places:
        is_known = local_rank is not None and local_rank < len(own[node])
        found.update([own[node][local_rank or 0]] if is_known else own[node])
    return tuple(sorted(found))
