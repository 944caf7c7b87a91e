"""When a message is due, and which concerns it tells of."""

from collections.abc import Collection
from typing import NamedTuple

from faultledger.notify.paging import causes, wording
from faultledger.notify.paging.memory import FLEET_SILENT, Alert, Concern, Kind, Memory, Message, problem_key

_FLICKERING = ("guard", "problem")
_SETTLED = ("apply", "checks", FLEET_SILENT)  # problems that the service names only after a wait or a count of its own


class Terms(NamedTuple):
    kinds: Collection[Kind]
    console: str
    burst: float  # a burst is over after this long with no news
    max_wait: float
    patience: float  # how long a problem must last, and how long a problem or the guard must stay away


def next_message(memory: Memory, terms: Terms, now: float, *, gathering: bool) -> Message | None:
    """Marks the message's concerns as told. `gathering` holds it back, since their cause is about to be known."""
    concerns = memory.concerns
    for key in [key for key, concern in concerns.items() if _is_not_worth_telling(concern, memory, terms, now)]:
        del concerns[key]
    roots = causes.find(concerns)
    _follow_causes(concerns, roots, now)
    news = _news(concerns, roots, terms, now)
    ends = {key: concern for key, concern in concerns.items() if _may_resolve(concern, concerns, terms, now)}
    if not (news or ends):
        memory.burst_began = None
        return None
    memory.burst_began = min(memory.burst_began or now, now)
    is_over = now - max(concern.changed_at for concern in (news | ends).values()) >= terms.burst
    # Without `apply`, jobs start on faulty nodes, and the service has waited a minute already.
    longest = terms.max_wait / (2 if any(concern.facts.problem == "apply" for concern in news.values()) else 1)
    if (not is_over or (gathering and news)) and now - memory.burst_began < longest:
        return None
    memory.burst_began = None
    return _tell(memory, terms, now, news | ends, roots)


def _is_not_worth_telling(concern: Concern, memory: Memory, terms: Terms, now: float) -> bool:
    kind = concern.facts.kind
    if concern.alert is not None:
        return False
    is_wanted = kind in terms.kinds or (concern.facts.problem == FLEET_SILENT and "incident" in terms.kinds)
    if memory.shadow or not is_wanted:
        return True
    if concern.ended_at is None:
        return False
    if kind in ("guard", "escalate", "overdue") and _is_withheld(concern, terms, now):
        return True
    if kind == "escalate" and concern.facts.rule == "checks" and problem_key("checks") in memory.concerns:
        return True  # the service lifted it when it came to suspect the test
    return kind == "problem" or (kind == "guard" and concern.ended_at - concern.since < terms.patience)


def _is_withheld(concern: Concern, terms: Terms, now: float) -> bool:
    """A consequence has `patience` in which to end after its cause. If it lasts, it needs a page of its own."""
    ceased = concern.unexplained_at
    return concern.is_explained or (ceased is not None and now - ceased < terms.patience)


def _follow_causes(concerns: dict[str, Concern], roots: dict[str, str], now: float) -> None:
    for key, concern in concerns.items():
        if concern.is_explained and key not in roots:
            concern.unexplained_at = now
        concern.is_explained = key in roots
        root = concerns[roots[key]] if key in roots else None
        # These two stay on record, so they join their cause's alert and are named when that is resolved.
        if root and root.alert is not None and concern.facts.kind in ("incident", "job"):
            concern.alert = root.alert
            if concern.facts.kind == "incident":
                root.came_with = [*root.came_with, key]
            else:
                concern.came_with = [roots[key]]


def _news(concerns: dict[str, Concern], roots: dict[str, str], terms: Terms, now: float) -> dict[str, Concern]:
    untold = {key: concern for key, concern in concerns.items() if concern.alert is None}
    own = {key: concern for key, concern in untold.items() if not _is_withheld(concern, terms, now)}
    is_grave = any(concern.facts.kind == "incident" or concern.facts.problem in _SETTLED for concern in own.values())
    news = {
        key: concern
        for key, concern in own.items()
        if concern.facts.kind != "problem" or is_grave or now - concern.since >= terms.patience
    }
    while followers := {key: untold[key] for key in untold.keys() - news.keys() if roots.get(key) in news}:
        news |= followers
    return {key: concern for key, concern in untold.items() if key in news}


def _may_resolve(concern: Concern, concerns: dict[str, Concern], terms: Terms, now: float) -> bool:
    """What came with a cause goes with it: the guard clears long before the last nodes of a leaf are back."""
    if concern.alert is None or concern.ended_at is None:
        return False
    if roots := [concerns[key] for key in concern.came_with if key in concerns]:
        return all(_may_resolve(root, concerns, terms, now) for root in roots)
    return concern.facts.kind not in _FLICKERING or now - concern.ended_at >= terms.patience


def _tell(memory: Memory, terms: Terms, now: float, told: dict[str, Concern], roots: dict[str, str]) -> Message:
    opened = {key: concern for key, concern in told.items() if concern.ended_at is None}
    ended = [memory.concerns.pop(key) for key in told if key not in opened]
    text = wording.compose(memory.cluster, terms.console, list(opened.values()), ended)
    message = Message(at=now, title=text.title, body=text.body)
    if opened:
        # From the clock, so that a pager that has lost its file reuses no id that a target knows.
        number = memory.last_alert = max(memory.last_alert + 1, int(now * 1000))
        own = wording.compose(memory.cluster, terms.console, list(opened.values()), [])
        alert = Alert(id=number, cluster=memory.cluster, since=now, keyed=True, **own._asdict())
        message.opens = memory.alerts[number] = alert
        incidents = [key for key, concern in opened.items() if concern.facts.kind == "incident"]
        for key, concern in opened.items():
            concern.alert = number
            if concern.facts.kind in (*_FLICKERING, "job"):
                concern.came_with = incidents
            if key in roots and concern.facts.kind != "incident":
                concern.came_with = list(dict.fromkeys([*concern.came_with, roots[key]]))
    still_open = {concern.alert for concern in memory.concerns.values()}
    message.closes = [memory.alerts.pop(number) for number in list(memory.alerts) if number not in still_open]
    return message
