"""The token that Slurm's prolog signs for a job, and how it reaches the job's user."""

import json
import os
import shlex
import time

import httpx
import psycopg
import pytest

from faultledger.client.discovery import Address
from faultledger.embedded.process import FAULTLEDGER
from faultledger.model import job_tokens
from faultledger.node.runner import slurm_token
from faultledger.node.runner.slurm import SlurmJob
from faultledger.store.admin.tokens import digest_of
from tests.schedulers.slurmd_site import slurmd_site
from tests.support import eventually, run_cli

DAY = 86_400


def signed(cluster, secret, age=0, lasts=DAY, named=None, user="ann"):
    now = int(time.time())
    return job_tokens.sign(secret, named or cluster.name, "slurm-7", now - age, now + lasts, user)


def ask(cluster, token, path="/jobs/slurm-7/placement", entry=None):
    url = f"{cluster.service.api_url}/v1/clusters/{cluster.name}{path}"
    return httpx.request("POST" if entry else "GET", url, json=entry, headers={"Authorization": f"Bearer {token}"})


def test_a_signed_token_is_a_job_s_token_and_ends_with_its_signer(cluster):
    secret = cluster.service.new_token("scheduler", cluster.name)
    token = signed(cluster, secret)
    assert ask(cluster, token).status_code == 200
    assert {ask(cluster, token, path).status_code for path in ("/jobs/slurm-8/placement", "/nodes", "/jobs")} == {403}
    assert not ask(cluster, token, "/entries", [{"node": "n1", "code": "xid-79"}]).is_success
    own = cluster.service.http.get("/v1/whoami", headers={"Authorization": f"Bearer {token}"}).json()
    assert (own["role"], own["job"], own["cluster"]) == ("reporter", "slurm-7", cluster.name)
    cluster.service.http.delete(f"/v1/tokens/{own['made_by']}").raise_for_status()
    eventually(lambda: ask(cluster, token).status_code == 401)


def test_only_a_scheduler_of_the_cluster_signs_and_nobody_changes_what_it_signed(service, cluster):
    secret = service.new_token("scheduler", cluster.name)
    other_job = job_tokens.sign(secret, cluster.name, "slurm-8", 0, 2**34, "ann")
    refused = [
        signed(cluster, service.new_token("reporter", cluster.name)),
        signed(cluster, service.new_token("reader", cluster.name)),
        signed(cluster, service.new_token("scheduler", service.cluster().name)),
        signed(cluster, signed(cluster, secret)),
        signed(cluster, secret, lasts=-1),
        f"{signed(cluster, secret).split('.')[0]}.{other_job.split('.')[1]}",
        f"flj_A.{'0' * 128}",
    ]
    assert [ask(cluster, token).status_code for token in refused] == [401] * len(refused)


def test_a_token_places_its_job_if_the_prolog_missed_the_service_but_not_long_after(cluster):
    secret, entry = cluster.service.new_token("scheduler", cluster.name), {"type": "job", "job": "slurm-7"}
    late = ask(cluster, signed(cluster, secret, age=30 * DAY), "/entries", [{**entry, "nodes": ["n1"]}])
    assert "this job has ended" in late.text
    assert ask(cluster, signed(cluster, secret), "/entries", [{**entry, "nodes": ["n1"]}]).json()["accepted"] == 1


def test_a_token_places_no_job_whose_end_the_state_has_forgotten(cluster):
    secret, job = cluster.service.new_token("scheduler", cluster.name), {"job": "slurm-7"}
    token = signed(cluster, secret, age=DAY)
    # With no attempt, its end is forgotten at once.
    entries = [{"type": "job", **job, "nodes": ["n1"]}, {"type": "job_end", **job}]
    ask(cluster, secret, "/entries", entries).raise_for_status()
    cluster.settle()
    assert "this job has ended" in ask(cluster, token, "/entries", [{"type": "job", **job, "nodes": ["n2"]}]).text


def test_a_job_id_that_slurm_gives_out_again_is_not_the_old_token_s(cluster):
    secret, job = cluster.service.new_token("scheduler", cluster.name), {"job": "slurm-7"}
    old, new = signed(cluster, secret, age=DAY), signed(cluster, secret, age=60, user="bob")
    ask(cluster, old, "/entries", [{"type": "job", **job, "nodes": ["n1"], "user": "bob"}]).raise_for_status()
    cluster.settle()
    assert ask(cluster, old, "/jobs/slurm-7").json()["user"] == "ann"
    entries = [{"type": "job_end", **job}, {"type": "job", **job, "nodes": ["n2"], "user": "bob"}]
    ask(cluster, secret, "/entries", entries).raise_for_status()
    cluster.settle()
    eventually(lambda: ask(cluster, old).status_code == 403)
    assert "now another's" in ask(cluster, old, "/entries", [{"type": "job_end", **job}]).text
    assert ask(cluster, new).status_code == 200


def test_a_token_reads_nothing_of_another_users_job_that_had_its_id(cluster):
    job, crash = {"job": "slurm-7"}, {"type": "agent", "job": "slurm-7", "message": "fault"}
    for user in ("ann", "bob"):  # with no attempt, the state forgets each at its end
        cluster.post({"type": "job", **job, "nodes": ["n1"], "user": user}, {**crash, "error": f"{user}'s secret"})
        cluster.post({"type": "job_end", **job})
    secret, (bobs, anns) = cluster.service.new_token("scheduler", cluster.name), cluster.get("/job-history")["items"]
    for own, other in ((anns, bobs), (bobs, anns)):
        token, path = signed(cluster, secret, user=own["user"]), "/jobs/slurm-7/recoveries?position="
        assert ask(cluster, token, f"{path}{other['position']}").status_code == 403
        for answer in (ask(cluster, token, f"{path}{own['position']}"), ask(cluster, token, "/decisions")):
            assert f"{own['user']}'s secret" in answer.text and f"{other['user']}'s secret" not in answer.text


def test_a_token_from_an_earlier_release_signs_once_it_has_been_used(cluster):
    secret = cluster.service.new_token("scheduler", cluster.name)
    with psycopg.connect(cluster.service.database_url, autocommit=True) as connection:
        connection.execute("UPDATE ledger.tokens SET public_key = NULL WHERE digest = %s", [digest_of(secret)])
    assert ask(cluster, signed(cluster, secret)).status_code == 401
    assert ask(cluster, secret).status_code == 200
    assert ask(cluster, signed(cluster, secret)).status_code == 200


def show(site, job, *options):
    return run_cli("job", "show", f"slurm-{job}", *options, env=site.env, check=False)


@pytest.mark.slow
def test_a_user_with_no_token_runs_an_array_and_reads_of_it_after_its_end(cluster):
    with slurmd_site(["n1", "n2"], cluster) as site:
        crash_once = "test $FAULTLEDGER_ROUND = 1 || { echo KeyError: $SLURM_JOB_ID >&2; exit 3; }"
        script = f"srun {shlex.join([*FAULTLEDGER, 'run', '--', 'sh', '-c', crash_once])}"
        array = site.run("sbatch", "--parsable", "--hold", "--array=0-1", f"--wrap={script}").strip()
        site.scontrol("update", f"JobId={array}", "AdminComment=the site's own")
        site.scontrol("release", array)
        eventually(lambda: not site.jobs(), 120)
        cluster.settle()
        for job in (array, int(array) + 1):  # the last task has the array's id
            shown = show(site, job)
            assert "ended" in shown.stdout and f"KeyError: {job}" in shown.stdout, shown.stdout + shown.stderr
            assert [each["outcome"] for each in json.loads(show(site, job, "--json").stdout)["past_recoveries"]] == [
                "recovered"
            ]
        listing = site.scontrol("show", "job", array)
        assert listing.count("AdminComment=the site's own faultledger-") == 2 and "flj_" not in listing


@pytest.mark.slow
def test_what_is_missing_is_named(cluster):
    with slurmd_site(["n1"]) as site:
        job = site.submit("sleep 600")
        assert "PrologSlurmctld must run `faultledger job slurm-prolog`" in show(site, job).stderr
        assert "Slurm no longer knows the job, and sacct says" in show(site, 999).stderr
        signer = slurm_token.JobAccess(Address(cluster.service.api_url, cluster.service.token), cluster.name)
        for uid in (os.getuid(), os.getuid() + 1):
            slurm_token.leave(SlurmJob(job), uid, "ann", signer, {**site.env, "PATH": os.environ["PATH"]})
        assert site.scontrol("show", "job", job).count("MUNGE:") == 1
        assert "it is another user's job" in show(site, job).stderr


# With --parsable2 and one field, sacct prints a line for each record: the field in full, or nothing. An array's id
# stands for all its tasks. Without --allocations, each step would add an empty line.
SACCT = """#!/bin/sh
test "$*" = "--noheader --parsable2 --allocations --jobs=999 --format=AdminComment" || exit 1
cat "$0.records"
"""


@pytest.mark.slow
def test_the_token_of_a_job_that_slurm_has_forgotten_is_read_from_its_accounting(cluster, tmp_path):
    cluster.post({"type": "job", "job": "slurm-999", "nodes": ["n1"]}, {"type": "job_end", "job": "slurm-999"})
    (tmp_path / "sacct").write_text(SACCT)
    (tmp_path / "sacct").chmod(0o755)
    with slurmd_site(["n1"]) as site:
        held = site.submit("sleep 600")
        signer = slurm_token.JobAccess(Address(cluster.service.api_url, cluster.service.token), cluster.name)
        env = {**site.env, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
        forgotten = SlurmJob("999")
        forgotten.alone = held  # its comment is written on a job that Slurm still has
        slurm_token.leave(forgotten, os.getuid(), "ann", signer, env)
        comment = site.run("squeue", "--noheader", f"--jobs={held}", "--Format=admin_comment:0").strip()

        def shown(*records):
            (tmp_path / "sacct.records").write_text("".join(f"{each}\n" for each in records))
            return run_cli("job", "show", "slurm-999", env=env, check=False)

        found = shown(
            "faultledger-1000=MUNGE:AwQFAAA:", "", f'{{"site": "a|b"}} {comment}', "faultledger-9990=MUNGE:AA:"
        )
        assert "slurm-999" in found.stdout and "ended" in found.stdout, found.stderr
        assert "AdminComment holds none" in shown("").stderr
        assert "sacct says: nothing" in shown().stderr
