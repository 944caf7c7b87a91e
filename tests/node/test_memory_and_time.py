"""A real agent on a node whose clock is wrong, or whose disk is full, damaged or keeps nothing."""

import json
import shutil
import time
from datetime import datetime

import pytest

from tests.node.agents import answers, boots, ends_with, leave_time_to_err, logged, story, xid
from tests.support import Stack, eventually

pytestmark = pytest.mark.slow

HOUR, DAY = 3600, 86400


def age(entry):
    """In seconds, at the moment that the service logged it."""
    return (datetime.fromisoformat(entry["at"]) - datetime.fromisoformat(entry["time"])).total_seconds()


def codes(cluster):
    return [each["code"] for each in logged(cluster, "report")]


@pytest.mark.parametrize("error", [8 * HOUR, -3 * DAY])
def test_a_clock_that_is_corrected_after_the_boot_proves_no_reboot_and_bars_none(cluster, make_agent, error):
    node = make_agent(cluster)
    node.set_clock(error)
    node.start()
    eventually(lambda: logged(cluster, "node"))
    node.set_clock(0)
    node.kernel_says(xid(79))
    node.restart()
    eventually(lambda: node.ran("reboot"), 30)
    assert story(cluster) == ["isolate", "reboot"]
    node.set_clock(error)
    node.boot()
    ends_with(cluster, "verify", "release")
    node.set_clock(0)
    node.kernel_says(xid(79, gpu=1))
    eventually(lambda: len(node.ran("reboot")) == 2, 30)
    assert answers(cluster) == []


def test_a_fresh_xid_on_a_node_that_is_days_behind_is_dated_now_and_interrupts_its_job(cluster, make_agent):
    node = make_agent(cluster, may=())
    node.set_clock(-3 * DAY)
    node.start()
    eventually(lambda: boots(cluster))
    cluster.post({"type": "job", "job": "j", "nodes": ["n1"]})
    node.kernel_says(xid(79))
    eventually(lambda: any(decision.get("job") == "j" for decision in cluster.decisions()))
    assert 0 <= age(logged(cluster, "report")[0]) < HOUR
    assert DAY <= age(boots(cluster)[0]) < DAY + HOUR


def test_what_happens_before_the_service_first_answers_is_dated_by_its_clock(stack, make_agent):
    cluster = stack.cluster()
    stack.apis[0].kill()
    node = make_agent(cluster, may=())
    node.set_clock(-3 * DAY)
    node.start().kernel_says(xid(119))
    eventually(lambda: "xid-119" in node.journal.read_text())
    node.boot(xid(48, gpu=1))
    stack.apis[0].start()
    [boot] = eventually(lambda: boots(cluster), 30)
    before, after = logged(cluster, "report")
    assert before["time"] < boot["time"] < after["time"] and 0 <= age(before) < HOUR
    eventually(lambda: [fault["code"] for fault in cluster.get("/nodes/n1")["faults"]] == ["xid-48"])


def test_a_diskless_node_reports_its_boot_and_its_fresh_kernel_log_once(cluster, make_agent):
    node = make_agent(cluster, may=()).start()
    eventually(lambda: boots(cluster))
    node.forget()
    node.boot(xid(119))
    eventually(lambda: len(boots(cluster)) == 2 and codes(cluster))
    node.forget()
    node.start().kernel_says(xid(43))
    eventually(lambda: "xid-43" in codes(cluster))
    leave_time_to_err()
    assert (codes(cluster), len(boots(cluster))) == (["xid-119", "xid-43"], 2)
    assert "xid-119" in [fault["code"] for fault in cluster.get("/nodes/n1")["faults"]]


def test_a_diskless_node_is_checked_after_a_boot_and_not_after_an_installation(cluster, make_agent):
    node = make_agent(cluster).start()
    eventually(lambda: boots(cluster))
    cluster.settle()
    assert story(cluster) == []
    node.forget()
    time.sleep(0.3)  # the uptime that the next boot begins with
    node.boot()
    assert ends_with(cluster, "release") == ["cordon", "verify", "release"]


def test_with_a_full_disk_a_restart_reports_no_xid_again_and_misses_none(cluster, make_agent):
    node = make_agent(cluster, may=()).start()
    node.journal.with_name("journal.json.new").mkdir()
    node.kernel_says(xid(79), xid(79))
    eventually(lambda: len(codes(cluster)) == 2)
    cluster.post({"type": "release", "node": "n1", "reason": "a false alarm", "force": True})
    node.kill()
    node.kernel_says(xid(43))
    node.start()
    eventually(lambda: "xid-43" in codes(cluster))
    leave_time_to_err()
    assert codes(cluster) == ["xid-79", "xid-79", "xid-43"] and story(cluster).count("reboot") == 1


@pytest.mark.parametrize(
    "damage",
    [
        {"boot_id": "\0\0\0"},
        {"kernel_record": 10**15, "last_time": 2**57, "boot_time": 2**57},
        {"repeats": [{}, 7], "unsent": [{"code": []}], "begun": None, "booted_at": 1e300},
        "folder",
    ],
    ids=str,
)
def test_with_a_damaged_journal_it_proves_no_reboot_and_goes_on(cluster, make_agent, damage):
    node = make_agent(cluster, may=["reset"]).start()
    eventually(lambda: boots(cluster))
    node.kill()
    cluster.post({"node": "n1", "device": "0", "code": "xid-79", "assertion": "once"})
    if damage == "folder":
        shutil.rmtree(node.journal.parent)
        (node.journal / "inside").mkdir(parents=True)
    else:
        node.journal.write_text(json.dumps(json.loads(node.journal.read_text()) | damage))
    node.start().kernel_says(xid(43))
    eventually(lambda: codes(cluster) == ["xid-79", "xid-43"])
    leave_time_to_err()
    assert story(cluster) == ["isolate", "reboot"] and node.journal.is_file()


def test_a_journal_of_release_0_2_0_keeps_its_place_and_its_entries_and_not_its_clock(cluster, make_agent):
    node = make_agent(cluster)
    node.kernel_says(xid(119, gpu=1), xid(79))
    report = {"type": "report", "node": "n1", "assertion": "once", "source": "kernel"}
    stored = {
        "boot_id": (node.root / "proc/sys/kernel/random/boot_id").read_text().strip(),
        "booted_at": time.time() + 8 * HOUR,
        "kernel_record": 0,
        "repeats": [report | {"code": "xid-43", "count": 5}],
        "unsent": [report | {"code": "xid-63", "id": "a", "time": "2026-03-01T00:00:00.000000Z"}],
        "begun": [{"decision": 9, "since": "2026-03-01T00:00:00Z", "method": "reset", "boot_id": "x", "began": 1.5}],
    }
    node.machine.write(node.journal.parent, {node.journal.name: json.dumps(stored)})
    node.start()
    eventually(lambda: node.ran("reboot"), 30)
    assert codes(cluster) == ["xid-63", "xid-43", "xid-79"] and logged(cluster, "repair") == []
    assert "damaged" not in node.process.log()


@pytest.mark.parametrize("loss", ["none", "journal"])
@pytest.mark.parametrize("bent", ["clock", "uptime"])
def test_a_restart_answers_no_reboot_whatever_the_clock_or_the_uptime_says(cluster, make_agent, loss, bent):
    node = make_agent(cluster, may=())
    node.machine.boot(uptime=60)
    node.set_clock(8 * HOUR * (bent == "clock"))
    node.start()
    eventually(lambda: boots(cluster))
    node.set_clock(0)
    node.kernel_says(xid(79))
    ends_with(cluster, "isolate", "reboot")
    node.forget() if loss == "journal" else node.kill()
    if bent == "uptime":  # as on a virtual machine that was paused for most of its boot
        time.sleep(1.5)
        node.machine.write("proc", {"uptime": "0.01 0.01"})
    node.start().kernel_says(xid(43))
    eventually(lambda: "xid-43" in codes(cluster))
    leave_time_to_err()
    assert story(cluster) == ["isolate", "reboot"] and len(logged(cluster, "repair")) == 1
    assert codes(cluster) == ["xid-79", "xid-43"] and "rejected" not in node.process.log()


def test_a_boot_whose_id_the_service_may_have_forgotten_is_not_reported(cluster, make_agent):
    node = make_agent(cluster, may=())
    node.machine.boot(uptime=8 * DAY)
    node.start().kernel_says(xid(43))
    eventually(lambda: codes(cluster))
    leave_time_to_err()
    assert boots(cluster) == []


def test_with_no_journal_and_no_service_a_recent_line_counts_only_where_an_agent_has_run(stack, make_agent):
    cluster = stack.cluster()
    old, new = (make_agent(cluster, name=name, may=()) for name in ("old", "new"))
    old.start()
    eventually(lambda: boots(cluster))
    old.forget()
    stack.apis[0].kill()
    for node in (old, new):
        line = "".join(f"4,{number},{(DAY - 60) * 10**6},-;{xid(79)}\n" for number in (7, 8))
        (node.root / "dev/kmsg").write_text(line)
        node.start().restart()
    stack.apis[0].start()
    eventually(lambda: len(boots(cluster)) == 2 and codes(cluster), 30)
    leave_time_to_err()
    assert {(each["node"], each["code"]) for each in logged(cluster, "report")} == {("old", "xid-79")}


def test_a_node_that_crashed_does_not_return_between_its_first_heartbeat_and_its_check(tmp_path, make_agent):
    with Stack(tmp_path / "stack", env={"FAULTLEDGER_SILENT_AFTER": "5s"}) as stack:
        cluster = stack.cluster()
        node = make_agent(cluster, may=()).start()
        eventually(lambda: boots(cluster))
        node.kill()
        ends_with(cluster, "cordon")
        node.boot(*["audit: a long log delays the boot's entry"] * 150_000)
        assert ends_with(cluster, "verify", "release").count("release") == 1
