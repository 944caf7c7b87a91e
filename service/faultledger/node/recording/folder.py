"""A recording, and the folder that holds it.

The folder has only plain files, so that any archive can carry it. Links are listed in its index instead.
"""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from faultledger.errors import UserError
from faultledger.node.settings import AgentSettings, load_settings
from faultledger.node.state import ChecksState

INDEX, _SETTINGS, _STATE = "recording.json", "agent.toml", "checks.json"
_FORMAT = 1
_MOST_MIB = 64
_MOST_DEPTH = 100
_LATEST_TIME = 2**33


class ProgramOutput(Struct, omit_defaults=True):
    """A program's, or why it could not start."""

    status: int | None = None
    output: str = ""
    errors: str = ""
    errno: int | None = None


class RecordingIndex(Struct, kw_only=True):
    """A place is a path from the node's root, with no link in it."""

    format: int = _FORMAT
    node: str
    time: Annotated[float, Meta(ge=0, le=_LATEST_TIME)]
    files: list[str] = []  # places that are saved
    present: list[str] = []  # places that were seen and not read
    hung: list[str] = []  # places whose reading never returned
    links: dict[str, str] = {}
    answers: dict[str, list[ProgramOutput]] = {}  # by command line, in order
    facts: dict[str, bool] = {}


@dataclass
class Recording:
    index: RecordingIndex
    files: dict[str, bytes]
    settings: dict[str, Any]  # as in agent.toml
    state: str  # as in the state file


def settings_to_keep(settings: AgentSettings) -> dict[str, Any]:
    """Those that are set and can change a finding. A command may hold a secret, and a path is of no use elsewhere."""
    chosen, default = (msgspec.to_builtins(each, enc_hook=float) for each in (settings, AgentSettings()))
    return {
        key: value
        for key, value in chosen.items()
        if value != default[key] and key != "command" and not isinstance(value, str)
    }


def is_a_recording(folder: Path) -> bool:
    return os.path.lexists(folder / INDEX)


def make_empty(folder: Path, sources: list[Path]) -> None:
    for source in sources:
        if Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(source)):
            raise UserError(f"--record {folder} is inside {source}, which the checks read: name a folder outside it")
    try:
        if os.path.lexists(folder) and not folder.is_dir():
            raise UserError(f"--record {folder} is not a folder: name a new or empty folder")
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UserError(f"--record {folder} is not empty: name a new or empty folder")
    except OSError as error:
        raise UserError(f"--record {folder} cannot be made: {error.strerror}") from None


def save(recording: Recording, folder: Path) -> None:
    """Into an empty folder, which is left empty if that fails."""
    index = msgspec.to_builtins(recording.index) | {"files": sorted(recording.files)}
    settings = "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in recording.settings.items()
    )
    # The index goes first, so that a recording that was cut short is refused, and not read as a healthy node.
    own = {INDEX: json.dumps(index, indent=1) + "\n", _SETTINGS: settings, _STATE: recording.state}
    contents = {name: text.encode() for name, text in own.items()} | recording.files
    try:
        for name, data in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                file.write(data)
        for name in ("sys", "proc"):
            (folder / name).mkdir(exist_ok=True)
    except OSError as error:
        for path in {folder / Path(name).parts[0] for name in contents}:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.exists():
                path.unlink()
        raise UserError(f"--record {folder} cannot be written: {error.strerror}") from None


class LoadedRecording(Struct):
    index: RecordingIndex
    files: dict[str, bytes]
    settings: AgentSettings
    state: ChecksState


def load(folder: Path) -> LoadedRecording:
    """It may come from a stranger, so only plain files inside the folder are opened."""
    folder, room = folder.resolve(), _MOST_MIB * 2**20

    def read(name: str) -> bytes:
        nonlocal room
        path = folder / name
        if not path.is_relative_to(folder) or os.path.realpath(path) != str(path):
            raise ValueError(f"{name!r} is a link, or is outside the folder")
        if not path.is_file():
            raise ValueError(f"{name!r} is {'not a plain file' if path.exists() else 'missing: copy the whole folder'}")
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size, room) + 1)
        if (room := room - len(data)) < 0:
            raise ValueError(f"it is larger than {_MOST_MIB} MiB")
        return data

    try:
        index = _index(read(INDEX))
        read(_SETTINGS)
        files = {name: read(name) for name in index.files}
        return LoadedRecording(
            index, files, load_settings(folder / _SETTINGS), _decode(_STATE, read(_STATE), ChecksState)
        )
    except (OSError, ValueError) as error:
        raise UserError(f"the recording in {folder} cannot be read: {error}") from None


def _index(data: bytes) -> RecordingIndex:
    if (found := _decode(INDEX, data, dict).get("format")) != _FORMAT:
        raise ValueError(f"its format is {found!r}, not {_FORMAT}: a newer faultledger may read it")
    index: RecordingIndex = _decode(INDEX, data, RecordingIndex)
    if any(place.count("/") > _MOST_DEPTH for place in (*index.files, *index.present, *index.links, *index.hung)):
        raise ValueError(f"{INDEX} has a path of over {_MOST_DEPTH} parts")
    return index


def _decode(name: str, data: bytes, kind: type) -> Any:
    try:
        return msgspec.convert(json.loads(data), kind, str_keys=True)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None
