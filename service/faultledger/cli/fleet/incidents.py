"""`faultledger incidents`."""

import shlex
from typing import Annotated

import typer

from faultledger.cli.appending import WAIT, OnBehalfOption, ReasonOption, WaitOption, print_outcome, submit
from faultledger.cli.common import ClusterOption, JsonOption, connect, print_fields, print_json, print_table, warn
from faultledger.cli.fleet.orders import new_order
from faultledger.cli.fleet.status import print_incidents
from faultledger.client import Client
from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import compress
from faultledger.model.answers import Listing
from faultledger.model.names import NODE_SILENT
from faultledger.model.view_types import IncidentView
from faultledger.store.history.results import ExplainedIncident, PastIncidents


def incidents(
    number: Annotated[int | None, typer.Argument(min=1, max=2**53, help="Show this one in full.")] = None,
    every: Annotated[bool, typer.Option("--all", help="List the last 50, closed ones too.")] = False,
    repair: Annotated[bool, typer.Option("--repair", help="Let its repairs go ahead.")] = False,
    close: Annotated[
        bool, typer.Option("--close", help="Close its faults, since their cause is fixed. A silent node stays silent.")
    ] = False,
    reason: ReasonOption = "",
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """List the open incidents, show one, or say what is to become of it."""
    if (repair and close) or ((repair or close) and (number is None or not reason)):
        raise UserError("give an incident's number, one of --repair and --close, and a --reason")
    with connect(cluster) as client:
        if number is None:
            _list(client, every, as_json)
        elif repair or close:
            incident = next((each for each in client.incidents() if each.incident == number), None)
            if incident is None:
                raise UserError(f"incident {number} is not open")
            order = new_order("incident", reason, on_behalf_of) | {
                "incident": number,
                "action": "repair" if repair else "close",
            }
            receipt = submit(client, [order], wait)
            print_outcome(receipt, "Logged the order", wait=wait, as_json=as_json)
            if close and receipt.folded:
                _warn_of_silent(client, incident)
        else:
            _show(client, number, as_json)


def _warn_of_silent(client: Client, incident: IncidentView) -> None:
    if NODE_SILENT in incident.codes:
        nodes = set(incident.still_faulty)
        silent = [n.node for n in client.nodes() if n.node in nodes and any(NODE_SILENT in t.codes for t in n.targets)]
        if silent:
            warn(f"still silent, and out of service until their agents send heartbeats again: {compress(silent)}")


def _list(client: Client, every: bool, as_json: bool) -> None:
    answer = client.get("incidents/history", PastIncidents) if every else client.get("incidents", Listing[IncidentView])
    if as_json:
        print_json(answer)
    elif isinstance(answer, PastIncidents):
        rows = (
            (i.incident, i.domain, i.codes, len(i.nodes), i.jobs, i.began_at, i.closed_at or "open")
            for i in answer.items
        )
        print_table(("Incident", "Domain", "Codes", "Nodes", "Jobs", "Began", "Closed"), rows, empty="No incidents.")
        if answer.next:
            warn(f"there are {answer.next - 1:,} older ones: see audit.incidents in SQL")
    else:
        print_incidents(answer.items, empty="No incident is open.")


def _closer(incident: ExplainedIncident) -> str:
    if incident.closed_by is None:
        return "itself: too few of its nodes still had the fault"
    return incident.closed_by + (f": {incident.closing_reason}" if incident.closing_reason else "")


def _show(client: Client, number: int, as_json: bool) -> None:
    past = client.get(f"incidents/{number}", ExplainedIncident)
    if as_json:
        print_json(past)
        return
    now = next((each for each in client.incidents() if each.incident == number), None)
    where = "" if client.cluster == "default" else f" --cluster {shlex.quote(client.cluster)}"
    close, repair = (f"`faultledger incidents {number} --{how} --reason WHY{where}`" for how in ("close", "repair"))
    next_step = f"fix what {past.domain} shares, then {close}; or have each node repaired with {repair}"
    print_fields(
        {
            "Incident": f"{number}" + " (shadow)" * past.shadow,
            "Domain": past.domain,
            "Codes": past.codes,
            "Began": past.began_at,
            "Closed": past.closed_at,
            "Closed by": past.closed_at and _closer(past),
            "Nodes": compress(past.nodes),
            "Now": "; ".join(f"{standing}: {compress(nodes)}" for standing, nodes in past.standings.items()),
            "Still faulty": now and compress(now.still_faulty),
            "Jobs": past.jobs or None,
            "Suspects": past.suspects or None,
            "Next step": now and ("its repairs are going ahead" if now.repairing else next_step),
        }
    )
