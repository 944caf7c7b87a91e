"""Who may use which route, and send which entries."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from faultledger.api.problems import Problem
from faultledger.model import entries
from faultledger.store.tokens import ROLES, Token

Access = Mapping[str, Any]


def _for(*roles: str) -> Access:
    return MappingProxyType({"roles": roles})


# Each route has one of these as its `opt`.
PUBLIC = _for()
ANY_TOKEN = _for(*ROLES)
APPEND = _for("reporter", "scheduler", "operator", "admin")
READ = _for("reader", "scheduler", "operator", "admin")
SCHEDULE = _for("scheduler", "operator", "admin")
OPERATE = _for("operator", "admin")
ADMIN = _for("admin")

_REPORTS = frozenset({entries.Report, entries.Snapshot, entries.RepairResult, entries.Claim, entries.CheckResult})
_SCHEDULING = _REPORTS | {
    entries.Inventory,
    entries.SchedulerState,
    entries.Applied,
    entries.JobPlaced,
    entries.JobEnded,
    entries.AgentAnswer,
}
_ORDERS = frozenset(kind for kind in entries.ENTRY_TYPES.values() if issubclass(kind, entries.Order))

MAY_SEND: dict[str, frozenset[type]] = {
    "reader": frozenset(),
    "reporter": _REPORTS,
    "scheduler": _SCHEDULING,
    "operator": _SCHEDULING | _ORDERS,
    "admin": _SCHEDULING | _ORDERS | {entries.PolicyChange},
}


def require_role(token: Token, roles: tuple[str, ...]) -> None:
    if token.role not in roles:
        raise Problem(403, f"The token {token.name!r} has the role {token.role}. This needs: {', '.join(roles)}.")


def reaches(token: Token, cluster: str | None) -> bool:
    """A `cluster` of None stands for all of them."""
    return token.cluster is None or token.cluster == cluster


def require_cluster(token: Token, cluster: str | None) -> None:
    if not reaches(token, cluster):
        raise Problem(403, f"The token {token.name!r} is limited to the cluster {token.cluster!r}.")
