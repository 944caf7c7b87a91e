"""The quick way through a history's jobs gives what the general one does, or leaves the line to it."""

import json
import random

import pytest

from faultledger.formats.parsing import parse_entry, parse_json
from faultledger.formats.usual_jobs import with_usual_jobs
from faultledger.model.entries import JobEnded, JobPlaced, encode_entry
from faultledger.model.times import parse_time, to_micros

PLACED = {"type": "job", "job": "j", "attempt": 0, "nodes": [{"node": "a"}, {"node": "b", "devices": ["0"]}], "for": 60}
ENDED = {"type": "job_end", "job": "j", "source": "slurm"}
VALUES = [
    *(
        None,
        True,
        0,
        1,
        -1,
        45,
        45.5,
        2**60,
        1e300,
        "",
        " a ",
        "a",
        "A",
        "é",
        "a\0",
        "x" * 257,
        "null",
        "5",
        "pod",
        "POD",
    ),
    *([], ["a"], ["s", "S"], ["retry"], [{"node": "a"}, {"node": "A"}], [{"node": " c"}], [{"name": "p"}], {}),
    *([{"node": "a", "devices": devices}] for devices in (["0", "0"], ["FF"], [""], [0])),
    {"codes": {"xid-31": 5}},
    *(1714521600, 1714521600.25, 1714521600.0000005, 1714521600250, -5.0),
    *(f"{year}-05-01T00:00:00{zone}" for year in (2024, 1960, 3000) for zone in ("Z", ".5Z", "", "+00:00", "+02:00")),
]


def quickly(*entries):
    texts = [json.dumps(entry).encode() for entry in entries]
    return [(text, read) for text, (_, read) in zip(texts, with_usual_jobs(enumerate(texts)), strict=True)]


def test_the_usual_lines_are_read_and_others_are_left():
    given = PLACED | {"at": 1714521600.25}, {"node": "a", "code": "job"}, ENDED | {"time": "2024-05-01T00:00:00Z"}
    assert [type(read) for _, read in quickly(*given)] == [JobPlaced, bytes, JobEnded]


@pytest.mark.parametrize(("usual", "kind"), [(PLACED, JobPlaced), (ENDED, JobEnded)])
def test_any_value_in_any_field_gives_the_same_entry_or_none(usual, kind):
    for field in (*kind.__struct_encode_fields__, "unknown"):
        for value in VALUES:
            for text, read in quickly(usual, usual | {field: value}):
                assert read == text or encode_entry(read) == encode_entry(parse_json(text)), text


def test_unix_seconds_are_exact_to_the_microsecond():
    dice = random.Random(1)
    for micros in (dice.randrange(10**15, 4 * 10**15) for _ in range(2000)):
        written = f"{micros // 10**6}.{micros % 10**6:06}"
        [(_, read)] = with_usual_jobs(enumerate([b'{"type":"job_end","job":"j","at":%b}' % written.encode()]))
        assert to_micros(read.at) == to_micros(parse_time(written)) == micros
        assert read == parse_entry({"type": "job_end", "job": "j", "at": written})
