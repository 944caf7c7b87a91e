"""What is particular to Kubernetes, against a real kube-apiserver."""

import base64
import json
import os
import select
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from faultledger.errors import UserError
from faultledger.kubernetes_api import as_service_account
from faultledger.schedulers.kubernetes.kubeconfig import open_api
from faultledger.schedulers.kubernetes.scheduler import Kubernetes
from faultledger.schedulers.scheduler import RACED, NodeChange, SchedulerError
from tests.support import eventually, free_port
from tests.support.entries import applied, fault, recovery, said

pytestmark = pytest.mark.slow

A, B = "gpu-0001", "gpu-0002"


def connect(path, context=None):
    return Kubernetes("default", open_api(path and Path(path), context))


def apply_once(cluster, site, *options, check=True):
    return cluster.run("apply", "kubernetes", "--once", *options, env=site.env, check=check)


def taints(site, node):
    return {taint["key"]: taint for taint in site.node(node)["spec"].get("taints", [])}


def test_a_cordon_made_after_our_read_is_not_taken_for_ours(kubernetes):
    scheduler = connect(kubernetes.env["KUBECONFIG"])
    changes = [NodeChange(node, "isolate, why") for node in scheduler.read([A, B, "gone"]).values()]
    kubernetes.person_takes_out(B)

    assert scheduler.write(changes) == {B: RACED}
    assert kubernetes.out() == {A: "isolate, why", B: ""}


def test_a_persons_cordon_after_ours_is_seen_whether_or_not_the_node_had_managed_fields(kubernetes):
    scheduler = connect(kubernetes.env["KUBECONFIG"])
    kubernetes.patch(A, {"metadata": {"managedFields": [{}]}})
    assert "managedFields" not in kubernetes.node(A)["metadata"]

    with kubernetes.also(["tracked"]):
        assert "managedFields" in kubernetes.node("tracked")["metadata"]
        for name in (A, "tracked"):
            assert scheduler.write([NodeChange(scheduler.read([name])[name], "why")]) == {}
            assert scheduler.read([name])[name].ours == "why"
            kubernetes.person_takes_over(name)
            assert scheduler.read([name])[name].theirs.startswith("cordoned by kubectl")


def test_removing_our_annotation_takes_a_cordon_over(cluster, kubernetes):
    cluster.post(fault(A))
    apply_once(cluster, kubernetes)
    kubernetes.kubectl("annotate", "node", A, "faultledger/cluster-")

    cluster.post(recovery(A))
    apply_once(cluster, kubernetes)

    assert set(kubernetes.out()) == {A}


def test_a_taint_is_kept_apart_from_cordons_and_other_taints(cluster, kubernetes):
    kubernetes.kubectl("taint", "--overwrite", "node", A, "nvidia.com/gpu=present:NoSchedule")
    before = taints(kubernetes, A)
    cluster.post(fault(A))
    apply_once(cluster, kubernetes, "--taint")
    assert taints(kubernetes, A)["faultledger/out-of-service"]["effect"] == "NoSchedule"
    assert kubernetes.out() == {}

    kubernetes.person_takes_out(A)
    cluster.post(recovery(A))
    apply_once(cluster, kubernetes, "--taint")

    assert taints(kubernetes, A) == before
    assert kubernetes.is_the_persons(A)


def test_changing_between_cordon_and_taint_leaves_nothing_behind(cluster, kubernetes):
    cluster.post(fault(A))
    apply_once(cluster, kubernetes)

    apply_once(cluster, kubernetes, "--taint")
    assert kubernetes.out() == {} and "faultledger/out-of-service" in taints(kubernetes, A)

    apply_once(cluster, kubernetes)
    assert set(kubernetes.out()) == {A} and "faultledger/out-of-service" not in taints(kubernetes, A)


def test_an_account_without_the_rights_is_told_so(cluster, kubernetes):
    kubernetes.kubectl("create", "clusterrole", "viewer", "--verb=get,list", "--resource=nodes")
    kubernetes.kubectl("create", "clusterrolebinding", "viewer", "--clusterrole=viewer", "--user=viewer")
    nobody, viewer = (kubernetes.kubeconfig(user, {"token": kubernetes.tokens[user]}) for user in ("nobody", "viewer"))
    cluster.post(fault(A))

    stopped = cluster.run("apply", "kubernetes", "--kubeconfig", nobody, env=kubernetes.env, check=False)
    assert stopped.returncode == 1 and "needs get, list, watch and patch on nodes" in stopped.stderr

    assert apply_once(cluster, kubernetes, "--kubeconfig", viewer, check=False).returncode == 1
    [answer] = applied(cluster)
    assert not answer["ok"] and "cannot patch" in answer["message"]


def test_kubeconfig_may_list_files_and_use_a_credential_plugin(kubernetes, monkeypatch):
    credential = json.dumps({"kind": "ExecCredential", "status": {"token": kubernetes.tokens["admin"]}})
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "echo", "args": [credential]}
    files = [kubernetes.folder / "absent", kubernetes.kubeconfig("wrong", {"token": "wrong"})]
    files.append(kubernetes.kubeconfig("plugin", {"exec": plugin}))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))

    assert list(connect(None, "plugin").read([A])) == [A]
    with pytest.raises(UserError, match="Unauthorized"):
        connect(None).read([A])
    with pytest.raises(UserError, match="did you mean 'plugin'"):
        connect(None, "plugn")


def test_impersonation_is_honoured(kubernetes):
    def read(**user):
        return connect(kubernetes.kubeconfig("other", {"token": kubernetes.tokens["admin"], **user})).read([A])

    with pytest.raises(UserError, match='User "intern" cannot get'):
        read(**{"as": "intern"})
    more = {"as-uid": "7", "as-groups": ["interns", "system:masters"], "as-user-extra": {"example.org/why": ["test"]}}
    assert list(read(**{"as": "intern"}, **more)) == [A]


@contextmanager
def tunnel(port):
    """An HTTP proxy that takes every CONNECT to this port of the loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {server: self.connection, self.connection: server}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def test_the_servers_name_and_a_proxy_are_honoured(kubernetes):
    def read(**cluster):
        return connect(kubernetes.kubeconfig("other", {"token": kubernetes.tokens["admin"]}, cluster)).read([A])

    assert list(read(**{"tls-server-name": "api.test"})) == [A]
    with pytest.raises(UserError, match=r"not valid for 'other\.test'"):
        read(**{"tls-server-name": "other.test"})
    with pytest.raises(UserError, match="refused"):
        read(**{"proxy-url": f"http://127.0.0.1:{free_port()}"})

    with tunnel(int(kubernetes.url.rpartition(":")[2])) as proxy:
        behind = {"server": "https://unresolvable.invalid", "proxy-url": proxy}
        assert list(read(**behind, **{"tls-server-name": "api.test"})) == [A]


def test_a_plugin_is_found_beside_its_kubeconfig_and_told_of_the_cluster(kubernetes):
    plugin, asked = kubernetes.folder / "login", kubernetes.folder / "asked"
    plugin.write_text(f'#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> {asked}\necho "$ANSWER"\n')
    plugin.chmod(0o755)
    answer = {"name": "ANSWER", "value": json.dumps({"status": {"token": kubernetes.tokens["admin"]}})}
    settings = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login", "provideClusterInfo": True}

    assert len(connect(kubernetes.kubeconfig("other", {"exec": {**settings, "env": [answer]}})).read([A, B])) == 2

    request = json.loads(asked.read_text())
    assert (request["apiVersion"], request["spec"]["cluster"]["server"]) == (settings["apiVersion"], kubernetes.url)


def test_a_token_that_was_rotated_is_read_again_from_its_file_or_its_plugin(kubernetes):
    file = kubernetes.folder / "token"
    plugin = {"command": "sh", "args": ["-c", f"""printf '{{"status": {{"token": "%s"}}}}' $(cat {file})"""]}
    for user in ({"tokenFile": "token"}, {"exec": plugin}):
        file.write_text("expired\n")
        scheduler = connect(kubernetes.kubeconfig("other", user))
        with pytest.raises(UserError, match="Unauthorized"):
            scheduler.read([A])
        file.write_text(kubernetes.tokens["admin"] + "\n")
        assert list(scheduler.read([A])) == [A]


def test_a_pods_account_is_used_and_its_token_may_be_rotated(kubernetes, tmp_path, monkeypatch):
    (account := tmp_path / "var/run/secrets/kubernetes.io/serviceaccount").mkdir(parents=True)
    (account / "ca.crt").write_text((kubernetes.folder / "ca.pem").read_text())
    (account / "token").write_text("expired")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", kubernetes.url.rpartition(":")[2])
    scheduler = Kubernetes("default", as_service_account(tmp_path, trust_env=False))
    with pytest.raises(UserError, match="Unauthorized"):
        scheduler.read([A])
    (account / "token").write_text(kubernetes.tokens["admin"])
    assert list(scheduler.read([A])) == [A]


def test_certificates_are_taken_as_files_or_as_data(kubernetes):
    def data(name):
        return base64.encodebytes((kubernetes.folder / name).read_bytes()).decode()

    issued = kubernetes.authority.issue_cert("someone.test", common_name="someone", organization_name="system:masters")
    issued.cert_chain_pems[0].write_to_path(kubernetes.folder / "user.crt")
    issued.private_key_pem.write_to_path(kubernetes.folder / "user.key")
    files = {"client-certificate": "user.crt", "client-key": "user.key"}
    inline = {f"{name}-data": data(file) for name, file in files.items()}
    for user, cluster in (
        (files, {}),
        (inline, {"certificate-authority": None, "certificate-authority-data": data("ca.pem")}),
        (inline, {"certificate-authority": None, "insecure-skip-tls-verify": True}),
    ):
        assert list(connect(kubernetes.kubeconfig("other", user, cluster)).read([A])) == [A]
    with pytest.raises(UserError, match="CERTIFICATE_VERIFY_FAILED"):
        connect(kubernetes.kubeconfig("other", files, {"certificate-authority": None})).read([A])


def test_a_plugin_that_hangs_is_given_up_on(kubernetes, monkeypatch):
    monkeypatch.setattr("faultledger.schedulers.kubernetes.credential_plugin._TIMEOUT", 0.1)
    with pytest.raises(SchedulerError, match="plugin sleep gave no answer"):
        connect(kubernetes.kubeconfig("other", {"exec": {"command": "sleep", "args": ["60"]}})).read([A])


def test_what_kubectl_passes_over_is_passed_over(kubernetes):
    token = kubernetes.tokens["admin"]
    for user in ({"token": token, "tokenFile": ""}, {"token": token, "tokenFile": "absent"}):
        path = kubernetes.kubeconfig("other", user, {"insecure-skip-tls-verify": None})
        config = yaml.safe_load(path.read_text())
        config["users"] += [{"name": "a"}, {"name": "b", "user": None}, {"name": "c", "user": {"exec": {"args": []}}}]
        config["contexts"].append({"name": "a", "context": {"user": "a"}})
        path.write_text(yaml.safe_dump(config))

        assert A in kubernetes.kubectl(f"--kubeconfig={path}", "get", "node", A)
        assert list(connect(path).read([A])) == [A]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"server": "127.0.0.1:1"}, "does not start with https://"),
        ({"certificate-authority": "absent"}, "certificate-authority that cannot be read: .*absent"),
        ({"proxy-url": "socks5://127.0.0.1:1"}, "pip install socksio"),
    ],
)
def test_a_cluster_that_cannot_be_honoured_is_refused_by_name(kubernetes, monkeypatch, settings, message):
    monkeypatch.setitem(sys.modules, "socksio", None)
    with pytest.raises(UserError, match=message):
        connect(kubernetes.kubeconfig("other", {"token": "x"}, settings))


def prints(text):
    return {"exec": {"command": "echo", "args": [text]}}


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (prints('{"status": {"clientCertificateData": "a", "clientKeyData": "s3cret"}}'), "a client certificate"),
        (prints("s3cret"), "did not print an ExecCredential"),
        (prints('{"status": {}}'), "returned no token"),
        ({"exec": {"command": "false"}}, "plugin false exited with 1"),
        ({"exec": {"command": "./absent"}}, "cannot run the kubeconfig's credential plugin"),
        ({"exec": {"command": "true", "interactiveMode": "Always"}}, "interactiveMode: Always"),
        ({"auth-provider": {"name": "oidc"}}, "auth-provider"),
        ({"token": "s3cret", "as-groups": ["a"]}, "need `as` too"),
        ({"token": "s3cret\n"}, "holds a line break"),
        (prints('{"status": {"token": "s3cret\\u000a"}}'), "holds a line break"),
        ({"token": ["s3cret"]}, r"at `\$\.token`"),
        ({"client-certificate": "server.pem"}, "no client-key"),
        ({"client-certificate": "server.pem", "client-key": "absent"}, "client-key that cannot be read: .*absent"),
    ],
)
def test_a_user_that_cannot_be_honoured_is_refused_by_name(kubernetes, user, message):
    with pytest.raises(UserError, match=message) as refusal:
        connect(kubernetes.kubeconfig("other", user)).read([A])

    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read the kubeconfig"),
        ("", "no current-context"),
        ("users: [token: s3cret", "not a valid kubeconfig"),
        ("- a list", "not a valid kubeconfig"),
        ("{current-context: a, contexts: [{name: a, context: {cluster: lost}}]}", "lacks 'lost'"),
    ],
)
def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, content, message):
    path = tmp_path / "config"
    if content is not None:
        path.write_text(content)

    with pytest.raises(UserError, match=message) as refusal:
        open_api(path, None)

    assert "s3cret" not in str(refusal.value)


def test_apply_watches_and_does_not_list_again_until_the_server_has_restarted(cluster, kubernetes, spawn):
    def lists():
        lines = kubernetes.http.get("/metrics").text.splitlines()
        counts = (line for line in lines if line.startswith("apiserver_request_total{") and 'verb="LIST"' in line)
        return sum(float(line.split()[-1]) for line in counts if 'resource="nodes"' in line)

    def goes_down(node):
        kubernetes.set_ready(node, False)
        eventually(lambda: (node, {"down"}) in said(cluster))

    spawn(cluster, "apply", "kubernetes", "--interval", "1h", env=kubernetes.env)
    goes_down(A)
    before = lists()
    goes_down(B)
    cluster.post(fault(B))
    eventually(lambda: kubernetes.node(B)["spec"].get("unschedulable"))
    assert lists() == before

    kubernetes.stop_server()
    kubernetes.server.start()
    goes_down("gpu-0003")
