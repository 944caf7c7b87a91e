"""Standings, holds, quarantines and the guard, for the API."""

from collections import Counter
from typing import Any

from faultledger.core.fleet.demands import demands_on
from faultledger.core.fleet.fault_rows import Fault, Quarantine
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.state import State
from faultledger.core.kernel import quarantines
from faultledger.core.standings import guard, published
from faultledger.core.standings.explanations import explain_now
from faultledger.core.standings.guard_index import GuardIndex
from faultledger.core.standings.outages import is_down
from faultledger.model.levels import STANDINGS
from faultledger.model.times import optional_datetime, spell_span, to_datetime
from faultledger.model.view_types import GuardView, HoldView, QuarantineView, TargetView


def node_summary(state: State, row: Node) -> dict[str, Any]:
    return {
        "node_action": row.node_action,
        "live_action": STANDINGS[max((published.live_standing(row, device) for device in row.targets), default=0)],
        "held_back": row.waiting is not None and row.out_since is None,
        "only_down": row.out_since is None and is_down(state, row.key),
        "live_seq": row.live_seq,
        "targets": _targets(state, row),
        "out_since": optional_datetime(_out_since(row)),
    }


def _out_since(row: Node) -> int | None:
    outage = row.outage
    return outage.since if outage and not outage.only_down and outage.since != row.merged_at else row.out_since


def node_details(state: State, row: Node) -> dict[str, Any]:
    return {"quarantines": _quarantines(state, row), "holds": _holds(row)}


def fleet_summary(state: State) -> dict[str, Any]:
    worst = Counter(max(target.standing for target in row.targets.values()) for row in state.nodes.values())
    worst[0] += len({*state.inventory, *state.pods, *state.scheduler} - state.nodes.keys())
    waiting = state.index(GuardIndex).waiting
    return {
        "nodes": {name: worst[standing] for standing, name in enumerate(STANDINGS)},
        "guard": GuardView(
            cap=guard.cap(state),
            out=guard.count_out(state),
            waiting=len(waiting),
            tripped=guard.is_tripped(state),
            all_out=state.index(GuardIndex).all_out,
            bound=_bound(state) if waiting else None,
        ),
        "held_back_in_service": sum(state.nodes[key].out_since is None for key in waiting),
    }


def _bound(state: State) -> str:
    listed = min(state.index(GuardIndex).first_in_line())[2]
    most, bounds = guard.cap(state, listed), guard.GUARD.of(state)
    if bounds and bounds.max_rate and (most is None or guard.count_out(state, listed) < most):
        return f"{bounds.max_rate.nodes:,} per {spell_span(bounds.max_rate.per)}"
    are_strays = state.inventory and not listed and bounds and bounds.max_nodes is None
    return f"{most:,}" + (" of the nodes that the inventory lacks" if are_strays else "")


def holds(state: State) -> list[HoldView]:
    return [view for key in sorted(state.nodes) for view in _holds(state.nodes[key])]


def _targets(state: State, row: Node) -> list[TargetView]:
    shown = [(device, target) for device, target in sorted(row.targets.items()) if target.standing]
    demands = demands_on(state, row) if shown else []
    return [
        TargetView(
            device=target.name,
            action=STANDINGS[target.standing],
            wanted=STANDINGS[target.wanted] if target.wanted > target.standing else None,
            seq=target.seq,
            since=optional_datetime(target.since),
            reason=(why := explain_now(state, row, device, demands))["reason"],
            rule=why["rule"],
            codes=why["codes"],
            causes=why["causes"],
        )
        for device, target in shown
    ]


def _quarantines(state: State, row: Node) -> list[QuarantineView]:
    def view(device: str, fault: Fault | None, rule: str, quarantine: Quarantine) -> QuarantineView:
        rule = quarantine.rule or rule
        is_timed = quarantine.release_after is not None
        lift = quarantines.lifting.due(fault, rule) if fault else quarantines.node_wait.due(row, rule)
        return QuarantineView(
            device=row.targets[device].name,
            code=state.code_name(fault) if fault else None,
            rule=rule,
            level=quarantine.level,
            reason=quarantine.reason,
            since=to_datetime(quarantine.since),
            until=optional_datetime(lift if is_timed else None),
        )

    of_faults = [
        view(fault.device, fault, *item) for fault in state.faults_on(row.key) for item in fault.quarantines.items()
    ]
    return of_faults + [
        view(key, None, *item) for key, target in row.targets.items() for item in target.quarantines.items()
    ]


def _holds(row: Node) -> list[HoldView]:
    return [
        HoldView(
            node=row.name,
            device=target.name,
            name=hold.name,
            action=STANDINGS[hold.standing],
            actor=hold.actor,
            on_behalf_of=hold.on_behalf_of,
            reason=hold.reason,
            since=to_datetime(hold.since),
            until=optional_datetime(hold.until),
            planned=hold.window is not None,
        )
        for _, target in sorted(row.targets.items())
        for hold in target.holds.values()
    ]
