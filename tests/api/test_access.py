"""Every route of the app against every role and cluster limit."""

import re
from uuid import uuid4

import pytest

from faultledger.api.app import create_app
from faultledger.api.contract.limits import Limits
from faultledger.api.contract.openapi import route_table
from faultledger.model.entries import ENTRY_TYPES, ServiceEntry
from faultledger.settings import ServiceSettings
from faultledger.store.admin.tokens import ROLES
from tests.api.checks import logged, problem, report
from tests.support import eventually

C = "/v1/clusters/{cluster}"
READERS = {"reader", "scheduler", "operator", "admin"}
WRITERS = {"reporter", "scheduler", "operator", "admin"}
OPEN = re.compile(r"/(healthz|readyz|openapi\.json|favicon\.ico|(docs|console)(/.*)?)?")
# Stated here, apart from the app. A GET that is not listed is for READERS, and anything else for admins alone.
EXPECTED = {
    ("POST", C + "/entries"): WRITERS,
    ("POST", C + "/reports"): WRITERS,
    ("POST", C + "/ingest/{format}"): WRITERS,
    ("POST", C + "/nodes/{node}/heartbeat"): WRITERS,
    ("GET", C + "/nodes/{node}/orders"): READERS | WRITERS,
    ("PUT", C + "/nodes/{node}/token"): {"enroller"},
    ("GET", C + "/agent-artifact"): {"enroller", "admin"},
    ("POST", C + "/components/{kind}/heartbeat"): READERS,
    ("POST", C + "/placements"): READERS,
    ("POST", C + "/orders/preview"): READERS,
    ("POST", C + "/backtests"): READERS,
    ("POST", C + "/policy/dry-run"): READERS,
    ("GET", "/v1/whoami"): set(ROLES),
    ("GET", "/v1/tokens"): {"admin"},
}
_APP = create_app(ServiceSettings(database_url="postgresql://unused", redis_url="redis://unused"), Limits())
ROUTES = [(method, path) for method, path, _ in route_table(_APP.routes)]


@pytest.fixture(scope="module")
def site(service):
    own, other = service.cluster().name, service.cluster().name
    limits = (None, own, other)
    kinds = [(role, limit) for role in ROLES for limit in limits if limit or role != "enroller"]
    return own, other, {kind: service.new_token(*kind) for kind in kinds}


def _send(service, method, path, cluster, token):
    """With a body that no route accepts, so that being let in changes nothing."""
    url = re.sub(r"{\w+}", "1", path.replace("{cluster}", cluster).replace("{id}", str(uuid4())))
    headers = {"authorization": f"Bearer {token}" if token else ""}
    return service.http.request(method, url, content=None if method in ("GET", "HEAD") else b"[", headers=headers)


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_who_is_let_in(service, site, method, path):
    own, other, tokens = site
    if OPEN.fullmatch(path):
        assert _send(service, method, path, own, None).status_code not in (401, 403, 500)
        return
    problem(_send(service, method, path, own, None), 401)
    problem(_send(service, method, path, "unknown", "fl_" + "A" * 43), 401)
    allowed = EXPECTED.get((method, path), READERS if method == "GET" else {"admin"})
    for (role, limit), token in tokens.items():
        response = _send(service, method, path, own, token)
        if role in allowed and not (limit == other and path.startswith(C)):
            assert response.status_code not in (401, 403) and response.status_code < 500, (role, limit, response.text)
        else:
            assert response.status_code == 403, (role, limit, response.text)
    if path.startswith(C + "/"):
        token = service.token if "admin" in allowed else service.new_token("enroller", "unknown")
        assert "no cluster" in problem(_send(service, method, path, "unknown", token), 404)["detail"]
        problem(_send(service, method, path, "unknown", tokens["admin", own]), 403)


ORDER = {"reason": "test"}
LEAST_ROLE = {
    "report": ("reporter", report()),
    "snapshot": ("reporter", {"node": "a", "source": "s"}),
    "repair": ("reporter", {"node": "a", "ok": True}),
    "claim": ("reporter", {"node": "a", "decision": 1, "by": "me"}),
    "check": ("reporter", {"node": "a", "ok": True}),
    "result": ("reporter", {"node": "a", "ok": True}),
    "scheduler": ("scheduler", {"node": "a", "down": True}),
    "component": ("operator", {"kind": "apply", "gone": True}),
    "resume_checks": ("operator", ORDER),
    "node": ("scheduler", {"node": "a"}),
    "applied": ("scheduler", {"decision": 1, "ok": True}),
    "job": ("scheduler", {"job": "j", "nodes": ["a"]}),
    "agent": ("scheduler", {"job": "j", "message": "stopped", "recovery": 1}),
    "job_end": ("scheduler", {"job": "j"}),
    "stress_test": ("operator", {"job": "j", **ORDER}),
    **dict.fromkeys(("hold", "unhold", "release", "retire"), ("operator", {"node": "a", **ORDER})),
    "incident": ("operator", {"incident": 1, "action": "close", **ORDER}),
    "window": ("operator", {"nodes": ["a"], "for": "1h", **ORDER}),
    "silence": ("operator", {"node": "a", "for": 1, **ORDER}),
    "end_window": ("operator", {"name": "a", **ORDER}),
    **dict.fromkeys(("test", "rollout"), ("operator", {"name": "c", "task": "t", "nodes": ["a"], **ORDER})),
    **dict.fromkeys(("end_campaign", "resume_campaign"), ("operator", {"name": "c", **ORDER})),
    "unsilence": ("operator", {"name": "a", **ORDER}),
    "policy": ("admin", {"policy": {}}),
}
RANK = ["reporter", "scheduler", "operator", "admin"]


@pytest.mark.parametrize("path", ["/entries", "/entries?wait=0", "/ingest/jsonl"])
@pytest.mark.parametrize("role", RANK)
def test_which_entries_a_role_may_send(service, cluster, role, path):
    client = service.client(service.new_token(role))
    sent = []
    for kind, entry_type in ENTRY_TYPES.items():
        least, fields = (None, {}) if issubclass(entry_type, ServiceEntry) else LEAST_ROLE[kind]
        expected = 422 if least is None else 202 if RANK.index(role) >= RANK.index(least) else 403
        response = client.post(cluster.path + path, json={"type": kind, **fields})
        assert response.status_code == expected, (kind, response.text)
        sent += [kind] * (expected == 202)
    assert [entry["type"] for entry in logged(cluster)] == sent


def test_a_forbidden_entry_costs_no_report_beside_it(service, cluster):
    client = service.client(service.new_token("reporter"))
    answer = client.post(cluster.path + "/entries", json=[{"type": "hold", "node": "a", **ORDER}, report()]).json()
    assert "reporter" in answer["rejected"][0]["reason"]
    assert [entry["type"] for entry in logged(cluster)] == ["report"]


def test_a_limited_admin_sees_and_changes_nothing_beyond_its_cluster(service, site):
    own, other, tokens = site
    client = service.client(tokens["admin", own])
    service.new_token("reader", other, name="elsewhere")
    assert [each["name"] for each in client.get("/v1/clusters").json()["items"]] == [own]
    assert {each["cluster"] for each in client.get("/v1/tokens").json()["items"]} == {own}
    assert set(re.findall(r'cluster="(.*?)"', client.get("/metrics").text)) == {own}
    problem(client.post("/v1/tokens", json={"name": "wider", "role": "reader", "all_clusters": True}), 403)
    problem(client.post("/v1/tokens", json={"name": "wider", "role": "reader", "cluster": other}), 403)
    problem(client.delete("/v1/tokens/elsewhere"), 404)
    assert client.post("/v1/tokens", json={"name": "same", "role": "reader", "cluster": own}).status_code == 201
    assert client.post("/v1/tokens", json={"name": "unsaid", "role": "reader"}).json()["cluster"] == own


def test_a_new_token_is_for_one_cluster_unless_it_asks_for_all(service, cluster):
    def reaches(name, **fields):
        made = service.http.post("/v1/tokens", json={"name": name, "role": "reader", **fields}).json()
        assert made["made_by"] == "admin"
        client = service.client(made["token"])
        return [each for each in ("default", cluster.name) if client.get(f"/v1/clusters/{each}/status").is_success]

    assert reaches("left-out") == reaches("null", cluster=None) == ["default"]
    assert reaches("named", cluster=cluster.name) == [cluster.name]
    assert reaches("all", all_clusters=True) == ["default", cluster.name]
    both = {"name": "both", "role": "reader", "cluster": "default", "all_clusters": True}
    assert "one of the two" in problem(service.http.post("/v1/tokens", json=both), 422)["detail"]


def test_a_token_is_shown_once_and_stored_hashed(service):
    secret = service.http.post("/v1/tokens", json={"name": "dmesg@a", "role": "reporter"}).json()["token"]
    me = service.client(secret).get("/v1/whoami").json()
    assert (me["name"], me["role"], me["cluster"]) == ("dmesg@a", "reporter", "default")
    listing = service.http.get("/v1/tokens")
    assert me in listing.json()["items"] and secret not in listing.text
    stored = str(service.sql("SELECT tokens::text FROM ledger.tokens"))
    assert secret not in stored and secret.encode().hex() not in stored
    problem(service.http.post("/v1/tokens", json={"name": "dmesg@a", "role": "admin"}), 409)
    assert "'reader'" in problem(service.http.post("/v1/tokens", json={"name": "x", "role": "raeder"}), 422)["detail"]


def test_revocation_reaches_every_process(make_stack):
    stack = make_stack(apis=2, workers=0)
    secret = stack.new_token("reporter", name="leaked")
    clients = [stack.client(secret, api) for api in (0, 1)]

    def statuses():
        return [client.post("/v1/clusters/default/reports", json=report()).status_code for client in clients]

    assert statuses() == [202, 202]
    assert stack.http.delete("/v1/tokens/leaked").status_code == 204
    eventually(lambda: statuses() == [401, 401])
    problem(stack.http.delete("/v1/tokens/leaked"), 404)
    stack.new_token("reporter", name="leaked")
    assert statuses() == [401, 401]
