"""A recording with nothing that names its machine, its site or its users, and with the same findings."""

import re
from pathlib import PurePosixPath
from typing import Any

from msgspec.structs import replace

from faultledger.model.names import matches
from faultledger.node.recording.folder import ProgramOutput, Recording
from faultledger.node.recording.identifiers import HOMES, Identifiers
from faultledger.node.settings import AgentSettings

_HOSTNAME = "proc/sys/kernel/hostname"
_IDENTIFIER_FILE = re.compile(r".*(serial(_number)?|[ug]uid|unique_id|boot_id|asset_tag)|node_desc|address")
_NAMED_BY_THE_SITE = ("net", "infiniband")  # folders
_SWITCH_MARK = re.compile(rb"(?:SMDL=)?SW_MNG")
_PCI_HEADER_BYTES = 64  # a device's serial number comes after it
_VERSION = re.compile(r"[0-9.]+\s*")
# Words of paths that the checks look for, or that any machine has.
_COMMON_WORD = re.compile(
    r"dev|mapper|disk|sys|fs|proc|run|var|lib|log|tmp|usr|opt|mnt|etc|boot|home|root|local|scratch|data|none|(dev)?tmpfs"
    r"|sysfs|cgroup2?|overlay|kubelet|pods|volumes?|subpaths|volumeDevices|plugins|kubernetes|io|csi|(md|loop|nvme)[0-9]*"
    r"|(rbd|nbd|drbd)[0-9p]*|etherd|scini[a-z]{0,2}[0-9]*"
)
_PATH_WORD = re.compile(r"\\[0-7]{3}|[^\W_]+")  # or an escaped character
_PLAIN_WORD = re.compile(r"[A-Za-z]+[0-9]{0,2}")
_PLAIN_OPTIONS = ("errors", "mode", "size", "vers")
_NOT_IN_A_SETTING = re.compile(r"[^\w/.:-]")
_DISK = re.compile(r"/dev/[\w-]+")


def without_identifiers(recording: Recording, settings: AgentSettings) -> Recording:
    anonymiser = _Anonymiser(recording, settings)
    anonymiser.copy()  # which learns the values that have a label in one place and none in another
    return anonymiser.copy()


class _Anonymiser:
    def __init__(self, recording: Recording, settings: AgentSettings) -> None:
        self._recording, self._settings, self._ids = recording, settings, Identifiers()
        self._daemons = ["kthreadd", *AgentSettings().gpu_daemons]
        self._ignored_mounts: set[str] = set()
        self._names: dict[str, str] = {}
        index = recording.index
        places = [PurePosixPath(place).parts for place in (*recording.files, *index.present, *index.links)]
        kernel_names = {
            name.lower()
            for parts in places
            for parent, name in zip(("", *parts), parts, strict=False)
            if parent not in _NAMED_BY_THE_SITE
        }
        hosts = [index.node, recording.files.get(_HOSTNAME, b"").decode(errors="replace").strip()]
        self._host_words = set(_PATH_WORD.findall(" ".join(hosts).lower()))
        for host in hosts:
            self._ids.add_host(host, kernel_names)

    def copy(self) -> Recording:
        recording, index, place = self._recording, self._recording.index, self._place
        self._names.clear()
        files = {
            place(name): new for name, data in recording.files.items() if (new := self._file(name, data)) is not None
        }
        index = replace(
            index,
            node=self._ids.words(index.node),
            present=list(map(place, index.present)),
            hung=list(map(place, index.hung)),
            links={place(name): place(target) for name, target in index.links.items()},
            answers={self._ids.text(line): list(map(self._answer, each)) for line, each in index.answers.items()},
        )
        return Recording(index, files, self._new_settings(), self._ids.text(recording.state))

    def _place(self, place: str) -> str:
        """Name by name, so that a link still leads to its target."""
        names = place.split("/")
        for name in set(names) - self._names.keys():
            self._names[name] = self._ids.text(name)
        pairs = zip(["", *names], names, strict=False)
        return "/".join(
            self._ids.words(name) if HOMES.fullmatch(parent) and name != "kubernetes" else self._names[name]
            for parent, name in pairs
        )

    def _answer(self, answer: ProgramOutput) -> ProgramOutput:
        return replace(answer, output=self._ids.text(answer.output), errors=self._ids.message(answer.errors))

    def _file(self, place: str, data: bytes) -> bytes | None:
        """None for one that is left out."""
        name, text = PurePosixPath(place).name, data.decode(errors="surrogateescape")
        if name == "vpd":
            return bytes(len(data)) if not (mark := _SWITCH_MARK.search(data)) else _only(mark)
        if name == "config":
            return data[:_PCI_HEADER_BYTES].ljust(len(data), b"\0")
        if name == "comm":  # a search for one process reads the names of all
            return data if any(matches(daemon, text.strip()) for daemon in self._daemons) else None
        if place == _HOSTNAME:
            text = self._ids.words(text)
        elif name in ("mountinfo", "mounts"):
            text = "".join(f"{self._mount(line, is_short=name == 'mounts')}\n" for line in text.splitlines())
        elif _IDENTIFIER_FILE.fullmatch(name):
            text = self._ids.value(text.replace("\0", "").strip()) + "\n"
        elif not (name.endswith("version") and _VERSION.fullmatch(text)):
            text = self._ids.text(text)
        return text.encode(errors="surrogateescape")

    def _mount(self, line: str, *, is_short: bool) -> str:
        """Any word of a path or of an option's value may name a person, a project or a server."""
        own, _, filesystem = (part.split() for part in line.partition(" - "))
        if is_short and len(fields := line.split()) >= 4:
            device, point, kind, options = fields[:4]
            return " ".join([*self._device_and_point(device, point), kind, self._options(options), *fields[4:6]])
        if not is_short and len(own) >= 6 and len(filesystem) == 3:
            kind, device, options = filesystem
            device, point = self._device_and_point(device, own[4])
            return " ".join(
                [
                    *own[:3],
                    self._path(own[3], keeps_top=False),
                    point,
                    *own[5:],
                    "-",
                    kind,
                    device,
                    self._options(options),
                ]
            )
        return self._ids.words(line)

    def _device_and_point(self, device: str, point: str) -> tuple[str, str]:
        new = self._path(device), self._path(point, keeps_top=device.startswith("/dev/"))
        # A wildcard may stand for part of a word, which the new word does not have.
        for old_name, new_name in zip((device, point), new, strict=True):
            if self._settings.ignores(_unescaped(old_name)):
                self._ignored_mounts.add(_NOT_IN_A_SETTING.sub("*", _unescaped(new_name)))
        return new

    def _path(self, path: str, *, keeps_top: bool = True) -> str:
        """The kernel's name for a disk stays. So may a folder in `/`, since a fault's message has it."""
        if _DISK.fullmatch(path) and self._host_words.isdisjoint(_PATH_WORD.findall(path.lower())[1:]):
            return path
        top = len(path.split("/")[1]) if keeps_top and path.startswith("/") else 0

        def new(word: re.Match[str]) -> str:
            is_plain = 0 < word.start() <= top and _PLAIN_WORD.fullmatch(word[0])
            if is_plain and not any(host in word[0].lower() for host in self._host_words):
                return word[0]
            return word[0] if word[0][0] == "\\" or _COMMON_WORD.fullmatch(word[0]) else self._ids.words(word[0])

        return _PATH_WORD.sub(new, path)

    def _options(self, options: str) -> str:
        pairs = (option.partition("=") for option in options.split(","))
        return ",".join(
            key + equals + (value if key in _PLAIN_OPTIONS else self._ids.words(value)) for key, equals, value in pairs
        )

    def _new_settings(self) -> dict[str, Any]:
        def new(item: str) -> str:
            return self._path(item) if "/" in item else self._ids.text(item)

        settings = {
            key: [new(item) if isinstance(item, str) else item for item in value] if isinstance(value, list) else value
            for key, value in self._recording.settings.items()
        }
        if self._ignored_mounts:
            settings["ignore"] = list(dict.fromkeys([*settings["ignore"], *sorted(self._ignored_mounts)]))
        return settings


def _only(mark: re.Match[bytes]) -> bytes:
    """The rest of a card's product data is its serial and its addresses, in fields of the vendor's own."""
    return (bytes(mark.start()) + mark[0]).ljust(len(mark.string), b"\0")


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)
