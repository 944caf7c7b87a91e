"""A recorded year of faults."""

import pytest

from faultledger.core.engine import Engine
from faultledger.formats.parsing import parse_json
from faultledger.model.decisions import as_json
from faultledger.model.times import DAY, to_micros


@pytest.mark.parametrize(
    ("policy", "isolations", "by_frequency", "node_days"),
    [({"frequency": [], "guard": None}, 582, 0, 3231.32), ({}, 573, 7, 3246.48)],
    ids=["as recorded", "default policy"],
)
def test_real_trace(shared, policy, isolations, by_frequency, node_days):
    engine = Engine()
    engine.start_policy(policy)
    for position, line in enumerate((shared / "data/infinitehbd/reports.jsonl").read_bytes().splitlines(), 1):
        entry = parse_json(line)
        engine.apply(position, to_micros(entry.time), entry)
    output = engine.drain()
    decisions = [as_json(issued.decision) for issued in output.decisions]
    standings = sorted(decision["action"] for decision in decisions if decision["action"] != "overdue")
    assert standings == ["isolate"] * isolations + ["release"] * isolations
    assert sum((d["action"], d["rule"]) == ("isolate", "repeat-offender") for d in decisions) == by_frequency
    assert round(sum(outage.ended_at - outage.started_at for outage in output.outages) / DAY, 2) == node_days
