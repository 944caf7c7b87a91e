"""Heartbeats and silence, with a limit of seconds in place of a minute."""

import time
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests.api.checks import logged, problem, report
from tests.support import Stack, eventually
from tests.support.background import in_background

LIMIT = 2
SCALED = {"FAULTLEDGER_SILENT_AFTER": f"{LIMIT}s"}
STRANGER = "fl_" + "A" * 43


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("heartbeats"), apis=2, workers=2, env=SCALED) as running:
        yield running


def beat(cluster, *nodes):
    for node in nodes:
        assert cluster.http.post(f"/nodes/{node}/heartbeat").json()["interval"] == LIMIT / 4


@contextmanager
def beating(cluster, *nodes, token=None):
    """Each round goes to the next API process, and no failure ends it."""
    clients = [cluster.service.client(token, api) for api in range(len(cluster.service.apis))]

    def run(done):
        while True:
            clients.append(clients.pop(0))
            for node in nodes:
                with suppress(httpx.TransportError):
                    clients[0].post(f"{cluster.path}/nodes/{node}/heartbeat", timeout=1)
            if done.wait(LIMIT / 10):
                return

    with in_background(run):
        yield


def silences(cluster):
    found = [entry for entry in logged(cluster) if entry.get("code") == "node-silent"]
    return [(entry["node"], entry.get("assertion", "occur")) for entry in found]


def outlast_the_limit(cluster, name="canary"):
    """Once a node that spoke last is silent, all that stopped before it have been judged."""
    time.sleep(LIMIT / 4)
    beat(cluster, name)
    eventually(lambda: (name, "occur") in silences(cluster))


def test_a_node_that_stops_is_cordoned_once_and_returns_when_it_speaks(cluster):
    cluster.post(
        {"type": "node", "node": "Dead", "aliases": ["dead.lan"], "checks": True}, {"type": "node", "node": "mute"}
    )
    with beating(cluster, "alive"):
        beat(cluster, "dead", "DEAD.lan")
        eventually(lambda: cluster.get("/nodes/dead")["node_action"] == "cordon")
        outlast_the_limit(cluster)
        assert silences(cluster) == [("Dead", "occur"), ("canary", "occur")]
        assert logged(cluster)[2]["level"] == "PreSeparateNPU"
        with beating(cluster, "dead.lan"):
            eventually(lambda: cluster.get("/nodes/dead")["node_action"] == "release")
            assert silences(cluster)[2:] == [("Dead", "recover")] and len(logged(cluster)) == 5


def test_a_name_that_becomes_an_alias_means_its_node(cluster):
    beat(cluster, "a.lan", "b.lan")
    eventually(lambda: len(silences(cluster)) == 2)
    beat(cluster, "c.lan", "d.lan")
    cluster.post(*({"type": "node", "node": name, "aliases": [f"{name}.lan"]} for name in "abcd"))
    with beating(cluster, "a", "c"):
        wanted = {"a": "release", "b": "cordon", "c": "release", "d": "cordon"}
        eventually(lambda: {node["node"]: node["node_action"] for node in cluster.get("/nodes")["items"]} == wanted)
        outlast_the_limit(cluster)
        assert len(silences(cluster)) == 5


def test_a_claimed_reboot_and_a_retirement_are_no_silence(cluster):
    cluster.post(
        {"type": "node", "node": "listed", "aliases": ["listed.lan"]},
        *(report(node, code="xid-79", assertion="once") for node in ("claimed", "ordered")),
    )
    decision = cluster.get("/nodes/claimed/orders")["repairs"][0]["decision"]
    with beating(cluster, "claimed", "ordered", "listed", "unlisted"):
        eventually(lambda: len(cluster.sql("SELECT 1 FROM ledger.heartbeats WHERE cluster = %(cluster)s")) == 4)
    cluster.post(
        {"type": "claim", "node": "claimed", "decision": decision, "by": "agent"},
        *({"type": "retire", "node": node, "reason": "sold"} for node in ("listed.lan", "Unlisted")),
    )
    outlast_the_limit(cluster)
    assert silences(cluster) == [("ordered", "occur"), ("canary", "occur")]
    cluster.post({"type": "repair", "node": "claimed", "decision": decision, "ok": True})
    eventually(lambda: ("claimed", "occur") in silences(cluster))


def test_a_released_node_that_is_still_dead_goes_out_again(cluster):
    beat(cluster, "a")
    eventually(lambda: cluster.get("/nodes/a")["node_action"] == "cordon")
    assert cluster.post({"type": "release", "node": "a", "reason": "hope"})["decisions"][0]["action"] == "release"
    eventually(lambda: silences(cluster) == [("a", "occur")] * 2)


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_a_refused_token_is_a_problem_and_no_silence(service, cluster, end):
    token = service.new_token("reporter", name=end, node="a", expires="3s" if end == "expired" else None)
    with beating(cluster, "a", token=token):
        eventually(lambda: cluster.sql("SELECT 1 FROM ledger.heartbeats WHERE cluster = %(cluster)s"))
        if end == "revoked":
            service.http.delete("/v1/tokens/revoked")
        eventually(lambda: f"{end!r} of the agent on a is refused" in (cluster.get("/status")["problem"] or ""))
        assert f'faultledger_refused_agents{{cluster="{cluster.name}"}} 1' in service.http.get("/metrics").text
        outlast_the_limit(cluster)
        assert silences(cluster) == [("canary", "occur")]
    eventually(lambda: ("a", "occur") in silences(cluster))
    assert cluster.get("/status")["problem"] is None


def test_only_a_node_s_own_last_token_can_excuse_it(service, cluster):
    old = service.new_token("reporter", name="replaced")
    service.client(old).post(f"{cluster.path}/nodes/a/heartbeat")
    eventually(lambda: cluster.sql("SELECT 1 FROM ledger.heartbeats WHERE cluster = %(cluster)s"))
    service.http.delete("/v1/tokens/replaced")
    eventually(lambda: service.client(old, 1).get("/v1/whoami").status_code == 401)
    beat(cluster, "a")
    with (
        beating(cluster, "a", "made-up", token=STRANGER),
        beating(cluster, "a", "made-up", token=old),
        beating(cluster, "a", "made-up", token=service.new_token("reporter", node="b")),
    ):
        eventually(lambda: silences(cluster)[-1:] == [("a", "occur")] and cluster.get("/status")["problem"] is None)
        outlast_the_limit(cluster)
        assert silences(cluster)[-2:] == [("a", "occur"), ("canary", "occur")]
    assert len(cluster.sql("SELECT 1 FROM ledger.heartbeats WHERE cluster = %(cluster)s")) == 2


@pytest.mark.parametrize("name", ["%20", "n" * 300])
def test_a_heartbeat_needs_a_name_that_a_report_could_have(cluster, name):
    assert "name is refused" in problem(cluster.http.post(f"/nodes/{name}/heartbeat"), 422)["detail"]


@pytest.mark.slow
def test_no_outage_of_the_service_makes_a_node_silent(make_stack):
    stack = make_stack(apis=2, env=SCALED)
    cluster = stack.cluster()
    outages = [stack.apis, [stack.postgres], [stack.redis], stack.workers, stack.parts]
    with beating(cluster, "a", "b"):
        for number, parts in enumerate(outages):
            outlast_the_limit(cluster, f"canary-{number}")
            for part in parts:
                part.kill()
            time.sleep(2 * LIMIT)
            for part in parts:
                part.start()
            eventually(lambda: cluster.get("/status"))
        for parts in (stack.apis, [stack.postgres]):
            for part in parts:
                part.freeze()
            time.sleep(2 * LIMIT)
            for part in parts:
                part.thaw()
        outlast_the_limit(cluster)
        assert [each for each in silences(cluster) if not each[0].startswith("canary")] == []
        assert len(silences(cluster)) == len(outages) + 1
