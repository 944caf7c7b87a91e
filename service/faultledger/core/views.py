"""The views to which every feature adds its own fields: a node, and the fleet. Nothing here changes the state."""

from collections.abc import Iterable, Iterator
from typing import Any

from faultledger.core.features import FEATURES
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.state import State
from faultledger.core.kernel.feature import NodeFields
from faultledger.model.times import to_datetime
from faultledger.model.view_types import FleetView, NodeSummary, NodeView, OrdersView, PolicyView

LISTINGS = {listing.name: listing for feature in FEATURES for listing in feature.listings}

_NODE_SUMMARY = [feature.node_summary for feature in FEATURES if feature.node_summary]
_NODE_DETAILS = [*_NODE_SUMMARY, *(feature.node_details for feature in FEATURES if feature.node_details)]


def _fields(state: State, key: str, parts: list[NodeFields]) -> dict[str, Any]:
    """A node of which only the inventory, the scheduler or a job knows has no row of its own."""
    if (row := state.nodes.get(key)) is None:
        known = state.inventory.get(key) or state.scheduler.get(key) or state.pods[key][min(state.pods[key])][0]
        row = Node(key=key, name=known.name)
    fields: dict[str, Any] = {"node": row.name}
    for part in parts:
        fields |= part(state, row)
    return fields


def each_node(state: State) -> Iterator[NodeSummary]:
    for key in sorted({*state.nodes, *state.inventory, *state.pods, *state.scheduler}):
        yield NodeSummary(**_fields(state, key, _NODE_SUMMARY))


def nodes(state: State) -> list[NodeSummary]:
    return list(each_node(state))


def _is_known(state: State, key: str) -> bool:
    return key in state.nodes or key in state.inventory or key in state.pods or key in state.scheduler


def node(state: State, name: str, now: int | None = None) -> NodeView | None:
    """`now` is the log time of a live cluster, whose state stands still while its log is quiet."""
    key = state.resolve_node(name)
    if not _is_known(state, key):
        return None
    view = NodeView(**_fields(state, key, _NODE_DETAILS), policy=state.policy_version)
    moment = to_datetime(max(now or 0, state.meta.clock))
    for each in view.counts:  # the fold drops what has left a window only at the next fault
        each.expires = [end for end in each.expires if end >= moment]
        each.count = len(each.expires)
    view.counts = [each for each in view.counts if each.count]
    return view


def by_standing(state: State, names: Iterable[str]) -> dict[str, list[str]]:
    """Besides the standings, `down` has those that only the scheduler has out, and `retired` the unknown ones."""
    found: dict[str, list[str]] = {}
    for name in names:
        standing = "retired"
        if _is_known(state, key := state.resolve_node(name)):
            fields = _fields(state, key, _NODE_SUMMARY)
            standing = "down" if fields["only_down"] else fields["node_action"]
        found.setdefault(standing, []).append(name)
    return found


def agent_tasks(state: State, name: str, interval: float) -> OrdersView:
    key = state.resolve_node(name)
    row = state.nodes.get(key) or Node(key=key, name=name)
    parts = [feature.agent_details(state, row) for feature in FEATURES if feature.agent_details]
    fields = {name: value for part in parts for name, value in part.items()}
    return OrdersView(node=state.node_name(key, name), interval=interval, **fields)


def fleet(state: State) -> FleetView:
    parts = [feature.fleet_summary(state) for feature in FEATURES if feature.fleet_summary]
    problems = (feature.problem(state) for feature in FEATURES if feature.problem)
    suspicions = sorted(filter(None, problems), key=lambda problem: problem.kind)
    return FleetView(
        **{name: value for part in parts for name, value in part.items()},
        shadow=state.policy.shadow,
        policy=state.policy_version,
        newer_defaults=state.policy.newer_defaults,
        problems=[each.detail for each in suspicions],
        suspicions=suspicions,
        folded_at=to_datetime(state.meta.clock),
    )


def policy(state: State) -> PolicyView:
    return PolicyView(version=state.policy_version, policy=state.policy.user, effective=state.policy.effective)
