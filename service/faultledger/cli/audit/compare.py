"""`faultledger compare`."""

from typing import Annotated

import typer

from faultledger.cli.audit.sources import SCAN_SECONDS
from faultledger.cli.common import ClusterOption, JsonOption, print_json, print_table, say, show_seconds, warn
from faultledger.cli.long_work import since_option
from faultledger.client import Client
from faultledger.errors import UserError
from faultledger.store.history.results import ShadowComparison


def compare(
    since: Annotated[str | None, typer.Option(help="A time, or a duration such as 7d. Default: the start.")] = None,
    within: Annotated[str, typer.Option(help="How far apart an outage and a drain may be, and still agree.")] = "1h",
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Compare what shadow mode would have taken out of service with what people drained."""
    start = since and since_option("--since", since).isoformat()
    with Client(cluster=cluster, retry_for=3, timeout=SCAN_SECONDS) as client:
        found = client.get("shadow-comparison", ShadowComparison, since=start, within=within)
    if not found.shadow_seconds:
        raise UserError(f"{cluster} was not in shadow mode then: apply a policy with `shadow: true`")
    if not found.heard_from_scheduler:
        warn("no drain has been logged. `faultledger apply` reads them from the scheduler: is it running?")
    if as_json:
        print_json(found)
        return
    counts = f"{len(found.agreed):,} agreed, {len(found.missed):,} missed, {len(found.false_alarms):,} false alarms"
    say(f"In {show_seconds(found.shadow_seconds)} of shadow mode: {counts}.")
    agreed = (
        (a.node, a.first, show_seconds(a.by_seconds), a.decided_at, a.reason, a.their_reason) for a in found.agreed
    )
    print_table(("Node", "First", "By", "Decided", "Our reason", "Theirs"), agreed, title="Agreed")
    missed = ((each.node, each.drained_at, each.their_reason) for each in found.missed)
    print_table(("Node", "Drained", "Their reason"), missed, title="Missed: people drained it, and we would not have")
    alarms = ((each.node, each.decided_at, each.ended_at or "now", each.reason) for each in found.false_alarms)
    print_table(
        ("Node", "From", "Until", "Our reason"), alarms, title="False alarms, or faults that people have missed"
    )
