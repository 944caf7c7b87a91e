"""Finds the scheduler's name for a node."""

from collections import defaultdict
from collections.abc import Iterable

from faultledger.model.names import name_key


class NodeNames:
    def __init__(self, names: Iterable[str]) -> None:
        self._by_key: dict[str, list[str]] = defaultdict(list)
        self._by_host: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_key[name_key(name)].append(name)
            self._by_host[name_key(name).partition(".")[0]].append(name)

    def find(self, name: str) -> str | None:
        """The same name in any case, else the same host with or without its domain. Never one of several."""
        key = name_key(name)
        host, dot, _ = key.partition(".")
        found = self._by_key.get(key) or (self._by_key if dot else self._by_host).get(host, [])
        if name in found:
            return name
        return found[0] if len(found) == 1 else None
