"""Connects the synthetic site to a running service, through the client that any agent would use."""

import math
import time
from random import Random

from msgspec import Struct

from faultledger.client import Client
from faultledger.embedded.demo.fleet import CLUSTER, JOBS, POLICY
from faultledger.embedded.demo.site import Entry, Site
from faultledger.errors import UserError

_SOURCE = "synthetic"


class _FirstEntries(Struct):
    items: list[Entry]


def create_demo_cluster(url: str, token: str, ca_file: str | None) -> None:
    with Client(url, token, cluster=CLUSTER, ca_file=ca_file) as client:
        client.create_cluster()
        # A later start keeps whatever policy the user has tried since.
        first = client.get("entries", _FirstEntries, after=2, limit=1).items
        if not first:
            client.append([{"type": "policy", "policy": POLICY, "reason": "the demo's policy", "source": _SOURCE}])
        elif first[0].get("source") != _SOURCE:
            raise UserError(f"the cluster `{CLUSTER}` holds data of your own. Run --demo with another --data-dir.")


def _send(client: Client, entries: list[Entry]) -> None:
    if entries:
        for rejected in client.append([{**entry, "source": _SOURCE} for entry in entries]).rejected:
            print(f"rejected: {rejected}", flush=True)


def _clean_slate(client: Client) -> list[Entry]:
    """An earlier run left faults that it will never close, and recoveries that it will never answer."""
    entries: list[Entry] = [{"type": "job_end", "job": job.job} for job in client.jobs() if job.job in JOBS]
    entries += [
        {"type": "end_campaign", "name": each.name, "reason": "the demo starts again"} for each in client.campaigns()
    ]
    for node in client.nodes():
        if node.open_faults or node.node_action != "release":
            entries.append({"type": "release", "node": node.node, "reason": "the demo starts again"})
    return entries


def main() -> None:
    site = Site(Random())
    with Client(cluster=CLUSTER, retry_for=math.inf) as client:
        after = client.cluster_status().decided
        _send(client, [*_clean_slate(client), *site.opening()])
        opened = time.monotonic()
        while True:
            decisions, after = client.decisions(after, wait=1)
            for decision in decisions:
                site.receive(decision)
            _send(client, site.due(time.monotonic() - opened))


if __name__ == "__main__":
    main()
