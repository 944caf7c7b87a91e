"""The figures that a node's tasks and checks measured, beside those of like nodes and its own earlier ones."""

from collections.abc import Sequence
from statistics import median

from sqlalchemy import Text, any_, bindparam, cast, func, literal, select, true
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from faultledger.model.figures import Figure, FigureValue, NodeFigures
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Query
from faultledger_migrations.current.tables import repairs

_MOST_RUNS = 500
_MOST_SHOWN = 20  # values of one figure

_run = repairs.c
_keys = cast(bindparam("keys"), ARRAY(Text))
_runs = (
    select(_run.seq, _run.ended_at, _run.codes, _run.figures)
    .where(_run.cluster == CLUSTER, _run.figures != cast(literal("{}"), JSONB))
    .order_by(_run.seq.desc())
)
_OWN = Query(_runs.where(_run.node_key == any_(_keys)).limit(_MOST_RUNS))
_peer = func.unnest(_keys).table_valued("key").render_derived("peer")
_latest = (
    _runs.where(_run.node_key == _peer.c.key, _run.codes == cast(bindparam("codes"), ARRAY(Text))).limit(1).lateral()
)
_OF_PEERS = Query(select(_latest.c.figures).select_from(_peer.join(_latest, true())))


def node_figures(
    connection: Connection, cluster: str, node: str, keys: Sequence[str], peers: Sequence[str]
) -> NodeFigures:
    """`keys` are the node's own, with its aliases'. Each peer counts with its latest run of the same task."""
    own: dict[tuple[str, ...], dict[str, list[FigureValue]]] = {}
    for seq, at, codes, figures in _OWN.run(connection, cluster=cluster, keys=list(keys)).fetchall():
        for name, value in figures.items():
            own.setdefault(tuple(codes), {}).setdefault(name, []).append(FigureValue(seq, at, value))
    items = []
    for codes, by_name in sorted(own.items()):
        runs = _OF_PEERS.run(connection, cluster=cluster, keys=list(peers), codes=list(codes)).fetchall()
        for name, (latest, *earlier) in sorted(by_name.items()):
            others = [figures[name] for (figures,) in runs if name in figures]
            figure = Figure(
                task=codes[0].partition("-")[2] if codes else None,
                name=name,
                latest=latest,
                peers=len(others),
                peer_median=median(others) if others else None,
                earlier=earlier[:_MOST_SHOWN],
                earlier_median=median(each.value for each in earlier[:_MOST_SHOWN]) if earlier else None,
            )
            items.append(figure)
    return NodeFigures(node, items)
