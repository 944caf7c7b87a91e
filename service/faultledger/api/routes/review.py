"""A period's review, and a node's evidence for an RMA."""

from datetime import UTC, datetime
from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from faultledger.api.auth.access import READ
from faultledger.api.contract.parameters import CLUSTER, LARGEST, ClusterName, Name, ServiceArg
from faultledger.api.contract.problems import Problem
from faultledger.api.routes.audit import TAGS, scans
from faultledger.audit.evidence import kept_out_by, node_evidence
from faultledger.audit.review import BadPeriod, review
from faultledger.model.times import parse_time_or_ago
from faultledger.store.history.review_types import MAX_GPUS_PER_NODE, Evidence, Review

Bound = Annotated[str | None, QueryParameter(description="A time, or a duration before now such as `7d`.")]
GpusPerNode = Annotated[
    int | None, QueryParameter(ge=1, le=MAX_GPUS_PER_NODE, description="For nodes that the inventory does not know.")
]
Lines = Annotated[int | None, QueryParameter(ge=1, le=LARGEST, description="In each grouping. Default: all.")]


def _time(name: str, text: str | None) -> datetime | None:
    try:
        return None if text is None else parse_time_or_ago(text, datetime.now(UTC))
    except ValueError as error:
        raise Problem(400, f"{name}: {error}") from None


@get(CLUSTER + "/review", opt=READ, tags=TAGS, summary="The GPU-hours lost in a period")
async def get_review(
    service: ServiceArg,
    cluster: ClusterName,
    since: Bound = None,
    until: Bound = None,
    gpus_per_node: GpusPerNode = None,
    limit: Lines = None,
) -> Review:
    """By cause, node, job and owner, with the time from fault to return. By default, of the whole history."""
    period = _time("since", since), _time("until", until)
    try:
        return await scans.run(service, review, cluster, *period, gpus_per_node, limit)
    except BadPeriod as error:
        raise Problem(400, str(error)) from None


@get(CLUSTER + "/nodes/{node:str}/evidence", opt=READ, tags=TAGS, summary="A node's evidence for an RMA")
async def get_evidence(service: ServiceArg, cluster: ClusterName, node: Name, since: Bound = None) -> Evidence:
    """Its serials, drivers, faults, repairs and checks, also after it was retired."""
    start = _time("since", since)
    present = await service.view(cluster, lambda state: kept_out_by(state, node))
    return await scans.run(service, node_evidence, cluster, node, start, lambda: present)


ROUTES = [get_review, get_evidence]
