"""Jobs, and the ranking of spares, for the API."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec

from faultledger.core.fleet.job_rows import Job
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.state import State
from faultledger.core.fleet.timer_queue import SUSPENDED
from faultledger.core.jobs import offers
from faultledger.core.jobs.health import health_of, public_state
from faultledger.core.jobs.recovery.steps import Event, job_deadline, job_wait, ranks_and_nodes
from faultledger.core.jobs.roster import roster_of
from faultledger.model.decisions import as_json
from faultledger.model.names import name_key
from faultledger.model.times import SECOND, optional_datetime, to_datetime
from faultledger.model.view_types import Candidate, JobSummary, JobView, NoticeView, Ranking, RecoveryView, Rejection


def node_details(state: State, row: Node) -> dict[str, Any]:
    return {
        "jobs": [state.jobs[job].name for job in sorted({*state.pods.get(row.key, ()), *state.standby_for(row.key)})]
    }


def _deadline(row: Job) -> datetime | None:
    """None too while the service is stalled, since deadlines then stand still."""
    dues = (timer.due(row, event) for timer in (job_wait, job_deadline) for event in Event)
    return optional_datetime(min((due for due in dues if due is not None and due < SUSPENDED), default=None))


def _job_summary(state: State, row: Job) -> dict[str, Any]:
    health, faulty_ranks, faulty_nodes = health_of(state, row)
    pods, recovery = state.placements[row.key].pods, row.recovery
    ranks, names = ranks_and_nodes(recovery) if recovery else ([], [])
    return {
        "job": row.name,
        "name": row.title,
        "user": row.user,
        "account": row.account,
        "state": public_state(row),
        "health": health,
        "faulty_ranks": faulty_ranks,
        "faulty_nodes": faulty_nodes,
        "pods": len(pods),
        "ranks": pods[-1].ranks.stop,
        "recoveries": row.recoveries,
        "started_at": to_datetime(row.started_at),
        "notice": (notice := row.notice)
        and NoticeView(
            symptom=notice.symptom,
            since=to_datetime(notice.since),
            text=notice.text,
            culprit=notice.culprit and state.node_name(notice.culprit, notice.culprit),
        ),
        "recovery": recovery
        and RecoveryView(
            recovery=recovery.number,
            kind=recovery.kind,
            state=row.state,
            opened_at=to_datetime(recovery.opened_at),
            ranks=ranks,
            nodes=names,
            steps=recovery.steps,
            awaiting=[as_json(decision) for decision in recovery.awaiting],
            deadline=_deadline(row),
        ),
    }


def each_job(state: State) -> Iterator[JobSummary]:
    return (JobSummary(**_job_summary(state, state.jobs[key])) for key in sorted(state.jobs))


def jobs(state: State) -> list[JobSummary]:
    return list(each_job(state))


def job(state: State, name: str) -> JobView | None:
    row = state.jobs.get(name_key(name))
    if row is None:
        return None
    settings, roster = row.settings, roster_of(state, row.key)
    return JobView(
        **_job_summary(state, row),
        nodes=[
            {"node": state.node_name(pod.node, pod.name), "devices": [] if pod.whole else pod.devices}
            | ({"device_count": pod.count} if pod.count else {})
            for pod in state.placements[row.key].pods
        ],
        standby=list((state.placements[row.key].standby or {}).values()),
        accused=[state.node_name(key, key) for key in row.no_spares],
        listed_pods=msgspec.to_builtins(list(roster.pods.values())) if roster else [],
        leaving=[roster.pods[name].uid for name in roster.leaving] if roster else [],
        stopping=roster.stopping if roster else [],
        may_still_train=roster.may_still_train() if roster else [],
        settings={
            "strategies": settings.strategies,
            "reschedule": settings.reschedule,
            "sub_health": settings.sub_health,
            "wait_reschedule": settings.wait_reschedule / SECOND,
            "crash_retries": settings.crash_retries,
            "filters": {
                "codes": {code: length / SECOND for code, length in settings.code_filters.items()},
                "levels": {level: length / SECOND for level, length in settings.level_filters.items()},
            },
            "attempt": row.attempt,
            "user": row.user,
            "account": row.account,
            "name": row.title,
            "runner": settings.runner,
            "requeue": settings.requeue,
        },
    )


def placements(state: State, *, devices: int | None, rack: str | None = None, exclude: Sequence[str] = ()) -> Ranking:
    """Ranks the inventory as for a spare, and reserves nothing. With no `devices`, the pod takes a whole node."""
    need = offers.Need(devices or 1, whole=devices is None)
    excluded = {state.resolve_node(name) for name in exclude}
    fitting, rejected = [], []
    for key, listed in sorted(state.inventory.items()):
        offer = offers.make_offer(state, listed, need)
        if reason := "excluded by the request" if key in excluded else offers.refusal(offer, need):
            rejected.append(Rejection(node=listed.name, reason=reason))
        else:
            fitting.append(offer)
    fitting.sort(key=lambda offer: offers.score(offer, name_key(rack) if rack else None))
    candidates = [
        Candidate(
            node=offer.node.name,
            devices=offer.device_names(),
            rack=offer.node.rack,
            degraded=offer.degraded,
            fullness=offer.fullness,
        )
        for offer in fitting
    ]
    return Ranking(candidates=candidates, rejected=rejected)
