"""The fold itself: entries and the passing of time go in, decisions and changed rows come out.

Theory of operation

The engine is a pure function of the log. It has no clock but the `at` of the entries, and all that it knows is in
`State`'s rows, so any worker can load those and go on where another stopped, with the same result.

It moves in *steps*. A step is one entry or one timer, and has two halves:

1. A handler changes what is *true*: a fault opens, a hold ends, a job is placed. It decides nothing, and only queues
   what may have to be looked at, such as faults to judge and nodes to settle.
2. The features' stages work those queues off, in the order of `FEATURES`. Each works out what *should* be from the
   rows, and issues the difference from what it last decided. So a step decides once for a target however much it
   changed, and looking at a target again is always harmless.

A timer due at T fires after the entries at T, and before any later one, as a step of its own that is stamped T.

`drain` hands over all that the steps since the last drain produced. How the log is cut into drains changes nothing.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from faultledger.core import upgrades
from faultledger.core.features import FEATURES
from faultledger.core.fleet.rows import Meta
from faultledger.core.fleet.state import State
from faultledger.core.fleet.timer_queue import Due
from faultledger.core.kernel import service_entries
from faultledger.core.kernel.context import Context, Handler
from faultledger.core.kernel.timers import KINDS, set_stalled
from faultledger.core.policy import builtin_defaults, compile_policy
from faultledger.core.upgrades import ENGINE_VERSION as ENGINE_VERSION
from faultledger.core.upgrades import NewerEngine as NewerEngine
from faultledger.model import entries
from faultledger.model.output import RECORD_FIELDS, Output, StateRow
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


def _take_policy(ctx: Context, entry: entries.PolicyChange) -> None:
    service_entries.change_policy(ctx, entry.policy, entry.defaults or builtin_defaults(), entry.upgrade)


def _by_type(*tables: Mapping[type, Handler]) -> dict[type, list[Handler]]:
    return {kind: [each[kind] for each in tables if kind in each] for table in tables for kind in table}


_HANDLERS = _by_type(
    {entries.EngineVersion: _check_version, entries.PolicyChange: _take_policy},
    service_entries.HANDLERS,
    *(feature.handlers for feature in FEATURES),
)
_STAGES = (
    *(stage for feature in FEATURES for stage in feature.prepare),
    *(stage for feature in FEATURES for stage in feature.decide),
    *(stage for feature in FEATURES for stage in feature.clean_up),
)
# Nearly all of a log: repeats of open faults, and jobs that come and go on healthy nodes. They queue whatever they
# leave to the stages, and as a rule that is nothing.
_ROUTINE = frozenset({entries.Report, entries.JobPlaced, entries.JobEnded, entries.Tick})
_ROWS = [kind for feature in FEATURES for kind in feature.rows]
_INDEXES = [kind for feature in FEATURES for kind in feature.indexes]
_RECORDERS = {kind: record for feature in FEATURES for kind, record in feature.recorders.items()}


class Engine:
    """One cluster's fold. If `apply` or `advance` raises, the state is half changed: drop the engine."""

    def __init__(
        self, cluster: str = "default", *, keep_state: bool = True, keep_audit: bool = True, keep_jobs: bool = True
    ) -> None:
        """`keep_jobs` is for the records of jobs and their placements, which are most of the audit's cost."""
        self._keep_state, self._keep_audit, self._keep_jobs = keep_state, keep_audit, keep_jobs
        self._start(cluster)

    def _start(self, cluster: str) -> None:
        self.state = State(Meta(key="", cluster=cluster, engine=ENGINE_VERSION), _ROWS, _INDEXES, compile_policy)
        self._ctx = Context(self.state, _HANDLERS, keep_audit=self._keep_audit, keep_jobs=self._keep_jobs)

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
    def has_news(self) -> bool:
        """Whether a decision was made, or an audit record written, since the last drain."""
        return bool(self._ctx.decisions or self._ctx.records)

    @property
    def next_due(self) -> int | None:
        first = self.state.timers.first()
        return first.at if first else None

    def load(self, rows: Iterable[StateRow]) -> None:
        """Takes all of a cluster's rows, or those that changed since this engine was last drained or loaded.

        They may be in the format of any version so far.
        """
        self.state.load(upgrades.in_current_format(rows))
        self._ctx.position, self._ctx.now = self.state.meta.position, self.state.meta.clock

    def stop_recording(self) -> None:
        """From here on, `drain` leaves out the rows and the audit records. Notes still come."""
        self._keep_state = self._ctx.keep_audit = self._ctx.keep_jobs = False
        self._ctx.is_dry_run = True

    def start_policy(self, policy: dict[str, Any]) -> None:
        service_entries.change_policy(self._ctx, policy, builtin_defaults())
        self._run_stages()

    def apply(self, position: int, at: int, entry: entries.Entry) -> None:
        """A `checkpoint` entry starts the engine afresh from its rows, so drain before it."""
        ctx = self._ctx
        ctx.position = position
        kind = type(entry)
        if kind not in _ROUTINE:
            if isinstance(entry, entries.Checkpoint):
                self._start(self.state.meta.cluster)
                self.load(StateRow(kind, key, value.encode()) for kind, key, value in entry.rows)
                return
            self._prepare(at, entry)
        heap = self.state.timers.heap
        if heap and heap[0][0] < at:
            self.advance(at)
        elif at > ctx.now:
            self._move_clock(at)
        for handler in _HANDLERS[kind]:
            handler(ctx, entry)
        if kind not in _ROUTINE or ctx.to_judge or ctx.touched or ctx.queues:
            self._run_stages()

    def may_have_timer_before(self, at: int) -> bool:
        heap = self.state.timers.heap
        return bool(heap) and heap[0][0] < at

    def fire_ahead(self, at: int, entry: entries.Entry, keep_going: Callable[[], bool]) -> bool:
        """Fires the timers that `apply` of the next entry would fire first, so that a crowd of them can be committed in
        pieces. False if `keep_going` stopped it before the last. It changes nothing about what is decided."""
        if isinstance(entry, entries.Stalled) and not self.stalled:
            at = min(to_micros(entry.since), at)
        while not isinstance(entry, entries.Void) and (first := self.state.timers.first(before=at)):
            self._fire_ahead(first)
            if not keep_going():
                return not self.state.timers.first(before=at)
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
        timers = self.state.timers
        while (first := timers.first(before=to)) is not None:
            self._fire(first)
        self._move_clock(to)

    def drain(self) -> Output:
        ctx, state = self._ctx, self.state
        state.meta.position, state.meta.clock = ctx.position, ctx.now
        state.meta.fired_ahead = state.meta.fired_ahead if self.fired_ahead else None
        state.save(state.meta)
        for row in ctx.unrecorded.values() if ctx.keep_audit else ():
            _RECORDERS[type(row)](ctx, row)
        output = Output(
            decisions=ctx.decisions, state=state.take_changes() if self._keep_state else [], events=ctx.events
        )
        for (kind, _), record in ctx.records.items():
            getattr(output, RECORD_FIELDS[kind]).append(record)
        ctx.decisions, ctx.events = [], []
        ctx.records.clear()
        ctx.unrecorded.clear()
        state.forget_changes()
        return output

    def _prepare(self, at: int, entry: entries.Entry) -> None:
        """What must happen before the clock moves on to an entry."""
        if isinstance(entry, entries.Void):
            self._advance_past_failures(at)
        elif isinstance(entry, entries.Stalled) and not self.stalled:
            since = min(to_micros(entry.since), at)
            self.advance(since)
            set_stalled(self.state, True, since)

    def _advance_past_failures(self, to: int) -> None:
        """What stopped the fold at a skipped entry may be a timer before it, which would stop every later one too."""
        while first := self.state.timers.first(before=to):
            try:
                self._fire(first)
            except Exception as error:
                self._ctx.end_step()
                text = f"the timer '{first.name}' of {first.row.key} failed ({type(error).__name__})"
                self._ctx.note("ignored", text)
                # The half of the step that ran may have changed any row without saving it.
                for table in self.state.tables.values():
                    for row in table.values():
                        self.state.save(row)

    def _fire(self, due: Due) -> None:
        ctx = self._ctx
        self._move_clock(due.at)
        ctx.firing = True
        KINDS[due.name].fire(ctx, due.row, due.key)
        self._run_stages()

    def _move_clock(self, to: int) -> None:
        if to > self._ctx.now:
            self._ctx.now = to
            self.state.expire(before=to)

    def _run_stages(self) -> None:
        ctx = self._ctx
        for stage in _STAGES:
            stage(ctx)
        ctx.end_step()
