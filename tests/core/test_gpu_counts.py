"""A recovery refers to an earlier count of its job's GPUs only while that count holds."""

import pytest

from tests.core.timeline import Timeline

CHANGES = {
    "nothing": ({"node": "other", "type": "node", "devices": ["0"]}, None),
    "a node's size": ({"node": "b", "type": "node", "devices": ["0", "1", "2"]}, {"a": 2, "b": 3}),
    "a node's name": ({"node": "c", "type": "node", "aliases": ["b"]}, {"a": 2, "c": 2}),
    "a node retired": ({"node": "b", "type": "retire"}, {"a": 2, "b": None}),
    "the placement": ({"type": "job", "job": "j", "nodes": ["a"], "strategies": ["retry"]}, {"a": 2}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_job_is_counted_again_only_after_a_change(change):
    timeline = Timeline(guard=None, frequency=[], software_window="0s")
    for node in "ab":
        timeline.add(0, "node", node=node, devices=["0", "1"])
    timeline.add(0, "job", job="j", nodes=["a", "b"], strategies=["retry"])
    fault = {"node": "a", "device": "0", "code": "80E01801"}
    timeline.add(10, **fault)
    timeline.add(11, "agent", job="j", recovery=1, message="stopped")
    timeline.add(12, "agent", job="j", recovery=1, message="offer", strategies=["retry"])
    timeline.add(13, "agent", job="j", recovery=1, message="result", strategy="retry", ok=True)
    timeline.add(14, **fault, assertion="recover")
    entry, gpus = CHANGES[change]

    timeline.add(100, **entry)
    timeline.reload()
    timeline.add(1000, **fault)

    first, second = timeline.gpu_counts
    assert (first.gpus, first.same_as) == ({"a": 2, "b": 2}, None)
    assert (second.gpus, second.same_as) == ((gpus, None) if gpus else ({}, first.seq))
