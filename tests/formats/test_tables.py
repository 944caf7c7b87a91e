import gzip
import json

import pytest

from faultledger.formats.options import FormatError, TooLarge
from faultledger.formats.sources.text import MAX_RECORD_BYTES
from faultledger.model.entries import Device, Hold, Inventory, Report
from tests.formats.reading import INPUTS, decided, entries, items, utc

TABLE = "time,node,device,code,message\n2026-03-14 09:30:00,npu-1,3,020001001,Lüfter läuft zu spät\n"
REPORT = Report(
    time=utc("2026-03-14T09:30"), node="npu-1", device="3", code="020001001", message="Lüfter läuft zu spät"
)
OBJECT = {"time": "2026-03-14T09:30:00Z", "node": "npu-1", "device": 3, "code": "020001001", "message": REPORT.message}
LINE = json.dumps(OBJECT, ensure_ascii=False)


@pytest.mark.parametrize(
    "data",
    [
        TABLE,
        *(TABLE.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(TABLE.replace("\n", ending) for ending in ("\r\n", "\r", "\r\r\n", ",,\n")),
        *(TABLE.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")),
        gzip.compress(TABLE.encode("utf-16")),
        gzip.compress(TABLE[:40].encode()) + gzip.compress(TABLE[40:].encode()),
        "sep=;\nFaults, by node and code\n;;;\n" + TABLE.replace(",", ";") + ";;;;\n\n",
        TABLE.replace("time,node,device,code", "TIME, Node ,Device,CODE"),
        TABLE.replace(",3,", ",3.0,").replace("020001001", '"=""020001001"""'),
        TABLE.replace("time,", "date,time,").replace("14 09", "14,09"),
        TABLE + TABLE.splitlines()[0],
        TABLE + "Total,,3,,\n",
        TABLE.replace("npu-1", "\x1b[01;31m\x1b[Knpu-1\x1b[m\x1b[K").replace(",", "\t"),
        json.dumps(OBJECT | {"labels": None}, indent=2).replace("\n", "\r"),
        f"```csv\n{TABLE}```\n",
        TABLE.replace(",3,", ",\uff13,"),
        TABLE.replace(",3,", ",3.00E+00,"),
        LINE,
        f"# faults\n{LINE}\n",
        f"```json\n{json.dumps([OBJECT], indent=2)}\n```\n",
        f'{{"entries": [\n{LINE}\n]}}',
        f"\ufeff{LINE}\r\n\r\n",
        f"[{LINE}]",
        f"[\n{LINE},\n]",
        json.dumps([OBJECT], indent=2).encode("utf-16"),
        json.dumps(OBJECT, indent=2),
        json.dumps({"items": [OBJECT], "next": 1}),
        json.dumps({key.title(): value for key, value in OBJECT.items()} | {"Time": "14 Mar 2026 9:30"}),
    ],
)
def test_however_it_is_saved(data):
    assert entries(data) == [REPORT]


@pytest.mark.parametrize("data", [TABLE.replace("\n", "\r\n"), f"{LINE}\n", json.dumps([OBJECT], indent=1)])
@pytest.mark.parametrize("piece", [1, 2, 7])
def test_however_it_arrives(data, piece):
    assert entries(data, piece=piece) == entries(gzip.compress(data.encode()), piece=piece) == [REPORT]


def test_chinese_windows():
    text = "node,code,message\nnpu-1,E1,芯片温度过高，需要更换\n"  # noqa: RUF001
    assert entries(text.encode("gbk")) == entries(text)


def time_of(text, **options):
    [item] = items(f'time;node;code\n"{text}";a;x\n', "csv", **options)
    return item.time if isinstance(item, Report) else item.reason


@pytest.mark.parametrize(
    "text",
    [
        *("2026/03/14 09:30", "2026/3/14 9:30:00", "2026.03.14 09:30", "2026年3月14日 09:30", "20260314093000"),
        *("14/03/2026 09:30", "3/14/2026 9:30 AM", "3/14/26 9:30", "14.03.2026, 09:30", "14-03-2026 09:30"),
        *("14-Mar-26 09:30", "March 14, 2026 9:30\u202fAM", "Sat, 14 Mar 2026 09:30:00 GMT", "2026-03-14t09:30:00z"),
        *("2026-03-14 17:30 UTC+8", "2026-03-14 17:30:00 +0800", "2026-03-14 09:30:00 UTC"),
        *("1773480600", "1773480600000", "1,773,480,600", "1773480600,0", "46095.3958333", "46095,3958333"),
    ],
)
def test_date_spellings(text):
    assert time_of(text) == utc("2026-03-14T09:30")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("09:30", "not a date"),
        ("March 2026", "no whole date"),
        ("14 Mar 09:30", "--year"),
        ("2026-03-14 09:30 CST", "--timezone"),
        ("1.77348E+12", "rounded"),
        ("31/02/2026", "not a date"),
        ("soon", "not a time"),
    ],
)
def test_a_time_that_says_too_little_is_refused(text, reason):
    assert reason in time_of(text)


def test_an_ambiguous_date_names_its_line_and_the_option():
    with pytest.raises(FormatError, match=r"line 2: '03/04/2026'.*--date-order"):
        time_of("03/04/2026")
    assert time_of("03/04/2026", date_order="dmy") == utc("2026-04-03")
    assert time_of("03/04/2026", date_order="mdy") == utc("2026-03-04")
    assert time_of("26/04/03", date_order="ymd") == utc("2026-04-03")


def test_a_later_row_settles_the_order_and_a_contradiction_is_refused():
    first, second, third = items("time,node,code\n03/04/2026,a,x\n25/04/2026,b,x\n04/26/2026,c,x\n")
    assert (first.time, second.time, third.line) == (utc("2026-04-03"), utc("2026-04-25"), 4)


def test_the_zone_applies_only_where_none_is_written():
    assert time_of("2026-03-14 17:30", timezone="+08:00") == utc("2026-03-14T09:30")
    assert time_of("2026-03-14T09:30Z", timezone="+08:00") == utc("2026-03-14T09:30")
    line = {"node": "a", "code": "x", "time": "2026-03-14T17:30:00"}
    assert entries(line, timezone="Asia/Shanghai")[0].time == utc("2026-03-14T09:30")


def test_other_headers_are_mapped_or_kept_as_labels():
    notes = []
    table = "Host,Error,Ticket,Secret\na,E1,T-7,x\n"
    [report] = entries(table, mapping=["host=node", "Error=code", "Secret="], notes=notes)
    assert report == Report(node="a", code="E1", labels={"Ticket": "T-7"})
    assert "'Ticket'" in notes[0]
    assert entries({"host": "a", "code": "E1"}, mapping=["host=node"]) == [Report(node="a", code="E1")]


@pytest.mark.parametrize(
    ("table", "mapping", "advice"),
    [
        ("Host,code\na,x", [], "--map Host=node"),
        ("node,code,GPU\na,x,3", [], "--map GPU=device"),
        ("node,code,Devise\na,x,3", [], "--map Devise=device"),
        ("node,code,Status\na,x,recover", [], "--map Status=assertion"),
        ("node,code,Code\na,x,y", [], "both give the code"),
        ("node,code\na,x", ["When=time"], "no such column"),
        ("node,code\na,x", ["code=cde"], "did you mean 'code'"),
    ],
)
def test_a_header_that_could_be_misread_is_refused(table, mapping, advice):
    with pytest.raises(FormatError, match=advice):
        items(table, "csv", mapping=mapping)


def test_each_bad_row_is_named_and_the_rest_are_read():
    table = 'node,code,message\na,x,"two\nlines"\n,x,\nb,8.11E+07,\nc,x,one,two\nd,x,\ne,x,"open\nf,x,\n'
    found = items(table)
    assert [item.node if isinstance(item, Report) else item.line for item in found] == ["a", 4, 5, 6, "d", 8]
    assert "lines 8 to 9" in found[-1].reason


def test_inventory_and_orders():
    [node] = entries('Node,Rack,Devices,Aliases\na,r1,"0, 1",a.site\n')
    assert node == Inventory(node="a", rack="r1", devices=(Device(id="0"), Device(id="1")), aliases=("a.site",))
    assert entries("type,node,code,for\nhold,a,,2h\n") == [Hold(node="a", duration=7200)]


def test_json_keeps_codes_as_typed_and_names_the_line_of_a_bad_item():
    first, bad, stray, last = items('[\n{"node": "a]", "code": 80E01801},\n{"node": "a"},\n7,\n' + LINE + "]")
    assert (first.code, bad.line, bad.field, stray.line, last) == ("80E01801", 3, "code", 4, REPORT)


def test_a_broken_json_line_takes_no_other_with_it():
    assert [getattr(item, "line", item) for item in items(f'{{"node": "a\n{LINE}\n[\n{LINE}\n')] == [
        1,
        REPORT,
        3,
        REPORT,
    ]


def test_a_line_over_the_limit_is_refused_alone():
    first, long, last = items(f"{LINE}\n{'x' * MAX_RECORD_BYTES}\n{LINE}")
    assert (first, long.line, last) == (REPORT, 2, REPORT)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (gzip.compress(TABLE.encode())[:-9], "cut short"),
        (gzip.compress(TABLE.encode())[:-8] + b"12345678", "damaged"),
        (b"PK\x03\x04sheet", "save the sheet as CSV"),
        (f"[{LINE},", "never closed"),
        ("hello", "--format"),
    ],
)
def test_an_unusable_file_says_why(data, reason):
    with pytest.raises(FormatError, match=reason):
        items(data)


def test_a_gzip_bomb_is_refused():
    with pytest.raises(TooLarge, match="expands"):
        items(gzip.compress(b"x" * 2**24) * 1000, "kernel")


def test_a_whole_spreadsheet(tmp_path):
    table = (INPUTS / "spreadsheet.csv").read_text()
    assert [report.time for report in entries(table)] == [utc("2026-03-01T08:00"), utc("2026-03-01T08:30")]
    standings = [decision for decision in decided(tmp_path, table) if "repair" not in decision[0]]
    assert standings == [("isolate", "npu-01", "3"), ("release", "npu-01", "3")]
