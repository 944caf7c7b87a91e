"""What a pod may do with its own service-account token."""

from faultledger.api.auth.token_reviews import PodIdentity, TokenReviews
from faultledger.api.contract.problems import Problem
from faultledger.api.reads.state_cache import StateCache
from faultledger.core.jobs.roster import job_of_pod
from faultledger.kubernetes_api import as_service_account
from faultledger.model.answers import Role, Token
from faultledger.settings import ServiceSettings, pod_roles

AGENT_PREFIX = "pod:agent@"  # of the name of an agent's token, before its node
_ROLES: dict[str, Role] = {"agent": "reporter", "apply": "scheduler", "page": "reader"}
_REVIEW_SECONDS = 4  # well within an agent's time-out


class PodToken(Token, frozen=True):
    """It has no row, and ends with its pod."""


class PodTokens:
    def __init__(self, settings: ServiceSettings, states: StateCache) -> None:
        self._parts, self._cluster, self._states = pod_roles(settings.pod_accounts), settings.pod_cluster, states
        self._reviews = TokenReviews(as_service_account(timeout=_REVIEW_SECONDS))

    def close(self) -> None:
        self._reviews.close()

    async def identify(self, secret: str) -> PodToken:
        pod = await self._reviews.identify(secret)
        part = self._parts.get(f"{pod.namespace}/{pod.account}")
        node = job = None
        if part is None:
            job = await self._job_of(pod)
            name = f"pod:job@{job}"  # One name for all its pods, so that they share the job's limits.
        elif part != "agent":
            name = f"pod:{part}"
        elif node := pod.node:
            name = AGENT_PREFIX + node
        else:
            raise Problem(403, "The agent's token names no node. That takes Kubernetes 1.30 or later.")
        return PodToken(name, _ROLES[part] if part else "reporter", self._cluster, pod.issued, node, job, pod.expires)

    async def _job_of(self, pod: PodIdentity) -> str:
        """By the list that `apply` keeps, which the pod's author cannot write, and never across namespaces."""
        job = job_of_pod((await self._states.recent(self._cluster)).state, pod.uid)
        if job is None or not job.startswith(f"{pod.namespace}."):
            raise Problem(
                403,
                "This pod is in none of the jobs that `apply kubernetes` has registered, or not yet.",
                unlisted=True,
            )
        return job
