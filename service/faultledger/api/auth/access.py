"""Who may use which route, and send which entries."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from faultledger.api.contract.problems import Problem
from faultledger.model import entries
from faultledger.model.answers import Token
from faultledger.store.admin.tokens import ROLES

Access = Mapping[str, Any]


def _for(*roles: str, **more: Any) -> Access:
    return MappingProxyType({"roles": roles, **more})


# Each route has one of these as its `opt`.
PUBLIC = _for()
ANY_TOKEN = _for(*ROLES)
APPEND = _for("reporter", "scheduler", "operator", "admin")
READ = _for("reader", "scheduler", "operator", "admin")
SCHEDULE = _for("scheduler", "operator", "admin")
OPERATE = _for("operator", "admin")
ADMIN = _for("admin")
ENROL = _for("enroller")
INSTALL = _for("enroller", "admin")
READ_ORDERS = _for("reporter", *READ["roles"])
# A token with a node, or a job, may use these too. Where the path names one, it must be the token's own.
READ_NODE = _for(*READ["roles"], bound="node")
READ_JOB = _for(*READ["roles"], bound="job")
# A flood of entries under a shared token must not make its nodes silent.
HEARTBEAT = _for(*APPEND["roles"], unmetered=True)


def _types(*bases: type) -> frozenset[type]:
    return frozenset(kind for kind in entries.ENTRY_TYPES.values() if issubclass(kind, bases))


_REPORTS = _types(entries.Report, entries.Snapshot, entries.ExecutorEntry)
_SCHEDULING = _REPORTS | {
    entries.Inventory,
    entries.SchedulerState,
    entries.Applied,
    entries.JobPlaced,
    entries.JobEnded,
    entries.AgentAnswer,
}
_ORDERS = _types(entries.Order)

MAY_SEND: dict[str, frozenset[type]] = {
    "enroller": frozenset(),
    "reader": frozenset(),
    "reporter": _REPORTS,
    "scheduler": _SCHEDULING,
    "operator": _SCHEDULING | _ORDERS | {entries.Component},
    "admin": _SCHEDULING | _ORDERS | {entries.Component, entries.PolicyChange},
}
FOR_NODE = _REPORTS | {entries.Inventory}
FOR_JOB = frozenset({entries.JobPlaced, entries.JobEnded, entries.AgentAnswer})


def may_send(token: Token) -> frozenset[type]:
    """A job's token sends no report: it chooses the job's nodes, and so could take any node out."""
    if not token.is_bound:
        return MAY_SEND[token.role]
    return frozenset([*(FOR_NODE if token.node else ()), *(FOR_JOB if token.job else ())])


def gives_orders(token: Token) -> bool:
    return entries.Hold in may_send(token)


def binding(token: Token) -> str:
    bounds = (f"the {kind} {name!r}" for kind, name in (("node", token.node), ("job", token.job)) if name)
    return f"token {token.name!r} is bound to {' and '.join(bounds)}"


def require_access(token: Token, access: Access) -> None:
    roles = access["roles"]
    if token.role not in roles and not ("bound" in access and getattr(token, access["bound"])):
        if token.is_bound:
            raise Problem(403, f"The {binding(token)}. This needs: {', '.join(roles)}.")
        raise Problem(403, f"The token {token.name!r} has the role {token.role}. This needs: {', '.join(roles)}.")


def reaches(token: Token, cluster: str | None) -> bool:
    """A `cluster` of None stands for all of them."""
    return token.cluster is None or token.cluster == cluster


def require_cluster(token: Token, cluster: str | None) -> None:
    if not reaches(token, cluster):
        raise Problem(403, f"The token {token.name!r} is limited to the cluster {token.cluster!r}.")
