from datetime import UTC, datetime
from itertools import islice

import pytest

from faultledger.client import Client, ServiceError


def test_report_register_and_read(client):
    client.register_node("gpu/1", [0, {"id": 1, "aliases": ["0000:9b:00"]}], rack="r1")
    client.register_job("ns/llm 7", {"gpu/1": [0, 1]}, reschedule="observe", attempt=2)
    then = datetime(2026, 3, 14, tzinfo=UTC)
    receipt = client.report("gpu/1", "xid-54", device="00000000:9B:00.0", time=then, labels={"a": "b"}, wait=30)

    assert receipt.folded
    assert [(each["action"], each["device"]) for each in receipt.decisions] == [("isolate", "1")]
    assert [node.node for node in client.nodes("isolate")] == ["gpu/1"]
    assert [fault.code for fault in client.node("gpu/1").faults] == ["xid-54"]
    assert client.job("ns/llm 7").faulty_ranks == [1]
    client.end_job("ns/llm 7", wait=30)
    assert client.jobs() == []


def test_rejections_are_listed_for_a_batch_and_raised_for_one_entry(client):
    good, bad = {"node": "a", "code": "E1", "id": "1"}, {"node": "a", "code": "E1", "level": "Seperate"}
    receipt = client.append([good, bad, good])
    assert (receipt.accepted, receipt.duplicates) == (1, 1)
    assert [(each.index, each.field) for each in receipt.rejected] == [(1, "level")]
    assert "id" not in bad
    with pytest.raises(ServiceError, match="did you mean 'Separate'"):
        client.send(bad)


def test_follow_starts_after_its_cursor_and_leaves_out_shadow_decisions(cluster, client):
    client.report("a", "xid-54")
    client.report("b", "xid-54")
    cluster.put_policy({"shadow": True})
    client.report("c", "xid-54", wait=30)
    following = client.follow(after=1)
    assert next(following)["node"] == "b"
    cluster.put_policy({"shadow": False})
    assert [(each["seq"], each["node"], each.get("shadow")) for each in islice(following, 1)] == [(4, "c", None)]


def test_a_cursor_past_the_end_and_an_unknown_cluster_are_errors(service, client):
    with pytest.raises(ServiceError) as caught:
        next(client.follow(after=99))
    assert caught.value.status == 409
    with pytest.raises(ServiceError, match="no-such"):
        Client(service.api_url, service.token, cluster="no-such").status()
