"""When a message is due, and which concerns it tells of."""

from collections.abc import Collection
from typing import NamedTuple

from faultledger.consumers.paging import wording
from faultledger.consumers.paging.memory import Alert, Concern, Kind, Memory, Message

_FLICKERING = ("guard", "problem")


class Terms(NamedTuple):
    kinds: Collection[Kind]
    console: str
    burst: float  # a burst is over after this long with no news
    max_wait: float
    patience: float  # how long a problem must last, and how long a problem or the guard must stay away


def next_message(memory: Memory, terms: Terms, now: float, *, gathering: bool) -> Message | None:
    """Marks the message's concerns as told. `gathering` holds it back, since an incident is about to explain them."""
    concerns = memory.concerns
    for key in [key for key, concern in concerns.items() if _is_not_worth_telling(concern, memory, terms)]:
        del concerns[key]
    untold = {key: concern for key, concern in concerns.items() if concern.alert is None}
    has_incident = any(concern.facts.kind == "incident" for concern in untold.values())
    news = {
        key: concern
        for key, concern in untold.items()
        if concern.facts.kind != "problem" or has_incident or now - concern.since >= terms.patience
    }
    ends = {key: concern for key, concern in concerns.items() if _may_resolve(concern, concerns, terms, now)}
    if not (news or ends):
        memory.burst_began = None
        return None
    memory.burst_began = min(memory.burst_began or now, now)
    is_over = now - max(concern.changed_at for concern in (news | ends).values()) >= terms.burst
    if (not is_over or (gathering and news)) and now - memory.burst_began < terms.max_wait:
        return None
    memory.burst_began = None
    return _tell(memory, terms, now, news | ends)


def _is_not_worth_telling(concern: Concern, memory: Memory, terms: Terms) -> bool:
    kind = concern.facts.kind
    if concern.alert is not None:
        return False
    if memory.shadow or kind not in terms.kinds:
        return True
    if concern.ended_at is None or kind not in _FLICKERING:
        return False
    return kind == "problem" or concern.ended_at - concern.since < terms.patience


def _may_resolve(concern: Concern, concerns: dict[str, Concern], terms: Terms, now: float) -> bool:
    """What came with an incident goes with it: the guard clears long before the last nodes of a leaf are back."""
    if concern.alert is None or concern.ended_at is None:
        return False
    if incidents := [concerns[key] for key in concern.came_with if key in concerns]:
        return all(incident.ended_at is not None for incident in incidents)
    return concern.facts.kind not in _FLICKERING or now - concern.ended_at >= terms.patience


def _tell(memory: Memory, terms: Terms, now: float, told: dict[str, Concern]) -> Message:
    opened = {key: concern for key, concern in told.items() if concern.ended_at is None}
    ended = [memory.concerns.pop(key) for key in told if key not in opened]
    text = wording.compose(memory.cluster, terms.console, list(opened.values()), ended)
    message = Message(at=now, title=text.title, body=text.body)
    if opened:
        # From the clock, so that a pager that has lost its file reuses no id that a target knows.
        number = memory.last_alert = max(memory.last_alert + 1, int(now * 1000))
        own = wording.compose(memory.cluster, terms.console, list(opened.values()), [])
        message.opens = memory.alerts[number] = Alert(id=number, cluster=memory.cluster, since=now, **own._asdict())
        incidents = [key for key, concern in opened.items() if concern.facts.kind == "incident"]
        for concern in opened.values():
            concern.alert = number
            if concern.facts.kind in (*_FLICKERING, "job"):
                concern.came_with = incidents
    still_open = {concern.alert for concern in memory.concerns.values()}
    message.closes = [memory.alerts.pop(number) for number in list(memory.alerts) if number not in still_open]
    return message
