import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from faultledger.node.checker import Stopped
from faultledger.node.checks import memory
from faultledger.node.settings import SiteCommand
from tests.node.machines import Watch
from tests.node.test_host import FANS, POWER
from tests.support.waiting import eventually

EDAC = "sys/devices/system/edac/mc/mc0"


def assertions(watch):
    return [entry["assertion"] for entry in watch.entries if entry["type"] == "report"]


def polled(watch):
    watch.note(watch.checker.poll())
    return watch.open


@pytest.mark.parametrize("roce", [False, True])
@pytest.mark.parametrize("kind", ["nvidia", "amd", "cpu"])
def test_a_healthy_node_with_uncabled_ports_and_idle_gpus_gives_no_fault(machine, kind, roce):
    {"nvidia": machine.add_nvidia, "amd": machine.add_amd, "cpu": lambda: None}[kind]()
    machine.add_ports(roce=roce).set_sensors(fans=FANS, power=POWER)
    watch = Watch(machine)
    watch.look(3)
    machine.boot(uptime=600)
    watch.restart()
    assert watch.verify().ok is True
    assert ({entry["type"] for entry in watch.entries}, watch.checker.doubts()) == ({"node"}, {})
    assert len(watch.node_entry.get("devices", ())) == (0 if kind == "cpu" else 8)


def test_a_fault_is_sent_once_then_as_a_reminder_and_after_a_restart(machine):
    watch = Watch(machine)
    machine.write(EDAC, {"ue_count": 1})
    watch.look(5)
    assert assertions(watch) == ["occur"]
    watch.look(after=600)
    watch.restart()
    watch.look(2)
    assert assertions(watch) == ["occur"] * 3
    assert len({entry["id"] for entry in watch.entries}) == len(watch.entries)


def test_a_recovery_is_sent_again_if_the_agent_dies_before_its_next_poll(machine):
    watch = Watch(machine)
    machine.write(EDAC, {"ue_count": 1})
    watch.look()
    machine.write(EDAC, {"ue_count": 0})
    assert [entry["assertion"] for entry in watch.checker.check_all()] == ["recover"]  # never stored
    watch.restart()
    assert watch.look(2) == {}
    watch.restart()
    watch.look()
    assert assertions(watch) == ["occur", "recover"]


def test_a_recovery_is_never_older_than_its_fault(machine):
    watch = Watch(machine)
    machine.write(EDAC, {"ue_count": 1})
    watch.look()
    machine.write(EDAC, {"ue_count": 0})
    watch.restart()
    watch.look(after=-3600)
    occurred, recovered = (entry["time"] for entry in watch.entries if entry["type"] == "report")
    assert occurred < recovered


def test_a_quiet_node_does_not_rewrite_its_state(machine):
    watch = Watch(machine.add_amd().add_ports())
    watch.look(2)
    before = watch.file.stat()
    watch.look(3)
    assert (watch.file.stat().st_ino, watch.file.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert before.st_size < 8192


@pytest.mark.parametrize("damage", ["cut short", "unwritable"])
def test_trouble_with_the_state_file_stops_no_check(machine, damage, caplog):
    machine.write(".", {"state/checks.json": '{"gpus": ['} if damage == "cut short" else {"state": "a file"})
    machine.write(EDAC, {"ue_count": 1})
    assert Watch(machine).look(2) == {"host-memory-uncorrectable": "FreeRestartNPU"}
    assert "checks.json cannot be" in caplog.text


def test_a_read_that_hangs_holds_up_no_other_check(machine, monkeypatch):
    monkeypatch.setattr(memory, "CHECK", replace(memory.CHECK, limit=0.5))
    stuck = machine.root / EDAC / "ue_count"
    stuck.unlink()
    os.mkfifo(stuck)
    watch = Watch(machine, gpus=8)
    assert eventually(lambda: polled(watch)).keys() == {"gpu-missing"}
    eventually(lambda: polled(watch) and "has not returned" in watch.checker.doubts().get("memory", ""))
    watch.look(2)
    assert [thread.name for thread in threading.enumerate()].count("memory") == 1
    stuck.write_text("1")
    eventually(lambda: "host-memory-uncorrectable" in polled(watch))


def test_a_check_that_breaks_cannot_tell(machine, monkeypatch):
    monkeypatch.setattr(memory, "CHECK", replace(memory.CHECK, scan=lambda _: 1 / 0))
    verdict = Watch(machine).verify()
    assert (verdict.ok, "ZeroDivisionError" in verdict.message) == (None, True)


def test_a_pause_waits_for_the_running_checks_and_starts_none(machine):
    runs = machine.root / "runs"
    command = SiteCommand(name="slow", run=[machine.add_program("slow", f"sleep 0.3; echo >> {runs}")])
    watch = Watch(machine, commands=[command])
    polled(watch)
    with watch.checker.paused():
        assert runs.read_text() == "\n"
        machine.write(EDAC, {"ue_count": 1})
        polled(watch)
        assert "site-slow" not in [thread.name for thread in threading.enumerate()]
    eventually(lambda: polled(watch) and runs.read_text() == "\n\n")


def test_verify_waits_for_a_port_that_is_still_coming_up(machine):
    watch = Watch(machine.add_ports())
    watch.look()
    machine.boot(uptime=30)
    machine.set_port(0, up=False)

    def bring_up():
        eventually(lambda: "rdma" in watch.checker.doubts())
        machine.write(machine.port(0), {"rate": "400 Gb/sec (4X NDR)"})
        machine.write(machine.port(0), {"state": "4: ACTIVE"})

    switch = threading.Thread(target=bring_up)
    switch.start()
    assert watch.verify().ok is True
    switch.join()
    assert assertions(watch) == []


def test_a_test_that_is_cut_short_by_the_agents_stop_gives_no_verdict(machine):
    began = machine.root / "began"
    command = SiteCommand(name="burn", run=[machine.add_program("burn", f"touch {began}; sleep 100")], when="verify")
    watch = Watch(machine, commands=[command])
    with ThreadPoolExecutor() as pool:
        verdict = pool.submit(watch.checker.verify)
        eventually(began.exists)
        watch.checker.close()
        with pytest.raises(Stopped):
            verdict.result(30)


def test_verify_passes_a_node_that_is_only_degraded(machine):
    watch = Watch(machine, commands=[SiteCommand(name="warm", run="false", level="SubHealthFault")])
    assert (watch.verify().ok, list(watch.open)) == (True, ["site-warm"])
