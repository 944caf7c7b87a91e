"""What every rule works with while one entry or timer is folded: the time, the state, and what is left to settle."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from faultledger.core.job_rows import Job, Trouble
from faultledger.core.policy import UNLISTED, CodeRules
from faultledger.core.rows import Fault, Node, Row, Target
from faultledger.core.state import State
from faultledger.core.timers import SUSPENDED
from faultledger.model.names import WHOLE_NODE
from faultledger.model.output import Decision, FaultRecord, Issued, JobRecord, Note, OutageRecord, RecoveryRecord
from faultledger.model.times import iso

MAX_CAUSES = 16
DEADLINE = "deadline"


class Why(NamedTuple):
    """Why a standing may fall."""

    rule: str
    reason: str
    causes: tuple[int, ...] = ()
    actor: str | None = None


def first_and_latest(positions: Iterable[int]) -> list[int]:
    ordered = sorted(set(positions))
    del ordered[1 : 1 - MAX_CAUSES]
    return ordered


class Fold:
    def __init__(self, state: State, *, keep_audit: bool) -> None:
        self.state = state
        self.keep_audit = keep_audit
        self.now = 0
        self.position = 0
        self.firing = False

        self.to_review: dict[str, Fault] = {}
        self.touched: set[str] = set()
        self.why: dict[tuple[str, str], Why] = {}
        self.general_why: Why | None = None
        self.job_events: dict[str, list[tuple[str, Any]]] = {}
        self.job_troubles: dict[str, list[Trouble]] = {}  # those that no fault stands for, such as an agent's report

        self.decisions: list[Issued] = []
        self.notes: list[Note] = []
        self.fault_records: dict[int, FaultRecord] = {}
        self.outage_records: dict[int, OutageRecord] = {}
        self.recovery_records: dict[tuple[int, int], RecoveryRecord] = {}
        self.ended_jobs: list[JobRecord] = []
        self.changed_jobs: set[str] = set()
        self._stamp = (-1, "")

    def passed(self, end: int) -> bool:
        """A window includes its end: entries at that instant are inside it, and only its timer is past it."""
        return end < self.now or (self.firing and end == self.now)

    def abandon_step(self) -> None:
        self.firing = False
        for left in (self.to_review, self.touched, self.why, self.job_events, self.job_troubles):
            left.clear()

    def next_order(self) -> int:
        meta = self.state.meta
        meta.order += 1
        return meta.order

    def rules(self, fault: Fault) -> CodeRules:
        return self.state.policy.codes.get(fault.code, UNLISTED)

    def code_name(self, fault: Fault) -> str:
        return self.rules(fault).name or fault.name

    def set_timer(self, row: Row, name: str, due: int) -> None:
        row.timers[name] = (due if due > self.now else self.now, self.next_order())
        self.state.timers.watch(row, name)
        self.state.save(row)

    def keep_timer(self, row: Row, name: str, due: int | None) -> None:
        """Sets or cancels a timer, but leaves one that is already right its place in the order."""
        current = row.timers.get(name)
        if due is None:
            if current:
                del row.timers[name]
                self.state.save(row)
        elif current is None or current[0] != max(due, self.now):
            self.set_timer(row, name, due)

    def set_deadline(self, row: Row, name: str, length: int) -> None:
        """A timer for another party's answer, which stands still while the service cannot publish."""
        self.set_timer(row, f"{DEADLINE}:{name}", (SUSPENDED if self.state.meta.stalled else self.now) + length)

    def review_later(self, fault: Fault) -> None:
        self.to_review[fault.key] = fault

    def touch(self, node: str, device: str = WHOLE_NODE, why: Why | None = None) -> None:
        self.touched.add(node)
        if why:
            self.why[node, device] = why

    def tell_job(self, job: Job, event: str, detail: Any = None) -> None:
        """Jobs act last, once the standings and repairs are out."""
        self.job_events.setdefault(job.key, []).append((event, detail))

    def target(self, node: str, device: str, node_name: str, device_name: str | None) -> tuple[Node, Target]:
        """Finds or adds a target, to be changed. Settling drops it again if nothing came of it."""
        state = self.state
        listed = state.inventory.get(node)
        row = state.nodes.get(node)
        if row is None:
            row = Node(key=node, name=listed.name if listed else node_name)
            state.put(row)
        target = row.targets.get(device)
        if target is None:
            known = listed.devices.get(device) if listed else None
            target = row.targets[device] = Target(name=known.name if known else device_name if device else None)
        self.touched.add(node)
        return row, target

    def stamp(self) -> str:
        if self._stamp[0] != self.now:
            self._stamp = self.now, iso(self.now)
        return self._stamp[1]

    def emit(self, action: str, fields: dict[str, Any], node: str | None = None, *, live: bool = False) -> Decision:
        state = self.state
        meta = state.meta
        seq = meta.seq = meta.seq + 1
        decision = {
            "id": f"{meta.cluster}:{seq}",
            "seq": seq,
            "cluster": meta.cluster,
            "time": self.stamp(),
            "action": action,
            **fields,
            "policy": state.policy_version,
        }
        if state.policy.shadow and not live:
            decision["shadow"] = True
        self.decisions.append(Issued(seq, self.now, self.position, self.firing, node, decision))
        return decision

    def note(self, kind: str, text: str, position: int | None = None, **about: str | None) -> None:
        meta = self.state.meta
        meta.notes += 1
        if self.keep_audit:
            place = position or self.position
            self.notes.append(Note(number=meta.notes, at=self.now, position=place, kind=kind, text=text, **about))

    def note_fault(self, fault: Fault, kind: str, text: str, position: int | None = None) -> None:
        device = self.state.nodes[fault.node].targets[fault.device].name
        self.note(kind, text, position, node_key=fault.node, device=device, code=self.code_name(fault))
