"""A quick way through the `job` and `job_end` lines that make up most of a busy cluster's history.

msgspec decodes a batch of them, and each field's own reader then sees each distinct value once. That settles only
batches in which nothing is wrong or needs respelling. The lines of any other are left to `parse_entry`.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

import msgspec
from msgspec.structs import astuple, force_setattr

from faultledger.formats.parsing import check_placement
from faultledger.formats.sources.json_splitter import Documents
from faultledger.model.entries import MAX_NODES, JobEnded, JobNode, JobPlaced
from faultledger.model.forms import forms_of
from faultledger.model.times import parse_time

_BATCH = 1000
_TIMES = ("at", "time")


# Their times may also be Unix seconds.
class _PlacedAsWritten(JobPlaced, kw_only=True, frozen=True, tag="job"):
    at: datetime | float | None = None  # type: ignore[assignment]
    time: datetime | float | None = None  # type: ignore[assignment]


class _EndedAsWritten(JobEnded, kw_only=True, frozen=True, tag="job_end"):
    at: datetime | float | None = None  # type: ignore[assignment]
    time: datetime | float | None = None  # type: ignore[assignment]


_as_written = msgspec.json.Decoder(_PlacedAsWritten | _EndedAsWritten).decode
_as_stored = msgspec.json.Decoder(list[JobPlaced | JobEnded]).decode


def with_usual_jobs(documents: Documents) -> Iterator[tuple[int, JobPlaced | JobEnded | bytes | None]]:
    """The documents, with an entry in the place of each that this could read. It reads ahead."""
    while batch := list(islice(documents, _BATCH)):
        jobs = {}
        for index, (_, text) in enumerate(batch):
            if text and b'"job"' in text:
                try:
                    jobs[index] = _as_written(text)
                except (ValueError, RecursionError):
                    continue
        read: list[Any] = batch
        for index, entry in zip(jobs, _checked(list(jobs.values())), strict=False):
            read[index] = batch[index][0], entry
        yield from read


def _checked(jobs: list[Any]) -> list[JobPlaced | JobEnded]:
    """All or none."""
    placed = [job for job in jobs if type(job) is _PlacedAsWritten]
    try:
        _check_fields(placed, JobPlaced)
        _check_fields([job for job in jobs if type(job) is _EndedAsWritten], JobEnded)
        for job in placed:
            check_placement(job)
    except (ValueError, TypeError):  # an object in any field but `nodes` is one or the other
        return []
    return _as_stored(msgspec.json.encode(jobs))


def _check_fields(objects: Sequence[Any], kind: type[msgspec.Struct]) -> None:
    for name, column in zip(kind.__struct_fields__, zip(*map(astuple, objects), strict=True), strict=False):
        if name == "nodes":
            _require(min(map(len, column)) > 0 and max(map(len, column)) <= MAX_NODES)
            _check_fields(list(chain.from_iterable(column)), JobNode)
        elif name in _TIMES and column.count(None) < len(column):
            for each, moment in zip(objects, column, strict=True):
                # Within these bounds a float has the very microsecond that was written.
                if type(moment) is float and 0 <= moment < 4e9 and round(moment * 1e6) / 1e6 == moment:
                    force_setattr(each, name, datetime.fromtimestamp(moment, UTC))
                elif moment is not None:
                    _require(type(moment) is datetime and parse_time(moment) is moment)
        else:
            distinct = list(set(column) - {None})
            _require(list(map(forms_of(kind)[name].read, distinct)) == distinct)


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError
