"""`faultledger job show` and `job list --node`."""

import msgspec

from faultledger.cli.appending import counted
from faultledger.cli.common import connect, print_fields, print_json, print_table, say, show, warn
from faultledger.client import Client, ServiceError
from faultledger.client.client import segment
from faultledger.errors import UserError
from faultledger.model.times import parse_time
from faultledger.model.view_types import JobView
from faultledger.node.runner.slurm_token import find_access
from faultledger.store.history.results import MAX_EVENTS, PastJob, PastJobs, PastRecovery, Recoveries

_PODS_SHOWN = 32
_RECOVERIES_SHOWN = 50


def show_job(name: str, position: int | None, cluster: str, as_json: bool) -> None:
    service, cluster = find_access(name, cluster)
    with Client(service.url, service.token, cluster=cluster, retry_for=3) as client:
        try:
            live = client.job(name)
        except ServiceError as error:
            if error.status != 404:
                raise
            live = None
        if live and as_json and position is None:
            print_json(live)
            return
        path = f"jobs/{segment(name)}/recoveries"
        past = client.get(path, Recoveries, position=position, limit=_RECOVERIES_SHOWN + 1)
    if len(past.items) > _RECOVERIES_SHOWN:
        del past.items[_RECOVERIES_SHOWN:]
        warn(f"these are the newest {_RECOVERIES_SHOWN} recoveries; the SQL view audit.recoveries has them all")
    if as_json:
        print_json({**(msgspec.to_builtins(past.job) or {}), "past_recoveries": past.items})
        return
    if live and past.job and live.started_at == past.job.started_at:
        _print_job(live)
    elif past.job:
        _print_ended(past.job)
    print_table(
        ("Recovery", "Began", "Took", "Outcome", "Nodes", "Cause"),
        (_recovery_row(each) for each in reversed(past.items) if each.ended_at),
        title="Past recoveries",
    )
    if past.earlier:
        say(f"An earlier job had this id: --position {past.earlier} shows it.")


def list_jobs_of(node: str, cluster: str, as_json: bool) -> None:
    if not node.strip():
        raise UserError("--node: name a node")
    with connect(cluster) as client:
        pages = [client.get("job-history", PastJobs, node=node, limit=MAX_EVENTS)]
        while before := pages[-1].next:
            pages.append(client.get("job-history", PastJobs, node=node, limit=MAX_EVENTS, before=before))
    jobs = [job for page in pages for job in page.items]
    if as_json:
        print_json({"items": jobs})
        return
    print_table(
        ("Job", "Position", "User", "Pods", "Recoveries", "Started", "Ended", "Faulty nodes"),
        (
            (j.job, str(j.position), j.user, j.pods, j.recoveries, j.started_at, j.ended_at or j.state, j.faulty_nodes)
            for j in reversed(jobs)
        ),
        empty="No job has run on a node of this name.",
    )


def _print_ended(job: PastJob) -> None:
    print_fields(
        {
            "Job": job.job,
            "State": job.state,
            "Name": job.name,
            "User": job.user,
            "Account": job.account,
            "Size": f"{counted(job.ranks, 'rank')} in {counted(job.pods, 'pod')}",
            "Started": job.started_at,
            "Ended": job.ended_at,
            "Faulty nodes": job.faulty_nodes or None,
            "Recoveries": job.recoveries,
        }
    )


def _recovery_row(past: PastRecovery) -> tuple[object, ...]:
    cause = next(filter(None, past.reasons), None) or past.codes
    return past.recovery, past.opened_at, f"{past.seconds:,.1f} s", past.outcome, past.nodes, cause


def _print_job(job: JobView) -> None:
    print_fields(
        {
            "Job": job.job,
            "State": job.state,
            "Health": job.health,
            "Size": f"{counted(job.ranks, 'rank')} in {counted(job.pods, 'pod')}",
            "Started": job.started_at,
            "Faulty ranks": job.faulty_ranks or None,
            "Faulty nodes": job.faulty_nodes or None,
            "Recoveries": job.recoveries,
            "Notice": job.notice and f"since {show(job.notice.since)}: {job.notice.text}",
            "Accused": job.accused or None,
            **{key: _setting(value) for key, value in job.settings.items()},
        }
    )
    pods = [(pod["node"], " ".join(pod.get("devices") or ()) or "all") for pod in job.nodes]
    print_table(("Node", "Devices"), pods[:_PODS_SHOWN], title="Placement")
    if len(pods) > _PODS_SHOWN:
        say(f"and {len(pods) - _PODS_SHOWN:,} more")
    if recovery := job.recovery:
        print_table(
            ("Decision", "Time", "Step", "Outcome"),
            (
                (s.seq, parse_time(s.time), " ".join(filter(None, (s.action, s.strategy, s.scope))), s.outcome)
                for s in recovery.steps
            ),
            title=f"Recovery {recovery.recovery} ({recovery.kind}, ranks {show(recovery.ranks)}): {recovery.state}",
        )


def _setting(value: object) -> object:
    return msgspec.json.encode(value).decode() if isinstance(value, dict) else None if value == [] else value
