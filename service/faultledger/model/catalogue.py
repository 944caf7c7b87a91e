"""What is known of each fault code. Each `policy` entry carries a copy, so a change here rewrites no history.

A row is the terms, and the codes that have them, each with its description.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from faultledger.model.names import NODE_SILENT

Terms = dict[str, Any]
Rows = list[tuple[Terms, dict[str, str | None]]]

_IGNORE = {"level": "NotHandleFault", "ttl": "180s"}
_WATCH = {"level": "SubHealthFault", "ttl": "1h"}
_RESTART_PROGRAM = {"level": "RestartBusiness", "ttl": "180s", "application": True}
_REPAIR_WHEN_IDLE = {"level": "FreeRestartNPU"}
_RESET = {"level": "RestartNPU"}
_REBOOT_WHEN_IDLE = {"level": "FreeRestartNPU", "repair": "reboot"}
_REBOOT = {"level": "RestartNPU", "repair": "reboot"}
# For codes whose lines say how bad they are. A `ttl` here would end a fatal one too.
_IGNORE_UNLESS_TOLD = {"level": "NotHandleFault"}
_WATCH_UNLESS_TOLD = {"level": "SubHealthFault"}


def _numbered(kind: str, descriptions: Mapping[str, Iterable[int]]) -> dict[str, str | None]:
    return {f"{kind}-{number}": text for text, numbers in descriptions.items() for number in numbers}


def _xids(descriptions: Mapping[str, Iterable[int]]) -> dict[str, str | None]:
    return _numbered("xid", descriptions)


def _sxids(descriptions: Mapping[str, Iterable[int]]) -> dict[str, str | None]:
    return _numbered("sxid", descriptions)


_ASCEND: Rows = [
    ({"level": "RestartBusiness", "retry": "uce"}, {"80E01801": "memory error"}),
    ({"level": "RestartRequest"}, {"80C98009": "compute core error", "80CB8009": "compute core error"}),
    (_RESET, {"40F84E00": "card dropped", "80E18005": None}),
    (
        {"level": "NotHandleFault"},
        {"81078603": "link down", **dict.fromkeys(["8C1F8608", "4C1F8608", "8C1F8609", "8C1F860B"])},
    ),
]

# The immediate actions of NVIDIA's Xid catalog. The numbers that it calls unused are left to `unknown_level`.
_XIDS: Rows = [
    (
        _RESTART_PROGRAM,
        _xids(
            {
                "GPU stopped processing": [8],
                "bad push buffer": [11, 25, 32, 80],
                "graphics exception": [13],
                "page fault": [31],
                "copy engine error": [39, 40, 41, 70, 71, 72, 75, 76, 77, 85, *range(126, 136)],
                "video processor error": [60],
                "video decoder error": [68, 83, 84, 88, 89, 96, 97, 98],
                "graphics class error": [69],
                "JPEG decoder error": [82, *range(99, 106)],
                "optical flow error": [86, 139],
            }
        ),
    ),
    ({"level": "RestartBusiness", "ttl": "180s"}, _xids({"contained memory error": [94]})),
    (
        _IGNORE,
        _xids(
            {
                "test message": [14, 106, 107],
                "driver firmware error": [37, 38],
                "channel stopped": [43],
                "fault in a context switch": [44],
                "clean-up after another error": [45],
                "row remapped": [63],
                "illegal access by the driver": [66, 67],
                "many single-bit ECC errors": [92],
                "InfoROM wear limit": [93],
                "NVLink privilege error": [108, 137],
                "corrected C2C error": [121],
                "CUDA fast path error": [141],
                "DLA error": [152, 153],
                "resource retirement failed": [157],
                "memory channel retired": [160],
                "memory channel retirement failed": [161],
                "power smoothing changed": [162, 163, 164],
            }
        ),
    ),
    (
        _WATCH,
        _xids(
            {
                "vGPU did not start": [78],
                "video encoder error": [142],
                "power smoothing worn out": [165],
                "NVLink traffic before encryption": [166],
                "many corrected PCIe errors": [176],
            }
        ),
    ),
    (
        _RESET,
        _xids(
            {
                "GPU timeout": [46, 158],
                "double-bit ECC error": [48],
                "micro-controller halt": [62, 169],
                "NVLink error": [74, 149, 150, 155],
                "uncontained memory error": [95],
                "context-switch timeout": [109],
                "security fault": [110],
                "GSP timeout": [119, 175],
                "GSP error": [120],
                "NVLink training failed": [136],
                "unrecovered ECC error": [140],
                "initialisation error": [143],
                "resource retired": [156],
                # NVIDIA publishes no action from 167 on. These are fatal by their names in the driver.
                "fatal PCIe timeout": [167],
                "error in protected memory": [168],
                "secure NVLink error": [170],
                "uncorrectable DRAM error": [171],
                "uncorrectable SRAM error": [172],
                "C2C link failure": [173],
                "PCIe reset failed": [182],
            }
        )
        | {"xid-174": None},
    ),
    (_RESET | {"replace": True}, _xids({"row remap failed": [64]})),
    (_REBOOT, _xids({"fell off the bus": [79], "key rotation failed": [151]})),
    # An Xid 154 that comes without its text asks for some recovery, and may have hidden its cause in a gauge.
    (_REPAIR_WHEN_IDLE, {"xid-154": None, "xid-159": "C2C protocol error"}),
    ({"level": "SeparateNPU"}, _xids({"auxiliary power": [54]})),
    (_WATCH_UNLESS_TOLD, _xids({"NVLink error": [144, 145, 146]})),
    (_IGNORE_UNLESS_TOLD, _xids({"NVLink error": [147, 148]})),
]

# The tables of NVIDIA's Fabric Manager guide, and what the driver logs with no severity. A switch serves every GPU
# of its node, so no reset of one device mends it.
_SXIDS: Rows = [
    (
        _REBOOT,
        _sxids(
            {
                "NVSwitch unhandled interrupt": [10003],
                "NVSwitch thermal shutdown": [10006],
                "NVSwitch I/O failure": [10007],
                "NVSwitch firmware did not start": [10008, 10009],
                "NVSwitch ingress error": [11001, 11009, 11013, 11018, 11019, 11020],
                "NVSwitch egress error": [12001, 12002, 12020, 12022, *range(12024, 12028), 12030, 12031, 12032],
                "NVSwitch tag store error": [14017],
                "NVSwitch routing error": [15001, 15006, 15009, 15010, 15012, 15013],
                "NVSwitch transaction layer error": [19047, 19048, 19054, 19056, 19058, 19060, 19061, 19063, 19064],
                "NVSwitch link buffer error": [19066, 19067, 19069, 19070],
                "NVSwitch link fault": [20034],
                "NVSwitch link controller error": [22003, 22011, 22012],
                "NVSwitch crossbar error": range(23001, 23018),
                "NVSwitch source tracking error": range(24004, 24008),
                "NVSwitch link training failed": [25010],
                "NVSwitch controller failed": [26001, 26002, 26004, 26006, 26007, 26008],
            }
        ),
    ),
    (_REBOOT_WHEN_IDLE, _sxids({"NVSwitch link heartbeat lost": [19084]})),
    (_WATCH_UNLESS_TOLD, _sxids({"NVSwitch too hot": [10004]})),
    (
        _IGNORE_UNLESS_TOLD,
        _sxids(
            {
                "NVSwitch register access error": [10001, 10002],
                "NVSwitch has cooled": [10005],
                "NVSwitch access refused": [11004, 12028],
                "NVSwitch single-bit ECC error": [11012, 11021, 11022, 11023, 12021, 12023, 15008, 15011],
                "NVSwitch corrected link error": [19049, 19055, 19057, 19059, 19062, 19065, 19068, 19071],
                "NVSwitch corrected tracking error": [24001, 24002, 24003],
                "NVSwitch link errors": [20001, 20009, 20012],
                "NVSwitch link request timed out": [22013],
            }
        ),
    ),
]

# The codes of formats/kernel. A line tells of no end, so each has a `ttl` or a repair, or needs a person.
_KERNEL_LINES: Rows = [
    (_RESET, {"amdgpu-uncorrectable": "uncorrectable GPU error"}),
    (
        _REBOOT,
        {
            "nvidia-init-failed": "the GPU did not start",
            "amdgpu-init-failed": "the GPU did not start",
            "amdgpu-reset-failed": "the driver could not reset the GPU",
            "amdgpu-lost": "fell off the bus",
            "neuron-error": "Neuron hardware error",
            "mlx5-failed": "a NIC's firmware or hardware failed",
            "pcie-fatal": "fatal PCIe error",
            "pcie-recovery-failed": "a PCIe device did not recover",
            "hardware-fatal": "fatal hardware error",
        },
    ),
    # A job that needs the broken part ends by itself, and one that does not may finish.
    (
        _REBOOT_WHEN_IDLE,
        {
            "nvidia-links-lost": "the driver cannot query its NVLinks",
            "mlx5-unresponsive": "a NIC did not start, or did not answer a command",
            "efa-unresponsive": "an EFA device did not start, or no longer answers",
            "nvidia-garbled-faults": "several GPUs report page faults that the driver cannot decode",
            "cpu-stuck": "a CPU has been stuck in the kernel for ten minutes or more",
            "machine-check": "uncorrected machine check",
            "memory-uncorrectable": "uncorrectable error in host memory",
            "nvme-failed": "an NVMe drive is gone",
            "raid-failed": "a RAID array failed",
            "filesystem-failed": "a filesystem shut down or went read-only",
        },
    ),
    ({"level": "SeparateNPU", "replace": True}, {"amdgpu-bad-pages": "too many retired memory pages"}),
    (_RESTART_PROGRAM, {"amdgpu-page-fault": "page fault", "amdgpu-timeout": "GPU stopped processing"}),
    (
        _WATCH,
        {
            "amdgpu-reset": "the driver reset the GPU",
            "amdgpu-worn": "near the limit of retired memory pages",
            "mlx5-warning": "a NIC or its cable is too hot or faulty",
            "pcie-nonfatal": "uncorrected PCIe error",
            "hardware-recoverable": "recoverable hardware error",
            "hardware-last-boot": "a hardware error ended the last boot",
            "nvme-timeout": "an NVMe controller was reset",
            "disk-error": "disk I/O error",
            "raid-degraded": "a RAID array lost a disk",
            "filesystem-error": "filesystem error",
        },
    ),
    (
        _IGNORE,
        {
            "amdgpu-corrected": "corrected GPU error",
            "mlx5-notice": "NIC notice",
            "pcie-corrected": "corrected PCIe error",
            "pcie-link-down": "a PCIe slot lost its link",
            "hardware-corrected": "corrected hardware error",
            "memory-corrected": "corrected error in host memory",
            "cpu-throttled": "a CPU is too hot",
            "nic-timeout": "a NIC's queue timed out",
            "nvme-slow": "an NVMe command timed out",
            "nfs-timeout": "an NFS server does not answer",
            "kernel-lockup": "a CPU or a task is stuck",
            "kernel-oops": "kernel bug",
            "oom-kill": "a process was killed for memory",
        },
    ),
]

# These say that a monitor has failed, which may be no fault of the hardware. The last two come with their level.
_MONITORS: Rows = [
    ({"level": "PreSeparateNPU", "monitor": True}, {NODE_SILENT: "its agent sends no heartbeat"}),
    ({"monitor": True}, {"DCGM_CONNECTIVITY_ERROR": None, "DCGM_PROBE_HANG": None}),
]


def builtin_codes() -> dict[str, Terms]:
    return {
        code: terms | ({"description": description} if description else {})
        for terms, codes in (*_ASCEND, *_XIDS, *_SXIDS, *_KERNEL_LINES, *_MONITORS)
        for code, description in codes.items()
    }
