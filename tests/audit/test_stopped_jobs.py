"""What the review counts of jobs: requeues, hangs, failed runs and lost work. Times are hours."""

import csv
import io

import pytest
from pytest import approx

from tests.audit.histories import report
from tests.audit.test_review import assert_adds_up, crash, fault, hour, imported, job, lines, node, order

__all__ = ["imported"]

FLEET = [node(name, 8) for name in "abcdefgh"]
LATER = 400, report("other", "slow")


def end(at, name, **fields):
    return at, {"type": "job_end", "job": name, **fields}


def says(at, name, message, **fields):
    return at, {"type": "agent", "job": name, "message": message, **fields}


def figures(review, *names):
    return [review[name] for name in names]


REQUEUE = [
    *FLEET,
    job(0, "llm", *"abcd", attempt=0),
    *fault(10, 12, "a"),  # 8 * 2
    end(10.5, "llm", attempt=1),  # 24 * 0.5
    # Idle in the queue: a from its return until 13, b and c until 11.5, and d, where no GPU is used, until 22.5.
    job(11.5, "other", "b", {"node": "c", "devices": ["0"]}),
    job(11.5, "shell", "d", cpu_only=True),
    job(13, "third", "a"),
    job(22.5, "llm", *"efgh", attempt=1),
    LATER,
]


@pytest.fixture(scope="module")
def requeued(imported):
    return imported("stops-requeue", REQUEUE)


def test_a_requeued_job_loses_only_gpus_that_no_other_job_has(requeued):
    review = requeued.get("/review")
    assert figures(review, "gpu_hours", "out_gpu_hours", "queued_gpu_hours") == [16 + 12 + 120, 16, 8 + 16 + 96]
    assert figures(review, "interruptions", "failed_runs", "failed_run_gpu_hours") == [1, 1, 320]
    assert lines(review, "job") == {"llm": 4 + 12 + 120, None: 12}
    assert_adds_up(requeued, map(hour, (10, 10.5, 11, 22.5, 23)))
    [row] = requeued.sql("SELECT sum(gpu_hours) AS hours FROM audit.losses_between(%(cluster)s, NULL, NULL)")
    assert row["hours"] == approx(review["gpu_hours"])


def test_a_period_that_is_over_never_changes(imported):
    """It ends in a wait, a hang and a planned stop, each of which is only explained afterwards."""
    history = [
        *REQUEUE,
        *(node(name, 2) for name in "xy"),
        job(0, "hangs", "x"),
        says(16, "hangs", "fault", symptom="hang"),
        says(16, "hangs", "progress", recovery=1, stalled_for="5h", unsaved="1h"),
        job(0, "held", "y", "z", strategies=["retry"]),
        order(14.9, "hold", "y", action="isolate"),
        (15.1, report("y", "psu")),
        *fault(1, 2, "unlisted"),
        *((20, node(name, 1)[1]) for name in ("unlisted", *"ijklmnopq")),
        order(21, "retire", "b"),
    ]
    then = imported("stops-then", [*(each for each in history if each[0] < 15), (15.05, report("other", "slow"))])
    now = imported("stops-now", history)
    before, after = (cluster.get("/review", until=hour(15)) for cluster in (then, now))
    assert before["gpu_hours"] == 16 + 12 + 8 and before["planned_gpu_hours"] == approx(1)
    assert {**after, "cluster": then.name} == before


def test_an_unanswered_recovery_ends_where_another_job_has_its_gpus(imported):
    half = [{"node": "b", "devices": list(devices)} for devices in ("0123", "4567")]
    history = [*FLEET, job(0, "llm", "a", half[0]), crash(1, "llm"), job(2, "next", "a", half[1]), end(5, "llm")]
    assert lines(imported("stops-taken", history).get("/review"), "job") == {"llm": 8 * 1 + 4 * 4}


def test_no_wait_counts_where_other_jobs_are_not_registered(imported):
    history = [*FLEET, job(0, "llm", "a", attempt=0, runner=True), crash(1, "llm"), end(2, "llm")]
    history += [job(50, "llm", "b", attempt=1, runner=True), LATER]
    assert imported("stops-unseen", history).get("/review")["gpu_hours"] == 8


def test_a_hang_counts_from_the_last_progress_and_lost_work_stands_apart(imported):
    cluster = imported(
        "stops-hang",
        [
            *FLEET,
            job(0, "llm", "a", "b", user="ada"),
            *fault(7, 8.5, "b", "fan"),  # half an hour of the hang is this outage's
            says(10, "llm", "fault", symptom="hang"),
            job(11, "llm", "a", "b"),
            says(11, "llm", "progress", recovery=1, stalled_for="2h", unsaved="3h"),
            says(12, "llm", "progress", recovery=1, stalled_for="9h"),
            # Only a notice tells of this one.
            job(20, "own-agent", "c"),
            says(21, "own-agent", "notice", symptom="hang"),
            crash(24, "own-agent"),
            job(24, "own-agent", "c"),
            # It has run for an hour.
            job(30, "boasts", "d"),
            crash(31, "boasts"),
            says(31, "boasts", "progress", recovery=1, stalled_for="30m", unsaved="100d"),
            job(31, "boasts", "d"),
            LATER,
        ],
    )
    review = cluster.get("/review")
    assert lines(review, "job") == {"llm": 28 + 16, "own-agent": 24, "boasts": 4, None: 12}
    assert lines(review, "job", "unsaved_gpu_hours") == {"llm": 48, "boasts": 4}
    assert lines(review, "cause") == {"hang": 44, "crash": 28, "fan": 12}
    assert figures(review, "gpu_hours", "hung_gpu_hours", "unsaved_gpu_hours", "unsaved_known") == [84, 56, 52, 2]
    assert_adds_up(cluster, map(hour, (9, 10, 11, 22, 31)))
    printed = " ".join(cluster.run("report", "--since", hour(0)).stdout.split())
    assert "Work lost, apart 52.0 GPU-hours since the last checkpoint, in the 2 interruptions" in printed
    work = cluster.sql("SELECT job, gpu_hours FROM audit.lost_work WHERE cluster = %(cluster)s ORDER BY counted_at")
    assert [tuple(row.values()) for row in work] == [("llm", 48), ("boasts", 4)]


@pytest.fixture(scope="module")
def failures(imported):
    observed = {"reschedule": "observe", "account": "team-b"}
    return imported(
        "stops-failed",
        [
            *FLEET,
            # It holds its GPUs for 2 hours more.
            job(0, "once", "a", "b", reschedule="off", account="team-a"),
            *fault(10, 11, "a"),
            end(12, "once"),
            # Nothing recovers these. The first dies, and the second outlasts its fault.
            job(0, "pods", "c", "d", **observed),
            *fault(20, 25, "c"),
            end(21, "pods"),
            job(0, "outlasts", "e", "f", **observed),
            *fault(30, 33, "e"),
            order(40, "hold", "f", action="isolate", **{"for": "1h"}),
            end(50, "outlasts"),
            # The job's end is reported before the fault that ended it.
            job(55, "once", "g", account="team-a"),
            end(60, "once"),
            (60.01, report("g", "xid-31", "once", time=hour(59.99))),
            job(70, "shell", "h", cpu_only=True),
            crash(71, "shell"),
            end(72, "shell"),
            # One run fails once, though its crash comes first and its fault after its end.
            job(80, "twice", "g"),
            crash(81, "twice"),
            end(81, "twice"),
            (81.01, report("g", "xid-31", "once", time=hour(80.99))),
            LATER,
        ],
    )


def test_a_job_that_fails_outright_counts_under_its_account(failures):
    review = failures.get("/review")
    assert lines(review, "account") == {"team-b": 16 + 48, "team-a": 32, None: 32}
    assert lines(review, "account", "failed_run_gpu_hours") == {"team-b": 320, "team-a": 160 + 40, None: 8}
    assert lines(review, "node") == {"c": 48, "e": 48, "a": 32}
    assert figures(review, "interruptions", "failed_runs") == [6, 5]
    assert lines(review, "cause", "interruptions") == {"psu": 3, "xid-31": 1, "crash": 2}
    assert_adds_up(failures, map(hour, (10, 11, 21, 31, 60.01)))


def test_an_id_that_is_used_again_is_another_job(failures):
    first, second = (each["position"] for each in reversed(failures.get("/job-history", job="once")["items"]))
    written = failures.run("report", "--by", "job", "--csv", "-").stdout
    rows = [row for row in csv.DictReader(io.StringIO(written)) if row["job"] == "once"]
    assert [(int(row["position"]), row["gpu_hours"]) for row in rows] == [(first, "32.0"), (second, "0.0")]
    assert f"once (entry {second})" in failures.run("report", "--by", "job").stdout

    def shown(**query):
        found = failures.get("/jobs/once/recoveries", **query)
        return found["job"]["position"], len(found["items"]), [each["kind"] for each in found["events"]]

    assert shown() == shown(position=second) == shown(at=hour(55)) == (second, 0, ["after_job"])
    assert shown(position=first) == shown(at=hour(54)) == shown(at=hour(-1)) == (first, 1, [])
    assert failures.http.get(f"{failures.path}/jobs/pods/recoveries", params={"position": first}).status_code == 404
    printed = failures.run("job", "show", "once").stdout
    assert "job_failed" not in printed and f"--position {first}" in printed
    assert "job_failed" in failures.run("job", "show", "once", "--position", first).stdout


def test_a_short_table_says_how_many_lines_it_leaves_out(failures):
    assert failures.get("/review", limit=2)["more"] == {"cause": 2, "node": 2, "job": 4, "owner": 0, "account": 0}
