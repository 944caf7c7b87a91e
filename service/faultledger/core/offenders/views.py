"""How near a node is to each frequency rule's quarantine, for the API."""

from typing import Any

from faultledger.core.fleet.fault_rows import Fault
from faultledger.core.fleet.node_rows import Node
from faultledger.core.fleet.state import State
from faultledger.core.kernel.sections import ANY_CODE
from faultledger.core.offenders import frequency
from faultledger.model.times import SECOND, to_datetime
from faultledger.model.view_types import CountView


def node_details(state: State, row: Node) -> dict[str, Any]:
    holders: list[Fault | Node] = [row, *state.faults_on(row.key)]
    return {"counts": [count for holder in holders for count in _counts(state, row, holder)]}


def _counts(state: State, row: Node, holder: Fault | Node) -> list[CountView]:
    """Those of a node are of any code."""
    in_policy, counts = frequency.Frequency.of(state), frequency.counts_of(holder)
    fault = holder if isinstance(holder, Fault) else None
    rules = in_policy.in_force(fault.code if fault else ANY_CODE) if in_policy else ()
    return [
        CountView(
            device=row.targets[fault.device].name if fault else None,
            code=state.code_name(fault) if fault else ANY_CODE,
            rule=rule.name,
            count=len(counts[rule.name]),
            times=rule.times,
            within=rule.within / SECOND,
            expires=[to_datetime(time + rule.within) for time, _ in counts[rule.name]],
        )
        for rule in rules
        if rule.name in counts
    ]
