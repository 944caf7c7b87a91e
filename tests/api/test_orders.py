"""What a node's agent is told to do."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from faultledger.client import Client
from tests.api.checks import report
from tests.support import eventually


@pytest.fixture
def agent(service, cluster):
    with Client(service.api_url, service.new_token("reporter"), cluster=cluster.name) as client:
        yield client


def timeless(orders):
    return msgspec.to_builtins(orders) | {"now": None}


def test_an_unknown_node_has_no_orders(agent):
    nothing = {"node": "New", "repairs": [], "check": None, "jobs": [], "interval": 15, "registered": False}
    assert (
        timeless(agent.orders("New"))
        == timeless(agent.heartbeat("New"))
        == nothing | {"now": None, "devices": [], "held": [], "task": None}
    )


def test_orders_tell_the_logs_time_and_not_the_databases(stack):
    stack.sql("UPDATE ledger.clock SET skew = '3 days', epoch = epoch + 1")
    cluster = stack.cluster()

    def logged_at():
        cluster.post(report("a", code="xid-43"))
        return datetime.fromisoformat(cluster.get("/entries")["items"][-1]["at"])

    with Client(stack.api_url, stack.token, cluster=cluster.name) as agent:
        told = [agent.orders("a").now, agent.heartbeat("a").now]
    assert datetime.now(UTC) + timedelta(days=2) < told[0] <= told[1] <= logged_at()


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
    eventually(lambda: timeless(agent.heartbeat("a")) == timeless(agent.orders("a")))


def test_shadow_orders_are_left_out(cluster, agent):
    cluster.post(
        {"type": "policy", "policy": {"shadow": True}},
        report("a", code="xid-79"),
        {"type": "job", "job": "j", "nodes": ["b"]},
    )
    assert len(cluster.get("/repairs")["items"]) == 1
    assert (agent.orders("a").repairs, agent.orders("b").jobs) == ([], ["j"])
