import _ctypes
import os
import shutil
import sys

import pytest

from faultledger.node.checks.nvidia import find_libraries
from faultledger.node.machine.host import Host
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
        ({"recovery": 5}, "gpu-recovery-needed", "PreSeparateNPU", False),
        ({"uncorrected": {"error": 14}}, "gpu-inforom-corrupt", "PreSeparateNPU", False),
        (
            {"rows": {"error": 3}, "fields": {142: 0, 143: 9, 144: 0, 145: 1}},
            "gpu-remap-failed",
            "ManuallySeparateNPU",
            False,
        ),
        ({"fabric": {"state": 0}}, "gpu-fabric", "PreSeparateNPU", False),
        ({"fabric": {"state": 3, "healthMask": 0x21AA}}, "gpu-fabric", "PreSeparateNPU", False),
        ({"fabric": {"state": 3, "healthSummary": 2}}, "gpu-fabric", "PreSeparateNPU", False),
        ({"fabric": {"state": 3, "healthSummary": 3}}, "gpu-fabric", "SubHealthFault", False),
        ({"fabric": {"state": 3, "healthMask": 0x1A6}}, "gpu-fabric", "SubHealthFault", False),
        ({"fabric": {"state": 3, "healthMask": 0x91AA}}, "gpu-fabric", "SubHealthFault", False),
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
    verdict = watch.verify()
    assert verdict.ok is None
    assert verdict.message.startswith("nvidia could not tell: NVML cannot be used: LIBRARY_NOT_FOUND; passed: ")

    # Any library loads, and then lacks NVML's functions.
    watch.machine.write("proc/1/root/home/kubernetes/bin/nvidia/lib64", {"libnvidia-ml.so.1": ""})
    shutil.copy(_ctypes.__file__, watch.machine.root / "proc/1/root/home/kubernetes/bin/nvidia/lib64/libnvidia-ml.so.1")
    assert "NVML does not start: error 13" in watch.verify().message


@pytest.mark.parametrize("base", ["", "run/nvidia/driver"])
@pytest.mark.parametrize("folder", [f"usr/lib/{os.uname().machine}-linux-gnu", "usr/lib64"])
def test_a_container_finds_the_hosts_library_through_absolute_links(machine, base, folder):
    root = machine.root / "proc/1/root" / base
    machine.write(root, {"opt/nvidia/libnvidia-ml.so.570.1": "", "etc/alternatives/x": "", f"{folder}/x": ""})
    machine.write(".", {"usr/lib64/libnvidia-ml.so.1": "the image's own, of another version"})
    (root / folder / "libnvidia-ml.so.1").symlink_to("/etc/alternatives/nvml")
    (root / "etc/alternatives/nvml").symlink_to("../../../../opt/nvidia/libnvidia-ml.so.570.1")
    assert find_libraries(Host(machine.root), "570.1")[0] == str(root / "opt/nvidia/libnvidia-ml.so.570.1")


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


@pytest.mark.parametrize("driver", ["vfio-pci", "nvgrace_gpu_vfio_pci", "nouveau", "pci-stub"])
def test_a_gpu_that_another_driver_has_is_not_asked(watch, driver):
    watch.machine.bind(GPUS[7], driver)
    del watch.machine.nvml["gpus"][GPUS[7]]
    assert (watch.look(2), watch.verify().ok) == ({}, True)


@pytest.mark.parametrize(("driver", "faults"), [("nouveau", {"gpu-driver": "PreSeparateNPU"}), ("vfio-pci", {})])
def test_a_node_whose_gpus_all_have_another_driver(watch, driver, faults):
    for address in GPUS:
        watch.machine.bind(address, driver)
    assert watch.look(2) == faults


def test_drain_p2p_stops_no_job_and_orders_a_reset_only_if_it_outlasts_the_traffic(watch):
    watch.machine.add_process(77, "python", "/dev/nvidia0")
    watch.machine.gpu(3).update(recovery=3)
    assert watch.look(3) == {"gpu-recovery-needed@3": "PreSeparateNPU"}
    shutil.rmtree(watch.machine.root / "proc/77")
    assert watch.look(2) == {"gpu-recovery-needed@3": "PreSeparateNPU"}
    assert watch.look() == {"gpu-recovery-needed@3": "FreeRestartNPU"}
    watch.machine.gpu(3).update(recovery=0)
    assert watch.look() == {}


def blackwell(machine, count=8, name="NVIDIA B200", **readings):
    machine.add_nvidia(GPUS[:count], switches=0)
    for index in range(count):
        machine.gpu(index).update(name=name, **readings)
    return Watch(machine)


@pytest.mark.parametrize(("count", "name"), [(7, "NVIDIA B200"), (5, "NVIDIA B300 SXM6 AC"), (3, "NVIDIA GB200")])
def test_a_blackwell_board_that_is_not_full(machine, count, name):
    watch = blackwell(machine, count, name)
    assert (watch.look(), watch.verify().ok) == ({"gpu-missing": "FreeRestartNPU"}, False)


@pytest.mark.parametrize(("count", "name"), [(4, "NVIDIA B200"), (1, "NVIDIA B200"), (2, "NVIDIA GB200")])
def test_a_virtual_machines_share_of_a_blackwell_board(machine, count, name):
    assert blackwell(machine, count, name).look(2) == {}


def test_the_switches_management_ports_mark_a_board_and_are_no_network(machine):
    watch = blackwell(machine, 7)
    for index in range(2):
        machine.add_port(index, address=f"0000:05:00.{index}")
        machine.set_port(index, up=False)
    machine.write(machine.pci("0000:05:00.0"), {"vpd": b"\x82\0ConnectX7 mezz\x90VA\x20MN=MLNX:SMDL=SW_MNG\x78"})
    watch.restart(skip=["nvidia"])
    assert watch.look(2) == {"gpu-missing": "FreeRestartNPU"}


def test_a_blackwell_gpu_with_no_links_even_beside_one_with_mig(machine):
    watch = blackwell(machine)
    machine.gpu(5).update(links=[0] * 18)
    machine.gpu(0).update(mig={}, links=[0] * 18, fabric={"state": 2})
    assert watch.look(2) == {"gpu-nvlink-down@5": "FreeRestartNPU"}


@pytest.mark.parametrize("state", [1, 2])
def test_a_blackwell_fabric_that_never_started(machine, state):
    watch = blackwell(machine, 4, fabric={"state": state}, links=[0] * 18)
    assert watch.look(2) == {f"gpu-fabric@{index}": "PreSeparateNPU" for index in range(4)}


def test_a_tray_whose_fabric_state_falls_to_nothing(machine):
    watch = blackwell(machine, 2, "NVIDIA GB200")
    machine.nvml["fabric_version"] = 2
    assert watch.look() == {}
    for index in range(2):
        machine.gpu(index).update(fabric={"state": 0})
    assert watch.look(2).keys() == {"gpu-fabric@0", "gpu-fabric@1"}


def test_gpus_that_wait_for_their_partition_of_shared_switches(watch):
    watch.machine.write("usr/share/nvidia/nvswitch", {"fabricmanager.cfg": "# FABRIC_MODE=0\nFABRIC_MODE=1"})
    for index in range(4):
        watch.machine.gpu(index).update(fabric={"state": 2}, links=[0] * 18)
    verdict = watch.verify()
    assert (verdict.ok, watch.open, "partition is not active" in verdict.message) == (True, {}, True)


def test_links_that_sleep_are_not_down(watch):
    watch.machine.gpu(0).update(links=[1] * 9 + [0] * 9, fields={165: [1] * 9 + [2] * 9})
    watch.machine.gpu(1).update(links=[1] * 9 + [0] * 9, fields={165: [1] * 9 + [2] * 8 + [0]})
    assert watch.look(2) == {"gpu-nvlink-down@1": "FreeRestartNPU"}


def test_a_fabric_manager_that_dies_while_the_gpus_state_stays_good(watch):
    watch.machine.add_process(900, "nv-fabricmanage")
    assert watch.look() == {}
    shutil.rmtree(watch.machine.root / "proc/900")
    assert watch.look(2) == {"gpu-fabric": "PreSeparateNPU"}
    watch.machine.add_process(901, "nv-fabricmanage")
    assert watch.look() == {}


@pytest.mark.parametrize(("links", "sees_processes", "ok"), [(0, False, False), (1, True, False), (1, False, True)])
def test_an_a100_board_with_no_fabric_manager(watch, links, sees_processes, ok):
    for index in range(8):
        watch.machine.gpu(index).update(name="NVIDIA A100-SXM4-80GB", fabric={"state": 0}, links=[links] * 12)
    if sees_processes:
        watch.machine.add_process(2, "kthreadd")
    verdict = watch.verify()
    assert (verdict.ok, "fabric manager" in verdict.message) == (ok, True)
    assert watch.open.keys() == (set() if ok else {"gpu-fabric"})


def test_remapped_rows_that_mig_hides_are_named_as_not_tested(watch):
    watch.machine.gpu(0).update(mig={"0": "MIG-a"}, rows={"error": 3})
    verdict = watch.verify()
    assert (verdict.ok, "part of nvidia (NVML does not show remapped rows" in verdict.message) == (True, True)


def test_a_fault_carries_its_gpus_error_counters_even_once_it_is_lost(watch):
    watch.machine.gpu(2).update(uncorrected=3, fields={6: 41, 94: 7, 163: [2] * 18})
    watch.look()
    counts = {"ecc_corrected": 12, "ecc_uncorrected": 3, "ecc_uncorrected_lifetime": 41, "pcie_replays": 7}
    counts |= {"remapped_rows_corrected": 2, "remapped_rows_uncorrected": 9, "nvlink_crc_errors": 36}
    labels = {f"counter.{name}": str(count) for name, count in counts.items()}
    assert watch.open["gpu-ecc-uncorrectable@2"]["labels"] == labels
    watch.machine.remove_pci(GPUS[2])
    watch.look()
    assert watch.open["gpu-missing@2"]["labels"] == labels
    xid = {"code": "xid-79", "device": GPUS[2].removesuffix(".0"), "labels": {"pid": "7"}}
    assert watch.checker.with_counters(xid)["labels"] == labels | {"pid": "7"}


@pytest.mark.parametrize("lack", [{"several_fields": UNKNOWN}, {"without": ["nvmlDeviceGetFieldValues"]}])
def test_a_driver_that_gives_no_fields_still_passes(watch, lack):
    watch.machine.nvml.update(lack)
    watch.machine.gpu(0).update(mig={"0": "MIG-a"}, rows={"error": 3})
    watch.machine.nvml["gpus"][GPUS[1]] = {"uuid": "GPU-1", "name": "NVIDIA A10G"}
    assert (watch.verify().ok, watch.open) == (True, {})


@pytest.mark.parametrize("name", ["NVIDIA H100 80GB HBM3", "NVIDIA H200", "NVIDIA A100-SXM4-80GB"])
def test_a_gpu_with_no_links_on_a_board_of_four_with_no_switch(machine, name):
    watch = blackwell(machine, 4, name, fabric={"state": 0}, links=[1] * 12 + [0] * 6)
    machine.gpu(2).update(links=[0] * 18)
    assert watch.look(2) == {"gpu-nvlink-down@2": "FreeRestartNPU"}


def test_a_virtual_machines_half_of_a_v100_mesh(machine):
    machine.make_virtual()
    watch = blackwell(machine, 4, "Tesla V100-SXM2-16GB", fabric={"state": 0})
    for index, up in enumerate((4, 4, 5, 5)):
        machine.gpu(index).update(links=[1] * up + [0] * (6 - up))
    assert (watch.verify().ok, watch.open) == (True, {})
    machine.gpu(3).update(links=[1] * 4 + [0] * 2)
    assert watch.look(2) == {"gpu-nvlink-down@3": "FreeRestartNPU"}


def test_a_tray_none_of_whose_gpus_has_a_link(machine):
    watch = blackwell(machine, 4, "NVIDIA GB200", links=[0] * 18)
    assert watch.look(2) == {f"gpu-nvlink-down@{index}": "FreeRestartNPU" for index in range(4)}


def test_links_that_are_turned_off_on_purpose(machine):
    watch = blackwell(machine, 1)
    watch.look()
    machine.write("proc/driver/nvidia", {"params": "NvLinkDisable: 1"})
    machine.gpu(0).update(links=[0] * 18, fabric={"state": 1})
    assert (watch.verify().ok, watch.open) == (True, {})


def test_a_tray_that_never_showed_a_fabric_is_named_as_not_tested(machine):
    verdict = blackwell(machine, 4, "NVIDIA GB200", fabric={"state": 0}).verify()
    assert (verdict.ok, "part of nvidia (NVML shows no NVLink fabric" in verdict.message) == (True, True)


def test_a_blackwell_board_is_known_with_no_word_of_its_fabric(machine):
    watch = blackwell(machine, 7, fabric={"error": 3})
    machine.gpu(2).update(links=[0] * 18)
    assert {name.partition("@")[0] for name in watch.look(2)} == {"gpu-missing", "gpu-nvlink-down"}


@pytest.mark.parametrize(
    ("name", "fabric"), [("NVIDIA H200 NVL", {"state": 1}), ("NVIDIA H100 PCIe", {"state": 3, "status": 3})]
)
def test_six_bridged_cards_are_no_board(machine, name, fabric):
    watch = blackwell(machine, 6, name, fabric=fabric)
    assert (watch.verify().ok, watch.open) == (True, {})


@pytest.mark.parametrize("is_virtual", [False, True])
def test_four_h100s_wait_for_a_fabric_only_where_switches_may_be_hidden(machine, is_virtual):
    if is_virtual:
        machine.make_virtual()
    assert blackwell(machine, 4, "NVIDIA H100 80GB HBM3", fabric={"state": 1}).verify().ok is not is_virtual
