"""A synthetic fleet that answers every `run_task` at once, a round at a time."""

from random import Random

from tests.core.timeline import Timeline


def sweep(seed, fails, *, nodes=256, leaf=16, max_out=None):
    """`fails(random, a, b)` says whether a pair of node numbers fails. Gives the timeline and the number of rounds."""
    random, timeline = Random(seed), Timeline(guard=None)
    for number in range(nodes):
        timeline.add(0, "node", node=f"n{number}", checks=True, domains={"leaf": f"leaf{number // leaf}"})
    names = [f"n{number}" for number in range(nodes)]
    timeline.add(1, "test", name="t", task="fabric", nodes=names, pairs=True, max_out=max_out or nodes)
    rounds = 0
    while tasks := [each for each in timeline.until(2 + rounds) if each["action"] == "run_task"]:
        for task in tasks:
            ok = not fails(random, *(int(name[1:]) for name in task["nodes"]))
            for name in task["nodes"]:
                timeline.add(2 + rounds, "result", node=name, ok=ok)
        rounds += 1
    return timeline, rounds


def verdict(timeline):
    return next(each for each in timeline.decisions if each["action"] in ("campaign_finished", "campaign_halted"))
