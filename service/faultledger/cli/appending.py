"""How a command appends entries: it checks them all, sends them, and shows the decisions that follow."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from faultledger.cli.common import print_decision, print_json, say, warn
from faultledger.errors import UserError
from faultledger.formats.parsing import EntryError, parse_entry

if TYPE_CHECKING:
    from faultledger.client import Client, Receipt

WaitOption = Annotated[float, typer.Option(min=0, max=300, help="Seconds to wait for the decisions. 0: don't wait.")]
ReasonOption = Annotated[str, typer.Option(help="Why, for the audit.")]
OnBehalfOption = Annotated[str | None, typer.Option(help="The person who asked for it, if the token is shared.")]

WAIT = 10.0
_BATCH = 5000


def checked(entry: Mapping[str, Any]) -> dict[str, Any]:
    """The entry without its empty fields, once the service's own parser has passed it."""
    given = {key: value for key, value in entry.items() if value is not None}
    try:
        parse_entry(given)
    except EntryError as error:
        raise UserError(str(error)) from None
    return given


def submit(client: "Client", entries: Sequence[Mapping[str, Any]], wait: float) -> "Receipt":
    """Nothing is sent unless every entry is valid."""
    entries = [checked(entry) for entry in entries]
    from faultledger.client import Receipt  # httpx is slow to load, and not every importer of this module needs it

    total = Receipt(folded=True)
    for start in range(0, len(entries), _BATCH):
        try:
            receipt = client.append(entries[start : start + _BATCH], wait=wait or None)
            total.accepted += receipt.accepted
            if receipt.rejected:
                raise UserError(str(receipt.rejected[0]))
        except UserError as error:
            logged = f" ({total.accepted:,} of {len(entries):,} were logged)" if total.accepted else ""
            raise UserError(f"{error}{logged}") from None
        total.duplicates += receipt.duplicates
        total.decisions += receipt.decisions
        total.position, total.folded = receipt.position, total.folded and receipt.folded
    return total


def print_outcome(receipt: "Receipt", summary: str, *, wait: float, as_json: bool) -> None:
    if as_json:
        print_json(receipt)
    else:
        say(f"{summary} (log position {receipt.position}).")
        for decision in receipt.decisions:
            print_decision(decision)
        if receipt.folded and not receipt.decisions and not receipt.duplicates:
            say("No decision followed.")
    if wait and not receipt.folded:
        warn(f"it is logged and will take effect, but was not folded within {wait:g} s; see `faultledger status`")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
