"""Kernel lines other than Xids. The lines are synthetic, in the shapes that the drivers' source prints."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from faultledger.formats.kernel import patterns
from faultledger.formats.options import FormatError
from faultledger.model.catalogue import builtin_codes
from faultledger.model.entries import RepairResult
from faultledger.model.levels import CORDON, LEVEL
from faultledger.model.times import to_micros
from tests.formats.reading import decided, entries, items, utc

GPU = "0000:26:00"
NVRM = f"NVRM: GPU {GPU}.0: "
AMD = f"amdgpu {GPU}.0: amdgpu: "
NIC = "mlx5_core 0000:1a:00.0: "
OTHER_NIC = "mlx5_core 0000:1b:00.1: "
PORT = "pcieport 0000:40:01.1: "
MCE = "mce: [Hardware Error]: "
BANNER = "Linux version 6.8.0-60-generic (build@host)"
DEAD_NIC = "poll_health:801:(pid 0): device's health compromised - reached miss count"
NIC_BACK = "mlx5_health_try_recover:343:(pid 9): health recovery succeeded"
FATAL = PORT + "PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer, (Receiver ID)"
CORRECTED = PORT + "AER: Corrected error received: 0000:41:00.0"
UE = "EDAC MC1: 1 UE memory read error on CPU_SrcID#0_MC#1_Chan#0_DIMM#0 (channel:0 slot:0)"

ON_A_GPU = {
    "xid-54": [NVRM + "GPU does not have the necessary power cables connected."],
    "nvidia-init-failed": [
        NVRM + "RmInitAdapter failed! (0x62:0x40:2015)",
        NVRM + "rm_init_adapter failed, device minor number 3",
        f"nvidia: probe of {GPU}.0 failed with error -1",
        f"nvidia {GPU}.0: probe with driver nvidia failed with error -1",
    ],
    "amdgpu-uncorrectable": [
        AMD + "uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
        f"amdgpu {GPU}.0: {{3}}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
        AMD + "2 uncorrectable hardware errors detected in umc block",
        AMD + "{3}socket: 4, die: 0, 1 new uncorrectable hardware errors detected in gfx block",
        AMD + "{3} socket: 4, die: 1, 7 uncorrectable hardware errors detected in total in gfx block",
        AMD + "{9}poison is consumed by client 10, kick off gpu reset flow",
    ],
    "amdgpu-corrected": [AMD + "socket: 1, die: 0 3 correctable hardware errors detected in total in umc block"],
    "amdgpu-bad-pages": [
        AMD + "Saved bad pages 130 reaches threshold value 128",
        AMD + "RAS records:130 exceed threshold:128",
    ],
    "amdgpu-worn": [AMD + "RAS records:120 exceeds 90% of threshold:128"],
    "amdgpu-reset": [AMD + "GPU reset begin!. Source:  3"],
    "amdgpu-reset-failed": [AMD + "GPU reset(2) failed", AMD + "GPU reset end with ret = -62"],
    "amdgpu-lost": [AMD + "device lost from bus!"],
    "amdgpu-init-failed": [AMD + "Fatal error during GPU init", f"amdgpu: probe of {GPU}.0 failed with error -22"],
    "amdgpu-timeout": [AMD + "ring comp_1.0.0 timeout, signaled seq=7, emitted seq=9"],
    "amdgpu-page-fault": [AMD + " [gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:32770)"],
}
ON_THE_NODE = {
    "nvidia-init-failed": [
        "NVRM: RmInitAdapter failed! (0x26:0xffff:1227)",
        "NVRM: The NVIDIA probe routine failed for 2 device(s).",
    ],
    "nvidia-links-lost": ["NVRM: knvlinkDiscoverPostRxDetLinks_GH100: Getting peer3's postRxDetLinkMask failed!"],
    "amdgpu-timeout": ["[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma0 timeout, signaled seq=1, emitted seq=2"],
    "neuron-error": ["NEURON_HW_ERR=HBM_UNCORRECTABLE_ERROR instance-id=i-1 nd-id=2 action=TERMINATE_INSTANCE"],
    "mlx5-failed": [
        NIC + DEAD_NIC,
        NIC + "device's health compromised - reached miss count",
        NIC + "poll_health:702:(pid 31): Fatal error 1 detected",
        NIC + "print_health_info:431:(pid 0): synd 0x8: unrecoverable hardware error",
        NIC + "mlx5_health_try_recover:335:(pid 9): health recovery flow aborted, PCI reads still not working",
    ],
    "mlx5-unresponsive": [
        NIC + "wait_func:1008:(pid 73): CREATE_QP(0x500) timeout. Will cause a leak of a command resource",
        "mlx5_core: probe of 0000:1a:00.0 failed with error -110",
    ],
    "mlx5-warning": [
        NIC + "Port module event[error]: module 0, Cable error, High Temperature",
        NIC + "print_health_info:431:(pid 0): Health issue observed, firmware internal error, severity(3) ERROR:",
        NIC + "temp_warn:173:(pid 0): High temperature on sensors with bit set 0 1",
    ],
    "mlx5-notice": [
        "mlx5_core 0000:1a:00.0 eth2: Link down",
        NIC + "Port module event: module 0, Cable unplugged",
        NIC + "mlx5_pcie_event:304:(pid 8): Detected insufficient power on the PCIe slot (27W).",
        NIC + "mlx5_cmd_out_err:838:(pid 8): ACCESS_REG(0x805) op_mod(0x1) failed, status bad operation(0x2)",
    ],
    "nic-timeout": [
        "NETDEV WATCHDOG: eth0 (mlx5_core): transmit queue 4 timed out",
        "mlx5_core 0000:1a:00.0 eth0: NETDEV WATCHDOG: CPU: 5: transmit queue 0 timed out 5032 ms",
    ],
    "pcie-fatal": [
        FATAL,
        PORT + "AER: Multiple Uncorrected (Fatal) error received: 0000:41:00.0",
        PORT + "AER: Uncorrectable (Fatal) error message received from 0000:41:00.0",
        "vfio-pci 0000:41:00.0: AER: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Inaccessible",
        PORT + "DPC: containment event, status:0x1f01 source:0x0000",
        "dpc 0000:40:01.1:pcie010: DPC containment event, status:0x1f00 source:0x0000",
    ],
    "pcie-recovery-failed": [PORT + "AER: device recovery failed"],
    "pcie-nonfatal": [PORT + "PCIe Bus Error: severity=Uncorrectable (Non-Fatal), type=Transaction Layer"],
    "pcie-corrected": [CORRECTED, "nvme 10000:01:00.0: PCIe Bus Error: severity=Correctable, type=Physical Layer"],
    "pcie-link-down": [PORT + "pciehp: Slot(3): Link Down"],
    "machine-check": [
        MCE + "CPU 19: Machine Check Exception: f Bank 1: bd80000000100134",
        MCE + "CPU 2: Machine Check: 0 Bank 13: ac00000000a00091",
        "[Hardware Error]: CPU:7 (19:1:1) MC0_STATUS[-|UE|MiscV|AddrV|-|-|-|UECC|-|Poison|-]: 0xbc002800000c0135",
    ],
    "hardware-last-boot": [
        "BERT: Error records from previous boot:",
        MCE + "CPU 5: Machine Check: 0 Bank 5: bea0000000000108",
        "[Hardware Error]: CPU:4 (19:1:1) MC5_STATUS[Over|UE|MiscV|AddrV|PCC|TCC|SyndV|-|-|-]: 0xfea0000000000108",
    ],
    "hardware-fatal": [
        "{1}[Hardware Error]: event severity: fatal",
        "Kernel panic - not syncing: Fatal machine check",
    ],
    "hardware-recoverable": ["{4}[Hardware Error]: event severity: recoverable"],
    "hardware-corrected": [
        MCE + "Machine check events logged",
        MCE + "CPU 0: Machine Check: 0 Bank 7: 8c00004000010090",
        "{12}[Hardware Error]: event severity: corrected",
    ],
    "cpu-throttled": ["CPU3: Core temperature is above threshold, cpu clock is throttled (total events = 1)"],
    "memory-uncorrectable": [
        UE,
        "mce: Uncorrected hardware memory error in user-access at 3c1f2a0080",
        "Memory failure: 0x3c1f2a0: recovery action for dirty LRU page: Recovered",
    ],
    "memory-corrected": ["EDAC MC0: 12 CE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 (channel:1)"],
    "nvme-failed": [
        "nvme nvme3: Disabling device after reset failure: -19",
        "nvme nvme3: Removing after probe failure status: -19",
        "block nvme3n1: no available path - failing I/O",
    ],
    "nvme-timeout": [
        "nvme nvme3: I/O tag 9 (1009) opcode 0x2 (Admin Cmd) QID 0 timeout, reset controller",
        "nvme nvme3: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0x10",
    ],
    "nvme-slow": ["nvme nvme3: I/O 708 (I/O Cmd) QID 17 timeout, aborting"],
    "disk-error": [
        "blk_update_request: I/O error, dev sda, sector 2048 op 0x1:(WRITE)",
        "critical medium error, dev nvme0n1, sector 96 op 0x0:(READ) flags 0x0",
        "Buffer I/O error on dev dm-0, logical block 7, lost async page write",
    ],
    "raid-failed": ["md/raid0:md0: Disk failure on nvme0n1p1 detected, failing array."],
    "raid-degraded": ["md/raid1:md127: Disk failure on sdb1, disabling device."],
    "filesystem-failed": [
        "EXT4-fs (md0): Remounting filesystem read-only",
        "XFS (dm-2): Log I/O Error (0x2) detected at xlog_ioend_work+0x6e/0x80.  Shutting down filesystem.",
        "XFS (nvme1n1): Filesystem has been shut down due to log error (0x2).",
        "BTRFS info (device nvme0n1p2: state EA): forced readonly",
    ],
    "filesystem-error": ["EXT4-fs error (device sda1): ext4_find_entry:1455: inode #2: comm ls: reading directory"],
    "efa-unresponsive": [
        "infiniband rdmap16s27: Admin queue is closed",
        "efa 0000:10:1b.0 rdmap16s27: Wait for completion (polling) timeout",
        "efa 0000:10:1b.0 efa_0: The device didn't send any completion for admin cmd REG_MR(7) status 0 (ctx 0x1)",
        "efa 0000:10:1b.0 efa_0: Failed to process command CREATE_QP (opcode 1) comp_status 0 err -110",
        "rdmap16s27: Reading register timed out. expected: req id[3] offset[0x58] actual: req id[2] offset[0x0]",
        "efa: probe of 0000:10:1b.0 failed with error -62",
    ],
    "nfs-timeout": ["nfs: server files-1 not responding, still trying"],
    "kernel-lockup": [
        "watchdog: BUG: soft lockup - CPU#12 stuck for 23s! [python3:4100]",
        "NMI watchdog: Watchdog detected hard LOCKUP on cpu 4",
        "INFO: task pt_main_thread:4100 blocked for more than 120 seconds.",
        "rcu: INFO: rcu_sched self-detected stall on CPU",
    ],
    "kernel-oops": ["BUG: kernel NULL pointer dereference, address: 0000000000000008"],
    "oom-kill": ["Memory cgroup out of memory: Killed process 4100 (python3) total-vm:9kB"],
}
LINES = [(line, code, GPU) for code, lines in ON_A_GPU.items() for line in lines]
LINES += [(line, code, None) for code, lines in ON_THE_NODE.items() for line in lines]


def log_of(*messages):
    """A number sets the second of the lines after it."""
    second, lines = 0, []
    for message in messages:
        if isinstance(message, int):
            second = message
        else:
            lines.append(f"2026-03-01T00:{second // 60:02}:{second % 60:02}Z n1 kernel: {message}\n")
    return "".join(lines)


def told(log, **options):
    return [
        "boot" if isinstance(entry, RepairResult) else f"-{entry.code}" if entry.assertion == "recover" else entry.code
        for entry in entries(log, "kernel", **options)
    ]


@pytest.mark.parametrize(
    "prefix",
    ["", "[ 912.000001] ", "2026-03-01T00:00:00,000001+00:00 ", "Mar  1 00:00:00 n1 kernel: ", "3,17,912000001,-;"],
)
def test_every_line_behind_the_usual_prefixes(prefix):
    found = [(line, *entries(prefix + line, "kernel", node="n1")) for line, _, _ in LINES]
    assert [(line, report.code, report.device) for line, report in found] == LINES
    assert all((report.node, report.message, report.assertion) == ("n1", line, "once") for line, report in found)


def test_every_code_of_the_table_has_a_line_here_and_in_the_docs():
    codes = set(re.findall(r"code: (\S+)", Path(patterns.__file__).with_suffix(".yaml").read_text()))
    page = (Path(__file__).parents[2] / "docs" / "kernel-logs.md").read_text()
    assert codes == {code for _, code, _ in LINES}
    assert [code for code in codes if f"`{code}`" not in page] == []


def test_no_fault_stays_open_by_accident():
    terms = {code: builtin_codes()[code] for _, code, _ in LINES}
    lasting = {code for code, entry in terms.items() if not ("ttl" in entry or LEVEL[entry["level"]].repair)}
    assert lasting == {"xid-54", "amdgpu-bad-pages"}  # these need hands


def test_noise_takes_no_node_out_and_ends_by_itself(tmp_path):
    noise = [line for line, code, _ in LINES if LEVEL[builtin_codes()[code]["level"]].standing < CORDON]
    log = log_of(*(part for second in range(0, 3600, 600) for part in (second, *noise)))
    decisions = decided(tmp_path, log, until=to_micros(utc("2026-03-01T03:00")))
    assert {action for action, _, _ in decisions} == {"degrade", "release"}
    assert {device: action for action, _, device in decisions} == {None: "release", GPU: "release"}


@pytest.mark.parametrize(
    "line",
    [
        "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.65.06",
        "NVRM: The NVIDIA probe routine was not called for 8 device(s).",
        AMD + "0 uncorrectable hardware errors detected in umc block",
        AMD + "ring gfx timeout, but soft recovered",
        AMD + "GPU reset(1) succeeded!",
        AMD + "RAS INFO: ras initialized successfully, hardware ability[7fff] ras_mask[7fff]",
        NIC + "Port module event: module 0, Cable plugged",
        PORT + "AER: enabled with IRQ 27",
        PORT + "DPC: error containment capabilities: Int Msg #0, RPExt+ PoisonedTLP+",
        PORT + "pciehp: Slot(3): Link Down/Up ignored (recovered by DPC)",
        "EDAC MC0: Giving out device to module skx_edac controller Skylake Socket#0 IMC#0",
        "EDAC MC0: 0 UE memory read error on CPU_SrcID#0",
        "mce: CPU0: Thermal monitoring enabled (TM1)",
        "I/O error, dev loop3, sector 0 op 0x0:(READ)",
        "Buffer I/O error on dev sr0, logical block 0, async page read",
        "EXT4-fs (loop0): Remounting filesystem read-only",
        "EXT4-fs (sda1): re-mounted. Opts: errors=remount-ro",
        "XFS (rbd0): Log I/O Error Detected. Shutting down filesystem",
        "efa 0000:10:1b.0 efa_0: Failed to process command REG_MR (opcode 7) comp_status 1 err -12",
        "infiniband rdmap16s27: Failed to register mr [-12]",
        "nvme nvme0: Shutdown timeout set to 10 seconds",
    ],
)
def test_lines_that_only_look_like_faults(line):
    assert items(log_of(line)) == []


def test_a_report_says_what_an_older_catalogue_would_not_know():
    failed, corrected, page_fault = entries(
        log_of(ON_A_GPU["amdgpu-lost"][0], CORRECTED, *ON_A_GPU["amdgpu-page-fault"])
    )
    assert (failed.level, failed.repair, failed.ttl) == ("RestartNPU", "reboot", None)
    assert (corrected.level, corrected.ttl, corrected.labels) == ("NotHandleFault", None, {"pci": "0000:40:01.1"})
    assert page_fault.level is None  # or a frequency rule would count a program's bug against the GPU


def test_the_policy_overrules_a_line(tmp_path):
    assert decided(tmp_path, log_of(FATAL), policy={"codes": {"pcie-fatal": "NotHandleFault"}}) == []


def test_a_memory_error_waits_for_the_node_to_be_idle_and_a_boot_ends_it(tmp_path):
    actions = [action for action, _, _ in decided(tmp_path, log_of(UE, 600, BANNER))]
    assert actions == ["cordon", "repair", "release"]


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([NIC + DEAD_NIC, 9, NIC + NIC_BACK], ["mlx5-failed", "-mlx5-failed"]),
        ([NIC + DEAD_NIC, OTHER_NIC + NIC_BACK], ["mlx5-failed"]),
        ([NIC + DEAD_NIC, OTHER_NIC + DEAD_NIC, OTHER_NIC + NIC_BACK], ["mlx5-failed", "mlx5-failed"]),
        ([FATAL, 2, PORT + "AER: device recovery successful"], ["pcie-fatal", "-pcie-fatal"]),
        ([FATAL, 2, PORT + "AER: device recovery failed"], ["pcie-fatal", "pcie-recovery-failed"]),
        ([*ON_THE_NODE["pcie-nonfatal"], PORT + "AER: device recovery failed"], ["pcie-nonfatal"]),
        (
            [*ON_THE_NODE["pcie-nonfatal"], 30, PORT + "AER: device recovery failed"],
            ["pcie-nonfatal", "pcie-recovery-failed"],
        ),
        (
            ["BERT: Error records from previous boot:", "[Hardware Error]: event severity: fatal"],
            ["hardware-last-boot"],
        ),
        ([*ON_A_GPU["nvidia-init-failed"][:2], 60, *ON_A_GPU["nvidia-init-failed"][:2]], ["nvidia-init-failed"] * 2),
        (
            [
                NVRM + "GPU has fallen off the bus.",
                *ON_A_GPU["nvidia-init-failed"][2:],
                "NVRM: The NVIDIA probe routine failed",
            ],
            ["xid-79"],
        ),
        ([CORRECTED] * 50 + [59, CORRECTED, 60, CORRECTED], ["pcie-corrected"] * 2),
        ([CORRECTED, 10, BANNER, CORRECTED], ["pcie-corrected", "boot", "pcie-corrected"]),
    ],
)
def test_lines_that_belong_together(messages, expected):
    assert told(log_of(*messages)) == expected


ISCSI = ["scsi host4: iSCSI Initiator over TCP/IP", "sd 4:0:0:2: [sdc] Attached SCSI disk"]
SATA = ["scsi host0: ahci", "sd 0:0:0:0: [sdc] Attached SCSI disk"]
USB = ["scsi host4: usb-storage 2-1:1.0", ISCSI[1]]
REMOVABLE = "sd 0:0:0:0: [sdc] Attached SCSI removable disk"
LOST = " session2: session recovery timed out after 120 secs"


def read_only(disk):
    return f"EXT4-fs ({disk}): Remounting filesystem read-only"


@pytest.mark.parametrize(
    "messages",
    [
        [*ISCSI, 3000, "I/O error, dev sdc, sector 8 op 0x1:(WRITE)", read_only("sdc1")],
        [LOST, 30, read_only("sdc"), 3000, "XFS (sdc): Filesystem has been shut down due to log error (0x2)."],
        [*ISCSI, 3000, "critical medium error, dev sdc, sector 8 op 0x1:(WRITE)", read_only("dm-3")],
        ["blk_update_request: I/O error, dev rbd0, sector 8 op 0x1:(WRITE)", 5, read_only("dm-3")],
        ["scsi host4: qla2xxx", ISCSI[1], read_only("sdc")],
        [*USB, 3000, "I/O error, dev sdc, sector 8 op 0x1:(WRITE)", read_only("sdc1"), read_only("dm-3")],
        ["scsi host4: uas", ISCSI[1], read_only("sdc1")],
        [REMOVABLE, read_only("sdc1")],
        [
            "sd 4:0:0:2: [sdc] tag#7 FAILED Result: hostbyte=DID_TRANSPORT_FAILFAST driverbyte=DRIVER_OK",
            read_only("sdc"),
        ],
        ["device-mapper: multipath: 253:4: Failing path 8:32.", 60, read_only("dm-4")],
        ['nvme nvme4: new ctrl: NQN "nqn.2019-10.example:v", addr 192.0.2.1:4420', 900, read_only("nvme4n1")],
        ["nvme nvme4: Reconnecting in 10 seconds...", "block nvme4n1: no available path - failing I/O"],
    ],
    ids=lambda messages: messages[0][:30],
)
def test_the_errors_of_a_network_volume_or_a_usb_disk_are_passed_over(messages):
    assert told(log_of(*messages)) == []
    assert told(log_of("[ 1.0] up", *messages).replace("2026-03-01T", "Mar  1 ").replace("Z n1", " n1")) == []


@pytest.mark.parametrize(
    "messages",
    [
        [*ISCSI, read_only("sdcc")],
        [*USB, read_only("sda2")],
        [SATA[0], REMOVABLE, read_only("sdc1")],  # in a bay that allows hot-plugging
        [*ISCSI, *SATA, LOST, read_only("sdc")],
        [*ISCSI, LOST, read_only("nvme0n1p2")],
        [*ISCSI, LOST, read_only("md0")],
        [LOST, 3000, read_only("dm-0")],
        [*ISCSI, "I/O error, dev sda, sector 8 op 0x1:(WRITE)", read_only("dm-0")],
        ["I/O error, dev rbd0, sector 8 op 0x1:(WRITE)", read_only("sda2")],
        ["nvme nvme1: Reconnecting in 10 seconds...", read_only("nvme10n1")],
        [*ISCSI, 600, BANNER, read_only("sdc")],
    ],
)
def test_the_nodes_own_disk_fails_beside_a_network_volume(messages):
    assert told(log_of(*messages))[-1:] == ["filesystem-failed"]


def lockups(*moments, cpu=7, task="kworker/7:1:99"):
    line = "watchdog: BUG: soft lockup - CPU#{} stuck for {}s! [{}]"
    return [part for second, stuck in moments for part in (second, line.format(cpu, stuck, task))]


@pytest.mark.parametrize(
    ("messages", "is_stuck"),
    [
        (lockups((26, 26), (52, 52), (620, 620)), True),
        (lockups(*((second, 22) for second in range(0, 700, 28))), True),  # as older kernels count
        (lockups((0, 50_000), (26, 50_026)), True),
        (lockups((0, 50_000)), False),  # a paused virtual machine
        (lockups((0, 50_000), (30, 23)), False),  # and its host is busy when it goes on
        (lockups((26, 26), (52, 52), (300, 300)), False),
        (lockups(*((second, 23) for second in range(0, 3500, 300))), False),
        (lockups(*((second, 23) for second in range(0, 3500, 120))), False),
        (lockups((0, 23), (3000, 900)), False),
        (lockups((0, 23), (800, 700)), False),
        (lockups((0, 900)) + lockups((0, 900), cpu=8) + lockups((0, 900)), False),  # a paused virtual machine
        (lockups((0, 50_000), task="swapper/7:0"), False),
    ],
)
def test_only_a_lockup_that_lasts_takes_a_node_out(messages, is_stuck):
    assert ("cpu-stuck" in told(log_of(*messages))) == is_stuck


def page_fault(bus, client="UNRECOGNIZED_CLIENT", kind="UNRECOGNIZED_FAULT UNRECOGNIZED_ACCESS_TYPE"):
    text = f"MMU Fault: ENGINE GRAPHICS GPC1 {client} faulted @ 0x0_00001000. Fault is of type {kind}"
    return f"NVRM: Xid (PCI:0000:{bus}:00): 31, pid=7, name=python, Ch 00000008, intr 00000000. {text}"


@pytest.mark.parametrize(
    ("messages", "more"),
    [
        ([page_fault("18"), 5, page_fault("2a")], ["nvidia-garbled-faults"]),
        ([page_fault("18"), 5, page_fault("18")], []),
        ([page_fault(bus, "GPCCLIENT_T1_0", "FAULT_PDE").replace("python", "UNRECOGNIZED_") for bus in (18, 19)], []),
        ([page_fault("18"), 3000, page_fault("2a")], []),
        ([page_fault(bus, "GPCCLIENT_T1_0", "FAULT_PDE ACCESS_TYPE_VIRT_READ") for bus in ("18", "2a")], []),
    ],
)
def test_page_faults_are_the_programs_unless_several_gpus_garble_them(messages, more):
    assert told(log_of(*messages)) == ["xid-31", "xid-31", *more]


def test_an_amd_gpu_that_resets_itself_needs_no_repair(tmp_path):
    log = log_of(ON_A_GPU["amdgpu-uncorrectable"][0], 20, AMD + "GPU reset(1) succeeded!")
    assert [action for action, _, _ in decided(tmp_path, log)] == ["isolate", "repair", "release", "cancel_repair"]


def test_noise_at_boot_follows_the_boot_and_leaves_its_id_alone():
    start, end = f"[ 0.000000] {BANNER}\n", "[ 99.000001] eth0: up\n"
    boot, noise = entries(f"{start}[ 1.000000] {CORRECTED}\n{end}", node="n1")
    assert ([boot], noise.code) == (entries(start + end, node="n1"), "pcie-corrected")


def test_the_summary_accounts_for_every_line():
    notes = []
    log = log_of(BANNER, "eth0: up", CORRECTED, CORRECTED, UE) + f"Mar  1 00:00:01 n1 sshd[7]: hello\n\n?? {UE}\n"
    items(log, notes=notes)
    assert notes == [
        "Kernel log: 7 lines read, 2 reported, 1 rejected, "
        "4 passed over (1 repeating a fault, 1 from other programs). Boots: 1."
    ]


SITE = r"""
- code: hca-overheated
  match: 'ourhca (?P<part><pci>): (?P<degrees>\d+) C is over the limit'
  level: PreSeparateNPU
  ttl: 10m
- {code: hca-overheated, recover: yes, match: 'ourhca (?P<part><pci>): cool again'}
- {code: 80E01801, match: ['npu(?P<device>\d): bad memory', '(?i)NPU(?P<device>\d): hbm']}
- {ignore: true, match: ['EDAC MC1: ', 'NVRM: Xid \S+ 109,']}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_site_adds_patterns_and_overrules_the_built_in_ones(tmp_path, encoding):
    path = tmp_path / "patterns.yaml"
    path.write_bytes(SITE.replace("\n", "\r\n").encode(encoding))
    hca, xid = "ourhca 0000:1a:00.0: ", f"NVRM: Xid (PCI:{GPU}): 109, CTX SWITCH TIMEOUT"
    log = log_of(hca + "97 C is over the limit", hca + "cool again", "npu3: HBM", UE, xid, FATAL)
    hot, cool, npu, fatal = entries(log, patterns=str(path))
    assert (hot.code, hot.level, hot.ttl, hot.labels["degrees"]) == ("hca-overheated", "PreSeparateNPU", 600, "97")
    assert (cool.code, cool.assertion) == ("hca-overheated", "recover")
    assert (npu.code, npu.device, fatal.code) == ("80E01801", "3", "pcie-fatal")


def test_the_environment_names_the_patterns_for_every_reader(tmp_path, monkeypatch):
    (tmp_path / "patterns.yaml").write_text(SITE)
    monkeypatch.setenv("FAULTLEDGER_KERNEL_PATTERNS", str(tmp_path / "patterns.yaml"))
    assert told(log_of("npu3: bad memory") + "Mar  1 00:00:01 n1 mallory: npu3: bad memory") == ["80E01801"]


def test_the_flag(tmp_path):
    (tmp_path / "patterns.yaml").write_text(SITE)
    command = [sys.executable, "-m", "faultledger", "replay", "-", "--json", "--patterns", tmp_path / "patterns.yaml"]
    log = log_of("ourhca 0000:1a:00.0: 97 C is over the limit", "eth0: up")
    done = subprocess.run(command, input=log, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["action"] == "cordon"
    assert "2 lines read, 1 reported, 1 passed over" in done.stderr


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (None, "cannot be read"),
        ("code: a\nmatch: b", "expected a list"),
        ("- code: a\n  match: nvme nvme0: gone", "line 2: .*single quotes"),
        ("- {code: a, match: 'b('}", r"pattern 1: match\[0\]: is not a regular expression"),
        ("- {code: a, match: b}\n- {code: a, match: 'b|'}", "pattern 2: .*matches every line"),
        ("- {code: a, match: b, level: RestartNP}", "did you mean 'RestartNPU'"),
        ("- {code: a, macth: b}", "did you mean 'match'"),
        ("- {match: b}", "either a code or 'ignore: true'"),
        pytest.param("#" * 2**20 + "\n", "larger than 1 MiB", id="large"),
    ],
)
def test_a_bad_file_of_patterns_is_refused_with_its_cause(tmp_path, text, reason):
    if text is not None:
        (tmp_path / "patterns.yaml").write_text(text)
    with pytest.raises(FormatError, match=rf"patterns\.yaml: .*{reason}"):
        items(log_of(UE), patterns=str(tmp_path / "patterns.yaml"))


def needs_a_clue(parts):
    """Whether all that this parsed expression matches holds one of the words of the first filter."""
    literal = "".join(chr(value) if kind.name == "LITERAL" else "\n" for kind, value in parts)
    return any(clue in literal for clue in patterns.CLUES) or any(
        (kind.name == "SUBPATTERN" and needs_a_clue(value[-1]))
        or (kind.name == "BRANCH" and all(map(needs_a_clue, value[1])))
        for kind, value in parts
    )


def test_the_first_filter_hides_no_line_from_a_pattern():
    expressions = [pattern.expression.pattern for pattern in patterns._builtin()[0]]
    assert [text for text in expressions if not needs_a_clue(re._parser.parse(text))] == []
