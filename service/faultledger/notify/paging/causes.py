"""One cause is one page: which condition is only a consequence of another."""

from faultledger.model.names import NODE_SILENT
from faultledger.notify.paging.state import FLEET_SILENT, Condition, Facts

_SOON_AFTER = 900
_SILENT_NODES = ("silence", FLEET_SILENT)


def find(conditions: dict[str, Condition]) -> dict[str, str]:
    """For each unpaged condition that an open one accounts for, the key of that one."""
    roots = {
        key: condition
        for key, condition in conditions.items()
        if condition.facts.kind in ("incident", "problem") and condition.ended_at is None
    }
    found = {}
    for key, condition in conditions.items():
        if condition.alert is None:
            explaining = [
                other for other, root in roots.items() if root is not condition and _explains(root, condition)
            ]
            if explaining:
                found[key] = min(explaining, key=lambda other: roots[other].alert is None)
    return found


def _is_about_silent_nodes(facts: Facts) -> bool:
    return facts.problem in _SILENT_NODES or (facts.kind == "incident" and facts.codes == [NODE_SILENT])


def _explains(root: Condition, condition: Condition) -> bool:
    cause, facts = root.facts, condition.facts
    codes = [NODE_SILENT] if cause.problem in _SILENT_NODES else cause.codes
    is_soon_after = condition.since - root.since < _SOON_AFTER
    if facts.problem == FLEET_SILENT:
        return False  # news, even after a page of one rack
    if facts.kind in ("escalate", "overdue"):
        return bool(facts.explained_by) and facts.explained_by == cause.problem
    if facts.kind == "guard":
        if cause.kind == "incident" and facts.nodes and set(facts.nodes) <= set(cause.nodes):
            return True
        return (bool(codes) or cause.problem == "checks") and set(facts.codes) <= set(codes)
    if facts.kind == "job":
        is_there = cause.kind == "problem" or not set(facts.nodes).isdisjoint(cause.nodes)
        return is_there and bool(facts.codes) and set(facts.codes) <= set(codes)
    if _is_about_silent_nodes(facts) and _is_about_silent_nodes(cause):
        if cause.problem == FLEET_SILENT:
            return True
        # Of an incident and the `silence` problem, the one that is paged first stands for both.
        return is_soon_after and facts.kind != cause.kind and (root.alert is not None or cause.kind == "incident")
    # Nodes that fail their checks after a power cut have a cause of their own.
    return (
        facts.problem == "checks" and cause.subject == "cluster" and not _is_about_silent_nodes(cause) and is_soon_after
    )
