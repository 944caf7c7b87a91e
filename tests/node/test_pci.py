import shutil

import pytest

from tests.node.machines import GPUS, Watch


@pytest.fixture
def watch(machine):
    return Watch(machine.add_amd().add_ports())


def test_a_gpu_that_is_still_missing_after_a_reboot_stays_a_fault(watch):
    machine = watch.machine
    watch.look()
    machine.remove_pci(GPUS[2])
    assert watch.look() == {"gpu-missing@2": "RestartNPU"}
    machine.boot(uptime=30)
    watch.restart()
    verdict = watch.verify()
    assert verdict.ok is False
    assert verdict.message.startswith(f"gpu-missing on device 2: the GPU at {GPUS[2]} is not on the PCI bus; passed: ")
    assert [device["aliases"][0] for device in watch.node_entry["devices"]] == GPUS
    machine.add_pci(GPUS[2], 0x1002, 0x120000, driver="amdgpu")
    assert watch.verify().ok is True
    assert watch.open == {}


@pytest.mark.parametrize("files", [{"config": b"\xff" * 64}, {"current_link_width": 63}])
def test_a_gpu_that_is_listed_but_silent(watch, files):
    watch.machine.write(watch.machine.pci(GPUS[6]), files)
    assert watch.look(2) == {"gpu-missing@6": "RestartNPU"}
    assert watch.open["gpu-missing@6"]["repair"] == "reboot"


def test_a_gpu_lost_before_the_first_start(machine):
    machine.add_nvidia(GPUS[:3], switches=0)
    assert Watch(machine, skip=["nvidia"]).look() == {}
    assert Watch(machine, skip=["nvidia"], gpus=4).look() == {"gpu-missing": "FreeRestartNPU"}
    machine.write(f"proc/driver/nvidia/gpus/{GPUS[3]}", {"information": ""})
    assert Watch(machine, skip=["nvidia"]).look() == {"gpu-missing@3": "RestartNPU"}


def test_a_board_with_nvswitches_has_eight_gpus_unless_the_settings_say_otherwise(machine):
    watch = Watch(machine.add_nvidia(GPUS[:7]))
    assert watch.look() == {"gpu-missing": "FreeRestartNPU"}
    watch.restart(gpus=7)
    assert watch.look() == {}


def test_addresses_that_move_are_no_fault_and_hide_no_loss(machine):
    watch = Watch(machine.add_nvidia(GPUS[:3], switches=0), skip=["nvidia"])
    watch.look()
    for address in GPUS[:3]:
        machine.remove_pci(address)
    machine.add_nvidia(GPUS[4:6], switches=0)
    assert watch.look() == {"gpu-missing": "FreeRestartNPU"}
    machine.add_nvidia(GPUS[6:7], switches=0)
    assert watch.look() == {}
    assert [device["aliases"] for device in watch.node_entry["devices"]] == [[address] for address in GPUS[4:7]]


def test_with_no_pci_listing_it_cannot_tell(watch):
    watch.look()
    shutil.rmtree(watch.machine.root / "sys/bus")
    assert watch.look(2) == {}
    assert watch.verify().ok is None


@pytest.mark.parametrize("levels_up", [0, 2])
def test_a_narrow_link_of_a_gpu_or_of_the_switch_above_it(watch, levels_up):
    gpu = watch.machine.pci(GPUS[1])
    device = [gpu, *gpu.parents][levels_up]
    watch.machine.write(device, {"current_link_width": 8})
    assert watch.look(2) == {"gpu-pcie-width@1": "PreSeparateNPU"}
    assert watch.open["gpu-pcie-width@1"]["message"] == f"the PCIe link of {device.name} is x8, not x16"
    watch.machine.write(gpu, {"current_link_width": 0})
    assert watch.look() != {}
    for mended in (gpu, device):
        watch.machine.write(mended, {"current_link_width": 16})
    assert watch.look() == {}


def test_a_narrow_slot_a_sleeping_gpu_and_a_virtual_one_are_no_fault(watch):
    machine = watch.machine
    machine.write(machine.pci(GPUS[0]), {"current_link_width": 8})
    machine.write(machine.pci(GPUS[0]).parent, {"max_link_width": 8})
    machine.write(machine.pci(GPUS[1]), {"current_link_width": 1, "power/runtime_status": "suspended"})
    machine.write(machine.pci(GPUS[2]), {"current_link_width": 0, "max_link_width": 255})
    assert watch.look(2) == {}


def test_a_narrow_link_of_a_card(watch):
    card = watch.machine.pci("0000:e1:00.0")
    watch.machine.write(card, {"current_link_width": 4})
    assert watch.look(2) == {"nic-pcie-width": "PreSeparateNPU"}
    (card / "current_link_width").unlink()
    assert watch.look() != {}
    watch.restart(ignore=["E1:00.0"])
    assert watch.look() == {}


def add_gpus(machine, widths, *, bridges, speed="32.0 GT/s PCIe"):
    for address, width in zip(GPUS, widths, strict=False):
        gpu = machine.add_pci(address, 0x10DE, 0x030200, driver="nvidia", bridges=bridges)
        machine.write(gpu, {"current_link_width": width, "current_link_speed": speed})
    return Watch(machine, skip=["nvidia"])


@pytest.mark.parametrize("widths", [[8], [8] * 8, [8, 16], [8, 8, 16, 16]])
@pytest.mark.parametrize("place", ["on the root bus", "behind an emulated port"])
def test_a_clouds_gpus_may_be_wired_narrow(machine, widths, place):
    if place == "behind an emulated port":
        machine.make_virtual()
    watch = add_gpus(machine, widths, bridges=int(place != "on the root bus"))
    assert (watch.look(2), watch.verify().ok) == ({}, True)
    machine.write(machine.pci(GPUS[0]), {"current_link_width": 4})
    assert watch.look(2) == {"gpu-pcie-width@0": "PreSeparateNPU"}


def test_a_virtual_machines_gpu_that_is_narrower_than_its_peers(machine):
    assert add_gpus(machine, [16, 8, 16, 16], bridges=0).look(2) == {"gpu-pcie-width@1": "PreSeparateNPU"}


def test_a_lone_gpu_is_judged_only_while_it_works(machine):
    watch = add_gpus(machine, [8], bridges=1, speed="2.5 GT/s PCIe")
    verdict = watch.verify()
    assert (verdict.ok, watch.open, "may only save power" in verdict.message) == (True, {}, True)
    for speed in ("32.0 GT/s PCIe", "2.5 GT/s PCIe"):
        machine.write(machine.pci(GPUS[0]), {"current_link_speed": speed})
        assert watch.look(2) == {"gpu-pcie-width@0": "PreSeparateNPU"}


def test_a_gpu_that_narrows_its_link_to_save_power_beside_peers_that_work(machine):
    watch = add_gpus(machine, [16] * 4, bridges=1)
    watch.look()
    machine.write(machine.pci(GPUS[0]), {"current_link_width": 8, "current_link_speed": "2.5 GT/s PCIe"})
    assert watch.look(2) == {}


@pytest.mark.parametrize(
    ("speeds", "level"),
    [
        ([32, 32, 32, 16, 32, 32], "PreSeparateNPU"),
        ([32, 2.5, 32, 32, 32, 32], "PreSeparateNPU"),
        ([16] * 6, "SubHealthFault"),  # the firmware may be set so
        ([32] * 6, None),
    ],
)
def test_the_speed_of_a_cards_link(watch, speeds, level):
    for index, speed in enumerate(speeds):
        watch.machine.write(watch.machine.pci(f"0000:e{index}:00.0"), {"current_link_speed": f"{speed:.1f} GT/s PCIe"})
    assert watch.look(2) == ({"nic-pcie-speed": level} if level else {})


def test_a_card_in_a_slower_slot_is_no_fault(watch):
    for index in range(6):
        watch.machine.write(watch.machine.pci(f"0000:e{index}:00.0"), {"current_link_speed": "32.0 GT/s PCIe"})
    card = watch.machine.pci("0000:e3:00.0")
    watch.machine.write(card, {"current_link_speed": "16.0 GT/s PCIe", "../max_link_speed": "16.0 GT/s PCIe"})
    assert watch.look(2) == {}


def test_a_gpu_whose_slot_is_slower_than_it_may_narrow_its_link_too(machine):
    machine.make_virtual()
    watch = add_gpus(machine, [16] * 4, bridges=0, speed="8.0 GT/s PCIe")
    watch.look()
    machine.write(machine.pci(GPUS[0]), {"current_link_width": 8, "current_link_speed": "2.5 GT/s PCIe"})
    assert watch.look(2) == {}
    machine.write(machine.pci(GPUS[0]), {"current_link_speed": "8.0 GT/s PCIe"})
    assert watch.look(2) == {"gpu-pcie-width@0": "PreSeparateNPU"}


@pytest.mark.parametrize(("others", "faults", "ok"), [(7, {"amd-driver@7": "PreSeparateNPU"}, False), (0, {}, None)])
def test_an_amd_gpu_that_its_driver_never_started(machine, others, faults, ok):
    for address in GPUS[:others]:
        machine.add_pci(address, 0x1002, 0x120000, driver="amdgpu")
    machine.add_pci(GPUS[7], 0x1002, 0x120000)
    watch = Watch(machine)
    assert (watch.look(3), watch.verify().ok) == (faults, ok)
