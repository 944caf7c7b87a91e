import json

import pytest

from tests.audit.histories import live_through_a_day, read_lines, report, write_lines
from tests.support import Cluster, run_cli


@pytest.fixture
def past(cluster):
    """A cluster that does not exist yet."""
    return Cluster(cluster.service, f"{cluster.name}-past")


def outline(decisions):
    return [(d["seq"], d["time"], d["action"], d.get("node")) for d in decisions]


def test_history_keeps_its_own_clock_and_is_never_published(cluster, past, tmp_path):
    entries = [
        report("a", "xid-54", "recover", time="2024-05-02T00:00:00Z"),
        report("a", "xid-54", time="2024-05-01T00:00:00Z", id="1"),
        report("a", "xid-54", time="2024-05-01T00:00:00Z", id="1"),
        report("b", "xid-13", time="2024-05-03T00:00:00Z"),
    ]
    file = write_lines(tmp_path / "h.jsonl", entries)
    answer = json.loads(cluster.run("import", file, "--cluster", past.name, "--json").stdout)
    assert (answer["decisions"], answer["duplicates"]) == (4, 1)
    assert [each["action"] for each in past.decisions()] == ["isolate", "overdue", "release", "degrade"]
    cluster.post(report("x", "blip", "once", ttl=0.1, level="RestartBusiness"))
    assert cluster.get("/decisions", after=1, wait=60)["items"]  # so the workers have swept since

    assert outline(past.decisions()) == outline(read_lines(run_cli("replay", file, "--json").stdout))
    assert past.stream() == past.stream(shadow=True) == []
    assert past.http.post("/entries", json=report("a", "x")).status_code == 409
    past.run("verify")

    again = cluster.run("import", file, "--cluster", past.name, check=False)
    assert again.returncode == 1 and "exists already" in again.stderr


def test_until_moves_the_clock_and_a_bad_line_is_rejected_alone(cluster, past, tmp_path):
    file = write_lines(tmp_path / "h.jsonl", [report("b", "xid-13", time="2024-05-03T00:00:00Z"), {"node": "b"}])
    done = cluster.run("import", file, "--cluster", past.name, "--until", "2024-06-01", check=False)
    assert done.returncode == 1 and "line 2" in done.stderr
    assert [(d["action"], d["time"][11:19]) for d in past.decisions()] == [
        ("degrade", "00:00:00"),
        ("release", "00:03:00"),
    ]


def test_an_export_is_imported_under_its_new_name(cluster, past):
    live_through_a_day(cluster)
    cluster.run("import", "-", "--cluster", past.name, input=cluster.run("export").stdout)
    renamed = [d | {"id": f"{past.name}:{d['seq']}", "cluster": past.name} for d in cluster.decisions()]
    assert past.decisions() == renamed


@pytest.mark.parametrize(("entries", "cause"), [([], "no valid entry"), ([report("a", "x")], "no clock")])
def test_a_useless_file_makes_no_cluster(cluster, past, tmp_path, entries, cause):
    file = write_lines(tmp_path / "h.jsonl", entries)
    assert cause in cluster.run("import", file, "--cluster", past.name, check=False).stderr
    assert past.http.get("/status").status_code == 404
