"""The fold itself: entries and the passing of time go in, decisions and changed rows come out."""

from collections.abc import Callable, Iterable
from typing import Any

from faultledger.core import faults, inventory, orders, repairs, standings
from faultledger.core.filters import frequency, software_window
from faultledger.core.fold import DEADLINE, Fold
from faultledger.core.policy import builtin_defaults
from faultledger.core.policy_change import change_policy
from faultledger.core.recovery import health, machine, registry, steps
from faultledger.core.rows import Meta, Row
from faultledger.core.state import State
from faultledger.core.timers import SUSPENDED
from faultledger.model import entries
from faultledger.model.output import Output, StateRow
from faultledger.model.times import to_micros

# Raise this with any change of the rules, and keep the old behaviour for logs that are still at an older version.
ENGINE_VERSION = 1


class NewerEngine(Exception):
    def __init__(self, version: int) -> None:
        super().__init__(f"the log needs engine version {version}, and this is version {ENGINE_VERSION}: upgrade")
        self.version = version


def opening_entries(cluster: str, policy: dict[str, Any] | None = None) -> list[entries.Entry]:
    return [
        entries.EngineVersion(version=ENGINE_VERSION, cluster=cluster),
        entries.PolicyChange(policy=policy or {}, defaults=builtin_defaults()),
    ]


def _set_version(fold: Fold, entry: entries.EngineVersion) -> None:
    if entry.version > ENGINE_VERSION:
        raise NewerEngine(entry.version)
    fold.state.meta.cluster, fold.state.meta.engine = entry.cluster, entry.version


def _resync(fold: Fold, entry: entries.Resync) -> None:
    meta = fold.state.meta
    meta.seq = max(meta.seq, entry.past)
    reason = "earlier decisions may have been lost or changed: reload the current state"
    fold.emit(
        "resync", {"rule": "resync", "reason": reason, "causes": [fold.position], "actor": entry.actor}, live=True
    )


def _shift_deadlines(state: State, by: int) -> None:
    for row in (*state.jobs.values(), *state.nodes.values()):
        for name, (due, order) in row.timers.items():
            if name.startswith(DEADLINE):
                row.timers[name] = due + by, order
                state.timers.watch(row, name)
                state.save(row)


def _resume(fold: Fold, _: entries.Resumed) -> None:
    if fold.state.meta.stalled:
        fold.state.meta.stalled = False
        _shift_deadlines(fold.state, fold.now - SUSPENDED)


def _nothing(*_: object) -> None:
    pass


_ENTRY_HANDLERS: dict[type, Callable[[Fold, Any], None]] = {
    entries.Report: faults.report,
    entries.Snapshot: faults.snapshot,
    entries.Inventory: inventory.list_node,
    entries.RepairResult: repairs.answer,
    entries.Hold: orders.hold,
    entries.Unhold: orders.unhold,
    entries.Silence: orders.silence,
    entries.Unsilence: orders.unsilence,
    entries.Release: orders.release,
    entries.Retire: orders.retire,
    entries.PolicyChange: lambda fold, entry: change_policy(fold, entry.policy, entry.defaults),
    entries.JobPlaced: registry.place,
    entries.JobEnded: registry.end,
    entries.AgentAnswer: machine.hear_agent,
    entries.StressTest: machine.hear_stress_test,
    entries.EngineVersion: _set_version,
    entries.Resync: _resync,
    entries.Resumed: _resume,
    **dict.fromkeys((entries.Applied, entries.Tick, entries.ClockJump, entries.Skip, entries.Void), _nothing),
    **dict.fromkeys((entries.Stalled, entries.Checkpoint), _nothing),  # see Engine._prepare
}

# By the row's kind and the timer's name up to its colon. The handler gets the rest of the name.
_TIMER_HANDLERS: dict[tuple[str, str], Callable[[Fold, Any, str], None]] = {
    ("fault", "expire"): faults.expire,
    ("fault", "review"): lambda fold, fault, _: fold.review_later(fault),
    ("fault", "end"): faults.end_after_closing,
    ("fault", "judge"): software_window.judge,
    ("fault", "lift"): frequency.lift,
    ("fault", "forget"): faults.forget,
    ("node", "hold"): orders.end_hold,
    ("node", "probation"): lambda fold, node, _: fold.touch(node.key),
    ("node", DEADLINE): repairs.time_out,
    ("silence", "end"): orders.end_silence,
    ("sighting", "forget"): lambda fold, row, _: fold.state.remove(row),
    ("ended_job", "forget"): lambda fold, row, _: fold.state.remove(row),
    ("meta", "guard"): _nothing,
    ("job", "end"): registry.run_out,
    ("job", "wait"): lambda fold, job, event: fold.tell_job(job, event),
    ("job", DEADLINE): lambda fold, job, event: fold.tell_job(job, event),
}


class Engine:
    """One cluster's fold. If `apply` or `advance` raises, the state is half changed: drop the engine."""

    def __init__(self, cluster: str = "default", *, keep_state: bool = True, keep_audit: bool = True) -> None:
        self.state = State(Meta(key="", cluster=cluster, engine=ENGINE_VERSION))
        self._fold = Fold(self.state, keep_audit=keep_audit)
        self._keep_state = keep_state

    @property
    def position(self) -> int:
        return self._fold.position

    @property
    def clock(self) -> int:
        return self._fold.now

    @property
    def seq(self) -> int:
        return self.state.meta.seq

    @property
    def stalled(self) -> bool:
        return self.state.meta.stalled

    @property
    def next_due(self) -> int | None:
        first = self.state.timers.first()
        return first and first[0]

    def load(self, rows: Iterable[StateRow]) -> None:
        """Takes all of a cluster's rows, or those that changed since this engine was last drained or loaded."""
        self.state.load(rows)
        meta = self.state.meta
        if meta.engine > ENGINE_VERSION:
            raise NewerEngine(meta.engine)
        self._fold.position, self._fold.now = meta.position, meta.clock

    def start_policy(self, policy: dict[str, Any]) -> None:
        change_policy(self._fold, policy, None)
        self._settle()

    def apply(self, position: int, at: int, entry: entries.Entry) -> None:
        fold = self._fold
        fold.position = position
        kind = type(entry)
        if kind is not entries.Report:
            self._prepare(at, entry)
        heap = self.state.timers.heap
        if heap and heap[0][0] < at:
            self.advance(at)
        elif at > fold.now:
            fold.now = at
        _ENTRY_HANDLERS[kind](fold, entry)
        if fold.to_review or fold.touched or kind is not entries.Report:
            self._settle()

    def advance(self, to: int) -> None:
        fold = self._fold
        while (first := self.state.timers.first()) and first[0] < to:
            self._fire(*first)
        fold.now = max(fold.now, to)

    def drain(self) -> Output:
        fold, state = self._fold, self.state
        state.meta.position, state.meta.clock = fold.position, fold.now
        state.save(state.meta)
        jobs = [state.jobs[key] for key in sorted(fold.changed_jobs) if key in state.jobs and fold.keep_audit]
        for job in jobs:
            steps.record(fold, job)
        output = Output(
            decisions=fold.decisions,
            state=state.take_changes() if self._keep_state else [],
            faults=list(fold.fault_records.values()),
            outages=list(fold.outage_records.values()),
            jobs=[*fold.ended_jobs, *(health.job_record(state, job) for job in jobs)],
            recoveries=list(fold.recovery_records.values()),
            notes=fold.notes,
        )
        fold.decisions, fold.notes, fold.ended_jobs = [], [], []
        for collected in (
            fold.fault_records,
            fold.outage_records,
            fold.recovery_records,
            fold.changed_jobs,
            state.changed,
        ):
            collected.clear()
        return output

    def _prepare(self, at: int, entry: entries.Entry) -> None:
        """What must happen before the clock moves on to an entry."""
        if isinstance(entry, entries.Checkpoint):
            self.load(StateRow(kind, key, value.encode()) for kind, key, value in entry.rows)
        elif isinstance(entry, entries.Void):
            self._advance_past_failures(at)
        elif isinstance(entry, entries.Stalled) and not self.stalled:
            # Or else the outage itself would use the deadlines up.
            since = min(to_micros(entry.since), at)
            self.advance(since)
            self.state.meta.stalled = True
            _shift_deadlines(self.state, SUSPENDED - since)

    def _advance_past_failures(self, to: int) -> None:
        """What stopped the fold at a skipped entry may be a timer before it, which would stop every later one too."""
        fold = self._fold
        while (first := self.state.timers.first()) and first[0] < to:
            try:
                self._fire(*first)
            except Exception as error:
                fold.abandon_step()
                fold.note("ignored", f"the timer '{first[2]}' of {first[1].key} failed ({type(error).__name__})")
                for table in self.state.tables.values():
                    for row in table.values():
                        self.state.save(row)

    def _fire(self, due: int, row: Row, name: str) -> None:
        fold = self._fold
        fold.now, fold.firing = max(fold.now, due), True
        del row.timers[name]
        self.state.save(row)
        family, _, detail = name.partition(":")
        _TIMER_HANDLERS[row.kind, family](fold, row, detail)
        self._settle()
        fold.firing = False

    def _settle(self) -> None:
        """The order of an entry's decisions: falling standings, rising standings, the guard, repairs, jobs."""
        fold, state = self._fold, self.state
        faults.review_queued(fold)
        nodes = standings.settle(fold)
        for node, calls in nodes:
            repairs.settle(fold, node, calls)
        if state.jobs:
            machine.settle(fold, nodes)
        for node, _ in nodes:
            standings.drop_if_idle(fold, node)
        fold.touched.clear()
        fold.why.clear()
        fold.general_why = None
