"""The agent against what the service's inventory lists."""

import shutil

import pytest

from faultledger.model.view_types import DeviceView
from tests.node.agents import ends_with, logged, story
from tests.node.machines import GPUS, Watch, counted
from tests.support import eventually


@pytest.fixture
def watch(machine):
    watch = Watch(machine.add_nvidia())
    watch.look()
    watch.checker.expect(watch.listed())
    return watch


def boot_diskless(watch, devices):
    watch.file.unlink()
    watch.machine.boot(uptime=900)
    watch.entries.clear()
    watch.restart()
    watch.checker.expect(devices)


def ids(watch):
    return {device["aliases"][0]: device["id"] for device in watch.node_entry["devices"]}


def test_a_diskless_node_misses_the_gpu_that_the_inventory_lists(watch):
    watch.machine.gpu(1).update(mig={"0": "MIG-a"})
    watch.look()
    listed = watch.listed()
    watch.machine.remove_pci(GPUS[2])
    watch.machine.gpu(5).update(uncorrected=1)
    boot_diskless(watch, listed)
    assert watch.look() == {"gpu-missing@2": "FreeRestartNPU", "gpu-ecc-uncorrectable@5": "FreeRestartNPU"}
    assert watch.verify().ok is False
    assert not any("devices" in entry for entry in watch.entries)
    assert watch.checker.gpu("5") == {"index": "4", "address": GPUS[5], "uuid": watch.machine.gpu(5)["uuid"]}
    assert watch.checker.gpu("2") is None

    watch.machine.add_nvidia(GPUS[2:3], switches=0)
    assert watch.look().keys() == {"gpu-ecc-uncorrectable@5"}
    assert watch.listed() == listed


@pytest.mark.parametrize("hears_first", [True, False])
def test_against_a_bare_count_no_gpu_is_given_an_id(machine, hears_first):
    watch = Watch(machine.add_amd())
    machine.remove_pci(GPUS[2])
    if not hears_first:
        assert watch.look() == {}
    watch.checker.expect(counted(8))
    machine.write(machine.pci(GPUS[5]) / "ras", {"umc_err_count": "ue: 2\nce: 2"})
    assert watch.look().keys() == {"gpu-missing", f"amd-ras-uncorrectable@{GPUS[5]}"}
    assert watch.open["gpu-missing"]["message"] == "7 of 8 GPUs are on the PCI bus"
    assert (watch.checker.gpu("5"), "devices" in watch.node_entry) == (None, False)

    machine.add_pci(GPUS[2], 0x1002, 0x120000, driver="amdgpu")
    assert watch.look().keys() == {"amd-ras-uncorrectable@5"}
    assert ids(watch) == {address: str(place) for place, address in enumerate(GPUS)}


def test_gpus_whose_addresses_shift_with_a_loss_keep_their_ids(watch):
    listed, gpus = watch.listed(), watch.machine.nvml["gpus"]
    watch.machine.remove_pci(GPUS[7])
    gpus[GPUS[5]], gpus[GPUS[6]] = gpus[GPUS[6]], gpus.pop(GPUS[7])
    boot_diskless(watch, listed)
    watch.look()
    gpus[GPUS[6]]["uncorrected"] = 1
    assert watch.look().keys() == {"gpu-missing", "gpu-ecc-uncorrectable@7"}
    assert (watch.checker.gpu("5"), watch.checker.gpu("6")["address"]) == (None, GPUS[5])


@pytest.mark.parametrize("driver_lists_it", [True, False])
def test_the_agent_follows_an_operator_who_retires_a_gpu(watch, driver_lists_it):
    kept = [device for device in watch.listed() if device.id != "2"]
    watch.machine.remove_pci(GPUS[2])
    if driver_lists_it:
        watch.machine.write(f"proc/driver/nvidia/gpus/{GPUS[2]}", {"information": ""})
    assert watch.look() == {"gpu-missing@2": "RestartNPU"}
    watch.restart()
    watch.checker.expect(kept)
    assert (watch.look(), watch.listed()) == ({}, kept)
    if not driver_lists_it:
        boot_diskless(watch, kept)
        assert (watch.verify().ok, watch.open, watch.listed()) == (True, {}, kept)

    watch.machine.remove_pci(GPUS[4])
    assert watch.look() == {"gpu-missing@4": "RestartNPU"}


def test_a_board_that_was_never_full_is_listed_in_full_until_an_operator_says_less(machine):
    watch = Watch(machine.add_nvidia(GPUS[:7]))
    watch.checker.expect([])
    assert watch.look() == {"gpu-missing": "FreeRestartNPU"}
    assert (watch.node_entry["device_count"], "devices" in watch.node_entry) == (8, False)
    watch.checker.expect(counted(8))
    assert watch.look() != {}
    watch.checker.expect(counted(7))
    assert (watch.look(), len(watch.listed())) == ({}, 7)


def test_a_lower_count_that_no_operator_gave_hides_no_loss(machine):
    watch = Watch(machine.add_amd())
    watch.look()
    machine.remove_pci(GPUS[2])
    watch.checker.expect(counted(7))
    assert watch.look() == {"gpu-missing@2": "RestartNPU"}


def test_the_settings_do_not_lower_the_inventory(machine):
    watch = Watch(machine.add_nvidia(GPUS[:7]), gpus=7)
    watch.checker.expect(counted(8))
    assert watch.look() == {"gpu-missing": "FreeRestartNPU"}


def test_an_operators_ids_are_kept(machine):
    watch = Watch(machine.add_nvidia(GPUS[:2], switches=0))
    names = {"left": "00000000:2A:00.0", "right": "18:00"}
    watch.checker.expect([DeviceView(id=id, aliases=[name], parent=None, serial=None) for id, name in names.items()])
    assert (watch.look(), ids(watch)) == ({}, {GPUS[0]: "right", GPUS[1]: "left"})


@pytest.mark.parametrize(("vendor", "kind"), [(0x1DA3, 0x120000), (0x8086, 0x038000), (0x1D0F, 0x088000)])
def test_another_vendors_accelerators_are_not_counted(machine, vendor, kind):
    for address in GPUS[:4]:
        machine.add_pci(address, vendor, kind)
    watch = Watch(machine)
    watch.checker.expect(counted(8))
    assert (watch.verify().ok, watch.open) == (True, {})
    assert watch.node_entry.keys().isdisjoint({"devices", "device_count"})


def test_a_node_with_no_accelerator_left(machine):
    watch = Watch(machine)
    watch.checker.expect(counted(1))
    assert watch.look() == {"gpu-missing": "FreeRestartNPU"}


def test_a_count_of_mig_instances_is_not_one_of_gpus(watch):
    watch.machine.gpu(0).update(mig={str(index): f"MIG-{index}" for index in range(7)})
    watch.look()
    watch.checker.expect(counted(14))
    assert watch.look() == {}


@pytest.mark.parametrize(("count", "mode", "is_fault"), [(16, "DPX", False), (80, "SPX", False), (16, "SPX", True)])
def test_a_count_of_partitions_or_of_shares_is_not_one_of_gpus(machine, count, mode, is_fault):
    watch = Watch(machine.add_amd())
    for address in GPUS:
        machine.write(machine.pci(address), {"current_compute_partition": mode})
    watch.checker.expect(counted(count))
    assert watch.look() == ({"gpu-missing": "FreeRestartNPU"} if is_fault else {})


@pytest.mark.slow
def test_a_real_diskless_agent_fails_its_node_until_an_operator_lowers_the_count(cluster, make_agent):
    def inventory():
        return {device["id"]: device["aliases"][0] for device in cluster.get("/nodes/n1/orders")["devices"]}

    node = make_agent(cluster, may=()).start()
    whole = eventually(inventory)
    node.kill()
    shutil.rmtree(node.root / "var/lib/faultledger-agent")
    shutil.rmtree(node.root / f"proc/driver/nvidia/gpus/{GPUS[2]}")
    node.machine.remove_pci(GPUS[2])
    node.boot()
    eventually(
        lambda: ("gpu-missing", "2") in [(each["code"], each.get("device")) for each in logged(cluster, "report")]
    )
    assert inventory() == whole
    eventually(lambda: "cordon" in story(cluster))
    assert not any(check["ok"] for check in logged(cluster, "check"))

    del whole["2"]
    cluster.post({"type": "node", "node": "n1", "devices": list(whole)})
    ends_with(cluster, "release")
    assert inventory() == whole
