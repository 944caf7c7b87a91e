"""What an agent or `apply` is allowed and able to do. Each says so in its heartbeats, for `doctor`."""

from collections.abc import Iterable
from typing import Literal, get_args

Ability = Literal["reset", "reboot", "load-test", "evict"]


def as_text(abilities: Iterable[Ability] | None) -> str | None:
    return None if abilities is None else ",".join(abilities)


def known(text: str | None) -> str | None:
    """Without the words of a later version. None stands for a sender that has not said."""
    return None if text is None else ",".join(each for each in get_args(Ability) if each in text.split(","))
