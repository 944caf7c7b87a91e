"""Every error as `application/problem+json` (RFC 9457)."""

from http import HTTPStatus
from typing import Any

import msgspec
import psycopg
import structlog
from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException

from faultledger.api.contract.limits import LogThrottle
from faultledger.api.counters import count_refusal
from faultledger.core.engine import NewerEngine
from faultledger.errors import UserError
from faultledger.formats.budget import OverBudget
from faultledger.formats.fields.hostlist import TooMany
from faultledger.formats.options import TooLarge
from faultledger.model.view_types import ClusterProblem
from faultledger.store.admin.clusters import ImportedCluster, UnknownCluster
from faultledger.store.admin.enrolment import NodeIsAlive
from faultledger.store.admin.tokens import SECRET, TokenExists
from faultledger.store.connection.database import describe
from faultledger.store.connection.health import outage_cause

MEDIA_TYPE = "application/problem+json"
RETRY_SECONDS = 1
MIGRATE = "Run `faultledger migrate`."

log = structlog.get_logger(__name__)
_outage_lines = LogThrottle()


class Problem(Exception):
    """An answer that is not a success. `members` are added to its body."""

    def __init__(self, status: int, detail: str, *, retry_after: int = RETRY_SECONDS, **members: Any) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.members = members
        self.headers: dict[str, str] = {}
        if status in (429, 503):
            self.headers["retry-after"] = str(retry_after)
        elif status == 401:
            self.headers["www-authenticate"] = "Bearer"

    def body(self) -> bytes:
        detail = self.detail.encode(errors="backslashreplace").decode()  # It may quote a lone surrogate.
        detail = SECRET.sub("***", detail)
        title = HTTPStatus(self.status).phrase
        return msgspec.json.encode(
            {"type": "about:blank", "title": title, "status": self.status, "detail": detail, **self.members}
        )


def unavailable(problem: ClusterProblem, advice: str = "") -> Problem:
    """A 503 that names its cause as `/status` would."""
    return Problem(503, f"{problem.detail}. {advice}".rstrip(), problems=[problem])


def as_problem(error: Exception, path: str) -> Problem:
    path = SECRET.sub("***", path)
    problem = _translate(error, path)
    if problem.status in (408, 429) and path.endswith("/ingest/alertmanager"):
        problem.status = 503  # Alertmanager sends again only after a 5xx.
    count_refusal(problem.status)
    log.debug("request refused", path=path, status=problem.status)
    return problem


def headers_for(problem: Problem, method: str) -> dict[str, str]:
    """The server drops a connection whose body is left unread. Untold, a client sends its next request there."""
    return problem.headers if method in ("GET", "HEAD") else {**problem.headers, "connection": "close"}


def _translate(error: Exception, path: str) -> Problem:
    """What the client is told. The text of an unforeseen error may hold anything, so only the log gets it."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, OverBudget):
        return Problem(413, f"{error} Nothing was stored; send it in smaller parts.", split=True)
    if isinstance(error, TooMany):
        return Problem(422, str(error), too_many=True)
    if isinstance(error, UserError):
        return Problem(_USER_ERRORS.get(type(error), 422), str(error))
    if isinstance(error, NewerEngine):
        return Problem(503, "This cluster is folded by a newer version. Upgrade the API to read its state.")
    if isinstance(error, HTTPException) and error.status_code < 500:
        return _from_litestar(error)
    if isinstance(error, psycopg.errors.UndefinedTable | psycopg.errors.InvalidSchemaName):
        return unavailable(ClusterProblem("schema", "The database has not been set up"), MIGRATE)
    if isinstance(error, DATABASE_AWAY):
        if _outage_lines.allows("postgres"):
            log.warning("Postgres is not available", path=path, cause=describe(error))
        return unavailable(ClusterProblem("postgres", outage_cause(error)), "Try again shortly.")
    log.error("request failed", path=path, exc_info=error)
    return Problem(500, "The service failed on this request. Its log has the cause.")


_USER_ERRORS: dict[type, int] = {
    UnknownCluster: 404,
    ImportedCluster: 409,
    TokenExists: 409,
    NodeIsAlive: 409,
    TooLarge: 413,
}
DATABASE_AWAY = (psycopg.OperationalError, psycopg.InterfaceError, TimeoutError)


def _from_litestar(error: HTTPException) -> Problem:
    detail = error.detail
    if isinstance(error, ValidationException):
        # Litestar's own text repeats the URL, where a client may have put a secret.
        faults = error.extra if isinstance(error.extra, list) else []
        named = "; ".join(f"{fault.get('key', 'body')}: {fault.get('message')}" for fault in faults)
        detail = named or detail.partition(" for path")[0].partition(" for url")[0]
    elif error.status_code == 404:
        detail = "There is no such route. /docs lists them."
    problem = Problem(error.status_code, detail)
    problem.headers.update(error.headers or {})
    return problem


def answer_with_problem(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
    problem = as_problem(error, request.scope["path"])
    headers = headers_for(problem, request.method)
    return Response(problem.body(), status_code=problem.status, headers=headers, media_type=MEDIA_TYPE)
