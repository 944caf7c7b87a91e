"""What a site tells the agent that it cannot find out by itself: one TOML file, the same for nodes of one kind."""

import json
import os
import re
import shlex
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct, field

from faultledger.errors import UserError
from faultledger.model.levels import LEVELS, PRE_SEPARATE, parse_level
from faultledger.model.names import device_key, matches, nearest
from faultledger.model.times import parse_duration, quoted

DEFAULT_FILE = Path("/etc/faultledger/agent.toml")
_MAX_BYTES = 2**20
# They hold GPUs open on an idle node. The kernel cuts a process's name at 15 characters.
_GPU_DAEMONS = (
    "nvidia-persiste", "nv-fabricmanage", "nv-hostengine", "nvidia-imex", "nvidia-powerd", "nvidia-gridd", "nvsm*",
    "nvidia-device-p", "nvidia-cuda-mps", "nvidia-smi", "dcgm-exporter", "gpu-feature-dis", "gpu-kubelet-plu", "slurmd",
    "rdcd", "gpuagent", "k8s-device-plug", "nvidia-gpu-devi", "gpud", "compute-domain-", "nvidia-mig-mana",
    "nvidia-validato", "nvlsm", "amd-smi", "rocm-smi", "amd-metrics-exp", "npu-smi", "npu-exporter",
    "device-plugin", "hccn_tool",
)  # fmt: skip

_PROCESS_NAME_LENGTH = 15
_TASK_TIMEOUT = "3h"  # under the service's four, and long enough that no upgrade is cut short
_LISTS = ("ports", "writable", "ignore", "skip", "gpu_daemons")
_PORT = re.compile(r"[a-z0-9_.*-]+(:[0-9*]+)?|[0-9a-f:.*]+", re.IGNORECASE)
# A name that has no space in it, as a sensor's or a mount point's may.
_ONE_WORD = re.compile(r"/.*|[\w*]*_\w*[0-9*](:[0-9*]+)?|(mc|ib|eth)[0-9]+|[0-9a-fA-F:]+:[0-9a-fA-F]{2}(\.[0-7])?")

Positive = Annotated[float, Meta(gt=0, le=10**9)]
Kind = Literal["exit", "nagios", "nhc", "dcgm"]
When = Literal["background", "verify", "task"]
Repair = Literal["reboot"]
_CHOICES = {"kind": get_args(Kind), "when": get_args(When), "repair": get_args(Repair)}


class Seconds(float):
    """Written as a number, or as text such as `5m`."""


class SiteCommand(Struct, kw_only=True, forbid_unknown_fields=True):
    """A check or a task of the site's own."""

    name: str
    run: str | list[str]
    kind: Kind = "exit"
    when: When = "background"
    every: Seconds = Seconds(300)
    timeout: Seconds = Seconds(300)
    level: str = PRE_SEPARATE.name
    repair: Repair | None = None

    def __post_init__(self) -> None:
        try:
            self.level = parse_level(self.level)
        except ValueError as error:
            choices = "" if LEVELS[0] in str(error) and LEVELS[1] in str(error) else f": use one of {', '.join(LEVELS)}"
            raise ValueError(f"{error}{choices}") from None
        if isinstance(self.run, list) and len(self.run) == 1 and not os.path.exists(self.run[0]):
            self.run = self.run[0]  # a whole command line in one item
        if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", self.name):
            raise ValueError("`name` takes up to 64 small letters, digits, dots, dashes and underscores")
        if not self.words or any("\0" in word for word in self.words):
            raise ValueError("`run` must be a command")
        if min(self.every, self.timeout) <= 0:
            raise ValueError("`every` and `timeout` must be longer than 0")

    @property
    def words(self) -> list[str]:
        return shlex.split(self.run) if isinstance(self.run, str) else self.run


class AgentSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    gpus: Annotated[int, Meta(ge=0, le=1024)] | None = None
    memory_gib: Positive | None = None
    ports: list[str] = []
    port_rate: Positive | None = None
    writable: list[str] = field(default_factory=lambda: ["/tmp", "/var", "/scratch"])
    ignore: list[str] = []
    skip: list[str] = []
    boot_grace: Seconds = Seconds(300)
    nvml_timeout: Seconds = Seconds(60)
    nvml_library: str | None = None
    kernel_patterns: str | None = None
    gpu_daemons: list[str] = field(default_factory=lambda: list(_GPU_DAEMONS))
    wait_for_processes: Seconds = Seconds(1200)
    decline_resets_after: Seconds | None = None
    reset_timeout: Seconds = Seconds(300)
    reboot_timeout: Seconds = Seconds(900)
    python: str = "python3"
    pair_host: str = "{node}"
    pair_port: Annotated[int, Meta(ge=1, le=65520)] = 18600
    fabric_floor: Positive | None = None
    nccl_tests: str | None = None
    commands: list[SiteCommand] = field(default_factory=list, name="command")

    def __post_init__(self) -> None:
        self.ports = [_port(word) for item in _items(self.ports) for word in item.split()]
        self.skip = [word.lower() for item in _items(self.skip) for word in item.split()]
        self.ignore = [word for item in _items(self.ignore) for word in _words_if_several(item)]
        self.writable = [
            os.path.normpath(path) for item in _items(self.writable) for path in re.split(r"\s+(?=/)", item)
        ]
        daemons = (word for item in _items(self.gpu_daemons) for word in (item, *item.split()))
        self.gpu_daemons = list(dict.fromkeys(name if "*" in name else name[:_PROCESS_NAME_LENGTH] for name in daemons))
        for key, paths in (("writable", self.writable), ("nvml_library", [self.nvml_library or "/"])):
            if wrong := next((path for path in paths if not path.startswith("/")), None):
                raise ValueError(f"`{key}` has {quoted(wrong)}, which is not a path from the root, such as /{wrong}")
        if "{node}" not in self.pair_host:
            raise ValueError("`pair_host` must have {node} in it, as in {node}-ib")
        if self.nccl_tests is not None and not any("{second}" in word for word in shlex.split(self.nccl_tests)):
            raise ValueError("`nccl_tests` must be a command that names both nodes, as {first} and {second}")
        names = [command.name for command in self.commands]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two commands are named '{twice}'")
        for key in ("nvml_timeout", "reset_timeout", "reboot_timeout"):
            if getattr(self, key) <= 0:
                raise ValueError(f"`{key}` must be longer than 0")

    def ignores(self, *names: str) -> bool:
        """Whether `ignore` matches any of one part's names."""
        return any(matches(device_key(pattern), device_key(name)) for pattern in self.ignore for name in names)


def load_settings(path: Path) -> AgentSettings:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ValueError("is larger than 1 MiB")
        document = _tidied(tomllib.loads(data.decode(json.detect_encoding(data))))
        return msgspec.convert(document, AgentSettings, strict=False, dec_hook=_seconds)
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: is not valid TOML, such as `gpus = 8`: {error}") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise UserError(f"{path}: {error}") from None


def _tidied(document: dict[str, Any]) -> dict[str, Any]:
    """Takes one item for a list of one, and names the right keys and choices where it finds a wrong one."""
    own_keys = AgentSettings.__struct_encode_fields__
    _check_keys(document, own_keys)
    for key in (*_LISTS, "command"):
        if isinstance(document.get(key), str | dict):
            document[key] = [document[key]]
    commands = document.get("command")
    for command in commands if isinstance(commands, list) else ():
        if not isinstance(command, dict):
            raise ValueError("each command is a table that begins with [[command]], and has a `name` and a `run`")
        if misplaced := next((key for key in command if key in own_keys), None):
            raise ValueError(f"`{misplaced}` is under a [[command]], so it belongs to that: move it above the first")
        _check_keys(command, SiteCommand.__struct_encode_fields__)
        for key in _CHOICES.keys() & command.keys():
            word, choices = str(command[key]).strip().lower(), _CHOICES[key]
            if word not in choices:
                raise ValueError(f"`{key}` is {quoted(command[key])}{nearest(word, choices)}: use {', '.join(choices)}")
            command[key] = word
        if command.get("when") == "task":
            command.setdefault("timeout", _TASK_TIMEOUT)
    return document


def _check_keys(table: dict[str, Any], keys: tuple[str, ...]) -> None:
    for key in table:
        if key not in keys:
            raise ValueError(f"{quoted(key)} is not a key{nearest(key, keys)}: the keys are {', '.join(keys)}")


def _items(typed: list[str]) -> list[str]:
    """Several are often typed into one pair of quotes."""
    for item in typed:
        if re.search(r"[\[{]", item):
            raise ValueError(f"{quoted(item)} has a range or a list inside it: write each name, or use * as a wildcard")
    parts = (part.strip().strip("'\"").strip() for item in typed for part in re.split(r"[,;\n\uff0c\u3001]", item))
    return [part for part in parts if part]


def _words_if_several(item: str) -> list[str]:
    return item.split() if all(map(_ONE_WORD.fullmatch, item.split())) else [item]


def _port(word: str) -> str:
    """Also as NCCL_IB_HCA and `rdma link` write one."""
    port = word.removeprefix("=").replace("/", ":")
    if not _PORT.fullmatch(port):
        raise ValueError(f"`ports` has {quoted(word)}, which is not a port such as mlx5_0 or mlx5_0:1")
    return port


def _seconds(_: type, value: Any) -> Seconds:
    return Seconds(parse_duration(value))
