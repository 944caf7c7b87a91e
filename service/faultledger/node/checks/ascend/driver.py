"""Finds the Ascend driver's library and tools, and asks them."""

import os
import re
import sys
from enum import IntEnum

import msgspec
from msgspec import Struct

from faultledger.node.machine.host import Host
from faultledger.node.machine.programs import Finished

TOOL_SECONDS = 10
_LIBRARY, _TOOL = "libdcmi.so", "hccn_tool"


class DcmiError(IntEnum):
    NOT_PERMITTED = -8002
    NO_SUCH_DEVICE = -8008
    NOT_READY = -8012
    NOT_IN_A_CONTAINER = -8013
    OCCUPIED = -8020
    NOT_SUPPORTED = -8255
    NO_LIBRARY = -99999


def error_name(status: int) -> str:
    return next(
        (f"{status} ({each.name.lower().replace('_', ' ')})" for each in DcmiError if each == status), str(status)
    )


class DcmiEvent(Struct):
    severity: int
    text: str = ""


class Chip(Struct):
    """A line of the probe's. A reading that failed is in `errors`."""

    card: int
    chip: int
    errors: dict[str, int] = {}
    physical_id: int | None = None
    address: str | None = None
    model: str | None = None
    serial: str | None = None
    health: int | None = None
    codes: list[str] | None = None
    events: dict[str, DcmiEvent] = {}
    counters: dict[str, int] = {}


class _Start(Struct):
    error: int | None = None


class ChipsReading(Struct):
    done: Finished | None  # None: the host is not live
    error: int | None
    chips: list[Chip]

    @property
    def is_whole(self) -> bool:
        return self.done is not None and self.done.status == 0 and self.error is None


class AscendDriver:
    def __init__(self, host: Host) -> None:
        self._host, self._tool_hangs = host, False
        record = next(host.installed("etc/ascend_install.info"), None)
        chosen = re.search(r"^Driver_Install_Path_Param=/(\S+)", (record and host.read(record)) or "", re.MULTILINE)
        self._folder = f"{chosen[1].rstrip('/') if chosen else 'usr/local/Ascend'}/driver"
        self.libraries = [
            *self._own(f"lib64/driver/{_LIBRARY}"),
            *map(str, host.installed(f"usr/local/dcmi/{_LIBRARY}")),
        ]
        # The library needs its neighbours, which neither a service's nor a container's loader knows of.
        folders = [*self._own("lib64/common"), *self._own("lib64/driver"), os.environ.get("LD_LIBRARY_PATH")]
        self._env = {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}
        self._tool = next(iter(self._own(f"tools/{_TOOL}")), None) or (_TOOL if host.has_program(_TOOL) else None)

    def version(self) -> str | None:
        file = next(self._host.installed(f"{self._folder}/version.info"), None)
        found = re.search(r"^Version=(\S+)", (file and self._host.read(file)) or "", re.MULTILINE)
        return found[1] if found else None

    def probe(self, timeout: float) -> ChipsReading:
        words = [sys.executable, "-S", "-P", "-m", "faultledger.node.machine.dcmi_probe"]
        env = self._env | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        env["FAULTLEDGER_DCMI"] = os.pathsep.join([*self.libraries, _LIBRARY])
        done = self._host.ask("ascend", words, timeout, env)
        lines = [line for line in (done.output if done else "").splitlines() if re.fullmatch(r'\{".*\}', line)]
        error = msgspec.json.decode(lines[0], type=_Start).error if lines else None
        return ChipsReading(done, error, [msgspec.json.decode(line, type=Chip) for line in lines[1:]])

    def port(self, id: str, topic: str) -> str:
        """What hccn_tool says of a chip's network port, or "". Once it has hung, it is asked no more."""
        if not self._tool or self._tool_hangs:
            return ""
        words = [self._tool, "-i", id, f"-{topic}", "-g"]
        try:
            done = self._host.ask(f"{_TOOL} {topic} {id}", words, TOOL_SECONDS, self._env)
        except OSError:
            return ""
        self._tool_hangs = done is not None and done.status is None
        return done.output if done and done.status == 0 else ""

    def _own(self, name: str) -> list[str]:
        return list(dict.fromkeys(map(str, self._host.installed(f"{self._folder}/{name}"))))
