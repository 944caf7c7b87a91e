"""A period's review: the GPU-hours lost, summed by cause, node, job, owner and time."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from math import fsum
from typing import get_args

from faultledger.errors import UserError
from faultledger.model.names import name_key
from faultledger.model.times import EPOCH
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import set_local
from faultledger.store.history import losses
from faultledger.store.history.events import require_whole_history
from faultledger.store.history.losses import Blame, Loss
from faultledger.store.history.review_types import Bucket, Grouping, Line, Review

_HOUR = timedelta(hours=1)
_BUCKET_LENGTHS = [_HOUR / 60, _HOUR / 12, _HOUR, 6 * _HOUR, *(timedelta(days) for days in (1, 7, 28, 364))]
_MOST_BUCKETS = 60
_A_MONDAY = EPOCH - timedelta(days=3)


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
        gpus_per_node = gpus_per_node or observed.usual_gpus
        lost = losses.losses(connection, cluster, start, end, gpus_per_node)
        blames = losses.blames(connection, cluster, start, end)
        counts = losses.counts(connection, cluster, start, end, is_last)
        returns = losses.returns(connection, cluster, start, end, is_last)
        named = losses.named(connection, cluster, start, end, is_last)
    return Review(
        cluster=cluster,
        since=start,
        until=end,
        gpu_hours=_hours(loss for loss in lost if not loss.planned),
        out_gpu_hours=_hours(loss for loss in lost if not loss.planned and loss.node_out),
        stopped_gpu_hours=_hours(loss for loss in lost if not loss.planned and not loss.node_out),
        planned_gpu_hours=_hours(loss for loss in lost if loss.planned),
        assumed_gpu_hours=_hours(loss for loss in lost if loss.assumed),
        gpus_per_node=gpus_per_node,
        **counts._asdict(),
        returns=returns,
        by={grouping: _lines(lost, blames, grouping, limit) for grouping in get_args(Grouping)},
        timeline=_timeline(lost, start, end),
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


def _grouped(lost: list[Loss], grouping: Grouping) -> Iterable[list[Loss]]:
    groups = defaultdict(list)
    for loss in lost:
        groups[name_key(getattr(loss, grouping) or "")].append(loss)
    return groups.values()


def _lines(lost: list[Loss], blames: dict[int, Blame], grouping: Grouping, limit: int | None) -> list[Line]:
    lines = [_line(group, blames, grouping) for group in _grouped(lost, grouping)]
    lines.sort(key=lambda line: (-line.gpu_hours, -line.planned_gpu_hours, line.name or ""))
    return [line for line in lines if line.name][:limit] + [line for line in lines if not line.name]


def _answers_for(loss: Loss, blame: Blame | None, grouping: Grouping) -> bool:
    """A node that was cordoned already shares in a stopped job's hours, though neither it nor its code stopped it."""
    if blame is None or grouping not in Blame._fields:
        return blame is not None
    return name_key(getattr(blame, grouping) or "") == name_key(getattr(loss, grouping) or "")


def _line(lost: list[Loss], blames: dict[int, Blame], grouping: Grouping) -> Line:
    unplanned = [loss for loss in lost if not loss.planned]
    chief = max(_grouped(unplanned or lost, "cause"), key=lambda group: (_hours(group), group[0].cause))
    stops = [loss for loss in unplanned if _answers_for(loss, blames.get(loss.recovery_seq or 0), grouping)]
    return Line(
        name=getattr(max(lost, key=lambda loss: loss.until), grouping),
        gpu_hours=_hours(unplanned),
        planned_gpu_hours=_hours(loss for loss in lost if loss.planned),
        outages=len({loss.outage_seq for loss in unplanned} - {None}),
        interruptions=len({loss.recovery_seq for loss in stops}),
        chief_cause=chief[0].cause,
    )


def _timeline(lost: list[Loss], since: datetime, until: datetime) -> list[Bucket]:
    """In whole hours, days or weeks of UTC, so the first and the last may be short."""
    length = next((each for each in _BUCKET_LENGTHS if (until - since) / each <= _MOST_BUCKETS), _BUCKET_LENGTHS[-1])
    first = since - (since - _A_MONDAY) % length
    buckets = [
        Bucket(since=max(since, first + index * length), until=min(until, first + (index + 1) * length))
        for index in range(-((first - until) // length))
    ]
    for loss in lost:
        for bucket in buckets[(loss.since - first) // length : -((first - loss.until) // length)]:
            hours = loss.gpus * ((min(loss.until, bucket.until) - max(loss.since, bucket.since)) / _HOUR)
            if loss.planned:
                bucket.planned_gpu_hours += hours
            elif loss.node_out:
                bucket.out_gpu_hours += hours
            else:
                bucket.stopped_gpu_hours += hours
    return buckets
