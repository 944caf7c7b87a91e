"""From the words on a command line to the nodes that they mean."""

import re
from itertools import islice

from faultledger.cli.common import show, warn
from faultledger.client import Client, ServiceError
from faultledger.formats.fields.hostlist import expand
from faultledger.model.names import name_key
from faultledger.model.values import MAX_NAME_BYTES

LIST_SYNTAX = re.compile(r"[\s,\[\]]")

_ALIASES_TRIED = 100
_UNKNOWN_SHOWN = 8


def nodes_meant(client: Client, words: list[str]) -> list[str]:
    """Each word is a host list, unless a node has that very name: names may hold spaces, commas and brackets."""
    exact = {word: None for word in dict.fromkeys(words) if LIST_SYNTAX.search(word) and _is_known(client, word)}
    lists = [word for word in words if word not in exact]
    return [*exact, *(expand(lists) if lists else [])]


def warn_of_unknown(client: Client, nodes: list[str]) -> None:
    """An order for a mistyped name is logged like any other, and does nothing."""
    listed = {name_key(each.node) for each in client.nodes()}
    unlisted = [node for node in nodes if name_key(node) not in listed][:_ALIASES_TRIED]
    if unknown := list(islice((node for node in unlisted if not _is_known(client, node)), _UNKNOWN_SHOWN)):
        warn(f"check the spelling: nothing is known of {show(unknown)}")


def _is_known(client: Client, name: str) -> bool:
    if not name.strip() or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
        return False
    try:
        client.node(name)
    except ServiceError as error:
        if error.status == 404:
            return False
        raise
    return True
