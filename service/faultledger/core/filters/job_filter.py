"""Hides a fault for as long after its opening as all the jobs that it bears on ask, or if a stress test provokes it."""

from faultledger.core.fleet.demands import needs_reboot
from faultledger.core.fleet.fault_rows import Episode, Fault
from faultledger.core.fleet.job_rows import Job
from faultledger.core.kernel.context import Context
from faultledger.core.kernel.filter import Filter, judge_again_at
from faultledger.model.times import DAY, spell_span

NAME = "job_filter"
LONGEST_FILTER = DAY

# Ascend chips raise these while they are being stress-tested.
STRESS_CODES = ("80818c05", "80818c06")


class JobFilter(Filter):
    name = NAME

    def judge(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        if episode.jobs and not _is_provoked(ctx, fault, episode) and (found := _filtering(ctx, fault, episode)):
            judge_again_at(ctx, fault, NAME, episode.opened_at + found[1])

    def hides(self, ctx: Context, fault: Fault, episode: Episode) -> str | None:
        if not episode.jobs:
            return None
        if _is_provoked(ctx, fault, episode):
            return "its node is under a stress test"
        found = _filtering(ctx, fault, episode)
        return found and f"job {found[0].name} filters it for {spell_span(found[1])}"


def _filtering(ctx: Context, fault: Fault, episode: Episode) -> tuple[Job, int] | None:
    """The job with the shortest filter and its length, while that runs. A fault that has shown is not hidden again."""
    if episode.visible_at is not None:
        return None
    level = episode.levels[0][0]

    def length(job: Job) -> int:
        asked = job.settings.code_filters.get(fault.code, job.settings.level_filters.get(level, 0))
        return min(asked, LONGEST_FILTER)  # an earlier version stored any length

    state = ctx.state
    if not length(state.jobs[episode.jobs[0]]):
        return None
    reached = () if needs_reboot(ctx.code_of(fault), episode) else state.reach(fault.node, fault.device)
    hit = [key for key, pods in state.pods.get(fault.node, {}).items() if any(pod.uses(reached) for pod in pods)]
    job = min((state.jobs[key] for key in sorted({*hit, *episode.jobs})), key=length)
    return (job, length(job)) if length(job) and not ctx.passed(episode.opened_at + length(job)) else None


def _is_provoked(ctx: Context, fault: Fault, episode: Episode) -> bool:
    if fault.code not in STRESS_CODES or episode.visible_at is not None:
        return False
    tests = [job.recovery for key in episode.jobs if (job := ctx.state.jobs[key]).state == "testing"]
    return any(pod.node == fault.node for test in tests if test for pod in test.pods.values())


def end_stress_test(ctx: Context, nodes: list[str]) -> None:
    """Jobs are the last stage, so what the test hid is judged in a step of its own, at this same instant."""
    for node in nodes:
        for fault in ctx.state.active_on(node):
            if fault.code in STRESS_CODES and fault.episode:
                judge_again_at(ctx, fault, NAME, ctx.now)
