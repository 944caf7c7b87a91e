"""Reads `dcgmi diag --json`, of DCGM 2 to 4, and tells a failure of the hardware from a mistake in the setup."""

import json
import re
from collections.abc import Iterator
from typing import Any

from faultledger.node.checks.check import Code, Finding, Unsure
from faultledger.node.machine.programs import Finished
from faultledger.node.settings import Seconds, SiteCommand

# Level 1 looks only at the software. Level 2 is the shortest that loads the GPUs' memory and links.
DEFAULT = SiteCommand(
    name="dcgm", run=["dcgmi", "diag", "-r", "2", "--json"], kind="dcgm", when="verify", timeout=Seconds(900)
)

_CONFIGURATION = 5  # dcgmErrorSeverity_t
# By dcgmError_t. A narrow PCIe link and failed fabric training have that severity, and are faults all the same.
_FAULT_IDS = (46, 112)
_FAULT_TEXT = re.compile(r"PCI link width|Fabric Manager", re.IGNORECASE)
_LINK_TEXT = re.compile(r"PCI link (width|generation)")
# These have other severities: a library that cannot be opened, a graphics process, and no host engine.
_SETUP_IDS = (22, 24, 25, 26)
# DCGM 3.2 and earlier give no severity.
_SETUP_TESTS = re.compile(r"(deny|black)list|library|permissions|persistence|environment|graphics", re.IGNORECASE)
_SETUP_TEXT = re.compile(
    r"persistence mode|cannot open library|environment variable|graphics context|could not be accessed"
    r"|ECC is not enabled|on the (deny|black)list|connect to the host engine",
    re.IGNORECASE,
)


def judge(code: Code, done: Finished, *, knows_wiring: bool = True) -> Finding:
    """Unless the site has set it up, DCGM expects a full PCIe link even in a slot that is narrow by design."""
    try:
        document, _ = json.JSONDecoder().raw_decode(done.output, done.output.index("{"))
    except (ValueError, RecursionError):
        said = " ".join(f"{done.output} {done.errors}".split())[-200:]
        if done.status:
            return Unsure(f"dcgmi ended with exit status {done.status}" + (f": {said}" if said else ""))
        return Unsure("dcgmi printed no JSON; does the command have --json?")
    failures: list[str] = []
    mistakes: list[str] = []
    passed: list[str] = []
    for part in _objects(document):
        if error := part.get("runtime_error"):
            mistakes.append(str(error))
        if "name" not in part:
            continue
        name, results = str(part["name"]), list(_objects(part.get("results")))
        passed += [name for result in results if _status(result) in ("pass", "warn")]
        failed = [result for result in results if _status(result) == "fail"]
        # DCGM 4 puts an error that belongs to no GPU in the summary.
        summaries = [summary for summary in _objects(part.get("test_summary")) if _status(summary) == "fail"]
        for result in failed + [summary for summary in summaries if summary.get("warnings") or not failed]:
            for warning in list(_objects(result.get("warnings"))) or [result]:
                text = _text(warning)
                is_setup = _is_setup(name, warning, text) or (not knows_wiring and _LINK_TEXT.search(text))
                (mistakes if is_setup else failures).append(f"{name}: {text}")
    if failures:
        return code.judge(list(dict.fromkeys(failures)))
    if mistakes or done.status or not passed:
        reason = "; ".join(dict.fromkeys(mistakes))
        return Unsure(reason or (f"exit status {done.status}" if done.status else "no test ran"))
    return code.healthy(detail=", ".join(dict.fromkeys(passed)))


def _status(result: dict[str, Any]) -> str:
    return str(result.get("status")).lower()


def _text(warning: dict[str, Any]) -> str:
    said = warning.get("warning") or warning.get("warnings") or "failed"  # DCGM 3 has both keys
    return " ".join(map(str, said)) if isinstance(said, list) else str(said)


def _is_setup(test: str, warning: dict[str, Any], text: str) -> bool:
    if warning.get("error_id") in _FAULT_IDS or _FAULT_TEXT.search(text):
        return False
    if "error_severity" in warning:
        return warning["error_severity"] == _CONFIGURATION or warning.get("error_id") in _SETUP_IDS
    return bool(_SETUP_TESTS.search(test) or _SETUP_TEXT.search(text))


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """Every object at any depth, since DCGM's versions nest their tests differently."""
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(inner)
