"""Readers of the options that these commands share."""

from collections.abc import Iterable, Sequence

from faultledger.errors import UserError
from faultledger.model.names import nearest
from faultledger.model.times import parse_duration


def seconds(option: str, text: str) -> float:
    try:
        value = parse_duration(text)
    except ValueError as error:
        raise UserError(f"{option}: {error}") from None
    if not 0 < value <= 86_400:
        raise UserError(f"{option} must be more than 0 and at most 24h")
    return value


def chosen(given: Iterable[str], choices: Sequence[str], complaint: str) -> set[str]:
    """The values of an option that is repeated or has commas. `complaint` has `{}` for one that is no choice."""
    values = {value.strip().lower() for text in given for value in text.split(",")}
    for value in sorted(values.difference(choices)):
        raise UserError(complaint.format(value) + (nearest(value, choices) or f": use {', '.join(choices)}"))
    return values
