"""Reading the log and the decisions, in order."""

from typing import Annotated, Any

from litestar import get
from litestar.params import QueryParameter
from msgspec import Struct

from faultledger.api.access import READ
from faultledger.api.limits import MAX_PAGE
from faultledger.api.parameters import CLUSTER, After, ClusterName, Limit, ServiceArg, Wait
from faultledger.api.problems import Problem
from faultledger.api.routes.appends import as_stored
from faultledger.store import clusters, decisions, log

TAGS = ["Follow"]
DEFAULT_PAGE = 1000


class EntryPage(Struct):
    items: list[dict[str, Any]]
    next: int


class DecisionPage(Struct):
    items: list[dict[str, Any]]
    next: int


def _past_the_end(after: int, end: int) -> Problem:
    advice = "If the database was restored, load the current state and go on from there."
    return Problem(409, f"The cursor {after} is past the end, which is {end}. {advice}", end=end)


@get(CLUSTER + "/entries", opt=READ, tags=TAGS, summary="Read the log")
async def list_entries(
    service: ServiceArg, cluster: ClusterName, after: After = 0, limit: Limit = DEFAULT_PAGE, wait: Wait = None
) -> EntryPage:
    """The entries after a position, as `faultledger export` writes them. `wait` holds an empty answer back."""
    bounds = await service.poll(cluster, wait or 0, lambda found: found.position != after, clusters.log_bounds)
    if after > bounds.position:
        raise _past_the_end(after, bounds.position)
    if after < bounds.archived:
        detail = f"The log is archived up to position {bounds.archived}. Read on with ?after={bounds.archived}."
        raise Problem(410, detail, archived=bounds.archived)
    page = await service.read(log.entries_after, cluster, after, min(limit, MAX_PAGE))
    return EntryPage(as_stored(page.items), page.next)


@get(CLUSTER + "/decisions", opt=READ, tags=TAGS, summary="Read or await decisions")
async def list_decisions(
    service: ServiceArg,
    cluster: ClusterName,
    after: After = 0,
    limit: Limit = DEFAULT_PAGE,
    wait: Wait = None,
    shadow: Annotated[bool | None, QueryParameter(description="Only shadow decisions, or only live ones.")] = None,
) -> DecisionPage:
    """The decisions after a `seq`. With `wait`, an empty answer is held back until there is one."""

    def is_enough(page: log.Page) -> bool:
        return bool(page.items) or page.next < after

    page = await service.poll(
        cluster, wait or 0, is_enough, decisions.decisions_after, after, min(limit, MAX_PAGE), shadow
    )
    if page.next < after:
        raise _past_the_end(after, page.next)
    return DecisionPage(as_stored(page.items), page.next)


ROUTES = [list_entries, list_decisions]
