"""What a site tells the agent that it cannot find out by itself: one TOML file, the same for nodes of one kind."""

import json
import re
import shlex
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from faultledger.errors import UserError
from faultledger.model.levels import PRE_SEPARATE, parse_level
from faultledger.model.names import device_key, matches, nearest
from faultledger.model.times import parse_duration

DEFAULT_FILE = Path("/etc/faultledger/agent.toml")
_MAX_BYTES = 2**20
# They hold GPUs open on an idle node. The kernel cuts a process's name at 15 characters.
_GPU_DAEMONS = (
    "nvidia-persiste", "nv-fabricmanage", "nv-hostengine", "nvidia-imex", "nvidia-powerd", "nvidia-gridd", "nvsm*",
    "nvidia-device-p", "nvidia-cuda-mps", "nvidia-smi", "dcgm-exporter", "gpu-feature-dis", "gpu-kubelet-plu", "slurmd",
    "rdcd", "gpuagent", "k8s-device-plug",
)  # fmt: skip

Positive = Annotated[float, Meta(gt=0)]


class Seconds(float):
    """Written as a number, or as text such as `5m`."""


class SiteCommand(Struct, kw_only=True, forbid_unknown_fields=True):
    """A check of the site's own."""

    name: str
    run: str | list[str]
    kind: Literal["exit", "nagios", "nhc", "dcgm"] = "exit"
    when: Literal["background", "verify"] = "background"
    every: Seconds = Seconds(300)
    timeout: Seconds = Seconds(300)
    level: str = PRE_SEPARATE.name
    repair: Literal["reboot"] | None = None

    def __post_init__(self) -> None:
        self.level = parse_level(self.level)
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
    kernel_patterns: str | None = None
    gpu_daemons: list[str] = field(default_factory=lambda: list(_GPU_DAEMONS))
    wait_for_processes: Seconds = Seconds(1200)
    decline_resets_after: Seconds | None = None
    reset_timeout: Seconds = Seconds(300)
    reboot_timeout: Seconds = Seconds(900)
    commands: list[SiteCommand] = field(default_factory=list, name="command")

    def __post_init__(self) -> None:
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
        return msgspec.convert(
            tomllib.loads(data.decode(json.detect_encoding(data))), AgentSettings, strict=False, dec_hook=_seconds
        )
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: is not valid TOML, such as `gpus = 8`: {error}") from None
    except (ValueError, msgspec.ValidationError) as error:
        unknown = re.search(r"unknown field `(.*?)`", str(error))
        keys = AgentSettings.__struct_encode_fields__ + SiteCommand.__struct_encode_fields__
        raise UserError(f"{path}: {error}{nearest(unknown[1], keys) if unknown else ''}") from None


def _seconds(_: type, value: Any) -> Seconds:
    return Seconds(parse_duration(value))
