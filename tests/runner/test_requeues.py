"""Jobs that Slurm itself starts again, under real slurmd."""

import re
import shlex
from datetime import datetime

import pytest

from faultledger.embedded.process import FAULTLEDGER
from tests.schedulers.slurmd_site import slurmd_site
from tests.support import eventually, need_program

pytestmark = pytest.mark.slow


def settings(cluster, job):
    return eventually(lambda: cluster.get(f"/jobs/slurm-{job}"))["settings"]


def restarts(site, job):
    return int(re.search(r"Restarts=(\d+)", site.scontrol("show", "job", job))[1])


def start_again(site, job):
    eventually(lambda: site.jobs()[job] == "PENDING")
    site.scontrol("update", f"JobId={job}", "StartTime=now")
    eventually(lambda: site.jobs()[job] == "RUNNING")


def outcomes(cluster):
    return [row["outcome"] for row in cluster.sql("SELECT outcome FROM audit.recoveries WHERE cluster = %(cluster)s")]


def test_apply_requeues_a_job_that_has_opted_in_once_for_each_decision(cluster):
    with slurmd_site(["n1", "n2", "n3", "n4"], cluster) as site:
        opt_in = "--comment=team=a,faultledger:requeue"
        job = site.submit("sleep 600", "--exclusive", opt_in, "--job-name=llm 7", "--account=ml")
        other = site.submit("sleep 600", "--exclusive")
        barred = site.submit("sleep 600", "--exclusive", "--no-requeue", opt_in)
        given = settings(cluster, job)
        assert (given["name"], given["account"], given["requeue"]) == ("llm 7", "ml", True) and given["user"]
        assert not settings(cluster, other)["requeue"] and settings(cluster, barred)["requeue"]
        cluster.post(*({"node": node, "code": "xid-79"} for node in ("n1", "n2", "n3")))

        def apply(*options):
            return cluster.run("apply", "slurm", "--once", *options, env=site.env, check=False)

        assert "would be requeued" in apply("--dry-run").stdout and restarts(site, job) == 0
        # With no worker, the decision still awaits its placement when apply starts for the second time.
        cluster.service.workers[0].freeze()
        try:
            first, second = apply(), apply()
        finally:
            cluster.service.workers[0].thaw()
        assert f"slurm-{job}  requeued in Slurm" in first.stdout and f"slurm-{job} " not in second.stdout
        assert first.returncode == 1 and f"slurm-{barred}  FAILED: not requeued in Slurm" in first.stdout
        start_again(site, job)
        eventually(lambda: "recovered" in outcomes(cluster))
        assert [restarts(site, each) for each in (job, other, barred)] == [1, 0, 0]

        applier = cluster.service.spawn("apply", "slurm", env={**site.env, "FAULTLEDGER_CLUSTER": cluster.name})
        try:
            eventually(lambda: f"slurm-{barred}" in applier.log())
            cluster.post({"node": "n4", "code": "xid-79"})
            eventually(lambda: restarts(site, job) == 2)
        finally:
            applier.kill()


def test_with_no_spare_left_the_runner_has_its_job_requeued_and_apply_never_does(cluster):
    with slurmd_site(["n1", "n2", "n3"], cluster) as site:
        script = f"srun {shlex.join(FAULTLEDGER)} run -- sleep 600"
        job = site.submit(script, "--nodes=2", "--comment=faultledger:requeue")
        eventually(lambda: settings(cluster, job)["runner"])
        cluster.post({"node": "n2", "code": "xid-79"})
        assert "requeued" not in cluster.run("apply", "slurm", "--once", env=site.env).stdout
        start_again(site, job)
        eventually(lambda: (now := settings(cluster, job))["runner"] and now["attempt"] == 1)
        assert cluster.get("/jobs/slurm-1/placement")["nodes"] == ["n1", "n3"]
        assert outcomes(cluster) == ["recovered"] and restarts(site, job) == 1


def test_the_review_of_a_requeue_counts_no_gpu_that_another_job_used(cluster):
    cluster.post(*({"type": "node", "node": node, "devices": list("0123")} for node in ("n1", "n2", "n3")))
    with slurmd_site(["n1", "n2", "n3"], cluster) as site:
        job = site.submit("sleep 600", "--exclusive", "--nodes=2", "--comment=faultledger:requeue", "--account=ml")
        assert settings(cluster, job)["requeue"]
        cluster.post({"node": "n1", "code": "xid-79"})
        cluster.run("apply", "slurm", "--once", env=site.env)
        eventually(lambda: site.jobs()[job] == "PENDING" and outcomes(cluster) == ["job_ended"])
        other = site.submit("sleep 600", "--exclusive", "--nodelist=n2")
        settings(cluster, other)
        closed = cluster.get("/review", until=cluster.get("/review")["until"])
        site.run(need_program("scancel"), other)
        start_again(site, job)
        eventually(lambda: outcomes(cluster) == ["recovered"])

    assert cluster.get("/review", until=closed["until"]) == closed
    [past] = cluster.get(f"/jobs/slurm-{job}/recoveries")["items"]
    taken_at = cluster.get(f"/jobs/slurm-{other}/recoveries")["job"]["started_at"]
    idle = datetime.fromisoformat(taken_at) - datetime.fromisoformat(past["opened_at"])
    review = cluster.get("/review")
    assert review["stopped_gpu_hours"] == pytest.approx(4 * idle.total_seconds() / 3600, abs=1e-5)
    assert review["queued_gpu_hours"] > 0 and review["interruptions"] == 1
    assert [line["name"] for line in review["by"]["account"]] == ["ml", None]
