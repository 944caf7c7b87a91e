"""From the kernel's records to the entries that wait for the service."""

import json
import os
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from faultledger.formats.kernel.disks import Disks
from faultledger.formats.kernel.patterns import Patterns
from faultledger.model.times import SECOND, to_micros
from faultledger.node.agent.clock import AgentClock, steady
from faultledger.node.agent.journal import MAX_UNSENT, Journal
from faultledger.node.agent.repeats import RepeatFolder
from faultledger.node.machine.disks import is_remote
from faultledger.node.machine.host import Host
from faultledger.node.machine.kmsg import Kmsg
from tests.node.agents import xid
from tests.support import run_cli


def report(code, **fields):
    return {"type": "report", "code": code, "assertion": "once"} | fields


def test_records_are_read_as_the_kernel_writes_them(tmp_path):
    path = tmp_path / "kmsg"
    notice = "NVRM: The NVIDIA GPU 0000:2a:00.0\\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\\x0a"
    path.write_text(
        f"4,7,1000,-,caller=T12;{xid(48)}\n SUBSYSTEM=pci\n DEVICE=+pci:0000:18:00.0\n"
        f"30,8,2000,-;systemd[1]: {xid(79)}\n"
        f"4,9,3000,-;{notice}NVRM: fallen off the bus and is not responding to commands.\n"
        "4,10,4000,-;NVRM: Xid (PCI:0000:3a:00): 1"
    )
    kmsg = Kmsg(path, Patterns())
    assert [(number, each["code"]) for number, each in kmsg.read()] == [(7, "xid-48"), (9, "xid-79")]
    with path.open("a") as file:
        file.write("19, synthetic\n")
    assert [(number, each["code"]) for number, each in kmsg.read()] == [(10, "xid-119")]
    kmsg.close()


def test_a_kernel_log_that_cannot_be_read_is_told_once(tmp_path, caplog):
    kmsg = Kmsg(tmp_path / "none", Patterns())
    assert [*kmsg.read(), *kmsg.read()] == []
    assert caplog.text.count("the kernel's faults go unseen") == 1


def test_a_storm_of_an_hour_makes_under_a_hundred_entries():
    repeats, sent = RepeatFolder(), []
    for number in range(100_000):
        now = number * 0.036
        sent += repeats.due(now) + repeats.take(report("xid-13"), now)
    sent += repeats.end()
    assert len(sent) < 100 and sum(each.get("count", 1) for each in sent) == 100_000


def test_news_does_not_wait_behind_a_storm_and_the_last_word_holds():
    repeats, down, up = RepeatFolder(), report("link", assertion="occur"), report("link", assertion="recover")
    assert [repeats.take(each, 0) for each in (down, up, down, up, down)] == [[down], [up], [], [], []]
    assert repeats.take(report("xid-79"), 0) == [report("xid-79")]
    assert repeats.due(1) == [up | {"count": 1}, down | {"count": 2}]
    assert repeats.due(10) == [] and repeats.take(up, 11) == [up]


def test_a_full_journal_keeps_the_latest_word_on_each_fault_and_every_answer(tmp_path):
    first = [{"type": "node"}, report("xid-79"), {"type": "repair", "decision": 4}]
    Journal(tmp_path / "journal").add([*first, *(report("xid-13", count=n) for n in range(3 * MAX_UNSENT))])
    journal = Journal(tmp_path / "journal")
    kept = journal.oldest(10**6)
    assert (len(kept), kept[:3], kept[-1]["count"]) == (MAX_UNSENT, first, 3 * MAX_UNSENT - 1)
    journal.add(report(f"code-{n}") for n in range(2 * MAX_UNSENT))
    assert len(journal.page.unsent) == MAX_UNSENT and journal.oldest(3) == first


@pytest.mark.parametrize("harmless", [report("xid-43"), report("xid-13"), report("pcie", level="SubHealthFault")])
def test_a_serious_fault_outlasts_harmless_ones_on_other_addresses(tmp_path, harmless):
    kept = [report("xid-79", device="a"), report("xid-999"), report("fan", assertion="recover")]
    journal = Journal(tmp_path / "journal")
    journal.add([*kept, *(harmless | {"device": str(number)} for number in range(1500))])
    assert journal.oldest(3) == kept and len(journal.page.unsent) == MAX_UNSENT


@pytest.mark.parametrize(
    "text", ["", '{"boot_id": "ab', "[]", "\0" * 4096, "[" * 100_000, '{"unsent": [1e999]}'], ids=len
)
def test_a_journal_that_cannot_be_read_is_begun_again(tmp_path, caplog, text):
    (tmp_path / "journal").write_text(text)
    Journal(tmp_path / "journal").add([report("xid-79")])
    assert "cannot be read" in caplog.text and Journal(tmp_path / "journal").oldest(9) == [report("xid-79")]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to(path)])
def test_something_else_in_the_journals_place_is_put_aside(tmp_path, make):
    make(tmp_path / "journal")
    Journal(tmp_path / "journal").add([report("xid-79")])
    assert Journal(tmp_path / "journal").oldest(9) == [report("xid-79")]


def test_a_bad_value_costs_only_itself(tmp_path):
    begun = {"decision": 4, "since": "2026-03-01T00:00:00Z", "method": "reset", "boot_id": "b"}
    bad = [
        None,
        {},
        report([]),
        report("a", uptime="x"),
        report("a", message="x" * 10**6),
        report("a", x=[[[[[[1]]]]]]),
    ]
    stored = {"boot_id": "b", "kernel_record": 7, "last_time": 10**30, "owes_boot": "yes", "repeats": 5}
    stored |= {"unsent": [*bad, report("xid-79")], "begun": [begun | {"since": "soon"}, begun]}
    (tmp_path / "journal").write_text(json.dumps(stored))
    page = Journal(tmp_path / "journal").page
    assert (page.kernel_record, page.unsent, [each.decision for each in page.begun]) == (7, [report("xid-79")], [4])


def test_a_slow_answer_does_not_set_the_clock_back_and_a_corrected_one_does():
    clock, now = AgentClock(), datetime(2031, 1, 1, tzinfo=UTC)
    clock.set(now, steady())
    clock.set(now - timedelta(seconds=100), steady() - 1000 * SECOND)
    assert clock.now() >= to_micros(now)
    clock.set(now - timedelta(days=1), steady())
    assert clock.now() < to_micros(now - timedelta(hours=23))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--reset-command", "true"], "must name its GPU"),
        (["--reboot-command", "no-such-program now"], "not a program"),
        (["--reboot-command", "true 'open"], "cannot be split"),
        (["--interval", "0"], "--interval"),
        (["--verify"], "goes with --check"),
        ([], "found no service"),
    ],
)
def test_a_mistake_in_the_flags_stops_the_agent_at_its_start(machine, flags, cause):
    done = run_cli("agent", "--root", machine.root, *flags, check=False, timeout=30)
    assert done.returncode == 1 and cause in done.stderr


@pytest.mark.parametrize(
    ("disk", "is_own"),
    [
        ("sda1", True),
        ("dm-0", True),
        ("nvme0n1", True),
        ("sdz", True),
        ("sdb1", False),
        ("dm-1", False),
        ("nvme1n1", False),
        ("nvme2n1", False),
    ],
)
def test_a_volume_is_known_by_sys_once_the_log_has_lost_its_arrival(machine, disk, is_own):
    disks = {
        "sda1": "pci0000:00/ata1/host0/target0:0:0/0:0:0:0/block/sda/sda1",
        "sdb1": "platform/host9/session3/target9:0:0/9:0:0:1/block/sdb/sdb1",
        "nvme0n1": "pci0000:00/0000:04:00.0/nvme/nvme0/nvme0n1",
        "nvme1n1": "virtual/nvme-subsystem/nvme-subsys1/nvme1n1",
        "nvme2n1": "pci0000:00/0000:00:1f.0/nvme/nvme2/nvme2n1",
        **{name: f"virtual/block/{name}" for name in ("dm-0", "dm-1")},
    }
    for number, (name, path) in enumerate(disks.items()):
        machine.write(f"sys/devices/{path}", {"dev": f"200:{number}"} | ({"partition": 1} if "sd" in name else {}))
        machine.link(f"sys/class/block/{name}", f"sys/devices/{path}")
    machine.write("sys/class/block", {"dm-0/slaves/sda1": "", "dm-1/slaves/sdb1": "", "nvme1n1/device/nvme5": ""})
    machine.write("sys/class/nvme", {"nvme5/transport": "tcp"})
    mounts = [("200:2", "/mnt/disks/a"), *((n, "/var/lib/kubelet/pods/p/volumes/v") for n in ("200:2", "200:4"))]
    machine.write("proc/1", {"mountinfo": "\n".join(f"9 1 {n} / {point} rw - ext4 /dev/x rw" for n, point in mounts)})
    machine.write("dev", {"kmsg": f"2,1,1000,-;EXT4-fs ({disk}): Remounting filesystem read-only"})
    kmsg = Kmsg(machine.root / "dev/kmsg", Patterns(), Disks(partial(is_remote, Host(machine.root))))
    assert [each["code"] for _, each in kmsg.read()] == ["filesystem-failed"] * is_own
    kmsg.close()


@pytest.mark.parametrize(("point", "is_own"), [("/mnt/stick", False), ("/", True), ("/var/lib", True)])
@pytest.mark.parametrize("disk", ["sdb1", "dm-0"])
def test_a_usb_disk_is_the_nodes_own_only_if_the_system_is_on_it(machine, disk, point, is_own):
    usb = "pci0000:00/0000:00:14.0/usb2/2-1/2-1:1.0/host6/target6:0:0/6:0:0:0/block/sdb/sdb1"
    machine.write(f"sys/devices/{usb}", {"dev": "8:17", "partition": 1})
    machine.write("sys/devices/virtual/block/dm-0", {"dev": "253:0", "slaves/sdb1": ""})
    machine.link("sys/class/block/sdb1", f"sys/devices/{usb}")
    machine.link("sys/class/block/dm-0", "sys/devices/virtual/block/dm-0")
    number = "8:17" if disk == "sdb1" else "253:0"
    machine.write("proc/1", {"mountinfo": f"9 1 {number} / {point} rw - ext4 /dev/{disk} rw"})
    assert is_remote(Host(machine.root), disk) is not is_own
