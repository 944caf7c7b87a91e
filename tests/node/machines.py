"""Synthetic /sys and /proc trees, laid out as the kernel lays them out, and a way to watch one over time."""

import json
import os
import shutil
from pathlib import Path

from faultledger.model.view_types import DeviceView
from faultledger.node.checker import Checker
from faultledger.node.machine.host import Host
from faultledger.node.settings import AgentSettings
from faultledger.node.state import StateFile

STAND_IN = Path(__file__).with_name("stand_in")
GPUS = [f"0000:{bus:02x}:00.0" for bus in (0x18, 0x2A, 0x3A, 0x5D, 0x9A, 0xAB, 0xBA, 0xDB)]
NO_GID = ":".join(["0000"] * 8)
MOUNTS = """\
25 1 259:2 / / rw,relatime shared:1 - ext4 /dev/nvme0n1p2 rw,errors=remount-ro
26 25 0:23 / /sys/fs/cgroup ro,nosuid shared:4 - tmpfs tmpfs ro,mode=755
27 25 7:0 / /snap/core/1 ro,nodev shared:9 - squashfs /dev/loop0 ro
28 25 9:0 / /local\\040disk rw,noatime shared:10 - xfs /dev/md0 rw,attr2
29 25 9:0 /sets /datasets ro,noatime shared:10 - xfs /dev/md0 rw,attr2
30 25 8:1 / /opt/image ro,relatime - ext4 /dev/sda1 ro
31 25 0:50 / /software ro,relatime - nfs4 files:/software ro,vers=4.2
"""


def counted(count):
    """An inventory that only a scheduler has filled."""
    return [DeviceView(id=str(number), aliases=[], parent=None, serial=None) for number in range(count)]


class Machine:
    """A healthy node with no accelerator, until more is added."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.nvml = {"driver": "570.124.06", "gpus": {}}
        self.write("proc", {"meminfo": "MemTotal:       2113412096 kB\nMemFree:  1 kB", "1/mountinfo": MOUNTS})
        self.write("proc/sys/kernel", {"hostname": "gpu-017.example.org"})
        self.write("sys/devices/system/edac/mc/mc0", {"ce_count": 3, "ue_count": 0})
        self.add_pci("0000:02:00.0", 0x1A03, 0x030000, width=1)  # the BMC's display
        self.boot(uptime=86400)

    def write(self, folder, files):
        for name, value in files.items():
            path = self.root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(value if isinstance(value, bytes) else f"{value}\n".encode())

    def link(self, name, target):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(self.root / target, path.parent))

    def boot(self, uptime):
        self.write("proc", {"sys/kernel/random/boot_id": os.urandom(16).hex(), "uptime": f"{uptime}.25 9.50"})

    def pci(self, address):
        return (self.root / "sys/bus/pci/devices" / address).resolve()

    def add_pci(self, address, vendor, kind, *, width=16, driver=None, bridges=1):
        folder = self.root / "sys/devices/pci0000:00"
        link = {"current_link_width": width, "max_link_width": width, "max_link_speed": "32.0 GT/s PCIe"}
        for depth in range(bridges):
            folder /= f"{address[:7]}:{0x10 + depth:02x}.0"
            self.write(folder, link | {"vendor": "0x1000", "class": "0x060400"})
        folder /= address
        identity = {"vendor": hex(vendor), "class": f"{kind:#08x}", "config": vendor.to_bytes(2, "little") + bytes(62)}
        self.write(folder, link | identity | {"current_link_speed": "2.5 GT/s PCIe"})  # idle
        self.link(f"sys/bus/pci/devices/{address}", folder)
        if driver:
            self.link(folder / "driver", f"sys/bus/pci/drivers/{driver}")
        return folder

    def remove_pci(self, address):
        folder = self.pci(address)
        for link in list((self.root / "sys/class").glob("*/*")):
            if link.resolve().is_relative_to(folder):
                link.unlink()
        shutil.rmtree(folder)
        (self.root / "sys/bus/pci/devices" / address).unlink()

    def add_nvidia(self, addresses=GPUS, *, switches=4):
        for address in addresses:
            self.add_pci(address, 0x10DE, 0x030200, driver="nvidia", bridges=3)
            self.nvml["gpus"][address] = {
                "uuid": f"GPU-{address[5:7] * 4}-0000-4000-8000-000000000000",
                "serial": f"16500{int(address[5:7], 16)}",
                "name": "NVIDIA H100 80GB HBM3",
                "mig": None,
                "corrected": 12,
                "uncorrected": 0,
                "lifetime": 40,
                "sram": {"bThresholdExceeded": 0},
                "rows": [2, 9, 0, 0],
                "recovery": 0,
                "events": 0x1 | 0x4,  # idle, and under its power cap
                "links": [1] * 18,
                "fabric": {"state": 3, "healthMask": 0x1AA},  # each field says "false"
            }
        for index in range(switches):
            self.add_pci(f"0000:{5 + index:02x}:00.0", 0x10DE, 0x068000, width=2)
        return self

    def add_amd(self):
        for index, address in enumerate(GPUS):
            folder = self.add_pci(address, 0x1002, 0x120000, driver="amdgpu", bridges=3)
            self.write(folder, {"unique_id": f"{index + 1:016x}", "serial_number": f"69240{index}"})
            counts = {f"{block}_err_count": "ue: 0\nce: 2\nde: 0" for block in ("umc", "gfx", "xgmi_wafl")}
            self.write(folder / "ras", counts | {"gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R"})
            self.link(folder / f"drm/card{index}/device", folder)
            self.link(f"sys/class/drm/card{index}", folder / f"drm/card{index}")
        self.write("sys/module/amdgpu", {"version": "6.10.5"})
        return self

    def add_port(self, index, *, cabled=True, roce=False, rate=400, address=None):
        name = f"mlx5_{index}"
        pci = self.add_pci(address or f"0000:{0xE0 + index:02x}:00.0", 0x15B3, 0x020000 if roce else 0x020700)
        card = pci / "infiniband" / name
        self.write(card, {"board_id": "MT_0000000838"})
        self.link(card / "device", pci)
        self.link(f"sys/class/infiniband/{name}", card)
        counters = {"counters/link_downed": 0, "counters/port_rcv_data": 9000 * cabled}
        self.write(card / "ports/1", counters | {"link_layer": "Ethernet" if roce else "InfiniBand", "sm_lid": "0x1"})
        self.set_port(index, up=cabled, rate=rate)
        if roce:
            carrier = {"carrier_up_count": int(cabled), "carrier_down_count": 1}
            self.write(pci / f"net/eth{index}", carrier | {"flags": "0x1003"})
            gids = ["fe80:0000:0000:0000:0000:0000:0000:0001", "0000:0000:0000:0000:0000:ffff:0a00:0001", NO_GID]
            self.write(card / "ports/1/gids", {str(place): gid for place, gid in enumerate(gids)})

    def port(self, index):
        return self.root / f"sys/class/infiniband/mlx5_{index}/ports/1"

    def set_port(self, index, *, up=True, rate=400):
        state = ("4: ACTIVE", "5: LinkUp", f"{rate} Gb/sec (4X NDR)") if up else ("1: DOWN", "2: Polling", "10 Gb/sec")
        self.write(self.port(index), dict(zip(("state", "phys_state", "rate"), state, strict=True)))

    def add_ports(self, *, roce=False):
        """Four in use and two uncabled."""
        for index in range(6):
            self.add_port(index, cabled=index < 4, roce=roce)
        return self

    def gpu(self, index):
        return self.nvml["gpus"][GPUS[index]]

    def bind(self, address, driver):
        (self.pci(address) / "driver").unlink(missing_ok=True)
        self.link(self.pci(address) / "driver", f"sys/bus/pci/drivers/{driver}")

    def add_process(self, pid, name, *files):
        self.write(f"proc/{pid}", {"comm": name})
        (self.root / f"proc/{pid}/fd").mkdir()
        for number, file in enumerate(files):
            (self.root / f"proc/{pid}/fd/{number}").symlink_to(file)

    def make_virtual(self):
        self.write("proc", {"cpuinfo": "processor\t: 0\nflags\t\t: fpu sse2 hypervisor"})

    def add_program(self, name, script):
        self.write("bin", {name: f"#!/bin/sh\n{script}"})
        (self.root / "bin" / name).chmod(0o755)
        return str(self.root / "bin" / name)

    def set_sensors(self, *, fans, power):
        self.write(".", {"sys/class/ipmi/ipmi0/dev": "238:0", "bmc/Fan": fans, "bmc/Power Supply": power})
        self.write(".", {"bmc/Power Unit": ""})
        self.add_program("ipmitool", f'test "$1 $2" = "sdr type" && cat "{self.root}/bmc/$3"')

    def save_nvml(self):
        self.write(".", {"nvml.json": json.dumps(self.nvml)})


class Watch:
    """An agent's checks on a machine, and the faults that the service would hold open."""

    def __init__(self, machine: Machine, **settings) -> None:
        self.machine, self.now = machine, 1_800_000_000.0
        self.file = machine.root / "state/checks.json"
        self.entries, self.open = [], {}
        self.restart(**settings)

    def restart(self, **settings):
        machine = self.machine
        host = Host(machine.root, live=True)
        self.checker = Checker("n1", host, AgentSettings(**settings), StateFile(self.file), lambda: self.now)

    def look(self, times=1, *, after=60):
        """The open faults, as `code` or `code@device`, with their levels."""
        self.machine.save_nvml()
        for _ in range(times):
            self.now += after
            self.note(self.checker.check_all())
        return {name: report["level"] for name, report in self.open.items()}

    def note(self, entries):
        self.entries += entries
        for entry in entries:
            if entry["type"] == "report":
                name = "@".join(filter(None, (entry["code"], entry.get("device"))))
                if entry["assertion"] == "occur":
                    self.open[name] = entry
                else:
                    self.open.pop(name, None)

    def verify(self):
        self.machine.save_nvml()
        verdict = self.checker.verify()
        self.note(self.checker.check_all())
        return verdict

    @property
    def node_entry(self):
        return [entry for entry in self.entries if entry["type"] == "node"][-1]

    def listed(self):
        """What the service's inventory would have from the node's last entry."""
        return [DeviceView(**{"parent": None, "serial": None} | device) for device in self.node_entry["devices"]]
