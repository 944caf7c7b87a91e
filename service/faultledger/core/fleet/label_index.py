"""The rows of one kind, by their `labels_in_index`."""

from typing import Any

from faultledger.core.fleet.rows import Row


class LabelIndex:
    """It files a row only when it is next asked, since most of the rows that jobs leave go before that."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[str, Any]] = {}  # label, key
        self._unfiled: dict[str, Row] = {}

    def changed(self, key: str, old: Row | None, new: Row | None) -> None:
        if old is not None and self._unfiled.pop(key, None) is None:
            for label in old.labels_in_index:
                if (rows := self._rows.get(label)) is not None:
                    rows.pop(key, None)
                    if not rows:
                        del self._rows[label]
        if new is not None:
            self._unfiled[key] = new

    def rows_with(self, label: str) -> dict[str, Any]:
        if self._unfiled:
            self.catch_up()
        return self._rows.get(label, {})

    def catch_up(self) -> None:
        for key, row in self._unfiled.items():
            for label in row.labels_in_index:
                self._rows.setdefault(label, {})[key] = row
        self._unfiled.clear()
