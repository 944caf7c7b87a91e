"""The progress of the commands that go through a whole log."""

import os
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import pytest

from faultledger.cli import long_work
from faultledger.embedded.process import FAULTLEDGER
from faultledger.progress import watched
from tests.audit.histories import report, write_lines
from tests.support import clean_environment


def test_a_log_gets_a_line_every_ten_seconds(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(long_work, "time", SimpleNamespace(monotonic=lambda: now))
    with long_work.progress_bar("Folding") as progress:
        for done in watched(range(25_000), 25_000, progress):
            now = (done + 2) // 1000  # a thousand a second
        now = 40
        progress(7000, 0)
    assert capsys.readouterr().err.splitlines() == [
        "faultledger: Folding: 40%, about 15 s left",
        "faultledger: Folding: 80%, about 5 s left",
        "faultledger: Folding: 7,000 so far",
    ]


@pytest.mark.slow
def test_a_terminal_gets_a_bar_for_each_stage(cluster, tmp_path):
    file = write_lines(tmp_path / "h.jsonl", [report("a", "xid-54", at="2024-05-01")])
    env = clean_environment(cluster.service.env | {"FAULTLEDGER_CLUSTER": f"{cluster.name}-past", "TERM": "xterm"})
    for args, stages in (
        (["replay", file], ["Reading", "Replaying"]),
        (["import", file, "--cluster", env["FAULTLEDGER_CLUSTER"]], ["Reading", "Storing", "Folding"]),
        (["verify"], ["Verifying"]),
        (["backtest", "--file", file, "--vary", "probation=1h"], ["Reading", "Backtesting"]),
    ):
        screen, terminal = os.openpty()
        with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
            with subprocess.Popen([*FAULTLEDGER, *args], env=env, stdout=subprocess.DEVNULL, stderr=stderr) as command:
                stderr.close()
                text = b""
                with suppress(OSError):  # the terminal's other end is closed
                    while piece := shown.read(65_536):
                        text += piece
            assert command.returncode == 0 and all(stage.encode() in text for stage in stages), text
