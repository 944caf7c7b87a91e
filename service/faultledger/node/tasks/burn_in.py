"""The task `burn-in`: a load from DCGM or else gpu-burn, and then products whose answers are known to the bit."""

import os
import shutil
from contextlib import chdir

from faultledger.node.checks import dcgm, site
from faultledger.node.checks.check import Finding, Unsure
from faultledger.node.machine.host import NVIDIA, Host
from faultledger.node.machine.inventory import gpus_on_bus, has_other_accelerators
from faultledger.node.machine.npus import npus_on_bus
from faultledger.node.repairs.verdict import CheckOutcome
from faultledger.node.settings import Seconds, SiteCommand
from faultledger.node.tasks import tools
from faultledger.node.tasks.folder import TaskAnswer, TaskAssignment

# Level 3 is the shortest that holds the GPUs at full power.
_DCGM = SiteCommand(name="dcgm", run=["dcgmi", "diag", "-r", "3", "--json"], kind="dcgm", timeout=Seconds(5400))
_BURN_SECONDS = 600
_KNOWN_ANSWER_SECONDS = 1800


def run(host: Host, assignment: TaskAssignment) -> TaskAnswer:
    figures: dict[str, float] = {}
    if any(gpu.vendor == NVIDIA for gpu in gpus_on_bus(host)):
        is_skipped = dcgm.DEFAULT.name in assignment.settings.skip
        by_dcgm = Unsure("it is in `skip`", needed=False) if is_skipped else site.run(host, _DCGM, is_default=True)
        outcomes = [CheckOutcome("dcgm", [by_dcgm])]
        if isinstance(by_dcgm, Unsure) and not by_dcgm.needed:
            finding, rate = _gpu_burn(host)
            outcomes.append(CheckOutcome("gpu-burn", [finding]))
            figures = {"gpu_burn_gflops": rate} if rate else {}
    else:
        outcomes = [CheckOutcome.not_run("DCGM and gpu-burn", "the node has no NVIDIA GPU")]
    outcomes.append(CheckOutcome("known answers", [_known_answers(host, assignment.settings.python)]))
    return tools.answer_of(outcomes, figures)


def _gpu_burn(host: Host) -> tools.Measurement:
    if not (found := shutil.which("gpu_burn") or shutil.which("gpu-burn")):
        return tools.Measurement(Unsure("it is not installed", needed=False))
    program = os.path.abspath(found)
    with chdir(os.path.dirname(os.path.realpath(program))):  # it looks for its kernel in the working folder
        done = host.programs.attempt("gpu-burn", [program, "-tc", str(_BURN_SECONDS)], 2 * _BURN_SECONDS)
    return tools.read_gpu_burn(done)


def _known_answers(host: Host, python: str) -> Finding:
    has_accelerators = bool(gpus_on_bus(host) or npus_on_bus(host) or has_other_accelerators(host))
    said, ending = tools.run_pytorch(
        host, python, _KNOWN_ANSWER_SECONDS, test="known-answers", needs_accelerator=has_accelerators
    )
    code = tools.code("known-answers")
    if said.get("wrong"):
        return code.judge(said["wrong"])
    if "tested" in said:
        return code.healthy(detail=said["tested"])
    return Unsure(said.get("untested") or ending, needed="begun" in said)
