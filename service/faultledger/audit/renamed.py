"""A new alias ends the outage under that name, and the real name's goes on from it. To a reader they are one."""

from datetime import datetime

from faultledger.store.history import records
from faultledger.store.history.records import OutageSpan
from faultledger.store.history.results import TimelineEvent
from faultledger.store.ledger.timeline import NO_BOUND, AsOf


def outages_of(as_of: AsOf, keys: list[str], limit: int) -> list[OutageSpan]:
    """Under all of a node's names; none if it has only one."""
    return [each for key in keys for each in records.outages_of(as_of, key, NO_BOUND, limit)] if keys[1:] else []


def first_went_out(start: datetime, spans: list[OutageSpan]) -> datetime:
    for each in sorted(spans, key=lambda each: each.started_seq, reverse=True):
        if each.ending == "renamed" and each.ended_at and each.started_at < start <= each.ended_at:
            start = each.started_at
    return start


def join_outages(timeline: list[TimelineEvent], spans: list[OutageSpan]) -> None:
    """A node that goes on under another name neither comes back nor goes out."""
    by_start, by_end = {each.started_seq: each for each in spans}, {each.ended_seq: each for each in spans}
    for event in timeline:
        if event.renamed:
            event.outage = event.seconds_out = None
        elif event.outage and (span := (by_start if event.outage == "began" else by_end).get(event.seq or 0)):
            start = first_went_out(span.started_at, spans)
            if event.outage == "ended":
                event.seconds_out = (event.time - start).total_seconds()
            elif start < span.started_at:
                event.outage = None
