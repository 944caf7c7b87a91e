"""Writes `releases/VERSION.sql`: a small synthetic database, as this release leaves it.

Run `python -m tests.upgrade.make_dump` for each release. Never change the dump of one that has shipped.
"""

import subprocess
import tempfile
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from unittest import mock

from faultledger.store.admin import migrate
from tests.support import Cluster, Stack, eventually, need_program

RELEASES = Path(__file__).parent / "releases"
CLUSTER = "site"
REPAIRING = "repairing"  # a second cluster, from release 0.2.0 on
# Log time starts long ago, so that on any day of testing an hour has passed since, and DECADES have not.
MADE_AT = datetime(2020, 1, 1, tzinfo=UTC)
DECADES = "36000d"
TOKEN = "synthetic".ljust(43, "0")
POLICY = {
    "guard": None,
    "repair_timeout": "1h",
    "frequency": [
        {"name": "for-good", "codes": ["xid-54"], "times": 3, "within": DECADES, "release_after": None},
        {"name": "for-a-day", "codes": ["worn"], "times": 2, "within": "1h", "release_after": "24h"},
    ],
    "codes": {"worn": "SeparateNPU"},
}
REPORT_WITH_ID = {"id": "1", "source": "synthetic", "node": "open", "device": "0", "code": "xid-54"}


def job_on(*nodes: str) -> dict:
    pods = [{"node": node, "devices": ["0", "1"]} for node in nodes]
    return {"type": "job", "job": "llm", "nodes": pods, "strategies": ["recover", "dump"], "reschedule": "pod"}


def flap(node: str, code: str = "xid-54") -> list[dict]:
    return [{"node": node, "code": code}, {"node": node, "code": code, "assertion": "recover"}]


def dump(database_url: str, *options: str) -> str:
    command = [need_program("pg_dump"), "--no-owner", *options, f"--dbname={database_url}"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    lines = text.split("\n")  # splitlines would also split at the U+001E in stored values
    # Older releases of psql do not know \restrict.
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", r"\restrict", r"\unrestrict")))


def _fill(cluster: Cluster) -> None:
    def order(kind: str, node: str, duration: str) -> dict:
        return {"type": kind, "node": node, "for": duration, "name": node, "reason": "synthetic"}

    cluster.post(
        *({"type": "node", "node": node, "devices": ["0", "1"], "rack": "r1"} for node in ("pod-0", "pod-1", "spare")),
        {"type": "node", "node": "open", "aliases": ["open.example.com"], "devices": ["0"]},
        REPORT_WITH_ID,
        {"node": "expiring", "code": "xid-54", "ttl": "1h"},
        {"node": "repairing", "device": "0", "code": "xid-48", "assertion": "once"},
        *flap("counted") * 2,
        *flap("quarantined") * 3,
        *flap("quarantined-for-a-day", "worn") * 2,
        order("hold", "held", DECADES),
        order("hold", "held-for-an-hour", "1h"),
        order("silence", "silenced", DECADES),
        order("silence", "silenced-for-an-hour", "1h"),
        {"node": "silenced", "code": "xid-54"},
        {"node": "silenced-for-an-hour", "code": "xid-54"},
        job_on("pod-0", "pod-1"),
        {"node": "pod-1", "device": "1", "code": "xid-54"},
        {"type": "agent", "job": "llm", "recovery": 1, "message": "stopped"},
    )
    eventually(lambda: cluster.decisions()[-1]["action"] == "global_fault")
    cluster.settle()


def _fill_repairing(cluster: Cluster) -> None:
    checked = ("awaits-check", "escalated", "in-window")
    cluster.post(
        *({"type": "node", "node": node, "checks": True} for node in checked),
        *({"type": "node", "node": node, "domains": {"leaf": "leaf1"}} for node in "abc"),
        *flap("awaits-check"),
        *flap("escalated"),
        {"type": "check", "node": "escalated", "ok": None},
        {"type": "window", "nodes": ["in-window"], "for": DECADES, "name": "work", "reason": "synthetic"},
        *({"node": node, "code": "xid-74", "assertion": "once"} for node in "abc"),
    )
    eventually(lambda: cluster.decisions()[-1]["action"] == "incident_opened")
    cluster.settle()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder), apis=0, workers=0) as stack:
        stack.sql("DROP SCHEMA ledger, audit CASCADE")
        migrate._upgrade(stack.database_url)  # the schema alone: the clock must be set before any cluster exists
        stack.sql("UPDATE ledger.clock SET skew = make_interval(secs => extract(epoch FROM %s - now()))", (MADE_AT,))
        migrate.migrate(stack.database_url)
        with mock.patch("secrets.token_urlsafe", return_value=TOKEN):
            stack.token = stack.new_token("admin", name="admin")
        parts = stack.add_api(), stack.add_worker()
        _fill(stack.cluster(CLUSTER, POLICY))
        _fill_repairing(stack.cluster(REPAIRING, {"guard": None, "incidents": {"gather": "1s"}}))
        for part in parts:
            part.stop()
        stack.sql("UPDATE ledger.clock SET skew = '0'; UPDATE ledger.clusters SET skew = '0'")
        file = RELEASES / f"{version('faultledger')}.sql"
        file.write_text("-- Synthetic. Written by `python -m tests.upgrade.make_dump`.\n" + dump(stack.database_url))
    print(f"Wrote {file}")


if __name__ == "__main__":
    main()
