"""The synthetic cluster, played against the core for hours of its own time."""

from collections import Counter
from random import Random

import msgspec
import pytest

from faultledger.core import views
from faultledger.core.engine import Engine
from faultledger.core.jobs import views as job_views
from faultledger.embedded.demo.fleet import JOBS, NODES, POLICY
from faultledger.embedded.demo.site import Site
from faultledger.formats.parsing import parse_entry
from faultledger.model.entries import Tick
from faultledger.model.times import SECOND

START = 1_800_000_000


@pytest.mark.parametrize("seed", [1, 2])
def test_it_is_lively_at_once_and_never_runs_down(seed):
    site, engine = Site(Random(seed)), Engine("demo")
    engine.start_policy(POLICY)
    actions, running, healthy, events = Counter(), Counter(), [], Counter()

    for second in range(3 * 3600):
        entries = site.due(second) if second else site.opening()
        for entry in [*map(parse_entry, entries), Tick()]:
            engine.apply(engine.position + 1, (START + second) * SECOND, entry)
        output = engine.drain()
        events.update(event.kind for event in output.events)
        for decision in msgspec.to_builtins([issued.decision for issued in output.decisions]):
            actions[decision["action"]] += 1
            site.receive(decision)
        if second == 0:
            assert {"degrade", "cordon", "isolate", "repair", "stop_train"} <= set(actions)
            assert {job.notice.symptom for job in job_views.jobs(engine.state) if job.notice} == {"hang", "slow"}
            assert all(job.user for job in job_views.jobs(engine.state)), "the review has owners"
            assert all(each.serial for each in views.node(engine.state, NODES[0]).inventory), "and an RMA, serials"
        if second == 30:
            assert actions["run_task"], "a rollout has begun"
        if second % 60 == 0:
            healthy.append(sum(node.node_action == "release" for node in views.nodes(engine.state)))
            running.update(job.job for job in job_views.jobs(engine.state) if job.state == "running")

    assert len(NODES) * 0.75 < min(healthy) <= max(healthy) < len(NODES)
    assert all(running[job] > len(healthy) / 2 for job in JOBS), running
    assert actions["recovered"] > 50 and actions["release"] > 500
    assert actions["incident_opened"] == actions["incident_closed"] >= 1 and actions["verify"] > 100
    assert actions["campaign_finished"] > 3
    assert (events["diagnosis"], events["accused"], events["proved"]) == (5, 1, 1)
    assert actions["kill_master"] == actions["job_failed"] == 0
