"""Makes a recording, and says what it holds."""

from collections.abc import Iterator
from contextlib import closing
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import msgspec

from faultledger.node.agent.reports import Entry
from faultledger.node.checker import Checker
from faultledger.node.machine.host import Confined, Host
from faultledger.node.recording import folder as folders
from faultledger.node.recording.anonymous import without_identifiers
from faultledger.node.recording.hosts import Recorder, Replay
from faultledger.node.settings import AgentSettings
from faultledger.node.state import ChecksState, StateFile


class GivenState(StateFile):
    """One with no file."""

    def __init__(self, state: ChecksState) -> None:
        super().__init__(None)
        self._state = state

    def load(self, salvage: object = None) -> ChecksState:
        return deepcopy(self._state)


class Found(NamedTuple):
    entries: list[Entry]
    doubts: dict[str, str]

    @property
    def faults(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.get("assertion") == "occur"]


class Made(NamedTuple):
    found: Found
    summary: list[str]


def record(
    source: Confined, node: str, settings: AgentSettings, state: ChecksState, now: float, folder: Path, *, keep: bool
) -> Made:
    """`keep` leaves the identifiers in."""
    plain = AgentSettings()  # no check reads the tasks' settings, which may name hosts and people
    built_in = msgspec.structs.replace(
        settings, commands=[], python=plain.python, pair_host=plain.pair_host, nccl_tests=plain.nccl_tests
    )
    recorder = Recorder(source)
    recorder.name()  # the host's own name is to be replaced too, whatever the node is called
    found = _check(recorder, node, built_in, state, now)
    index, files = recorder.notes(node, now)
    recording = folders.Recording(index, files, folders.settings_to_keep(built_in), msgspec.json.encode(state).decode())
    if not keep:
        recording = without_identifiers(recording, built_in)
    folders.save(recording, folder)

    answers = sum(map(len, index.answers.values()))
    summary = [
        f"Saved {_count(len(recording.files), 'file')}, {_count(len(index.links), 'link')} and "
        f"{_count(answers, 'answer')} of tools in {folder}, with the settings and what the checks remember.",
        "It holds the node's own serials, UUIDs, addresses and names."
        if keep
        else f"Serials, UUIDs, addresses and names are replaced: this node is called {recording.index.node}.",
    ]
    if settings.commands:
        summary.append(f"Your own commands were not run: {', '.join(command.name for command in settings.commands)}.")
    summary += _findings(found)
    summary += _differences(found, folder)
    summary.append(f"To check it again, on any machine: faultledger agent --check --root {folder}")
    return Made(found, summary)


def _check(host: Host, node: str, settings: AgentSettings, state: ChecksState, now: float) -> Found:
    with closing(Checker(node, host, settings, GivenState(state), lambda: now)) as checker:
        return Found(checker.check_all(at_once=True), checker.doubts())


def _findings(found: Found) -> Iterator[str]:
    yield f"The checks found {_count(len(found.faults), 'fault')}{':' if found.faults else '.'}"
    for fault in found.faults:
        place = f" on device {fault['device']}" if "device" in fault else ""
        yield f"  {fault['code']}{place} ({fault['level']}): {fault['message']}"
    for check, reason in found.doubts.items():
        yield f"{check} could not tell: {reason}"


def _differences(found: Found, folder: Path) -> Iterator[str]:
    """Replays what was saved, since a machine that the checks get wrong may be one that a recording gets wrong too."""
    saved = folders.load(folder)
    again = _check(Replay(saved.index, saved.files), saved.index.node, saved.settings, saved.state, saved.index.time)
    here, there = (
        {(fault["code"], fault.get("device"), fault.get("level")) for fault in each.faults} for each in (found, again)
    )
    if codes := sorted({code for code, _, _ in here ^ there}):
        yield f"The recording differs from the node in {', '.join(codes)}. Please send this output with it."


def _count(number: int, noun: str) -> str:
    return f"{number or 'no':{',' if number else ''}} {noun}{'s' * (number != 1)}"
