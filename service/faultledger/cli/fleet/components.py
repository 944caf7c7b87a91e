"""`faultledger component`."""

from typing import Annotated

import typer

from faultledger.cli.appending import WAIT, WaitOption, checked, print_outcome, submit
from faultledger.cli.common import ClusterOption, JsonOption, connect

app = typer.Typer(no_args_is_help=True, help="The cluster's `apply` and pager, which must keep sending heartbeats.")


@app.command()
def remove(
    kind: Annotated[str, typer.Argument(help="apply, page or power_cycle.")],
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Stop expecting a component that you have shut down for good. Its next heartbeat adds it again."""
    entry = checked({"type": "component", "kind": kind, "gone": True})
    with connect(cluster) as client:
        receipt = submit(client, [entry], wait)
    print_outcome(receipt, f"Logged that this cluster has no `{kind}`", wait=wait, as_json=as_json)
