"""Fault histories as people and other systems keep them."""

import json
import shlex
from datetime import timedelta

import pytest

from faultledger.formats.options import BadRecord, FormatError
from faultledger.model.entries import Device, Inventory, Report
from tests.formats.reading import NOW, decided, entries, items, utc
from tests.support import run_cli

OUT = {"defaults": ["level=SeparateNPU"]}


def outages(*rows, header="node,code,start,end"):
    """Each row is the day on which it starts, and the one on which it ends."""
    days = [[f"2026-03-{day:02}" if day else "" for day in row] for row in rows]
    return "\n".join([header, *(f"a,psu,{start},{end}" for start, end in days)])


def steps(found):
    return [(entry.assertion, entry.time.day) for entry in found]


@pytest.mark.parametrize(
    ("header", "mapping"),
    [
        ("node,code,start,end", []),
        ("Node,Code,Start Time,End Time", []),
        ("node,code,time,ended_at", []),
        ("node,code,opened,fixed", ["opened=time", "fixed=end"]),
    ],
)
def test_a_row_with_an_end_is_a_fault_and_its_recovery(header, mapping):
    found = entries(outages((1, 2), (5, None), header=header), mapping=mapping)
    assert steps(found) == [("occur", 1), ("recover", 2), ("occur", 5)]


def test_an_end_in_json_and_with_its_date_apart():
    as_json = entries({"node": "a", "code": "x", "time": "2026-03-01T09:00", "end": "2026-03-02T10:00"})
    table = "node,code,start date,start time,end date,end time\na,x,2026-03-01,09:00,2026-03-02,10:00"
    assert entries(table) == as_json and as_json[1].time == utc("2026-03-02T10:00")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(1, 9), (2, 3)], [("occur", 1), ("occur", 2), ("recover", 9)]),
        ([(5, 9), (1, 5)], [("occur", 1), ("occur", 5), ("recover", 9)]),
        ([(2, 3), (1, None)], [("occur", 1), ("occur", 2)]),
        ([(7, 8), (3, 3)], [("occur", 3), ("recover", 3), ("occur", 7), ("recover", 8)]),
    ],
)
def test_in_a_history_a_fault_lasts_while_any_row_covers_it(rows, expected):
    assert steps(sorted(entries(outages(*rows), history=True), key=lambda entry: entry.time)) == expected


@pytest.mark.parametrize(
    ("rows", "is_out"),
    [([(1, 5), (2, None)], True), ([(1, None), (2, 3)], True), ([(5, 9), (1, 5)], False), ([(1, 5), (2, 9)], False)],
)
def test_the_service_ends_as_the_history_does(cluster, tmp_path, rows, is_out):
    (tmp_path / "outages.csv").write_text(outages(*rows).replace("2026", "2020"))
    cluster.run("send", tmp_path / "outages.csv", "--default", "level=SeparateNPU")
    cluster.settle()
    assert (cluster.decisions()[-1]["action"] == "isolate") == is_out


def test_a_row_whose_end_is_filled_in_later_adds_only_that():
    before, after = (f"id,node,code,start,end\nT-7,a,x,2026-03-01,{end}" for end in ("open", "2026-03-02"))
    assert entries(after)[:1] == entries(before) and entries(after)[1].id == "T-7/end"


def test_an_end_that_is_yet_to_come_is_not_sent():
    [report] = entries(f"node,code,start,end\na,x,2026-03-01,{(NOW + timedelta(days=1)).date()}")
    assert report.assertion == "occur"


@pytest.mark.parametrize(("row", "cause"), [((5, 2), "before the start"), ((None, 2), "needs a start")])
def test_an_end_that_cannot_be_is_rejected_with_its_row(row, cause):
    [rejection] = items(outages(row))
    assert rejection.field == "end" and cause in rejection.reason


def test_a_column_that_may_be_the_start_or_the_end_is_pointed_out():
    notes = []
    entries("node,code,time,Back in service\na,x,2026-03-01,2026-03-02", notes=notes)
    entries("node,code,Opened\na,x,2026-03-01", notes=notes)
    entries("node,code,time,ticket\na,x,2026-03-01,4711", notes=notes)
    assert "--map 'Back in service=end'" in notes[0] and "--map Opened=time" in notes[1] and "--map" not in notes[2]


EVENTS = "time,node,code\n2026-03-04 01:00,a,DBE\n2026-03-04 05:00,a,DBE\n2026-03-04 09:00,a,DBE\n"


@pytest.mark.parametrize("data", [EVENTS, '{"node": "a", "code": "DBE"}\n' * 3])
def test_rows_that_nothing_ends_are_said_to_be_merged_unless_they_are_events(data):
    notes = []
    entries(data, notes=notes)
    assert len(notes) == 1 and "2 rows" in notes[0] and "--default assertion=once" in notes[0]
    assert [entry.assertion for entry in entries(data, notes=notes, defaults=["assertion=once"])] == ["once"] * 3
    entries("node,code,assertion\na,x,occur\na,x,occur", notes=notes)
    assert len(notes) == 1


def test_a_default_fills_only_what_a_row_lacks_and_its_kind_has():
    table = "type,node,code,level\n,a,,\n,b,E2,NotHandle\nhold,c,,"
    first, second, hold = entries(table, defaults=["code=E1", "level=SeparateNPU"])
    assert [(r.code, r.level) for r in (first, second)] == [("E1", "SeparateNPU"), ("E2", "NotHandleFault")]
    assert hold.node == "c"
    assert entries("node,time\na,2026-03-01", defaults=["code=down"])[0].code == "down"


@pytest.mark.parametrize(
    ("data", "mapping"),
    [
        ("node,event\na,\nb,DBE\nc,n/a\nd,OK\ne,-", ["event=code", "code:OK="]),
        ("node,xid\na,0\nb,48\nc,\nd,0\ne,0.0", []),
        ("\n" + "\n".join(json.dumps({"node": "b", "code": code}) for code in ("", "E1", None, "", "")), []),
    ],
)
def test_rows_with_no_event_are_counted_in_one_line_or_else_each_rejected(data, mapping):
    notes = []
    assert [report.node for report in entries(data, mapping=mapping, notes=notes)] == ["b"]
    assert notes == ["Passed over 4 rows with no code, and so no event: lines 2, 4, 5, 6."]
    assert [item.line for item in items(data, mapping=mapping) if isinstance(item, BadRecord)] == [2, 4, 5, 6]


@pytest.mark.parametrize("cell", ["79", "79.0", "079", "Xid 79", "XID_79", "xid79", "xid-79"])
@pytest.mark.parametrize(("column", "mapping"), [("Xid", []), ("XID code", ["XID code=code"]), ("err", ["err=xid"])])
def test_an_xid_column_holds_xids(cell, column, mapping):
    assert entries(f"node,{column}\na,{cell}", mapping=mapping) == [Report(node="a", code="xid-79")]
    assert entries({"node": "a", column: 79}, mapping=mapping) == [Report(node="a", code="xid-79")]


def test_only_an_xid_column_does():
    assert [r.code for r in entries('node,xid,sxid\na,"48, 63",\na,,20034')] == ["xid-48", "xid-63", "sxid-20034"]
    assert entries("node,code,xid\na,79,48") == [Report(node="a", code="79", labels={"xid": "48"})]
    assert entries("node,oxide\na,79", mapping=["oxide=code"])[0].code == "79"


TICKET = {"host": {"name": "a", "rack": "r1"}, "gpus": [3], "what": {"Class": "GPU", "Desc": "DBE"}, "state": "Began"}
TICKET_MAP = ["host.name=node", "gpus.0=device", "what.Class=code", "what.Desc=code", "state=assertion"]


@pytest.mark.parametrize("word", ["assertion:began=once", "state:BEGAN=once", "Began=once"])
def test_nested_keys_parts_of_a_code_and_words_are_mapped(word):
    expected = Report(node="a", device="3", code="GPU/DBE", assertion="once", labels={"host.rack": "r1"})
    assert entries(TICKET, mapping=[*TICKET_MAP, word]) == [expected]
    table = "state,what.Desc,what.Class,gpus.0,host.name,host.rack\nBegan,DBE,GPU,3,a,r1"
    assert entries(table, mapping=[*TICKET_MAP, word]) == [expected]


def test_a_column_with_a_colon_is_still_a_column():
    assert entries("node:name,code\na,x", mapping=["node:name=node"]) == [Report(node="a", code="x")]


def test_an_alerts_words_are_mapped():
    alert = {"status": "firing", "labels": {"alertname": "Hot", "node": "a", "severity": "page"}, "startsAt": 1}
    assert entries({"alerts": [alert]}, mapping=["severity=level", "level:page=Separate"])[0].level == "SeparateNPU"


@pytest.mark.parametrize(
    ("number", "options"),
    [
        (1.5, {"time_unit": "d", "time_origin": "2026-03-13"}),
        (36, {"time_unit": "hours", "time_origin": "2026-03-13 08:00", "timezone": "+08:00"}),
        (60, {"time_origin": "2026-03-14T11:59Z"}),
        (1773489600_000_000, {}),
        (1773489600_000_000_999, {}),
    ],
)
def test_a_time_that_is_a_count(number, options):
    for data in ({"node": "a", "code": "x", "time": number}, f"node,code,time\na,x,{number}"):
        assert entries(data, **options)[0].time == utc("2026-03-14T12:00")


def test_days_that_were_taken_for_seconds_are_pointed_out():
    notes = []
    entries({"node": "a", "code": "x", "day": 3.9}, mapping=["day=time"], notes=notes)
    assert "--time-unit" in notes[0]


def test_nanoseconds_in_json_are_read_one_way(cluster):
    report = {"node": "a", "code": "x", "time": "2026-03-14T09:30:00.123456789Z"}
    forms = [report, report | {"labels": {"k": "v"}}]
    read = [entries(form, **options)[0].time for form in forms for options in ({}, {"timezone": "UTC"})]
    assert set(read) == {utc("2026-03-14T09:30:00.123457")}
    for path in ("/entries", "/reports", "/ingest/json"):
        for form in forms:
            cluster.http.post(path, json=form).raise_for_status()
    stored = [entry["time"] for entry in cluster.get("/entries")["items"] if entry["type"] == "report"]
    assert stored == ["2026-03-14T09:30:00.123457Z"] * 6


def test_rest_takes_the_same_options(cluster):
    query = {"map": ["day=time", "code:1=psu"], "default": "assertion=once", "time_unit": "d"}
    query["time_origin"] = "2020-01-01"
    cluster.http.post("/ingest/csv", params=query, content="node,code,day\na,1,2").raise_for_status()
    stored = cluster.get("/entries")["items"][-1]
    assert (stored["code"], stored["assertion"], stored["time"][:10]) == ("psu", "once", "2020-01-03")


def test_the_docs_flags_read_the_published_trace_as_it_is(shared, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "backtest.md").read_text()
    arguments = page[page.index("fault_trace.json --map") :].partition("\n}")[0].replace("\\\n", "")
    folder = shared / "data" / "infinitehbd"
    direct = run_cli("replay", *shlex.split(arguments), "--json", cwd=folder)
    assert direct.stdout == run_cli("replay", "reports.jsonl", "--json", cwd=folder).stdout != direct.stderr == ""


@pytest.mark.parametrize(
    ("node", "device", "targets"),
    [
        ('"a[01-02,7]"', "", [("a01", None), ("a02", None), ("a7", None)]),
        ('"a1, b2"', "0;1", [("a1", "0"), ("a1", "1"), ("b2", "0"), ("b2", "1")]),
        ("a1 a2", "", [("a1", None), ("a2", None)]),
        ("a", "[0-1]", [("a", "0"), ("a", "1")]),
        ('"Rack 7, left"', "GPU[0]", [("Rack 7, left", "GPU[0]")]),
        ("[fd00::1]", "H100 SXM5", [("[fd00::1]", "H100 SXM5")]),
    ],
)
def test_a_list_in_a_cell_is_a_report_for_each(node, device, targets):
    found = entries(f"id,node,device,code\nT7,{node},{device},x")
    assert [(report.node, report.device) for report in found] == targets
    assert len({report.id for report in found}) == len(targets)


@pytest.mark.parametrize(("node", "cause"), [("a[3-1]", "backwards"), ("a[1-999999999]", "limit")])
def test_a_bad_host_list_is_rejected(node, cause):
    assert cause in items(f"node,code\n{node},x")[0].reason


@pytest.mark.parametrize("column", ["devices", "device"])
def test_an_inventory_with_a_row_for_each_gpu(column):
    rows = [f"{node},{gpu},0000:{gpu}b:00.0,r1" for gpu in (0, 1) for node in "ab"]
    table = "\n".join([f"node,{column},aliases,rack", *rows])
    devices = (Device(id="0", aliases=("0000:0b:00.0",)), Device(id="1", aliases=("0000:1b:00.0",)))
    expected = [Inventory(node=node, devices=devices, rack="r1") for node in "ab"]
    assert entries(table) == entries(table, follows=True)[-2:] == expected


def test_a_nodes_own_alias_stays_its_own_and_a_clash_is_named():
    [node] = entries("node,devices,aliases\na,0,a.site\na,1,a.site")
    assert (node.aliases, [device.id for device in node.devices]) == (("a.site",), ["0", "1"])
    assert items("node,device,aliases\na,,0000:1b:00.0")[0].field == "device"
    assert entries("node,device,aliases\na,0,x\nTotal,1,") == entries("node,device,aliases\na,0,x")
    assert "twice" in items("node,devices,aliases\na,0,0000:1b:00.0\na,1,0000:1b:00.0")[0].reason


@pytest.mark.parametrize(
    ("separator", "cell", "seconds"),
    [
        *((";", cell, None) for cell in ("7.200", "7,200", "7.000")),
        (",", '"7,200"', None),
        (",", "7.200", 7.2),
        (";", "7,5", 7.5),
        (";", "0,500", 0.5),
        (";", "7 200", 7200),
        (";", "1.500,5", 1500.5),
        (",", '"1,500.5"', 1500.5),
        (";", "1.209.600", 1209600),
    ],
)
def test_a_number_that_could_be_two_is_refused(separator, cell, seconds):
    [item] = items("node,code,ttl\na,x,".replace(",", separator) + cell)
    assert item.ttl == seconds if seconds else cell.strip('"') in item.reason


def test_one_dotted_date_is_never_read_in_two_ways():
    dates = ["05.03.2026", "03.25.2026", "05.03.2026"]
    assert {r.time for r in entries("\n".join(["time,node,code", *(f"{d},a,x" for d in dates)]))[::2]} == {
        utc("2026-05-03")
    }
    first, other, last = items([{"time": date, "node": "a", "code": "x"} for date in dates])
    assert first.time == last.time == utc("2026-03-05") and "--date-order" in other.reason


def advice_for(data, mapping=()):
    try:
        return " ".join(item.reason for item in items(data, mapping=mapping) if isinstance(item, BadRecord))
    except FormatError as error:
        return str(error)


@pytest.mark.parametrize(
    ("data", "mapping", "cure"),
    [
        ("node,Type,Level,code\na,HW,FATAL,x\nb,HW,INFO,y", [], ["Type=labels", "Level=labels"]),
        ("node,code,Level\na,x,FATAL", [], ["level:FATAL=SeparateNPU"]),
        ("node,Type\na,psu", [], ["Type=code"]),
        ("node,code,level\na,x,Separate\nb,x,high", [], ["level:high=SeparateNPU"]),
        ("node,code,Repair\na,x,new board", [], ["Repair=labels"]),
        ("Node,Host,code\n7,a,x", ["Host=node"], ["Node=labels"]),
        ("Host Name,Event Id\na,x", [], ["Host Name=node", "Event Id=code"]),
        ("node,GPU,UUID\na,0,GPU-00000000", [], ["GPU=device", "UUID=aliases"]),
        ({"node": "a", "code": {"id": "x"}}, [], ["code.id=code"]),
        ({"node": "a", "code": "x", "ticket": 7}, [], ["ticket=labels"]),
        ({"node": "a", "code": "x", "type": "HW"}, [], ["type=labels"]),
    ],
)
def test_advice_about_map_cures_the_file(data, mapping, cure):
    advice = advice_for(data, mapping)
    assert all(f"--map {shlex.quote(flag)}" in advice for flag in cure), advice
    assert entries(data, mapping=[*mapping, *cure])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("node,code,Code\na,x,y", "rename one"),
        ("node,code,level\na,x,SeperateNPU", "did you mean"),
        ({"node": "a", "code": "x", "devise": 1}, "did you mean"),
        ("2026-03-01 09:30,a,x\n2026-03-02 09:30,b,x", "put a line above"),
        ("node,code,GPU,uptime\na,x,H100,86400", ""),
        ("node,code,start,end,status\na,x,2026-03-01,2026-03-02,closed", ""),
    ],
)
def test_where_map_is_no_cure_it_is_not_advised(data, cause):
    advice = advice_for(data)
    assert cause in advice and "--map" not in advice


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"defaults": ["assertion"]}, "FIELD=VALUE"),
        ({"defaults": ["asertion=once"]}, "did you mean 'assertion'"),
        ({"defaults": ["assertion=onse"]}, "did you mean 'once'"),
        ({"time_unit": "years"}, "not one of"),
        ({"time_origin": "then"}, "not a time"),
        ({"defaults": ["assertion=once"], "format": "kernel"}, "only tables"),
    ],
)
def test_a_bad_option_is_refused_at_once(options, cause):
    with pytest.raises(FormatError, match=cause):
        items(EVENTS, **options)


def test_a_table_of_outages_replays(tmp_path):
    actions = decided(tmp_path, outages((8, 9), (1, 5), (2, 3)), **OUT)
    assert [action for action, *_ in actions] == ["isolate", "overdue", "release"] * 2


@pytest.mark.parametrize("kind", ["", "type,"])
@pytest.mark.parametrize("cell", ["7", "n/a", "1,200", "3.0", "some words"])
def test_a_column_named_like_a_newer_field_stays_a_label(kind, cell):
    names = ["Count", "user", "Driver", "checks", "Serial", "parent", "down", "By", "busy", "drained", "seal"]
    table = f"{kind}node,code,{','.join(names)}\n{kind and 'report,'}a,x" + f',"{cell}"' * len(names)
    [report] = entries(table)
    assert (report.labels, report.count) == (dict.fromkeys(names, cell), None)


def test_a_count_is_read_where_it_is_mapped_or_in_json():
    assert entries("node,code,count\na,x,7", mapping=["count=count"])[0].count == 7
    assert entries({"node": "a", "code": "x", "count": 7})[0].count == 7


def test_a_count_beside_a_list_does_not_make_it_an_entry():
    assert [report.node for report in entries({"count": 1, "user": "u", "items": [{"node": "a", "code": "x"}]})] == [
        "a"
    ]


def test_a_key_of_another_type_of_entry_gets_advice():
    [refusal] = items({"node": "a", "code": "x", "user": "u"})
    assert "--map user=labels" in refusal.reason


def test_an_inventory_leaves_out_what_is_not_its_own():
    [node] = entries("node,rack,count,user,down,serial,checks\na,r1,8,u,no,S1,2026-01-01")
    assert (node.rack, node.checks, node.devices) == ("r1", None, None)
    assert entries("node,rack,checks\na,r1,yes")[0].checks is True


@pytest.mark.parametrize("order", [1, -1])
def test_an_inventory_with_serials_and_mig_instances(order):
    rows = ["a,r1,0,S0,", "a,r1,m1,,0", "a,r1,m2,,0"][::order]
    [node] = entries("\n".join(["node,rack,device,serial,parent", *rows]))
    assert {(each.id, each.serial, each.parent) for each in node.devices} == {
        ("0", "S0", None),
        ("m1", None, "0"),
        ("m2", None, "0"),
    }


def test_a_serial_that_a_spreadsheet_has_grouped():
    assert entries("node;device;serial\na;0;1 652 422 029 123")[0].devices[0].serial == "1652422029123"
