"""`faultledger diagnose`."""

import gc
import json
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from faultledger.errors import UserError
from faultledger.node.diagnosis import hangs
from faultledger.node.diagnosis.evidence import Diagnosis, name_ranks
from faultledger.node.diagnosis.folder import read_folder, read_ras

_MOST_SHOWN = 12


def diagnose(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Flight-recorder dumps, or the evidence that `run` saved.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole diagnosis as JSON.")] = False,
) -> None:
    """Name the ranks that a hung job waits for. It needs no service and no PyTorch."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder: give the one that holds the ranks' dumps")
    gc.disable()  # the dumps have no cycles, and the collector would walk them again and again
    try:
        evidence, notes = read_folder(folder)
        diagnosis = hangs.diagnose(evidence, read_ras(folder, notes))
    finally:
        gc.enable()
    if not evidence:
        diagnosis.reason = (
            "The folder has no readable dump whose name ends in a rank's number, such as nccl_trace_rank_0."
        )
    diagnosis.notes += notes
    # Not msgspec's encoder, which refuses a name that is not UTF-8.
    print(json.dumps(msgspec.to_builtins(diagnosis)) if as_json else describe(diagnosis))


def describe(diagnosis: Diagnosis) -> str:
    lines = [diagnosis.verdict + (f": {name_ranks(diagnosis.ranks, 64)}" if diagnosis.ranks else ""), diagnosis.reason]
    if diagnosis.waiting:
        lines += ["", "Waiting:"]
    for wait in diagnosis.waiting[:_MOST_SHOWN]:
        whom = f" for {name_ranks(wait.waits_for)}" if wait.waits_for else ""
        where = f" {wait.number} of group {wait.group}" if wait.group else ""
        where += f" ({wait.description})" if wait.description else ""
        lines.append(f"  {name_ranks(wait.ranks)}{whom}, in {wait.operation}{where}")
    lines += _more(len(diagnosis.waiting), "waits")
    for stack in diagnosis.stacks[:_MOST_SHOWN]:
        lines += ["", f"Stack of {name_ranks(stack.ranks)}, innermost first:"]
        lines += [f"  {frame}" for frame in stack.frames[:_MOST_SHOWN]] + _more(len(stack.frames), "frames")
    lines += _more(len(diagnosis.stacks), "stacks")
    if diagnosis.notes:
        lines += ["", *diagnosis.notes]
    # Names come from the dumps, and must not steer the terminal.
    return "\n".join("".join(each if each.isprintable() else ascii(each)[1:-1] for each in line) for line in lines)


def _more(count: int, what: str) -> list[str]:
    return [f"  and {count - _MOST_SHOWN} more {what}, which --json shows"] if count > _MOST_SHOWN else []
