"""The client against a scripted server, which fails in ways that the real one cannot be made to on demand."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import pytest
import trustme

from faultledger.client import Client, ServiceError, Unreachable, transport
from faultledger.errors import UserError
from tests.support import free_port

HANG_UP = None
ACCEPTED = (202, {"accepted": 1, "duplicates": 0, "rejected": [], "position": 3})


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers["Authorization"], body))
        if (step := self.server.script.pop(0)) is HANG_UP:
            return
        status, answer, *headers = step
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def _no_service_of_the_developer(monkeypatch, tmp_path):
    for name in ("URL", "TOKEN", "TOKEN_FILE", "CA_FILE"):
        monkeypatch.delenv(f"FAULTLEDGER_{name}", raising=False)
    monkeypatch.setenv("FAULTLEDGER_DATA_DIR", str(tmp_path))


@pytest.fixture
def serve():
    servers = []

    def start(*script, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Scripted)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.script, server.seen = list(script), []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_a_report_is_retried_with_the_same_id_and_the_next_has_its_own(serve):
    server = serve(HANG_UP, (502, b"bad gateway"), (503, {"detail": "no Postgres"}), ACCEPTED, ACCEPTED)
    client = Client(server.url, "t")
    assert client.report("a", "E1").position == 3
    client.report("a", "E1")
    ids = [json.loads(body)[0]["id"] for _, _, body in server.seen]
    assert ids[:4] == [ids[0]] * 4
    assert ids[4] != ids[0]


def test_retry_after_is_honoured(serve, monkeypatch):
    pauses = []
    monkeypatch.setattr(transport.time, "sleep", pauses.append)
    server = serve((429, {}, ("Retry-After", "7")), (503, {}, ("Retry-After", "soon")), ACCEPTED)
    Client(server.url, "t").report("a", "E1")
    assert [int(pause) for pause in pauses] == [7, 0]


def test_a_pause_longer_than_the_callers_patience_is_an_error_at_once(serve):
    server = serve((429, {"detail": "over the rate limit"}, ("Retry-After", "200")))
    with pytest.raises(Unreachable, match="over the rate limit"):
        Client(server.url, "t").report("a", "E1")


def test_a_request_that_may_have_had_its_effect_is_not_repeated(serve):
    server = serve(HANG_UP)
    with pytest.raises(Unreachable, match="may have been carried out"):
        Client(server.url, "t").request("POST", "resync")
    assert len(server.seen) == 1


def test_follow_goes_on_from_its_cursor_after_a_failure(serve):
    pages = [
        (200, {"items": [{"seq": seq} for seq in seqs], "next": end}) for seqs, end in [([6], 7), ([], 9), ([10], 10)]
    ]
    server = serve(pages[0], HANG_UP, (503, {}), *pages[1:])
    assert [each["seq"] for each in islice(Client(server.url, "t", retry_for=0).follow(5), 2)] == [6, 10]
    assert [path.split("after=")[1][0] for path, _, _ in server.seen] == list("57779")


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ((401, {"detail": "unknown token"}), "unknown token .*FAULTLEDGER_TOKEN"),
        ((404, b"<html>"), "not from faultledger"),
        ((200, b"<html>"), "did not answer in JSON"),
        ((200, []), "does not know"),
    ],
)
def test_a_wrong_token_or_server_is_explained(serve, step, cause):
    with pytest.raises(UserError, match=cause):
        Client(serve(step).url, "t").status()


def test_a_service_that_is_down_is_named():
    url = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(Unreachable, match=f"cannot reach the service at {url}"):
        Client(url, "t", retry_for=0).status()


def test_names_are_one_part_of_the_path(serve):
    server = serve((404, {"detail": "no"}), (404, {"detail": "no"}))
    for name in ("ns/job?1", ".."):
        with pytest.raises(ServiceError):
            Client(server.url, "t").job(name)
    assert [path.removeprefix("/v1/clusters/default/jobs/") for path, _, _ in server.seen] == ["ns%2Fjob%3F1", "%2E%2E"]


def test_tls_needs_the_sites_ca(serve, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = serve(ACCEPTED, tls=context)
    with pytest.raises(UserError, match="FAULTLEDGER_CA_FILE"):
        Client(server.url, "t").report("a", "E1")
    with pytest.raises(UserError, match="cannot use the CA file"):
        Client(server.url, "t", ca_file=tmp_path / "none.pem")
    monkeypatch.setenv("FAULTLEDGER_CA_FILE", str(tmp_path / "ca.pem"))
    assert Client(server.url, "t").report("a", "E1").accepted == 1


def test_the_environment_beats_the_file_whose_token_goes_nowhere_else(serve, tmp_path, monkeypatch):
    local, other = serve((200, {})), serve((200, {}))
    with pytest.raises(UserError, match="faultledger up"):
        Client()
    (tmp_path / "connection.json").write_text(json.dumps({"api_url": local.url, "token": "local"}))
    Client().status()
    monkeypatch.setenv("FAULTLEDGER_URL", other.url + "/")
    with pytest.raises(UserError, match="set FAULTLEDGER_TOKEN"):
        Client()
    monkeypatch.setenv("FAULTLEDGER_TOKEN", "other\n")
    Client().status()
    assert [server.seen[0][1] for server in (local, other)] == ["Bearer local", "Bearer other"]


def test_a_local_service_is_found_again_on_its_new_port(serve, tmp_path):
    file = tmp_path / "connection.json"
    file.write_text(json.dumps({"api_url": f"http://127.0.0.1:{free_port()}", "token": "t"}))
    client = Client()
    file.write_text(json.dumps({"api_url": serve(ACCEPTED).url, "token": "t"}))
    assert client.report("a", "E1").accepted == 1


@pytest.mark.parametrize(
    ("url", "token"),
    [
        ("127.0.0.1:1", "t"),
        ("http://u:secret@127.0.0.1", "t"),
        ("http://127.0.0.1:x", "t"),
        ("http://127.0.0.1", "a\nsecret"),
    ],
)
def test_a_malformed_setting_is_named_and_not_quoted(url, token):
    with pytest.raises(UserError, match="FAULTLEDGER_") as caught:
        Client(url, token)
    assert "secret" not in str(caught.value)


def test_a_token_file_is_read_for_each_request(serve, monkeypatch, tmp_path):
    server, file = serve((200, {}), (401, {"detail": "expired"})), tmp_path / "token"
    monkeypatch.setenv("FAULTLEDGER_TOKEN_FILE", str(file))
    with pytest.raises(UserError, match=r"cannot read the token in .*FAULTLEDGER_TOKEN_FILE"):
        Client(server.url)
    file.write_text("\ufefffirst\r\n")
    client = Client(server.url)
    client.status()
    file.write_text("second")
    with pytest.raises(ServiceError, match="expired"):
        client.status()
    assert [token for _, token, _ in server.seen] == ["Bearer first", "Bearer second"]
