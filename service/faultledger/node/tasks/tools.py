"""Reads what gpu-burn, nccl-tests, perftest and our PyTorch script print."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from faultledger.model.levels import PRE_SEPARATE
from faultledger.node.checks.check import Code, Finding, Unsure
from faultledger.node.machine.host import Host
from faultledger.node.machine.programs import Finished, outcome
from faultledger.node.repairs.verdict import CheckOutcome, verdict_of
from faultledger.node.tasks.folder import TaskAnswer

_SCRIPT = Path(__file__).with_name("pytorch") / "load.py"
_NUMBER = r"[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?"
# A time, two rates and the errors, out of place and again in place. The columns before them differ by version.
_NCCL_HALF = rf"\s+{_NUMBER}\s+{_NUMBER}\s+({_NUMBER})\s+(N/A|{_NUMBER})"
_NCCL_ROW = re.compile(rf"^ *([0-9]+) +[0-9]+ +[a-z]\w*(?: +[a-z]+)?(?: +-?[0-9]+)??{_NCCL_HALF * 2}(?: .*)?$", re.M)
_PERFTEST_ROW = re.compile(rf"^ *([0-9]+)\s+[0-9]+\s+{_NUMBER}\s+({_NUMBER})\s+{_NUMBER}\s*$", re.M)
_MIB_IN_GBIT = 2**20 * 8 / 1e9


class Measurement(NamedTuple):
    finding: Finding
    rate: float | None = None


def code(name: str) -> Code:
    return Code(name, PRE_SEPARATE)


def answer_of(outcomes: list[CheckOutcome], figures: dict[str, float]) -> TaskAnswer:
    """Unlike a node's check, a test in which nothing ran is no pass."""
    ok, message, _ = verdict_of(outcomes)
    return TaskAnswer(None if ok and not any(each.passed for each in outcomes) else ok, message, figures)


def read_gpu_burn(done: Finished) -> Measurement:
    """The rate is the slowest GPU's, in Gflop/s. gpu-burn exits with 0 whatever it finds."""
    burn = code("gpu-burn")
    verdicts = dict(re.findall(r"^\s*GPU ([0-9]+): (OK|FAULTY)\s*$", done.output, re.M))
    progress = re.findall(r"proc'd:[^\r\n]*errors:[^\r\n]*temps", done.output)
    if faulty := [gpu for gpu, verdict in verdicts.items() if verdict != "OK"]:
        return Measurement(burn.faulty(f"wrong results on GPU {', '.join(faulty)}"))
    if progress and "DIED" in progress[-1]:  # its summary still calls such a GPU OK
        return Measurement(burn.faulty("the load on a GPU died"))
    rates = [float(rate) for rate in re.findall(rf"\(({_NUMBER}) Gflop/s\)", progress[-1])] if progress else []
    if done.status != 0 or not verdicts or not rates:
        return Measurement(Unsure(outcome("gpu-burn", done), needed=done.status is None or bool(progress)))
    if not min(rates):
        return Measurement(Unsure(f"GPU {rates.index(0)} finished no work"))
    return Measurement(burn.healthy(detail=f"{len(verdicts)} GPUs"), min(rates))


def read_nccl_tests(done: Finished) -> Measurement:
    """The best bus bandwidth at the largest size, in Gb/s. The log's own average is mostly of small sizes."""
    nccl = code("nccl-tests")
    rows = _NCCL_ROW.findall(done.output)
    summary = re.search(r"Out of bounds values\s*:\s*([0-9]+)", done.output)
    if summary and int(summary[1]):
        return Measurement(nccl.faulty(f"{summary[1]} wrong values"))
    if done.status != 0 or not (rows and summary):
        has_begun = "Using devices" in done.output
        said = outcome("nccl-tests", done)
        return Measurement(nccl.faulty(said) if has_begun and done.status != 0 else Unsure(said))
    largest = [row for row in rows if int(row[0]) == max(int(each[0]) for each in rows)]
    rate = 8 * max(float(each) for row in largest for each in (row[1], row[3]))
    if all(row[2] == row[4] == "N/A" for row in largest):
        return Measurement(Unsure("its validation was off, so wrong sums would not show"), rate)
    return Measurement(nccl.healthy(), rate)


def read_perftest(done: Finished) -> float | None:
    """The average at the largest size, in Gb/s. What perftest calls MB are MiB."""
    unit = re.search(r"BW average\[(Gb|MB|MiB)/sec\]", done.output)
    rows = [(int(size), float(rate)) for size, rate in _PERFTEST_ROW.findall(done.output)]
    return max(rows)[1] * (1 if unit[1] == "Gb" else _MIB_IN_GBIT) if unit and rows and done.status == 0 else None


def run_pytorch(host: Host, python: str, timeout: float, **arguments: object) -> tuple[dict[str, Any], str]:
    """What the script has said so far, and how it ended."""
    done = host.programs.attempt("pytorch", [python, str(_SCRIPT), json.dumps(arguments)], timeout)
    said: dict[str, Any] = {}
    for line in re.findall(r"^faultledger (\{.*\})$", done.output, re.M):
        with suppress(ValueError):
            said |= json.loads(line)
    return said, outcome(python, done._replace(output=""))
