"""What a node's agent is told to do."""

import msgspec
import pytest

from faultledger.client import Client
from tests.api.checks import report
from tests.support import eventually


@pytest.fixture
def agent(service, cluster):
    with Client(service.api_url, service.new_token("reporter"), cluster=cluster.name) as client:
        yield client


def test_an_unknown_node_has_no_orders(agent):
    nothing = {"node": "New", "repairs": [], "check": None, "jobs": [], "interval": 15, "registered": False}
    assert msgspec.to_builtins(agent.orders("New")) == msgspec.to_builtins(agent.heartbeat("New")) == nothing


def test_an_agent_sees_its_claim_at_once_and_then_the_check(cluster, agent):
    cluster.post(
        {"type": "node", "node": "a", "aliases": ["a.lan"], "checks": True},
        report("a", code="xid-79", assertion="once"),
    )
    (repair,) = agent.orders("A.lan").repairs
    agent.send({"type": "claim", "node": "a", "decision": repair.decision, "by": "me"}, wait=30)
    orders = agent.orders("A.lan")
    assert (orders.node, orders.registered, orders.repairs[0].claimed_by) == ("a", True, "me")
    agent.send({"type": "repair", "node": "a", "decision": repair.decision, "ok": True}, wait=30)
    assert agent.orders("a").check.decision == cluster.decisions()[-1]["seq"]
    eventually(lambda: agent.heartbeat("a") == agent.orders("a"))


def test_shadow_orders_are_left_out(cluster, agent):
    cluster.post(
        {"type": "policy", "policy": {"shadow": True}},
        report("a", code="xid-79"),
        {"type": "job", "job": "j", "nodes": ["b"]},
    )
    assert len(cluster.get("/repairs")["items"]) == 1
    assert (agent.orders("a").repairs, agent.orders("b").jobs) == ([], ["j"])
