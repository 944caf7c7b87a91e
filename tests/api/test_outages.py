"""The API while Postgres, Redis, the workers or its own processes are away."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from tests.api.checks import logged, problem, report
from tests.support import eventually
from tests.support.parts import is_running


def test_without_postgres_it_is_503_and_never_401_and_no_secret_is_told(make_stack):
    stack = make_stack(workers=0, env={"FAULTLEDGER_LOG_LEVEL": "debug", "FAULTLEDGER_LOG_FORMAT": "json"})
    cluster = stack.cluster()
    new_token = stack.http.post("/v1/tokens", json={"name": "unseen", "role": "reporter"}).json()["token"]
    wrong_token = "fl_" + "B" * 43
    answers = [
        stack.client(wrong_token).get("/v1/whoami"),
        cluster.http.get("/decisions", params={"after": "x", "access": stack.token}),
        stack.http.delete(f"/v1/tokens/{new_token}"),
        cluster.http.post("/entries", json={"node": "no code"}),
    ]
    assert [answer.status_code for answer in answers] == [401, 400, 404, 422]

    stack.redis.kill()
    assert cluster.post(report("without redis"), wait=None)["accepted"] == 1
    assert cluster.http.post("/entries?wait=0.1", json=report("without workers")).json()["folded"] is False
    assert stack.http.get("/readyz").status_code == 200

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(cluster.http.post, "/entries?wait=80", json=report("waiting"))
        eventually(lambda: len(logged(cluster)) == 3)
        stack.postgres.kill()
        assert (waiting.result().status_code, waiting.result().json()["folded"]) == (202, False)
        refused = [
            threads.submit(cluster.http.post, "/entries", json=report("refused")),
            threads.submit(stack.client(new_token).post, cluster.path + "/entries", json=report("refused")),
            *(threads.submit(stack.http.get, path) for path in ("/readyz", "/v1/tokens", cluster.path + "/nodes")),
        ]
        answers += [each.result() for each in refused if problem(each.result(), 503)]
    assert stack.http.get("/healthz").status_code == 200

    stack.postgres.start()
    eventually(lambda: cluster.post(report("back", id="1"), wait=None))
    assert [entry["node"] for entry in logged(cluster)] == ["without redis", "without workers", "waiting", "back"]

    log = stack.apis[0].log()
    told = log + "".join(answer.text for answer in answers)
    passwords = [urlsplit(url).password for url in (stack.database_url, stack.redis_url)]
    assert [secret for secret in (stack.token, new_token, wrong_token, *passwords) if secret in told] == []
    events = {line["event"]: line for line in map(json.loads, log.splitlines())}
    assert events["token created"]["actor"] == "admin" and events["Postgres is not available"]["level"] == "warning"
    assert events["entries rejected"]["first"] == "code: is required"


@pytest.mark.slow
def test_a_frozen_postgres_is_503_and_a_restarted_one_costs_no_request(make_stack):
    stack = make_stack(workers=0)
    cluster = stack.cluster()
    cluster.post(report(), wait=None)
    stack.postgres.restart()
    cluster.post(report(), wait=None)
    stack.postgres.freeze()
    problem(cluster.http.post("/entries", json=report(id="in doubt")), 503)
    stack.postgres.thaw()
    eventually(lambda: cluster.post(report(id="in doubt"), wait=None))
    assert [entry.get("id") for entry in logged(cluster)] == [None, None, "in doubt"]


@pytest.mark.slow
def test_the_server_s_own_life(make_stack, empty_database_url):
    stack = make_stack(workers=0)
    api = stack.apis[0]
    cluster = stack.cluster()

    second = stack.run("serve", "--port", urlsplit(api.url).port, check=False)
    assert second.returncode == 1 and "in use" in second.stderr

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(cluster.http.post, "/entries?wait=80", json=report())
        eventually(lambda: logged(cluster))
        api.stop()
        assert (waiting.result().status_code, waiting.result().json()["folded"]) == (202, False)

    api.start()
    children = psutil.Process(api.pid).children()
    os.kill(api.pid, signal.SIGKILL)
    eventually(lambda: children and not any(map(is_running, children)))

    unmigrated = stack.add_api(env={"FAULTLEDGER_DATABASE_URL": empty_database_url})
    refusal = problem(httpx.get(unmigrated.url + "/readyz", trust_env=False), 503)
    assert "migrate" in refusal["detail"]
    assert [each["kind"] for each in refusal["problems"]] == ["schema"]
