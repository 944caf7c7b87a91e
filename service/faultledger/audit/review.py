"""A period's review: the GPU-hours lost, summed by cause, node, job, owner, account and time."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime, timedelta
from functools import cache
from math import fsum
from operator import attrgetter
from typing import get_args

from faultledger.errors import UserError
from faultledger.model.names import name_key
from faultledger.model.times import EPOCH
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import set_local
from faultledger.store.history import losses
from faultledger.store.history.events import require_whole_history
from faultledger.store.history.losses import Loss
from faultledger.store.history.review_types import Bucket, Grouping, Line, Review

_HOUR = timedelta(hours=1)
_BUCKET_LENGTHS = [_HOUR / 60, _HOUR / 12, _HOUR, 6 * _HOUR, *(timedelta(days) for days in (1, 7, 28, 364))]
_MOST_BUCKETS = 60
_A_MONDAY = EPOCH - timedelta(days=3)
_WORK = ("unsaved", "failed")  # the kinds of loss in which the GPUs were not idle


class BadPeriod(UserError):
    pass


def review(
    connection: Connection,
    cluster: str,
    since: datetime | None,
    until: datetime | None,
    gpus_per_node: int | None,
    limit: int | None,
) -> Review:
    """`limit` is the most named lines in each grouping."""
    with connection.transaction():
        set_local(connection, "jit", "off")  # compiling these queries takes longer than running them
        observed = losses.observed(connection, cluster)
        require_whole_history(connection, cluster)
        start, end, is_last = _period(cluster, observed, since, until)
        gpus_per_node = gpus_per_node or losses.usual_gpus(connection, cluster, end)
        lost = losses.losses(connection, cluster, start, end, is_last, gpus_per_node)
        counts = losses.counts(connection, cluster, start, end, is_last)
        returns = losses.returns(connection, cluster, start, end, is_last)
        named = losses.named(connection, cluster, start, end, is_last)
    idle = [loss for loss in lost if loss.kind not in _WORK]
    kinds = _grouped((loss for loss in lost if not loss.planned), attrgetter("kind"))
    tables = {grouping: _lines(lost, grouping, limit) for grouping in get_args(Grouping)}
    return Review(
        cluster=cluster,
        since=start,
        until=end,
        gpu_hours=_hours(loss for loss in idle if not loss.planned),
        out_gpu_hours=_hours(kinds["out"]),
        stopped_gpu_hours=_hours([*kinds["stopped"], *kinds["hung"], *kinds["queued"]]),
        hung_gpu_hours=_hours(kinds["hung"]),
        queued_gpu_hours=_hours(kinds["queued"]),
        planned_gpu_hours=_hours(loss for loss in idle if loss.planned),
        assumed_gpu_hours=_hours(loss for loss in idle if loss.assumed),
        unsaved_gpu_hours=_hours(kinds["unsaved"]),
        unsaved_known=len(kinds["unsaved"]),
        failed_runs=len(kinds["failed"]),
        failed_run_gpu_hours=_hours(kinds["failed"]),
        gpus_per_node=gpus_per_node,
        **counts._asdict(),
        returns=returns,
        by={grouping: lines for grouping, (lines, _) in tables.items()},
        more={grouping: more for grouping, (_, more) in tables.items()},
        timeline=_timeline(idle, start, end),
        named=named[:limit],
        more_named=len(named) - len(named[:limit]),
    )


def _period(
    cluster: str, observed: losses.Observed, since: datetime | None, until: datetime | None
) -> tuple[datetime, datetime, bool]:
    """Cut to what the cluster has observed; and whether it goes on past that."""
    if since and until and since >= until:
        raise BadPeriod(f"the period must begin before it ends, but is from {_spell(since)} to {_spell(until)}")
    if (since and since > observed.until) or (until and until <= observed.since):
        raise BadPeriod(
            f"the cluster {cluster!r} has no history in that period: "
            f"it has observed {_spell(observed.since)} to {_spell(observed.until)}"
        )
    is_last = until is None or until > observed.until
    return max(since or observed.since, observed.since), min(until or observed.until, observed.until), is_last


def _spell(time: datetime) -> str:
    return time.isoformat(" ", "seconds").replace("+00:00", "Z")


def _hours(lost: Iterable[Loss]) -> float:
    return round(fsum(loss.gpu_hours for loss in lost), 6)


def _grouped(lost: Iterable[Loss], key: Callable[[Loss], Hashable]) -> dict[Hashable, list[Loss]]:
    groups = defaultdict(list)
    for loss in lost:
        groups[key(loss)].append(loss)
    return groups


def _lines(lost: list[Loss], grouping: Grouping, limit: int | None) -> tuple[list[Line], int]:
    """And how many are left out. An id that is used again is another job."""
    name_of, key_of = attrgetter(grouping), cache(lambda name: name_key(name) if name else None)
    groups = _grouped(lost, attrgetter("job_position") if grouping == "job" else lambda loss: key_of(name_of(loss)))
    nameless = groups.pop(None, None)
    ranked = sorted(groups.values(), key=lambda group: (_rank(group), name_of(group[0])))
    shown = ranked[:limit]
    return [_line(group, grouping) for group in (*shown, nameless) if group], len(ranked) - len(shown)


def _rank(lost: list[Loss]) -> tuple[float, float, float]:
    """The most idle GPU-hours first; then by lost work, and by planned hours."""
    idle = work = planned = 0.0
    for loss in lost:
        if loss.planned:
            planned += loss.gpu_hours * (loss.kind not in _WORK)
        elif loss.kind in _WORK:
            work += loss.gpu_hours
        else:
            idle += loss.gpu_hours
    return -round(idle, 6), -round(work, 6), -round(planned, 6)


def _began_stop(loss: Loss, grouping: Grouping) -> bool:
    """A node that was cordoned already shares in a stopped job's hours, though neither it nor its code stopped it."""
    if loss.stop is None or loss.stop_planned:
        return False
    own, blamed = {"cause": (loss.cause, loss.stop_cause), "node": (loss.node, loss.stop_node)}.get(grouping, ("", ""))
    return own == blamed or name_key(own or "") == name_key(blamed or "")


def _line(lost: list[Loss], grouping: Grouping) -> Line:
    unplanned = [loss for loss in lost if not loss.planned]
    failed = [loss for loss in unplanned if loss.kind == "failed"]
    causes = _grouped(unplanned or lost, lambda loss: name_key(loss.cause))
    return Line(
        name=getattr(max(lost, key=attrgetter("until")), grouping),
        gpu_hours=_hours(loss for loss in unplanned if loss.kind not in _WORK),
        planned_gpu_hours=_hours(loss for loss in lost if loss.planned and loss.kind not in _WORK),
        outages=len({loss.outage_seq for loss in unplanned} - {None}),
        interruptions=len({loss.stop for loss in unplanned if _began_stop(loss, grouping)}),
        chief_cause=min(sorted(causes.values(), key=lambda group: group[0].cause, reverse=True), key=_rank)[0].cause,
        unsaved_gpu_hours=_hours(loss for loss in unplanned if loss.kind == "unsaved"),
        failed_runs=len(failed),
        failed_run_gpu_hours=_hours(failed),
        position=lost[0].job_position if grouping == "job" else None,
    )


def _timeline(idle: list[Loss], since: datetime, until: datetime) -> list[Bucket]:
    """In whole hours, days or weeks of UTC, so the first and the last may be short."""
    length = next((each for each in _BUCKET_LENGTHS if (until - since) / each <= _MOST_BUCKETS), _BUCKET_LENGTHS[-1])
    first = since - (since - _A_MONDAY) % length
    buckets = [
        Bucket(since=max(since, first + index * length), until=min(until, first + (index + 1) * length))
        for index in range(-((first - until) // length))
    ]
    for loss in idle:
        field = "planned_gpu_hours" if loss.planned else "out_gpu_hours" if loss.kind == "out" else "stopped_gpu_hours"
        if loss.counted_at:
            shares = [(bucket, loss.gpu_hours) for bucket in buckets[: (loss.counted_at - first) // length + 1][-1:]]
        else:
            shares = [
                (bucket, loss.gpus * ((min(loss.until, bucket.until) - max(loss.since, bucket.since)) / _HOUR))
                for bucket in buckets[(loss.since - first) // length : -((first - loss.until) // length)]
            ]
        for bucket, hours in shares:
            setattr(bucket, field, getattr(bucket, field) + hours)
    return buckets
