"""`faultledger doctor`."""

import sys
from typing import Annotated, get_args

import typer

from faultledger.cli.common import ClusterOption, JsonOption, clean, connect, print_json, say
from faultledger.cli.consumers.options import chosen
from faultledger.model.answers import DoctorFinding, DoctorView, SetupKind

BROKEN, INCOMPLETE = 1, 3  # exit statuses. 1 is also that of a service that cannot be read, and 2 of a wrong flag
_COLOURS = {"ok": "green", "missing": "yellow", "unsafe": "magenta", "broken": "red"}


def doctor(
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="KINDS", help="Leave out these gaps, with commas: those that your site covers itself."),
    ] = None,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Say what is broken, unsafe or missing, and the next step. Exits with 1 if broken, and with 3 for the others."""
    ignored = chosen(ignore or (), get_args(SetupKind), "--ignore: '{}' is not a kind")
    with connect(cluster) as client:
        view = client.get("doctor", DoctorView)
    view.findings = [each for each in view.findings if each.kind not in ignored or each.state == "broken"]
    to_fix = [each for each in view.findings if each.state != "ok"]
    if as_json:
        print_json(view)
    else:
        _print(view.findings)
        print()
        say(f"Next: {to_fix[0].next}" if to_fix else "Nothing is missing.")
    if to_fix:
        raise typer.Exit(BROKEN if any(each.state == "broken" for each in to_fix) else INCOMPLETE)


def _print(findings: list[DoctorFinding]) -> None:
    width = max((len(each.kind) for each in findings), default=0)
    for each in findings:
        state = f"{each.state:<7}"
        state = typer.style(state, fg=_COLOURS[each.state]) if sys.stdout.isatty() else state
        print(f"{state}  {clean(each.kind):<{width}}  {clean(each.detail)}")
        if each.next:
            say(f"{'':<{width + 9}}  $ {each.next}")
