"""The verdicts, on cases written out and on simulated jobs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faultledger.node.diagnosis.evidence import StackFrame
from faultledger.node.diagnosis.hangs import diagnose
from tests.diagnosis.synthetic import dump, entry, rank, verdict

FOUR = {0: range(4)}
IN_RECV = (StackFrame("/env/site-packages/torch/distributed/distributed_c10d.py", 9, "recv"),)
IN_LOADER = (
    StackFrame("/env/site-packages/torch/dataloader.py", 7, "_try_get_data"),
    StackFrame("train.py", 3, "main"),
)


def job(*entries, groups=FOUR):
    """A rank's entries, or None for no dump."""
    return [rank(number, dump(each, groups)) for number, each in enumerate(entries) if each is not None]


def gloo(group, number, **more):
    return entry(group, number, backend="gloo", **more)


WAITS, IDLE = [entry(0, 1, done=True), entry(0, 2)], [entry(0, 1, done=True)]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([IDLE] * 4, ("none", [])),
        ([WAITS] * 4, ("unknown", [])),
        ([WAITS, WAITS, IDLE, WAITS], ("stuck", [2])),
        ([WAITS, IDLE, IDLE, IDLE], ("stuck", [1, 2, 3])),
        ([WAITS, WAITS, WAITS, None], ("stuck", [3])),
        ([WAITS, None, IDLE, WAITS], ("stuck", [2])),
        ([WAITS, None, None, None], ("unknown", [])),
        ([[entry(0, 2, retired=True)]] * 3 + [IDLE], ("stuck", [3])),
        ([[entry(0, 2), entry(0, 3)]] * 3 + [[entry(0, 1), entry(0, 2), entry(0, 3)]], ("stuck", [3])),
        ([[entry(0, 3)]] * 2 + [[entry(0, 2), entry(0, 3)]] * 2, ("unknown", [])),
        ([[entry(0, 2, "broadcast", done=True)], [entry(0, 2, "broadcast")], IDLE, WAITS[:1]], ("stuck", [2, 3])),
        ([WAITS, WAITS, [entry(0, 2, "broadcast")], WAITS], ("mismatch", [2])),
        ([WAITS, WAITS, [entry(0, 2, "broadcast", done=True)], WAITS], ("mismatch", [2])),
        ([WAITS, [entry(0, 2, size=5)], WAITS, WAITS], ("mismatch", [1])),
        ([WAITS, [entry(0, 2, input_dtypes=["Half"])], WAITS, WAITS], ("mismatch", [1])),
        ([WAITS] * 2 + [[entry(0, 2, "broadcast")]] * 2, ("mismatch", [])),
        ([[entry(0, 2, "all_to_all", size=size)] for size in (1, 1, 2)] + [IDLE], ("stuck", [3])),
    ],
    ids=[
        "finished", "network", "one idle", "most idle", "no dump", "a lost dump beside a culprit", "most dumps lost",
        "timed out", "a dead device queues on", "the network cut a collective short", "the root has finished",
        "another collective", "another that has finished", "another size", "another type", "a tie", "uneven all_to_all",
    ],
)  # fmt: skip
def test_one_group(entries, expected):
    assert verdict(job(*entries)) == expected


def test_a_chain_over_groups_is_followed_and_shown_from_the_culprit():
    groups = {1: [0, 2], 2: [2, 3], 3: [1, 3]}
    diagnosis = diagnose(job([entry(1, 1)], [entry(3, 1)], [], [entry(2, 1)], groups=FOUR | groups))
    assert (diagnosis.verdict, diagnosis.ranks) == ("stuck", [2])
    chain = [(wait.ranks, wait.waits_for, wait.group) for wait in diagnosis.waiting]
    assert chain == [([0], [2], "1"), ([3], [2], "2"), ([1], [3], "3")]


def test_a_circle_names_nobody():
    diagnosis = diagnose(job([entry(1, 1)], [entry(2, 1)], WAITS, WAITS, groups=FOUR | {1: [0, 1], 2: [0, 1]}))
    assert (diagnosis.verdict, diagnosis.ranks) == ("unknown", [])
    assert "ranks 0-1 form a circle" in diagnosis.reason


def test_a_group_whose_members_all_wait_is_not_named_by_those_that_wait_for_it():
    assert verdict(job([entry(1, 1)], [entry(1, 1)], WAITS, WAITS, groups=FOUR | {1: [0, 1]})) == ("unknown", [])


def test_a_rank_that_is_stuck_in_a_group_of_its_own_waits_for_nobody():
    assert verdict(job([entry(1, 1)], WAITS, WAITS, WAITS, groups=FOUR | {1: [0]})) == ("stuck", [0])


def test_a_rank_with_no_dump_is_named_beside_a_culprit_that_cannot_have_held_it_up():
    groups = FOUR | {1: [0, 1], 2: [2, 3]}
    assert verdict(job([entry(1, 1)], None, [entry(2, 1)], [], groups=groups)) == ("stuck", [1, 3])


def test_groups_of_one_name_with_other_members_are_kept_apart():
    entries = [
        [entry(1, 5)],
        [entry(1, 4, done=True)],
        [entry(1, 5, "broadcast"), entry(0, 1)],
        [entry(1, 5, "broadcast")],
    ]
    evidence = [rank(n, dump(each, FOUR | {1: [0, 1] if n < 2 else [2, 3]})) for n, each in enumerate(entries)]
    assert verdict(evidence) == ("stuck", [1])


def test_a_peer_is_numbered_within_its_group():
    evidence = job([], [entry(1, 0, "recv 0<-1", p2p=1)], [], [], groups=FOUR | {1: [1, 3]})
    assert verdict(evidence) == ("stuck", [3])


def batch(number, *parts, done):
    return [*(entry(0, 0, part, p2p=number) for part in parts), entry(0, 0, "coalesced", p2p=number, done=done)]


@pytest.mark.parametrize("only_active", [False, True])
def test_the_parts_of_a_finished_batch_are_finished_although_they_stay_scheduled(only_active):
    first = batch(1, "send 0->1", "recv 0<-1", done=True) + batch(2, "send 0->1", "recv 0<-1", done=False)
    second = batch(1, "send 1->0", "recv 1<-0", done=True) + batch(2, "recv 1<-0", done=True)
    dumps = [
        dump(each, {0: [0, 1]}, {0: (2, done)}, only_active=only_active) for each, done in ((first, 1), (second, 2))
    ]
    assert verdict([rank(0, dumps[0]), rank(1, dumps[1])]) == ("stuck", [1])


def test_a_ring_buffer_that_lost_its_oldest_unfinished_entries_accuses_nobody():
    held = [range(120, 130), range(120, 130), range(117, 127), range(120, 130)]
    dumps = [dump([entry(0, number) for number in each], FOUR, {0: (each[-1], 99)}) for each in held]
    assert verdict([rank(number, each) for number, each in enumerate(dumps)]) == ("unknown", [])


def test_dumps_of_a_job_that_moved_between_them_accuse_nobody():
    assert verdict(job(*([entry(0, n) for n in range(start, 12)] for start in (1, 2, 3, 9)))) == ("unknown", [])


def test_gloo_lists_no_members_so_a_gap_in_the_ranks_is_named_and_an_unlisted_member_is_not():
    assert verdict(job([gloo(0, 2)], None, [gloo(0, 2)], groups=None)) == ("stuck", [1])
    assert verdict(job([gloo(1, 1)], [], [gloo(0, 2)], groups=None)) == ("stuck", [1])
    assert verdict(job([gloo(1, 1)], [], groups=None)) == ("unknown", [])
    assert verdict([rank(0, dump([gloo(1, 1)]), members={"1": (0, 1)}), rank(1, dump([]))]) == ("stuck", [1])


def test_a_rank_in_gloos_unrecorded_recv_is_waiting():
    idle, waits = dump([gloo(0, 1, done=True)]), dump([gloo(0, 2)])
    pair = [rank(0, idle, stack=IN_RECV), rank(1, idle, stack=IN_LOADER, node="n1")]
    for evidence in (pair, [*pair, rank(2, waits), rank(3, waits)]):
        diagnosis = diagnose(evidence)
        assert (diagnosis.verdict, diagnosis.ranks, diagnosis.nodes) == ("stuck", [1], ["n1"])
        assert "rank 1 (on n1, in main (train.py:3))" in diagnosis.reason
    assert verdict([*pair, rank(2, idle)]) == ("unknown", [])
    assert verdict([rank(0, idle, blocked_on=(2,)), pair[1], rank(2, idle)]) == ("stuck", [2])
    assert verdict([pair[0], rank(1, state="unresponsive")]) == ("stuck", [1])


def test_a_stopped_rank_is_named_even_inside_the_collective_but_not_when_all_are_suspended():
    evidence = job(*[WAITS] * 4)
    evidence[2].state = "stopped"
    assert verdict(evidence) == ("stuck", [2])
    for each in evidence:
        each.state = "stopped"
    assert verdict(evidence) == ("unknown", [])


def test_ranks_that_timed_out_and_exited_are_not_named():
    evidence = [rank(0, dump(WAITS, FOUR), state="exited"), rank(1, state="exited"), *job(None, None, IDLE, WAITS)]
    assert verdict(evidence) == ("stuck", [2])


def test_a_rank_that_does_not_answer_goes_before_one_of_which_nothing_is_known():
    assert verdict([*job(WAITS, WAITS), rank(2, state="unresponsive")]) == ("stuck", [2])


def test_stacks_are_grouped_wherever_the_files_are_installed():
    evidence = job(WAITS, WAITS, IDLE, WAITS)
    for each in evidence:
        each.stack = IN_LOADER if each.rank == 2 else (StackFrame(f"/node{each.rank}/train.py", 9, "main"),)
    assert [stack.ranks for stack in diagnose(evidence).stacks] == [[2], [0, 1, 3]]


def simulate(groups, program, culprit, fails_at, dead_device, lookahead):
    """Each rank runs its part of `program` in order. Returns the entries, and whether the fault held anyone up."""
    numbers, steps = dict.fromkeys(groups, 0), []
    for group, pair in program:
        numbers[group] += not pair
        steps.append((group, numbers[group], pair or groups[group], bool(pair)))
    blocked, ran = set(), []
    for index, (_, _, parties, _) in enumerate(steps):
        if index >= fails_at:
            blocked.add(culprit)
        ran.append(blocked.isdisjoint(parties))
        blocked.update(() if ran[-1] else parties)
    entries = {}
    for me in groups[0]:
        entries[me], room, sent = [], 1 + lookahead, dict.fromkeys(groups, 0)
        for index, (group, number, parties, is_p2p) in enumerate(steps):
            if me not in parties or not room or (me == culprit and index >= fails_at and not dead_device):
                continue
            # As in the real dumps, a dead device does not see its last collective finish either.
            done = ran[index] and not (me == culprit and dead_device and index >= fails_at - 2)
            room -= not ran[index]
            name = "all_reduce"
            if is_p2p:
                sent[group] += 1
                source, target = (groups[group].index(each) for each in parties)
                name = f"send {source}->{target}" if me == parties[0] else f"recv {target}<-{source}"
            entries[me].append(entry(group, number, name, done=done, p2p=sent[group], is_p2p=is_p2p))
    return entries, len(blocked) > 1


@settings(max_examples=250, deadline=None, derandomize=True)
@given(st.randoms(use_true_random=True), st.sampled_from(["stuck", "no dump", "dead device"]), st.booleans())
def test_a_simulated_fault_names_its_rank_and_no_other(random, fault, only_active):
    size = random.randint(2, 10)
    groups = {0: list(range(size))}
    groups |= {name: sorted(random.sample(range(size), random.randint(2, size))) for name in range(1, 5)}
    names = [random.choice(list(groups)) for _ in range(25)]
    program = [(name, random.sample(groups[name], 2) if random.random() < 0.3 else None) for name in names]
    culprit, fails_at = random.randrange(size), random.randint(2, 24)
    if fault == "dead device":
        program[fails_at - 2 : fails_at] = [(random.choice([n for n in groups if culprit in groups[n]]), None)] * 2
    program += [(name, None) for name in groups]
    entries, held_up = simulate(groups, program, culprit, fails_at, fault == "dead device", random.choice([0, 3, 50]))
    evidence = []
    for me, own in entries.items():
        mine = {name: members for name, members in groups.items() if me in members}
        status = dict.fromkeys(mine, (0, 0))
        for each in own:
            number = each["p2p_seq_id" if each["is_p2p"] else "collective_seq_id"]
            status[each["pg_id"]] = (number, number if each["retired"] else status[each["pg_id"]][1])
        if me != culprit or fault != "no dump":
            evidence.append(rank(me, dump(own, mine, status, only_active=only_active)))
    assert held_up
    if fault == "dead device" and only_active:  # nothing may be left to show that the others finished its work
        assert verdict(evidence) in (("stuck", [culprit]), ("unknown", []))
    else:
        assert verdict(evidence) == ("stuck", [culprit])
