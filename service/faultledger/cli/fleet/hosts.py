"""The nodes that a listing is asked for. The words of an order are expanded by the service."""

import re

from faultledger.client import Client, ServiceError
from faultledger.formats.fields.hostlist import expand
from faultledger.model.values import MAX_NAME_BYTES

LIST_SYNTAX = re.compile(r"[\s,\[\]]")


def nodes_meant(client: Client, words: list[str]) -> list[str]:
    """Each word is a host list, unless a node has that very name: names may hold spaces, commas and brackets."""
    exact = {word: None for word in dict.fromkeys(words) if LIST_SYNTAX.search(word) and _is_known(client, word)}
    lists = [word for word in words if word not in exact]
    return [*exact, *(expand(lists) if lists else [])]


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
