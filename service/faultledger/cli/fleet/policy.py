"""`faultledger policy`."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from faultledger.cli.appending import WAIT, WaitOption, counted, print_outcome, submit
from faultledger.cli.common import ClusterOption, JsonOption, clean, connect, print_decision, print_json, say, warn
from faultledger.core.kernel.sections import Section
from faultledger.core.policy import SECTIONS, builtin_defaults, compile_policy
from faultledger.errors import UserError
from faultledger.formats.mindcluster.policy import import_mindcluster
from faultledger.formats.policy_file import MAX_BYTES, dump_policy, load_policy, read_policy
from faultledger.model.answers import PolicyTrial

app = typer.Typer(no_args_is_help=True, help="Show, check, apply and import policies.")

FileArgument = Annotated[Path, typer.Argument(help="A policy in YAML or JSON; - for standard input.")]

_RULE_KINDS = ("echo", "duration", "relation", "frequency")


@app.command()
def show(
    effective: Annotated[bool, typer.Option("--effective", help="With the defaults and the catalogue.")] = False,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Print the policy in force, as YAML that `apply` takes."""
    with connect(cluster) as client:
        view = client.policy()
    if as_json:
        print_json(view)
        return
    say(f"# Cluster {cluster}, policy version {view.version}")
    if policy := view.effective if effective else view.policy:
        print(dump_policy(policy), end="")
    else:
        say("# All defaults; --effective shows them.")


@app.command()
def check(file: FileArgument, as_json: JsonOption = False) -> None:
    """Check a policy with the code that would run it. Needs no service."""
    policy = _read(file)
    effective = compile_policy(policy).effective
    if as_json:
        print_json({"policy": policy, "effective": effective})
        return
    rules = ", ".join(f"{len(effective[kind] or ())} {kind}" for kind in _RULE_KINDS)
    say(f"{file} is valid: {counted(len(policy.get('codes') or ()), 'code')} of its own; rules: {rules}.")
    for kind in _RULE_KINDS:
        if kind in policy:
            say(f"`{kind}` replaces the {counted(len(builtin_defaults()[kind]), 'built-in rule')} of that kind.")
    others = [section for section in SECTIONS if section.key not in _RULE_KINDS]
    for word, is_on in (("On", True), ("Off", False)):
        if keys := [each.key for each in others if _is_on(each, effective[each.key]) == is_on]:
            say(f"{word}: {', '.join(sorted(keys))}.")
    if effective["guard"] is None:
        say("The guard is off: automation may take every node out of service.")
    if compile_policy(policy).shadow:
        say("Shadow mode is on: no decision is live.")


@app.command()
def apply(
    file: FileArgument,
    reason: Annotated[str | None, typer.Option(help="Why, for the audit.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the decisions that would follow; log nothing.")
    ] = False,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Replace the cluster's policy, and show the keys that it drops and what it changes for the open faults."""
    policy = _read(file)
    with connect(cluster) as client:
        trial = client.post("policy/dry-run", PolicyTrial, policy)
        if dry_run:
            _print_trial(trial, as_json)
            return
        receipt = submit(client, [{"type": "policy", "policy": policy, "reason": reason}], wait)
    _name_dropped(trial.dropped, "drops", warn if as_json else say)
    summary = "Logged the policy" if policy else f"{file} sets nothing: logged a return to the defaults"
    print_outcome(receipt, summary, wait=wait, as_json=as_json)


@app.command()
def shadow(
    mode: Annotated[Literal["on", "off"], typer.Argument(help="On: decisions are made, and nothing acts on them.")],
    reason: Annotated[str | None, typer.Option(help="Why, for the audit.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the decisions that would follow; log nothing.")
    ] = False,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Enter or leave shadow mode, and keep the rest of the policy."""
    with connect(cluster) as client:
        # A policy that is logged and not yet folded would be undone.
        logged, deadline = client.cluster_status().position, time.monotonic() + WAIT
        while not client.cluster_status().has_folded(logged):
            if time.monotonic() > deadline:
                raise UserError("the workers are behind, so the policy in force is not known: see `faultledger status`")
            time.sleep(0.1)
        policy = client.policy().policy | {"shadow": mode == "on"}
        if dry_run:
            _print_trial(client.post("policy/dry-run", PolicyTrial, policy), as_json)
            return
        receipt = submit(client, [{"type": "policy", "policy": policy, "reason": reason}], wait)
    print_outcome(receipt, f"Shadow mode is {mode}", wait=wait, as_json=as_json)


def _name_dropped(keys: list[str], verb: str, tell: Callable[[str], None]) -> None:
    if keys:
        tell(f"This policy {verb} {counted(len(keys), 'key')} of the last one: {', '.join(keys)}.")


def _print_trial(trial: PolicyTrial, as_json: bool) -> None:
    if as_json:
        print_json(trial)
        return
    _name_dropped(trial.dropped, "would drop", say)
    say(f"Nothing was logged. {counted(len(trial.decisions), 'decision')} would follow at once.")
    if trial.behind:
        warn(f"the workers are behind, and this leaves out the last {trial.behind:,} entries of the log")
    for decision in trial.decisions:
        print_decision(decision)


@app.command("import-mindcluster")
def import_(
    folder: Annotated[Path, typer.Argument(help="The folder with faultCode.json and MindCluster's other files.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the policy to this file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn MindCluster's configuration into a policy, and list what is not carried over. Needs no service."""
    policy, notes = import_mindcluster(folder)
    comments = ["Imported from MindCluster. Not carried over as written:", *(f"- {note}" for note in notes)]
    text = "".join(f"# {clean(line)}\n" for line in comments if notes) + dump_policy(policy)
    if output:
        try:
            output.write_text(text, encoding="utf-8")
        except OSError as error:
            raise UserError(f"cannot write {output}: {error.strerror}") from None
    if as_json:
        print_json({"policy": policy, "notes": notes})
        return
    if not output:
        print(text, end="", flush=True)
    for note in notes:
        warn(note)
    levels = ", ".join(f"{count} {level}" for level, count in Counter(policy["codes"].values()).most_common())
    warn(f"imported {counted(len(policy['codes']), 'code')}" + (f": {levels}" if levels else ""))


def _is_on(section: Section[Any], setting: object) -> bool:
    return section.form.read(setting) not in (None, 0)


def _read(file: Path) -> dict[str, Any]:
    if str(file) == "-":
        if not (data := sys.stdin.buffer.read(MAX_BYTES + 1)):
            # Far more often a command that failed earlier in the pipe than a wish for the defaults.
            raise UserError("standard input is empty; for the default policy, give {}")
        return read_policy(data, "standard input")
    return load_policy(file)
