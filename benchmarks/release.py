"""The last release, to measure beside the present code."""

import dataclasses
import subprocess
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from benchmarks.figures import Figure, Plan, ratio
from faultledger.errors import UserError
from tests.support import ROOT, Stack, clean_environment

VERSION = "0.2.0"


def released_program() -> Path:
    program = ROOT / ".tools" / f"release-{VERSION}" / ".venv" / "bin" / "faultledger"
    if not program.exists():
        raise UserError(f"this benchmark needs release {VERSION}: `make old-release` installs it")
    return program


class ReleasedStack(Stack):
    """The release's schema, API and workers."""

    def __init__(self, folder: Path, apis: int = 1, workers: int = 1) -> None:
        self.program = [str(released_program())]
        super().__init__(folder, apis, workers)

    def migrate(self) -> None:
        self._run("migrate")

    @cached_property
    def token(self) -> str:
        return self._run("token", "create", "admin", "--role", "admin").strip()

    def _run(self, *args: str) -> str:
        env = clean_environment({"FAULTLEDGER_DATABASE_URL": self.database_url})
        return subprocess.run([*self.program, *args], env=env, check=True, capture_output=True, text=True).stdout


def in_turns(benchmark: Callable[[Plan], list[Figure]], plan: Plan) -> list[Figure]:
    """Each run has new servers, and the two take turns to go first."""
    runs: dict[type[Stack], list[list[Figure]]] = {Stack: [], ReleasedStack: []}
    for run in range(plan.runs):
        for stack in list(runs)[:: -1 if run % 2 else 1]:
            runs[stack].append(benchmark(dataclasses.replace(plan, runs=1, stack=stack)))
    figures = []
    for present, released in zip(*(zip(*each, strict=True) for each in runs.values()), strict=True):
        ours = dataclasses.replace(present[0], values=[each.values[0] for each in present])
        theirs = Figure(f"… release {VERSION}", ours.unit, [each.values[0] for each in released])
        figures += [ours, theirs, *([ratio("… against the release", ours, theirs)] if all(theirs.values) else [])]
    return figures
