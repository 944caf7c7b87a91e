"""`replay` folds a file's start while a fork reads the rest, and comes to the same decisions."""

import json
import os

import pytest

from faultledger.errors import UserError
from faultledger.offline import history_file, replay
from faultledger.offline.history_file import HistoryFile
from faultledger.offline.read_aside import HistoryReadAside
from faultledger.progress import unwatched

ORDERED = [{"id": str(n), "node": f"n{n}", "code": "xid-54", "at": 1000 + n} for n in range(40)]
FILES = {
    "in order": ORDERED,
    "the last line is the first": [*ORDERED, {"node": "n30", "code": "xid-54", "at": 5}],
    "the last line is a duplicate": [*ORDERED, ORDERED[0] | {"at": 2000}],
    "the last lines are bad": [*ORDERED, {"node": "a"}, ORDERED[0] | {"node": "b", "at": 2000}],
    "the first lines have no time": [*({"node": f"m{n}", "code": "xid-54"} for n in range(10)), *ORDERED],
}


@pytest.mark.parametrize("until", [None, 1002 * 10**6])
@pytest.mark.parametrize("entries", FILES.values(), ids=FILES)
def test_the_decisions_are_those_of_the_whole_file(entries, until, tmp_path, monkeypatch):
    monkeypatch.setattr(history_file, "BATCH_ROWS", 8)
    monkeypatch.setattr(replay, "_DRAIN_EVERY", 2)
    lines = [json.dumps(entry) + "\n" for entry in entries]
    (tmp_path / "file").write_text("".join(lines))
    summary, rejections = replay.ReplayTotals(), []
    with HistoryFile(tmp_path / "file", on_rejection=rejections.append) as whole:
        expected = list(replay.replay(whole, None, until, summary))

    # The reader stops before its last batch until the fold has begun.
    (wait, go_on), store, heard = os.pipe(), HistoryFile._store, []

    def store_slowly(history, batch, census):
        if history.count + len(batch) > len(ORDERED) - 8 >= history.count:
            os.read(wait, 1)
        store(history, batch, census)

    monkeypatch.setattr(HistoryFile, "_store", store_slowly)
    with HistoryReadAside(tmp_path / "file", on_rejection=heard.append) as aside:
        pieces, totals = replay.replay_while_reading(aside, None, until, lambda *_: os.write(go_on, b"."))
        assert [issued for piece in pieces for issued in piece] == expected
    os.close(wait), os.close(go_on)
    assert (totals, heard, aside.rejected, aside.duplicates) == (summary, rejections, whole.rejected, whole.duplicates)


def test_the_readers_error_is_the_commands(tmp_path):
    with HistoryReadAside(tmp_path / "none") as aside, pytest.raises(UserError, match=r"cannot read .*none"):
        replay.replay_while_reading(aside, None, None, unwatched)
