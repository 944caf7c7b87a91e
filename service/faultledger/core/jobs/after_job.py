"""Puts a fault down to the job that it happened under, although the job's end was reported first."""

from bisect import bisect_left
from collections.abc import Iterable
from copy import copy

from faultledger.core.fleet.fault_rows import EarlierJob, Episode, Fault
from faultledger.core.fleet.job_rows import Job, Pod
from faultledger.core.fleet.rows import Row
from faultledger.core.incidents.detection import excuses_crash
from faultledger.core.jobs import gpu_counts, stops
from faultledger.core.jobs.rows import EndedJob
from faultledger.core.kernel.context import Context, add_sorted
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.sections import Section
from faultledger.model.fields import Micros
from faultledger.model.levels import LEVEL
from faultledger.model.output import JobRecord, StopRecord

NAME = "after_job"


class Departure(Row, kw_only=True):
    """Where a job ran until a moment ago."""

    kind = "departure"
    job: EarlierJob
    pods: dict[str, Pod]
    record: JobRecord
    ran: int = 0  # since its last start or recovery: 0 if it ended in one, and for a job with no GPUs

    @property
    def labels_in_index(self) -> Iterable[str]:
        return self.pods


def note_departure(ctx: Context, job: Job, pods: list[Pod], record: JobRecord) -> None:
    if rule := AfterJob.of(ctx.state):
        past = EarlierJob(key=job.key, position=job.position, user=job.user)
        occupied = {pod.node: pod for pod in pods if pod.only is None}
        row = Departure(key=str(job.position), job=past, pods=occupied, record=record, expires=ctx.now + rule.setting)
        row.ran = 0 if job.settings.cpu_only else ctx.now - stops.running_since(job)
        ctx.state.put(row)


def _record_failed_run(ctx: Context, row: Departure, fault: Fault) -> None:
    record = StopRecord(
        job_position=row.job.position,
        at=ctx.now,
        rule=ctx.code_name(fault),
        node=None if ctx.code_of(fault).application else ctx.state.node_name(fault.node, row.pods[fault.node].name),
        gpus=gpu_counts.of_pods(ctx.state, row.pods.values()),
        ran=row.ran,
        ended_at=ctx.now,
        failed_at=ctx.now,
    )
    stops.store(ctx, record)


class AfterJob(Filter):
    name = NAME
    section = Section(NAME, Micros | None, "5m")

    def opened(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        if episode.time == ctx.now:
            return  # it has no time of its own
        for _, row in sorted(ctx.state.labelled(Departure, fault.node).items()):
            was_running = row.record.started_at <= episode.time <= (row.record.ended_at or 0)
            if was_running and row.pods[fault.node].uses(ctx.state.reach(fault.node, fault.device)):
                episode.past_job = row.job

    def showed(self, ctx: Context, fault: Fault, episode: Episode) -> None:
        state, past = ctx.state, episode.past_job
        row = state.table(Departure).get(str(past.position)) if past else None
        if row is None or fault.node not in row.pods or not any(LEVEL[level].interrupts for level, _ in episode.levels):
            return
        record, pod = row.record, row.pods[fault.node]
        text = f"it happened under job {record.job}, which has ended since"
        ctx.note(NAME, text, episode.position, node_key=fault.node, code=ctx.code_name(fault), job=record.job)
        going_on = state.jobs.get(row.job.key)
        is_continued = going_on is not None and going_on.position == record.position
        ended = state.table(EndedJob).get(row.job.key)
        job = going_on if is_continued else ended.job if ended else None
        is_crash = record.health != "UnHealthy" and ctx.code_of(fault).application and not excuses_crash(ctx, row.pods)
        if job and is_crash and not state.policy.shadow:
            job.crashes += 1  # the requeue that follows is a restart after a crash
            state.save(job if is_continued or ended is None else ended)
        if row.ran and record.health != "UnHealthy" and not state.policy.shadow:
            _record_failed_run(ctx, row, fault)
        record.health = "UnHealthy"
        ranks = record.faulty_ranks
        if bisect_left(ranks, pod.ranks.start) == bisect_left(ranks, pod.ranks.stop):
            record.faulty_nodes.append(state.node_name(pod.node, pod.name))
        for rank in pod.ranks_on(state.reach(fault.node, fault.device)):
            add_sorted(ranks, rank)
        state.save(row)
        if ctx.keep_jobs and not is_continued:
            ctx.record(record.position, copy(record))
