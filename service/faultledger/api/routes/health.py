"""Probes for supervisors and load balancers."""

from functools import cache
from typing import Literal

from litestar import get
from msgspec import Struct

from faultledger.api.auth.access import PUBLIC
from faultledger.api.contract.parameters import ServiceArg
from faultledger.api.contract.problems import MIGRATE, unavailable
from faultledger.model.view_types import ClusterProblem
from faultledger.store.admin.migrate import head_revision, schema_revision
from faultledger.store.connection.health import write_problem

TAGS = ["Monitoring"]


class Health(Struct):
    status: Literal["ok"]


@cache
def _needed_revision() -> str:
    return head_revision() or ""


@get("/healthz", opt=PUBLIC, tags=TAGS, summary="Is the process alive?")
async def healthz() -> Health:
    return Health("ok")


@get("/readyz", opt=PUBLIC, tags=TAGS, summary="Can it take appends?")
async def readyz(service: ServiceArg) -> Health:
    """Needs a migrated Postgres that takes writes. Appends need neither Redis nor a worker."""
    # Revisions count up. A newer schema is fine: during an upgrade, the old processes serve on.
    if (await service.read(schema_revision) or "") < _needed_revision():
        raise unavailable(ClusterProblem("schema", "The database's schema is older than this version"), MIGRATE)
    if problem := await service.read(write_problem):
        raise unavailable(problem)
    return Health("ok")


ROUTES = [healthz, readyz]
