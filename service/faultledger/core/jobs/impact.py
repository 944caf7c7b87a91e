"""Which of a node's faults, quarantines and holds bear on a job, and on which ranks."""

from collections.abc import Iterator

from msgspec.structs import replace

from faultledger.core.fleet.demands import Demand, explain_demands
from faultledger.core.fleet.fault_rows import Episode, Quarantine
from faultledger.core.fleet.job_rows import Job, Pod
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.state import State
from faultledger.core.jobs.rows import Effect, Impact, JobFault, impacts_of
from faultledger.core.kernel.context import Context
from faultledger.core.standings import probation
from faultledger.model.levels import ISOLATE, RELEASE, SEPARATE, SUB_HEALTH
from faultledger.model.names import WHOLE_NODE, row_key
from faultledger.model.times import SECOND

_LONGEST_DELAY = 600 * SECOND  # of a report; beyond it, the node's clock is more likely wrong


def _origin(origin: Episode | Quarantine) -> str:
    return f"fault:{origin.position}" if isinstance(origin, Episode) else f"quarantine:{origin.order}"


def from_demands(state: State, pod: Pod, demands: list[Demand]) -> JobFault | None:
    """`demands` are those of one fault or quarantine."""
    first = demands[0]
    reached = state.reach(pod.node, first.device)
    interrupting = [demand for demand in demands if demand.level.interrupts]
    reboots = bool(interrupting) and any(demand.repairs == WHOLE_NODE for demand in demands)
    bearing = interrupting or [demand for demand in demands if demand.level is SUB_HEALTH]
    if not bearing or not (reboots or pod.uses(reached)):
        return None
    why = explain_demands(state.policy, bearing)
    isolates = any(demand.level.standing == ISOLATE for demand in bearing)
    is_quarantine = isinstance(first.origin, Quarantine)
    short_lived = isinstance(first.origin, Episode) and (first.settings.application or first.origin.ttl is not None)
    if short_lived and not isolates and isinstance(first.origin, Episode) and first.origin.past_job:
        return None  # it was the last job's
    return JobFault(
        origin=_origin(first.origin),
        pod=pod.index,
        ranks=pod.ranks_on(() if reboots else reached),
        level=SEPARATE.name if is_quarantine and isolates else str(why["level"]),
        rule=why["rule"],
        reason=why["reason"],
        causes=why["causes"],
        code=first.code,
        hardware=is_quarantine or not first.settings.application,
        retry=None if isolates else first.settings.retry,  # a step cannot be retried on a device that takes no work
        interrupts=bool(interrupting),
        isolates=isolates,
        short_lived=short_lived,
    )


def _isolation(pod: Pod, ranks: list[int], origin: str, rule: str, reason: str, causes: list[int]) -> JobFault:
    return JobFault(
        origin=origin,
        pod=pod.index,
        ranks=ranks,
        level=SEPARATE.name,
        rule=rule,
        reason=reason,
        causes=causes,
        isolates=True,
    )


def _job_faults(state: State, node: Node, pod: Pod, demands: list[Demand]) -> Iterator[JobFault]:
    by_origin: dict[str, list[Demand]] = {}
    for demand in demands:
        if demand.level.standing != RELEASE:
            by_origin.setdefault(_origin(demand.origin), []).append(demand)
    for group in by_origin.values():
        if fault := from_demands(state, pod, group):
            yield fault
    for device, target in node.targets.items():
        if not pod.uses(reached := state.reach(node.key, device)):
            continue
        for hold in target.holds.values():
            if hold.standing == ISOLATE:
                reason = f"hold '{hold.name}'"
                yield _isolation(pod, pod.ranks_on(reached), f"hold:{hold.position}", "hold", reason, [hold.position])
        if target.automatic == ISOLATE > target.wanted:
            origin, reason = f"{probation.NAME}:{device}", f"{node.name} is on probation"
            yield replace(_isolation(pod, pod.ranks_on(reached), origin, probation.NAME, reason, []), on_probation=True)


def _lasting_origins(state: State, node: str, faults: list[JobFault]) -> set[str]:
    open_faults = (fault.episode for fault in state.active.get(node, {}).values() if fault.episode)
    return {fault.origin for fault in faults} | {_origin(episode) for episode in open_faults}


def _of_the_old_attempt(job: Job, demands: list[Demand]) -> set[str]:
    """Faults that happened before the new placement, though their reports came after it."""
    if (placed := job.placed_at) is None:
        return set()
    return {
        _origin(episode)
        for demand in demands
        if isinstance(episode := demand.origin, Episode)
        and episode.time < placed <= episode.opened_at <= episode.time + _LONGEST_DELAY
    }


def refresh(ctx: Context, job: Job, node: Node, demands: list[Demand]) -> Impact | None:
    state = ctx.state
    pods = state.pods.get(node.key, {}).get(job.key, ())
    faults = [fault for pod in pods for fault in _job_faults(state, node, pod, demands)]
    earlier = impacts_of(state, job.key).get(node.key)
    if earlier is None and not faults:
        return None
    lasting = _lasting_origins(state, node.key, faults) if pods else set()
    handled = {origin: effect for origin, effect in earlier.handled.items() if origin in lasting} if earlier else {}
    impact = Impact(key=row_key(job.key, node.key), job=job.key, node=node.key, faults=faults, handled=handled)
    # Probation follows a fault that the job has dealt with. Only a placement onto it is news.
    known = {fault.origin for fault in earlier.faults} if earlier else set()
    impact.mark_handled([fault for fault in faults if fault.on_probation and fault.origin not in known])
    if old := _of_the_old_attempt(job, demands):
        impact.mark_handled([each for each in faults if each.origin in old and each.short_lived and not each.isolates])
    if impact != earlier:
        ctx.record_later(job)
    if not (impact.faults or impact.handled):
        state.remove(impact)
        return None
    state.put(impact)
    return impact


def take_as_placed(ctx: Context, impact: Impact, known: set[str] | None) -> None:
    """Of what a placement finds on its targets, only an isolation opens a recovery.

    `known` are the origins that bore on the job there before. They keep their turn, unless they are short-lived: those
    were the old attempt's.
    """
    milder = [fault for fault in impact.faults if not fault.isolates]
    impact.mark_handled([fault for fault in milder if fault.short_lived or fault.origin not in (known or ())])
    impact.handled = {origin: min(effect, Effect.INTERRUPTS) for origin, effect in impact.handled.items()}
    for fault in impact.faults:
        if fault.isolates and fault.origin not in (known or ()):
            fault.hardware = True  # the job has not run here, so it cannot be to blame
    ctx.state.save(impact)
