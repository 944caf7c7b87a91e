"""A data folder that release 0.1.0 made is carried on under rules that decide otherwise."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

from faultledger.core.policy import builtin_defaults
from faultledger.embedded.process import FAULTLEDGER
from tests.embedded.running import Up
from tests.support import ROOT, clean_environment, eventually, released_command
from tests.upgrade.make_dump import job_on

CLUSTER = "/v1/clusters/default"
# In every process of the new release, a mild `once` fault lasts a day. It lasted five seconds.
OTHER_RULES = "from faultledger.core.faults import judging; judging.ONCE_TTL = 86_400_000_000"


def post(up, *entries):
    return up.request("POST", f"{CLUSTER}/entries?wait=30", json=entries)["decisions"]


def decisions(up):
    return up.request("GET", f"{CLUSTER}/decisions")["items"]


def mild(node):
    return {"node": node, "code": "mild", "level": "SubHealthFault", "assertion": "once"}


@pytest.mark.slow
def test_a_released_data_folder_is_carried_on_under_other_rules(tmp_path):
    data, archive, old = tmp_path / "data", tmp_path / "archive", released_command()
    (tmp_path / "sitecustomize.py").write_text(OTHER_RULES)
    old_env = {"FAULTLEDGER_DATA_DIR": str(data)}
    new_env = old_env | {"PYTHONPATH": str(tmp_path)}

    def run(command, env, *args, check=True):
        options = {"env": clean_environment(env), "cwd": tmp_path, "capture_output": True, "text": True}
        done = subprocess.run([*command, *map(str, args)], **options)
        assert not (check and done.returncode), done.stderr
        return done

    def new(*args, **options):
        return run(FAULTLEDGER, new_env, *args, **options)

    def move_to_archive(command, env):
        run(command, env, "archive", "--before", datetime.now(UTC).isoformat(), "--to", archive)

    with Up(tmp_path, argv=[old, "up", "--data-dir", data, "--port", 0, "--workers", 1]) as up:
        post(up, *({"type": "node", "node": node, "devices": ["0", "1"]} for node in ("pod-0", "pod-1", "spare")))
        post(up, {"node": "archived", "code": "xid-54"}, {"node": "archived", "code": "xid-54"})
        move_to_archive([old], old_env)
        post(up, mild("before"))
        eventually(lambda: ("release", "before") in up.streamed())
        post(up, job_on("pod-0", "pod-1"), {"node": "pod-1", "device": "1", "code": "xid-54"})
        post(up, {"type": "agent", "job": "llm", "recovery": 1, "message": "stopped"})
        eventually(lambda: decisions(up)[-1]["action"] == "global_fault")
        post(up, {"type": "hold", "node": "held", "for": 5, "reason": "a timer that spans the upgrade"})
        earlier = decisions(up)

    with Up(tmp_path, env=new_env) as up:
        eventually(lambda: ("release", "held") in [(each["action"], each.get("node")) for each in decisions(up)])
        assert up.request("GET", f"{CLUSTER}/policy")["effective"] == builtin_defaults()
        agent = {"type": "agent", "job": "llm", "recovery": 1}
        assert post(up, {**agent, "message": "offer", "strategies": ["recover"]})[1]["spares"] == ["spare"]
        result = {**agent, "message": "result", "strategy": "recover", "ok": True}
        assert post(up, job_on("pod-0", "spare"), result)[0]["action"] == "recovered"
        assert post(up, {"node": "archived", "code": "xid-54", "assertion": "recover"})[0]["action"] == "release"
        post(up, mild("after"))
        assert decisions(up)[: len(earlier)] == earlier
        assert "match the seal's digest" in new("verify").stdout

        # The rules do differ, and yet all that follows the seal is replayed as it was decided.
        new("export", "export.jsonl")
        replayed = [json.loads(line) for line in new("replay", "export.jsonl", "--json").stdout.splitlines()]
        assert ("release", "before") not in [(each["action"], each.get("node")) for each in replayed]
        later = decisions(up)[len(earlier) :]
        assert replayed[-len(later) :] == later

        page = (ROOT / "docs" / "proof.md").read_text()
        recipe = re.search(r"^### Proving a sealed part\n.*?^```sh\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]
        proof_env = new_env | {
            "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
            "OLD": f"env -u PYTHONPATH {old}",
        }
        proved = run(["sh", "-ec", recipe], proof_env).stdout
        assert [json.loads(line) for line in proved.splitlines()] == earlier[1:]  # one is archived

        with psycopg.connect(up.connection["database_url"], autocommit=True) as database:
            database.execute("SET session_replication_role = replica")
            rename = "UPDATE ledger.decisions SET decision = replace(decision, %s, %s)"
            database.execute(rename, ('"before"', '"altered"'))
            assert "a sealed decision" in new("verify", check=False).stderr
            database.execute(rename, ('"altered"', '"before"'))

        nodes = up.request("GET", f"{CLUSTER}/nodes")
        new("rebuild")
        assert up.request("GET", f"{CLUSTER}/nodes") == nodes
        move_to_archive(FAULTLEDGER, new_env)
        assert post(up, {"node": "last", "code": "xid-54"})[0]["action"] == "isolate"
        new("rebuild")
        new("verify")
