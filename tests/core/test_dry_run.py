"""A dry run says what the entries then do. FAULTLEDGER_TEST_SEEDS tries more logs than the quick default."""

import os
from random import Random

import pytest

from faultledger.core.dry_run import DryRun, Tail, UnfoldableEntry
from faultledger.core.engine import ENGINE_VERSION, Engine
from faultledger.model import entries
from faultledger.model.decisions import as_json
from faultledger.model.times import SECOND, span
from tests.core.random_logs import random_log
from tests.core.timeline import START, Timeline, entry_of

SILENCE = {"type": "silence", "name": "s", "node": "*", "for": 3600}
END = entry_of({"type": "unsilence", "name": "s"})


def copy_of(rows):
    engine = Engine()
    engine.load(rows.values())
    return engine


def dry_run(timeline, *tail, now=0, stalled_since=None, **options):
    first = timeline.engine.position + 1
    logged = [(position, START + span(each["at"]), entry_of(each)) for position, each in enumerate(tail, first)]
    unfolded = Tail(logged, first + len(tail) - 1, START + span(now), stalled_since)
    return DryRun(copy_of(timeline.rows), unfolded, **options)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAULTLEDGER_TEST_SEEDS", "15"))))
def test_its_decisions_are_those_that_the_order_then_causes(seed):
    """One engine takes the whole log. Each dry run starts from the rows that it had up to 20 entries earlier."""
    (policy, log), random = random_log(seed, 250), Random(seed)
    real = Timeline(**policy)
    real.collect()
    stored, logged, caused = [dict(real.rows)], [], 0
    for position, fields in enumerate(log, 1):
        # Each entry has an instant of its own, so that all which follows at that instant is its doing.
        at, entry, foreseen = START + span(fields["at"]) + 10 * position, entry_of(fields), None
        if isinstance(entry, entries.Order | entries.PolicyChange):
            folded = max(0, position - 1 - random.choice([0, 0, 1, 5, 20]))
            run = DryRun(copy_of(stored[folded]), Tail(logged[folded:], position - 1, at))
            foreseen = [as_json(each) for each in run.apply([entry]).decisions]
        real.engine.apply(position, at, entry)
        real.engine.advance(at + 1)
        then = [each for each in real.collect() if each.pop("at") == (at - START) / SECOND]
        if foreseen is not None:
            assert foreseen == then, fields
            caused += len(then)
        stored.append(dict(real.rows))
        logged.append((position, at, entry))
    assert caused


def test_a_silence_that_ends_in_pieces_is_followed_to_its_end():
    timeline = Timeline(guard=None, incidents=None)
    timeline.add(0, **SILENCE)
    faults = [{"at": 1, "node": f"n{number}", "code": "E1", "level": "SeparateNPU"} for number in range(2001)]
    assert len(dry_run(timeline, *faults).apply([END]).decisions) == 2001
    hold = entry_of({"type": "hold", "node": "a"})
    [only] = dry_run(timeline, *faults, {"at": 1, "type": "unsilence", "name": "s"}).apply([hold]).decisions
    assert only.node == "a"


def test_a_timer_that_is_due_just_now_is_not_the_orders_doing():
    timeline = Timeline()
    timeline.add(0, "hold", node="a", for_=10)
    outcome = dry_run(timeline, now=10).apply([entry_of({"type": "unhold", "node": "a"})])
    assert (outcome.decisions, outcome.ignored) == ([], ["this unhold found no hold named 'operator'"])


def test_a_deadline_stands_still_if_the_next_append_will_log_a_stall():
    timeline = Timeline(repair_timeout=100)
    timeline.add(0, "node", node="a", checks=True)
    timeline.occur(0, level="RestartNPU", device="0")
    awaited = [
        dry_run(timeline, now=150, stalled_since=since).state.nodes["a"].tasks == timeline.state.nodes["a"].tasks
        for since in (START + SECOND, None)
    ]
    assert awaited == [True, False]


def test_what_there_was_no_time_for_is_counted_and_time_stops_with_the_tail():
    timeline = Timeline()
    timeline.add(0, "hold", node="a", for_=10)
    run = dry_run(timeline, {"at": 5, "type": "hold", "node": "a"}, now=60, keep_going=lambda: False)
    outcome = run.apply([entry_of({"type": "unhold", "node": node}) for node in "abc"], lambda: False)
    assert (run.behind, outcome.untried, [each.action for each in outcome.decisions]) == (1, 2, ["release"])


def test_an_entry_that_stops_the_fold_is_named():
    timeline = Timeline()
    timeline.add(0, "hold", node="a")
    with pytest.raises(UnfoldableEntry) as raised:
        dry_run(timeline, {"at": 1, "type": "engine", "version": ENGINE_VERSION + 1, "cluster": "default"})
    assert raised.value.position == 2
