"""Logs `node-silent` for a node whose heartbeats have stopped, and its end once they come again."""

from contextlib import suppress
from itertools import groupby

from faultledger.api.ingest.append import Appender
from faultledger.api.reads.state_cache import StateCache
from faultledger.core.engine import Engine, NewerEngine
from faultledger.core.fleet.node_rows import REPAIRS, Node
from faultledger.core.fleet.state import State
from faultledger.core.maintenance.rows import Absence
from faultledger.model.entries import Report
from faultledger.model.names import NODE_SILENT, WHOLE_NODE
from faultledger.model.times import span, spell_span
from faultledger.store.connection.database import Pool, borrow
from faultledger.store.heartbeat import heartbeats
from faultledger.store.heartbeat.heartbeats import LateNode, Periods, UnloggedReport
from faultledger.store.ledger.log import prepare

SOURCE = "faultledger/heartbeats"
_LEVEL = "PreSeparateNPU"  # for a cluster whose catalogue is older than the code


class SilentNodeFinder:
    def __init__(self, pool: Pool, states: StateCache, appender: Appender, periods: Periods) -> None:
        self._pool = pool
        self._states = states
        self._appender = appender
        self._periods = periods
        self.clusters: set[str] = set()  # those known to have agents

    async def run(self) -> None:
        late: dict[str, list[LateNode]] = {cluster: [] for cluster in self.clusters}
        async with borrow(self._pool) as connection:
            for node in await heartbeats.late_nodes(connection, self._periods):
                late.setdefault(node.cluster, []).append(node)
        self.clusters.update(late)
        try:
            for cluster, nodes in late.items():
                with suppress(NewerEngine):  # left to the API of that version
                    await self._judge(cluster, nodes)
        finally:
            await self._log_verdicts()

    async def _judge(self, cluster: str, late: list[LateNode]) -> None:
        async with borrow(self._pool) as connection:
            retirements = await heartbeats.retirements(connection, cluster) if late else []
        engine = await (self._states.get if late else self._states.recent)(cluster)
        state = engine.state
        retired_at = {state.resolve_node(name): at for name, at in retirements}
        # These are excused in every round, so that each has the whole limit once its reboot is answered.
        rebooting = {key for key, row in state.nodes.items() if row.tasks and _is_rebooting(row)}
        aliases, gone, silent, postponed = {}, [], [], list(rebooting)
        for node in late:
            key = node.node_key
            if key in state.node_aliases:
                aliases[key] = state.node_aliases[key]
            elif self._is_retired(state, node, retired_at.get(key)):
                gone.append(key)
            elif _is_reported(engine, node) or key in state.table(Absence):
                postponed.append(key)
            elif key not in rebooting:
                silent.append(key)
        async with borrow(self._pool) as connection:
            for alias, key in aliases.items():
                await heartbeats.merge(connection, cluster, alias, key)
            for change, keys in (
                (heartbeats.forget, gone),
                (heartbeats.postpone, postponed),
                (heartbeats.find_silent, silent),
            ):
                if keys:
                    await change(connection, cluster, keys, self._periods)

    def _is_retired(self, state: State, node: LateNode, retired_at: int | None) -> bool:
        if node.listed and node.node_key not in state.inventory:
            return True
        # A heartbeat is stored a little after it came.
        return retired_at is not None and retired_at > node.heard_at - span(self._periods.gap.total_seconds())

    async def _log_verdicts(self) -> None:
        async with borrow(self._pool) as connection:
            unlogged = await heartbeats.unlogged_reports(connection)
        for cluster, group in groupby(unlogged, key=lambda verdict: verdict.cluster):
            verdicts = list(group)
            appended = await self._appender.append(cluster, [prepare(cluster, self._report(each)) for each in verdicts])
            async with borrow(self._pool) as connection:
                await heartbeats.mark_logged(connection, verdicts, appended.position)

    def _report(self, verdict: UnloggedReport) -> Report:
        limit = spell_span(span(self._periods.limit.total_seconds()))
        return Report(
            id=verdict.report.hex,
            source=SOURCE,
            node=verdict.node,
            code=NODE_SILENT,
            assertion="occur" if verdict.silent else "recover",
            level=_LEVEL,
            message=f"no heartbeat for {limit}" if verdict.silent else "its heartbeats are back",
        )


def _is_rebooting(node: Node) -> bool:
    reboot = node.tasks_of(REPAIRS).get(WHOLE_NODE)
    return reboot is not None and reboot.claimed_by is not None and not reboot.shadow


def _is_reported(engine: Engine, node: LateNode) -> bool:
    """False once something else, such as a `release`, has closed the fault of a node that is still silent."""
    is_unfolded = engine.position < (node.position or 0)
    return node.silent and (is_unfolded or engine.state.silent_fault(node.node_key) is not None)
