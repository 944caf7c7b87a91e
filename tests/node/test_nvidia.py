import sys

import pytest

from tests.node.machines import GPUS, STAND_IN, Watch

LOST, RESET_REQUIRED, UNKNOWN = {"error": 15}, {"error": 16}, {"error": 999}


@pytest.fixture
def watch(machine):
    return Watch(machine.add_nvidia())


@pytest.mark.parametrize(
    ("change", "code", "level", "reboot"),
    [
        ({"handle": LOST}, "gpu-lost", "RestartNPU", True),
        ({"handle": UNKNOWN}, "gpu-lost", "RestartNPU", True),
        ({"events": LOST}, "gpu-lost", "RestartNPU", True),
        ({"uncorrected": 1}, "gpu-ecc-uncorrectable", "FreeRestartNPU", False),
        ({"corrected": 30_000_000}, "gpu-ecc-corrected", "SubHealthFault", False),
        ({"rows": [0, 1, 1, 0]}, "gpu-remap-pending", "FreeRestartNPU", False),
        ({"rows": {"error": 3}, "pages_pending": 1}, "gpu-remap-pending", "FreeRestartNPU", False),
        ({"rows": [0, 9, 1, 1]}, "gpu-remap-failed", "ManuallySeparateNPU", False),
        ({"sram": {"bThresholdExceeded": 1}}, "gpu-sram-worn", "ManuallySeparateNPU", False),
        ({"recovery": 1}, "gpu-recovery-needed", "RestartNPU", False),
        ({"recovery": 2}, "gpu-recovery-needed", "RestartNPU", True),
        ({"recovery": 4}, "gpu-recovery-needed", "FreeRestartNPU", False),
        ({"recovery": 99}, "gpu-recovery-needed", "PreSeparateNPU", False),
        ({"uncorrected": RESET_REQUIRED}, "gpu-recovery-needed", "RestartNPU", False),
        ({"events": 0x48}, "gpu-slowdown", "SubHealthFault", False),
        ({"events": 0x20}, "gpu-slowdown", "SubHealthFault", False),
        ({"links": [1] * 17 + [0]}, "gpu-nvlink-down", "FreeRestartNPU", True),
        ({"links": [0] * 18}, "gpu-nvlink-down", "FreeRestartNPU", True),
        ({"fabric": {"state": 2}}, "gpu-fabric", "PreSeparateNPU", False),
        ({"fabric": {"state": 3, "status": 999}}, "gpu-fabric", "PreSeparateNPU", False),
        ({"fabric": {"state": 3, "healthMask": 0x9A}}, "gpu-fabric", "PreSeparateNPU", False),
        ({"fabric": {"state": 3, "healthMask": 0x4AA}}, "gpu-fabric", "PreSeparateNPU", False),
        ({"fabric": {"state": 3, "healthMask": 0xA9}}, "gpu-fabric", "SubHealthFault", False),
        ({"fabric": {"error": 3}, "old_fabric": {"state": 1}}, "gpu-fabric", "PreSeparateNPU", False),
    ],
)
def test_a_fault_opens_on_its_gpu_and_closes_when_it_is_sound(watch, change, code, level, reboot):
    healthy = dict(watch.machine.gpu(3))
    watch.machine.gpu(3).update(change)
    assert watch.look(3) == {f"{code}@3": level}
    assert (watch.open[f"{code}@3"].get("repair") == "reboot") == reboot
    watch.machine.nvml["gpus"][GPUS[3]] = healthy
    assert watch.look() == {}


def test_what_is_normal_is_no_fault(watch):
    machine = watch.machine
    assert watch.look() == {}
    machine.gpu(0).update(events=0x21)
    machine.gpu(1).update(fabric={"state": 3, "healthMask": 0x80})
    machine.gpu(2).update(mig={}, links=[0] * 18)
    machine.nvml["gpus"][GPUS[4]] = {"uuid": "GPU-4"}  # supports nothing else
    machine.gpu(4).update(links=[1] * 18)
    assert watch.look(3) == {}
    assert watch.verify().ok is True


def test_cards_with_no_bridge_and_no_fabric_on_an_old_driver(machine):
    watch = Watch(machine.add_nvidia(GPUS[:4], switches=0))
    machine.nvml["without"] = ["nvmlDeviceGetGpuFabricInfoV", "nvmlDeviceGetCurrentClocksEventReasons"]
    for index in range(4):
        machine.gpu(index).update(links=[int(index < 2)] * 12, old_fabric={"state": 1}, recovery={"error": 2})
    assert watch.look(2) == {}
    machine.gpu(0).update(links=[0] * 12, events=0x80)
    assert watch.look(3) == {"gpu-nvlink-down@0": "FreeRestartNPU", "gpu-slowdown@0": "SubHealthFault"}


def test_a_brief_slowdown_is_no_fault(watch):
    for events in (0x8, 0x8, 0, 0x8, 0x8):
        watch.machine.gpu(0).update(events=events)
        assert watch.look() == {}


def test_a_reading_that_fails_closes_nothing(watch):
    watch.machine.gpu(1).update(uncorrected=2)
    assert "gpu-ecc-uncorrectable@1" in watch.look()
    watch.machine.gpu(1).update(uncorrected=UNKNOWN)
    assert watch.look(2) == {"gpu-ecc-uncorrectable@1": "FreeRestartNPU"}
    assert watch.verify().ok is None


def test_a_gpu_that_the_driver_could_not_start_is_lost(watch):
    del watch.machine.nvml["gpus"][GPUS[5]]
    assert watch.look(2) == {"gpu-lost@5": "RestartNPU"}


@pytest.mark.parametrize("change", [{"init": {"error": 9}}, {"init": {"error": 18}}, {"gpus": {}}])
def test_a_driver_that_does_not_work_cordons_the_node_and_orders_no_reboot(watch, change):
    watch.machine.nvml.update(change)
    assert watch.look(2) == {"gpu-driver": "PreSeparateNPU"}


def test_a_driver_has_time_to_load_after_a_boot(watch):
    watch.machine.boot(uptime=40)
    watch.machine.nvml.update(init={"error": 9})
    assert watch.look(2) == {}
    assert "just booted" in watch.checker.doubts()["nvidia"]


def test_without_the_library_it_cannot_tell(watch, monkeypatch):
    monkeypatch.setattr(sys, "path", [place for place in sys.path if place != str(STAND_IN)])
    watch.machine.write("lib", {"libnvidia-ml.so.1": "not a library"})  # hides a real one
    monkeypatch.setenv("LD_LIBRARY_PATH", str(watch.machine.root / "lib"))
    assert watch.look(2) == {}
    assert watch.verify() == (None, "nvidia could not tell: NVML cannot be used: LIBRARY_NOT_FOUND")


def test_a_call_that_hangs_is_a_fault_and_the_other_readings_count(watch):
    watch.restart(nvml_timeout=2)
    watch.machine.gpu(0).update(uncorrected=1)
    watch.machine.gpu(2).update(rows="hang")
    assert watch.look() == {"gpu-ecc-uncorrectable@0": "FreeRestartNPU"}
    assert watch.look()["gpu-hung"] == "RestartNPU"
    assert GPUS[2] in watch.open["gpu-hung"]["message"]
    watch.machine.gpu(2).update(rows=[0, 0, 0, 0])
    watch.restart()
    assert "gpu-hung" not in watch.look()


def test_the_node_entry_and_its_names_outlast_a_lost_gpu(watch):
    watch.machine.gpu(1).update(mig={"0": "MIG-a", "2": "MIG-b"})
    watch.look()
    entry = watch.node_entry
    assert (entry["checks"], entry["driver"], len(entry["devices"])) == (True, "570.124.06", 10)
    assert entry["devices"][1:4] == [
        {"id": "1", "aliases": [GPUS[1], watch.machine.gpu(1)["uuid"]], "serial": "1650042"},
        {"id": "1:0", "aliases": ["MIG-a"], "parent": "1"},
        {"id": "1:2", "aliases": ["MIG-b"], "parent": "1"},
    ]
    watch.machine.remove_pci(GPUS[1])
    watch.restart()
    assert watch.look() == {"gpu-missing@1": "RestartNPU"}
    assert watch.node_entry["devices"] == entry["devices"]


def test_a_new_board_gives_a_new_node_entry(watch):
    watch.look(2)
    watch.machine.gpu(0).update(uuid="GPU-new", serial="7")
    watch.look(2)
    assert [entry["type"] for entry in watch.entries] == ["node", "node"]
    assert watch.node_entry["devices"][0] == {"id": "0", "aliases": [GPUS[0], "GPU-new"], "serial": "7"}


def test_a_gpu_given_to_a_virtual_machine_is_not_asked(watch):
    machine = watch.machine
    (machine.pci(GPUS[7]) / "driver").unlink()
    machine.link(machine.pci(GPUS[7]) / "driver", "sys/bus/pci/drivers/vfio-pci")
    del machine.nvml["gpus"][GPUS[7]]
    assert watch.look(2) == {}
