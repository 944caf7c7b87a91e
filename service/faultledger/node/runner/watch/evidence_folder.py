"""Where a runner keeps its ranks' evidence: for the job's owner alone, and of a bounded size."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from faultledger.node.diagnosis.evidence import RankEvidence
from faultledger.node.diagnosis.folder import save_evidence
from faultledger.node.diagnosis.ras import RasReport

_ROUNDS_KEPT = 10  # and the first, which is often the cause of the rest
_ROUND = re.compile(r"round-([1-9][0-9]*)(?:-before-timeout)?")


class EvidenceFolder:
    """In the working folder, or in a temporary one where that cannot be written."""

    def __init__(self, job: str, attempt: int | None) -> None:
        self._name = f"evidence-{quote(job, safe='')}" + (f"-attempt-{attempt}" if attempt else "")
        self._temporary: str | None = None

    def save(
        self, evidence: list[RankEvidence], ras: RasReport | None, round_number: int, is_before_timeout: bool
    ) -> tuple[Path, bool]:
        """The round's folder, and whether it is new. Raises OSError."""
        name, evidence = f"round-{round_number}{'-before-timeout' * is_before_timeout}", _each_group_once(evidence)

        def save_in(top: Path) -> tuple[Path, bool]:
            top.mkdir(0o700, exist_ok=True)
            _remove_rounds(top, round_number - _ROUNDS_KEPT)
            is_new = not (top / name).exists()
            save_evidence(top / name, evidence, ras)
            return top / name, is_new

        try:
            return save_in(Path(self._name).absolute())
        except OSError:
            self._temporary = self._temporary or tempfile.mkdtemp(prefix="faultledger-")
            return save_in(Path(self._temporary, self._name))


def _each_group_once(evidence: list[RankEvidence]) -> list[RankEvidence]:
    """A large job's list of members is most of a rank's file."""
    listed: set[tuple[str, tuple[int, ...]]] = set()
    short = []
    for each in evidence:
        short.append(replace(each, members=dict(group for group in each.members.items() if group not in listed)))
        listed.update(each.members.items())
    return short


def _remove_rounds(top: Path, up_to: int) -> None:
    """Only what runners wrote. Those of other nodes may be removing it too."""
    for folder in top.iterdir():
        if (name := _ROUND.fullmatch(folder.name)) and int(name[1]) <= up_to:
            with suppress(OSError):
                for path in [*folder.glob("evidence_*.json"), folder / "ras.json"]:
                    path.unlink(missing_ok=True)
                folder.rmdir()
