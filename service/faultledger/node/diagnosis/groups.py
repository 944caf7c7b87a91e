"""Puts the ranks' dumps side by side: each process group's members, and how far each has come in it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from faultledger.node.diagnosis.evidence import Operation, RankEvidence


@dataclass(eq=False)
class ProcessGroup:
    backend: str
    name: str
    description: str | None
    members: tuple[int, ...]
    listed: bool  # or else the members are inferred, and some may be left out
    collectives: dict[int, dict[int, Operation]] = field(default_factory=dict)  # by rank, then number
    counters: dict[int, tuple[int, int]] = field(default_factory=dict)  # by rank; only if they count collectives

    def __str__(self) -> str:
        return f"group {self.name}" + (f" ({self.description})" if self.description else "")

    @cached_property
    def queued(self) -> dict[int, int]:
        """The newest collective of each member for which that is known."""
        newest = {rank: last for rank, (last, _) in self.counters.items()}
        return newest | {rank: max(own) for rank, own in self.collectives.items()}

    @cached_property
    def finished(self) -> dict[int, int]:
        """The collective up to which each of those has finished all."""
        finished = dict(self.queued)
        for rank, own in self.collectives.items():
            if unfinished := [number for number, operation in own.items() if not operation.finished]:
                finished[rank] = min(unfinished) - 1
                if rank in self.counters and min(unfinished) == min(own):
                    # A rank that queued more than the ring buffer holds has lost its oldest unfinished entries.
                    finished[rank] = min(finished[rank], max(self.counters[rank][1], 0))
        return finished

    @cached_property
    def passed(self) -> int:
        """The newest collective that a member has finished, and that none is known not to have queued."""
        if not self.listed:
            return -1
        shown = max((self.finished[rank] for rank in self.collectives), default=-1)
        if len(self.queued) == len(self.members):
            # A counter with no entry beside it may be a send's, so it takes half of the members to say so.
            shown = max(shown, sorted(self.finished.values())[len(self.members) // 2])
        return min(shown, min(self.queued.values(), default=-1))

    @cached_property
    def awaited(self) -> int:
        """The newest collective that is unfinished on some member."""
        return max((last for rank, last in self.queued.items() if last > self.finished[rank]), default=-1)


class GroupTable:
    def __init__(self, evidence: Mapping[int, RankEvidence]) -> None:
        self.unfinished: dict[int, list[tuple[ProcessGroup, Operation]]] = defaultdict(list)  # by rank, oldest first
        # One name can stand for several groups with no member in common, as after a split.
        self._lists: dict[str, dict[int, tuple[int, ...]]] = defaultdict(dict)  # by name, then member
        self.member_lists: list[tuple[int, ...]] = []
        for rank, each in evidence.items():
            for name, members in ((each.dump.members if each.dump else {}) | each.members).items():
                if rank not in self._lists[name] and rank in members:
                    self._lists[name].update(dict.fromkeys(members, members))
                    self.member_lists.append(members)
        self.ranks = set(evidence).union(*self.member_lists)
        if "0" not in self._lists:  # nothing lists the whole job, but its ranks have no gaps
            self.ranks.update(range(max(self.ranks, default=0)))
        self._groups: dict[tuple[str, str, int | None], ProcessGroup] = {}
        callers: dict[ProcessGroup, set[int]] = defaultdict(set)
        for rank, each in evidence.items():
            for operation in each.dump.operations if each.dump else ():
                group = self._group_of(each, operation)
                callers[group].add(rank)
                if operation.peers is None:
                    group.collectives.setdefault(rank, {})[operation.number] = operation
                if not operation.finished:
                    self.unfinished[rank].append((group, operation))
        self.groups = list(self._groups.values())
        for group in self.groups:
            if not group.listed:
                is_default = group.description == "default_pg" or (group.name == "0" and not group.description)
                group.members = tuple(sorted(self.ranks if is_default else callers[group]))
            _add_counters(group, evidence)

    def _group_of(self, each: RankEvidence, operation: Operation) -> ProcessGroup:
        members = self._lists.get(operation.group, {}).get(each.rank, ())
        key = (operation.backend, operation.group, members[0] if members else None)
        if key not in self._groups:
            description = each.dump.descriptions.get(operation.group) if each.dump else None
            self._groups[key] = ProcessGroup(operation.backend, operation.group, description, members, bool(members))
        return self._groups[key]


def _add_counters(group: ProcessGroup, evidence: Mapping[int, RankEvidence]) -> None:
    """They also count sends and receives, so they are used only where every entry bears them out."""
    if group.backend == "gloo":
        return
    dumps = ((rank, evidence[rank].dump) for rank in group.members if rank in evidence)
    counters = {rank: dump.counters[group.name] for rank, dump in dumps if dump and group.name in dump.counters}
    newest = {rank: max(own) for rank, own in group.collectives.items()}
    if newest and all(rank in counters and counters[rank][0] == newest[rank] for rank in newest):
        top = max(newest.values())
        # One that is past every entry may count something else.
        group.counters = {rank: pair for rank, pair in counters.items() if pair[0] <= top}
