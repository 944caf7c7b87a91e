"""What a feature gives the engine. Each is a folder whose `feature.py` has one of these; `features.py` orders them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.rows import Row
from faultledger.core.fleet.state import RowIndex, State
from faultledger.core.kernel.context import Context, Handler
from faultledger.core.kernel.filter import Filter
from faultledger.core.kernel.sections import Section
from faultledger.model.view_types import ClusterProblem

Stage = Callable[[Context], None]
NodeFields = Callable[[State, Node], dict[str, Any]]


class ListView(NamedTuple):
    """Served as `GET /clusters/CLUSTER/NAME`. The return annotation of `items` gives its schema."""

    name: str
    summary: str
    items: Callable[[State], list[Any]]


@dataclass(frozen=True, kw_only=True)
class Feature:
    sections: Sequence[Section[Any]] = ()  # besides those of its filters
    filters: Sequence[type[Filter]] = ()
    rows: Sequence[type[Row]] = ()
    indexes: Sequence[type[RowIndex]] = ()
    # By the type of an entry or a signal. They change what is true, and leave the deciding to the stages.
    handlers: Mapping[type, Handler] = field(default_factory=dict)

    # The stages that follow each entry and timer. Each phase runs for all features before the next begins, and leaves
    # work only to later stages. This is also the order of one step's decisions.
    prepare: Sequence[Stage] = ()  # may still change what the touched nodes call for
    decide: Sequence[Stage] = ()  # the standings go first, and leave the nodes in `ctx.settled`
    clean_up: Sequence[Stage] = ()
    # By kind of row: writes its audit record, once for all the changes that `ctx.record_later` was told of.
    recorders: Mapping[type[Row], Handler] = field(default_factory=dict)

    listings: Sequence[ListView] = ()
    node_summary: NodeFields | None = None  # its fields of `NodeSummary`
    node_details: NodeFields | None = None  # of `NodeView`
    agent_details: NodeFields | None = None  # of `OrdersView`, which a node's agent acts on
    fleet_summary: Callable[[State], dict[str, Any]] | None = None  # of `FleetView`
    problem: Callable[[State], ClusterProblem | None] | None = None  # what it has stopped doing, until a person looks


def in_turn(*handlers: Handler) -> Handler:
    """For a feature that has several handlers of one signal."""

    def handle(ctx: Context, signal: object) -> None:
        for handler in handlers:
            handler(ctx, signal)

    return handle
