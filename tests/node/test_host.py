"""Memory, filesystems, AMD's counters and the BMC."""

import shutil

import pytest

from tests.node.machines import GPUS, MOUNTS, Watch

EDAC = "sys/devices/system/edac/mc/mc0"
FANS = """\
Fan1A            | 30h | ok  |  7.1 | 7200 RPM
Fan2A            | 31h | ok  |  7.1 | 6900 RPM
Fan3A            | 32h | ns  |  7.1 | No Reading
Fan9             | 33h | ok  | 10.1 | 4100 RPM
PSU2_FAN         | 34h | ok  | 29.9 | 4000 RPM
Fan1 Fault       | 35h | ok  |  7.1 | State Deasserted
Fan1 Present     | 36h | ok  |  7.1 | State Asserted
Fan Redundancy   | 78h | ok  |  7.1 | Fully Redundant"""
POWER = """\
Status           | 85h | ok  | 10.1 | Presence detected
Status           | 86h | ok  | 10.2 | Presence detected
Status           | 87h | ok  | 10.3 |
PS1 Health       | 88h | ok  | 10.1 | Predictive Failure Deasserted
PS Redundancy    | 77h | ok  |  7.1 | Fully Redundant"""


def test_an_uncorrectable_error_lasts_until_the_reboot(machine):
    watch = Watch(machine)
    machine.write(EDAC, {"ue_count": 1})
    assert watch.look() == {"host-memory-uncorrectable": "FreeRestartNPU"}
    machine.write(EDAC, {"ue_count": ""})
    assert watch.look() != {}
    machine.write(EDAC, {"ue_count": 0})
    assert watch.look() == {}


def test_corrected_errors_are_judged_by_their_rise_in_a_day(machine):
    watch = Watch(machine)
    machine.boot(uptime=500 * 86400)
    for count in (50_000, 50_600):
        machine.write(EDAC, {"ce_count": count})
        assert watch.look() == {}
    machine.write(EDAC, {"ce_count": 400})  # the counter was reset
    assert watch.look() == {"host-memory-corrected": "SubHealthFault"}
    assert watch.look(after=86400) == {}


def test_a_storm_of_corrected_errors_shows_at_the_first_look(machine):
    machine.write(EDAC, {"ce_count": 50_000})
    assert Watch(machine).look() == {"host-memory-corrected": "SubHealthFault"}


def test_one_module_of_32_that_is_gone_after_a_boot(machine):
    watch = Watch(machine)
    watch.look()
    machine.write("proc", {"meminfo": "MemTotal: 2112412096 kB"})  # another kernel
    assert watch.look() == {}
    machine.write("proc", {"meminfo": f"MemTotal: {2113412096 - 64 * 2**20} kB"})
    assert watch.look() == {"host-memory-missing": "PreSeparateNPU"}
    watch.restart(memory_gib=1984)
    assert watch.look() == {}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("p2 rw,errors=remount-ro", "p2 ro", "/ (/dev/nvme0n1p2) is read-only"),
        ("p2 rw,errors=remount-ro", "p2 rw,emergency_ro", "/ (/dev/nvme0n1p2) is read-only"),
        ("md0 rw", "md0 ro", "/local disk (/dev/md0) is read-only"),
        ("/opt/image", "/scratch", "/scratch (/dev/sda1) is read-only"),
    ],
)
def test_a_filesystem_that_should_be_writable(machine, old, new, message):
    watch = Watch(machine)
    machine.write("proc", {"1/mountinfo": MOUNTS.replace(old, new)})
    assert watch.look(2) == {"filesystem-read-only": "PreSeparateNPU"}
    assert watch.open["filesystem-read-only"]["message"] == message
    machine.write("proc", {"1/mountinfo": ""})
    assert watch.look() != {}
    machine.write("proc", {"1/mountinfo": MOUNTS})
    assert watch.look() == {}


def test_a_copy_of_proc_with_only_the_older_list(machine):
    shutil.rmtree(machine.root / "proc/1")
    watch = Watch(machine)
    mounts = "/dev/sda2 / xfs rw 0 0\n/dev/sda2 /var xfs ro 0 0\n/dev/sdb /data ext4 ro,relatime 0 0"
    machine.write("proc", {"mounts": mounts})
    assert watch.look(2) == {}
    machine.write("proc", {"mounts": mounts.replace(" rw ", " ro ")})
    assert watch.look(2) == {"filesystem-read-only": "PreSeparateNPU"}


@pytest.mark.parametrize(
    ("files", "code", "level"),
    [
        ({"umc_err_count": "ue: 2\nce: 2"}, "amd-ras-uncorrectable", "FreeRestartNPU"),
        ({"aca_mmhub": "ue: 5\nce: 0\nde: 0"}, "amd-ras-uncorrectable", "FreeRestartNPU"),
        ({"umc_err_count": "ue: 0\nce: 2\nde: 3"}, "amd-ras-deferred", "SubHealthFault"),
        ({"gfx_err_count": "ue: 0\nce: 20000"}, "amd-ras-corrected", "SubHealthFault"),
        ({"gpu_vram_bad_pages": "0x00000002 : 0x00001000 : P"}, "amd-page-pending", "FreeRestartNPU"),
        ({"gpu_vram_bad_pages": "0x00000002 : 0x00001000 : F"}, "amd-page-failed", "ManuallySeparateNPU"),
    ],
)
def test_amd(machine, files, code, level):
    watch = Watch(machine.add_amd())
    assert watch.look() == {}
    machine.write(machine.pci(GPUS[4]) / "ras", files)
    assert watch.look(2) == {f"{code}@4": level}


def test_amd_counts_that_cannot_be_read_during_a_reset_close_nothing(machine):
    watch = Watch(machine.add_amd())
    for text, faults in (("ue: 1\nce: 0", 1), ("Query currently inaccessible", 1), ("ue: 0\nce: 0", 0)):
        machine.write(machine.pci(GPUS[0]) / "ras", {"umc_err_count": text})
        assert len(watch.look()) == faults
    assert watch.node_entry["driver"] == "6.10.5"
    assert watch.node_entry["devices"][0] == {"id": "0", "aliases": [GPUS[0], f"GPU-{1:016x}"], "serial": "692400"}


def test_an_amd_gpu_that_its_driver_gave_up(machine):
    watch = Watch(machine.add_amd())
    watch.look()
    shutil.rmtree(machine.pci(GPUS[0]) / "ras")
    (machine.pci(GPUS[0]) / "driver").unlink()
    assert watch.look(3) == {"amd-driver@0": "PreSeparateNPU"}


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("ok  |  7.1 | 6900 RPM", "lcr |  7.1 | 120 RPM", {"fan-failed": "PreSeparateNPU"}),
        ("ok  |  7.1 | 6900 RPM", "ns  |  7.1 | No Reading", {"fan-failed": "PreSeparateNPU"}),
        ("6900 RPM", "0 RPM", {}),
        ("6900 RPM", "0 percent, Transition to Off Line", {"fan-failed": "PreSeparateNPU"}),
        ("6900 RPM", "Transition to Degraded", {"fan-failed": "PreSeparateNPU"}),
        ("7.1 | State Deasserted", "7.1 | State Asserted", {"fan-failed": "PreSeparateNPU"}),
        ("ok  | 10.1 | 4100 RPM", "ns  | 10.1 | No Reading", {"power-supply-failed"}),
        ("ok  | 29.9 | 4000 RPM", "lcr | 29.9 | 0 RPM", {"power-supply-failed"}),
        ("78h | ok  |  7.1 | Fully Redundant", "78h | ok | 7.1 | Redundancy Lost", {"fan-redundancy-lost"}),
        ("10.2 | Presence detected", "10.2 | Presence detected, Failure detected", {"power-supply-failed"}),
        ("10.2 | Presence detected", "10.2 | Presence detected, Power Supply AC lost", {"power-supply-failed"}),
        ("10.2 | Presence detected", "10.2 |", {"power-supply-failed"}),
        ("77h | ok  |  7.1 | Fully Redundant", "77h | ok | 7.1 | Redundancy Degraded", {"power-redundancy-lost"}),
    ],
)
def test_fans_and_power_supplies(machine, old, new, fault):
    watch = Watch(machine)
    machine.set_sensors(fans=FANS, power=POWER)
    assert watch.look(2) == {}
    machine.set_sensors(fans=FANS.replace(old, new), power=POWER.replace(old, new))
    assert watch.look(2) == (fault if isinstance(fault, dict) else dict.fromkeys(fault, "SubHealthFault"))
    machine.set_sensors(fans=FANS, power=POWER)
    assert watch.look() == {}


def test_a_bmc_that_does_not_answer_closes_nothing_and_fails_no_verify(machine):
    watch = Watch(machine)
    machine.set_sensors(fans=FANS, power=POWER.replace("Fully Redundant", "Redundancy Lost"))
    watch.look(2)
    machine.set_sensors(fans=FANS.replace("| ok ", "| ns "), power=POWER.replace("| ok ", "| ns "))
    assert watch.look(2) == {"power-redundancy-lost": "SubHealthFault"}
    machine.add_program("ipmitool", "echo Could not open device >&2; exit 1")
    verdict = watch.verify()
    assert (verdict.ok, len(watch.open)) == (True, 1)
    assert "not tested: ipmi (ipmitool failed: Could not open device" in verdict.message


def test_an_mi300_has_its_counts_under_other_names_or_cannot_tell(machine):
    watch = Watch(machine.add_amd())
    ras = machine.pci(GPUS[1]) / "ras"
    for path in ras.glob("*_err_count"):
        path.unlink()
    assert (watch.verify().ok, watch.open) == (None, {})
    machine.write(ras, {"aca_umc": "ue: 5\nce: 7\nde: 0"})
    assert watch.verify().ok is False
    assert watch.open["amd-ras-uncorrectable@1"]["labels"].items() >= {("counter.umc.ue", "5"), ("counter.umc.ce", "7")}


def test_grace_is_judged_by_the_memory_beside_its_cpus(machine):
    def lay_out(host_gib, gpu_gib):
        for node, gib in enumerate([host_gib // 2] * 2 + [gpu_gib] * 4):
            files = {"meminfo": f"Node {node} MemTotal: {gib << 20} kB", "cpulist": "0-71" * (node < 2)}
            machine.write(f"sys/devices/system/node/node{node}", files)
        machine.write("proc", {"meminfo": f"MemTotal: {host_gib + 4 * gpu_gib << 20} kB"})

    watch = Watch(machine)
    for gpu_gib in (184, 0):
        lay_out(956, gpu_gib)
        assert watch.look() == {}
    lay_out(836, 184)
    assert watch.look() == {"host-memory-missing": "PreSeparateNPU"}
    lay_out(956, 184)
    for memory_gib in (960, 1700):
        watch.restart(memory_gib=memory_gib)
        assert watch.look() == {}


ISCSI = "platform/host9/session3/target9:0:0/9:0:0:1/block/sdf"
SATA = "pci0000:00/0000:00:17.0/ata3/host2/target2:0:0/2:0:0:0/block/sdf"


@pytest.mark.parametrize(
    ("point", "device", "disk", "is_fault"),
    [
        ("/var/lib/kubelet/pods/1f0c/volumes/kubernetes.io~csi/pvc-77/mount", "sdf", ISCSI, False),
        ("/data/kubelet/plugins/kubernetes.io/csi/ebs/0a1b/globalmount", "sdf", SATA, False),
        ("/mnt/data", "sdf", ISCSI, False),
        ("/mnt/data", "mapper/mpatha", ISCSI, False),
        ("/mnt/data", "sdf", "pci0000:00/0000:00:14.0/usb2/2-1/2-1:1.0/host6/target6:0:0/6:0:0:0/block/sdf", False),
        ("/mnt/data", "rbd0", "virtual/block/rbd0", False),
        ("/mnt/data", "nvme4n1", "virtual/nvme-fabrics/ctl/nvme4/nvme4n1", False),
        ("/mnt/data", "mapper/vg-data", SATA, True),
        ("/var/lib/kubelet", "sdf", SATA, True),
        ("/scratch", "sdf", ISCSI, True),
    ],
)
def test_only_the_nodes_own_volumes_count(machine, point, device, disk, is_fault):
    machine.write("proc/1", {"mountinfo": f"{MOUNTS}90 25 8:80 / {point} rw,relatime - ext4 /dev/{device} ro"})
    machine.write(f"sys/devices/{disk}", {"size": 1})
    if device.startswith("mapper/"):
        machine.link("sys/devices/virtual/block/dm-3/slaves/sdf", f"sys/devices/{disk}")
        disk = "virtual/block/dm-3"
    machine.link("sys/dev/block/8:80", f"sys/devices/{disk}")
    assert Watch(machine).look(2) == ({"filesystem-read-only": "PreSeparateNPU"} if is_fault else {})


@pytest.mark.parametrize("name", ["PSUFan1", "FANPSU2", "P/S 1 Fan"])
def test_a_supplys_fan_is_known_however_its_name_is_joined(machine, name):
    machine.set_sensors(fans=f"FAN1 | 41h | ok | 29.1 | 9000 RPM\n{name} | 42h | lcr | 29.2 | 0 RPM", power="")
    assert Watch(machine).look(2) == {"power-supply-failed": "SubHealthFault"}


@pytest.mark.parametrize(("controller", "is_fault"), [("virtual/nvme-fabrics/ctl", False), ("pci0000:00/nvme", True)])
def test_a_namespace_under_nvmes_own_multipath(machine, controller, is_fault):
    subsystem = "sys/devices/virtual/nvme-subsystem/nvme-subsys4"
    machine.write(".", {f"{subsystem}/nvme4n1/dev": "259:9", f"sys/devices/{controller}/nvme4/dev": "241:4"})
    machine.link(f"{subsystem}/nvme4", f"sys/devices/{controller}/nvme4")
    machine.link("sys/dev/block/259:9", f"{subsystem}/nvme4n1")
    machine.write("proc/1", {"mountinfo": "90 25 259:9 / /data rw - xfs /dev/nvme4n1 ro"})
    assert bool(Watch(machine).look(2)) == is_fault


@pytest.mark.parametrize(("gib", "faults"), [(480, {}), (240, {"host-memory-missing": "PreSeparateNPU"})])
def test_the_hosts_memory_is_still_counted_once_the_gpus_numa_node_has_gone(machine, gib, faults):
    folder = machine.root / "sys/devices/system/node"
    machine.write(folder, {"node0/meminfo": f"MemTotal: {480 << 20} kB", "node0/cpulist": "0-71"})
    machine.write(folder, {"node1/meminfo": f"MemTotal: {184 << 20} kB", "node1/cpulist": ""})
    watch = Watch(machine)
    watch.look()
    (folder / "node1").rename(folder / "gone")
    machine.write("proc", {"meminfo": f"MemTotal: {gib << 20} kB"})
    assert watch.look() == faults
