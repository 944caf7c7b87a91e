"""Keeps a fault out of the frequency counts when the same code shows elsewhere in its job: the job is to blame.
A code that the catalogue knows as hardware is counted all the same.

The window reaches both ways from a fault, so its count waits for the window's end. One row for each job and code
answers "did it show elsewhere?" at the same cost however large the job is.
"""

from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.rows import Memory, Row, Stored
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.sections import Section
from faultledger.core.kernel.signals import FaultExcused, FaultMoved, FaultReleased, FaultsMerged
from faultledger.core.kernel.timers import timer
from faultledger.core.offenders.frequency import Frequency, count
from faultledger.model.fields import MicrosOrZero
from faultledger.model.names import row_key

NAME = "software_window"


class LastShown(Row, kw_only=True):
    """When a code last showed on a job's targets: on which one, and when on any other."""

    kind = "sighting"
    target: str
    at: int
    elsewhere_at: int | None = None


class PendingCount(Stored, kw_only=True):
    position: int
    time: int
    window_start: int
    jobs: list[str]
    rules: list[str]


class Pending(Memory, kw_only=True):
    """On a fault, which may close and open again while an earlier opening waits."""

    owner = NAME
    counts: list[PendingCount] = []


class SoftwareWindow(Filter):
    name = NAME
    section = Section(NAME, MicrosOrZero, "30s")

    def showed(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        if not episode.jobs_to_blame:
            return
        frequency, end = Frequency.of(ctx.state), ctx.now + self.setting
        if frequency and (counting := frequency.counting(fault, episode, ctx.code_of(fault))):
            Pending.on(fault).counts.append(
                PendingCount(
                    position=episode.position,
                    time=episode.time,
                    window_start=ctx.now - self.setting,
                    jobs=list(episode.jobs_to_blame),
                    rules=[rule.name for rule in counting],
                )
            )
            _window_end.set(ctx, fault, end, episode.position)
        for job in episode.jobs_to_blame:
            _record_sighting(ctx, fault, job, end)


def _pending(fault: Fault) -> list[PendingCount]:
    pending = Pending.of(fault)
    return pending.counts if pending else []


def _record_sighting(ctx: Context, fault: Fault, job: str, needed_until: int) -> None:
    key = row_key(job, fault.code)
    sighting = ctx.state.table(LastShown).get(key)
    if sighting is None:
        sighting = LastShown(key=key, target=fault.key, at=ctx.now)
        ctx.state.put(sighting)
    elif sighting.target != fault.key:
        sighting.elsewhere_at = sighting.at
    sighting.target, sighting.at = fault.key, ctx.now
    ctx.state.keep_until(sighting, max(needed_until, sighting.expires or 0))


def _seen_elsewhere(ctx: Context, fault: Fault, job: str, since: int) -> bool:
    sighting = ctx.state.table(LastShown).get(row_key(job, fault.code))
    if sighting is None:
        return False
    at = sighting.elsewhere_at if sighting.target == fault.key else sighting.at
    return at is not None and at >= since


@timer("software_window", int)
def _window_end(ctx: Context, fault: Fault, position: int) -> None:
    pending = next(pending for pending in _pending(fault) if pending.position == position)
    _pending(fault).remove(pending)
    ctx.judge_later(fault)
    for job in () if ctx.code_of(fault).known_hardware else pending.jobs:
        if _seen_elsewhere(ctx, fault, job, pending.window_start):
            text = f"the same code showed on another target of job {job}, so it is the job's doing and is not counted"
            ctx.note_fault(fault, "job_to_blame", text, pending.position)
            return
    frequency = Frequency.of(ctx.state)
    if frequency and (counting := [rule for rule in frequency.in_force(fault.code) if rule.name in pending.rules]):
        counted = count(ctx, fault, counting, pending.time, pending.position)
        ctx.note_fault(fault, "counted", counted, pending.position)
        if fault.episode and fault.episode.position == pending.position:
            fault.episode.counted = counted


def forget_fault(ctx: Context, released: FaultReleased) -> None:
    fault = released.fault
    Pending.take(fault)
    _window_end.cancel_all(fault)


def excuse_fault(ctx: Context, excused: FaultExcused) -> None:
    fault, since = excused
    for pending in [each for each in _pending(fault) if each.position >= since]:
        _pending(fault).remove(pending)
        _window_end.cancel(fault, pending.position)


def move_fault(ctx: Context, move: FaultMoved) -> None:
    """Or else the fault's old name would pass for another target."""
    fault, moved = move
    for job in {job for pending in _pending(fault) for job in pending.jobs}:
        sighting = ctx.state.table(LastShown).get(row_key(job, fault.code))
        if sighting and sighting.target == fault.key:
            sighting.target = moved.key
            ctx.state.save(sighting)


def merge_faults(ctx: Context, merged: FaultsMerged) -> None:
    kept, other = merged
    for pending in _pending(other):
        Pending.on(kept).counts.append(pending)
        _window_end.move(ctx, other, kept, pending.position)
