"""TLS on all three connections, with servers that take nothing else and certificates that are checked."""

import os
import socket
import ssl

import httpx
import psycopg
import pytest
import redis
import trustme

from tests.api.checks import problem, report
from tests.support import Part, eventually, free_port, need_program


def _require_tls_of_postgres(stack, pem):
    data = stack.postgres.data
    own = data / "server.pem"
    own.write_bytes(pem.read_bytes())
    own.chmod(0o600)
    os.chown(own, data.stat().st_uid, data.stat().st_gid)
    (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
    with (data / "postgresql.auto.conf").open("a") as settings:
        settings.write("ssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.pem'\n")
    stack.postgres.restart()
    with pytest.raises(psycopg.OperationalError, match="no encryption"):
        psycopg.connect(stack.database_url, sslmode="disable")


def _redis_with_tls(folder, port, pem, ca):
    options = {"port": 0, "bind": "127.0.0.1", "save": "", "dir": folder, "tls-port": port, "tls-auth-clients": "no"}
    options |= {"tls-cert-file": pem, "tls-key-file": pem, "tls-ca-cert-file": ca}
    argv = [need_program("redis-server"), *(word for name, value in options.items() for word in (f"--{name}", value))]
    return Part("redis-tls", argv, folder, ready=lambda: not socket.create_connection(("127.0.0.1", port)).close())


@pytest.mark.slow
def test_a_report_becomes_a_decision_over_tls_alone(make_stack, tmp_path):
    authority = trustme.CA()
    ca, stranger, pem, cert, key = (tmp_path / f"{name}.pem" for name in ("ca", "stranger", "both", "cert", "key"))
    authority.cert_pem.write_to_path(ca)
    trustme.CA().cert_pem.write_to_path(stranger)
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(pem)
    issued.cert_chain_pems[0].write_to_path(cert)
    issued.private_key_pem.write_to_path(key)

    stack = make_stack(apis=0, workers=0)
    _require_tls_of_postgres(stack, pem)
    port = free_port()

    def urls(trusted):
        return {
            "FAULTLEDGER_DATABASE_URL": f"{stack.database_url}?sslmode=verify-full&sslrootcert={trusted}",
            "FAULTLEDGER_REDIS_URL": f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={trusted}",
        }

    with _redis_with_tls(tmp_path, port, pem, ca), redis.from_url(urls(ca)["FAULTLEDGER_REDIS_URL"]) as stream:
        api = stack.add_api("--tls-cert", cert, "--tls-key", key, env=urls(ca))
        stack.add_worker(env=urls(ca))
        with httpx.Client(verify=ssl.create_default_context(cafile=ca), trust_env=False, timeout=90) as client:
            headers = {"authorization": f"Bearer {stack.token}"}
            answer = client.post(f"{api.url}/v1/clusters/default/reports?wait=60", json=report(), headers=headers)
        assert answer.json()["decisions"][0]["action"] == "isolate"
        eventually(lambda: stream.xlen("faultledger:default:decisions") == 1)
        eventually(lambda: "cmdstat_brpop" in stream.info("commandstats"))  # Celery's own connection
        assert "cannot wake" not in api.log()
        with pytest.raises(httpx.TransportError):
            httpx.get(api.url.replace("https", "http") + "/healthz", trust_env=False)

        distrustful = stack.add_api(env=urls(stranger))
        problem(httpx.get(distrustful.url + "/readyz", trust_env=False, timeout=90), 503)

    mismatch = stack.run("serve", "--port", free_port(), "--tls-cert", ca, "--tls-key", key, check=False)
    assert mismatch.returncode == 1 and "certificate" in mismatch.stderr and "Traceback" not in mismatch.stderr
