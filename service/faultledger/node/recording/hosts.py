"""A host that notes what the checks read of another, and one that answers from those notes."""

import errno
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from faultledger.errors import UserError
from faultledger.node.machine.host import Confined
from faultledger.node.machine.programs import Finished
from faultledger.node.recording.folder import ProgramOutput, RecordingIndex

T = TypeVar("T")

# No path under it exists, so even code that goes around `Host` reads nothing of the machine that replays.
_NOWHERE = Path(os.devnull) / "recording"


class _RunsNothing(Confined):
    def run(self, name: str, words: Sequence[str], timeout: float, env: Mapping[str, str] | None = None) -> Finished:
        raise OSError(errno.EPERM, "no command is run for a recording")


class Recorder(_RunsNothing):
    """Each thing is read once, so the checks see exactly what is saved."""

    def __init__(self, source: Confined) -> None:
        super().__init__(source.root, live=source.live)
        self._source, self.programs = source, source.programs
        self._read: dict[tuple[str, Path, int], Any] = {}
        self._begun: set[tuple[str, Path, int]] = set()
        self._answers: dict[str, list[ProgramOutput]] = {}
        self._facts: dict[str, bool] = {}

    def bytes_at(self, place: Path, most: int) -> bytes | None:
        return self._once(("bytes", place, most), lambda: self._source.bytes_at(place, most))

    def names_at(self, place: Path) -> list[str]:
        return list(self._once(("names", place, 0), lambda: self._source.names_at(place)))

    def exists_at(self, place: Path) -> bool:
        return self._once(("exists", place, 0), lambda: self._source.exists_at(place))

    def link_at(self, place: Path) -> str | None:
        return self._once(("link", place, 0), lambda: self._source.link_at(place))

    def whether(self, question: str, find_out: Callable[[], bool]) -> bool:
        return self._facts.setdefault(question, self._source.whether(question, find_out))

    def ask(
        self, name: str, words: Sequence[str], timeout: float, env: Mapping[str, str] | None = None
    ) -> Finished | None:
        answers = self._answers.setdefault(_command_line(words), [])
        try:
            done = self._source.ask(name, words, timeout, env)
        except OSError as error:
            answers.append(ProgramOutput(errno=error.errno or errno.EIO))
            raise
        if done:
            answers.append(ProgramOutput(*done))
        return done

    def notes(self, node: str, time: float) -> tuple[RecordingIndex, dict[str, bytes]]:
        """The index and the files. It works on copies, since a check that hung may yet go on."""
        begun, read = self._begun.copy(), self._read.copy()
        files: dict[str, bytes] = {}
        links, present = {}, set()
        for (kind, path, _), value in read.items():
            place = self._place(path)
            if kind == "bytes" and value is not None:
                files[place] = max(files.get(place, b""), value, key=len)
            elif kind == "link" and value is not None:
                links[place] = f"/{value.removeprefix(f'{self.root}/').lstrip('/')}" if value[0] == "/" else value
            elif kind == "names":
                present |= {self._place(path / name) for name in value}
            elif kind == "exists" and value:
                present.add(place)
        index = RecordingIndex(
            node=node,
            time=time,
            present=sorted(present - files.keys() - links.keys()),
            hung=sorted({self._place(path) for _, path, _ in begun - read.keys()}),
            links=dict(sorted(links.items())),
            answers={line: list(answers) for line, answers in self._answers.copy().items() if answers},
            facts=self._facts.copy(),
        )
        return index, files

    def _place(self, path: Path) -> str:
        return str(path.relative_to(self.root))

    def _once(self, key: tuple[str, Path, int], read: Callable[[], T]) -> T:
        if key not in self._read:
            self._begun.add(key)
            self._read.setdefault(key, read())
        value: T = self._read[key]
        return value


class Replay(_RunsNothing):
    """It reads no file and runs no program."""

    def __init__(self, index: RecordingIndex, files: dict[str, bytes]) -> None:
        super().__init__(_NOWHERE)
        self._index = index
        self._files = {self.root / place: data for place, data in files.items()}
        self._links = {self.root / place: target for place, target in index.links.items()}
        self._hung = {self.root / place for place in index.hung}
        self._asked: Counter[str] = Counter()
        self._names: dict[Path, set[str]] = defaultdict(set)
        for path in (*self._files, *self._links, *(self.root / place for place in index.present)):
            while path.name and path.name not in self._names[path.parent]:
                self._names[path.parent].add(path.name)
                path = path.parent

    def name(self) -> str:
        return self._index.node

    def bytes_at(self, place: Path, most: int) -> bytes | None:
        data = self._files.get(self._unless_hung(place))
        return data[:most] if data and most >= 0 else data

    def names_at(self, place: Path) -> list[str]:
        return sorted(self._names.get(self._unless_hung(place), ()))

    def exists_at(self, place: Path) -> bool:
        return place.name in self._names.get(place.parent, ())

    def link_at(self, place: Path) -> str | None:
        return self._links.get(place)

    def whether(self, question: str, find_out: Callable[[], bool]) -> bool:
        return self._index.facts.get(question, False)

    def ask(
        self, name: str, words: Sequence[str], timeout: float, env: Mapping[str, str] | None = None
    ) -> Finished | None:
        if not (answers := self._index.answers.get(line := _command_line(words))):
            return None
        answer = answers[min(self._asked[line], len(answers) - 1)]
        self._asked[line] += 1
        if answer.errno:
            raise OSError(answer.errno, os.strerror(answer.errno))
        return Finished(answer.status, answer.output, answer.errors)

    def _unless_hung(self, place: Path) -> Path:
        if place in self._hung:
            raise UserError(f"the node gave no answer for /{place.relative_to(self.root)}")
        return place


def _command_line(words: Sequence[str]) -> str:
    """The same on any machine, wherever its Python and its tools are."""
    names = ("python" if word == sys.executable else word for word in words)
    return " ".join(os.path.basename(name) if name.startswith("/") else name for name in names)
