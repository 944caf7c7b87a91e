"""How near a node is to each frequency rule's quarantine, for the API."""

from faultledger.core.fleet.fault_rows import Fault
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.state import State
from faultledger.core.kernel.sections import ANY_CODE
from faultledger.core.offenders import frequency
from faultledger.model.times import SECOND, to_datetime
from faultledger.model.view_types import CountView


def counts(state: State, key: str, now: int) -> list[CountView]:
    """The fold drops a count that has left its window only at the next fault, so this takes the time."""
    if (row := state.nodes.get(key)) is None:
        return []
    holders: list[Fault | Node] = [row, *state.faults_on(key)]
    return [count for holder in holders for count in _counts(state, row, holder, now)]


def _counts(state: State, row: Node, holder: Fault | Node, now: int) -> list[CountView]:
    """Those of a node are of any code."""
    in_policy, by_rule = frequency.Frequency.of(state), frequency.counts_of(holder)
    fault = holder if isinstance(holder, Fault) else None
    rules = in_policy.in_force(fault.code if fault else ANY_CODE) if in_policy else ()
    return [
        CountView(
            device=row.targets[fault.device].name if fault else None,
            code=state.code_name(fault) if fault else ANY_CODE,
            rule=rule.name,
            count=len(times),
            times=rule.times,
            within=rule.within / SECOND,
            falls_at=to_datetime(min(times) + rule.within),
        )
        for rule in rules
        if (times := [time for time, _ in by_rule.get(rule.name, ()) if now - time <= rule.within])
    ]
