"""When a message is due, and which conditions it covers."""

from collections.abc import Collection
from typing import NamedTuple

from faultledger.notify.paging import causes, wording
from faultledger.notify.paging.state import FLEET_SILENT, Alert, Condition, Kind, Message, PagerState, problem_key

_FLAPPING = ("guard", "problem")
_SETTLED = ("apply", "checks", FLEET_SILENT)  # problems that the service names only after a wait or a count of its own


class PagerOptions(NamedTuple):
    kinds: Collection[Kind]
    console: str
    burst: float  # a burst is over after this long with no news
    max_wait: float
    patience: float  # how long a problem must last, and how long a problem or the guard must stay away


def next_message(state: PagerState, options: PagerOptions, now: float, *, gathering: bool) -> Message | None:
    """Marks the message's conditions as paged. `gathering` holds it back, since their cause is about to be known."""
    conditions = state.conditions
    for key in [key for key, condition in conditions.items() if _needs_no_page(condition, state, options, now)]:
        del conditions[key]
    roots = causes.find(conditions)
    _follow_causes(conditions, roots, now)
    news = _news(conditions, roots, options, now)
    ends = {
        key: condition for key, condition in conditions.items() if _may_resolve(condition, conditions, options, now)
    }
    if not (news or ends):
        state.burst_began = None
        return None
    state.burst_began = min(state.burst_began or now, now)
    is_over = now - max(condition.changed_at for condition in (news | ends).values()) >= options.burst
    # Without `apply`, jobs start on faulty nodes, and the service has waited a minute already.
    longest = options.max_wait / (2 if any(condition.facts.problem == "apply" for condition in news.values()) else 1)
    if (not is_over or (gathering and news)) and now - state.burst_began < longest:
        return None
    state.burst_began = None
    return _page(state, options, now, news | ends, roots)


def _needs_no_page(condition: Condition, state: PagerState, options: PagerOptions, now: float) -> bool:
    kind = condition.facts.kind
    if condition.alert is not None:
        return False
    is_wanted = kind in options.kinds or (condition.facts.problem == FLEET_SILENT and "incident" in options.kinds)
    if state.shadow or not is_wanted:
        return True
    if condition.ended_at is None:
        return False
    if kind in ("guard", "escalate", "overdue") and _is_withheld(condition, options, now):
        return True
    if kind == "escalate" and condition.facts.rule == "checks" and problem_key("checks") in state.conditions:
        return True  # the service lifted it when it came to suspect the test
    return kind == "problem" or (kind == "guard" and condition.ended_at - condition.since < options.patience)


def _is_withheld(condition: Condition, options: PagerOptions, now: float) -> bool:
    """A consequence has `patience` in which to end after its cause. If it lasts, it needs a page of its own."""
    ceased = condition.unexplained_at
    return condition.is_explained or (ceased is not None and now - ceased < options.patience)


def _follow_causes(conditions: dict[str, Condition], roots: dict[str, str], now: float) -> None:
    for key, condition in conditions.items():
        if condition.is_explained and key not in roots:
            condition.unexplained_at = now
        condition.is_explained = key in roots
        root = conditions[roots[key]] if key in roots else None
        # These two stay on record, so they join their cause's alert and are named when that is resolved.
        if root and root.alert is not None and condition.facts.kind in ("incident", "job"):
            condition.alert = root.alert
            if condition.facts.kind == "incident":
                root.came_with = [*root.came_with, key]
            else:
                condition.came_with = [roots[key]]


def _news(
    conditions: dict[str, Condition], roots: dict[str, str], options: PagerOptions, now: float
) -> dict[str, Condition]:
    unpaged = {key: condition for key, condition in conditions.items() if condition.alert is None}
    own = {key: condition for key, condition in unpaged.items() if not _is_withheld(condition, options, now)}
    is_severe = any(
        condition.facts.kind == "incident" or condition.facts.problem in _SETTLED for condition in own.values()
    )
    news = {
        key: condition
        for key, condition in own.items()
        if condition.facts.kind != "problem" or is_severe or now - condition.since >= options.patience
    }
    while followers := {key: unpaged[key] for key in unpaged.keys() - news.keys() if roots.get(key) in news}:
        news |= followers
    return {key: condition for key, condition in unpaged.items() if key in news}


def _may_resolve(condition: Condition, conditions: dict[str, Condition], options: PagerOptions, now: float) -> bool:
    """What came with a cause goes with it: the guard clears long before the last nodes of a leaf are back."""
    if condition.alert is None or condition.ended_at is None:
        return False
    if roots := [conditions[key] for key in condition.came_with if key in conditions]:
        return all(_may_resolve(root, conditions, options, now) for root in roots)
    return condition.facts.kind not in _FLAPPING or now - condition.ended_at >= options.patience


def _page(
    state: PagerState, options: PagerOptions, now: float, paged: dict[str, Condition], roots: dict[str, str]
) -> Message:
    opened = {key: condition for key, condition in paged.items() if condition.ended_at is None}
    ended = [state.conditions.pop(key) for key in paged if key not in opened]
    text = wording.compose(state.cluster, options.console, list(opened.values()), ended)
    message = Message(at=now, title=text.title, body=text.body)
    if opened:
        # From the clock, so that a pager that has lost its file reuses no id that a target knows.
        number = state.last_alert = max(state.last_alert + 1, int(now * 1000))
        own = wording.compose(state.cluster, options.console, list(opened.values()), [])
        alert = Alert(id=number, cluster=state.cluster, since=now, keyed=True, **own._asdict())
        message.opens = state.alerts[number] = alert
        incidents = [key for key, condition in opened.items() if condition.facts.kind == "incident"]
        for key, condition in opened.items():
            condition.alert = number
            if condition.facts.kind in (*_FLAPPING, "job"):
                condition.came_with = incidents
            if key in roots and condition.facts.kind != "incident":
                condition.came_with = list(dict.fromkeys([*condition.came_with, roots[key]]))
    still_open = {condition.alert for condition in state.conditions.values()}
    message.closes = [state.alerts.pop(number) for number in list(state.alerts) if number not in still_open]
    return message
