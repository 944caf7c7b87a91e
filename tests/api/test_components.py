"""The heartbeats of `apply` and the pager, with a limit of seconds in place of a minute."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from faultledger.client import Client
from faultledger.consumers.heartbeats import ComponentHeartbeat, Heartbeater
from tests.api.checks import logged, problem
from tests.support import Stack, eventually
from tests.support.background import in_background

LIMIT = 2
SCALED = {"FAULTLEDGER_SILENT_AFTER": f"{LIMIT}s"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("components"), apis=2, env=SCALED) as running:
        yield running


@contextmanager
def working(cluster, kind):
    def loop(done):
        while not done.wait(0.02):
            component.beat()

    with Client(cluster.service.api_url, cluster.service.token, cluster=cluster.name, timeout=2) as client:
        component = ComponentHeartbeat(client, kind)
        with in_background(loop):
            yield


def entries(cluster):
    return [(each["kind"], each.get("gone", False)) for each in logged(cluster) if each.get("type") == "component"]


def kinds(cluster):
    return [each["kind"] for each in cluster.get("/status")["problems"]]


def known(cluster):
    return cluster.get("/status")["fleet"]["components"]


def test_a_component_is_logged_once_whoever_takes_its_heartbeats_and_again_after_it_was_gone(service, cluster):
    clients = [service.client(api=number % 2) for number in range(8)]

    def all_beat():
        with ThreadPoolExecutor(len(clients)) as pool:
            answers = list(pool.map(lambda http: http.post(f"{cluster.path}/components/apply/heartbeat"), clients))
        assert [answer.json() for answer in answers] == [{"interval": LIMIT / 4}] * len(clients)
        return known(cluster) == ["apply"]

    eventually(all_beat)
    assert all_beat() and entries(cluster) == [("apply", False)]
    cluster.post({"type": "component", "kind": "apply", "gone": True})
    eventually(all_beat)
    assert all_beat() and entries(cluster) == [("apply", False), ("apply", True), ("apply", False)]


def test_a_silent_component_is_a_problem_until_it_is_back_or_gone(service, cluster):
    with working(cluster, "page"):
        with working(cluster, "apply"):
            eventually(lambda: known(cluster) == ["apply", "page"])
        eventually(lambda: kinds(cluster) == ["apply"])
        assert f'faultledger_problem{{cluster="{cluster.name}"}} 1' in service.http.get("/metrics").text
        with working(cluster, "apply"):
            eventually(lambda: kinds(cluster) == [])
        status = eventually(lambda: (found := cluster.get("/status"))["problem"] and found)
        assert status["problems"] == [{"kind": "apply", "detail": status["problem"]}]
        program, *advice = status["problem"].split("`")[-2].split()
        assert program == "faultledger" and service.run(*advice)
        assert known(cluster) == ["page"] and "apply" not in kinds(cluster)


def test_one_that_is_logged_by_hand_and_never_beats_is_a_problem(cluster):
    cluster.post({"type": "component", "kind": "page"})
    eventually(lambda: kinds(cluster) == ["page"])


@pytest.mark.parametrize(
    ("role", "bounds", "allowed"),
    [
        ("reader", {}, ["page"]),
        ("scheduler", {}, ["apply", "page"]),
        ("reporter", {}, []),
        ("reporter", {"node": "a"}, []),
        ("reporter", {"job": "j"}, []),
    ],
)
def test_who_may_speak_for_a_component(service, cluster, role, bounds, allowed):
    http = service.client(service.new_token(role, **bounds))
    for kind in ("apply", "page"):
        answer = http.post(f"{cluster.path}/components/{kind}/heartbeat")
        assert answer.status_code == (200 if kind in allowed else 403)
    assert entries(cluster) == [(kind, False) for kind in allowed]


def test_an_unknown_kind_is_refused_with_the_known_ones(cluster):
    assert "apply, page" in problem(cluster.http.post("/components/pager/heartbeat"), 404)["detail"]
    refusal = cluster.run("component", "remove", "pager", check=False)
    assert refusal.returncode == 1 and "'page'" in refusal.stderr


def test_a_beat_waits_for_no_answer_and_a_failure_is_told_once():
    said = []
    with socket.create_server(("127.0.0.1", 0)) as mute:
        client = Client(f"http://127.0.0.1:{mute.getsockname()[1]}", "fl_token", timeout=600)
        component = ComponentHeartbeat(client, "apply", said.append)
        for _ in range(100):
            component.beat()
        connection, _ = mute.accept()
        assert said == []
        connection.close()
    eventually(lambda: component.beat() or said)
    assert len(said) == 1 and "cannot reach the service" in said[0]


def test_beats_are_sent_no_more_often_than_asked():
    sent = []
    heartbeat = Heartbeater("test", lambda: sent.append(1) or 3600)
    for _ in range(20):
        heartbeat.beat()
        time.sleep(0.005)
    assert eventually(lambda: sent) == [1]


@pytest.mark.slow
def test_an_outage_of_the_service_neither_begins_nor_ends_a_component_s_silence(make_stack):
    stack = make_stack(env={"FAULTLEDGER_SILENT_AFTER": "5s"})
    cluster = stack.cluster()
    cluster.post({"type": "component", "kind": "page"})
    eventually(lambda: kinds(cluster) == ["page"])
    cluster.http.post("/components/apply/heartbeat")
    stack.apis[0].kill()
    time.sleep(6)
    stack.apis[0].start()
    eventually(lambda: stack.sql("SELECT 1 FROM ledger.listening WHERE at > since AND at > now() - interval '1 s'"))
    assert kinds(cluster) == ["page"]
    eventually(lambda: kinds(cluster) == ["apply", "page"])
