"""The Helm chart on a real control plane. The stand-in kubelet runs its commands, with its secrets and accounts."""

import json
import os
import shlex
import ssl
import subprocess
import sys
from base64 import b64decode
from contextlib import ExitStack
from pathlib import Path

import httpx
import psycopg
import pytest
import trustme
import yaml

from tests.api.checks import problem, report
from tests.node.agents import SETTINGS, xid
from tests.node.machines import Machine
from tests.schedulers.chart import account, helm
from tests.schedulers.kubernetes_site import kubernetes_cluster
from tests.schedulers.pod_tokens import IN_POD, RUNNER, token_of
from tests.schedulers.test_deploy import require_known_flags
from tests.support import Part, eventually, free_port, need_program, run_cli
from tests.support.parts import PostgresPart
from tests.support.receivers import QUICK, Receiver

pytestmark = pytest.mark.slow

GPU_NODES = ["gpu-1", "gpu-2"]
C = "/v1/clusters/default"
_CONTROLLERS = (
    "deployment-controller,replicaset-controller,daemonset-controller,statefulset-controller,"
    "serviceaccount-controller,resourcequota-controller,persistentvolume-binder-controller"
)


class Installation:
    """A trial, whose values keep the API on loopback and the agents on synthetic nodes."""

    def __init__(self, site, receiver):
        self.site, self.receiver = site, receiver
        self.ports = {part: free_port() for part in ("api", "postgres", "redis")}
        self.values = {
            "servers": {"trial": True},
            "api": {"replicas": 1, "args": ["--host=127.0.0.1", f"--port={self.ports['api']}"]},
            "worker": {"replicas": 1},
            "page": {"to": receiver.url, "args": list(QUICK)},
            "agent": {"settings": SETTINGS, "args": [f"--root={site.folder}/$(NODE_NAME)", "--interval=1s"]},
        }

    def helm(self, verb, *arguments, **options):
        (path := self.site.folder / "values.yaml").write_text(yaml.safe_dump(self.values))
        return helm(verb, f"--values={path}", *arguments, kubeconfig=self.site.admin_config, **options)

    def get(self, *what, namespace="faultledger"):
        return json.loads(self.site.kubectl("get", *what, f"--namespace={namespace}", "--output=json"))

    def secrets(self):
        return {each["metadata"]["name"]: each["data"] for each in self.get("secrets", "-l=owner!=helm")["items"]}

    def pod(self, part, node=None):
        running = self.site.kubelet.running
        return eventually(lambda: [each for each in running(f"faultledger-{part}-") if node in (None, each.node)])[-1]

    def client(self, token):
        """As through `kubectl port-forward`."""
        authority = self.get("configmap", "faultledger", namespace="kube-public")["data"]["ca.crt"]
        trust = ssl.create_default_context(cadata=authority)
        trust.verify_flags |= ssl.VERIFY_X509_STRICT  # as from Python 3.13
        url, headers = f"https://localhost:{self.ports['api']}", {"Authorization": f"Bearer {token}"}
        return httpx.Client(base_url=url, headers=headers, verify=trust, trust_env=False, timeout=60)

    def entries(self):
        return self.admin.get(f"{C}/entries").json()["items"]

    def prepare_nodes(self):
        """What the images, the network and the nodes' disks would give."""
        site, ports = self.site, self.ports
        (programs := site.folder / "bin").mkdir()
        redis = shlex.quote(need_program("redis-server"))
        stand_ins = {
            "docker-entrypoint.sh": "sleep infinity",  # see `postgres`
            "redis-server": f'{redis} "$@" --bind 127.0.0.1 --tls-port {ports["redis"]}',
        }
        for name, command in stand_ins.items():
            (programs / name).write_text(f"#!/bin/sh\nexec {command}\n")
            (programs / name).chmod(0o755)
        services = {
            "faultledger.faultledger.svc:8470": ports["api"],
            "faultledger-redis.faultledger.svc:6379": ports["redis"],
        }
        site.kubelet.env = {
            **IN_POD,
            "PATH": os.pathsep.join(map(str, [programs, Path(sys.executable).parent, *os.get_exec_path()])),
            "HOME": str(site.folder),
            "TMPDIR": str(site.folder),
            "KUBECONFIG": "",
            "PGHOSTADDR": "127.0.0.1",  # The API's event loop has a resolver of its own.
            "PGPORT": str(ports["postgres"]),
            "SERVICE_PORTS": json.dumps(services),
        }
        site.kubectl("label", "nodes", *GPU_NODES, "nvidia.com/gpu.present=true")
        for node in GPU_NODES:
            Machine(site.folder / node).add_nvidia().write(".", {"dev/kmsg": b""})
        for name in ("one", "two"):
            spec = {"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/unused"}}
            volume = {"metadata": {"name": name}, "spec": spec}
            site.http.post("/api/v1/persistentvolumes", json=volume).raise_for_status()

    def postgres(self):
        """In place of the image: a server with the password and the settings of its pod."""
        pod = self.pod("postgres")
        server = PostgresPart(self.site.folder, self.ports["postgres"], pod.env["POSTGRES_PASSWORD"])
        spec = pod.pod["spec"]["containers"][0]
        server.argv += spec["command"][2:]
        with server:  # Its account can read only its own folder, which the first start makes.
            server.ensure_database()
        owner = server.data.stat()
        for name in ("tls.crt", "tls.key"):
            (file := server.data / name).write_bytes((pod.root / "etc/tls" / name).read_bytes())
            file.chmod(0o600)
            os.chown(file, owner.st_uid, owner.st_gid)
        server.argv += [word.replace("/etc/tls/", "") for word in spec["args"]]
        return server


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    with ExitStack() as running:
        site = running.enter_context(kubernetes_cluster(tmp_path_factory.mktemp("chart"), ["cpu", *GPU_NODES], gpus=4))
        flags = [f"--kubeconfig={site.admin_config}", "--leader-elect=false", "--secure-port=0"]
        words = [need_program("kube-controller-manager"), *flags, f"--controllers={_CONTROLLERS}"]
        running.callback(running.enter_context(Part("workload-controllers", words, site.folder)).kill)
        site.kubectl("delete", "--filename", account(site, "apply"))
        site.kubectl("label", "namespace", "faultledger", "pod-security.kubernetes.io/enforce=restricted")
        chart = Installation(site, running.enter_context(Receiver()))
        chart.prepare_nodes()
        chart.helm("install")
        postgres = running.enter_context(chart.postgres())
        chart.database_url = postgres.url()
        running.callback(lambda: print(*(f"{c.name}:\n{c.output[-2000:]}" for c in site.kubelet.containers.values())))
        eventually(lambda: site.outcome(chart.get("jobs")["items"][0]) == "Complete", 180)
        env = {name: value for name, value in chart.pod("api").env.items() if name.startswith("FAULTLEDGER_")}
        assert "@faultledger-postgres.faultledger.svc/" in env["FAULTLEDGER_DATABASE_URL"]
        assert "FAULTLEDGER_TOKEN" not in env  # so that `kubectl exec` can make the first token
        made = run_cli("token", "create", "admin", "--role=admin", env={"FAULTLEDGER_DATABASE_URL": postgres.url()})
        chart.admin = running.enter_context(chart.client(made.stdout.strip()))
        site.kubectl("label", "nodes", "--selector=nvidia.com/gpu.present=true", "faultledger/agent=true")
        parts = {"pod:apply", "pod:page", *(f"pod:agent@{node}" for node in GPU_NODES)}
        eventually(lambda: chart.admin.get("/readyz").is_success, 120)
        eventually(lambda: parts <= {entry.get("sent_by") for entry in chart.entries()}, 180)
        assert eventually(lambda: chart.admin.get(f"{C}/status").json()["fleet"])["shadow"]
        chart.admin.put(f"{C}/policy?wait=30", json={"shadow": False}).raise_for_status()
        yield chart


def test_each_service_leads_to_its_pods_which_keep_off_the_gpu_nodes(chart):
    assert {each.node for each in chart.site.kubelet.running() if "agent" not in each.name} == {"cpu"}
    for service, part in (("faultledger", "api"), ("faultledger-postgres", "postgres"), ("faultledger-redis", "redis")):
        assert (
            chart.get("service", service)["spec"]["selector"].items()
            <= chart.pod(part).pod["metadata"]["labels"].items()
        )


def test_the_trials_servers_are_spoken_to_with_tls_alone(chart):
    with psycopg.connect(chart.database_url) as connection:
        others = "pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE application_name LIKE 'faultledger%'"
        assert connection.execute(f"SELECT DISTINCT ssl FROM {others}").fetchall() == [(True,)]
    server = chart.pod("redis")
    probe = server.pod["spec"]["containers"][0]["readinessProbe"]["exec"]["command"]
    words = [f"{server.root}{word}" if word.startswith("/") else word for word in probe[1:]]
    client = [need_program(probe[0]), "-p", str(chart.ports["redis"])]
    assert subprocess.run([*client, *words], env=server.env, capture_output=True).stdout == b"PONG\n"
    assert subprocess.run([*client, "-e", "ping"], env=server.env, capture_output=True).returncode


def test_an_agents_pod_cannot_speak_for_another_node(chart):
    with chart.client((chart.pod("agent", "gpu-1").root / "run/faultledger/token").read_text()) as agent:
        assert agent.post(f"{C}/nodes/gpu-1/heartbeat").is_success
        problem(agent.post(f"{C}/nodes/gpu-2/heartbeat"), 403)
        problem(agent.post(f"{C}/reports", json=report("gpu-2")), 403)
    with chart.client((chart.pod("page").root / "run/faultledger/token").read_text()) as pager:
        problem(pager.post(f"{C}/reports", json=report("gpu-2")), 403)


_ASK = """
import sys, time
from faultledger.client import Client, ServiceError

def ask(method, path, **request):
    try:
        return Client().request(method, path, **request)
    except ServiceError as error:
        return error.status

while (me := ask("GET", "/v1/whoami")) == 403:
    print("unlisted", flush=True)
    time.sleep(0.5)
other = sys.argv[1]
ending = ask("POST", "entries", json={"type": "job_end", "job": other})
print(me["job"], ask("GET", "jobs/" + me["job"])["job"], ask("GET", "jobs/" + other), ending, flush=True)
time.sleep(600)
"""


def test_a_runner_finds_the_service_and_cannot_speak_for_another_job(chart):
    site, labels = chart.site, {"faultledger/recover": "true"}

    def submit(name, namespace, other):
        command = ["python", "-c", _ASK, other]
        job = site.submit(name, command, pods=1, namespace=namespace, labels=labels, **vars(RUNNER))["metadata"]
        pod = eventually(lambda: site.kubelet.running(f"{name}-"))[0]
        answer = eventually(lambda: pod.output.replace("unlisted", "").split())
        assert answer == [*[f"{namespace}.{name}.{job['uid'][:8]}"] * 2, "403", "403"]
        return answer[0], pod.pod

    first, pod = submit("first", "team", "none")
    # Everything that a user can write is copied: the labels, the annotations and the owner reference.
    site.submit("filler", ["sleep", "600"], pods=1, gpus=0, namespace="rival")
    copied = {key: pod["metadata"][key] for key in ("labels", "annotations", "ownerReferences")}
    forged = {"metadata": {"name": "forged", "finalizers": ["test/keep"], **copied}, "spec": pod["spec"]}
    uid = site.http.post("/api/v1/namespaces/rival/pods", json=forged).raise_for_status().json()["metadata"]["uid"]
    token = token_of(site, "forged", "rival")
    submit("second", "team", first)  # so `apply` has seen the forged pod by now
    with chart.client(token) as forger:
        assert forger.get(f"{C}/jobs/{first}").status_code in (401, 403)
    assert not [entry for entry in chart.entries() if entry.get("job") == first and uid in str(entry)]
    site.kubectl("delete", "jobs", "--all", "--namespace=team")
    eventually(lambda: not chart.admin.get(f"{C}/jobs").json()["items"])


@pytest.fixture(scope="module")
def work(chart):
    """A pod that has not opted in, on a node whose GPU then falls off the bus."""
    chart.site.start_work("gpu-1", "work")
    (container,) = eventually(lambda: chart.site.kubelet.running("work"))
    with (chart.site.folder / "gpu-1/dev/kmsg").open("a") as kmsg:
        kmsg.write(f"4,1,1000,-;{xid(79)}\n")
    return container


def test_a_fault_is_a_cordon_and_a_page_and_no_eviction(chart, work):
    eventually(lambda: "xid-79" in chart.site.out().get("gpu-1", ""))
    fault = {**report("gpu-2"), "code": "psu", "level": "ManuallySeparateNPU"}
    assert chart.admin.post(f"{C}/reports", json=fault).is_success
    eventually(lambda: "gpu-2" in str(chart.receiver.received))
    assert work.is_running and not chart.site.evicted()
    eventually(lambda: (status := chart.admin.get(f"{C}/status").json())["published"] == status["decided"] > 0)


def _rights(site, namespace, name):
    def granted(account):
        review = {"spec": {"namespace": "default"}}
        headers = {"Impersonate-User": f"system:serviceaccount:{account}"}
        answer = site.http.post("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", json=review, headers=headers)
        rules = answer.raise_for_status().json()["status"]["resourceRules"]
        return {f"{verb} {resource}" for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}

    return granted(f"{namespace}:faultledger-{name}") - granted("default:default")


def test_each_account_has_only_its_own_rights(chart):
    assert _rights(chart.site, "faultledger", "api") == {"create tokenreviews"}
    assert _rights(chart.site, "faultledger", "page") == set()
    assert _rights(chart.site, "faultledger-agent", "agent") == {"list pods", "get nodes"}
    apply = _rights(chart.site, "faultledger", "apply")
    assert {right for right in apply if right.startswith(("create", "delete", "update", "*"))} == {
        "create events",
        "delete pods",
    }
    assert not [right for right in apply if right.endswith(("secrets", "configmaps", "*"))]


def test_an_upgrade_keeps_the_secrets_and_restarts_only_what_changed(chart, work):
    def pods():
        return {each.name for each in chart.site.kubelet.running("faultledger-") if "migrate" not in each.name}

    secrets, before, stopped = chart.secrets(), pods(), {chart.pod("apply").name, chart.pod("api").name}
    chart.helm("upgrade")
    assert chart.secrets() == secrets
    (job,) = eventually(lambda: [job for job in chart.get("jobs")["items"] if "-2-" in job["metadata"]["name"]])
    eventually(lambda: chart.site.outcome(job) == "Complete")
    assert pods() == before

    assert work.is_running
    chart.helm("upgrade", "--set=apply.evict=true,tls.hosts={faults.example.com,192.0.2.7}")
    assert {name for name, data in chart.secrets().items() if data != secrets[name]} == {"faultledger-tls"}
    eventually(lambda: not work.is_running, 120)
    eventually(lambda: "default/work evicted" in chart.pod("apply").output)
    eventually(lambda: before - pods() == stopped)
    for name in ("faults.example.com", "192.0.2.7"):
        with chart.client("unused") as client:
            assert client.get("/healthz", extensions={"sni_hostname": name}).is_success


def test_a_sites_own_servers_and_certificate_take_the_place_of_the_charts(chart):
    site, trial = chart.site, chart.secrets()["faultledger-trial"]
    own = ["--set=servers.trial=false,servers.secret=servers,tls.secret=certificate", "--dry-run=server"]
    authority = trustme.CA()
    certificate = authority.issue_cert("faultledger.faultledger.svc")
    wanted = {
        "certificate": {
            "tls.crt": certificate.cert_chain_pems[0].bytes().decode(),
            "tls.key": certificate.private_key_pem.bytes().decode(),
            "ca.crt": authority.cert_pem.bytes().decode(),
        },
        "servers": {key: b64decode(value).decode() for key, value in trial.items() if key.endswith("_URL")},
    }
    assert "there is no Secret faultledger/" in chart.helm("upgrade", *own, check=False)
    for name, data in wanted.items():
        secret = {"metadata": {"name": name}, "stringData": data}
        site.http.post("/api/v1/namespaces/faultledger/secrets", json=secret).raise_for_status()
    objects = list(filter(None, yaml.safe_load_all(json.loads(chart.helm("upgrade", *own, "-o=json"))["manifest"])))
    assert not {"faultledger-trial", "faultledger-tls", "faultledger-postgres"} & set(str(objects).split("'"))
    published = {each["data"]["ca.crt"] for each in objects if "url" in each.get("data", {})}
    assert published == {wanted["certificate"]["ca.crt"]}


def _commands(*values):
    objects = filter(None, yaml.safe_load_all(helm("template", "--set=page.to=json://localhost", *values)))
    templates = (each["spec"]["template"] for each in objects if "template" in each.get("spec", {}))
    return [template["spec"]["containers"][0]["command"] for template in templates]


def test_nothing_reboots_resets_or_evicts_until_its_value_says_so():
    def harmful(commands):
        flags = {word.partition("=")[0] for words in commands for word in words}
        return {flag for flag in flags if any(word in flag for word in ("reboot", "reset", "evict", "power"))}

    assert len(plain := _commands()) == 6 and not harmful(plain)
    allowed = {"agent.reboot": "--reboot-command", "agent.reset": "--reset-command", "apply.evict": "--evict"}
    for value, flag in allowed.items():
        commands = _commands(f"--set={value}=true")
        assert harmful(commands) == {flag}
        for words in commands:
            require_known_flags(words)


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("--set=apply.evcit=true", "evcit"),
        ("--set=agents.reboot=true", "agents"),
        ("--set-string=agent.reboot=false", "/agent/reboot"),  # which a template would take for true
        ("--set=tls.hosts={https://faults.example.com}", "/tls/hosts"),
        ("--set=page.ping=https://ping.example.com", "page.ping needs page.to"),
    ],
)
def test_a_wrong_value_is_named(value, named):
    assert named in helm("template", value, check=False)
