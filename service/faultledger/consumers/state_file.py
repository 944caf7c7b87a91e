"""What a long-running command remembers, in a JSON file that one process holds at a time and replaces whole."""

from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from faultledger.errors import UserError
from faultledger.files import lock, replacing

T = TypeVar("T")


class LockedStateFile(Generic[T]):
    """`holder` and `noun` are for messages: "another follower is using the cursor"."""

    def __init__(self, path: Path, kind: type[T], *, holder: str, noun: str) -> None:
        self.path, self._kind, self._noun = path, kind, noun
        self._saved = b""
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = Path(f"{path}.lock").open("w")  # noqa: SIM115
            if not lock(self._lock):
                raise UserError(f"another {holder} is using the {noun} {path}")
        except OSError as error:
            raise UserError(f"cannot keep a {noun} in {path}: {error.strerror}") from None

    def load(self) -> T | None:
        try:
            content = self.path.read_bytes()
            return msgspec.json.decode(content, type=self._kind) if content.strip() else None
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UserError(f"cannot read the {self._noun} {self.path}: {error.strerror}") from None
        except (msgspec.DecodeError, UnicodeDecodeError):
            advice = "name another file, or delete it to start anew"
            raise UserError(f"{self.path} is not a {self._noun}; {advice}") from None

    def save(self, value: T) -> None:
        if (content := msgspec.json.encode(value) + b"\n") == self._saved:
            return
        try:
            with replacing(self.path, sole_writer=True) as file:
                file.write(content)
        except OSError as error:
            raise UserError(f"cannot save the {self._noun} {self.path}: {error.strerror}") from None
        self._saved = content
