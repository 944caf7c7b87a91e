"""A cluster that `up` begins to serve starts in shadow mode, unless it has chosen, or is live already."""

from faultledger.client import Client
from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import compress
from faultledger.store.admin.setup import has_been_acted_on
from faultledger.store.connection.database import connect_or_explain
from faultledger.store.ledger.policies import last_policy

_REASON = "a real cluster starts in shadow mode"


def start_in_shadow(client: Client, database_url: str) -> None:
    with connect_or_explain(database_url) as connection:
        policy = last_policy(connection, client.cluster).user
        if "shadow" in policy or has_been_acted_on(connection, client.cluster):
            return
    # In shadow mode `apply` keeps to the last live standings, so it would drain a real node for a trial's report.
    if out := [node.node for node in client.nodes() if node.live_action in ("cordon", "isolate")]:
        raise UserError(
            f"earlier reports have taken out {compress(out[:20])}, and a real cluster would act on that. If they were "
            "a trial, use another --data-dir, or `faultledger release --force` those nodes while the service runs "
            "without these flags. If they are real, run `faultledger policy shadow off` there"
        )
    client.send({"type": "policy", "policy": policy | {"shadow": True}, "reason": _REASON}, wait=30)
