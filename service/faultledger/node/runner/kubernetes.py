"""The Kubernetes job that a runner's pod is part of.

No operator's variables say enough. Those of an Indexed Job or a JobSet have no size, and none has the pods' nodes or
tells a replacement from the pod before it. So the runner takes its place from the pods that `apply kubernetes` lists,
and checks their number against the variables where those have one.
"""

import base64
import json
import logging
import os
import random
import time
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from faultledger.backoff import Backoff
from faultledger.client import Client, ServiceError
from faultledger.client.discovery import Address, find_service
from faultledger.errors import UserError
from faultledger.model.answers import Token
from faultledger.model.names import unique_pod_name
from faultledger.model.view_types import PlacementView
from faultledger.node.runner.ledger import read_placement
from faultledger.node.runner.site import JobSite, Place

# PET_NNODES is Trainer's and a PyTorchJob's. WORLD_SIZE is that of a PyTorchJob and of Volcano's pytorch plugin.
_SIZES = ("PET_NNODES", "WORLD_SIZE")
# An Indexed Job's, and so a JobSet's; that of Volcano's env plugin; and every pod's.
_SIGNS_OF_A_POD = ("JOB_COMPLETION_INDEX", "VC_TASK_INDEX", "KUBERNETES_SERVICE_HOST")
_SAY_AFTER = 5.0
_UNLISTED = (
    "the service knows no job with this pod. `faultledger apply kubernetes` must run, and lists only the pods with "
    "accelerators of an Indexed Job, a JobSet, a PyTorchJob or a Volcano Job"
)

log = logging.getLogger(__name__)


class JobIsOver(Exception):
    def __init__(self, exit_code: int) -> None:
        self.exit_code = exit_code


class PodJob(JobSite):
    replaces_runners = True

    def __init__(self, spares: int) -> None:
        self._spares = spares
        self._view = PlacementView()
        self._addresses: dict[str, str] = {}

    def address_of(self, node: str) -> str:
        return self._addresses.get(node, node)

    def follow(self, view: PlacementView) -> list[str] | None:
        if view is not self._view:
            self._view = view
            self._addresses = {pod.name: pod.address for pod in view.pods if pod.address}
        if view.rendezvous or view.size is None:
            return None
        running = {pod.index: pod.name for pod in view.pods if pod.address}
        indexes = range(view.size - self._spares)
        return [running[index] for index in indexes] if running.keys() >= set(indexes) else None


def sign_of_peers(env: Mapping[str, str]) -> str | None:
    """The variable that says that this runner may be one of several."""
    sizes = [name for name in _SIZES if env.get(name, "") not in ("", "1", "1:1")]
    name = next(iter(sizes + [name for name in _SIGNS_OF_A_POD if env.get(name)]), None)
    return name and f"{name}={env[name]}"


def own_pod() -> tuple[str, Address] | None:
    """The pod's name and the service, if the token is a pod's. Its claims are only read here, not checked."""
    if os.environ.get("FAULTLEDGER_TOKEN") or not os.environ.get("FAULTLEDGER_TOKEN_FILE"):
        return None
    service = find_service()
    try:
        pod = json.loads(base64.urlsafe_b64decode(service.token.split(".")[1] + "=="))["kubernetes.io"]["pod"]
        return unique_pod_name(pod["name"], pod["uid"]), service
    except (LookupError, ValueError, TypeError):
        return None


class _NotYet(NamedTuple):
    reason: str
    is_for_scheduler: bool = False  # pods can be pending for any time, and the job's own deadline bounds that


def find_place(pod: str, service: Address, spares: int, patience: float) -> Place:
    """Waits until this pod can start the job or join it. Only index 0 starts it, so no two pods need agree."""
    joining, said = _Joining(pod, service, spares), None
    began = since = time.monotonic()
    while isinstance(found := joining.attempt(), _NotYet):
        now = time.monotonic()
        if found.reason != said and now - began > _SAY_AFTER:
            log.warning("waiting: %s", said := found.reason)
        if found.is_for_scheduler:
            since = now
        elif now - since > patience:
            raise UserError(f"cannot learn this pod's place in its job: {found.reason}")
    return found


class _Joining:
    def __init__(self, pod: str, service: Address, spares: int) -> None:
        self._pod, self._service, self._spares = pod, service, spares
        self._site = PodJob(spares)
        self._client = Client(service.url, service, timeout=10, retry_for=0)
        self._backoff = Backoff(0.2, 3)
        self._job: str | None = None
        self._view: PlacementView | None = None

    def attempt(self) -> Place | _NotYet:
        try:
            job = self._job = self._job or self._ask_for_job()
            view = self._view = read_placement(self._client, job, self._view, _SAY_AFTER)
        except UserError as error:
            is_unlisted = isinstance(error, ServiceError) and bool(error.problem.get("unlisted"))
            if isinstance(error, ServiceError) and error.status < 500 and not is_unlisted:
                raise
            time.sleep(self._backoff.pause() * random.uniform(0.5, 1))
            return _NotYet(_UNLISTED if is_unlisted else str(error))
        return self._place_in(job, view)

    def _ask_for_job(self) -> str:
        token = msgspec.convert(self._client.request("GET", "/v1/whoami"), Token)
        if token.job is None or token.cluster is None:
            raise ServiceError("this pod's token is not a job's: give the pod another service account", 403, {})
        self._client.close()
        self._client = Client(self._service.url, self._service, cluster=token.cluster, timeout=10, retry_for=0)
        return token.job

    def _place_in(self, job: str, view: PlacementView) -> Place | _NotYet:
        if view.exit_code is not None:
            raise JobIsOver(view.exit_code)
        if view.observed:
            raise UserError(f'the job {job} has not opted in: give its pods the label faultledger/recover: "true"')
        own = next((pod for pod in view.pods if pod.name == self._pod and pod.address), None)
        if own is None or view.size is None:
            return _NotYet("`faultledger apply kubernetes` has not listed this pod as running")
        check_size(view.size, self._spares, os.environ)
        nodes = self._site.follow(view) or view.nodes
        if not nodes:
            wanted = view.size - self._spares
            running = sum(pod.address is not None and pod.index < wanted for pod in view.pods)
            return _NotYet(f"{running} of the {wanted} pods that start the job are running", is_for_scheduler=True)
        if not view.rendezvous and nodes[0] != self._pod:
            return _NotYet(f"the runner in {nodes[0]} has not started the job")
        # The job's name has part of its owner's UID, which no pod of another namespace knows.
        return Place(self._site, self._client, job, self._pod, nodes, view.standby, job, None, own.address, view)


def check_size(size: int, spares: int, env: Mapping[str, str]) -> None:
    """An operator's variables count the spares, and a user's own may not. WORLD_SIZE may count processes."""
    if spares >= size:
        raise UserError(f"--spares {spares} leaves none of the job's {size} pods to run on")
    name = next((name for name in _SIZES if env.get(name)), None)
    if name is None:
        return
    bounds, counts = env[name].split(":"), (size, size - spares)
    if not all(bound.isdecimal() for bound in bounds):
        fits = False
    elif name == "WORLD_SIZE":
        fits = any(int(bounds[0]) % count == 0 for count in counts)
    else:
        fits = any(int(bounds[0]) <= count <= int(bounds[-1]) for count in counts)
    if not fits:
        raise UserError(
            f"{name} is {env[name]}, but the job has {size} pods with accelerators. "
            "Every pod that trains must ask for accelerators, and every such pod must run `faultledger run`"
        )
