"""A site's own commands, each read by the conventions of its kind."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from faultledger.model.levels import LEVEL, SUB_HEALTH
from faultledger.node.checks import dcgm
from faultledger.node.checks.check import Code, Finding, HealthCheck, Scan, Unsure
from faultledger.node.machine.host import Host
from faultledger.node.machine.programs import Finished
from faultledger.node.settings import SiteCommand

# Left to itself, NHC drains and resumes the node, and may give the result of its previous run.
_NHC_ARGUMENTS = ["MARK_OFFLINE=0", "DETACHED_MODE=0"]
_NHC_TIMED_OUT = (142, 143)
_SHELL_COULD_NOT_RUN = (126, 127)


def check(command: SiteCommand, *, is_default: bool = False) -> HealthCheck:
    """A default is one that the site did not ask for, so a node on which it cannot run still passes."""
    code = _code(command, is_default)

    def inspect(scan: Scan) -> Iterator[Finding]:
        yield scan.unless_starting(run(scan.host, command, is_default=is_default))

    return HealthCheck(code.name, inspect, (code,), every=command.every, limit=command.timeout + 10)


def run(host: Host, command: SiteCommand, *, is_default: bool = False, env: Mapping[str, str] | None = None) -> Finding:
    code = _code(command, is_default)
    read = partial(dcgm.judge, knows_wiring=False) if is_default else _READERS[command.kind]
    words = command.words + (_NHC_ARGUMENTS if command.kind == "nhc" else [])
    try:
        done = host.run(code.name, words, command.timeout, env)
    except OSError as error:
        return Unsure(f"{command.words[0]} cannot be run: {error.strerror}", needed=not is_default)
    if done.status is None:
        return Unsure(f"it did not finish in {command.timeout:g} s")
    if done.status < 0:
        return Unsure(f"it was killed by signal {-done.status}")
    if done.status in _SHELL_COULD_NOT_RUN:
        return Unsure(_last_words(done), needed=not is_default)
    finding = read(code, done)
    return replace(finding, needed=not is_default) if isinstance(finding, Unsure) else finding


def _code(command: SiteCommand, is_default: bool) -> Code:
    name = command.name if is_default else f"site-{command.name}"
    return Code(name, LEVEL[command.level], reboot=command.repair == "reboot")


def _last_words(done: Finished) -> str:
    lines = (done.errors.strip() or done.output.strip()).splitlines()
    return f"exit status {done.status}" + (f": {lines[-1]}" if lines else "")


def _by_exit_status(code: Code, done: Finished) -> Finding:
    return code.faulty(_last_words(done)) if done.status else code.healthy()


def _nagios(code: Code, done: Finished) -> Finding:
    summary = re.split(r"[|\n]", done.output.strip())[0].strip() or _last_words(done)  # performance data follows a |
    match done.status:
        case 0:
            return code.healthy()
        case 1:
            return code.at(min(SUB_HEALTH, code.level, key=lambda level: level.severity)).faulty(summary)
        case 2:
            return code.faulty(summary)
    return Unsure(summary)


def _nhc(code: Code, done: Finished) -> Finding:
    if done.status in _NHC_TIMED_OUT:
        return Unsure("NHC timed out")
    failures = re.findall(r"Health check failed:\s*(.+)", f"{done.output}\n{done.errors}")
    return code.judge(list(dict.fromkeys(failures))) if done.status and failures else _by_exit_status(code, done)


_READERS: dict[str, Callable[[Code, Finished], Finding]] = {
    "exit": _by_exit_status,
    "nagios": _nagios,
    "nhc": _nhc,
    "dcgm": dcgm.judge,
}
