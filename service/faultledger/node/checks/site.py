"""A site's own commands, each read by the conventions of its kind."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from faultledger.model.levels import LEVEL, SUB_HEALTH
from faultledger.node.checks.check import Check, Code, Finding, Look, Unsure
from faultledger.node.programs import Finished
from faultledger.node.settings import SiteCommand

# Left to itself, NHC drains and resumes the node, and may give the result of its previous run.
_NHC_ARGUMENTS = ["MARK_OFFLINE=0", "DETACHED_MODE=0"]
_NHC_TIMED_OUT = (142, 143)
_SHELL_COULD_NOT_RUN = (126, 127)
_DCGM_CONFIGURATION_ERROR = 5


def check(command: SiteCommand) -> Check:
    code = Code(f"site-{command.name}", LEVEL[command.level], reboot=command.repair == "reboot")

    def look_at(look: Look) -> Iterator[Finding]:
        words = command.words + (_NHC_ARGUMENTS if command.kind == "nhc" else [])
        try:
            done = look.host.programs.run(code.name, words, command.timeout)
        except OSError as error:
            yield Unsure(f"{command.words[0]} cannot be run: {error.strerror}")
            return
        if done.status is None:
            yield Unsure(f"it did not finish in {command.timeout:g} s")
        elif done.status < 0:
            yield Unsure(f"it was killed by signal {-done.status}")
        elif done.status in _SHELL_COULD_NOT_RUN:
            yield Unsure(_last_words(done))
        else:
            yield look.unless_starting(_READERS[command.kind](code, done))

    return Check(code.name, look_at, (code,), every=command.every, limit=command.timeout + 10)


def _last_words(done: Finished) -> str:
    lines = (done.errors.strip() or done.output.strip()).splitlines()
    return f"exit status {done.status}" + (f": {lines[-1]}" if lines else "")


def _by_exit_status(code: Code, done: Finished) -> Finding:
    return code.faulty(_last_words(done)) if done.status else code.sound()


def _nagios(code: Code, done: Finished) -> Finding:
    summary = re.split(r"[|\n]", done.output.strip())[0].strip() or _last_words(done)  # performance data follows a |
    match done.status:
        case 0:
            return code.sound()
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


def _dcgm(code: Code, done: Finished) -> Finding:
    try:
        document, _ = json.JSONDecoder().raw_decode(done.output, done.output.index("{"))
    except ValueError:
        return Unsure(f"dcgmi printed no JSON; does the command have --json? ({_last_words(done)})")
    failures: list[str] = []
    mistakes: list[str] = []
    passed = False
    for part in _objects(document):
        if error := part.get("runtime_error"):
            mistakes.append(str(error))
        for result in _objects(part.get("results")) if "name" in part else ():
            status = str(result.get("status")).lower()
            passed |= status in ("pass", "warn")
            if status == "fail":
                warnings = list(_objects(result.get("warnings")))
                texts = [str(warning.get("warning")) for warning in warnings] or [str(result.get("warnings", "failed"))]
                set_up_badly = {warning.get("error_severity") for warning in warnings} == {_DCGM_CONFIGURATION_ERROR}
                (mistakes if set_up_badly else failures).append(f"{part['name']}: {' '.join(texts)}")
    if failures:
        return code.judge(list(dict.fromkeys(failures)))
    if mistakes or done.status or not passed:
        return Unsure("; ".join(mistakes) or (f"exit status {done.status}" if done.status else "no test ran"))
    return code.sound()


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """Every object at any depth, since DCGM's versions nest their tests differently."""
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(inner)


_READERS: dict[str, Callable[[Code, Finished], Finding]] = {
    "exit": _by_exit_status,
    "nagios": _nagios,
    "nhc": _nhc,
    "dcgm": _dcgm,
}
