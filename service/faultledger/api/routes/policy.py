"""Reading and changing a cluster's policy."""

from typing import Annotated, cast

import structlog
from litestar import get, post, put
from litestar.params import QueryParameter

from faultledger.api.auth.access import ADMIN, READ
from faultledger.api.contract.parameters import CLUSTER, AnyRequest, Caller, ClusterName, ServiceArg, Wait, raw_headers
from faultledger.api.contract.problems import Problem
from faultledger.api.contract.request_schemas import POLICY
from faultledger.api.ingest import shadow_mode
from faultledger.api.ingest.batch import Batch
from faultledger.api.ingest.body import unpack
from faultledger.api.ingest.intake import Receipt
from faultledger.api.routes.appends import with_decisions
from faultledger.api.service import Service
from faultledger.core import views
from faultledger.core.dry_run import DryRun
from faultledger.formats.parsing import EntryError, parse_entry
from faultledger.formats.policy_file import MAX_BYTES, PolicyFileError, read_policy
from faultledger.model.answers import PolicyTrial
from faultledger.model.decisions import as_json
from faultledger.model.entries import PolicyChange
from faultledger.model.policy_changes import dropped_keys
from faultledger.model.view_types import PolicyView
from faultledger.store.ledger.policies import last_policy_async

TAGS = ["Policy"]

log = structlog.get_logger(__name__)


@get(CLUSTER + "/policy", opt=READ, tags=TAGS, summary="Show the policy in force")
async def get_policy(service: ServiceArg, cluster: ClusterName) -> PolicyView:
    return await service.view(cluster, views.policy)


@put(CLUSTER + "/policy", opt={**ADMIN, "body": POLICY}, status_code=202, tags=TAGS, summary="Replace the policy")
async def put_policy(
    request: AnyRequest,
    service: ServiceArg,
    caller: Caller,
    cluster: ClusterName,
    wait: Wait = None,
    reason: Annotated[str | None, QueryParameter(description="Logged with the policy.")] = None,
) -> Receipt:
    """Appends a `policy` entry. In shadow mode it must have the key `shadow`. If it is refused, the old one stays."""
    batch = Batch(cluster, caller)
    batch.add(await _read_entry(request, service, cluster, reason))
    receipt = await service.intake.commit(cluster, caller, batch)
    log.info("policy replaced", cluster=cluster, position=receipt.position, actor=caller.name)
    return await with_decisions(service, caller, cluster, receipt, wait)


# A route of its own, since a version that did not know a parameter would ignore it, and apply the policy.
@post(CLUSTER + "/policy/dry-run", opt={**READ, "body": POLICY}, status_code=200, tags=TAGS, summary="Try a policy")
async def try_policy(request: AnyRequest, service: ServiceArg, caller: Caller, cluster: ClusterName) -> PolicyTrial:
    """The decisions that would follow at once if it were applied now. Nothing is logged."""
    entry = await _read_entry(request, service, cluster, None)
    earlier = (await service.read(last_policy_async, cluster)).user
    if shadow_mode.leaves_unasked(earlier, entry.policy):
        raise Problem(422, f"{shadow_mode.FIELD}: {shadow_mode.REASON}", field=shadow_mode.FIELD)

    def trial(run: DryRun) -> PolicyTrial:
        decisions = [as_json(each) for each in run.apply([entry]).decisions]
        return PolicyTrial(decisions, dropped_keys(earlier, entry.policy), run.behind)

    return await service.dry_runs.answer(cluster, caller.name, trial)


async def _read_entry(request: AnyRequest, service: Service, cluster: str, reason: str | None) -> PolicyChange:
    def parse(body: bytes) -> PolicyChange:
        text = unpack(body, MAX_BYTES)
        if not text.strip():  # More likely a mistyped file name than a wish for the defaults.
            raise Problem(400, "The body is empty. To go back to the default policy, send {}.")
        try:
            return cast(PolicyChange, parse_entry({"type": "policy", "policy": read_policy(text), "reason": reason}))
        except PolicyFileError as error:
            raise Problem(422, str(error), field=error.field, line=error.line) from None
        except EntryError as error:
            raise Problem(422, str(error), field=error.field) from None

    return await service.intake.read_aside(cluster, request.receive, raw_headers(request), parse)


ROUTES = [get_policy, put_policy, try_policy]
