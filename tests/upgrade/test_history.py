"""After an upgrade, timelines, job histories, evidence and reviews show no less than the earlier release itself did."""

import subprocess
from collections import Counter

import httpx
import psycopg
import pytest
from pytest import approx

from faultledger.store.admin import backfill, migrate
from tests.audit.histories import write_lines
from tests.audit.test_explain import HISTORY, SHIFT, at
from tests.audit.test_review import POLICY, WEEK, fault, hour, node, order, report
from tests.embedded.running import Up
from tests.support import Cluster, clean_environment, released_command
from tests.upgrade.make_dump import CLUSTER, RELEASES, REPAIRING, TOKEN
from tests.upgrade.released import released_service

RELEASED = ["0.1.0", "0.2.0"]
PEOPLE = [
    *(node(name, 1, rack="r1") for name in ("x", "y", "z")),
    *((1, report(name, "xid-79", "once")) for name in "xyz"),
    (1.1, {"type": "incident", "incident": 1, "action": "repair"}),
    *(order(1.2, "repair", name, ok=True) for name in "xyz"),
    (2, {"type": "silence", "node": "un*", "for": "1h"}),
    (2, {"type": "silence", "code": "noise", "for": "1h"}),
    *fault(2.5, 5, "unlisted"),
    *fault(6, 9, "by-hand"),
    order(7, "repair", "by-hand", ok=True, source="console"),
    order(3, "hold", "held-first", **{"for": "5h"}),
    *fault(4, 9, "held-first"),
    (3, report("still-out", "xid-54")),
    order(4, "hold", "still-out"),
    order(5, "unhold", "still-out"),
    # Holds that make no decision, under another of the node's names.
    node("open", 1, aliases=["open.example"]),
    (3, report("open", "psu")),
    order(4, "hold", "open.example"),
    order(5, "unhold", "open.example"),
    *fault(1, 3, "renamed.example"),
    order(2, "hold", "renamed", **{"for": "10m"}),
    *fault(4, 6, "renamed"),
    order(5, "hold", "renamed.example", **{"for": "10m"}),
    (7, node("renamed", 1, aliases=["renamed.example"])[1]),
]


def histories(release):
    """Release 0.1.0 knows neither windows nor incidents."""
    in_hours = sorted([*WEEK, *PEOPLE], key=lambda pair: pair[0])
    found = {
        "explained": [{"at": at(t), **entry} for t, entry in HISTORY],
        "shift": [{"at": at(t), **entry} for t, entry in SHIFT],
        "week": [{"at": hour(t), **entry} for t, entry in [(0, {"type": "policy", "policy": POLICY}), *in_hours]],
    }
    return found if release != "0.1.0" else {"explained": found["explained"]}


def answers(get, database_url, release):
    """Of every cluster and node, by path."""
    with psycopg.connect(database_url) as database:
        nodes = database.execute("""
            SELECT cluster, node_key FROM audit.faults UNION SELECT cluster, node_key FROM audit.outages
            UNION SELECT cluster, lower(node) FROM audit.entries WHERE type = 'node'""").fetchall()
        imported = {name for (name,) in database.execute("SELECT cluster FROM audit.clusters WHERE imported")}
    paths = [f"{cluster}/nodes/{name.replace('/', '%2F')}/explain?limit=1000" for cluster, name in nodes]
    if release != "0.1.0":
        paths += [path.replace("explain?limit=1000", "evidence") for path in paths]
        paths += [f"{cluster}/job-history?node={name}" for cluster, name in nodes]
        for cluster in {cluster for cluster, _ in nodes}:
            paths.append(f"{cluster}/review" + ("" if cluster in imported else "?until=2020-01-08"))
    return {path: get(f"/v1/clusters/{path}") for path in paths}


def assert_no_less(old, new, place):
    """A timeline may have gained events, and an object fields."""
    if isinstance(old, dict):
        for key in old:
            assert_no_less(old[key], new[key], f"{place} {key}")
    elif isinstance(old, list) and "/explain?" in place and place.endswith("timeline"):
        shown = [Counter(repr([event[key] for key in old[0]]) for event in events) for events in (old, new) if old]
        assert not old or not shown[0] - shown[1], place
    elif isinstance(old, list):
        assert len(old) == len(new), place
        for pair in zip(old, new, strict=True):
            assert_no_less(*pair, place)
    else:
        assert new == (approx(old) if isinstance(old, float) else old), place


def assert_history_is_kept(before, get):
    for path, old in before.items():
        # The rest is the present, which goes on, in today's words.
        parts = ["timeline"] if "/explain?" in path else old.keys() - {"until"}
        for outage in old["outages"] if "evidence" in path else ():
            del outage["present"]
        assert_no_less({part: old[part] for part in parts}, get(f"/v1/clusters/{path}"), path)


def reliability(up):
    with psycopg.connect(up.connection["database_url"]) as database:
        return [set(database.execute(f"TABLE audit.{view}_reliability")) for view in ("code", "node")]


def kinds(before):
    return {event["kind"] for path, old in before.items() if "/explain?" in path for event in old["timeline"]}


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASED)
def test_a_released_dump_shows_no_less_even_if_its_backfill_is_cut_short(restore, release, monkeypatch):
    stack = restore(RELEASES / f"{release}.sql")
    stack.token = f"fl_{TOKEN}"

    def get(path):
        headers = {"Authorization": f"Bearer {stack.token}"}
        return (
            httpx.get(stack.apis[0].url + path, headers=headers, trust_env=False, timeout=60).raise_for_status().json()
        )

    with released_service(stack, release, worker=False):
        before = answers(get, stack.database_url, release)
    assert kinds(before) >= {"decision", "opened", "closed", "hidden"}

    def fail(self, done):
        raise psycopg.OperationalError("cut short")

    with monkeypatch.context() as patch, pytest.raises(Exception, match="Run this again"):
        patch.setattr(backfill._Backfill, "placements", fail)
        patch.setattr(backfill, "POSITIONS", 7)
        migrate.migrate(stack.database_url)
    stack.add_api()
    site = Cluster(stack, CLUSTER)
    assert "not filled in yet" in site.http.get("/review").text and site.get("/nodes/held/explain")["filling_in"]
    assert "not filled in yet" in site.run("archive", "--before", "2999-01-01", check=False, cwd=stack.folder).stderr
    stack.run("migrate")

    assert_history_is_kept(before, get)
    assert [each["kind"] for each in site.get("/nodes/held/explain")["timeline"]] == ["decision", "order"]
    assert [each["job"] for each in site.get("/job-history", node="pod-1")["items"]] == ["llm"]

    # An outage that spans the upgrade keeps its causes, also through a rebuild.
    stack.add_worker()
    site.post(report("held", "xid-54"), report("held", "xid-54", "recover"))
    site.post({"type": "unhold", "node": "held", "name": "held", "reason": "done"})
    site.post(report("open", "xid-54", "recover", device="0"))
    site.run("rebuild")
    assert site.get("/nodes/held/evidence")["outages"][0]["causes"] == ["hold", "xid-54"]
    query = """SELECT node, cause, no_person, time_to_return > '1 year' AS long
               FROM audit.returns WHERE cluster = %(cluster)s"""
    returns = {tuple(row.values()) for row in site.sql(query)}
    assert returns >= {("held", "xid-54", False, False), ("open", "xid-54", True, True)}
    for name in (CLUSTER, REPAIRING)[: RELEASED.index(release) + 1]:
        stack.run("verify", "--cluster", name)


def test_an_upgrade_gives_the_audit_role_the_new_views_alone(restore):
    stack = restore(RELEASES / "0.2.0.sql")
    stack.sql("REVOKE SELECT ON audit.entries FROM faultledger_audit")
    stack.sql("CREATE TABLE audit.of_the_site ()")
    migrate.migrate(stack.database_url)
    closed = stack.sql("""
        SELECT relname FROM pg_class WHERE relnamespace = 'audit'::regnamespace
        AND NOT has_table_privilege('faultledger_audit', oid, 'SELECT')""")
    assert {each["relname"] for each in closed} == {"entries", "of_the_site"}


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASED)
def test_a_released_data_folder_shows_no_less_with_a_part_archived(tmp_path, release):
    data, old = tmp_path / "data", released_command(release)
    env = {"FAULTLEDGER_DATA_DIR": str(data)}

    def run_old(*args):
        subprocess.run([old, *map(str, args)], env=clean_environment(env), cwd=tmp_path, check=True)

    with Up(tmp_path, argv=[old, "up", "--data-dir", data, "--port", 0, "--workers", 1]) as up:
        for name, entries in histories(release).items():
            run_old("import", write_lines(tmp_path / "log.jsonl", entries), "--cluster", name)
        run_old("archive", "--before", at(450), "--cluster", "explained")
        before = answers(lambda path: up.request("GET", path), up.connection["database_url"], release)
        rates = reliability(up)
    assert kinds(before) >= ({"order", "answer", "level"} if release != "0.1.0" else {"job_to_blame", "guard"})

    with Up(tmp_path, env=env) as up:
        assert_history_is_kept(before, lambda path: up.request("GET", path))
        assert reliability(up) == rates
