"""The timelines in scenarios/, and a recorded year of faults.

A scenario has `name`, `log` and `expect`, and may have `policy`, `until` and `watch`. Times are seconds from its start.
Every decision whose action is in `watch` (by default the four standings) is compared, in order, on the fields given.
TOML has no null, so a scenario spells it "null".
"""

import json
import tomllib
from pathlib import Path

import pytest

from faultledger.core.engine import Engine
from faultledger.formats.parsing import parse_json
from faultledger.model.decisions import as_json
from faultledger.model.times import DAY, to_micros
from tests.core.timeline import STANDINGS, Timeline

SCENARIOS = Path(__file__).with_name("scenarios")


def scenarios():
    for file in sorted(SCENARIOS.glob("*.toml")):
        for scenario in tomllib.loads(file.read_text())["scenario"]:
            yield pytest.param(json.loads(json.dumps(scenario).replace('"null"', "null")), id=scenario["name"])


@pytest.mark.parametrize("reloading", [False, True], ids=["", "reloading"])
@pytest.mark.parametrize("scenario", list(scenarios()))
def test_scenario(scenario, reloading):
    timeline = Timeline(**scenario.get("policy", {}))
    for entry in scenario["log"]:
        timeline.add(**entry)
        if reloading:
            timeline.reload()
    timeline.until(scenario.get("until", scenario["log"][-1]["at"] + 0.5))
    watched = [decision for decision in timeline.decisions if decision["action"] in scenario.get("watch", STANDINGS)]
    assert len(watched) == len(scenario["expect"]), watched
    for decision, expected in zip(watched, scenario["expect"], strict=True):
        assert {key: decision.get(key) for key in expected} == expected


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
