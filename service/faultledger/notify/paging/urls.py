"""Lists of targets' URLs, as people type them. A URL is a secret, so an error gives only its place."""

import re

from faultledger.errors import UserError

_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_BRACKETS = {"<": ">", "[": "]", "(": ")"}
_SCHEME = re.compile(r"[a-z0-9]{2,20}://", re.IGNORECASE)
# A comma also parts one URL's recipients, so only one that a scheme follows ends a URL.
_BETWEEN = re.compile(rf"[\s,;|](?=[{_QUOTES}<]?[a-z0-9]{{2,20}}:/)", re.IGNORECASE)
_COMMENT = re.compile(r"(?:^|\s)#(?:\s|$)")
_LIST_GAP = re.compile(r"(?<=[,;])\s+")
_LINK = re.compile(r"(?:=|%20|\]\()(?:https?|file|ftp)://", re.IGNORECASE)  # as a parameter's value, such as `click`
_STRAY = re.compile(r" #| (?:and|or|[&+\\])$")  # a parameter's value may have other words
_EDGES = f" ,;|{_QUOTES}"


def urls_in(text: str, source: str) -> list[str]:
    lines = text.splitlines()
    found = []
    for number, line in enumerate(lines, 1):
        place = f"{source}, line {number}" if len(lines) > 1 else source
        if not (line := " ".join(line.split())).startswith("#"):
            line = _unwrapped(_COMMENT.split(line)[0].removeprefix("- "))
            found += [_checked(url, place) for part in _BETWEEN.split(line) if (url := _unwrapped(part))]
    return found


def _unwrapped(text: str) -> str:
    text = text.strip(_EDGES)
    closer = _BRACKETS.get(text[:1])
    if closer and text.find(closer) == len(text) - 1:
        return text[1:-1].strip(_EDGES)
    return "" if text in ("[", "]") else text


def _checked(url: str, place: str) -> str:
    if not _SCHEME.match(url):
        raise UserError(f"{place} has something that is not a URL such as slack://…, mailto://… or alertmanager://…")
    address, _, query = _LIST_GAP.sub("", url).partition("?")
    if "://" in address.partition("://")[2] or "://" in _LINK.sub("", query):
        raise UserError(
            f"{place} has two URLs with nothing between them: put each on a line of its own. "
            "If the second is a parameter's value, write its colon as %3A"
        )
    if " " in address or _STRAY.search(query):
        raise UserError(
            f"{place} has a space in a URL, or words after it. Begin each URL with its scheme, as in slack://, "
            "write a space as %20, and begin a comment with '# '"
        )
    return url
