"""`up` beyond loopback, in a network of the test's own, and its backups. `test_guide.py` adds Slurm and agents."""

import json
import shutil
import socket
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import pytest
import trustme

from tests.embedded.namespaces import ADDRESS, own_network
from tests.embedded.running import Up
from tests.support import eventually
from tests.support.receivers import Receiver

pytestmark = pytest.mark.slow


def refusal(up, *flags):
    done = up.run("up", *flags, check=False)
    assert done.returncode == 1 and "Nothing was changed" in done.stderr, done.stdout + done.stderr
    return done.stderr


def fleet(up):
    return up.request("GET", "/v1/clusters/default/status")["fleet"]


def test_a_running_service_takes_flags_undoes_those_that_fail_and_remembers_the_rest(tmp_path):
    with own_network(), Receiver() as pager, Up(tmp_path) as up:
        up.assert_isolates("trial")
        trial, worker = up.connection, up.part("worker-1")
        assert "earlier reports have taken out trial" in refusal(up, "--host", "0.0.0.0")
        assert up.connection == trial and not (up.data / "options.json").exists()
        up.run("release", "trial", "--force", "--reason", "a trial")

        said = up.run("up", "--host", "0.0.0.0", "--name", ADDRESS, "--page", pager.url).stdout
        port = urlsplit(trial["api_url"]).port
        assert f"up at https://{ADDRESS}:{port}" in said and "in shadow mode" in said
        assert up.part("worker-1") == worker and fleet(up)["components"] == ["page"]
        trust = ssl.create_default_context(cafile=up.connection["ca_file"])
        assert httpx.get(f"https://{ADDRESS}:{port}/healthz", verify=trust, trust_env=False).is_success
        with pytest.raises(httpx.TransportError):
            httpx.get(f"http://{ADDRESS}:{port}/healthz", trust_env=False)
        for server in ("database_url", "redis_url"):
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection((ADDRESS, urlsplit(up.connection[server]).port))
        assert "s3cr3t" not in up.log() + " ".join(up.part("page").cmdline())

        assert "No such option" in refusal(up, "--apply", "slurm --rebot")
        assert "cannot listen" in refusal(up, "--host", "192.0.2.9").lower()
        up.run("policy", "shadow", "off")
        pager_process = up.part("page")
        pager_process.kill()
        eventually(lambda: "page was ended by signal 9; restarting it" in up.log())

        real = up.connection
        up.restart()
        assert up.connection == real and not fleet(up)["shadow"] and "The cluster is live" in up.log()
        up.request(
            "POST", "/v1/clusters/default/reports", json={"node": "a", "code": "x", "level": "ManuallySeparateNPU"}
        )
        assert f"https://{ADDRESS}:{port}/console" in pager.message(1)

        up.run("up", "--host", "127.0.0.1", "--page", "none")
        assert up.connection == trial and not (up.data / "run" / "page.pid").exists()
        eventually(lambda: fleet(up)["components"] == [])
        assert "Traceback" not in up.log()


def test_a_backup_is_restored_into_a_new_folder_and_never_over_a_database(tmp_path):
    dump = str(tmp_path / "backup.dump")
    with Up(tmp_path) as old:
        old.assert_isolates("kept")
        old.run("backup", dump)
        old.assert_isolates("lost")
    assert "holds a database already" in old.run("up", "--restore", dump, check=False).stderr
    assert (old.data / "postgres/PG_VERSION").exists()

    new = Up(tmp_path, data=tmp_path / "new")
    assert "nothing was restored" in new.run("up", "--restore", __file__, check=False).stderr
    assert not (new.data / "postgres").exists()
    new.run("up", "--restore", dump)
    with new:
        assert [node["node"] for node in new.request("GET", "/v1/clusters/default/nodes")["items"]] == ["kept"]
        eventually(lambda: '"resync"' in new.run("follow", "--after", "0", "--once", "--json").stdout)
        new.run("verify")


def test_a_sites_certificate_is_taken_up_when_it_is_renewed_but_not_if_it_would_not_work(tmp_path):
    authority, cert, key = trustme.CA(), tmp_path / "cert.pem", tmp_path / "key.pem"
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def renew(name):
        issued = authority.issue_cert(name)
        issued.private_key_pem.write_to_path(key)
        issued.cert_chain_pems[0].write_to_path(cert)
        return cert.read_text()

    def served():
        with suppress(OSError):
            return ssl.get_server_certificate((ADDRESS, urlsplit(up.connection["api_url"]).port))

    first, flags = renew(ADDRESS), ("--host", ADDRESS, "--tls-cert", cert, "--tls-key", key)
    with own_network(), Up(tmp_path, *flags, env={"FAULTLEDGER_CA_FILE": str(tmp_path / "ca.pem")}) as up:
        assert served() == first and not (up.data / "tls").exists()
        findings = json.loads(up.run("doctor", "--json", check=False).stdout)["findings"]
        assert findings[0]["detail"].startswith("TLS, with a certificate until")
        second = renew(ADDRESS)
        eventually(lambda: served() == second, 120)
        renew("another.example")
        eventually(lambda: "was not renewed: clients of 192.0.2.1 would refuse" in up.log(), 120)
        assert served() == second
        assert "would refuse the certificate" in refusal(up, "--workers", "2") and served() == second

        renew(ADDRESS)
        up.stop()
        shutil.rmtree(up.data / "postgres")
        up.start()
        assert fleet(up)["shadow"], "a new database starts in shadow mode under the old flags too"
