"""`faultledger agent`."""

import json
import logging
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar

import typer

from faultledger.client import Client
from faultledger.client.discovery import find_service
from faultledger.errors import UserError
from faultledger.files import lock
from faultledger.model import values
from faultledger.model.answers import ENROLLER_PREFIX
from faultledger.model.times import parse_duration
from faultledger.node import settings, state
from faultledger.node.agent import enrolment, journal
from faultledger.node.agent.daemon import Daemon
from faultledger.node.agent.reports import Entry
from faultledger.node.checker import Checker
from faultledger.node.machine.host import Confined, Host
from faultledger.node.recording import folder as folders
from faultledger.node.recording import record as recordings
from faultledger.node.recording.hosts import Replay
from faultledger.node.repairs.executor import RepairCommands

AnyHost = TypeVar("AnyHost", bound=Host)

_PLACEHOLDERS = ("{address}", "{uuid}", "{index}")

log = logging.getLogger(__name__)


def agent(
    check: Annotated[
        bool, typer.Option("--check", help="Run the checks once, with no service, and print the entries.")
    ] = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="With --check: run the load tests too, and print the verdict.")
    ] = False,
    record: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Run the checks once, and save all that they read in this new folder."),
    ] = None,
    keep_identifiers: Annotated[
        bool, typer.Option("--keep-identifiers", help="With --record: do not replace serials, UUIDs and host names.")
    ] = False,
    root: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", exists=True, file_okay=False, help="Take DIR, which may be a recording, for the node's root."
        ),
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="NAME", help="The node's name. Default: the host's, up to its first dot.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Default: {settings.DEFAULT_FILE}, if it exists.")
    ] = None,
    state_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help=f"What the checks remember; the journal is beside it. Default: {state.DEFAULT_FILE}."
        ),
    ] = None,
    reset_command: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND", help="Allow GPU resets, by this command. It takes {address}, {uuid}, {index}, {chip}."
        ),
    ] = None,
    reboot_command: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Allow reboots, by this command.")
    ] = None,
    interval: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Between heartbeats. Default: what the service asks for.")
    ] = None,
    cluster: Annotated[str, typer.Option(envvar="FAULTLEDGER_CLUSTER", help="The cluster.")] = "default",
) -> None:
    """Watch this node's hardware and kernel log, and carry out its repairs and checks."""
    if record and (verify or reset_command or reboot_command):
        raise UserError("--record only reads the node, so it takes no --verify, --reset-command or --reboot-command")
    if keep_identifiers and not record:
        raise UserError("--keep-identifiers goes with --record")
    if verify and not check:
        raise UserError("--verify goes with --check: a running agent verifies its node when the service asks")
    logging.basicConfig(format="faultledger: %(message)s")
    if record:
        _record(_read_once(root, config, state_file), node, record, keep=keep_identifiers, prints_entries=check)
        return
    if check:
        _check_once(_read_once(root, config, state_file), node, verify)
        return
    if root and folders.is_a_recording(root):
        raise UserError(f"{root} is a recording, which an agent cannot watch: add --check")
    host = _warn_if_empty(Host(root))
    state_file = state_file or _default_state_file(host)
    chosen = _settings(root, config)
    checker = Checker(_node_name(host, node), host, chosen, state.StateFile(state_file))
    commands = RepairCommands(_words("--reset-command", reset_command), _words("--reboot-command", reboot_command))
    if commands.reset and not any(name in word for word in commands.reset for name in _PLACEHOLDERS):
        raise UserError(f"--reset-command must name its GPU by {', '.join(_PLACEHOLDERS)}, or it might reset them all")
    if commands.reboot and not host.boot_id():
        raise UserError(f"{host.proc}/sys/kernel/random/boot_id cannot be read, so no reboot could be proved")
    if state_file.name in (journal.FILE_NAME, enrolment.FILE_NAME):
        raise UserError(f"--state-file cannot be named {state_file.name}: the agent keeps that file beside it")
    _keep_to_ourselves(state_file.parent)
    logging.getLogger("faultledger").setLevel(logging.INFO)
    kept = journal.Journal(state_file.with_name(journal.FILE_NAME))
    seconds, own_token = _seconds(interval), None
    if find_service().token.startswith(ENROLLER_PREFIX):
        enroller = Client(cluster=cluster, timeout=10, retry_for=0)
        own_token = enrolment.Enrolment(enroller, checker.node, state_file.parent)
    Daemon(host, chosen, checker, kept, commands, cluster, seconds, own_token).run()


class _CheckedNode(NamedTuple):
    """What the checks are run on once: this node, a tree or a recording."""

    host: Confined
    settings: settings.AgentSettings
    state: state.ChecksState
    clock: Callable[[], float]
    sources: list[Path]  # the folders that are read


def _read_once(root: Path | None, config: Path | None, state_file: Path | None) -> _CheckedNode:
    if root and folders.is_a_recording(root):
        saved = folders.load(root)
        chosen = settings.load_settings(config) if config else saved.settings
        remembered = state.StateFile(state_file, read_only=True).load() if state_file else saved.state
        # A counter's rise is judged by the time since its last reading.
        return _CheckedNode(Replay(saved.index, saved.files), chosen, remembered, lambda: saved.index.time, [root])
    host = _warn_if_empty(Confined(root))
    # Under a `root`, this machine's own settings and memory do not apply.
    file = state.StateFile(state_file or (None if root else _default_state_file(host)), read_only=True)
    return _CheckedNode(host, _settings(root, config), file.load(), time.time, [host.sys, host.proc])


def _check_once(subject: _CheckedNode, node: str | None, verify: bool) -> None:
    host, chosen, remembered, clock, _ = subject
    with closing(Checker(_node_name(host, node), host, chosen, recordings.GivenState(remembered), clock)) as checker:
        entries = checker.check_all(at_once=True)
        if verify:
            verdict = checker.verify()
            entries += [*checker.poll(), checker.answer(verdict)]
    _print(entries)


def _record(subject: _CheckedNode, node: str | None, folder: Path, *, keep: bool, prints_entries: bool) -> None:
    host, chosen, remembered, clock, sources = subject
    name = _node_name(host, node)
    folders.make_empty(folder, sources)
    logging.getLogger(Checker.__module__).setLevel(logging.ERROR)  # the summary says what could not be told
    made = recordings.record(host, name, chosen, remembered, clock(), folder, keep=keep)
    if prints_entries:
        _print(made.found.entries)
    for line in made.summary:
        shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
        print(shown, file=sys.stderr if prints_entries else sys.stdout)


def _print(entries: list[Entry]) -> None:
    for entry in entries:
        print(json.dumps(entry))


def _warn_if_empty(host: AnyHost) -> AnyHost:
    if not (host.sys.is_dir() or host.proc.is_dir()):
        log.warning("%s holds neither sys nor proc, so there is nothing to check", host.root)
    return host


def _settings(root: Path | None, config: Path | None) -> settings.AgentSettings:
    if config is None and root is None and settings.DEFAULT_FILE.exists():
        config = settings.DEFAULT_FILE
    return settings.load_settings(config) if config else settings.AgentSettings()


def _default_state_file(host: Host) -> Path:
    return host.root / state.DEFAULT_FILE.relative_to("/")


def _node_name(host: Host, given: str | None) -> str:
    try:
        return values.name(host.name() if given is None else given)
    except ValueError as error:
        raise UserError(f"--node {error}") from None


def _words(flag: str, command: str | None) -> list[str]:
    """A mistake shows at the start, and not on the day of the first repair."""
    try:
        words = shlex.split(command or "")
    except ValueError as error:
        raise UserError(f"{flag} cannot be split into words: {error}") from None
    # The agent looks for nvidia-smi when it resets, since a driver container may bring it.
    if words and words[0] != "nvidia-smi" and not shutil.which(words[0]):
        raise UserError(f"{flag} names {words[0]!r}, which is not a program that can be run")
    return words


def _seconds(interval: str | None) -> float | None:
    try:
        seconds = None if interval is None else parse_duration(interval)
    except ValueError as error:
        raise UserError(f"--interval: {error}") from None
    if seconds is not None and not 0.05 <= seconds <= 3600:
        raise UserError("--interval must be from 0.05s to 1h")
    return seconds


def _keep_to_ourselves(folder: Path) -> None:
    """Two agents on one node would each carry out its repairs. The lock lasts as long as the process."""
    with suppress(OSError):  # the first write says what is wrong with the folder
        folder.mkdir(parents=True, exist_ok=True)
        if not lock(os.open(folder, os.O_RDONLY)):
            raise UserError(f"another agent is running with its files in {folder}")
