"""Pods' own tokens, as a real Kubernetes API server issues and reviews them."""

import asyncio
import ssl
import time
from base64 import urlsafe_b64encode
from contextlib import closing

import pytest

from faultledger.api.auth.token_reviews import CannotReview, TokenReviews
from faultledger.api.contract.problems import Problem
from faultledger.kubernetes_api import KubernetesApi
from tests.api.checks import logged, problem, report
from tests.schedulers.pod_tokens import api_env, token_of
from tests.support import Stack, eventually
from tests.support.entries import NODES

pytestmark = pytest.mark.slow

A, B = NODES[:2]


@pytest.fixture(scope="module")
def service(_kubernetes, tmp_path_factory):
    env = {**api_env(_kubernetes, "pods"), "FAULTLEDGER_SILENT_AFTER": "4s"}
    with Stack(tmp_path_factory.mktemp("pod-tokens"), env=env) as running:
        yield running


@pytest.fixture(scope="module")
def cluster(service):
    return service.cluster("pods")


def make_pod(site, name, node, account="default", namespace="default", **metadata):
    """Its UID and its token."""
    site.http.post("/api/v1/namespaces", json={"metadata": {"name": namespace}})
    path = f"/api/v1/namespaces/{namespace}"
    site.http.post(f"{path}/serviceaccounts", json={"metadata": {"name": account}})
    spec = {"nodeName": node, "serviceAccountName": account, "containers": [{"name": "main", "image": "none"}]}
    pod = site.http.post(f"{path}/pods", json={"metadata": {"name": name, **metadata}, "spec": spec})
    return pod.raise_for_status().json()["metadata"]["uid"], token_of(site, name, namespace)


def caller(cluster, token):
    client = cluster.service.client(token)
    client.base_url = cluster.http.base_url
    return client


def test_only_a_token_that_is_projected_for_the_service_is_taken(kubernetes, cluster):
    _, good = make_pod(kubernetes, "agent", A, "agent")
    head, _, signature = good.split(".")
    claims = f'{{"aud": ["faultledger"], "iat": 1, "exp": {int(time.time()) + 600}}}'
    refused = {
        "another audience": token_of(kubernetes, "agent", audience=kubernetes.url),
        "not bound to a pod": kubernetes.kubectl("create", "token", "agent", "--audience=faultledger").strip(),
        "Kubernetes refuses": f"{head}.{urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.{signature}",
        "not a pod's": "eyJ9.damaged.token",
    }
    for cause, token in refused.items():
        assert cause in problem(caller(cluster, token).get(f"/nodes/{A}/orders"), 401)["detail"]
    assert caller(cluster, good).get(f"/nodes/{A}/orders").status_code == 200
    assert kubernetes.http.get("/api", headers={"Authorization": f"Bearer {good}"}).status_code == 401


def test_an_agent_speaks_for_its_own_node_and_no_other_pod_for_any(kubernetes, cluster):
    _, token = make_pod(kubernetes, "agent", A, "agent")
    agent = caller(cluster, token)
    assert [agent.post("/reports", json=report(node)).status_code for node in (A, B)] == [202, 403]
    assert logged(cluster)[-1]["sent_by"] == f"pod:agent@{A}"
    problem(agent.post(f"/nodes/{B}/heartbeat"), 403)
    problem(cluster.service.client(token).get(f"/v1/clusters/default/nodes/{A}/orders"), 403)
    for namespace, account in (("default", "default"), ("team", "agent")):
        _, token = make_pod(kubernetes, "other", A, account, namespace)
        assert problem(caller(cluster, token).post("/reports", json=report(A)), 403)["unlisted"]


def test_a_runner_speaks_for_the_job_that_lists_it_and_only_while_it_does(kubernetes, cluster):
    def place(job, **uids):
        pods = [{"name": name, "uid": uid, "index": 0, "node": B} for name, uid in uids.items()]
        cluster.post({"type": "job", "job": job, "nodes": [B], "size": 1, "pods": pods})

    (uid, token), (foreign_uid, foreign) = (make_pod(kubernetes, "rank", B, namespace=ns) for ns in ("default", "team"))
    runner, own, other = caller(cluster, token), "default.llm.1", "default.other.2"
    problem(runner.get(f"/jobs/{own}"), 403)
    place(other, rank=foreign_uid)
    place(own, rank=uid)
    eventually(lambda: runner.get(f"/jobs/{own}").is_success)
    problem(runner.get(f"/jobs/{other}"), 403)
    problem(runner.post("/entries", json={"type": "job_end", "job": other}), 403)
    problem(runner.post("/reports", json=report(B)), 403)
    problem(caller(cluster, foreign).get(f"/jobs/{other}"), 403)  # listed, but for a job of another namespace
    place(own, replacement="another-uid")
    eventually(lambda: runner.get(f"/jobs/{own}").status_code == 403)


def test_an_outage_of_kubernetes_stops_no_known_agent_and_makes_none_silent(kubernetes, cluster):
    (_, kept), (_, replaced) = (make_pod(kubernetes, f"agent-{node}", node, "agent") for node in (A, B))
    rotated = token_of(kubernetes, f"agent-{B}")
    known, unknown = caller(cluster, kept), caller(cluster, rotated)
    assert known.post(f"/nodes/{A}/heartbeat").is_success
    assert caller(cluster, replaced).post(f"/nodes/{B}/heartbeat").is_success
    kubernetes.stop_server()
    until = time.monotonic() + 7
    while time.monotonic() < until:
        assert known.post(f"/nodes/{A}/heartbeat").is_success
        assert "Kubernetes cannot be asked" in problem(unknown.post(f"/nodes/{B}/heartbeat"), 503)["detail"]
        time.sleep(0.2)
    assert not [entry for entry in logged(cluster) if entry.get("code") == "node-silent"]
    assert f"agent on {B} is refused: Kubernetes does not confirm" in cluster.get("/status")["problem"]
    kubernetes.server.start()
    eventually(lambda: unknown.post(f"/nodes/{B}/heartbeat").is_success)


def test_reviews_are_shared_and_repeated_without_a_wait(kubernetes):
    _, token = make_pod(kubernetes, "agent", A, "agent")
    unseen, asked = token_of(kubernetes, "agent"), []
    api = KubernetesApi(
        kubernetes.url,
        headers=kubernetes.http.headers,
        verify=ssl.create_default_context(cafile=kubernetes.folder / "ca.pem"),
        trust_env=False,
        event_hooks={"request": [asked.append]},
    )

    async def follow(lasting, eager):
        found = await asyncio.gather(*(lasting.identify(token) for _ in range(100)))
        assert {*found, await lasting.identify(token)} == {found[0]} and len(asked) == 1
        await eager.identify(token)
        kubernetes.end_work("agent")
        with pytest.raises(Problem, match="Kubernetes refuses"):
            for _ in range(300):  # Kubernetes itself remembers a token for ten seconds.
                await eager.identify(token)
                await asyncio.sleep(0.2)
        kubernetes.stop_server()
        for _ in range(3):
            assert await lasting.identify(token) == found[0]
            with pytest.raises(CannotReview):
                await lasting.identify(unseen)

    with closing(TokenReviews(api)) as lasting, closing(TokenReviews(api, recheck_seconds=0)) as eager:
        asyncio.run(follow(lasting, eager))
