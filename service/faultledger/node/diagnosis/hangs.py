"""The verdict on a hang. A rank waits in its oldest unfinished operation, and a culprit waits for nobody."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from faultledger.node.diagnosis.evidence import (
    MOST_INFERRED,
    Diagnosis,
    RankEvidence,
    StackFrame,
    StackGroup,
    Waiting,
    name_ranks,
)
from faultledger.node.diagnosis.groups import GroupTable, ProcessGroup
from faultledger.node.diagnosis.ras import RasReport, weigh_ras

# One member can finish these while another has not begun.
_ROOTED = {"broadcast", "reduce", "gather", "scatter", "_broadcast_oop", "_reduce_oop", "coalesced"}
# Calls of torch.distributed that can block with no entry in the recorder.
_UNRECORDED = {"send", "recv", "monitored_barrier", "_store_based_barrier", "_new_process_group_helper"}


@dataclass(eq=False)
class _Wait:
    group: ProcessGroup | None
    operation: str
    number: int | None
    ranks: list[int] = field(default_factory=list)
    waits_for: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        return self.operation + (f" {self.number} of {self.group}" if self.group else "")


def diagnose(evidence: Iterable[RankEvidence], ras: RasReport | None = None) -> Diagnosis:
    """Give every rank of the job, as of one moment. One that is left out counts as having left no dump."""
    hang = _Hang({each.rank: each for each in sorted(evidence, key=lambda each: each.rank)})
    diagnosis = _mismatch(hang.table) or hang.verdict()
    near = hang.waits_behind(diagnosis.ranks)
    for wait in dict.fromkeys([*near, *hang.waits]):
        group, description = (wait.group.name, wait.group.description) if wait.group else (None, None)
        diagnosis.waiting.append(Waiting(wait.ranks, wait.waits_for, group, description, wait.operation, wait.number))
    if ras:
        weigh_ras(diagnosis, ras, hang.evidence, len(hang.table.ranks))
    named = [hang.evidence[rank] for rank in diagnosis.ranks if rank in hang.evidence]
    diagnosis.nodes = sorted({each.node for each in named if each.node})
    diagnosis.missing = sorted(hang.missing)
    diagnosis.stacks = _group_stacks(hang.evidence.values(), set(diagnosis.ranks))
    return diagnosis


class _Hang:
    def __init__(self, evidence: dict[int, RankEvidence]) -> None:
        self.evidence = evidence
        self.table = table = GroupTable(evidence)
        self.missing = table.ranks - {rank for rank, each in evidence.items() if each.dump is not None}
        self.stopped = {rank for rank, each in evidence.items() if each.state == "stopped"}
        # A rank whose device has failed goes on queueing, and never sees its work finish. Others have then finished a
        # collective that needs it, and that it holds as unfinished behind another.
        self.failed = {
            rank
            for rank, unfinished in table.unfinished.items()
            for group, op in unfinished[1:]
            if op.peers is None and op.number <= group.passed and op.name not in _ROOTED and group.backend != "gloo"
        }
        self.waits = self._find_waits()
        self.waits_on: dict[int, list[_Wait]] = defaultdict(list)
        for wait in self.waits:
            for rank in wait.waits_for:
                self.waits_on[rank].append(wait)

    def _find_waits(self) -> list[_Wait]:
        waits: list[_Wait] = []
        collectives: dict[tuple[ProcessGroup, int], _Wait] = {}
        for rank, each in self.evidence.items():
            if rank in self.stopped or rank in self.failed:
                continue
            if not (unfinished := self.table.unfinished.get(rank)):
                call = _unrecorded_call(each.stack)
                if call or each.blocked_on is not None:
                    waits.append(_Wait(None, call or "a send or receive", None, [rank], sorted(each.blocked_on or ())))
                continue
            group, operation = unfinished[0]
            if operation.peers is not None:
                waits.append(_Wait(group, operation.name, operation.number, [rank], _peers(group, operation.peers)))
            else:
                number = min(operation.number, group.finished[rank] + 1)
                name = operation.name if number == operation.number else "collective"
                collectives.setdefault((group, number), _Wait(group, name, number)).ranks.append(rank)
        for (group, number), wait in collectives.items():
            there = set(wait.ranks)
            behind = [rank for rank in group.members if group.finished.get(rank, -1) < number and rank not in there]
            # If the rest of the group has finished it, these few wait for nobody: the fault is on their side.
            is_few = len(there) == 1 or (2 * len(there) < len(group.members) and len(there) <= MOST_INFERRED)
            if number <= group.passed and wait.operation not in _ROOTED and group.backend != "gloo":
                behind = []  # every member has taken part
            if group.listed and len(group.members) == 1:
                continue  # it needs nobody else
            if behind or not is_few or number > group.passed:
                wait.waits_for = sorted(behind)
                waits.append(wait)
        return waits

    def waits_behind(self, ranks: Iterable[int]) -> list[_Wait]:
        """The waits that lead to these ranks, nearest first."""
        found: dict[_Wait, None] = {}
        queue = deque(ranks)
        while queue:
            for wait in self.waits_on.get(queue.popleft(), ()):
                if wait not in found:
                    found[wait] = None
                    queue.extend(wait.ranks)
        return list(found)

    def _awaited(self) -> set[int]:
        """Later operations count too: one stuck rank can keep the others from reaching their wait for a second."""
        awaited = set(self.waits_on)
        for group in self.table.groups:
            if group.awaited >= 0:
                awaited.update(rank for rank in group.members if group.finished.get(rank, -1) < group.awaited)
        for unfinished in self.table.unfinished.values():
            for group, operation in unfinished:
                awaited.update(_peers(group, operation.peers) if operation.peers else ())
        return awaited

    def verdict(self) -> Diagnosis:
        has_gloo = any(group.backend == "gloo" for group in self.table.groups)
        if len(self.missing) == len(self.table.ranks) and not self.waits:
            return Diagnosis("unknown", [], "No rank left a dump.")
        if not self.waits and not self.table.unfinished:
            diagnosis = Diagnosis("none", [], "Nothing is unfinished.")
            if not any(each.dump and (each.dump.operations or each.dump.counters) for each in self.evidence.values()):
                diagnosis.notes.append("The dumps are empty: set TORCH_FR_BUFFER_SIZE to turn the recorder on.")
            if self.missing:
                diagnosis.notes.append(f"No dump of {name_ranks(self.missing)}.")
            if has_gloo:
                diagnosis.notes.append(
                    "gloo records a collective that timed out as finished: dump before the time-out."
                )
            return diagnosis
        free = self.table.ranks.difference(*(wait.ranks for wait in self.waits))
        awaited = self._awaited()
        if any(wait.group is None and not wait.waits_for for wait in self.waits):
            # The peer of an unrecorded call is unknown, but it leads to the one rank that is not waiting.
            awaited |= free if len(free) == 1 else self.stopped
        if len(self.failed) > max(1, len(self.table.ranks) // 2):
            reason = (
                "Most ranks hold work that others have finished, so the dumps are not of one moment of one attempt."
            )
            return Diagnosis("unknown", [], reason)
        if not self.waits and self.stopped:
            return Diagnosis("unknown", [], f"No running rank waits for the stopped {name_ranks(self.stopped)}.")
        unseen = self.missing - self.stopped
        culprits = (free & awaited) - unseen
        culprits |= free & awaited if len(free) == 1 else self._unexplained(unseen & free, culprits)
        if not culprits:
            return Diagnosis("unknown", [], self._why_unknown())
        diagnosis = Diagnosis("stuck", sorted(culprits), self._why_stuck(sorted(culprits)))
        if others := unseen - culprits:
            diagnosis.notes.append(f"No dump of {name_ranks(others)}, which may be waiting or stuck too.")
        if len(culprits) > 1 and has_gloo and not any(each.stack for each in self.evidence.values()):
            diagnosis.notes.append("gloo records no send or receive, so one of these may be waiting for another.")
        return diagnosis

    def _unexplained(self, unseen: set[int], culprits: set[int]) -> set[int]:
        """Ranks with no dump that are named. Healthy ranks lose dumps too, so nothing else may explain the wait."""
        suspects = {rank for wait in self.waits if unseen.issuperset(wait.waits_for) for rank in wait.waits_for}
        if culprits and suspects:
            behind = self.waits_behind(culprits)
            held_up = culprits.union(*(wait.ranks for wait in behind))
            shared = [members for members in self.table.member_lists if len(members) < len(self.table.ranks)]
            for members in shared + [group.members for group in {wait.group for wait in behind} if group]:
                if not held_up.isdisjoint(members):
                    suspects = suspects.difference(members)
        # One that is known to run no Python is not waiting quietly, so it goes before those of which nothing is known.
        silent = {rank for rank in suspects if rank in self.evidence and self.evidence[rank].state == "unresponsive"}
        suspects = silent or suspects
        too_many = len(suspects) > MOST_INFERRED or (not silent and 2 * len(unseen) >= len(self.table.ranks))
        return set() if too_many and len(silent or unseen) > 1 else suspects

    def _why_stuck(self, culprits: list[int]) -> str:
        by_state = defaultdict(list)
        for rank in culprits:
            by_state[self._state(rank)].append(rank)
        parts = [f"{name_ranks(ranks)} ({state})" for state, ranks in list(by_state.items())[:3]]
        if rest := [rank for ranks in list(by_state.values())[3:] for rank in ranks]:
            parts.append(name_ranks(rest))
        direct = [wait for rank in culprits for wait in self.waits_on.get(rank, ())]
        where = f" in {max(direct, key=lambda wait: len(wait.ranks))}" if direct else ""
        return f"The job waits{where} for {' and '.join(parts)}."

    def _state(self, rank: int) -> str:
        each = self.evidence.get(rank) or RankEvidence(rank)
        if each.state in ("stopped", "exited"):
            state = "stopped by a signal" if each.state == "stopped" else "exited"
        elif rank in self.table.unfinished:
            state = "still in work that others have finished, as with a failed device"
        elif each.stack:
            own = (frame for frame in each.stack if "/lib/python" not in frame.file and "-packages/" not in frame.file)
            state = f"in {next(own, each.stack[0])}"
        elif each.state == "unresponsive":
            state = "not answering"
        else:
            state = "no dump" if each.dump is None else "nothing queued"
        return f"on {each.node}, {state}" if each.node else state

    def _why_unknown(self) -> str:
        if lacking := self.missing & self.waits_on.keys():
            return f"The dumps say too little: there is none of {name_ranks(lacking)}, for which others wait."
        for wait in self.waits:
            if wait.waits_for:
                continue
            if wait.group and wait.number is not None and wait.number <= wait.group.passed:
                return f"Only some members have finished {wait} and none is behind, as when the network fails."
            if wait.group and wait.group.listed and len(wait.ranks) == len(wait.group.members):
                return f"All of {name_ranks(wait.ranks)} wait in {wait} and none is behind, as when the network fails."
            return f"No rank is known to be behind in {wait}, and the evidence does not say which ranks it needs."
        if not self.waits:
            return f"Work is unfinished on {name_ranks(self.table.unfinished)}, but no rank waits for it."
        wait_of = {rank: wait for wait in self.waits for rank in wait.ranks}
        path: dict[int, int] = {}
        rank = self.waits[0].ranks[0]
        while rank in wait_of and rank not in path:
            path[rank] = len(path)
            rank = wait_of[rank].waits_for[0]
        circle = name_ranks(list(path)[path.get(rank, 0) :])
        return f"The waits of {circle} form a circle: calls in different orders, or a failed link between them."


def _peers(group: ProcessGroup, peers: tuple[int, ...]) -> list[int]:
    is_known = group.listed or group.description == "default_pg"
    return sorted(group.members[peer] for peer in peers if is_known and peer < len(group.members))


def _unrecorded_call(stack: tuple[StackFrame, ...]) -> str | None:
    calls = (frame.function for frame in stack if frame.file.endswith("distributed_c10d.py"))
    return next((call for call in calls if call in _UNRECORDED), None)


def _mismatch(table: GroupTable) -> Diagnosis | None:
    for group in table.groups:
        oldest = {done + 1 for rank, done in group.finished.items() if done < group.queued[rank]}
        for number in sorted(oldest):
            callers = defaultdict(list)
            for rank, own in group.collectives.items():
                if operation := own.get(number):
                    callers[operation.name, operation.payload].append(rank)
            if len(callers) < 2:
                continue
            camps = sorted(callers.items(), key=lambda item: -len(item[1]))
            is_tie = len(camps[0][1]) == len(camps[1][1])
            minority = [] if is_tie else sorted(rank for _, ranks in camps[1:] for rank in ranks)
            calls = [
                f"{name_ranks(ranks)} called {name}{payload and ' of '}{payload}" for (name, payload), ranks in camps
            ]
            reason = f"At collective {number} of {group}, {' but '.join(calls[:3])}: a fault of the program."
            return Diagnosis("mismatch", minority, reason)
    return None


def _group_stacks(evidence: Iterable[RankEvidence], culprits: set[int]) -> list[StackGroup]:
    """Stacks are alike if they pass through the same lines, wherever each node has installed the files."""
    groups: dict[tuple[tuple[str, int, str], ...], StackGroup] = {}
    for each in evidence:
        if stack := each.stack or (each.dump.stack if each.dump else ()):
            key = tuple((frame.file.rpartition("/")[2], frame.line, frame.function) for frame in stack)
            groups.setdefault(key, StackGroup([], stack)).ranks.append(each.rank)
    return sorted(groups.values(), key=lambda group: (culprits.isdisjoint(group.ranks), len(group.ranks)))
