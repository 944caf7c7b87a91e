import csv
import io
import json
import os
import subprocess

import pytest

from faultledger.cli.audit.report import as_csv
from faultledger.embedded.process import FAULTLEDGER
from faultledger.store.history.results import Rows
from tests.audit.histories import DATABASE_ONLY, REST_ONLY, report
from tests.support import clean_environment


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", "a\n=1", 'a;"=1'])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_no_text_becomes_a_formula_however_the_file_is_split(text, delimiter):
    written = as_csv(Rows(["first", "second"], [[text, text]]))
    cells = [cell for row in csv.reader(io.StringIO(written, newline=""), delimiter=delimiter) for cell in row]
    assert not [cell for cell in cells if cell.strip().startswith(("=", "+", "-", "@"))]


def test_other_cells_are_left_alone():
    assert as_csv(Rows(["a", "b", "c", "d"], [["gpu-1", -1.5, None, "x = 1"]])) == "a,b,c,d\r\ngpu-1,-1.5,,x = 1\r\n"


def test_a_terminal_gets_no_escape_sequence_and_a_pipe_gets_the_text(cluster):
    cluster.post(report("a", "x\x1b[2J\x9b1m", level="SeparateNPU"))
    command = ("report", "--table", "codes", "--csv", "-")
    assert "x\x1b[2J\x9b1m" in cluster.run(*command).stdout
    screen, terminal = os.openpty()
    env = clean_environment({**cluster.service.env, "FAULTLEDGER_CLUSTER": cluster.name})
    subprocess.run([*FAULTLEDGER, *command], stdout=terminal, env=env, check=True)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert r"x\x1b[2J\x9b1m" in shown and "\x1b" not in shown


def test_the_command(cluster, tmp_path):
    assert "Decisions               none" in cluster.run("report").stdout
    code = "=HYPERLINK(1)"
    cluster.post(report("@nöde", code, level="SeparateNPU"), report("b", code, level="SeparateNPU"))
    cluster.post(report("b", code, "recover"))
    for env in (REST_ONLY, DATABASE_ONLY):
        cluster.run("report", "--table", "outages", "--csv", tmp_path / "out.csv", env=env)
        rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
        assert [(row["node"], row["reason"], row["ended_at"][-1:]) for row in rows] == [
            ("'@nöde", f"'{code}: must be out of service until it is fixed", ""),
            ("b", f"'{code}: must be out of service until it is fixed", "Z"),
        ]
    summary = cluster.get("/report")
    assert (summary["outages"], summary["nodes_out_now"], summary["peak_nodes_out"]) == (2, 1, 2)
    [row] = json.loads(cluster.run("report", "--table", "codes", "--json", env=REST_ONLY).stdout)
    assert (row["code"], row["faults"], row["nodes"]) == (code, 2, 2)
    assert cluster.http.get("/report/tokens").status_code == 400
