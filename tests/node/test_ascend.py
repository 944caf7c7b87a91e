"""Ascend NPUs, on synthetic machines."""

import re
import time
from types import SimpleNamespace

import pytest

from faultledger.node.machine.host import Host
from faultledger.node.repairs.users import users_of
from faultledger.node.settings import AgentSettings
from tests.node.machines import GPUS, Watch, counted
from tests.node.npus import DRIVER, Npus, board, duo_cards, two_dies

KINDS = [board, two_dies, duo_cards]


def diskless(machine, listed):
    machine.boot(uptime=900)
    (machine.root / "state/checks.json").unlink(missing_ok=True)
    watch = Watch(machine)
    watch.checker.expect(listed)
    return watch


@pytest.fixture
def npus(machine):
    return Npus(machine)


@pytest.fixture
def watch(machine, npus):
    watch = Watch(machine)
    assert watch.look() == {}
    return watch


def test_the_entry_has_the_driver_s_ids_and_the_verdict_says_what_was_tested(watch):
    entry = watch.node_entry
    assert (entry["driver"], entry["model"]) == ("23.0.7", "Ascend 910B3")
    assert entry["devices"][0] == {"id": "0", "aliases": ["0000:61:00.0"], "serial": "42C711D0" * 5}
    assert entry["devices"][7]["aliases"] == ["0000:3d:00.0"]
    verdict = watch.verify()
    assert verdict.ok is True
    assert re.search("passed: .*ascend, npu-optics.*not tested: the accelerators under load", verdict.message)


@pytest.mark.parametrize("has_library", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_a_healthy_node_whose_scheduler_counts_npus_stays_in(machine, kind, has_library):
    npus = Npus(machine, kind(), has_library=has_library)
    machine.add_pci("0000:07:00.0", 0x1002, 0x030000, driver="radeon")  # for a screen
    watch = diskless(machine, counted(len(npus.chips)))
    assert watch.look(2) == {}
    verdict = watch.verify()
    assert verdict.ok is True and ("only counted" in verdict.message) != has_library
    if has_library:
        assert [device.id for device in watch.listed()] == list(map(str, npus.chips))
        assert len({alias for device in watch.listed() for alias in device.aliases}) == len(npus.chips)
        assert diskless(machine, watch.listed()).look(2) == {}
    else:
        assert not any("devices" in entry or "device_count" in entry for entry in watch.entries)


def test_with_no_library_a_chip_that_leaves_the_bus_goes_by_its_address(machine):
    for address in GPUS:
        machine.add_pci(address, 0x19E5, 0x120000, driver="devdrv_device_driver")
    watch = Watch(machine)
    assert watch.look() == {}
    assert [device.id for device in watch.listed()] == GPUS
    machine.remove_pci(GPUS[3])
    assert watch.look() == {f"40F84E00@{GPUS[3]}": "RestartNPU"}
    assert watch.verify().ok is False


def test_addresses_give_way_to_numbers_once_the_driver_is_installed(machine):
    npus, watch = Npus(machine, duo_cards(), has_library=False), Watch(machine)
    watch.look()
    watch.checker.expect(watch.listed())
    npus.install()
    assert watch.look(2) == {}
    assert [device.id for device in watch.listed()] == ["0", "1", "2", "3"]


@pytest.mark.parametrize(("kind", "lost"), [(board, [0]), (two_dies, [4, 5]), (duo_cards, [2, 3])])
def test_a_lost_card_is_missed_by_its_ids_whatever_the_node_remembers(machine, kind, lost):
    npus, watch = Npus(machine, kind()), Watch(machine)
    watch.look()
    listed = watch.listed()
    npus.remove(*lost)
    assert watch.look() == {f"40F84E00@{id}": "RestartNPU" for id in lost}
    report = watch.open[f"40F84E00@{lost[0]}"]
    assert (report["repair"], report["labels"]["counter.ecc_corrected"]) == ("reboot", "3")
    assert "devices" not in watch.node_entry

    machine.boot(uptime=900)
    watch.restart()
    missing = {f"npu-missing@{id}": "FreeRestartNPU" for id in lost}
    assert watch.look() == missing
    assert diskless(machine, listed).look() == missing
    watch = diskless(machine, counted(len(listed)))
    assert watch.look() == {"npu-missing": "FreeRestartNPU"}
    assert watch.verify().ok is False and "devices" not in watch.node_entry

    for id in {npus.chips[id].address: id for id in lost}.values():
        npus.plug(id)
    npus.save()
    assert watch.look() == {}
    assert watch.listed() == listed


@pytest.mark.parametrize(("kind", "lost"), [(board, [0, 1, 2, 3]), (duo_cards, [2, 3])])
def test_the_count_holds_with_no_library(machine, kind, lost):
    npus = Npus(machine, kind(), has_library=False)
    npus.remove(*lost)
    assert diskless(machine, counted(len(npus.chips))).look() == {"npu-missing": "FreeRestartNPU"}


def test_an_operator_takes_a_chip_out_for_good(watch, npus):
    listed = watch.listed()
    watch.checker.expect(listed)
    npus.remove(2)
    assert watch.look()
    watch.checker.expect(listed[:2] + listed[3:])
    assert watch.look() == {}
    assert watch.listed() == listed[:2] + listed[3:]


def test_a_chip_that_is_on_the_bus_and_lost_to_the_driver(watch, npus):
    npus.change(1, status=-8012)
    npus.save(without=[6])
    assert watch.look() == {}
    assert watch.look() == {"40F84E00@1": "RestartNPU", "40F84E00@6": "RestartNPU"}
    npus.start = -8005
    npus.save()
    assert watch.look(2).keys() == {"40F84E00@1", "40F84E00@6", "npu-driver"}
    npus.start = 0
    npus.change(1, status=0)
    assert watch.look() == {}


def test_chips_may_take_a_while_to_start_after_a_reset(watch, npus):
    with watch.checker.paused():
        npus.change(1, status=-8012)
        npus.set_link(2, "DOWN")
        npus.remove(3)
    assert watch.look(2) == {}
    assert "has just been reset" in watch.checker.doubts()["ascend"]


def test_a_code_keeps_the_catalogue_s_level_and_any_other_gets_the_driver_s(watch, npus):
    npus.change(0, health=3, codes={0x80E01801: 3, 0x8C1F8608: 2})
    npus.change(1, health=3, codes={0xA2301001: 3, 0x8C084E00: 2, 0xA4025021: 1, 0x8C2FA009: 0})
    npus.change(2, health=2)
    assert watch.look(2) == {
        "80E01801@0": "RestartBusiness",
        "8C1F8608@0": "NotHandleFault",
        "A2301001@1": "SeparateNPU",
        "8C084E00@1": "FreeRestartNPU",
        "A4025021@1": "SubHealthFault",
        "8C2FA009@1": "NotHandleFault",
        "npu-unhealthy@2": "FreeRestartNPU",
    }
    assert watch.open["A2301001@1"]["message"] == "the driver reports A2301001 on NPU 1 as critical: an event"
    assert watch.verify().ok is False
    watch.restart()
    for id in range(3):
        npus.change(id, health=0, codes={})
    assert watch.look() == {}


def test_an_older_driver_s_codes_are_graded_by_the_chip_s_health(watch, npus):
    npus.has_events = False
    npus.change(0, health=2, codes={0x8C03A000: 0})
    npus.change(1, health=2, codes={0x8C03A000: 0, 0x80C98009: 0})
    assert watch.look() == {
        "8C03A000@0": "FreeRestartNPU",
        "8C03A000@1": "SubHealthFault",
        "80C98009@1": "RestartRequest",
    }


@pytest.mark.parametrize("kind", [board, duo_cards])
def test_memory_errors(machine, kind):
    npus, watch = Npus(machine, kind()), Watch(machine)
    watch.look()
    npus.change(1, uncorrected=2)
    npus.change(2, corrected=50_000)
    assert watch.look() == {"npu-ecc-uncorrectable@1": "FreeRestartNPU", "npu-ecc-corrected@2": "SubHealthFault"}
    assert watch.open["npu-ecc-uncorrectable@1"]["labels"]["counter.ecc_uncorrected_lifetime"] == "3"
    machine.boot(uptime=900)
    assert "npu-ecc-uncorrectable@1" not in watch.look()


def test_a_link_is_down_only_if_it_has_been_up(machine, npus):
    npus.set_link(2, "DOWN", times_up=0)
    npus.change(2, health=1, codes={0x81078603: 1})
    watch = Watch(machine)
    assert watch.look(2) == {}
    verdict = watch.verify()
    assert verdict.ok is True and "may have no cable" in verdict.message
    npus.set_link(5, "DOWN", times_up=0)
    assert watch.look(2) == {"81078603@5": "NotHandleFault"}
    assert watch.open["81078603@5"]["labels"]["counter.roce_rx_err_pkt_num"] == "7"
    assert watch.verify().ok is False
    watch.restart(ignore=["npu5"])
    assert watch.look() == {}


def test_without_the_tool_the_driver_s_word_on_a_link_stands(machine, npus):
    (machine.root / DRIVER / "tools/hccn_tool").unlink()
    watch = Watch(machine)
    npus.change(2, health=1, codes={0x81078603: 1})
    assert watch.look(2) == {"81078603@2": "NotHandleFault"}
    npus.change(2, health=0, codes={})
    assert (watch.look(), watch.verify().ok) == ({}, True)


def test_the_vendor_s_sample_has_a_dark_lane(watch, npus, shared):
    sample = (shared / "data/mindcluster/npu_info_before.txt").read_text()
    for topic in ("optical", "link_stat", "stat"):
        npus.answer(0, topic, sample.partition(f"-i 0 -{topic} -g\n")[2].partition("\n\n")[0])
    npus.answer(1, "optical", "present : present\nTx Power0 : NA\nRxPower Low Thres : not supported")
    npus.set_link(3, "UP", times_up=4)
    assert watch.look() == {"npu-optics@0": "SubHealthFault", "npu-link-flapping@3": "SubHealthFault"}
    assert "lane 1 of NPU 0 receives 0.0054 mW" in watch.open["npu-optics@0"]["message"]
    assert watch.verify().ok is True


def test_a_hung_driver_holds_up_nothing_and_a_lost_chip_is_still_missed(watch, npus):
    watch.restart(nvml_timeout=0.5)
    npus.hangs = True
    npus.remove(4)
    assert watch.look(2) == {"npu-hung": "RestartNPU", "40F84E00@4": "RestartNPU"}


@pytest.mark.parametrize("status", [-8002, -8020])
def test_an_agent_that_may_not_ask_cannot_tell(watch, npus, status):
    npus.start = status
    npus.save()
    assert (watch.look(2), watch.verify().ok) == ({}, None)


def test_chips_that_a_virtual_machine_has_are_only_counted(watch, npus):
    for id in (0, 1):
        watch.machine.bind(npus.chips[id].address, "vfio-pci")
    npus.save(without=[0, 1])
    assert (watch.look(2), watch.verify().ok, len(watch.listed())) == ({}, True, 8)


def test_a_reset_gets_the_card_and_the_chip_and_any_npu_s_user_bars_it(machine):
    npus, watch = Npus(machine, two_dies()), Watch(machine)
    watch.look()
    address = npus.chips[5].address
    assert watch.checker.gpu("5") == {"index": "2", "chip": "1", "address": address, "uuid": ""}
    npus.save(without=[5])
    watch.look()
    assert watch.checker.gpu("5") is None
    machine.add_process(70, "python", "/dev/davinci_manager")
    machine.add_process(71, "python", "/dev/davinci4")
    machine.add_process(72, "device-plugin", "/dev/davinci_manager")
    daemons = AgentSettings().gpu_daemons
    assert users_of(Host(machine.root), address, daemons) == ["python (70)", "python (71)"]


def test_a_chip_that_leaves_the_bus_does_not_wait_for_the_next_look_at_the_driver(watch, npus, monkeypatch):
    npus.remove(3)
    later = time.monotonic() + 20
    monkeypatch.setattr("faultledger.node.checker.time", SimpleNamespace(monotonic=lambda: later))
    for _ in range(600):
        watch.note(watch.checker.poll())
        if watch.open:
            break
        time.sleep(0.05)
    assert list(watch.open) == ["40F84E00@3"]
