import subprocess
import sys
from socket import create_connection

import pytest
import trustme
from redis import RedisError

from faultledger.api.contract.limits import Limits, load_limits
from faultledger.errors import UserError
from faultledger.settings import ServiceSettings, load_settings
from faultledger.store.fold.streams import connect_redis
from tests.support import Part, free_port, need_program


@pytest.mark.parametrize(
    ("database", "redis", "complaint"),
    [
        ("", "redis://localhost", "FAULTLEDGER_DATABASE_URL is not set"),
        ("postgresql://localhost/x", "", "FAULTLEDGER_REDIS_URL is not set"),
        ("mysql://me:hunter2@localhost/x", "redis://localhost", "DATABASE_URL: must start with postgresql://"),
        ("postgresql://localhost/x", "amqp://:hunter2@localhost", "REDIS_URL: must start with redis:// or rediss://"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(monkeypatch, database, redis, complaint):
    monkeypatch.setenv("FAULTLEDGER_DATABASE_URL", database)
    monkeypatch.setenv("FAULTLEDGER_REDIS_URL", redis)
    with pytest.raises(UserError, match=complaint) as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


def test_settings_are_read_as_people_type_them(monkeypatch):
    typed = {"DATABASE_URL": " postgres+psycopg://me:hunter2@db/x\n", "REDIS_URL": "", "LOG_LEVEL": "DEBUG"}
    for name, text in (typed | {"LOG_FORMAT": "", "RATE_LIMIT": " 500 ", "SILENT_AFTER": "1m30s"}).items():
        monkeypatch.setenv(f"FAULTLEDGER_{name}", text)
    settings = load_settings(need_redis=False)
    assert settings == ServiceSettings("postgresql://me:hunter2@db/x", log_level="debug")
    assert "hunter2" not in repr(settings)
    assert load_limits() == Limits(rate_limit=500, silent_after=90)


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("RATE_LIMIT", "0", ">= 1"),
        ("QUEUE_LIMIT", "many", "Expected `int`"),
        ("SILENT_AFTER", "2d", "<= 86400"),
        ("SILENT_AFTER", "soon", "'soon' is not a duration"),
        ("LOG_LEVEL", "loud", "must be one of debug, info, warning, error"),
    ],
)
def test_a_bad_value_is_refused_with_its_variable(monkeypatch, name, text, complaint):
    monkeypatch.setenv(f"FAULTLEDGER_{name}", text)
    with pytest.raises(UserError, match=f"FAULTLEDGER_{name}: .*{complaint}"):
        load_limits(), load_settings()


@pytest.mark.parametrize("form", ["text", "json"])
def test_no_secret_reaches_the_log(form):
    script = f"""
import logging, structlog
from faultledger.logs import configure_logging
configure_logging("info", {form!r})
secret = "hunter" + "2"
structlog.get_logger().info("ours", url=f"postgresql://me:{{secret}}@db/x", token=secret, header=f"Bearer {{secret}}")
try:
    raise ValueError(f"host=db password={{secret}}")
except ValueError:
    logging.getLogger("library").exception("theirs rediss://:%s@cache", secret)
"""
    logged = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert "postgresql://me:***@db/x" in logged
    assert "rediss://:***@cache" in logged
    assert "hunter2" not in logged


@pytest.mark.parametrize(
    "rest", ["s1:26379", "s1:26379/", "s1:port/main", "s1,,s2/main", "s1;s2/main", "s1/main/first", "/main"]
)
def test_a_malformed_sentinel_url_is_refused_with_the_right_form(rest):
    with pytest.raises(UserError, match="HOST:PORT,HOST:PORT/MASTER") as raised:
        connect_redis(f"redis+sentinel://:hunter2@{rest}")
    assert "hunter2" not in str(raised.value)


def test_sentinel_is_asked_over_tls_and_a_certificate_that_is_not_trusted_is_named(tmp_path):
    authority, master, sentinel = trustme.CA(), free_port(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ours.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")

    def server(port, setting, *flags):
        tls = "tls-cert-file server.pem\ntls-key-file server.pem\ntls-ca-cert-file ours.pem\ntls-replication yes"
        file = tmp_path / f"{port}.conf"
        file.write_text(
            f"dir {tmp_path}\nbind 127.0.0.1\nport 0\ntls-port {port}\ntls-auth-clients no\n{tls}\n{setting}"
        )
        command = [need_program("redis-server"), file, *flags]
        return Part(str(port), command, tmp_path, ready=lambda: not create_connection(("127.0.0.1", port)).close())

    url = f"rediss+sentinel://127.0.0.1:{sentinel}/main?ssl_ca_certs={tmp_path}"
    with server(master, 'save ""'), server(sentinel, f"sentinel monitor main 127.0.0.1 {master} 1", "--sentinel"):
        assert connect_redis(f"{url}/ours.pem").config_get("tls-port") == {"tls-port": str(master)}
        with pytest.raises(RedisError, match="certificate is not trusted, so check ssl_ca_certs"):
            connect_redis(f"{url}/other.pem").ping()


def test_sentinels_that_do_not_answer_are_named_without_their_password():
    client = connect_redis(f"redis+sentinel://127.0.0.1:{free_port()}/main?sentinel_password=hunter2")
    with pytest.raises(RedisError, match=r"^no Sentinel names a working master for 'main'$"):
        client.ping()
