import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from faultledger.api.contract.limits import MAX_BODY, SLOW_BODIES_OF_TOKEN, UNREAD_BYTES, UNREAD_BYTES_IN_ALL
from faultledger.api.ingest.uploads import Upload
from tests.api.checks import logged, problem, report
from tests.support import eventually


def test_a_full_queue_refuses_its_own_cluster_and_no_other(make_stack):
    stack = make_stack(env={"FAULTLEDGER_QUEUE_LIMIT": "10"})
    flooded, quiet = stack.cluster(), stack.cluster()

    def send(number):
        return flooded.http.post("/reports", json=[report(id=f"{number}.{each}") for each in range(5)])

    with ThreadPoolExecutor(30) as threads:
        with stack.connect() as holder, holder.transaction():
            holder.execute("SELECT FROM ledger.clusters WHERE name = %s FOR UPDATE", [flooded.name])
            requests = [threads.submit(send, number) for number in range(30)]
            eventually(lambda: sum(request.done() for request in requests) >= 28)
            assert quiet.post(report())["decisions"][0]["action"] == "isolate"
        answers = [request.result() for request in requests]
    accepted = {str(number) for number, answer in enumerate(answers) if answer.status_code == 202}
    assert len(accepted) == 2
    assert all(problem(answer, 429) for answer in answers if answer.status_code != 202)
    assert {entry["id"].partition(".")[0] for entry in logged(flooded)} == accepted
    assert send(30).status_code == 202


def test_a_token_over_its_rate_waits_and_others_do_not(make_stack):
    stack = make_stack(workers=0, env={"FAULTLEDGER_RATE_LIMIT": "10"})
    cluster = stack.cluster()
    noisy = stack.client(stack.new_token("reporter"))
    assert noisy.post(cluster.path + "/reports", json=[report()] * 3000).status_code == 202
    refusal = noisy.post(cluster.path + "/reports", json=report("refused"))
    assert "10 entries" in problem(refusal, 429)["detail"] and int(refusal.headers["retry-after"]) <= 300
    problem(noisy.post(cluster.path + "/ingest/alertmanager", json={"alerts": []}), 503)  # It retries no 429.
    cluster.post(report("other"), wait=None)
    assert {entry["node"] for entry in logged(cluster)} == {"gpu-1", "other"}


@pytest.mark.parametrize("route", ["/reports", "/ingest/alertmanager", "/no-such-route"])
def test_a_refusal_before_the_body_says_that_the_connection_ends(service, cluster, route):
    address = urlsplit(service.api_url)
    with socket.create_connection((address.hostname, address.port), timeout=30) as upload:
        upload.sendall(f"POST {cluster.path}{route} HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n".encode())
        answer = upload.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 40") and b"\r\nconnection: close\r\n" in answer


def test_half_sent_bodies_hold_bounded_memory_and_only_against_their_sender_in_their_cluster(service, cluster):
    address = urlsplit(service.api_url)
    head = f"POST {cluster.path}/entries HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {service.token}\r\n"
    large = [report(code="xid-43", message="m" * 1000)] * 100
    with ExitStack() as uploads:

        def upload_and_probe():
            upload = uploads.enter_context(socket.create_connection((address.hostname, address.port)))
            with suppress(ConnectionError):
                upload.sendall(f"{head}Content-Length: {MAX_BODY}\r\n\r\n".encode() + b" " * (MAX_BODY - 1))
            return cluster.http.post("/entries", content=b" " * 100_000)

        # A probe can take the room that an upload's last bytes need, so it may take more uploads than fit.
        probes = (upload_and_probe() for _ in range(3 * UNREAD_BYTES // MAX_BODY))
        problem(next(answer for answer in probes if answer.status_code == 429), 429)
        cluster.post(report("small"))
        service.cluster().post(*large)
        other = service.client(service.new_token("reporter"))
        assert other.post(cluster.path + "/entries", json=large).status_code == 202
        assert other.post(cluster.path + "/nodes/a/heartbeat").status_code == 200
    eventually(lambda: cluster.post(*large))
    assert len(logged(cluster)) == 201


def test_all_bodies_share_one_bound_and_each_sender_leaves_room_for_the_next():
    with ExitStack() as uploads:

        def fill(sender):
            """In as many clusters as it likes, and with its secret spelled in many ways."""
            spellings = ({b"authorization": b"Bearer " + b" " * n + sender} for n in range(400))
            started = [uploads.enter_context(Upload(each, f"c{n}")) for n, each in enumerate(spellings)]
            return sum(upload.grow_to(2**20) for upload in started) * 2**20

        assert [fill(sender) for sender in (b"a", b"b", b"c")] == [UNREAD_BYTES_IN_ALL // n for n in (2, 4, 8)]
    with Upload({}, None) as upload:
        assert upload.grow_to(UNREAD_BYTES) and not upload.grow_to(UNREAD_BYTES + 1)


def _connected(service, connections, sent):
    address = urlsplit(service.api_url)
    connection = connections.enter_context(socket.create_connection((address.hostname, address.port), timeout=120))
    connection.sendall(sent.encode())
    return connection


def _head(route, token, method="POST"):
    return f"{method} {route} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\nContent-Length: 20\r\n\r\n"


@pytest.mark.slow
def test_a_request_that_never_starts_or_never_ends_is_dropped(service, cluster):
    routes = ("/entries", "/reports?wait=1", "/ingest/kernel", "/orders/preview", "/placements", "/policy/dry-run")
    with ExitStack() as connections:
        heads = [_connected(service, connections, sent) for sent in ("", "POST /v1/clusters HTTP/1.1\r\nHost")]
        bodies = [
            _connected(service, connections, _head(cluster.path + route, service.token) + start)
            for route in routes
            for start in ("", "{")
        ]
        for body in bodies:
            answer = body.makefile("rb").read()
            assert answer.startswith(b"HTTP/1.1 408") and b"No part of the body arrived for 10 s" in answer
        assert not select.select(heads, [], [], 0)[0], "the bodies' connections close with their answers, and so first"
        assert [head.recv(1) for head in heads] == [b"", b""]
    assert logged(cluster) == []


def test_one_token_cannot_keep_many_bodies_open(service, cluster):
    head = _head(cluster.path + "/entries", service.new_token("reporter"))
    with ExitStack() as connections:
        other = _connected(service, connections, _head(cluster.path + "/entries", service.token))
        stalled = [_connected(service, connections, head) for _ in range(SLOW_BODIES_OF_TOKEN + 1)]
        answers = select.poll()
        for each in stalled:
            answers.register(each, select.POLLIN)
        [first] = [each for number, _ in answers.poll(60_000)[:1] for each in stalled if each.fileno() == number]
        answer = first.makefile("rb").read()
        assert answer.startswith(b"HTTP/1.1 429") and b"Too many unfinished requests" in answer
        other.sendall(b"[]".ljust(20))
        assert other.recv(12) == b"HTTP/1.1 422"


def test_headers_have_a_limit(cluster):
    assert cluster.http.get("/status", headers={"Cookie": "a" * 30_000}).status_code == 200
    with ExitStack() as connections:
        sent = _connected(cluster.service, connections, "GET /healthz HTTP/1.1\r\nCookie: ".ljust(65_536, "a"))
        assert sent.recv(12) == b"HTTP/1.1 431"
