"""Finds the service from a pod of any namespace, by the ConfigMap that the Helm chart publishes."""

import random
import time
from contextlib import closing
from functools import cache

from msgspec import Struct, field

from faultledger.backoff import Backoff
from faultledger.client.errors import Unreachable
from faultledger.errors import UserError
from faultledger.kubernetes_api import KubernetesError, as_service_account

_PATH = "/api/v1/namespaces/kube-public/configmaps/faultledger"
_RETRY_SECONDS = 60


class PublishedService(Struct):
    url: str
    authority: str = field(default="", name="ca.crt")  # none for a certificate that the system trusts


class _ConfigMap(Struct):
    data: PublishedService


@cache
def published_service() -> PublishedService:
    deadline, backoff = time.monotonic() + _RETRY_SECONDS, Backoff(0.5, 8)
    while True:
        try:
            with closing(as_service_account(timeout=10)) as api:
                return api.request("GET", _PATH, _ConfigMap).data
        except KubernetesError as error:
            trouble = f"FAULTLEDGER_URL is not set, and the ConfigMap kube-public/faultledger cannot be read: {error}"
            if error.status and error.status != 429 and error.status < 500:
                raise UserError(f"{trouble}. Is the Helm chart installed?") from None
            if time.monotonic() > deadline:
                raise Unreachable(trouble) from None
        time.sleep(backoff.pause() * random.uniform(0.5, 1))  # A large job's pods all start at once.
