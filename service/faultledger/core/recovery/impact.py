"""Which of a node's faults, quarantines and holds trouble a job, and on which ranks."""

from collections.abc import Iterator

from faultledger.core.calls import Call, describe
from faultledger.core.fold import Fold
from faultledger.core.job_rows import Impact, Job, Pod, Trouble
from faultledger.core.rows import Episode, Node, Quarantine
from faultledger.core.state import State
from faultledger.model.levels import ISOLATE, RELEASE, SEPARATE, SUB_HEALTH
from faultledger.model.names import WHOLE_NODE, row_key

_PROBATION = "probation"


def _origin(origin: Episode | Quarantine) -> str:
    return f"fault:{origin.position}" if isinstance(origin, Episode) else f"quarantine:{origin.order}"


def _from_calls(pod: Pod, calls: list[Call]) -> Trouble | None:
    """`calls` are those of one fault or quarantine."""
    first = calls[0]
    interrupting = [call for call in calls if call.level.interrupts]
    reboots = bool(interrupting) and any(call.repairs == WHOLE_NODE for call in calls)
    bearing = interrupting or [call for call in calls if call.level is SUB_HEALTH]
    if not bearing or not (reboots or pod.uses(first.device)):
        return None
    grounds = describe(bearing)
    isolates = any(call.level.standing == ISOLATE for call in bearing)
    is_quarantine = isinstance(first.origin, Quarantine)
    return Trouble(
        origin=_origin(first.origin),
        pod=pod.index,
        ranks=pod.ranks_on(WHOLE_NODE if reboots else first.device),
        level=SEPARATE.name if is_quarantine and isolates else grounds["level"],
        rule=grounds["rule"],
        reason=grounds["reason"],
        causes=grounds["causes"],
        code=first.code,
        hardware=is_quarantine or not first.rules.application,
        retry=None if isolates else first.rules.retry,  # a step cannot be retried on a device that takes no work
        interrupts=bool(interrupting),
        isolates=isolates,
    )


def _isolation(pod: Pod, device: str, origin: str, rule: str, reason: str, causes: list[int]) -> Trouble:
    ranks = pod.ranks_on(device)
    return Trouble(
        origin=origin,
        pod=pod.index,
        ranks=ranks,
        level=SEPARATE.name,
        rule=rule,
        reason=reason,
        causes=causes,
        isolates=True,
    )


def _troubles(node: Node, pod: Pod, calls: list[Call]) -> Iterator[Trouble]:
    by_origin: dict[str, list[Call]] = {}
    for call in calls:
        if call.level.standing != RELEASE:
            by_origin.setdefault(_origin(call.origin), []).append(call)
    for group in by_origin.values():
        if trouble := _from_calls(pod, group):
            yield trouble
    for device, target in node.targets.items():
        if not pod.uses(device):
            continue
        for hold in target.holds.values():
            if hold.standing == ISOLATE:
                yield _isolation(pod, device, f"hold:{hold.position}", "hold", f"hold '{hold.name}'", [hold.position])
        if target.automatic == ISOLATE > target.called:
            yield _isolation(pod, device, f"{_PROBATION}:{device}", _PROBATION, f"{node.name} is on probation", [])


def _lasting_origins(state: State, node: str, troubles: list[Trouble]) -> set[str]:
    open_faults = (fault.episode for fault in state.active.get(node, {}).values() if fault.episode)
    return {trouble.origin for trouble in troubles} | {_origin(episode) for episode in open_faults}


def refresh(fold: Fold, job: Job, node: Node, calls: list[Call]) -> Impact | None:
    state = fold.state
    pods = state.pods.get(node.key, {}).get(job.key, ())
    troubles = [trouble for pod in pods for trouble in _troubles(node, pod, calls)]
    earlier = state.impacts.get(job.key, {}).get(node.key)
    if earlier is None and not troubles:
        return None
    lasting = _lasting_origins(state, node.key, troubles) if pods else set()
    handled = [mark for mark in earlier.handled if mark.rpartition(" ")[0] in lasting] if earlier else []
    impact = Impact(key=row_key(job.key, node.key), job=job.key, node=node.key, troubles=troubles, handled=handled)
    # Probation follows a fault that the job has dealt with. Only a placement onto it is news.
    known = {trouble.origin for trouble in earlier.troubles} if earlier else set()
    mark_handled(
        impact, [trouble for trouble in troubles if trouble.rule == _PROBATION and trouble.origin not in known]
    )
    if impact != earlier:
        fold.changed_jobs.add(job.key)
    if not (impact.troubles or impact.handled):
        state.remove(impact)
        return None
    state.put(impact)
    return impact


def mark_handled(impact: Impact, troubles: list[Trouble]) -> None:
    """A fault that was dealt with is no news at a milder level either."""
    for trouble in troubles:
        effects = ("degrades", "interrupts", "isolates")[: 1 + trouble.interrupts + trouble.isolates]
        impact.handled += [mark for effect in effects if (mark := f"{trouble.origin} {effect}") not in impact.handled]


def take_as_placed(fold: Fold, impact: Impact, known: set[str] | None) -> None:
    """Of what a placement finds on its targets, only an isolation opens a recovery.

    `known` are the origins that troubled the job there before, and that keep their turn.
    """
    found = [trouble for trouble in impact.troubles if not trouble.isolates and trouble.origin not in (known or ())]
    mark_handled(impact, found)
    impact.handled = [mark for mark in impact.handled if not mark.endswith(" isolates")]
    fold.state.save(impact)
