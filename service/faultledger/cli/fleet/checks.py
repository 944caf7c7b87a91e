"""`faultledger checks`."""

import typer

from faultledger.cli.appending import WAIT, OnBehalfOption, ReasonOption, WaitOption, print_outcome, submit
from faultledger.cli.common import ClusterOption, JsonOption, connect
from faultledger.cli.fleet.orders import new_order

app = typer.Typer(no_args_is_help=True, help="The checks that a node must pass before it returns to service.")


@app.command()
def resume(
    reason: ReasonOption,
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Trust the checks again, once a suspect test is fixed. Those that wait are checked afresh."""
    with connect(cluster) as client:
        receipt = submit(client, [new_order("resume_checks", reason, on_behalf_of)], wait)
    print_outcome(receipt, "Logged the order to resume the checks", wait=wait, as_json=as_json)
