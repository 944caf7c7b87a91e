"""Reads text as a file would be read, for the tests of every format."""

import dataclasses
import io
import json
from datetime import UTC, datetime
from pathlib import Path

from faultledger.formats.options import BadRecord, read_options
from faultledger.formats.reading import read
from faultledger.model.decisions import as_json
from faultledger.offline.history_file import HistoryFile
from faultledger.offline.replay import replay

NOW = datetime(2026, 6, 1, tzinfo=UTC)
INPUTS = Path(__file__).with_name("inputs")  # synthetic files, in the shapes that operators bring
CASES = Path(__file__).parent.with_name("cases")


class Trickle(io.RawIOBase):
    """A pipe that gives a few bytes at a time."""

    def __init__(self, data, size):
        self._pieces = (data[start : start + size] for start in range(0, len(data), size))

    def read(self, size=-1):
        return next(self._pieces, b"")


def items(data, format=None, *, history=False, notes=None, piece=None, follows=False, **options):
    if not isinstance(data, str | bytes):
        data = json.dumps(data)
    data = data.encode() if isinstance(data, str) else data
    note = (notes if notes is not None else []).append
    settled = dataclasses.replace(read_options(**options), now=lambda: NOW, history=history, note=note)
    settled = dataclasses.replace(settled, follows=follows, summarises=notes is not None)
    return [item for _, item in read(Trickle(data, piece) if piece else io.BytesIO(data), format, settled)]


def entries(data, format=None, **options):
    found = items(data, format, **options)
    assert [item for item in found if isinstance(item, BadRecord)] == []
    return found


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def decided(tmp_path, data, format=None, policy=None, until=None, **options):
    """(action, node, device) of each decision in a replay."""
    path = tmp_path / "input"
    path.write_text(data if isinstance(data, str) else "\n".join(map(json.dumps, data)))
    with HistoryFile(path, format, read_options(**options)) as history:
        decisions = [as_json(issued.decision) for issued in replay(history, policy, until)]
    assert history.rejected == 0
    return [(decision["action"], decision.get("node"), decision.get("device")) for decision in decisions]
