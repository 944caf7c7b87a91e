"""Cordons a device on which an `application` code keeps showing, under jobs that have it nowhere else."""

from typing import Annotated

from msgspec import field

from faultledger.core.fleet.fault_rows import EarlierJob, Episode, Fault
from faultledger.core.fleet.job_rows import Job
from faultledger.core.fleet.rows import Memory, Row, Stored
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.quarantines import quarantine_target
from faultledger.core.kernel.sections import CodeTable, figures
from faultledger.core.kernel.signals import FaultMoved, FaultReleased, FaultsMerged
from faultledger.core.kernel.timers import timer
from faultledger.model.fields import Micros, whole_number
from faultledger.model.forms import PolicyObject, Written
from faultledger.model.levels import PRE_SEPARATE
from faultledger.model.names import name_key, row_key
from faultledger.model.times import spell_span

NAME = "device_blame"


class Spread(Row, kw_only=True):
    """Where one code has shown in one job."""

    kind = "spread"
    target: str | None  # the fault's key; None once it has shown on two


class Strike(Stored, kw_only=True):
    """One job that met the code on this device."""

    at: int
    position: int
    spread: str
    party: str = field(name="culprit")  # who else could be to blame: the job's user, or else the job


class Strikes(Memory, kw_only=True):
    owner = NAME
    latest: list[Strike] = []
    blamed_at: int | None = None


class BlameSettings(PolicyObject, kw_only=True, frozen=True):
    jobs: Annotated[int, whole_number(2, 100)] = 3
    within: Micros = Written("24h")
    wait: Micros = Written("30s")  # lets the job's other devices show the code too
    again_within: Micros = Written("30d")


class DeviceBlame(Filter):
    name = NAME
    section = figures(NAME, BlameSettings)

    def __init__(self, setting: BlameSettings, table: CodeTable) -> None:
        self.setting: BlameSettings = setting
        self.codes = {key for key, settings in table.settings.items() if settings.application}

    def showed(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        if fault.device and episode.jobs_to_blame:
            self._strike(ctx, fault, episode.past_job or ctx.state.jobs[episode.jobs[0]], episode.position)

    def reported(self, ctx: Context, fault: Fault, episode: Episode, time: int) -> None:
        """The next job may meet the fault before its `ttl` has closed it."""
        if fault.device and episode.jobs and episode.visible:
            job = ctx.state.jobs[episode.jobs[0]]
            if time >= job.started_at and (job.started_at > episode.opened_at or episode.past_job):
                self._strike(ctx, fault, job, ctx.position)

    def _strike(self, ctx: Context, fault: Fault, job: Job | EarlierJob, position: int) -> None:
        key, strikes = row_key(str(job.position), fault.code), Strikes.on(fault)
        if strikes.latest and strikes.latest[-1].spread == key and ctx.now < strikes.latest[-1].at + self.setting.wait:
            return
        spread = ctx.state.table(Spread).get(key)
        if spread is None:
            ctx.state.put(spread := Spread(key=key, target=fault.key))
        elif spread.target != fault.key:
            spread.target = None
        ctx.state.keep_until(spread, ctx.now + self.setting.within + 2 * self.setting.wait)
        party = f"user {name_key(job.user)}" if job.user else f"job {job.position}"
        strike = Strike(at=ctx.now, position=position, spread=key, party=party)
        strikes.latest = [*(each for each in self.counting(ctx, fault, ctx.now) if each.spread != key), strike]
        if _enough(self.setting, strikes.latest):
            _verdict.keep(ctx, fault, _verdict.due(fault) or ctx.now + self.setting.wait)

    def counting(self, ctx: Context, fault: Fault, until: int) -> list[Strike]:
        spreads = ctx.state.table(Spread)
        recent = (each for each in Strikes.on(fault).latest if until - each.at <= self.setting.within)
        return [each for each in recent if each.spread in spreads and spreads[each.spread].target is not None]

    def remembers_for(self, fault: Fault) -> int:
        return max(self.setting.within, self.setting.again_within) if Strikes.of(fault) else 0


def _enough(settings: BlameSettings, strikes: list[Strike]) -> bool:
    return len({strike.party for strike in strikes}) >= settings.jobs


@timer("blame_device", str)
def _verdict(ctx: Context, fault: Fault, _: str) -> None:
    blame, strikes = DeviceBlame.of(ctx.state), Strikes.on(fault)
    counting = blame.counting(ctx, fault, ctx.now - blame.setting.wait) if blame else []
    if blame is None or not _enough(settings := blame.setting, counting):
        return
    is_again = strikes.blamed_at is not None and ctx.now - strikes.blamed_at <= settings.again_within
    strikes.latest, strikes.blamed_at = [], ctx.now
    code, within = ctx.code_name(fault), spell_span(settings.within)
    reason = f"{code} showed on this device, and no other, under {len(counting)} jobs within {within}"
    reason += f", for the second time in {spell_span(settings.again_within)}" if is_again else ""
    can_be_checked = ctx.state.has_checks(fault.node) and not is_again
    quarantine_target(
        ctx,
        ctx.state.nodes[fault.node],
        fault.device,
        NAME,
        f"{reason}: it needs {'a check' if can_be_checked else 'a person'}",
        [strike.position for strike in counting],
        level=PRE_SEPARATE,
        codes=[code],
        lifted_by="check" if can_be_checked else None,
    )


def forget_fault(ctx: Context, released: FaultReleased) -> None:
    fault = released.fault
    Strikes.take(fault)
    _verdict.cancel(fault)


def move_fault(ctx: Context, move: FaultMoved) -> None:
    fault, moved = move
    strikes = Strikes.of(fault)
    for strike in strikes.latest if strikes else ():
        if (spread := ctx.state.table(Spread).get(strike.spread)) and spread.target == fault.key:
            spread.target = moved.key
            ctx.state.save(spread)


def merge_faults(ctx: Context, merged: FaultsMerged) -> None:
    kept, other = merged
    if theirs := Strikes.of(other):
        ours = Strikes.on(kept)
        ours.latest = sorted([*ours.latest, *theirs.latest], key=lambda strike: strike.position)
        ours.blamed_at = ours.blamed_at or theirs.blamed_at
