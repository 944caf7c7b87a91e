"""Whatever the input, a reader gives entries that the service takes, rejections, or a FormatError."""

import contextlib
import copy
import json
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from faultledger.formats.fields.dates import DateReader
from faultledger.formats.options import BadRecord, FormatError, read_options
from faultledger.formats.parsing import parse_json
from faultledger.formats.reading import FORMATS
from faultledger.model.entries import encode_entry
from tests.formats import test_alertmanager, test_kernel, test_mindcluster, test_nvsentinel, test_tables
from tests.formats.reading import items

fuzz = settings(
    max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

TEXTS = [
    test_tables.TABLE,
    'type;node;devices;labels;for\nnode;a;"[0, 1]";{};\nhold;a;;;2h\n',
    json.dumps([test_tables.OBJECT] * 2, indent=1),
    f"Mar  1 00:00:01 n1 kernel: [900.0] {test_kernel.XID}\nMar  1 00:09:00 n1 kernel: [ 3.0] {test_kernel.BANNER}",
    f"[ 0.0] {test_kernel.BANNER}\n[ 1.0] setting system clock to x (1772323200)\n[ 9.0] {test_kernel.XID}",
    f"2025-05-27T04:18:56,089671+00:00 {test_kernel.XID}",
    "kind: ConfigMap\ndata:\n  NodeInfo: '{\"FaultDevList\": []}'\n",
]
OBJECTS = [
    ("json", test_tables.OBJECT | {"Labels": {"a": 1}, "type": "report"}),
    ("kernel", json.loads(test_kernel.journal(test_kernel.XID, 0))),
    ("alertmanager", test_alertmanager.notification(test_alertmanager.alert(**test_alertmanager.DCGM, xid="79"))),
    ("nvsentinel", {"events": [test_nvsentinel.event(errorCode=["79"], metadata={"a": "b"}, quarantineOverrides={})]}),
    ("mindcluster", {"faults": [test_mindcluster.public(faultLocation={"a": "b"})]}),
    ("mindcluster", {"DeviceList": {"x-Fault": [test_mindcluster.chip(0, A="Separate")]}, "UpdateTime": 1}),
    ("mindcluster", json.loads(test_mindcluster.switches(0, (1, "Separate"))["SwitchInfoCfg"])),
    ("mindcluster", {"FaultDevList": [{"FaultCode": ["A"], "FaultLevel": "Separate"}]}),
]
scraps = st.binary(max_size=4) | st.sampled_from([*b'"\n\r,;[]{}\\\0:9 ']).map(lambda byte: bytes([byte]))
ODD_VALUES = [None, True, -1, 10**30, 1.5, "", "\0", "\ud800", "²", "x" * 300, [], [[]], [{}], {"a": []}]


def check(data, format, **options):
    with contextlib.suppress(FormatError):
        for item in items(data, format, node="n1", **options):
            if isinstance(item, BadRecord):
                assert item.line > 0
                assert str(item).encode()
            else:
                assert parse_json(encode_entry(item), trusted=True) == item


@fuzz
@given(st.sampled_from(TEXTS), st.lists(st.tuples(st.integers(0, 250), st.integers(0, 3), scraps), max_size=4))
def test_damaged_text(text, edits):
    data = bytearray(text.encode())
    for start, size, scrap in edits:
        data[start % len(data) : start % len(data) + size] = scrap
    for format in (None, *FORMATS):
        check(bytes(data), format, history=True)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(("format", "sample"), OBJECTS)
def test_any_value_in_any_place(format, sample):
    body = copy.deepcopy(sample)
    for holder, key in list(places(body)):
        for value in [*ODD_VALUES, holder[key]]:
            holder[key] = value
            check(body, format)


@fuzz
@given(st.lists(st.sampled_from([*"0123456789/.:-+, TZe", "2026", "12", "Mar", "UTC", "PM", "年"])).map("".join))
@example("2026-03-14 09:30 +99:99")
@example("0001-01-01T00:00+10:00")
@example("Mar 99999999999999999999")
def test_any_time_is_read_or_refused(text):
    with contextlib.suppress(ValueError, FormatError):
        assert 1970 <= DateReader(read_options()).read(text, in_sheet=True).year < 3000


@fuzz
@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(
        [
            ("dmy", "%d/%m/%Y %H:%M:%S"),
            ("dmy", "%d.%m.%y %H:%M:%S"),
            ("mdy", "%m/%d/%y %I:%M:%S %p"),
            (None, "%Y/%m/%d %H:%M:%S"),
            (None, "%d %B %Y %H:%M:%S"),
            (None, "%d-%b-%y %H:%M:%S"),
            (None, "%a %b %d %H:%M:%S UTC %Y"),
        ]
    ),
)
def test_a_written_time_reads_back(moment, spelling):
    reader = DateReader(read_options(date_order=spelling[0]))
    assert reader.read(moment.strftime(spelling[1])) == moment.replace(microsecond=0, tzinfo=UTC)
