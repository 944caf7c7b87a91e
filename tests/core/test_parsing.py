import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faultledger.core.policy import PolicyError, builtin_defaults, compile_policy
from faultledger.formats.parsing import EntryError, loads, parse_entry, parse_json, parse_usual_reports
from faultledger.model.entries import ENTRY_TYPES, decode_entry, encode_entry
from faultledger.model.names import device_key, matches
from faultledger.model.times import parse_duration, parse_time
from tests.core.timeline import START, Timeline

quick = settings(max_examples=300, deadline=None, derandomize=True, database=None)


def report(**fields):
    return json.dumps({"node": "a", "code": "E1"} | fields).encode()


def test_numbers_are_read_as_typed():
    entry = parse_json(b'{"node": " a ", "code": 80E01801, "device": 3.0, "assertion": "ONCE", "level": "separate"}')
    assert (entry.node, entry.code, entry.device, entry.assertion, entry.level) == (
        "a",
        "80E01801",
        "3",
        "once",
        "SeparateNPU",
    )


@pytest.mark.parametrize("device", [None, "", " ", "FF", "ff"])
def test_spellings_of_the_whole_node(device):
    assert parse_json(report(device=device)).device is None


@pytest.mark.parametrize("spelling", ["0000:9b:00", "00000000:9B:00.0", "PCI:0000:9b:00", "9b:00.0"])
def test_spellings_of_a_pci_address(spelling):
    assert device_key(spelling) == "0000:9b:00" != device_key("0001:9b:00")


@pytest.mark.parametrize(
    "time", ["2026-03-14T09:30:00Z", "2026-03-14 09:30:00", "2026-03-14T11:30:00+02:00", 1773480600, "1773480600000"]
)
def test_spellings_of_a_time(time):
    assert parse_json(report(time=time)).time.isoformat() == "2026-03-14T09:30:00+00:00"


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("7 days", 604_800), ("0.5", 0.5), (60, 60)]
)
def test_spellings_of_a_duration(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("data", "field", "reason"),
    [
        (report(devise=1), "devise", "did you mean 'device'"),
        (report(level="Seperate"), "level", "did you mean 'Separate'"),
        (report(type="holdd"), "type", "did you mean 'hold'"),
        (report(type="tick"), "type", "only the service"),
        (report(node=""), "node", "empty"),
        (report(node="é" * 129), "node", "258 bytes"),
        (report(message="a\0b"), "message", "NUL"),
        (report(labels={"k": "\ud800"}), "labels.k", "surrogate"),
        (report(time=1e300), "time", "out of range"),
        (report(time="9999-01-01T00:00:00Z"), "time", "out of range"),
        (report(time="yesterday"), "time", "ISO 8601"),
        (report(ttl=-1), "ttl", "out of range"),
        (report(code=True), "code", "expected text"),
        (b'{"node": "a"}', "code", "required"),
        (b'{"type": "job", "job": "j", "nodes": ["a", "A"]}', "nodes", "twice"),
        (b'{"type": "job", "job": "j", "nodes": ["a"], "wait_reschedule": 5}', "wait_reschedule", "30 to 270"),
        (b'{"type": "agent", "job": "j", "message": "stopped"}', "recovery", "required"),
        (b'{"type": "policy", "policy": {"gaurd": null}}', "policy.gaurd", "did you mean 'guard'"),
        (b"[" * 100_000, None, "nested"),
        (b'{"node": ', None, "not valid JSON"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_bad_entry_is_refused_with_its_field_and_cause(data, field, reason):
    with pytest.raises(EntryError, match=reason) as refusal:
        parse_json(data)
    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("policy", "path", "reason"),
    [
        ({"self_heal": "soon"}, ("self_heal",), "not a duration"),
        ({"guard": {"max_share": 10}}, ("guard", "max_share"), "0 to 1"),
        ({"codes": {"E1": "Separate", "e1": "NotHandle"}}, ("codes", "E1"), "same code"),
        ({"codes": {"xid-*": "Separate"}}, ("codes", "xid-*"), "matched whole"),
        ({"frequency": [{"name": "f", "codes": ["*"], "times": 0, "within": 1}]}, ("frequency", 0, "times"), "range"),
        ({"echo": [{"cause": ["E1"], "echoes": ["E2"]}]}, ("echo", 0, "within"), "required"),
    ],
)
def test_a_bad_policy_is_refused_with_its_place(policy, path, reason):
    with pytest.raises(PolicyError, match=reason) as refusal:
        compile_policy(policy)
    assert refusal.value.path == path


def test_codes_are_laid_over_the_catalogue_field_by_field():
    rules = compile_policy({"codes": {"XID-31": {"ttl": "5s"}}}).codes["xid-31"]
    assert (rules.name, rules.ttl, rules.application, rules.level) == ("XID-31", 5_000_000, True, None)


def test_a_pattern_full_of_stars_needs_no_backtracking():
    assert not matches("*a" * 120 + "*b", "a" * 256)
    assert matches("r*-*x", "r1-gpu-x") and not matches("ab*ba", "aba")


WORDS = [
    "a",
    " a",
    "FF",
    "0",
    "1e5",
    "5s",
    "*",
    "Separate",
    "SeparateNPU",
    "once",
    "fault",
    "2026-03-01T00:00:00Z",
    "\0",
]
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.sampled_from(WORDS)
FIELDS = sorted({name for kind in ENTRY_TYPES.values() for name in kind.__struct_encode_fields__})
keys = st.sampled_from([*FIELDS, *builtin_defaults(), "level", "times", "within"])
anything = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3))
VALID = [
    {"node": "a", "code": "E1"},
    {"type": "node", "node": "a"},
    {"type": "silence", "for": 1},
    {"type": "job", "job": "j", "nodes": ["a"]},
    {"type": "agent", "job": "j", "message": "fault"},
    {"type": "policy", "policy": {}},
]


@st.composite
def damaged_entries(draw):
    entry = draw(st.sampled_from(VALID))
    own = ENTRY_TYPES[entry.get("type", "report")].__struct_encode_fields__
    return entry | draw(st.dictionaries(st.sampled_from(own), scalars | anything, max_size=2))


def outcome(parse, data):
    try:
        return parse(data)
    except EntryError as error:
        return str(error).encode()


@quick
@given(damaged_entries())
def test_any_input_is_refused_or_can_be_stored_and_folded(raw):
    data = json.dumps(raw).encode()
    entry = outcome(parse_json, data)
    assert entry == outcome(lambda data: parse_entry(loads(data)), data)
    if not isinstance(entry, bytes):
        stored = encode_entry(entry)
        assert decode_entry(stored) == parse_json(stored) == entry
        timeline = Timeline()
        timeline.engine.apply(1, START, entry)
        timeline.until(200 * 365 * 86_400)


OPTIONAL = {
    "id": ["a", " a", "", "x" * 300],
    "device": ["0", "FF", " 0", 0],
    "time": ["2026-03-14T09:30:00Z", "2026-03-14T10:30:00+01:00", "2026-03-14T09:30:00", "1969-01-01T00:00:00Z"],
    "level": ["SeparateNPU", "separate", "none such"],
    "ttl": [1, 1.0, -1, "1s"],
    "count": [1, 0, True],
    "message": ["m", "\0"],
    "labels": [{"a": "b"}, {"": "b"}],
}


@pytest.mark.parametrize("field", OPTIONAL)
def test_reports_parsed_together_are_those_parsed_one_by_one(field):
    taken = []
    for values in itertools.product([None, *OPTIONAL[field]], repeat=2):
        pieces = [report(**{field: value}) for value in values]
        if together := parse_usual_reports(pieces):
            taken.append(values)
            assert list(map(encode_entry, together)) == [encode_entry(parse_entry(loads(each))) for each in pieces]
    # A duration and a map are always read anew.
    assert (None if field in ("ttl", "labels") else OPTIONAL[field][0], None) in taken


def test_a_clients_own_defaults_are_dropped_and_an_exports_are_checked():
    given = {"type": "policy", "policy": {}, "defaults": {"account": 1}}
    assert parse_entry(given).defaults is None
    with pytest.raises(EntryError, match="account"):
        parse_entry(given, trusted=True)


@quick
@given(scalars | st.from_regex(r"[0-9TZW:+. -]{1,30}", fullmatch=True))
def test_any_time_is_refused_or_in_range(value):
    try:
        assert 1970 <= parse_time(value).year < 3000
    except ValueError as error:
        assert "time" in str(error)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"time": "2026-03-01T00:00:00.0000009Z"},
        {"time": "2026-03-01T00:00:59.9999995Z", "labels": {"a": "b"}},
        {"time": "2026-03-01T02:00:00+02:00"},
        {"time": "2026-03-01T02:00:00"},
        {"node": " a", "device": "FF", "id": "", "level": "separate"},
        {"device": "", "ttl": 5, "position": 7, "message": "é"},
    ],
)
def test_json_is_read_as_the_same_fields_are(fields):
    report = {"node": "a", "code": "E1"} | fields
    for _ in range(2):
        assert encode_entry(parse_json(json.dumps(report).encode())) == encode_entry(parse_entry(report))


@pytest.mark.parametrize("level", [None, "Separat", 3])
def test_a_code_with_no_level_after_it_is_refused_at_that_code(level):
    with pytest.raises(PolicyError, match="is not a level") as refused:
        compile_policy({"codes": {"xid-79": level}})
    assert refused.value.path == ("codes", "xid-79")
