"""Probes for supervisors and load balancers."""

from functools import cache
from typing import Literal

from litestar import get
from msgspec import Struct

from faultledger.api.auth.access import PUBLIC
from faultledger.api.contract.parameters import ServiceArg
from faultledger.api.contract.problems import Problem
from faultledger.store.admin.migrate import head_revision, schema_revision
from faultledger.store.connection.health import write_problem

TAGS = ["Monitoring"]


class ProbeAnswer(Struct):
    status: Literal["ok"]


@cache
def _needed_revision() -> str:
    return head_revision() or ""


@get("/healthz", opt=PUBLIC, tags=TAGS, summary="Is the process alive?")
async def healthz() -> ProbeAnswer:
    return ProbeAnswer("ok")


@get("/readyz", opt=PUBLIC, tags=TAGS, summary="Can it take appends?")
async def readyz(service: ServiceArg) -> ProbeAnswer:
    """Needs a migrated Postgres that takes writes. Appends need neither Redis nor a worker."""
    # Revisions count up. A newer schema is fine: during an upgrade, the old processes serve on.
    if (await service.read(schema_revision) or "") < _needed_revision():
        raise Problem(503, "The database's schema is older than this release. Run `faultledger migrate`.")
    if problem := await service.read(write_problem):
        raise Problem(503, f"{problem}.")
    return ProbeAnswer("ok")


ROUTES = [healthz, readyz]
