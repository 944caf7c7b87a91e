"""A stand-in for the kubelets of all nodes: it runs the first container of each bound pod as a process of this machine.

It pulls no image, and has no DNS and no device plugin. Every pod's address is 127.0.0.1. A pod's volumes are under the
folder in its variable `POD_ROOT`, and a mount's path in its command or variables is rewritten to lead there.
"""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import uuid
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import httpx

from tests.support import clean_environment

_UNREACHABLE = [{"key": "node.kubernetes.io/unreachable", "effect": each} for each in ("NoSchedule", "NoExecute")]
_LOST = 255  # the exit code of a container that a reboot ended


@dataclass
class Container:
    pod: dict
    root: Path
    process: subprocess.Popen | None = None
    started_at: str = ""
    restarts: int = 0
    restart_at: float | None = None
    kill_at: float | None = None
    exit_code: int | None = None
    is_unkillable: bool = False
    is_deleted: bool = False  # from the API server
    reported: dict | None = None
    env: dict | None = None  # what its spec gives it

    @property
    def name(self):
        return self.pod["metadata"]["name"]

    @property
    def node(self):
        return self.pod["spec"]["nodeName"]

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def output(self):
        return (self.root / "output").read_text(errors="replace") if self.process else ""

    def kill(self):
        """As when its PID namespace ends, which takes children in other sessions too."""
        mark = f"POD_ROOT={self.root}".encode()
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if mark in path.read_bytes().split(b"\0"):
                    os.kill(int(path.parent.name), signal.SIGKILL)
        if self.process:
            self.process.kill()
            self.process.wait()


class Kubelet:
    def __init__(self, site):
        self.env = {}  # for every pod, as if from its image
        self.containers = {}  # by pod UID, in the order of their binding, and kept after their end
        self._site, self._http = site, site.http
        self._away = set()
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self._error = None
        self._syncer = threading.Thread(target=self._keep, args=(self._sync_all, 0.05), daemon=True)

    def __enter__(self):
        threading.Thread(target=self._keep, args=(self._watch, 0.2), daemon=True).start()
        self._syncer.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._syncer.join()
        for container in list(self.containers.values()):
            if container.is_running:
                container.kill()
        if self._error:
            raise self._error

    def running(self, prefix=""):
        """The containers that run now, of the pods whose names begin so."""
        return [each for each in self.started(prefix) if each.is_running]

    def started(self, prefix=""):
        """As `running`, with those that have ended."""
        with self._lock:
            return [each for each in self.containers.values() if each.name.startswith(prefix)]

    def forget(self):
        """For the next test. False while a pod is left."""
        with self._lock:
            if all(each.is_deleted and not each.is_running for each in self.containers.values()):
                self.containers.clear()
            return not self.containers

    def register(self, node, gpus=1):
        """Makes a Node that exists fit to take pods."""
        room = {"cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": str(gpus)}
        self._site.patch(node, {"metadata": {"labels": {"kubernetes.io/hostname": node}}})
        self._site.merge(f"/api/v1/nodes/{node}/status", {"status": {"capacity": room, "allocatable": room}})
        self.boot(node)

    def cut_off(self, node):
        """Its pods run on, and nothing is reported. The node is marked as the node lifecycle controller would."""
        with self._lock:
            self._away.add(node)
        self._site.set_ready(node, False)
        self._set_taints(node, _UNREACHABLE)

    def power_off(self, node):
        with self._lock:
            self._away.add(node)
            self._end_all(node)
        self.cut_off(node)

    def boot(self, node):
        """Ends what ran there, and comes back with a new boot id."""
        with self._lock:
            self._end_all(node)
            self._site.merge(f"/api/v1/nodes/{node}/status", {"status": {"nodeInfo": {"bootID": str(uuid.uuid4())}}})
            self.reconnect(node)

    def reconnect(self, node):
        self._site.set_ready(node, True)
        self._set_taints(node, [])
        with self._lock:
            self._away.discard(node)

    def _end_all(self, node):
        for container in self.running():
            if container.node == node:
                container.kill()
                container.exit_code, container.is_unkillable = _LOST, False

    def _set_taints(self, node, taints):
        ours = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")
        others = [each for each in self._site.node(node)["spec"].get("taints", []) if each["key"] not in ours]
        self._site.patch(node, {"spec": {"taints": others + taints}})

    def _keep(self, work, pause):
        while not self._stopped.wait(pause):
            try:
                work()
            except httpx.HTTPError:
                pass  # the API server is away
            except Exception as error:
                if not self._stopped.is_set():
                    self._error = error
                    raise

    def _watch(self):
        bound = {"fieldSelector": "spec.nodeName!="}
        listed = self._http.get("/api/v1/pods", params=bound).raise_for_status().json()
        present = {self._note(pod) for pod in listed["items"]}
        for uid in self.containers.keys() - present:
            self.containers[uid].is_deleted = True
        params = {**bound, "watch": "1", "resourceVersion": listed["metadata"]["resourceVersion"]}
        with self._http.stream("GET", "/api/v1/pods", params=params, timeout=None) as answer:
            for event in map(json.loads, answer.raise_for_status().iter_lines()):
                if event["type"] == "ERROR":
                    return
                with self._lock:
                    self.containers[self._note(event["object"])].is_deleted = event["type"] == "DELETED"

    def _note(self, pod):
        uid = pod["metadata"]["uid"]
        with self._lock:
            self.containers.setdefault(uid, Container(pod, self._site.folder / "pods" / uid)).pod = pod
        return uid

    def _sync_all(self):
        with self._lock:
            for container in self.containers.values():
                if container.node not in self._away:
                    with suppress(httpx.HTTPStatusError):  # the pod has changed, and the next turn sees how
                        self._sync(container)

    def _sync(self, container):
        pod, now = container.pod, time.monotonic()
        metadata, policy = pod["metadata"], pod["spec"]["restartPolicy"]
        is_ending = container.is_deleted or "deletionTimestamp" in metadata or pod["status"]["phase"] == "Failed"
        if container.is_unkillable and is_ending:
            return
        if not (container.process or is_ending):
            self._start(container)
        if container.is_running and is_ending:
            if container.kill_at is None:
                container.kill_at = now + max(metadata.get("deletionGracePeriodSeconds", 0), 2)
                container.process.terminate()
            elif now > container.kill_at:
                container.kill()
        if container.process and not container.is_running and container.exit_code is None:
            container.kill()
            code = container.process.returncode
            container.exit_code = code if code >= 0 else 128 - code
        has_exited = container.exit_code is not None
        restarts = has_exited and not is_ending and (policy == "Always" or (policy != "Never" and container.exit_code))
        if restarts:  # at once the first time, and then after 10 s, 20 s and so on
            container.restart_at = container.restart_at or now + (container.restarts and 5 * 2**container.restarts)
            if now >= container.restart_at:
                container.restarts += 1
                self._start(container)
        if container.is_deleted:
            return
        is_over = (has_exited and not restarts) or not container.process
        self._report(container, is_over)
        if is_over and metadata.get("deletionGracePeriodSeconds"):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self._http.request("DELETE", _path(pod), json=options).raise_for_status()

    def _report(self, container, is_over):
        spec, code = container.pod["spec"]["containers"][0], container.exit_code
        is_ready = code is None and not is_over
        phase = "Running" if not is_over else "Succeeded" if code == 0 else "Failed"
        summary = {"phase": phase, "code": code, "restarts": container.restarts}
        if summary == container.reported:
            return
        started = {"startedAt": container.started_at or _now()}
        ended = {"exitCode": 137 if code is None else code, "reason": "Completed" if code == 0 else "Error"}
        state = {"running": started} if is_ready else {"terminated": {**started, **ended, "finishedAt": _now()}}
        about = {"name": spec["name"], "image": spec["image"], "imageID": "", "restartCount": container.restarts}
        status = {
            "phase": phase,
            "podIP": "127.0.0.1",
            "startTime": container.pod["status"].get("startTime", started["startedAt"]),
            "conditions": [{"type": "Ready", "status": str(is_ready), "lastTransitionTime": _now()}],
            "containerStatuses": [{**about, "ready": is_ready, "state": state}],
        }
        self._http.patch(
            f"{_path(container.pod)}/status",
            json={"metadata": {"uid": container.pod["metadata"]["uid"]}, "status": status},
            headers={"Content-Type": "application/strategic-merge-patch+json"},
        ).raise_for_status()
        container.reported = summary

    def _start(self, container):
        pod, root = container.pod, container.root
        spec = pod["spec"]["containers"][0]
        root.mkdir(parents=True, exist_ok=True)
        volumes = {each["name"]: each for each in pod["spec"].get("volumes", [])}
        mounts = {each["mountPath"]: volumes[each["name"]] for each in spec.get("volumeMounts", [])}
        for path, volume in mounts.items():
            self._mount(pod, volume, root / path.lstrip("/"))
        env = container.env = {}

        def expand(text):
            text = re.sub(r"\$\((\w+)\)", lambda found: env.get(found[1], found[0]), text)
            return f"{root}{text}" if any(Path(text).is_relative_to(path) for path in mounts) else text

        def in_query(url):
            return re.sub(r"(?<==)/[^&]*", lambda found: expand(found[0]), url) if "://" in url else url

        for each in spec.get("envFrom", []):
            env |= {key: in_query(text) for key, text in self._data(pod, "secrets", each["secretRef"]["name"]).items()}
        for each in spec.get("env", []):
            if secret := each.get("valueFrom", {}).get("secretKeyRef"):
                data = self._data(pod, "secrets", secret["name"])
                if secret["key"] in data or not secret.get("optional"):
                    env[each["name"]] = data[secret["key"]]
                continue
            reference = each.get("valueFrom", {}).get("fieldRef")
            env[each["name"]] = _field(pod, reference["fieldPath"]) if reference else expand(each.get("value", ""))
        server = httpx.URL(self._site.url)
        own = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "POD_ROOT": str(root),
            "HOSTNAME": pod["spec"].get("hostname", container.name),
            "KUBERNETES_SERVICE_HOST": server.host,
            "KUBERNETES_SERVICE_PORT": str(server.port),
        }
        command = [*spec.get("command", ["sleep", "infinity"]), *spec.get("args", [])]
        with (root / "output").open("ab") as output:
            container.process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *map(expand, command)],  # so that none outlives a test that is killed
                env=clean_environment({**own, **self.env, **env}),
                cwd=spec.get("workingDir", root),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        container.started_at, container.exit_code, container.restart_at = _now(), None, None

    def _mount(self, pod, volume, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for source in volume.get("projected", {}).get("sources", [volume]):
            if wanted := source.get("serviceAccountToken"):
                (folder / wanted["path"]).write_text(self._token(pod, wanted))
            for item in source.get("downwardAPI", {}).get("items", []):
                (folder / item["path"]).write_text(_field(pod, item["fieldRef"]["fieldPath"]))
            if source.get("configMap", {}).get("name") == "kube-root-ca.crt":
                (folder / "ca.crt").write_bytes((self._site.folder / "ca.pem").read_bytes())
            elif wanted := source.get("configMap") or source.get("secret"):
                kind = "secrets" if "secret" in source else "configmaps"
                data = self._data(pod, kind, wanted.get("name") or wanted["secretName"])
                for item in wanted.get("items") or [{"key": key, "path": key} for key in data]:
                    (folder / item["path"]).write_text(data[item["key"]])

    def _data(self, pod, kind, name):
        path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/{kind}/{name}"
        data = self._http.get(path).raise_for_status().json().get("data", {})
        return {key: b64decode(value).decode() for key, value in data.items()} if kind == "secrets" else data

    def _token(self, pod, wanted):
        metadata, account = pod["metadata"], pod["spec"]["serviceAccountName"]
        spec = {
            "audiences": [wanted["audience"]] if "audience" in wanted else [],
            "expirationSeconds": wanted["expirationSeconds"],
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]},
        }
        path = f"/api/v1/namespaces/{metadata['namespace']}/serviceaccounts/{account}/token"
        return self._http.post(path, json={"spec": spec}).raise_for_status().json()["status"]["token"]


def _field(pod, path):
    """A value of the downward API."""
    if found := re.fullmatch(r"metadata\.(labels|annotations)\['(.+)'\]", path):
        return pod["metadata"].get(found[1], {}).get(found[2], "")
    part, name = path.split(".")
    return "127.0.0.1" if part == "status" else pod[part][name]


def _path(pod):
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
