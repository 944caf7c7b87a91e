"""Keeps a fault out of the frequency counts when the same code shows elsewhere in its job: the job is to blame."""

from faultledger.core.filters import frequency
from faultledger.core.fold import Fold
from faultledger.core.policy import CodeRules
from faultledger.core.rows import Episode, Fault, PendingCount, Sighting
from faultledger.model.names import row_key


def open_window(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> None:
    """Takes a fault that has just become visible."""
    counting = frequency.rules_for(fold.state.policy, rules, episode)
    if not episode.jobs:
        if counting:
            episode.counted = frequency.count(fold, fault, counting, episode.time, episode.position)
        return
    window = fold.state.policy.software_window
    if counting:
        fault.pending.append(
            PendingCount(
                position=episode.position,
                time=episode.time,
                window_start=fold.now - window,
                jobs=list(episode.jobs),
                rules=[rule.name for rule in counting],
            )
        )
        fold.set_timer(fault, f"judge:{episode.position}", fold.now + window)
    for job in episode.jobs:
        _record_sighting(fold, fault, job, fold.now + window)


def _record_sighting(fold: Fold, fault: Fault, job: str, needed_until: int) -> None:
    key = row_key(job, fault.code)
    sighting = fold.state.sightings.get(key)
    if sighting is None:
        sighting = Sighting(key=key, target=fault.key, at=fold.now)
        fold.state.put(sighting)
    elif sighting.target != fault.key:
        sighting.elsewhere_at = sighting.at
    sighting.target, sighting.at = fault.key, fold.now
    fold.set_timer(sighting, "forget", max(needed_until, sighting.timers.get("forget", (0, 0))[0]))


def follow_alias(fold: Fold, fault: Fault, moved: Fault) -> None:
    """Or else the fault's old name would pass for another target."""
    for job in {job for pending in fault.pending for job in pending.jobs}:
        sighting = fold.state.sightings.get(row_key(job, fault.code))
        if sighting and sighting.target == fault.key:
            sighting.target = moved.key
            fold.state.save(sighting)


def _seen_elsewhere(fold: Fold, fault: Fault, job: str, since: int) -> bool:
    sighting = fold.state.sightings.get(row_key(job, fault.code))
    if sighting is None:
        return False
    at = sighting.elsewhere_at if sighting.target == fault.key else sighting.at
    return at is not None and at >= since


def judge(fold: Fold, fault: Fault, position: str) -> None:
    pending = next(pending for pending in fault.pending if pending.position == int(position))
    fault.pending.remove(pending)
    fold.review_later(fault)
    for job in pending.jobs:
        if _seen_elsewhere(fold, fault, job, pending.window_start):
            text = f"the same code showed on another target of job {job}, so it is the job's doing and is not counted"
            fold.note_fault(fault, "job_to_blame", text, pending.position)
            return
    in_force = fold.rules(fault).frequency or fold.state.policy.any_code_frequency
    if counting := tuple(rule for rule in in_force if rule.name in pending.rules):
        counted = frequency.count(fold, fault, counting, pending.time, pending.position)
        fold.note_fault(fault, "counted", counted, pending.position)
        if fault.episode and fault.episode.position == pending.position:
            fault.episode.counted = counted
