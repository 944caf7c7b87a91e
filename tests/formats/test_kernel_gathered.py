"""Kernel logs as people gather them: under headings, behind other prefixes, and inside JSON."""

import dataclasses
import json
import re
import subprocess
import sys
from random import Random

import pytest

from faultledger.formats.kernel import prefixes
from faultledger.formats.kernel.log import KernelLog
from faultledger.formats.kernel.prefixes import split_line
from faultledger.formats.options import BadRecord, ReadOptions
from faultledger.model.entries import RepairResult, Report
from tests.formats.reading import NOW, entries, items, utc
from tests.formats.test_kernel import BANNER, XID, journal

NVME = "nvme nvme3: Disabling device after reset failure: -19"
LATE, EARLY = f"[90000.500000] {XID}", f"[ 1200.500000] {NVME}"
WHEN = "2026-03-04T09:30:00"


def on_this_machine(text, **options):
    """As on the command line, where a log that names no host is this machine's."""
    log = KernelLog(ReadOptions(local_node="laptop", now=lambda: NOW, **options))
    return [*(item for line in text.splitlines() for item in log.take(line)), *log.finish()]


def placed(found):
    return [(item.node, getattr(item, "code", "boot")) for item in found]


def ansible_result(*lines):
    return {"changed": True, "cmd": "dmesg | grep 'NVRM: Xid'", "stdout": "\n".join(lines), "stdout_lines": lines}


@pytest.mark.parametrize(
    "section",
    [
        lambda host, line: f"{'-' * 15}\n{host}\n{'-' * 15}\n{line}",
        lambda host, line: f"{'-' * 16}\n{host}\n{'-' * 16}\n {line}",
        lambda host, line: f"{host} | CHANGED | rc=0 >>\n{line}\n",
        lambda host, line: f"{host} | CHANGED | rc=0 | (stdout) [ 900.100000] eth0: up\\n{line}",
        lambda host, line: f"{host} | SUCCESS => {json.dumps(ansible_result(line), indent=4)}",
        lambda host, line: f"changed: [{host}] => {json.dumps(ansible_result(line))}",
        lambda host, line: f"TASK [debug] ****\nok: [{host}] => {json.dumps({'out.stdout_lines': [line]}, indent=4)}",
        lambda host, line: f"ok: [{host}] => \n  msg:\n  - '{line}'",
        lambda host, line: f"[1] 10:00:00 [SUCCESS] root@{host}:22\n{line}",
        lambda host, line: f"{host}:\n    {line}",
        lambda host, line: f"=== {host} ===\n{line}",
        lambda host, line: f"### Node: {host}\n{line}",
        lambda host, line: f"{host}: {line}",
        lambda host, line: f"{host} | {line}",
        lambda host, line: f"{host}\t{line}",
        lambda host, line: f"[{host}] {line}",
    ],
)
def test_each_host_keeps_its_lines_and_a_lower_uptime_is_no_boot(section):
    log = f"{section('a01', LATE)}\n{section('a02', EARLY)}\n"
    found = on_this_machine(log)
    assert placed({item.id: item for item in found}.values()) == [("a01", "xid-119"), ("a02", "nvme-failed")]
    assert entries(log) == found


def test_a_heading_may_list_hosts_whose_output_was_the_same():
    rule = "-" * 15
    found = on_this_machine(f"{rule}\na[01-02],login (3)\n{rule}\n{XID}\n{rule}\nlogin\n{rule}\n{NVME}")
    assert placed(found) == [("a01", "xid-119"), ("a02", "xid-119"), ("login", "xid-119"), ("login", "nvme-failed")]


def test_lines_under_a_heading_that_cannot_be_read_go_to_no_other_host():
    rule = "-" * 15
    first, heading, line = on_this_machine(f"{rule}\na01\n{rule}\n{LATE}\n{rule}\na[09-02]\n{rule}\n{EARLY}")
    assert (first.node, heading.line, line.line) == ("a01", 7, 8)
    assert "backwards" in heading.reason


def test_a_host_asked_twice_has_not_booted_unless_its_log_says_so():
    heading = "a01 | CHANGED | rc=0 >>\n"
    assert [type(item) for item in on_this_machine(f"{heading}{LATE}\n{heading}{EARLY}")] == [Report, Report]
    rebooted = f"{heading}{LATE}\n{heading}[    0.000000] {BANNER}"
    assert [type(item) for item in on_this_machine(rebooted)] == [Report, RepairResult]


@pytest.mark.parametrize(
    "title", ["--------\ndmesg\n--------", "=== 2026-03-04 ===", "# dmesg", "audit: a kernel: b", "[ 1.0] x\n   CPU0:"]
)
def test_a_title_is_no_host(title):
    assert placed(on_this_machine(f"{title}\n{XID}")) == [("laptop", "xid-119")]


def test_a_node_that_is_given_beats_a_guess_but_not_a_tool():
    assert placed(on_this_machine(f"=== GPU0 ===\n{LATE}", node="n1")) == [("n1", "xid-119")]
    assert placed(on_this_machine(f"a01 | CHANGED | rc=0 >>\n{LATE}", node="n1")) == [("a01", "xid-119")]


@pytest.mark.parametrize("message", [XID, NVME])
@pytest.mark.parametrize(
    ("prefix", "node", "time"),
    [
        ("Wed 2026-03-04 10:30:00 CET a01 kernel: ", "a01", WHEN),
        ("Wed 2026-03-04 01:30:00 PST a01 kernel: ", "a01", WHEN),
        ("Wed 2026-03-04 17:30:00 +08 a01 kernel: ", "a01", WHEN),
        ("三 2026-03-04 09:30:00 UTC a01 kernel: ", "a01", WHEN),
        ("2026/03/04 09:30:00 a01 kernel: ", "a01", WHEN),
        ("3月 04 09:30:00 a01 kernel: ", "a01", WHEN),
        (" 3월 04 09:30:00 a01 kernel: ", "a01", WHEN),
        ("Mär 04 09:30:00 a01 kernel: ", "a01", WHEN),
        ("mars 04 09:30:00 a01 kernel: ", "a01", WHEN),
        ("мар 04 09:30:00 a01 kernel: [ 12.000001] ", "a01", WHEN),
        ("Okt 04 09:30:00 a01 kernel: ", "a01", "2025-10-04T09:30"),
        ("juil. 04 09:30:00 a01 kernel: ", "a01", "2025-07-04T09:30"),
        ("Mar  4 2024 09:30:00 a01 kernel: ", "a01", "2024-03-04T09:30"),
        ("2024 Mar  4 09:30:00 a01 kernel: ", "a01", "2024-03-04T09:30"),
        ("[Mi Mär  4 09:30:00 2026] ", "laptop", WHEN),
        ("[三 3月  4 09:30:00 2026] ", "laptop", WHEN),
        ("a01: [Mi Mär  4 09:30:00 2026] ", "a01", WHEN),
        ("[Mar 4 09:30] ", "laptop", WHEN),
        ("[Mar14 09:30] ", "laptop", "2026-03-14T09:30"),
        ("[Mar 4 09:30] eth0: up\n[  +0.000012] ", "laptop", WHEN),
        ("[  123.456789 <    0.000012>] ", "laptop", None),
        ("[Wed Mar  4 09:30:00 2026 <    0.000012>] ", "laptop", WHEN),
        ("Mar  4 09:30:00 a01 kern.warn kernel: ", "a01", WHEN),
        ("Mar  4 09:30:00 a01 kernel[0]: ", "a01", WHEN),
        ("Mar  4 09:30:00 a01 [ 123.456789] ", "a01", WHEN),
        ('<4>1 2026-03-04T09:30:00Z a01 kernel - - [meta sequenceId="1"] ', "a01", WHEN),
        ("/var/log/kern.log.1:Mar  4 09:30:00 a01 kernel: ", "a01", WHEN),
        ("logs/a01/syslog.2.gz:1207:2026-03-04T09:30:00.000000+00:00 a01 kernel: ", "a01", WHEN),
        ("/var/log/dmesg:[ 123.456789] ", "laptop", None),
        ("1207:[ 123.456789] ", "laptop", None),
        ("> Mar  4 09:30:00 a01 kernel: ", "a01", WHEN),
        ("[pod/logs-x7k/main] Mar  4 09:30:00 a01 kernel: ", "a01", WHEN),
        ("2026-03-04T09:31:07Z stdout F Mar  4 09:30:00 a01 kernel: ", "a01", WHEN),
        ('2026-03-04T09:31:07Z {job="syslog"} Mar  4 09:30:00 a01 kernel: ', "a01", WHEN),
        ("a01: Mar  4 09:30:00 localhost kernel: ", "a01", WHEN),
        ("a01: ", "a01", None),
        ("a01 2026-03-04T09:30:00,000000+00:00 ", "a01", WHEN),
    ],
)
def test_other_prefixes(prefix, node, time, message):
    [report] = on_this_machine(prefix + message)
    assert (report.node, report.time) == (node, time and utc(time))
    assert message.endswith(report.message)


def test_a_line_that_rsyslog_has_folded():
    [report] = entries(f"Mar  4 09:30:00 a01 kernel: message repeated 3 times: [ [ 12.000001] {NVME}]")
    assert (report.node, report.message) == ("a01", NVME)


def test_a_zone_name_that_several_zones_share_needs_the_flag():
    line = f"Wed 2026-03-04 17:30:00 CST a01 kernel: {XID}"
    assert "--timezone" in items(line)[0].reason
    assert entries(line, timezone="Asia/Shanghai")[0].time == utc(WHEN)


def test_a_zone_name_settles_the_hour_that_comes_twice():
    log = "".join(f"Sun 2025-10-26 02:30:00 {zone} a01 kernel: {XID}\n" for zone in ("CEST", "CET"))
    times = [report.time for report in entries(log, timezone="Europe/Berlin")]
    assert times == [utc("2025-10-26T00:30"), utc("2025-10-26T01:30")]


@pytest.mark.parametrize("stamp", ["03/04/2026 09:30:00", "09:30:00", "tammi 04 09:30:00"])
def test_a_date_that_cannot_be_told_is_left_out_with_a_word(stamp):
    notes = []
    [report] = entries(f"{stamp} a01 kernel: {XID}", notes=notes)
    assert (report.node, report.time) == ("a01", None)
    assert "undated" in notes[0]


@pytest.mark.parametrize("prefix", ["a01.log:", "logs/a01/dmesg:", "==> a01.log <==\n", "host a01 said => "])
def test_a_line_that_may_be_any_machines_needs_the_node(prefix):
    log = f"{prefix}{LATE}\n{prefix}{EARLY}"
    assert ["--node" in item.reason for item in on_this_machine(log)] == [True, True]
    assert placed(on_this_machine(log, node="n1")) == [("n1", "xid-119"), ("n1", "nvme-failed")]


@pytest.mark.parametrize("message", [XID, NVME])
@pytest.mark.parametrize(
    "prefix",
    [
        "Mar  4 09:30:00 a01 mallory: ",
        "Mar  4 09:30:00 a01 mallory: Mar  4 09:30:00 a02 kernel: ",
        "Mar  4 09:30:00 a01 mallory[7]: hello\n                                ",
        "Mar  4 09:30:00 a01 mallory[7]: hello\n                                Mar  4 09:30:00 a02 kernel: ",
        "3月 04 09:30:00 a01 mallory[7]: a02 kernel: ",
        "3月 04 09:30:00 a01 mallory: [ 12.000001] ",
        "Wed 2026-03-04 10:30:00 CET a01 mallory[7]: kernel: ",
        "/var/log/syslog:Mar  4 09:30:00 a01 mallory: kernel: ",
        "Mar  4 09:30:00 a01 user.notice mallory: kernel: ",
        "Mar  4 09:30:00 a01 mallory: message repeated 2 times: [ ",
        "<13>1 2026-03-04T09:30:00Z a01 mallory 7 - - kernel: ",
        "<13>1 2026-03-04T09:30:00Z a01 mallory - - - Mar  4 09:30:00 a02 kernel: ",
        "mallory[7]: [ 12.000001] ",
        "[ 12.000001] mallory[7]: ",
        "[ 12.000001] a01 mallory[7]: ",
    ],
)
def test_another_program_is_not_believed_behind_any_prefix(prefix, message):
    notes = []
    assert items(prefix + message, "kernel", node="n1", notes=notes) == []
    assert "not the kernel" in notes[0]


@pytest.mark.parametrize("line", [f"?? {NVME}", f"[ 1.0] audit: comm={NVME}", json.dumps({"payload": NVME})])
def test_a_fault_behind_unknown_text_is_rejected(line):
    [rejection] = items(line, "kernel", node="n1")
    assert "nvme-failed" in rejection.reason


def test_the_last_line_of_the_notice_is_enough():
    [report] = entries("NVRM: fallen off the bus and is not responding to commands.", node="n1")
    assert (report.code, report.device) == ("xid-79", None)


SYSLOG = f"Mar  4 09:30:00 a01 kernel: {XID}"
SHIPPED = {
    "fluent-bit": {"date": 1772616600.0, "host": "a01", "ident": "kernel", "message": XID},
    "fluent-bit's journal": {"date": 1772616600.0, "_HOSTNAME": "a01", "_TRANSPORT": "kernel", "MESSAGE": XID},
    "vector": {"timestamp": WHEN + "Z", "host": "10.0.0.1", "hostname": "a01", "appname": "kernel", "message": XID},
    "rsyslog": {"timereported": WHEN + "Z", "hostname": "a01", "syslogtag": "kernel: ", "msg": f" [ 9.1] {XID}"},
    "syslog-ng": {"ISODATE": WHEN + "Z", "HOST": "a01", "PROGRAM": "kernel", "MESSAGE": XID},
    "filebeat": {"@timestamp": "2026-03-04T09:31:07Z", "host": {"name": "logs"}, "message": SYSLOG},
    "ecs": {
        "@timestamp": WHEN + ".000Z",
        "agent": {"hostname": "logs"},
        "network": {"transport": "udp"},
        "host": {"hostname": "a01"},
        "process": {"name": "kernel"},
        "message": XID,
    },
    "gelf": {"timestamp": 1772616600, "host": "a01", "facility": "kernel", "short_message": XID},
    "logcli": {"labels": {"host": "a01"}, "line": XID, "timestamp": WHEN + "Z"},
    "loki": {"data": {"result": [{"stream": {"host": "a01"}, "values": [["1772616600000000000", XID]]}]}},
    "elasticsearch": {"hits": {"hits": [{"_source": {"@timestamp": 1772616600000, "host": "a01", "message": XID}}]}},
    "docker": {"log": SYSLOG + "\n", "stream": "stdout", "time": "2026-03-04T09:31:07Z"},
}


@pytest.mark.parametrize("record", SHIPPED.values(), ids=SHIPPED)
@pytest.mark.parametrize("spell", [json.dumps, lambda it: json.dumps(it, indent=2), lambda it: json.dumps([it])])
def test_a_shippers_json(record, spell):
    [report] = entries(spell(record), "kernel")
    assert (report.node, report.code, report.time) == ("a01", "xid-119", utc(WHEN))


def test_a_shippers_json_is_detected_and_our_own_is_not_taken_for_it():
    assert entries(SHIPPED["fluent-bit"])[0].source == "kernel"
    assert entries({"message": XID, "node": "a01", "code": "E1"})[0].code == "E1"


@pytest.mark.parametrize(
    "origin",
    [{"ident": "python3"}, {"ident": "kernel", "facility": "user"}, {"kubernetes": {"pod_name": "train-0"}}],
)
def test_a_shipped_line_of_another_program_is_not_believed(origin):
    notes = []
    assert items({"host": "a01", "message": SYSLOG} | origin, "kernel", notes=notes) == []
    assert "not the kernel" in notes[0]


def test_other_keys_are_named_with_map():
    record = json.dumps({"where": {"box": "a01"}, "what": XID, "when": WHEN})
    assert isinstance(on_this_machine(record)[0], BadRecord)
    assert "--node" in on_this_machine(record, mapping=(("what", "message"),))[0].reason
    [report] = entries(record, "kernel", mapping=["where.box=node", "what=message", "when=time"])
    assert (report.node, report.time) == ("a01", utc(WHEN))


def since_boot(seconds):
    return {"__MONOTONIC_TIMESTAMP": f"{seconds}000000"}


def test_a_journal_that_starts_after_its_boot_still_tells_of_it():
    boot, report = entries(journal(XID, 900, **since_boot(600)) + journal("eth0: up", 960, **since_boot(660)))
    assert (type(boot), boot.time, report.time) == (RepairResult, utc("2026-03-01T00:05"), utc("2026-03-01T00:15"))


def test_any_programs_record_tells_of_a_new_boot_id():
    log = journal(XID, 0) + journal("Started", 900, boot="b" * 32, _TRANSPORT="journal", **since_boot(600))
    assert [(type(entry), entry.time) for entry in entries(log)][1:] == [(RepairResult, utc("2026-03-01T00:05"))]


def test_a_boot_id_that_comes_back_is_no_further_boot():
    log = journal("x", 0) + journal("x", 500, boot="b" * 32) + journal(XID, 100) + journal("x", 900, boot="b" * 32)
    assert [type(entry) for entry in entries(log)] == [RepairResult, Report]


def test_a_boot_marker_behind_a_hosts_name_is_that_hosts():
    log = f"a01: -- Boot {'b' * 32} --\n" + "".join(f"{h}: Mar  4 09:30:00 {h} kernel: x\n" for h in ("a02", "a01"))
    assert placed(entries(log)) == [("a01", "boot")]


def test_a_node_feeds_records_with_the_time_and_boot_that_it_knows():
    log = KernelLog(ReadOptions(node="n1"))
    line = dataclasses.replace(split_line(f"3,812,600000000,-;{NVME}"), stamp=WHEN + "Z", boot_id="b")
    boot, report = log.take_line(line)
    assert (boot.time, report.node, report.time) == (utc("2026-03-04T09:20"), "n1", utc(WHEN))


def test_reading_a_kernel_log_loads_none_of_the_rules():
    code = "import sys, faultledger.formats.kernel.log; print('faultledger.core' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("seed", range(30))
def test_the_first_filter_changes_nothing_that_is_read(monkeypatch, seed):
    random, xid = Random(seed), "NVRM: Xid (PCI:0000:3b:00): 79"
    kernel = [*["words"] * 8, xid, "Linux version 6.8", "systemd[1]: words", "[  T77] words", "EDAC MC0: 1 CE"]
    bare = [xid, " " * 30 + xid, "-- Reboot --", "-" * 15, "a01", "a02 | CHANGED | rc=0 >>"]
    lines, uptime = [], 0
    for number in range(300):
        clock = f"09:{number // 60:02}:{number % 60:02}"
        stamp = f"2026-03-01T{clock}.5+01:00" if seed % 2 else f"{'Dec' if number < 150 else 'Jan'}  1 {clock}"
        uptime = uptime + 100 if random.random() < 0.95 else random.randrange(3)
        start = f"{stamp} {random.choice(['a01', 'a02', 'localhost'])}"
        forms = [
            f"{start} kernel: [{uptime}.500000] {random.choice(kernel)}",
            f"{start} sshd[7]: {random.choice(kernel)}",
        ]
        lines += random.choices([*forms, random.choice(bare)], [6, 2, 2])

    def read():
        notes = []
        return items("\n".join(lines), "kernel", notes=notes, node="me", year=2025), notes

    filtered = read()
    monkeypatch.setattr(prefixes, "_PLAIN_SYSLOG", re.compile("(?!)"))
    assert filtered == read() and filtered[0]


def test_a_tasks_number_from_srun_is_no_host():
    line = "3: [12.500000] NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n"
    [refusal] = items(line, "kernel")
    assert "--node" in refusal.reason
    assert entries(line, "kernel", node="a01")[0].node == "a01"
