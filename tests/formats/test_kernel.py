import json

import pytest

from faultledger.model.entries import RepairResult, Report
from tests.formats.reading import INPUTS, decided, entries, items, utc

GPU = "0000:9b:00"
XID = f"NVRM: Xid (PCI:{GPU}): 119, pid=7, name=python3, Timeout waiting for RPC"
BANNER = "Linux version 6.8.0-45-generic (buildd@lcy02)"


def journal(message, seconds, boot="a" * 32, **more):
    record = {"__REALTIME_TIMESTAMP": f"{1772323200 + seconds}000000", "_BOOT_ID": boot, "_HOSTNAME": "n1"}
    return json.dumps(record | {"_TRANSPORT": "kernel", "MESSAGE": message} | more) + "\n"


@pytest.mark.parametrize(
    ("prefix", "node", "time"),
    [
        ("", "given", None),
        ("[6781741.548779] ", "given", None),
        ("[    5.000001] ", "given", None),
        ("<4>[   15.000001][ T1234] ", "given", None),
        ("\x1b[32m[   15.000001] \x1b[0m", "given", None),
        ("4,1802,15000001,-;", "given", None),
        ("kern  :warn  : [   15.000001] ", "given", None),
        ("kernel: [123.456789] ", "given", None),
        ("[Sun Feb 23 16:24:18 2025] ", "given", "2025-02-23T16:24:18"),
        ("[Mon Feb  3 16:24:18 2025] ", "given", "2025-02-03T16:24:18"),
        ("kern  :warn  : [Sun Feb 23 16:24:18 2025] ", "given", "2025-02-23T16:24:18"),
        ("Feb 14 05:03:41 n1 kernel: ", "n1", "2026-02-14T05:03:41"),
        ("Feb 04 05:03:41.250000 n1.site kernel: ", "n1.site", "2026-02-04T05:03:41.250"),
        ("Feb  4 05:03:41 n1 kernel: [ 9001.000001] ", "n1", "2026-02-04T05:03:41"),
        ("Feb  4 05:03:41 localhost kernel: ", "given", "2026-02-04T05:03:41"),
        ("Dec 31 23:00:00 n1 kernel: ", "n1", "2025-12-31T23:00:00"),
        ("Feb 29 23:00:00 n1 kernel: ", "n1", "2024-02-29T23:00:00"),
        ("2025-05-27T04:18:56+0200 n1 kernel: ", "n1", "2025-05-27T02:18:56"),
        ("2025-05-27T04:18:56.5+02:00 n1 kernel: ", "n1", "2025-05-27T02:18:56.5"),
        ("Tue 2025-05-27 04:18:56 UTC n1 kernel: ", "n1", "2025-05-27T04:18:56"),
        ("1748319536.000000 n1 kernel: ", "n1", "2025-05-27T04:18:56"),
        ("[  123.456789] n1 kernel: ", "n1", None),
        ("<4>1 2025-05-27T04:18:56Z n1 kernel - - - ", "n1", "2025-05-27T04:18:56"),
        ("2025-05-27T04:18:56,089671+00:00 ", "given", "2025-05-27T04:18:56.089671"),
        ("syslog:err   : 2025-05-27T04:18:56,089671+00:00 ", "given", "2025-05-27T04:18:56.089671"),
        ("n1: [   15.000001] ", "n1", None),
        ("n1: kern: warning: [2025-05-27T04:18:56.089671481Z]: ", "n1", "2025-05-27T04:18:56.089671"),
    ],
)
def test_every_prefix_is_detected_and_read(prefix, node, time):
    [report] = entries(prefix + XID, node="given")
    assert (report.node, report.device, report.code, report.assertion) == (node, GPU, "xid-119", "once")
    assert report.time == (time and utc(time))
    assert (report.message, report.labels) == ("Timeout waiting for RPC", {"pid": "7", "name": "python3"})


@pytest.mark.parametrize(
    ("line", "code", "device", "level"),
    [
        ("NVRM: Xid (0000:9b:00): 13, Channel 00000001", "xid-13", GPU, None),
        (f"NVRM: Xid (PCI:{GPU}): 48, pid='<unknown>', name=<unknown>, DBE", "xid-48", GPU, None),
        (f"NVRM: Xid (PCI:{GPU}): 31, pid=1, name=nvc:[driver], MMU Fault: fatal", "xid-31", GPU, None),
        ("NVRM: Xid (PCI:0001:AF:00 GPU-I:05): 94, pid=9, Contained: SM", "xid-94", "0001:af:00", None),
        (f"NVRM: Xid (PCI:{GPU}): 45, pid=7, name=a::b, Ch 08 caused by previous Xid 149", "xid-45", GPU, None),
        (f"NVRM: Xid (PCI:{GPU}): 149, NETIR_LINK_EVT Fatal XC0 i0 Link 08 (0x1)", "xid-149", GPU, "RestartNPU"),
        (f"NVRM: Xid (PCI:{GPU}): 145, pid=1, name=fatal, RLW Nonfatal Link -1", "xid-145", GPU, "NotHandleFault"),
        (f"NVRM: Xid (PCI:{GPU}): 154, action changed from 0x0 (None) to 0x1 (Reset)", "xid-154", GPU, "RestartNPU"),
        (f"NVRM: Xid (PCI:{GPU}): 154, changed from 0x1 (Reset) to 0x2 (OS Reboot)", "xid-154", None, "RestartNPU"),
        (f"NVRM: Xid (PCI:{GPU}): 154, changed from 0x0 (None) to 0x4 (Drain)", "xid-154", GPU, "FreeRestartNPU"),
        (f"NVRM: Xid (PCI:{GPU}): 154, changed from 0x0 (None) to 0x9 (New)", "xid-154", GPU, "RestartNPU"),
        (f"NVRM: Xid (PCI:{GPU}): 154, from 0x0 (None) to 0x3 (Drain P2P)", "xid-154", GPU, "PreSeparateNPU"),
        (f"NVRM: Xid (PCI:{GPU}): 154, from 0x0 (None) to 0x5 (Recover IMEX Domain)", "xid-154", GPU, "PreSeparateNPU"),
        (f"NVRM: Xid (PCI:{GPU}): 154, from 0x0 (None) to 0x6 (Bus Reset)", "xid-154", GPU, "RestartNPU"),
        (f"NVRM: Xid (PCI:{GPU}): 154, from 0x0 (None) to 0x7 (System Reboot)", "xid-154", None, "RestartNPU"),
        (f"NVRM: Xid (PCI:{GPU}): 149, NETIR_LINK_EVT Fatal Link 00 (0x025001c6 0x0)", "xid-149", GPU, "RestartNPU"),
        (f"NVRM: Xid (PCI:{GPU}): 149, NETIR_LINK_EVT Fatal Link 0 (0x026001c6 0x0)", "xid-149", GPU, "NotHandleFault"),
        ("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 26006, SOE HALTED", "sxid-26006", None, None),
        ("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 19084, Non-fatal, Link 3", "sxid-19084", None, "FreeRestartNPU"),
        ("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32", "sxid-12028", None, "NotHandleFault"),
        ("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 9", "sxid-20034", None, "RestartNPU"),
        (f"NVRM: GPU {GPU}.0: GPU has fallen off the bus.", "xid-79", GPU, None),
    ],
)
def test_every_shape(line, code, device, level):
    [report] = entries(line, "kernel", node="n1")
    assert (report.code, report.device, report.level, report.assertion) == (code, device, level, "once")


@pytest.mark.parametrize("joint", ["\n", "\n            ", "\n[ 9.000001] ", "#012", "\\x0a"])
def test_the_three_line_notice(joint):
    parts = [f"The NVIDIA GPU {GPU}.0", "(PCI ID: 10de:2330) installed in this system has", "fallen off the bus and"]
    [report] = entries("[ 9.000001] " + joint.join(f"NVRM: {part}" for part in parts), node="n1")
    assert (report.code, report.device) == ("xid-79", GPU)


def test_lines_that_are_no_faults():
    log = f"""[ 1.0] NVRM: GPU at PCI:{GPU}: GPU-00000000-1111-2222-3333-444444444444
[ 1.1] NVRM: GPU Board Serial Number: 1234
[ 1.2] NVRM: The NVIDIA GPU {GPU}.0 (PCI ID: 10de:0de1)
[ 1.3] NVRM: installed in this system is not supported by this driver
[ 1.4] nvidia-nvswitch0: SXid (PCI:0000:06:00.0): 20034, Severity 1 Engine instance 30 Sub-engine instance 00
[ 1.5] nvidia-nvswitch0: SXid (PCI:0000:06:00.0): 20034, Data {{0x1, 0x2}}
[ 1.6] r8169 0000:02:00.0 eth0: RTL8168h/8111h, XID 541, IRQ 130"""
    assert items(log, "kernel", node="n1") == []


def test_a_gpu_that_leaves_the_bus_counts_once():
    numbered = f"[ 9.1] NVRM: Xid (PCI:{GPU}): 79, GPU has fallen off the bus.\n"
    plain = f"[ 9.2] NVRM: GPU {GPU}.0: GPU has fallen off the bus.\n"
    assert entries(numbered + plain, node="n1") == entries(numbered, node="n1")
    assert entries(plain + numbered, node="n1") == entries(plain, node="n1")


def test_only_the_kernel_is_believed():
    notes = []
    assert items(f"Mar  1 00:00:01 n1 mallory[77]: {XID}\n", "kernel", notes=notes) == []
    assert "not the kernel" in notes[0]
    assert items(journal(XID, 0, _TRANSPORT="syslog", SYSLOG_IDENTIFIER="kernel")) == []


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"?? {XID}", "prefix"),
        ("NVRM: Xid (PCI:0000:9b", "shape"),
        (f"Feb 30 00:00:01 n1 kernel: {XID}", "not a valid time"),
        (XID, "--node"),
    ],
)
def test_an_xid_is_never_dropped_silently(line, reason):
    [rejection] = items(f"noise\n{line}", "kernel")
    assert rejection.line == 2
    assert reason in rejection.reason


def test_the_year_rolls_over_and_the_zone_applies():
    log = f"Dec 31 23:00:00 n1 kernel: {XID}\nJan  1 01:00:00 n1 kernel: {XID}\n"
    times = [report.time for report in entries(log, year=2023, timezone="Asia/Shanghai")]
    assert times == [utc("2023-12-31T15:00"), utc("2023-12-31T17:00")]


@pytest.mark.parametrize("prefix", ["", "[ 9.00000{n}] ", "Mar  1 00:00:01 n1 kernel: "])
def test_a_log_that_has_grown_keeps_its_entries_and_identical_lines_stay_apart(prefix):
    lines = [prefix.format(n=n) + XID + "\n" for n in range(3)]
    whole = entries("".join(lines), node="n1")
    assert entries("".join(lines[:2]), node="n1") == whole[:2]
    assert len({report.id for report in whole}) == 3


@pytest.mark.parametrize(
    ("log", "ids"),
    [
        (XID, ["d4fce8a9ec7c"]),
        (f"[ 0.0] {BANNER}\n[ 70.0] systemd[1]: Started\n[ 90.0] {XID}", ["cd7bd892f60a", "aac22f5a1ffc"]),
        (
            f"2026-03-01T00:00:00Z n1 kernel: {BANNER}\n2026-03-01T00:09:00Z n1 kernel: {XID}",
            ["4910be8e075a", "4c9d3fe612c6"],
        ),
    ],
)
def test_entries_keep_the_ids_that_release_0_1_0_gave_them(log, ids):
    assert [entry.id[:12] for entry in entries(log, node="n1")] == ids


def test_the_same_line_on_two_nodes_has_two_ids():
    assert entries(f"[ 9.0] {XID}", node="a")[0].id != entries(f"[ 9.0] {XID}", node="b")[0].id


def test_the_journal_as_json():
    log = journal(XID, 0) + journal(list(XID.encode()), 1) + journal("first words", 500, boot="b" * 32)
    first, second, boot = entries(log + journal(BANNER, 500, boot="b" * 32))
    assert (first.node, first.time, second.code) == ("n1", utc("2026-03-01T00:00"), "xid-119")
    assert (type(boot), boot.ok, boot.device, boot.time) == (RepairResult, True, None, utc("2026-03-01T00:08:20"))


@pytest.mark.parametrize(
    "log",
    [
        f"Mar  1 00:00:01 n1 kernel: {XID}\nMar  1 00:09:00 n1 kernel: {BANNER}\n",
        f"Mar  1 00:00:01 n1 kernel: {XID}\n-- Boot {'b' * 32} --\nMar  1 00:09:00 n1 kernel: microcode\n",
        f"Mar  1 00:00:01 n1 kernel: [900.0] {XID}\nMar  1 00:09:00 n1 kernel: [ 30.0] eth0: up\n",
        f"[900.000001] {XID}\n[  0.000000] {BANNER}\n",
        f"[900.000001] {XID}\n[ 30.000000] eth0: up\n",
    ],
)
def test_a_new_boot_mends_the_gpu(tmp_path, log):
    assert decided(tmp_path, log, node="n1") == [("isolate", "n1", GPU), ("repair", "n1", GPU), ("release", "n1", GPU)]


def test_a_buffer_printed_twice_is_no_boot():
    buffer = f"[100.000001] eth0: up\n[900.000001] {XID}\n"
    first, again = entries(buffer * 2, node="n1")
    assert first == again


def test_an_older_log_after_a_newer_is_no_boot():
    log = f"Mar  2 00:00:01 n1 kernel: [90000.0] {XID}\nMar  1 00:00:01 n1 kernel: [3600.0] eth0: up\n"
    assert [type(entry) for entry in entries(log)] == [Report]


def test_each_boot_in_dmesg_has_its_own_id():
    def boot(second_line):
        return entries(f"[    0.000000] {BANNER}\n{second_line}\n[  99.000001] {XID}\n", node="n1")[0]

    dated = boot("[    1.2] rtc_cmos 00:01: setting system clock to 2026-03-01T00:00:00 UTC (1772323200)")
    assert dated.time == utc("2026-03-01T00:00")
    assert len({dated.id, boot("[   61.000001] eth0: up").id, boot("[   61.000777] eth0: up").id}) == 3


def test_a_harmless_line_does_not_undo_a_fatal_one(tmp_path):
    line = "Mar  1 00:{} n1 kernel: NVRM: Xid (PCI:0000:9b:00): 149, NETIR {} XC0 i0 Link 08\n"
    log = line.format("00:00", "Fatal") + line.format("00:01", "Nonfatal") + line.format("30:00", "Nonfatal")
    assert decided(tmp_path, log) == [("isolate", "n1", GPU), ("repair", "n1", GPU)]


def test_a_whole_log(tmp_path):
    decisions = decided(tmp_path, (INPUTS / "kernel.log").read_text())
    assert [decision for decision in decisions if decision[0] != "release"] == [
        ("isolate", "gpu-001", "0000:3b:00"),
        ("repair", "gpu-001", "0000:3b:00"),
        ("isolate", "gpu-003", "0000:86:00"),
        ("repair", "gpu-003", None),
        ("degrade", "gpu-004", "0001:af:00"),
        ("isolate", "gpu-005", None),
        ("repair", "gpu-005", None),
        ("isolate", "gpu-007", None),
        ("repair", "gpu-007", None),
    ]


def test_a_fatal_line_after_a_harmless_one_does_not_expire(tmp_path):
    line = "Mar  1 00:{} n{} kernel: NVRM: Xid (PCI:0000:9b:00): 149, NETIR {} XC0 i0 Link 08\n"
    log = line.format("00:00", 1, "Nonfatal") + line.format("00:01", 1, "Fatal") + line.format("30:00", 2, "Nonfatal")
    assert decided(tmp_path, log) == [("isolate", "n1", GPU), ("repair", "n1", GPU)]
