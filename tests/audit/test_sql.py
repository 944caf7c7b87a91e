"""The views, the read-only role, and the queries on the docs page."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.audit.histories import DOCS, code_blocks, report, write_lines
from tests.support import run_cli

PAGE = (DOCS / "sql.md").read_text()
QUESTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n### ")[1:])
HOUR = timedelta(hours=1)


def at(day: int, hour: int = 0, minute: int = 0, second: int = 0) -> datetime:
    return datetime(2026, 3, day, hour, minute, second, tzinfo=UTC)


def fault(start, end, node, code, **fields):
    return [(start, report(node, code, **fields)), (end, report(node, code, "recover", **fields))]


def agent(message, **fields):
    return {"type": "agent", "job": "llm", "message": message, "recovery": 1, **fields}


# Ten days, from Monday 9 March.
HISTORY = [
    (at(9), report("GPU-017", "xid-54")),
    (at(9, 0, 1), {"type": "applied", "decision": 1, "ok": False, "message": "slurmctld is down"}),
    (at(9, 0, 2), {"type": "applied", "decision": 1, "ok": True}),
    (at(10, 12), {"type": "release", "node": "gpu-017", "actor": "on-call", "reason": "cable reseated"}),
    *fault(at(10, 2), at(10, 4), "gpu-002", "xid-48", device="3"),
    *fault(at(12), at(12, 2), "gpu-002", "xid-48", device="3"),
    *fault(at(14), at(14, 2), "gpu-002", "xid-48", device="3"),
    *fault(at(10, 1), at(10, 5), "gpu-003", "slow"),
    *fault(at(11), at(11, 0, 0, 5), "gpu-004", "81078603"),
    *fault(at(11, 1), at(11, 1, 0, 5), "gpu-004", "81078603"),
    (at(13), {"type": "silence", "node": "gpu-005", "for": "2h"}),
    *fault(at(13, 0, 1), at(13, 1), "gpu-005", "xid-79"),
    (at(15), {"type": "job", "job": "llm", "nodes": [{"node": "gpu-006"}], "strategies": ["retry"]}),
    (at(15, 1), {"type": "agent", "job": "llm", "message": "fault", "ranks": [0], "kind": "uce"}),
    (at(15, 1, 0, 10), agent("stopped")),
    (at(15, 1, 0, 20), agent("offer", strategies=["retry"])),
    (at(15, 1, 0, 45), agent("result", strategy="retry", ok=True)),
    (at(16), {"type": "job", "job": "eval", "nodes": [{"node": "gpu-007", "devices": ["0", "1"]}]}),
    (at(17), report("gpu-008", "xid-63", source="dmesg", time=at(17, 0, 5).isoformat())),
    (at(18), report("gpu-009", "xid-63", source="dmesg", time=at(18, 2).isoformat())),
    (at(19), report("gpu-007", "xid-95", device="1")),
]
ANSWERS = {
    "Why was this node out on Tuesday, and who released it?": [
        (
            at(9),
            at(10, 12),
            "xid-54 (auxiliary power): must be out of service until it is fixed",
            "on-call",
            "cable reseated",
        )
    ],
    "Which nodes are lemons?": [("gpu-002", 3, 3, 6 * HOUR, Decimal("0.975"), 78 * HOUR, 2 * HOUR)],
    "What was out of service at three that night?": [
        ("gpu-002", "3", "isolate", "level", at(10, 2)),
        ("GPU-017", None, "isolate", "level", at(9)),
    ],
    "Which codes cost the most time?": [
        ("xid-54", 1, 1, 36 * HOUR, 36 * HOUR),
        ("xid-48", 3, 1, 6 * HOUR, 2 * HOUR),
        ("xid-95", 1, 1, 0 * HOUR, None),
    ],
    "When were the most nodes out at once?": [(at(10, 2), 2)],
    "What did the filters keep from us?": [("duration", "81078603", 2), ("silence", "xid-79", 1)],
    "How long do jobs take to recover, and by which steps?": [
        ("llm", 1, "recovered", timedelta(seconds=45), ["stop_train", "global_fault", "retry", "recovered"]),
        ("eval", 1, None, None, ["reschedule"]),
    ],
    "Which jobs are unwell now, and on which ranks?": [("eval", "recovering", "UnHealthy", [1], ["gpu-007"])],
    "Whose clock is wrong?": [("gpu-009", "dmesg", 1, 2 * HOUR)],
    "Which decisions could the scheduler not carry out?": [(at(9), "isolate", "GPU-017", "slurmctld is down")],
}


@pytest.fixture(scope="module")
def auditor(service, tmp_path_factory):
    entries = [{"at": moment.isoformat(), **entry} for moment, entry in HISTORY]
    service.run("import", write_lines(tmp_path_factory.mktemp("prod") / "prod.jsonl", entries), "--cluster", "prod")
    with service.connect() as connection:
        connection.execute("SET ROLE faultledger_audit")
        yield connection.cursor(row_factory=psycopg.rows.tuple_row)


def test_the_page_asks_the_ten_questions():
    assert list(QUESTIONS) == list(ANSWERS)


@pytest.mark.parametrize("question", ANSWERS)
def test_the_page_answers(auditor, question):
    assert auditor.execute(code_blocks(QUESTIONS[question], "sql")[0]).fetchall() == ANSWERS[question]


def test_a_past_standing_includes_its_start_and_not_its_end(auditor):
    query = "SELECT action FROM audit.standings_at(%s) WHERE cluster = 'prod' AND node = 'gpu-003'"
    moments = (at(10, 0, 59), at(10, 1), at(10, 4, 59), at(10, 5))
    assert [auditor.execute(query, [m]).fetchall() for m in moments] == [[], [("degrade",)], [("degrade",)], []]
    now = auditor.execute("SELECT node, device, action FROM audit.standings WHERE cluster = 'prod'")
    assert now.fetchall() == [("gpu-007", "1", "isolate")]


def test_every_view_and_column_has_a_comment_and_a_cluster(auditor):
    columns = auditor.execute("""
        SELECT relname, attname, obj_description(c.oid, 'pg_class'), col_description(c.oid, attnum)
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE relnamespace = 'audit'::regnamespace
    """).fetchall()
    views = {view for view, *_ in columns}
    assert views >= {"entries", "reports", "decisions", "faults", "outages", "standings", "jobs", "recoveries"}
    assert [row[:2] for row in columns if not all(row)] == []
    for view in views:
        assert f"`{view}`" in PAGE
        rows = auditor.execute(f"SELECT * FROM audit.{view} WHERE cluster = 'prod'").fetchall()
        assert rows or view in ("incidents", "figures", "campaigns", "lost_work")  # this history has none


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM ledger.tokens",
        "DELETE FROM audit.jobs",
        "UPDATE audit.faults SET code = 'x'",
        "SELECT ledger.skip('prod', 1, '{}')",
        "CREATE TABLE audit.mine ()",
    ],
)
def test_the_role_can_do_nothing_else(auditor, statement):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        auditor.execute(statement)


def test_an_open_fault_shows_its_repeats_at_once(cluster):
    for _ in range(4):
        cluster.post(report("a", "xid-54"))
    assert cluster.sql("SELECT repeats FROM audit.faults WHERE cluster = %(cluster)s") == [{"repeats": 3}]


def test_shadow_decisions_make_no_standing_or_outage(service):
    cluster = service.cluster(policy={"shadow": True})
    cluster.post(report("a", "xid-54"))
    assert cluster.sql("SELECT shadow FROM audit.decisions WHERE cluster = %(cluster)s") == [{"shadow": True}]
    for view in ("standings", "outages"):
        assert not cluster.sql(f"SELECT 1 FROM audit.{view} WHERE cluster = %(cluster)s")


def test_sql_alone_gives_the_figures_of_the_real_trace(service, trace):
    service.run("import", trace / "reports.jsonl", "--cluster", "trace", "--policy", trace / "as-recorded.yaml")

    def ask(query):
        return [tuple(row.values()) for row in service.sql(query.replace("$", "WHERE cluster = 'trace'"))]

    assert ask("SELECT count(*) FROM audit.reports $") == [(1168,)]
    assert ask("SELECT count(*), count(DISTINCT node) AS nodes FROM audit.faults $") == [(584, 231)]
    kinds = ask("SELECT split_part(code, ' ', 1), count(*) FROM audit.faults $ GROUP BY 1")
    assert dict(kinds) == {"Hardware": 298, "Software": 24, "Other": 262}
    actions = dict(ask("SELECT action, count(*) FROM audit.decisions $ GROUP BY 1"))
    assert actions == {"isolate": 582, "overdue": 467, "release": 582}
    assert ask("SELECT count(*) FROM audit.outages $ AND duration > '1 hour'") == [(467,)]
    assert ask("SELECT count(*), count(*) FILTER (WHERE duration = '0') AS nil FROM audit.outages $") == [(582, 14)]
    for view, length in (("outages", "ended_at - started_at"), ("node_reliability", "time_out")):
        days = ask(f"SELECT round(extract(epoch FROM sum({length})) / 86400, 2) FROM audit.{view} $")
        assert days == [(Decimal("3231.32"),)]
    peak = code_blocks(QUESTIONS["When were the most nodes out at once?"], "sql")[0].replace("'prod'", "'trace'")
    [(moment, most)] = ask(peak)
    assert most == 35
    assert ask(f"SELECT count(*) FROM audit.standings_at('{moment}') $") == [(35,)]

    summary = json.loads(service.run("report", "--cluster", "trace", "--json").stdout)
    assert (round(summary["node_days_out"], 2), summary["peak_nodes_out"], summary["faults"]) == (3231.32, 35, 584)


def test_the_role_on_a_server_with_several_databases_and_a_humble_owner(tmp_path):
    from tests.support.stack import new_postgres

    def migrate(url):
        run_cli("migrate", env={"FAULTLEDGER_DATABASE_URL": url})

    def humble(name):
        address = urlsplit(server.url(name))
        return address._replace(netloc=f"humble:{password}@{address.hostname}:{address.port}").geturl()

    def clusters_seen(name):
        with psycopg.connect(server.url(name)) as connection:
            connection.execute("SET ROLE faultledger_audit")
            return connection.execute("SELECT cluster FROM audit.clusters").fetchall()

    password = secrets.token_hex()
    with new_postgres(tmp_path) as server, psycopg.connect(server.url("postgres"), autocommit=True) as admin:
        admin.execute(f"CREATE ROLE humble LOGIN PASSWORD '{password}'")
        for name in ("before", "one", "two", "after"):
            admin.execute(f"CREATE DATABASE {name} OWNER humble")

        migrate(humble("before"))
        assert not admin.execute("SELECT FROM pg_roles WHERE rolname = 'faultledger_audit'").rowcount
        with psycopg.connect(server.url("before")) as connection:
            connection.execute(code_blocks(PAGE, "sql")[1])
            connection.execute("SET ROLE faultledger_audit")
            assert connection.execute("SELECT cluster FROM audit.clusters").fetchall() == [("default",)]
            connection.rollback()

        with ThreadPoolExecutor() as pool:
            list(pool.map(migrate, [server.url("one"), server.url("two")]))
        migrate(humble("after"))
        assert [clusters_seen(name) for name in ("one", "two", "after")] == [[("default",)]] * 3
