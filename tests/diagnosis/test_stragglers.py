import csv
import random
from collections import defaultdict

import pytest

from faultledger.node.diagnosis.stragglers import StragglerDetector

# Factors on a step's time, of which none favours a rank.
UNEVEN = {
    "uniform": lambda chance: chance.uniform(0.7, 1.3),
    "lognormal": lambda chance: chance.lognormvariate(0, 0.3),
    "two lengths": lambda chance: 1.3 if chance.random() < 0.45 else 1,
    "heavy tail": lambda chance: chance.paretovariate(2),
}


def feed(detector, steps, times, noise=lambda chance: chance.gauss(1, 0.02), seed=0, **more):
    """The step at which each rank was named."""
    chance, named = random.Random(seed), {}
    for step in range(1, steps + 1):
        own = {rank: seconds * noise(chance) for rank, seconds in enumerate(times)}
        named |= {each.rank: step for each in detector.add_step(own, **more)}
    return named


@pytest.mark.parametrize(("trace", "slow"), [("AR", [0]), ("SE", []), ("ST", [])])
def test_real_traces(shared, trace, slow):
    steps, stages = defaultdict(dict), {}
    with (shared / f"data/stragglers/{trace}.csv").open() as file:
        for row in csv.DictReader(file):
            steps[int(row["step"])][int(row["rank"])] = float(row["compute"])
            stages[int(row["rank"])] = row["stage"]
    detector = StragglerDetector()
    twice = [steps[step] for step in sorted(steps)] * 2  # ST is shorter than the window
    assert [each.rank for own in twice for each in detector.add_step(own, stages)] == slow


@pytest.mark.parametrize("peers", [[0.102], [0.102] * 3, [0.102, 0.102, 0.109], [0.102] * 63])
@pytest.mark.parametrize("healthy_steps", [0, 53])
def test_a_rank_that_is_a_tenth_slower_is_named_within_50_steps(peers, healthy_steps):
    for seed in range(5):
        detector = StragglerDetector()
        assert not feed(detector, healthy_steps, [0.102] * (1 + len(peers)), seed=seed)
        assert feed(detector, 50, [0.112, *peers], seed=seed).keys() <= {0, 3}
        assert 1.07 < detector.slow[0].ratio < 1.12


def test_a_whole_slow_node_is_named():
    assert feed(StragglerDetector(), 50, [0.115] * 8 + [0.1] * 24).keys() == set(range(8))


def test_a_much_slower_rank_is_named_under_uneven_load():
    assert feed(StragglerDetector(), 50, [0.3] + [0.1] * 7, UNEVEN["uniform"]).keys() == {0}


@pytest.mark.parametrize("noise", UNEVEN)
@pytest.mark.parametrize(("ranks", "steps"), [(2, 5000), (4, 5000), (256, 200)])
def test_uneven_load_accuses_nobody(noise, ranks, steps):
    assert not feed(StragglerDetector(), steps, [0.1] * ranks, UNEVEN[noise])


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "steps"), [(8, 100_000), (2048, 500)])
def test_a_long_or_wide_job_with_uneven_load_accuses_nobody(ranks, steps):
    assert not any(feed(StragglerDetector(), steps, [0.1] * ranks, noise) for noise in UNEVEN.values())


def test_small_lasting_differences_spread_loads_and_short_spells_accuse_nobody():
    assert not feed(StragglerDetector(), 500, [0.107, 0.102, 0.102, 0.102], lambda chance: chance.gauss(1, 0.01))
    assert not feed(StragglerDetector(), 200, [0.07 + 0.004 * rank for rank in range(16)])
    assert not feed(StragglerDetector(), 100, [0.002, 0.001, 0.001], step_seconds=0.1)
    detector = StragglerDetector()
    assert not feed(detector, 40, [0.1] * 4) | feed(detector, 20, [1, 0.1, 0.1, 0.1]) | feed(detector, 40, [0.1] * 4)


def test_a_rank_is_compared_only_with_those_that_do_its_work():
    assert not feed(StragglerDetector(), 50, [0.1, 0.1, 0.1, 0.2], work={0: "a", 1: "a", 2: "a", 3: "last"})


def test_it_tells_when_a_rank_has_sped_up():
    detector = StragglerDetector()
    feed(detector, 10, [0.12, 0.1, 0.1])
    assert detector.has_sped_up(0) is None
    feed(detector, 40, [0.12, 0.1, 0.1])
    assert detector.has_sped_up(0) is False
    assert not feed(detector, 40, [0.1] * 3)
    assert (detector.has_sped_up(0), detector.slow) == (True, {})
