"""The commands of docs/operations.md, run as they are written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, clean_environment, eventually, need_program
from tests.support.stack import new_postgres

PAGE = (ROOT / "docs" / "operations.md").read_text()


def run_section(heading, folder, env):
    script = re.search(rf"^## {heading}\n.*?^```sh\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1]
    path = os.pathsep.join([str(Path(need_program("pg_dump")).parent), str(Path(sys.executable).parent), os.defpath])
    subprocess.run(["sh", "-ec", script], cwd=folder, env=clean_environment({**env, "PATH": path}), check=True)


@pytest.mark.slow
def test_a_backup_is_restored_on_a_new_server_and_upgraded(stack, tmp_path):
    cluster = stack.cluster()
    kept, lost = ({"id": node, "node": node, "code": "xid-54"} for node in ("kept", "lost"))
    cluster.post(kept)
    run_section("Backup", tmp_path, stack.env)
    cluster.post(lost)
    cluster.settle()
    seen = cluster.stream()[-1]["seq"]
    for part in (*stack.apis, *stack.workers, stack.postgres):
        part.kill()
    stack.redis.restart()  # so that nothing but the resync tells consumers

    with new_postgres(tmp_path) as server:
        server.ensure_database()
        moved = {"FAULTLEDGER_DATABASE_URL": server.url()}
        run_section("Restore", tmp_path, stack.env | moved)
        run_section("Upgrade", tmp_path, stack.env | moved)
        for part in (*stack.apis, *stack.workers):
            part.env |= moved
            part.start()
        answer = cluster.post(kept, lost)
        assert (answer["duplicates"], answer["accepted"]) == (1, 1)
        cluster.settle()
        news = [(each["action"], each.get("node")) for each in cluster.stream() if each["seq"] > seen]
        assert news == [("resync", None), ("isolate", "lost")]
        eventually(lambda: cluster.get("/status")["problem"] is None)


def test_every_alert_has_its_row():
    alerts = re.findall(r"- alert: (\w+)", (ROOT / "deploy" / "alerts.yml").read_text())
    assert alerts and alerts == re.findall(r"^\| `(Faultledger\w+)` \|", PAGE, re.MULTILINE)
