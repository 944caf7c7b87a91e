"""Synthetic Ascend NPUs for a `Machine`, with stand-ins for the driver's library and for hccn_tool."""

import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from tests.node.machines import STAND_IN
from tests.support.programs import need_program

DRIVER = "usr/local/Ascend/driver"
BUSES = (0x61, 0xDB, 0xB2, 0x3E, 0x60, 0xDA, 0xB1, 0x3D)  # by id, which is not their order on the bus
HCCN_TOOL = '#!/bin/sh\nwhile IFS= read -r line; do echo "$line"; done < "$0.$2$3"'
LIMITS = "".join(f"{side}xPower High Thres   : 3.5481 mW\n{side}xPower Low Thres    : 0.1445 mW\n" for side in "TR")


@cache
def library() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "libdcmi.so")
        subprocess.run(
            [need_program("cc"), "-shared", "-fPIC", "-w", "-o", built, STAND_IN / "dcmi.c", "-ldl"], check=True
        )
        return built.read_bytes()


@dataclass
class Chip:
    card: int
    chip: int
    bus: int
    name: str
    status: int = 0
    health: int = 0
    corrected: int = 3
    uncorrected: int = 0
    codes: dict[int, int] = field(default_factory=dict)  # and their severities

    @property
    def address(self):
        return f"0000:{self.bus:02x}:00.0"


def board():
    return {id: Chip(id, 0, bus, "910B3") for id, bus in enumerate(BUSES)}


def two_dies():
    """As on an A3 board: each die has its own address."""
    return {id: Chip(id // 2, id % 2, 0x9F - 2 * id, "910_9392") for id in range(16)}


def duo_cards():
    """Both chips of a card are at one address, and there is no network port."""
    return {id: Chip(2 + id // 2 * 3, id % 2, 0x41 + id // 2, "310P3") for id in range(4)}


class Npus:
    def __init__(self, machine, chips=None, *, has_library=True):
        self.machine, self.chips = machine, chips or board()
        self.start, self.hangs, self.has_events = 0, False, True
        for id in {chip.address: id for id, chip in self.chips.items()}.values():
            self.plug(id)
        machine.write(machine.add_pci("0000:75:00.0", 0x19E5, 0x120000, driver="hisi_zip"), {"device": "0xa250"})
        if has_library:
            self.install()

    def plug(self, id):
        chip = self.chips[id]
        folder = self.machine.add_pci(chip.address, 0x19E5, 0x120000, driver="devdrv_device_driver")
        self.machine.write(folder, {"device": "0xd500" if "310P" in chip.name else "0xd802"})

    def install(self):
        files = {"lib64/driver/libdcmi.so": library(), "version.info": "Version=23.0.7", "tools/hccn_tool": HCCN_TOOL}
        self.machine.write(DRIVER, files)
        (self.machine.root / DRIVER / "tools/hccn_tool").chmod(0o755)
        for id in self.chips:
            self.set_link(id, "UP")
            lanes = "".join(f"{side}x Power{lane}            : 1.0189 mW\n" for lane in range(4) for side in "TR")
            self.answer(
                id, "optical", f"present              : present\nvendor serial number : V8BD6H2503{id}\n{lanes}{LIMITS}"
            )
            self.answer(id, "stat", "packet statistics:\nmac_rx_total_pkt_num:900\nroce_rx_err_pkt_num:7")
        self.save()

    def answer(self, id, topic, text):
        self.machine.write(DRIVER, {f"tools/hccn_tool.{id}-{topic}": text})

    def set_link(self, id, state, times_up=1):
        self.answer(id, "link", f"link status: {state}")
        self.answer(id, "link_stat", f"[devid {id}]link up count       : {times_up}")

    def change(self, id, **readings):
        self.chips[id] = replace(self.chips[id], **readings)
        self.save()

    def save(self, without=()):
        lines = [f"{self.start} {self.hangs:d} {self.has_events:d}"]
        for id, chip in self.chips.items():
            if id not in without:
                fields = chip.card, chip.chip, id, f"{chip.bus:x}", chip.name, chip.status, chip.health
                codes = (number for pair in chip.codes.items() for number in pair)
                lines.append(" ".join(map(str, (*fields, chip.corrected, chip.uncorrected, len(chip.codes), *codes))))
        self.machine.write(DRIVER, {"lib64/driver/libdcmi.so.scene": "\n".join(lines)})

    def remove(self, *ids):
        for address in {self.chips[id].address for id in ids}:
            self.machine.remove_pci(address)
        self.save(without=ids)
