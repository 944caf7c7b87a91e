"""One cause is one page: which concern is only a consequence of another."""

from faultledger.model.names import NODE_SILENT
from faultledger.notify.paging.memory import FLEET_SILENT, Concern, Facts

_SOON_AFTER = 900
_SILENCE = ("silence", FLEET_SILENT)


def find(concerns: dict[str, Concern]) -> dict[str, str]:
    """For each untold concern that an open one accounts for, the key of that one."""
    roots = {
        key: concern
        for key, concern in concerns.items()
        if concern.facts.kind in ("incident", "problem") and concern.ended_at is None
    }
    found = {}
    for key, concern in concerns.items():
        if concern.alert is None:
            explaining = [other for other, root in roots.items() if root is not concern and _explains(root, concern)]
            if explaining:
                found[key] = min(explaining, key=lambda other: roots[other].alert is None)
    return found


def _is_silence(facts: Facts) -> bool:
    return facts.problem in _SILENCE or (facts.kind == "incident" and facts.codes == [NODE_SILENT])


def _explains(root: Concern, concern: Concern) -> bool:
    cause, facts = root.facts, concern.facts
    codes = [NODE_SILENT] if cause.problem in _SILENCE else cause.codes
    is_soon_after = concern.since - root.since < _SOON_AFTER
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
    if _is_silence(facts) and _is_silence(cause):
        if cause.problem == FLEET_SILENT:
            return True
        # Of an incident and the doubt of the observer, the one that is told first speaks for both.
        return is_soon_after and facts.kind != cause.kind and (root.alert is not None or cause.kind == "incident")
    # Nodes that fail their checks after a power cut have a cause of their own.
    return facts.problem == "checks" and cause.subject == "cluster" and not _is_silence(cause) and is_soon_after
