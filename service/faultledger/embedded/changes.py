"""How a second `up` hands new flags to the one that runs: through two files, since a socket's path must be short."""

import itertools
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Struct

from faultledger import files
from faultledger.embedded.folder import DataFolder, write_privately
from faultledger.embedded.options import Changes
from faultledger.errors import UserError

_REQUEST, _ANSWER = "change.json", "changed.json"
_PATIENT_ROUNDS = 50


class _ChangeRequest(Struct):
    id: str
    changes: Changes


class _ChangeAnswer(Struct):
    id: str
    text: str
    ok: bool


def ask(folder: DataFolder, changes: Changes, warn: Callable[[str], None]) -> str:
    """Returns what the running `up` says, once it has made the changes."""
    request, answer_file = _ChangeRequest(secrets.token_hex(8), changes), folder.path / _ANSWER
    with (folder.path / "change.lock").open("a") as turn:
        files.lock(turn, wait=True)
        write_privately(folder.path / _REQUEST, request)
        try:
            for rounds in itertools.takewhile(lambda _: folder.is_claimed(), itertools.count()):
                if rounds == _PATIENT_ROUNDS and (folder.path / _REQUEST).exists():
                    warn("waiting for the running `up`, which is still starting. One of an older version never answers")
                with suppress(FileNotFoundError):
                    answer = msgspec.json.decode(answer_file.read_bytes(), type=_ChangeAnswer)
                    answer_file.unlink()
                    if answer.id == request.id:
                        if answer.ok:
                            return answer.text
                        raise UserError(answer.text)
                time.sleep(0.1)
        finally:
            (folder.path / _REQUEST).unlink(missing_ok=True)
    raise UserError("the running `faultledger up` stopped before it answered. Start it, and ask again")


def answer(folder: DataFolder, change: Callable[[Changes], str]) -> None:
    """Carries out the request, if there is one."""
    try:
        request = msgspec.json.decode((folder.path / _REQUEST).read_bytes(), type=_ChangeRequest)
        (folder.path / _REQUEST).unlink()
    except (OSError, msgspec.DecodeError):
        return
    try:
        outcome = _ChangeAnswer(request.id, change(request.changes), ok=True)
    except UserError as error:
        outcome = _ChangeAnswer(request.id, f"{error}\nNothing was changed.", ok=False)
    write_privately(folder.path / _ANSWER, outcome)
