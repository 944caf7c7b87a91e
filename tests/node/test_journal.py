"""From the kernel's records to the entries that wait for the service."""

import pytest

from faultledger.formats.kernel.patterns import Patterns
from faultledger.node.journal import MAX_UNSENT, Journal
from faultledger.node.kmsg import Kmsg
from faultledger.node.repeats import RepeatFolder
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
    assert len(journal.page.unsent) == MAX_UNSENT and journal.oldest(2) == [first[0], first[2]]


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
