"""Tests of pairs. A failed pair is evidence against two nodes and a path, so nodes are tested within their own domain
first, and domains then across their edges, by nodes that have passed.

One rule judges both. A failure counts against one side only if the other side passes with nearly everyone else.
Whoever has such a failure is tested on until it has four, with different partners, or cannot. A healthy node
that fails 2% of its tests then almost never has four, and one that fails half of them almost always has.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Literal

from faultledger.core.campaigns import nodes
from faultledger.core.campaigns.rows import (
    UNDER_WAY,
    Campaign,
    PairResults,
    Participant,
    Progress,
    participant,
    participants,
    set_progress,
)
from faultledger.core.fleet.node_rows import InventoryRow
from faultledger.core.fleet.state import State
from faultledger.core.incidents import course
from faultledger.core.kernel.context import Context
from faultledger.core.standings import guard
from faultledger.model.names import row_key

_SCREENINGS, _MOST_TESTS = 6, 15  # of a node
_CROSSINGS, _MOST_CROSSINGS = 3, 7  # of a domain
_STRIKES = 4
_HEALTHY_SHARE = 1 / 4  # of its pairs, at most, fail
_FEWEST_TO_HALT = 8  # nodes that fail most of their pairs. A few dead ones must not halt the search for them.
_FEWEST_TO_TRUST = 2  # other results of a partner
_FEWEST_IN_DOMAIN = 3  # fewer nodes cannot tell which of them is at fault
_MOST_CANDIDATES = 256  # for a partner, as in a large fleet with no domains

Records = Callable[[str], PairResults]


def domain_of(state: State, node: str) -> str:
    """Its smallest switch or other domain, and failing that its rack."""
    names = state.inventory[node].domain_names if node in state.inventory else {}
    sizes = {key: len(state.labelled(InventoryRow, key)) for key in names}
    return min(sizes, key=lambda key: (key.startswith("rack="), sizes[key] < 2, sizes[key], key), default="")


def _failing_share(results: PairResults, besides: str = "") -> float | None:
    others = [passed for partner, passed in results if partner != besides]
    return others.count(False) / len(others) if len(others) >= _FEWEST_TO_TRUST else None


def _is_healthy(row: Participant) -> bool:
    """Enough so for a failure with it to count against its partner."""
    share = _failing_share(row.results)
    return share is not None and share <= _HEALTHY_SHARE


def _judge(own: str, records: Records, least: int, most: int) -> Literal["passed", "failed", "unclear"] | None:
    """None while more tests are needed."""
    results, strikes, doubts = records(own), list[str](), set[str]()
    for partner in (partner for partner, passed in results if not passed):
        share = _failing_share(records(partner), own)
        if share is not None and share <= _HEALTHY_SHARE:
            strikes.append(partner)
        elif share is None:
            doubts.add(partner)
    passes = sum(passed for _, passed in results)
    if len(strikes) >= _STRIKES and len(set(strikes)) >= min(_STRIKES, max(2, len(dict(results)) - 1)):
        return "failed"
    left = most - len(results) + len(doubts)  # a partner that is not known yet has told nothing
    if passes and len(results) >= least and (not (strikes or doubts) or len(strikes) + left < _STRIKES):
        return "passed"
    return None if left > 0 else "passed" if 2 * passes > len(results) else "unclear"


def _node_records(state: State, campaign: Campaign) -> Records:
    return lambda node: row.results if (row := participant(state, campaign, node)) else []


def take_result(ctx: Context, campaign: Campaign, first: Participant, second: Participant, *, passed: bool) -> None:
    state = ctx.state
    is_crossing = first.domain != second.domain and not (first.is_wanted or second.is_wanted)
    for row in (first, second):
        nodes.free(ctx, campaign, row, Progress.TO_DO)
    if is_crossing:
        campaign.crossings.setdefault(first.domain, []).append((second.domain, passed))
        campaign.crossings.setdefault(second.domain, []).append((first.domain, passed))
        verdicts = [_fails_most(results) for results in campaign.crossings.values()]
        if verdicts.count(True) >= _STRIKES and verdicts.count(True) > verdicts.count(False):
            campaign.halted_because = (
                f"most pairs across the edges of {verdicts.count(True)} domains failed {campaign.task}"
            )
        return
    first.results.append((second.node, passed))
    second.results.append((first.node, passed))
    # Each one's results bear on all its partners'. A node that has passed is not judged again.
    reached = {key for row in (first, second) for key, _ in row.results}
    for row in filter(None, (participant(state, campaign, key) for key in sorted(reached))):
        if row.is_wanted and _judge(row.node, _node_records(state, campaign), _SCREENINGS, _MOST_TESTS) == "passed":
            row.is_wanted = False
            state.save(row)


def _halt_if_most_fail(state: State, campaign: Campaign) -> None:
    verdicts = Counter(_fails_most(row.results) for row in participants(state, campaign, *Progress))
    fewest = min(_FEWEST_TO_HALT, max(_FEWEST_IN_DOMAIN, verdicts.total() // 2 + 1))
    if verdicts[True] >= fewest and verdicts[True] > 2 * verdicts[False]:
        campaign.halted_because = f"{verdicts[True]} nodes failed {campaign.task} in most of their pairs"


def take_no_run(ctx: Context, campaign: Campaign, row: Participant, *, is_partners_doing: bool) -> None:
    """Its partner's absence looks the same to it as a lack of its own, so it is untested only after a second time."""
    row.not_run += not is_partners_doing
    nodes.free(ctx, campaign, row, Progress.UNTESTED if row.not_run > 1 else Progress.TO_DO)


def _fails_most(results: PairResults) -> bool | None:
    """With most of its partners, however often it met each. None until it has had two."""
    balance = Counter[str]()
    for partner, passed in results:
        balance[partner] += 1 if passed else -1
    return 2 * sum(each < 0 for each in balance.values()) > len(balance) if len(balance) > 1 else None


def start_afresh(ctx: Context, campaign: Campaign) -> None:
    """After a halt, when a person has fixed what made most pairs fail."""
    campaign.crossings = {}
    for row in participants(ctx.state, campaign, *Progress):
        if row.is_wanted:
            row.results = []
            ctx.state.save(row)


def give_verdicts(ctx: Context, campaign: Campaign) -> None:
    """Only on an idle node that is still cordoned from its last test, so that no job is interrupted."""
    state = ctx.state
    if campaign.halted_because is None:
        _halt_if_most_fail(state, campaign)
    for key in list(campaign.freed) if campaign.halted_because is None else ():
        if (row := participant(state, campaign, key)) and row.progress is Progress.TO_DO and row.is_wanted:
            verdict = _judge(row.node, _node_records(state, campaign), _SCREENINGS, _MOST_TESTS)
            failed = sum(not passed for _, passed in row.results)
            if verdict == "failed" and nodes.is_idle(state, row.node):
                nodes.blame(
                    ctx,
                    campaign,
                    row,
                    f"it failed {failed} of {len(row.results)} pairs, with partners that pass with others",
                )
            elif verdict == "unclear":
                set_progress(ctx, row, Progress.UNTESTED)
    for domain, results in sorted(campaign.crossings.items()) if campaign.halted_because is None else ():
        if domain not in campaign.domains and _judge_domain(campaign, domain) in ("failed", "unclear"):
            campaign.domains.append(domain)
            failed = sum(not passed for _, passed in results)
            finding = f"pairs pass {campaign.task} within {domain}, and {failed} of {len(results)} fail across its edge"
            course.open_for_finding(ctx, domain, campaign.code, f"{finding}: look at its uplinks")


def _judge_domain(campaign: Campaign, domain: str) -> str | None:
    return _judge(domain, lambda key: campaign.crossings.get(key, []), _CROSSINGS, _MOST_CROSSINGS)


def choose(state: State, campaign: Campaign, room: int) -> list[list[Participant]]:
    """Where one more faulty node would leave the guard no room for a pair, the likely ones are decided last."""
    rows = [row for row in participants(state, campaign, Progress.TO_DO) if nodes.is_free(state, campaign, row)]
    never_passed = {row.node for row in rows if row.results and not any(passed for _, passed in row.results)}
    resting = {row.node for row in rows if _only_awaits(row, never_passed)}
    if (cap := guard.cap(state)) is not None and cap - guard.count_out(state) <= 2:
        others = [row for row in rows if not _is_likely_faulty(row)]
        if chosen := _choose_among(state, campaign, others, resting, room):
            return chosen
    return _choose_among(state, campaign, rows, resting, room)


def _only_awaits(row: Participant, never_passed: set[str]) -> bool:
    """It has failed only with these, so their next results will tell of it, and more of its own would not."""
    is_screened = len(row.results) >= _SCREENINGS and row.node not in never_passed
    failed_with = {partner for partner, passed in row.results if not passed}
    return is_screened and bool(failed_with) and failed_with <= never_passed


def _is_likely_faulty(row: Participant) -> bool:
    """And has been tested enough for its partners' failures with it to be put down to it."""
    return row.is_wanted and len(row.results) > _FEWEST_TO_TRUST and bool(_fails_most(row.results))


def _choose_among(
    state: State, campaign: Campaign, rows: list[Participant], resting: set[str], room: int
) -> list[list[Participant]]:
    """Nodes that are cordoned already go first, and then idle ones."""
    freed = set(campaign.freed)
    rows.sort(key=lambda row: (row.node not in freed, not nodes.is_idle(state, row.node)))
    place = {row.node: index for index, row in enumerate(rows)}  # of those that are still to be had
    under_way = participants(state, campaign, *UNDER_WAY)
    by_domain: dict[str, list[Participant]] = {}
    for row in (*rows, *under_way):
        by_domain.setdefault(row.domain, []).append(row)
    chosen: list[list[Participant]] = []

    def take(*pair: Participant) -> None:
        chosen.append(list(pair))
        for row in pair:
            del place[row.node]

    # A suspect goes first if it can have a healthy partner, and otherwise last, or it would cast doubt on many.
    healthy = {row.node for row in (*rows, *under_way) if _is_healthy(row)}
    with_healthy = {row.domain for row in rows if row.node in healthy}

    def turn(row: Participant) -> tuple[bool, bool, bool]:
        return _is_suspect(row) and row.domain not in with_healthy, row.node not in freed, not _is_suspect(row)

    for row in sorted(rows, key=turn):
        if 2 * len(chosen) + 2 > room:
            return chosen
        if row.is_wanted and row.node in place and row.node not in resting:
            # In a small domain, a node that has failed there needs others to compare with.
            own = by_domain[row.domain]
            is_small = len(state.labelled(Participant, row_key(campaign.key, "in", row.domain))) < _FEWEST_IN_DOMAIN
            needs_others = is_small and (len(own) < 2 or not all(passed for _, passed in row.results))
            others = [*rows, *under_way] if needs_others else own
            if partner := _partner(row, others, place, healthy):
                take(row, partner)
    crossing = {row.domain for row in under_way if not row.is_wanted and _is_across(state, campaign, row)}
    for pair in _crossings(campaign, by_domain, place, crossing):
        if 2 * len(chosen) + 2 <= room:
            take(*pair)
    return chosen


def _is_suspect(row: Participant) -> bool:
    return row.is_wanted and (len(row.results) >= _SCREENINGS or sum(not passed for _, passed in row.results) > 1)


def _is_across(state: State, campaign: Campaign, row: Participant) -> bool:
    return any(other.domain != row.domain for key in row.pair if (other := participant(state, campaign, key)))


def _partner(
    row: Participant, others: list[Participant], place: dict[str, int], healthy: set[str]
) -> Participant | None:
    """One that it has met least, and for a suspect a healthy one. It waits for a better one that is at work."""
    met, is_suspect = Counter(partner for partner, _ in row.results), _is_suspect(row)

    def merit(other: Participant) -> tuple[bool, bool, int]:
        is_doubtful = other.node not in healthy and (is_suspect or _is_suspect(other))
        return is_doubtful, bool(row.not_run and other.not_run), met[other.node]

    if len(others) > _MOST_CANDIDATES and not is_suspect:
        others = list(islice((other for other in others if other.node in place), _MOST_CANDIDATES))
    candidates = [other for other in others if other is not row]
    ready = [each for each in candidates if each.node in place]
    at_work = [merit(each) for each in candidates if each.progress in UNDER_WAY]
    best = min(
        ready,
        key=lambda each: (merit(each), each.is_wanted == is_suspect, len(each.results), place[each.node]),
        default=None,
    )
    if best is None or any(other < merit(best) for other in at_work):
        return None
    return None if is_suspect and merit(best)[0] and any(other.node in healthy for other in candidates) else best


def _crossings(
    campaign: Campaign, by_domain: dict[str, list[Participant]], place: dict[str, int], busy: set[str]
) -> Iterator[tuple[Participant, Participant]]:
    """Each domain has one at a time, each by another of its nodes that have never failed."""
    testers = {}
    for domain, rows in sorted(by_domain.items()):
        ready = [row for row in rows if row.node in place and not row.is_wanted]
        ready = [row for row in ready if all(passed for _, passed in row.results)] or ready
        if domain and ready and domain not in busy and domain not in campaign.domains:
            ready.sort(key=lambda row: row.node)
            testers[domain] = ready[len(campaign.crossings.get(domain, ())) % len(ready)]
    for domain in list(testers):
        if domain in testers and len(testers) > 1 and _judge_domain(campaign, domain) is None:
            met, own = Counter(other for other, _ in campaign.crossings.get(domain, ())), testers.pop(domain)
            yield own, testers.pop(min(testers, key=lambda other: (met[other], len(campaign.crossings.get(other, ())))))


def is_complete(state: State, campaign: Campaign) -> bool:
    """A campaign that `is_blocked` has had room, and found no further pair across domains."""
    rows = participants(state, campaign, Progress.TO_DO)
    domains = {row.domain for row in rows} - {"", *campaign.domains}
    may_cross = len(domains) > 1 and any(_judge_domain(campaign, domain) is None for domain in domains)
    return not any(row.is_wanted for row in rows) and (campaign.is_blocked or not may_cross)
