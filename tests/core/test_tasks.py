"""A task on several nodes, with a kind of the test's own. Repairs and checks test those of one node."""

import pytest

from faultledger.core.fleet.node_rows import Result
from faultledger.core.kernel.tasks import TaskKind
from faultledger.model.decisions import SuspicionDecision
from faultledger.model.times import SECOND
from tests.core.timeline import Timeline

PAIR = TaskKind("pair", timed_out=lambda ctx, node, device, _: PAIR.end(ctx, node, device, Result(outcome="late")))


def open_pair(timeline):
    ctx = timeline.engine._ctx
    timeline.add(0, "tick")
    nodes = [ctx.target(name, "", name, None)[0] for name in "ab"]
    decision = SuspicionDecision(
        **ctx.next_header(), action="checks_trusted", rule="t", reason="r", causes=[], nodes=[]
    )
    PAIR.open(ctx, nodes, decision)
    for node in nodes:
        PAIR.await_answer(ctx, node, PAIR.on(node), 60 * SECOND)
    timeline.collect()
    timeline.reload()


def outcomes(timeline):
    return {node: record.outcome for (_, node), record in timeline.tasks.items()}


def test_a_claim_on_one_node_is_for_all_and_the_first_stands():
    timeline = Timeline()
    open_pair(timeline)
    timeline.add(1, "claim", node="b", decision=1, by="first")
    timeline.add(2, "claim", node="a", decision=1, by="second")
    assert [record.claimed_by for record in timeline.tasks.values()] == ["first", "first"]


def test_the_last_node_to_answer_has_the_figures_of_the_others():
    timeline = Timeline()
    open_pair(timeline)
    PAIR.end(timeline.engine._ctx, timeline.state.nodes["a"], "", Result(outcome="passed", values={"gbps": 380.0}))
    timeline.collect()
    timeline.reload()
    last = PAIR.on(timeline.state.nodes["b"])
    assert (last.peers, last.results["a"].values) == ([], {"gbps": 380.0})
    timeline.until(61)
    assert outcomes(timeline) == {"a": "passed", "b": "late"}


def test_a_shadow_task_never_times_out_and_is_dropped_on_the_return_to_live():
    timeline = Timeline(shadow=True)
    open_pair(timeline)
    timeline.until(1000)
    assert outcomes(timeline) == {"a": None, "b": None}
    timeline.add(1000, "policy", policy={"shadow": False})
    assert outcomes(timeline) == {"a": "cancelled", "b": "cancelled"}


@pytest.mark.parametrize("ok", [True, False])
def test_a_check_can_be_claimed_and_its_figures_are_recorded(ok):
    timeline = Timeline()
    timeline.add(0, "node", node="a", checks=True)
    timeline.add(1, "hold", node="a")
    [verify] = timeline.add(2, "unhold", node="a")
    timeline.add(3, "claim", node="a", decision=verify["seq"], by="agent")
    timeline.add(4, "check", node="a", ok=ok, values={"tflops": "61.5"})
    record = timeline.tasks[verify["seq"], "a"]
    assert (record.claimed_by, record.values) == ("agent", {"tflops": 61.5})


def test_a_task_follows_its_node_to_the_real_name():
    timeline = Timeline()
    open_pair(timeline)
    timeline.add(1, "node", node="real", aliases=["a"])
    timeline.add(2, "claim", node="b", decision=1, by="first")
    timeline.reload()
    timeline.until(61)
    assert outcomes(timeline) == {"a": "renamed", "real": "late", "b": "late"}
    assert timeline.tasks[1, "real"].claimed_by == "first"


def test_a_repair_that_was_ordered_under_an_alias_leaves_no_open_row_in_the_audit():
    timeline = Timeline()
    timeline.occur(0, "a.example", level="RestartNPU", device="0")
    timeline.add(1, "node", node="a", aliases=["a.example"])
    assert outcomes(timeline) == {"a.example": "renamed", "a": None}
    timeline.add(2, "repair", node="a", device="0", ok=True)
    assert outcomes(timeline) == {"a.example": "renamed", "a": "done"}
