"""A program that reads Ascend NPUs through the driver's DCMI library, prints a JSON line for each chip, and exits.

It is a process of its own for the reasons that `nvml_probe` gives. It judges nothing: `checks.ascend` does.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from ctypes import CDLL, Structure, byref, c_char, c_int, c_ubyte, c_uint, c_ulonglong, c_ushort
from typing import Any

NO_LIBRARY, NOT_SUPPORTED = -99999, -8255
_MOST_CARDS, _MOST_CODES = 64, 128
_DDR, _HBM, _VDIE = 0, 2, 1
_ECC_COUNTS = (
    "ecc_corrected", "ecc_uncorrected", "ecc_corrected_lifetime", "ecc_uncorrected_lifetime",
    "retired_pages_corrected", "retired_pages_uncorrected", "pending_pages_corrected", "pending_pages_uncorrected",
)  # fmt: skip


class _EventStruct(Structure):
    """`struct dcmi_event`, with its one kind of content."""

    _fields_ = (
        ("type", c_int),
        ("padding", c_int),
        ("code", c_uint),
        ("device", c_ushort),
        ("place", c_ubyte * 4),
        ("severity", c_ubyte),
        ("assertion", c_ubyte),
        ("serial_numbers", c_int * 2),
        ("raised", c_ulonglong),
        ("name", c_char * 256),
        ("rest", c_ubyte * 64),
    )


class _CallFailed(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class _Dcmi:
    def __init__(self, paths: list[str]) -> None:
        for path in paths:
            with suppress(OSError):
                self._library = CDLL(path, os.RTLD_GLOBAL)  # as MindCluster loads it
                return
        raise _CallFailed(NO_LIBRARY)

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._library, f"dcmi_{name}", None)
        if status := function(*arguments) if function else NOT_SUPPORTED:
            raise _CallFailed(status)

    def number(self, name: str, *arguments: int) -> int:
        result = c_uint()
        self.call(name, *arguments, byref(result))
        return result.value

    def cards(self) -> list[int]:
        count, cards = c_int(), (c_int * _MOST_CARDS)()
        self.call("get_card_list", byref(count), cards, _MOST_CARDS)
        return list(cards[: count.value])

    def physical_id(self, card: int, chip: int) -> int:
        logical = c_int()
        self.call("get_device_logic_id", byref(logical), card, chip)
        return self.number("get_device_phyid_from_logicid", logical.value)

    def address(self, card: int, chip: int) -> str:
        info = (c_uint * 16)()
        self.call("get_device_pcie_info_v2", card, chip, info)
        return "{:04x}:{:02x}:{:02x}.{:x}".format(*info[4:8])

    def model(self, card: int, chip: int) -> str:
        info = (c_char * 32 * 5)()
        self.call("get_device_chip_info", card, chip, info)
        return " ".join(text.value.decode(errors="replace") for text in info[:2]).strip()

    def serial(self, card: int, chip: int) -> str | None:
        die = (c_uint * 5)()
        self.call("get_device_die_v2", card, chip, _VDIE, die)
        return "".join(f"{word:08X}" for word in die) if any(die) else None

    def health(self, card: int, chip: int) -> int:
        return self.number("get_device_health", card, chip)

    def codes(self, card: int, chip: int) -> list[str]:
        count, codes = c_int(), (c_uint * _MOST_CODES)()
        self.call("get_device_errorcode_v2", card, chip, byref(count), codes, _MOST_CODES)
        return [f"{code:X}" for code in codes[: count.value] if code]  # spelled as MindCluster does

    def events(self, card: int, chip: int) -> dict[str, Any]:
        count, events = c_int(), (_EventStruct * _MOST_CODES)()
        self.call("get_device_current_fault_event", card, chip, events, _MOST_CODES, byref(count))
        return {
            f"{event.code:X}": {"severity": event.severity, "text": event.name.decode(errors="replace")}
            for event in sorted(events[: count.value], key=lambda event: event.severity)
        }

    def counters(self, card: int, chip: int) -> dict[str, int]:
        """Of its HBM, or of its DDR if it has none."""
        info = (c_uint * 16)()
        try:
            self.call("get_device_ecc_info", card, chip, _HBM, info)
        except _CallFailed as refusal:
            if refusal.status != NOT_SUPPORTED:
                raise
            self.call("get_device_ecc_info", card, chip, _DDR, info)
        counts = zip(_ECC_COUNTS, info[1:], strict=False)
        return {name: count for name, count in counts if count != 0xFFFFFFFF} if info[0] else {}


def _read(dcmi: _Dcmi, card: int, chip: int) -> dict[str, Any]:
    reading: dict[str, Any] = {"card": card, "chip": chip, "errors": {}}

    def take(call: Callable[[int, int], Any]) -> None:
        try:
            reading[call.__name__] = call(card, chip)
        except _CallFailed as refusal:
            reading["errors"][call.__name__] = refusal.status

    for call in (dcmi.physical_id, dcmi.address, dcmi.model, dcmi.serial, dcmi.health, dcmi.codes, dcmi.counters):
        take(call)
    if reading.get("codes"):
        take(dcmi.events)
    return reading


def main(paths: list[str]) -> None:
    try:
        dcmi = _Dcmi(paths)
        dcmi.call("init")
        cards = dcmi.cards()
    except _CallFailed as refusal:
        print(json.dumps({"error": refusal.status}))
        return
    print(json.dumps({"error": None}), flush=True)
    for card in cards:
        with suppress(_CallFailed):  # its chips are missed
            for chip in range(dcmi.number("get_device_num_in_card", card)):
                print(json.dumps(_read(dcmi, card, chip)), flush=True)


if __name__ == "__main__":
    main(os.environ["FAULTLEDGER_DCMI"].split(os.pathsep))
