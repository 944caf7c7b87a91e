"""Hides a fault for as long after its opening as a job on its target asks, and those that a stress test provokes."""

from faultledger.core.fold import Fold
from faultledger.core.job_rows import Job
from faultledger.core.policy import CodeRules
from faultledger.core.rows import Episode, Fault
from faultledger.model.times import spell_span

NAME = "job_filter"

# Ascend chips raise these while they are being stress-tested.
STRESS_CODES = ("80818c05", "80818c06")


def _length(job: Job, fault: Fault, level: str) -> int:
    settings = job.settings
    return settings.code_filters.get(fault.code, settings.level_filters.get(level, 0))


def _is_testing(job: Job, node: str) -> bool:
    recovery = job.recovery
    return job.state == "testing" and recovery is not None and any(pod.node == node for pod in recovery.pods.values())


def hides(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> str | None:
    if not episode.jobs or episode.visible_at is not None:
        return None
    jobs = [fold.state.jobs[key] for key in episode.jobs]
    if fault.code in STRESS_CODES and any(_is_testing(job, fault.node) for job in jobs):
        return "its node is under a stress test"
    level = episode.levels[0][0]
    job = max(jobs, key=lambda job: _length(job, fault, level))
    length = _length(job, fault, level)
    if not length or fold.passed(episode.opened_at + length):
        return None
    fold.keep_timer(fault, f"review:{NAME}", episode.opened_at + length)
    return f"job {job.name} filters it for {spell_span(length)}"


def end_stress_test(fold: Fold, nodes: list[str]) -> None:
    """By a timer, because jobs act after this entry's standings are out."""
    for node in nodes:
        for fault in fold.state.active_on(node):
            if fault.code in STRESS_CODES and fault.episode:
                fold.set_timer(fault, f"review:{NAME}", fold.now)
