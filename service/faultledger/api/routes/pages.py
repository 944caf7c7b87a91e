"""Reading the log and the decisions, in order."""

from typing import Annotated, Any

from litestar import get
from litestar.params import QueryParameter
from msgspec import Struct, json

from faultledger.api.auth.access import READ, READ_JOB
from faultledger.api.auth.scope import is_own_name, of_own_jobs
from faultledger.api.contract.limits import MAX_PAGE
from faultledger.api.contract.parameters import CLUSTER, After, Caller, ClusterName, Limit, ServiceArg, Wait
from faultledger.api.contract.problems import Problem
from faultledger.api.routes.appends import as_stored
from faultledger.store.admin import clusters
from faultledger.store.admin.tokens import SignedToken
from faultledger.store.fold import decisions
from faultledger.store.history.job_history import all_named
from faultledger.store.ledger import log

TAGS = ["Follow"]
DEFAULT_PAGE = 1000


class EntryPage(Struct):
    items: list[dict[str, Any]]
    next: int


class DecisionPage(Struct):
    items: list[dict[str, Any]]
    next: int


class _DecisionHead(Struct):
    action: str
    job: str | None = None


_read_head = json.Decoder(_DecisionHead).decode


def _concerns(job: str, decision: bytes) -> bool:
    head = _read_head(decision)
    return head.action == "resync" or is_own_name(head.job, job)


def _past_the_end(after: int, end: int) -> Problem:
    advice = "If the database was restored, load the current state and go on from there."
    return Problem(409, f"The cursor {after} is past the end, which is {end}. {advice}", end=end)


@get(CLUSTER + "/entries", opt=READ, tags=TAGS, summary="Read the log")
async def list_entries(
    service: ServiceArg,
    caller: Caller,
    cluster: ClusterName,
    after: After = 0,
    limit: Limit = DEFAULT_PAGE,
    wait: Wait = None,
) -> EntryPage:
    """The entries after a position, as `faultledger export` writes them. `wait` holds an empty answer back."""
    bounds = await service.poll(caller, cluster, wait or 0, lambda found: found.position != after, clusters.log_bounds)
    if after > bounds.position:
        raise _past_the_end(after, bounds.position)
    if after < bounds.archived:
        detail = f"The log is archived up to position {bounds.archived}. Read on with ?after={bounds.archived}."
        raise Problem(410, detail, archived=bounds.archived)
    page = await service.read(log.entries_after, cluster, after, min(limit, MAX_PAGE))
    return EntryPage(as_stored(page.items), page.next)


@get(CLUSTER + "/decisions", opt=READ_JOB, tags=TAGS, summary="Read or await decisions")
async def list_decisions(
    service: ServiceArg,
    caller: Caller,
    cluster: ClusterName,
    after: After = 0,
    limit: Limit = DEFAULT_PAGE,
    wait: Wait = None,
    shadow: Annotated[bool | None, QueryParameter(description="Only shadow decisions, or only live ones.")] = None,
) -> DecisionPage:
    """The decisions after a `seq`. With `wait`, an empty answer is held back until there is one.

    A job's token gets that job's and `resync`, so one of its pages may be empty before the end.
    """
    limit = min(limit, MAX_PAGE)

    def visible(page: log.LogPage) -> list[bytes]:
        return [text for text in page.items if _concerns(caller.job, text)] if caller.job else page.items

    def is_enough(page: log.LogPage) -> bool:
        return len(page.items) == limit or bool(visible(page)) or page.next < after

    page = await service.poll(caller, cluster, wait or 0, is_enough, decisions.decisions_after, after, limit, shadow)
    if page.next < after:
        raise _past_the_end(after, page.next)
    items = visible(page)
    if items and isinstance(caller, SignedToken):
        items = of_own_jobs(caller, await service.read(all_named, cluster, caller.job), items)
    return DecisionPage(as_stored(items), page.next)


ROUTES = [list_entries, list_decisions]
