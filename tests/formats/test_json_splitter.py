"""Files and request bodies share one splitter and one gunzip, and so give the same entries."""

import gzip
import io
import json
import tracemalloc

import pytest

from faultledger.api.contract.problems import Problem
from faultledger.api.ingest.body import split_entries, unpack
from faultledger.formats.sources.json_splitter import documents
from faultledger.formats.sources.text import Source
from tests.formats.reading import Trickle, entries

VALUES = [
    {"type": "node", "node": "a", "devices": [{"id": "0"}, {"id": "1"}]},
    {"node": "b", "code": "x", "message": 'é }{ " [ \\'},
    {"node": "c", "code": "x", "labels": {"a": "b"}},
]
A, B, C = (json.dumps(value, ensure_ascii=False).encode() for value in VALUES)


def from_file(data, piece=None):
    return [text.strip() for _, text in documents(Source(Trickle(data, piece) if piece else io.BytesIO(data)))]


def from_body(data):
    return [bytes(text).strip() for text in split_entries(unpack(data))]


both = pytest.mark.parametrize("split", [from_file, from_body])


@both
@pytest.mark.parametrize("between", ["", " ", "\n", "\r\n"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_values_one_after_another(split, between, indent, encoding):
    data = between.join(json.dumps(value, indent=indent, ensure_ascii=False) for value in VALUES).encode(encoding)
    assert list(map(json.loads, split(data))) == VALUES
    assert split(gzip.compress(data[:41]) + gzip.compress(data[41:])) == split(data)


@pytest.mark.parametrize("piece", [1, 2, 3])
def test_an_escape_may_arrive_in_two_pieces(piece):
    assert from_file(b"[\n" + b",".join([A, B, C]) + b"]", piece) == [A, B, C]


@both
def test_a_value_that_lacks_its_last_brace_costs_no_other(split):
    assert split(C[:-1] + B + A) == [C[:-1], B, A]


@both
def test_a_first_line_cut_after_a_brace_costs_no_other(split):
    assert split(b'{"labels": {\n' + B + b"\n" + C) == [b'{"labels": {', B, C]


def test_a_long_string_of_escapes_is_split_in_little_memory():
    data = b'{"' + rb"\"" * 2**19
    tracemalloc.start()
    try:
        assert from_body(data) == [data]
        assert tracemalloc.get_traced_memory()[1] < 10 * len(data)
    finally:
        tracemalloc.stop()


def test_a_body_of_brackets_is_refused(monkeypatch):
    monkeypatch.setattr("faultledger.api.ingest.body.MAX_BRACKETS", 100)
    with pytest.raises(Problem, match="over 100 brackets") as caught:
        from_body(b'{"a": [' + b"[]," * 100)
    assert caught.value.status == 413


def test_gzip_inside_gzip_is_named():
    with pytest.raises(Problem, match="gzip twice"):
        from_body(gzip.compress(gzip.compress(B)))


def test_a_named_encoding_keeps_damaged_utf8_from_being_taken_for_a_code_page():
    log = "node,code,message\n" + "a,x,Lüfter läuft\n" * 5
    assert {entry.message for entry in entries(b"Title \xff\n" + log.encode(), encoding="utf-8")} == {"Lüfter läuft"}


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
@pytest.mark.parametrize("shift", range(3))
def test_the_first_chunk_may_end_inside_a_character(encoding, shift):
    message = "芯片温度过高需要更换" * 40
    table = " " * shift + "node,code,message\n" + f"a,x,{message}\n" * 100
    assert [entry.message for entry in entries(table.encode(encoding))] == [message] * 100
