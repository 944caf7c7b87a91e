"""Using the log: explanations, figures, backtests, and what `verify` and `export` need."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Any, TypeVar
from uuid import UUID

import psycopg
from litestar import get, post
from litestar.params import PathParameter, QueryParameter
from msgspec import Struct

from faultledger.api import backtests
from faultledger.api.auth.access import READ, READ_JOB
from faultledger.api.auth.scope import require_own_past_job
from faultledger.api.contract.parameters import (
    CLUSTER,
    LARGEST,
    AnyRequest,
    Caller,
    ClusterName,
    Name,
    Position,
    ServiceArg,
    read_object,
)
from faultledger.api.contract.problems import Problem
from faultledger.api.service import Service
from faultledger.audit import diagnoses, explain
from faultledger.audit.past_incidents import explain_incident
from faultledger.audit.shadow_comparison import compare_with_people
from faultledger.audit.stored_cluster import StoredCluster
from faultledger.core import views
from faultledger.core.campaigns.singles import like_nodes
from faultledger.model.figures import NodeFigures
from faultledger.model.names import name_key
from faultledger.model.times import parse_duration, parse_time, quoted
from faultledger.offline.backtest.candidates import Variant
from faultledger.offline.backtest.results import BacktestStatus
from faultledger.store.admin.clusters import log_bounds
from faultledger.store.connection.database import Connection, connect
from faultledger.store.history import reports
from faultledger.store.history.events import HistoryIncomplete
from faultledger.store.history.figures import node_figures
from faultledger.store.history.incidents import newest_incidents
from faultledger.store.history.job_history import ended_jobs, jobs_named
from faultledger.store.history.results import (
    MAX_EVENTS,
    DecisionExplanation,
    EventPage,
    ExplainedIncident,
    Extent,
    Folded,
    NodeExplanation,
    PastIncidents,
    PastJobs,
    Recoveries,
    Rows,
    ShadowComparison,
    StoredSnapshot,
    Summary,
    TableName,
    Unreadable,
)

T = TypeVar("T")
TAGS = ["Audit"]
Count = Annotated[int, QueryParameter(ge=1, le=MAX_EVENTS)]
Before = Annotated[int, QueryParameter(ge=0, le=LARGEST, description="The `next` of the page before.")]
Moment = Annotated[str | None, QueryParameter(description="ISO 8601, Unix seconds or milliseconds. Default: now.")]


class QueryThreads:
    """A few threads of its own, so that a scan of the whole log holds up neither look-ups nor anything else."""

    def __init__(self, threads: int, query_timeout: float) -> None:
        self._threads = ThreadPoolExecutor(threads, "audit")
        self._query_timeout = query_timeout

    async def run(self, service: Service, function: Callable[..., T], *arguments: Any) -> T:
        in_use: list[Connection] = []

        def connected() -> T:
            with connect(service.settings.database_url, query_timeout=self._query_timeout) as connection:
                in_use.append(connection)
                return function(connection, *arguments)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, connected)
        except asyncio.CancelledError:  # the caller has left
            for connection in in_use:
                asyncio.get_running_loop().run_in_executor(None, _interrupt, connection)
            raise
        except explain.NotYet as error:
            raise Problem(400, str(error)) from None
        except explain.NotFound as error:
            raise Problem(404, str(error)) from None
        except (backtests.Busy, HistoryIncomplete) as error:
            raise Problem(409, str(error)) from None


def _interrupt(connection: Connection) -> None:
    with suppress(psycopg.Error):
        connection.cancel_safe(timeout=5)


_lookups = QueryThreads(threads=4, query_timeout=10)
scans = QueryThreads(threads=2, query_timeout=900)


class BacktestRequest(Struct, forbid_unknown_fields=True):
    candidates: list[Variant]


def _moment(at: str | None) -> datetime | None:
    try:
        return None if at is None else parse_time(at)
    except ValueError as error:
        raise Problem(400, f"at: {error}") from None


@get(CLUSTER + "/nodes/{node:str}/explain", opt=READ, tags=TAGS, summary="Explain a node")
async def explain_node(
    service: ServiceArg, cluster: ClusterName, node: Name, at: Moment = None, limit: Count = 50
) -> NodeExplanation:
    """What is behind each of its standings, and a timeline that also says why a report led to nothing."""
    moment = _moment(at)
    view = await service.node(cluster, node)
    return await _lookups.run(service, explain.explain_node, cluster, node, view, moment, limit)


@get(CLUSTER + "/nodes/{node:str}/figures", opt=READ, tags=TAGS, summary="Show what a node's tasks measured")
async def get_figures(service: ServiceArg, cluster: ClusterName, node: Name) -> NodeFigures:
    """Each figure's latest value, beside those of like nodes and the node's own earlier ones."""
    view, peers = await service.survey(
        cluster, lambda state: (views.node(state, node), like_nodes(state, state.resolve_node(node)))
    )
    if view is None:
        raise Problem(404, f"Nothing is known of a node {quoted(node)} in the cluster {cluster!r}.")
    keys = list(map(name_key, (view.node, *view.aliases)))
    return await _lookups.run(service, node_figures, cluster, view.node, keys, peers)


@get(CLUSTER + "/decisions/{seq:int}/explain", opt=READ, tags=TAGS, summary="Explain a decision")
async def explain_decision(service: ServiceArg, cluster: ClusterName, seq: Position) -> DecisionExplanation:
    return await _lookups.run(service, explain.explain_decision, cluster, seq)


@get(CLUSTER + "/jobs/{job:str}/recoveries", opt=READ_JOB, tags=TAGS, summary="List a job's recoveries")
async def list_recoveries(
    service: ServiceArg,
    caller: Caller,
    cluster: ClusterName,
    job: Name,
    position: Annotated[int | None, QueryParameter(ge=1, le=LARGEST, description="As in `job-history`.")] = None,
    at: Moment = None,
    limit: Count = 50,
) -> Recoveries:
    """Newest first, also for a job that has ended. Of the jobs that have had this id, it is the one at `position`, or
    the one that had it `at` a time, or else the latest."""
    try:
        moment = None if at is None else parse_time(at)
    except ValueError as error:
        raise Problem(400, f"at: {error}") from None
    found = await _lookups.run(service, explain.past_recoveries, cluster, job, position, moment, limit)
    if caller.is_bound and found.job:
        require_own_past_job(caller, found.job)
        found.earlier = None
    return found


@get(CLUSTER + "/jobs/{job:str}/diagnoses", opt=READ, tags=TAGS, summary="List a job's hangs and slow nodes")
async def list_diagnoses(
    service: ServiceArg,
    cluster: ClusterName,
    job: Name,
    at: Moment = None,
    limit: Annotated[int, QueryParameter(ge=1, le=100)] = 10,
) -> diagnoses.Diagnoses:
    """Newest first, of every job that has had this id: who waited for whom, the stacks, and the step times."""
    await service.read(log_bounds, cluster)
    return await _lookups.run(service, diagnoses.diagnoses_of, cluster, job, _moment(at), limit)


@get(CLUSTER + "/nodes/{node:str}/accusations", opt=READ, tags=TAGS, summary="List the times that jobs named a node")
async def list_accusations(
    service: ServiceArg, cluster: ClusterName, node: Name, at: Moment = None, limit: Count = 50
) -> diagnoses.Namings:
    """Newest first. Each `kind` is `named`, `accused`, `proved`, `unproved` or `cleared`."""
    await service.read(log_bounds, cluster)
    return await _lookups.run(service, diagnoses.namings_of, cluster, node, _moment(at), limit)


@get(CLUSTER + "/job-history", opt=READ, tags=TAGS, summary="Find jobs, ended ones too")
async def find_jobs(
    service: ServiceArg,
    cluster: ClusterName,
    node: Annotated[str | None, QueryParameter(description="Those that were ever placed on this node.")] = None,
    job: Annotated[str | None, QueryParameter(description="Those that had this id.")] = None,
    search: Annotated[str, QueryParameter(description="Ended ones with this in their id, name, user or account.")] = "",
    before: Before = LARGEST,
    limit: Count = 50,
) -> PastJobs:
    """Newest first. Give one of `node`, `job` and `search`; with none, it lists the ended jobs."""
    if sum(map(bool, (node, job, search))) > 1:
        raise Problem(400, "Give only one of node, job and search.")
    if "\0" in (node or job or search):
        raise Problem(400, "No name holds a NUL character.")
    await service.read(log_bounds, cluster)
    if node:
        return await _lookups.run(service, explain.jobs_of_node, cluster, node, before, limit)
    if job:
        return await _lookups.run(service, jobs_named, cluster, job.strip(), before, limit)
    return await _lookups.run(service, ended_jobs, cluster, search.strip(), before, limit)


@get(CLUSTER + "/incidents/history", opt=READ, tags=TAGS, summary="List incidents, closed ones too")
async def list_past_incidents(
    service: ServiceArg, cluster: ClusterName, before: Before = LARGEST, limit: Count = 50
) -> PastIncidents:
    """Newest first."""
    await service.read(log_bounds, cluster)
    return await _lookups.run(service, newest_incidents, cluster, before, limit)


@get(CLUSTER + "/incidents/{incident:int}", opt=READ, tags=TAGS, summary="Show an incident")
async def get_incident(service: ServiceArg, cluster: ClusterName, incident: Position) -> ExplainedIncident:
    if found := await _lookups.run(service, explain_incident, cluster, incident):
        found.standings = await service.survey(cluster, lambda state: views.by_standing(state, found.nodes))
        return found
    raise Problem(404, f"The cluster {cluster!r} has no incident {incident}.")


@get(CLUSTER + "/shadow-comparison", opt=READ, tags=TAGS, summary="Compare shadow decisions with people's drains")
async def get_shadow_comparison(
    service: ServiceArg,
    cluster: ClusterName,
    since: Annotated[str, QueryParameter(description="A time. Default: all that was ever in shadow mode.")] = "0",
    within: Annotated[str, QueryParameter(description="How far apart an outage and a drain may be.")] = "1h",
) -> ShadowComparison:
    try:
        start, slack = parse_time(since), timedelta(seconds=parse_duration(within))
    except ValueError as error:
        raise Problem(400, str(error)) from None
    return await scans.run(service, compare_with_people, cluster, start, slack)


@get(CLUSTER + "/report", opt=READ, tags=TAGS, summary="The main figures")
async def get_report(service: ServiceArg, cluster: ClusterName) -> Summary:
    return await scans.run(service, reports.summary, cluster)


@get(CLUSTER + "/report/{table:str}", opt=READ, tags=TAGS, summary="Reliability by node or code, or the outages")
async def get_report_table(
    service: ServiceArg,
    cluster: ClusterName,
    table: Annotated[TableName, PathParameter()],
    limit: Annotated[int | None, QueryParameter(ge=1, le=LARGEST, description="Default: every row.")] = None,
) -> Rows:
    return await scans.run(service, reports.table, cluster, table, limit)


@get(CLUSTER + "/extent", opt=READ, tags=TAGS, summary="Where the log starts and ends")
async def get_extent(service: ServiceArg, cluster: ClusterName) -> Extent:
    """For `faultledger export`. `checkpoint` stands for the archived entries; its rows are opaque."""
    return await _lookups.run(service, lambda connection: StoredCluster(connection, cluster).extent())


@get(CLUSTER + "/proof", opt=READ, tags=TAGS, summary="What the fold has stored")
async def get_proof(
    service: ServiceArg, cluster: ClusterName, after: Annotated[int, QueryParameter(ge=0, le=LARGEST)] = 0
) -> Folded:
    """For `faultledger verify`, which folds the log on its own side. The state rows are opaque.

    It scans the log, or with `after` the part after the snapshot at that position.
    """
    return await scans.run(service, lambda connection: StoredCluster(connection, cluster).folded(after))


@get(CLUSTER + "/proof/snapshots/{position:int}", opt=READ, tags=TAGS, summary="A snapshot of the state")
async def get_snapshot(service: ServiceArg, cluster: ClusterName, position: Position) -> StoredSnapshot:
    """For `faultledger verify`. `/extent` lists their positions, and the rows are opaque."""
    await service.read(log_bounds, cluster)
    try:
        found = await _lookups.run(service, lambda connection: StoredCluster(connection, cluster).snapshot(position))
    except Unreadable as error:
        return StoredSnapshot(problem=str(error))
    return StoredSnapshot(found)


@get(CLUSTER + "/proof/events", opt=READ, tags=TAGS, summary="The events that the fold has stored")
async def get_proof_events(
    service: ServiceArg, cluster: ClusterName, after: Annotated[int, QueryParameter(ge=0, le=LARGEST)] = 0
) -> EventPage:
    """For `faultledger verify`: a page of those whose `number` is above `after`. An empty page is the end."""
    await service.read(log_bounds, cluster)
    return EventPage(await _lookups.run(service, lambda connection: StoredCluster(connection, cluster).events(after)))


@post(
    CLUSTER + "/backtests",
    opt={**READ, "body": BacktestRequest},
    status_code=202,
    tags=TAGS,
    summary="Start a backtest",
)
async def start_backtest(request: AnyRequest, service: ServiceArg, cluster: ClusterName) -> BacktestStatus:
    """Poll it by its `id`. It pauses when nobody has asked for two minutes, and is forgotten after a day."""
    wanted = await read_object(request, BacktestRequest)
    return await _backtest(service, cluster, await _lookups.run(service, backtests.submit, cluster, wanted.candidates))


@get(CLUSTER + "/backtests/{id:uuid}", opt=READ, tags=TAGS, summary="Poll a backtest")
async def get_backtest(
    service: ServiceArg, cluster: ClusterName, id: Annotated[UUID, PathParameter()]
) -> BacktestStatus:
    return await _backtest(service, cluster, id)


async def _backtest(service: Service, cluster: str, id: UUID) -> BacktestStatus:
    status = await _lookups.run(service, backtests.poll, cluster, id, service.settings.redis_url)
    if status is None:
        raise Problem(404, f"The cluster {cluster!r} has no backtest {id}.")
    return status


ROUTES = [
    explain_node,
    get_figures,
    explain_decision,
    list_recoveries,
    list_diagnoses,
    list_accusations,
    find_jobs,
    list_past_incidents,
    get_incident,
    get_shadow_comparison,
    get_report,
    get_report_table,
    get_extent,
    get_proof,
    get_proof_events,
    get_snapshot,
    start_backtest,
    get_backtest,
]
