"""Histories that the audit tests share, and a superuser's hand."""

import json
import re
from pathlib import Path

from tests.support import Cluster, eventually

DOCS = Path(__file__).parents[2] / "docs"
REST_ONLY = {"FAULTLEDGER_DATABASE_URL": "", "FAULTLEDGER_REDIS_URL": ""}
DATABASE_ONLY = {"FAULTLEDGER_URL": "", "FAULTLEDGER_TOKEN": ""}
RECORDS = ("faults", "outages", "jobs", "recoveries", "events", "returns", "standings")


def report(node, code, assertion="occur", **fields):
    return {"node": node, "code": code, "assertion": assertion, **fields}


def write_lines(path: Path, entries) -> Path:
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return path


def read_lines(text: str) -> list:
    return [json.loads(line) for line in text.splitlines()]


def code_blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def live_through_a_day(cluster: Cluster) -> None:
    """Timers, a job's recovery, orders, a shadow spell and policy changes. Faults and a recovery are left open."""
    cluster.put_policy({"software_window": "0s", "self_heal": None})
    cluster.post(
        {"type": "node", "node": "A", "devices": ["0", "1"], "aliases": ["a.example"]},
        {"type": "job", "job": "llm", "nodes": [{"node": "a", "devices": ["0", "1"]}, {"node": "b"}]},
        report("c", "xid-54", message="no power", labels={"driver": "570"}),
        report("d", "blip", "once", level="RestartBusiness", ttl=0.2),
    )
    eventually(lambda: [d for d in cluster.decisions() if d["action"] == "release"])
    cluster.post(report("a.example", "xid-48", device="1"), report("a", "xid-48", device="1"))
    cluster.post({"type": "job", "job": "llm", "nodes": [{"node": "e"}, {"node": "b"}]})
    cluster.post({"type": "hold", "node": "f", "reason": "new fans"})
    cluster.put_policy({"software_window": "0s", "self_heal": None, "shadow": True})
    cluster.post(report("g", "xid-54"))
    cluster.put_policy(
        {"software_window": "0s", "self_heal": None, "shadow": False, "codes": {"xid-54": "SubHealthFault"}}
    )
    cluster.post(report("b", "xid-79"))
    counted = "SELECT 1 FROM audit.notes WHERE cluster = %(cluster)s AND node_key = 'b' AND kind = 'counted'"
    eventually(lambda: cluster.sql(counted))  # by the last timer that is due soon
    cluster.settle()


def tamper(cluster: Cluster, statement: str) -> None:
    """Runs a statement that ends in a WHERE clause on this cluster's rows, with the triggers off."""
    with cluster.service.connect() as connection:
        connection.execute("SET session_replication_role = replica")
        assert connection.execute(f"{statement} AND cluster = '{cluster.name}'").rowcount


def records(cluster: Cluster) -> dict[str, list]:
    query = "SELECT to_jsonb(v) - 'duration' AS row FROM audit.{} v WHERE cluster = %(cluster)s ORDER BY 1"
    return {view: cluster.sql(query.format(view)) for view in RECORDS}
