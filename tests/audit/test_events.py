"""What the fold records of nodes and jobs, and that nothing of it is cut short without saying so."""

import pytest

from faultledger.audit.rebuild import rebuild
from faultledger.audit.stored_cluster import StoredCluster
from faultledger.audit.verify import verify
from faultledger.model.events import EventData, EventRecord
from faultledger.model.output import Output, RepairRecord
from faultledger.store.connection.database import connect
from faultledger.store.fold.state import store_derived
from tests.audit.histories import REST_ONLY, report, tamper


class Rinsed(EventData):
    kind = "rinsed"
    litres: int


def store(cluster, *events, **records):
    """As the fold does."""
    [row] = cluster.sql("SELECT ledger.to_micros(at) AS at FROM ledger.clusters WHERE name = %(cluster)s")
    numbered = [EventRecord(number=1000 + n, at=row["at"], position=1, **each) for n, each in enumerate(events)]
    with connect(cluster.service.database_url) as connection:
        store_derived(connection, cluster.name, Output(events=numbered, **records))


def pages(cluster, **query):
    page = cluster.get("/job-history", limit=2, **query)
    while True:
        yield [job["job"] for job in page["items"]]
        if page["next"] is None:
            return
        page = cluster.get("/job-history", limit=2, before=page["next"], **query)


def test_a_new_kind_of_event_shows_with_no_change_of_any_reader(cluster):
    cluster.post({"type": "job", "job": "llm", "nodes": ["n"]})
    store(cluster, {"kind": Rinsed.kind, "text": "it was rinsed", "node_key": "n", "job": "llm", "data": Rinsed(3)})
    shown = [
        cluster.get("/nodes/n/explain")["timeline"],
        cluster.get("/nodes/n/evidence")["events"],
        cluster.get("/jobs/LLM/recoveries")["events"],
    ]
    assert [[(each["kind"], each["text"]) for each in events] for events in shown] == [
        [("rinsed", "it was rinsed")]
    ] * 3
    assert "node  rinsed  job llm\n    it was rinsed" in cluster.run("evidence", "n", "-").stdout


def test_the_review_lists_the_nodes_that_jobs_named(cluster):
    cluster.post({"type": "node", "node": "a"})
    namings = [("named", "b", "one"), ("named", "a", "one"), ("named", "a", "two"), ("accused", "a", "two")]
    store(
        cluster,
        *({"kind": kind, "text": f"{kind} by {job}", "node_key": key, "job": job} for kind, key, job in namings),
    )
    review = cluster.get("/review", limit=1)
    [first] = review["named"]
    assert [first[each] for each in ("node", "named", "accused", "proved", "jobs")] == ["a", 2, 1, 0, 2]
    assert (first["last"], review["more_named"]) == ("accused by two", 1)
    assert cluster.get("/review", until=first["last_at"])["named"] == []
    assert "Nodes that jobs named" in cluster.run("report", "--since", "1h").stdout


def test_job_history_comes_in_pages_and_outlasts_an_archive(cluster, tmp_path):
    cluster.post({"type": "node", "node": "n", "aliases": ["n.example"]})
    for number in range(5):
        placed = {"type": "job", "job": f"j{number}", "nodes": ["other"]}
        cluster.post(placed, *[placed | {"nodes": [name]} for name in ("N.example", "other", "n")])
        cluster.post({"type": "job_end", "job": f"j{number}"})
    cluster.run("archive", "--before", "2999-01-01", "--to", tmp_path)
    assert list(pages(cluster, node="n")) == list(pages(cluster)) == [["j4", "j3"], ["j2", "j1"], ["j0"]]


def test_an_order_stays_with_the_nodes_that_it_covered_when_it_was_given(cluster):
    def orders(name):
        return [each["text"] for each in cluster.get(f"/nodes/{name}/explain")["timeline"] if each["kind"] == "order"]

    def order(kind, name, **fields):
        return {"type": kind, "name": name, "for": "1h", "reason": "work", **fields}

    cluster.post({"type": "node", "node": "moved", "rack": "r1"}, {"type": "node", "node": "came", "rack": "r2"})
    cluster.post(order("silence", "rack", rack="R1"), order("window", "cables", rack="r1"))
    cluster.post({"type": "node", "node": "moved", "rack": "r2"}, {"type": "node", "node": "came", "rack": "r1"})
    cluster.post({"type": "end_window", "name": "cables", "reason": "done"}, order("silence", "all", code="noise"))
    assert [text.split("'")[1] for text in orders("moved")] == ["all", "cables", "cables", "rack"]
    assert [text.split("'")[1] for text in orders("came")] == ["all"]
    assert cluster.http.get("/nodes/nobody/explain").status_code == 404


def test_a_checks_figures_are_in_the_evidence_and_a_task_has_a_row_for_each_node(cluster):
    cluster.post({"type": "node", "node": "n", "checks": True}, report("n", "xid-54"), report("n", "xid-54", "recover"))
    figures = {"busbw": 181.5, "huge": 1.2345678901234567e17}
    cluster.post({"type": "check", "node": "n", "ok": True, "values": figures})
    found = cluster.get("/nodes/n/evidence")
    for each in (found["repairs"][-1], found["results"][-1]):
        assert {name: float(value) for name, value in each["figures"].items()} == figures
    assert "    busbw=181.5, huge=" in cluster.run("evidence", "n", "-").stdout
    cluster.run("verify", env=REST_ONLY)

    task = {"seq": 99, "step": "pair", "shadow": False, "ordered_at": 0, "codes": [], "reason": ""}
    store(cluster, repairs=[RepairRecord(node_key=name, node=name, **task) for name in "ab"])
    store(cluster, repairs=[RepairRecord(node_key="b", node="b", values={"busbw": 9}, **task)])
    rows = cluster.sql("SELECT node, figures FROM audit.repairs WHERE cluster = %(cluster)s AND seq = 99 ORDER BY node")
    assert rows == [{"node": "a", "figures": {}}, {"node": "b", "figures": {"busbw": 9}}]


def test_a_repair_follows_its_node_to_its_real_name(cluster):
    cluster.post(report("old", "xid-79", "once"), {"type": "node", "node": "new", "aliases": ["old"]})
    cluster.post({"type": "repair", "node": "new", "ok": True})
    rows = cluster.sql("SELECT node, outcome FROM audit.repairs WHERE cluster = %(cluster)s ORDER BY node")
    assert rows == [{"node": "new", "outcome": "done"}, {"node": "old", "outcome": "renamed"}]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("""UPDATE ledger.events SET data = data || '{"by": "eve"}' WHERE kind = 'order'""", 'data.by is "eve"'),
        ("DELETE FROM ledger.events WHERE kind = 'order'", "event 1 (of entry 4) is not stored"),
        (
            "INSERT INTO ledger.events SELECT cluster, 9, at, position, kind, text FROM ledger.events WHERE number = 1",
            "event 9 is stored, but the log does not lead to it",
        ),
    ],
)
def test_verify_finds_a_changed_event_and_rebuild_restores_it(cluster, change, complaint):
    cluster.post({"type": "job", "job": "llm", "nodes": ["a"]}, {"type": "hold", "node": "b", "reason": "RMA"})
    with connect(cluster.service.database_url) as connection:
        stored = StoredCluster(connection, cluster.name)
        tamper(cluster, "UPDATE ledger.events SET text = 'other words' WHERE true")
        assert verify(stored).ok
        tamper(cluster, change)
        assert complaint in verify(stored).differences[0]
        rebuild(stored)
        assert verify(stored).ok
