"""The fold itself: entries and the passing of time go in, decisions and changed rows come out.

Theory of operation

The engine is a pure function of the log. It has no clock but the `at` of the entries, and all that it knows is in
`State`'s rows, so any worker can load those and go on where another stopped, with the same result.

It moves in *steps*. A step is one entry or one timer, and has two halves:

1. A handler changes what is *true*: a fault opens, a hold ends, a job is placed. It decides nothing, and only queues
   what may have to be looked at: faults to judge, nodes to settle, events for jobs.
2. `pipeline.STAGES` work those queues off, in one direction: faults, standings, the guard, repairs, jobs. Each works
   out what *should* be from the rows, and issues the difference from what it last decided. So a step decides once
   for a target however much it changed, and looking at a target again is always harmless.

A timer due at T fires after the entries at T, and before any later one, as a step of its own that is stamped T.

`drain` hands over all that the steps since the last drain produced. How the log is cut into drains changes nothing.
"""

from collections.abc import Callable, Iterable
from typing import Any

from faultledger.core import faults, inventory, orders, scheduler_state, upgrades
from faultledger.core.context import Context
from faultledger.core.incidents import course as incidents
from faultledger.core.pipeline import RULES, STAGES
from faultledger.core.policy import builtin_defaults, compile_policy
from faultledger.core.policy_change import change_policy
from faultledger.core.recovery import health, machine, registry, steps
from faultledger.core.repairs import answers, checks, trust
from faultledger.core.rows import Meta
from faultledger.core.state import State
from faultledger.core.timers import SUSPENDED, Due
from faultledger.core.upgrades import ENGINE_VERSION as ENGINE_VERSION
from faultledger.core.upgrades import NewerEngine as NewerEngine
from faultledger.model import entries
from faultledger.model.decisions import ResyncDecision
from faultledger.model.output import Output, StateRow
from faultledger.model.times import to_micros


def opening_entries(cluster: str, policy: dict[str, Any] | None = None) -> list[entries.Entry]:
    return [
        entries.EngineVersion(version=ENGINE_VERSION, cluster=cluster),
        entries.PolicyChange(policy=policy or {}, defaults=builtin_defaults()),
    ]


def _check_version(ctx: Context, entry: entries.EngineVersion) -> None:
    if entry.version > ENGINE_VERSION:
        raise NewerEngine(entry.version)
    ctx.state.meta.cluster = entry.cluster


def _resync(ctx: Context, entry: entries.Resync) -> None:
    meta = ctx.state.meta
    meta.seq = max(meta.seq, entry.past)
    header = ctx.next_header()
    header["shadow"] = False
    reason = "earlier decisions may have been lost or changed: reload the current state"
    ctx.issue(
        ResyncDecision(
            **header, action="resync", rule="resync", reason=reason, causes=[ctx.position], actor=entry.actor
        )
    )


def _set_stalled(state: State, stalled: bool, at: int) -> None:
    """Deadlines stand still from a stall to its end, or else the outage itself would use them up."""
    if state.meta.stalled != stalled:
        state.meta.stalled = stalled
        for row in state.timers.shift_deadlines(SUSPENDED - at if stalled else at - SUSPENDED):
            state.save(row)


def _nothing(*_: object) -> None:
    pass


_ENTRY_HANDLERS: dict[type, Callable[[Context, Any], None]] = {
    entries.Report: faults.report,
    entries.Snapshot: faults.snapshot,
    entries.Inventory: inventory.list_node,
    entries.SchedulerState: scheduler_state.hear,
    entries.RepairResult: answers.answer,
    entries.Claim: answers.claim,
    entries.CheckResult: checks.answer,
    entries.ResumeChecks: trust.resume,
    entries.IncidentOrder: incidents.obey,
    entries.Hold: orders.hold,
    entries.Unhold: orders.unhold,
    entries.Release: orders.release,
    entries.Retire: orders.retire,
    entries.PolicyChange: lambda ctx, entry: change_policy(ctx, entry.policy, entry.defaults, entry.upgrade),
    entries.JobPlaced: registry.place,
    entries.JobEnded: registry.end,
    entries.AgentAnswer: machine.hear_agent,
    entries.StressTest: machine.hear_stress_test,
    entries.EngineVersion: _check_version,
    entries.Resync: _resync,
    entries.Resumed: lambda ctx, _: _set_stalled(ctx.state, False, ctx.now),
    **dict.fromkeys((entries.Tick, entries.ClockJump, entries.Skip, entries.Void), _nothing),
    entries.Stalled: _nothing,  # see Engine._prepare
    **{kind: handler for rule in RULES for kind, handler in rule.entries.items()},
}
_ROWS_OF_RULES = [kind for rule in RULES for kind in rule.rows]


class Engine:
    """One cluster's fold. If `apply` or `advance` raises, the state is half changed: drop the engine."""

    def __init__(self, cluster: str = "default", *, keep_state: bool = True, keep_audit: bool = True) -> None:
        self._keep_state, self._keep_audit = keep_state, keep_audit
        self._start(cluster)

    def _start(self, cluster: str) -> None:
        self.state = State(Meta(key="", cluster=cluster, engine=ENGINE_VERSION), _ROWS_OF_RULES, compile_policy)
        self._ctx = Context(self.state, keep_audit=self._keep_audit)

    @property
    def position(self) -> int:
        return self._ctx.position

    @property
    def clock(self) -> int:
        return self._ctx.now

    @property
    def seq(self) -> int:
        return self.state.meta.seq

    @property
    def stalled(self) -> bool:
        return self.state.meta.stalled

    @property
    def fired_ahead(self) -> int:
        ahead = self.state.meta.fired_ahead
        return ahead[1] if ahead and ahead[0] == self.position else 0

    @property
    def next_due(self) -> int | None:
        first = self.state.timers.first()
        return first and first.at

    def load(self, rows: Iterable[StateRow]) -> None:
        """Takes all of a cluster's rows, or those that changed since this engine was last drained or loaded.

        They may be in the format of any release so far.
        """
        self.state.load(upgrades.in_current_format(rows))
        self._ctx.position, self._ctx.now = self.state.meta.position, self.state.meta.clock

    def start_policy(self, policy: dict[str, Any]) -> None:
        change_policy(self._ctx, policy, None)
        self._run_stages()

    def apply(self, position: int, at: int, entry: entries.Entry) -> None:
        """A `checkpoint` entry starts the engine afresh from its rows, so drain before it."""
        ctx = self._ctx
        ctx.position = position
        kind = type(entry)
        if kind is not entries.Report:
            if isinstance(entry, entries.Checkpoint):
                self._start(self.state.meta.cluster)
                self.load(StateRow(kind, key, value.encode()) for kind, key, value in entry.rows)
                return
            self._prepare(at, entry)
        heap = self.state.timers.heap
        if heap and heap[0][0] < at:
            self.advance(at)
        elif at > ctx.now:
            ctx.now = at
        _ENTRY_HANDLERS[kind](ctx, entry)
        # Most reports are plain repeats, which queue nothing.
        if ctx.to_judge or ctx.touched or kind is not entries.Report:
            self._run_stages()

    def may_have_timer_before(self, at: int) -> bool:
        heap = self.state.timers.heap
        return bool(heap) and heap[0][0] < at

    def fire_ahead(self, at: int, entry: entries.Entry, keep_going: Callable[[], bool]) -> bool:
        """Fires the timers that `apply` of the next entry would fire first, so that a crowd of them can be committed in
        pieces. False if `keep_going` stopped it before the last. It changes nothing about what is decided."""
        if isinstance(entry, entries.Stalled) and not self.stalled:
            at = min(to_micros(entry.since), at)
        while not isinstance(entry, entries.Void) and (first := self.state.timers.first()) and first.at < at:
            self._fire_ahead(first)
            if not keep_going():
                return not ((first := self.state.timers.first()) and first.at < at)
        return True

    def catch_up(self, fired_ahead: int) -> None:
        """To where a fold stands that was committed between two timers."""
        while self.fired_ahead < fired_ahead and (first := self.state.timers.first()):
            self._fire_ahead(first)

    def _fire_ahead(self, due: Due) -> None:
        position, count = self.position, self.fired_ahead
        self._ctx.position += 1
        self._fire(due)
        self._ctx.position, self.state.meta.fired_ahead = position, (position, count + 1)

    def advance(self, to: int) -> None:
        while (first := self.state.timers.first()) and first.at < to:
            self._fire(first)
        self._ctx.now = max(self._ctx.now, to)

    def drain(self) -> Output:
        ctx, state = self._ctx, self.state
        state.meta.position, state.meta.clock = ctx.position, ctx.now
        state.meta.fired_ahead = state.meta.fired_ahead if self.fired_ahead else None
        state.save(state.meta)
        jobs = [state.jobs[key] for key in sorted(ctx.changed_jobs) if key in state.jobs and ctx.keep_audit]
        for job in jobs:
            steps.record(ctx, job)
        output = Output(
            decisions=ctx.decisions,
            state=state.take_changes() if self._keep_state else [],
            faults=list(ctx.fault_records.values()),
            outages=list(ctx.outage_records.values()),
            repairs=list(ctx.repair_records.values()),
            incidents=[incident.record() for incident in ctx.changed_incidents.values() if ctx.keep_audit],
            jobs=[*ctx.ended_jobs.values(), *(health.job_record(state, job) for job in jobs)],
            recoveries=list(ctx.recovery_records.values()),
            gpu_counts=ctx.gpu_counts,
            notes=ctx.notes,
        )
        ctx.decisions, ctx.gpu_counts, ctx.notes = [], [], []
        records = ctx.fault_records, ctx.outage_records, ctx.repair_records, ctx.recovery_records, ctx.ended_jobs
        for collected in (*records, ctx.changed_incidents, ctx.changed_jobs, state.changed):
            collected.clear()
        return output

    def _prepare(self, at: int, entry: entries.Entry) -> None:
        """What must happen before the clock moves on to an entry."""
        if isinstance(entry, entries.Void):
            self._advance_past_failures(at)
        elif isinstance(entry, entries.Stalled) and not self.stalled:
            since = min(to_micros(entry.since), at)
            self.advance(since)
            _set_stalled(self.state, True, since)

    def _advance_past_failures(self, to: int) -> None:
        """What stopped the fold at a skipped entry may be a timer before it, which would stop every later one too."""
        while (first := self.state.timers.first()) and first.at < to:
            try:
                self._fire(first)
            except Exception as error:
                self._ctx.end_step()
                text = f"the timer '{first.timer.name}' of {first.row.key} failed ({type(error).__name__})"
                self._ctx.note("ignored", text)
                # The half of the step that ran may have changed any row without saving it.
                for table in self.state.tables.values():
                    for row in table.values():
                        self.state.save(row)

    def _fire(self, due: Due) -> None:
        ctx = self._ctx
        ctx.now, ctx.firing = max(ctx.now, due.at), True
        due.timer.fire(ctx, due.row, due.key)
        self._run_stages()

    def _run_stages(self) -> None:
        ctx = self._ctx
        for stage in STAGES:
            stage(ctx)
        ctx.end_step()
