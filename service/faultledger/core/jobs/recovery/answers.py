"""What a job agent reports, and an operator's stress test, as events for the job."""

from bisect import bisect_right

from msgspec.structs import replace

from faultledger.core.fleet.job_rows import Job, JobNotice, Pod
from faultledger.core.fleet.state import State
from faultledger.core.jobs import stops
from faultledger.core.jobs.recovery import stress
from faultledger.core.jobs.recovery.steps import Event
from faultledger.core.jobs.recovery.table import takes
from faultledger.core.jobs.roster import pods_named
from faultledger.core.jobs.rows import JobFault, report_faults, tell_job
from faultledger.core.kernel import history
from faultledger.core.kernel.context import Context
from faultledger.model.entries import AgentAnswer, StressTest
from faultledger.model.events import Diagnosed
from faultledger.model.levels import RESTART_BUSINESS, SEPARATE
from faultledger.model.names import name_key


def _ignore(ctx: Context, job: str, why: str) -> None:
    ctx.note("ignored", why, job=job)


def take_answer(ctx: Context, answer: AgentAnswer) -> None:
    job = ctx.state.jobs.get(name_key(answer.job))
    if job is None:
        return _ignore(ctx, answer.job, "there is no such job")
    if answer.message == "notice":
        _record_diagnosis(ctx, job, answer)
        return _take_notice(ctx, job, answer)
    if answer.message == "progress":
        return stops.take_progress(ctx, job, answer)
    event, recovery = Event(answer.message), job.recovery
    if event is Event.FAULT:
        if job.settings.rendezvous and answer.recovery not in (None, job.recoveries + 1):
            return _ignore(ctx, job.name, f"this fault is for recovery {answer.recovery}, which is not the next")
        _record_diagnosis(ctx, job, answer)
        return report_faults(ctx, job, _reported_faults(ctx, job, answer))
    if recovery is None or recovery.number != answer.recovery:
        return _ignore(ctx, job.name, f"recovery {answer.recovery} is not running")
    is_other_strategy = event is Event.RESULT and name_key(answer.strategy or "") != recovery.strategy
    if not takes(job, event) or is_other_strategy:
        return _ignore(
            ctx, job.name, f"this '{answer.message}' is not the answer that recovery {answer.recovery} awaits"
        )
    if event is Event.TESTED:
        stress.isolate_failed_nodes(ctx, job, answer)
    return tell_job(ctx, job, event, answer)


def _record_diagnosis(ctx: Context, job: Job, answer: AgentAnswer) -> None:
    if answer.diagnosis and answer.symptom:
        pod = _culprit(ctx.state, job, answer)
        culprit = ctx.state.node_name(pod.node, pod.name) if pod else None
        found = Diagnosed(answer.symptom, answer.diagnosis, culprit, is_fault=answer.message == "fault")
        ctx.event(found, (answer.error or "")[:2000], job=job.name)


def _take_notice(ctx: Context, job: Job, answer: AgentAnswer) -> None:
    earlier, job.notice = job.notice, None
    if answer.symptom and answer.ok is None:
        pod = _culprit(ctx.state, job, answer)
        job.notice = JobNotice(
            symptom=answer.symptom, since=ctx.now, text=(answer.error or "")[:500], culprit=pod.node if pod else None
        )
        if earlier and (earlier.symptom, earlier.culprit) == (answer.symptom, job.notice.culprit):
            job.notice.since = earlier.since
        elif pod and answer.symptom == "slow":  # a hang's may be only a checkpoint
            text = f"job {job.name} finds it slow, which takes nothing out: {job.notice.text}"
            ctx.note("named", text, node_key=pod.node, job=job.name)
    ctx.state.save(job)


def _culprit(state: State, job: Job, answer: AgentAnswer) -> Pod | None:
    """A job can name only a node that it occupies."""
    pods = pods_named(state, job, [answer.culprit] if answer.culprit else [])
    own = [pod for pod in pods if pod.only is None]
    return next((pod for pod in own if any(rank in pod.ranks for rank in answer.ranks)), own[0] if own else None)


def _reported_faults(ctx: Context, job: Job, answer: AgentAnswer) -> list[JobFault]:
    """A report that names none of the job's ranks still says that the job has crashed."""
    state = ctx.state
    pods = state.placements[job.key].pods
    by_pod: dict[int | None, list[int]] = {}
    for rank in sorted(set(answer.ranks)):
        if rank < pods[-1].ranks.stop:
            by_pod.setdefault(bisect_right(pods, rank, key=lambda pod: pod.first_rank) - 1, []).append(rank)
    lost = {pod.index: pod for pod in pods_named(state, job, answer.lost)}
    by_pod |= {index: list(pod.ranks) for index, pod in sorted(lost.items())}
    if culprit := _culprit(state, job, answer):
        by_pod.setdefault(culprit.index, list(culprit.ranks))
    faults = [
        JobFault(
            origin="agent",
            pod=index,
            ranks=ranks,
            level=RESTART_BUSINESS.name,
            rule="agent",
            reason=_in_words(answer),
            lost=index in lost,
            symptom=answer.symptom,
            is_culprit=culprit is not None and index == culprit.index,
            causes=[ctx.position],
            hardware=False,
            retry=None if answer.kind == "normal" else answer.kind,
        )
        for index, ranks in (by_pod or {None: []}).items()
        if index is None or pods[index].node not in job.dropped
    ]
    return [_witnessed(ctx, fault, pods[fault.pod].node) if fault.pod is not None else fault for fault in faults]


def _in_words(answer: AgentAnswer) -> str:
    what = {"hang": "a hang", "slow": "a slow node"}.get(answer.symptom or "", f"a fault of kind {answer.kind}")
    if answer.lost:
        what = f"that it has lost {', '.join(answer.lost[:3])}" + " and others" * (len(answer.lost) > 3)
    elif answer.exit_code is not None:
        what = f"exit code {answer.exit_code}"
    return f"the job's agent reported {what}" + (f": {answer.error[:300]}" if answer.error else "")


def _witnessed(ctx: Context, fault: JobFault, node: str) -> JobFault:
    """A rank that is lost on a node that has gone silent is no crash of the program."""
    silent = ctx.state.silent_fault(node)
    if silent is None or silent.episode is None:
        return fault
    reason = f"the job's agent has lost {ctx.state.nodes[node].name}, which is silent"
    causes = [silent.episode.position, *fault.causes]
    return replace(
        fault, level=SEPARATE.name, code=silent.name, reason=reason, causes=causes, hardware=True, retry=None
    )


def take_stress_test(ctx: Context, order: StressTest) -> None:
    state = ctx.state
    nodes = set(map(state.resolve_node, order.nodes))
    history.record_order(ctx, order, f"ordered a stress test of the job {order.job}", nodes)
    job = state.jobs.get(name_key(order.job))
    if job is None:
        return _ignore(ctx, order.job, "there is no such job")
    if elsewhere := [name for name in order.nodes if job.key not in state.pods.get(state.resolve_node(name), ())]:
        return _ignore(ctx, job.name, f"no stress test: the job does not run on {elsewhere[0]}")
    if job.settings.rendezvous:
        return _ignore(ctx, job.name, "no stress test: a runner cannot pause its command")
    if not takes(job, Event.STRESS_TEST) or job.settings.reschedule == "observe":
        return _ignore(ctx, job.name, "no stress test: the job is recovering, has failed or is only observed")
    return tell_job(ctx, job, Event.STRESS_TEST, order)
