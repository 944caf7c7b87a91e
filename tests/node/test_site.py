import json
import shlex
import sys

import psutil
import pytest

from faultledger.node.programs import MAX_OUTPUT_BYTES, Programs
from faultledger.node.settings import SiteCommand
from tests.node.machines import Watch
from tests.support.waiting import eventually


def dcgm(*results, status=0, top="DCGM Diagnostic"):
    tests = [{"name": "memory", "results": list(results), "test_summary": {"status": "Pass"}}]
    document = {top: {"test_categories": [{"category": "Hardware", "tests": tests}]}}
    return f"echo {shlex.quote(json.dumps(document))}; exit {status}"


def failed(severity):
    return {
        "entity_id": 3,
        "status": "Fail",
        "warnings": [{"warning": "GPU 3 miscompared", "error_severity": severity}],
    }


@pytest.mark.parametrize(
    ("kind", "script", "ok", "said"),
    [
        ("exit", "true", True, "site-mine"),
        ("exit", "echo starting; echo too slow >&2; exit 7", False, "exit status 7: too slow"),
        ("exit", "no-such-program", None, "exit status 127"),
        ("exit", "kill -9 $$", None, "signal 9"),
        ("exit", r"printf 'a\0b\377'; exit 1", False, "ab\ufffd"),
        ("nagios", "echo 'DISK WARNING'; exit 1", True, "site-mine"),
        ("nagios", "echo 'DISK CRITICAL - 1% free | free=1%'; exit 2", False, "site-mine: DISK CRITICAL - 1% free"),
        ("nagios", "echo 'no such disk'; exit 3", None, "no such disk"),
        ("nhc", 'test "$*" = "MARK_OFFLINE=0 DETACHED_MODE=0"', True, "site-mine"),
        ("nhc", "echo 'ERROR:  nhc:  Health check failed:  check_hw_ib:  down'; exit 1", False, "mine: check_hw_ib"),
        ("nhc", "exit 142", None, "timed out"),
        ("dcgm", dcgm({"status": "Pass"}, {"status": "Skip"}), True, "site-mine"),
        ("dcgm", dcgm({"status": "Pass"}, failed(2), status=205), False, "memory: GPU 3 miscompared"),
        ("dcgm", dcgm({"status": "Fail", "warnings": "bad"}, top="DCGM GPU Diagnostic"), False, "memory: bad"),
        ("dcgm", dcgm(failed(5), status=226), None, "miscompared"),
        ("dcgm", dcgm({"status": "Skip"}), None, "no test ran"),
        ("dcgm", dcgm({"status": "Pass"}, status=217), None, "exit status 217"),
        ("dcgm", """echo '{"DCGM Diagnostic": {"runtime_error": "no engine"}}'""", None, "no engine"),
        ("dcgm", "echo '| Memory | Pass |'", None, "--json"),
    ],
)
def test_a_verify_test_gives_the_verdict_and_opens_no_fault(machine, kind, script, ok, said):
    command = SiteCommand(name="mine", run=[machine.add_program("mine", script)], kind=kind, when="verify")
    watch = Watch(machine, commands=[command])
    verdict = watch.verify()
    assert (verdict.ok, watch.open) == (ok, {})
    assert said in verdict.message


def test_a_background_command(machine):
    watch = Watch(machine, commands=[SiteCommand(name="disk", run="plugin 'a b'", kind="nagios", level="separatenpu")])
    assert watch.look() == {}
    assert "cannot be run" in watch.checker.doubts()["site-disk"]
    for status, level in ((1, "SubHealthFault"), (2, "SeparateNPU"), (3, "SeparateNPU"), (0, None)):
        machine.add_program("plugin", f'test "$1" = "a b" && exit {status}')
        assert watch.look().get("site-disk") == level


def test_a_test_runs_only_for_verify_and_only_on_a_node_that_is_otherwise_sound(machine):
    mark = machine.root / "ran"
    watch = Watch(machine, commands=[SiteCommand(name="burn", run=["touch", str(mark)], when="verify")])
    watch.look()
    machine.write("sys/devices/system/edac/mc/mc0", {"ue_count": 1})
    assert (watch.verify().ok, mark.exists()) == (False, False)
    machine.write("sys/devices/system/edac/mc/mc0", {"ue_count": 0})
    assert (watch.verify().ok, mark.exists()) == (True, True)


def test_a_program_that_is_out_of_time_ends_with_its_children():
    done = Programs().run("slow", ["sh", "-c", "sleep 100 & echo $!; wait"], 1)
    assert done.status is None

    def has_ended():
        try:
            return psutil.Process(int(done.output)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(has_ended)


def test_a_child_that_keeps_the_pipe_does_not_hold_up_the_result():
    done = Programs().run("forks", ["sh", "-c", "sleep 20 & echo $!"], 60)
    child = psutil.Process(int(done.output))
    assert (done.status, child.status() != psutil.STATUS_ZOMBIE) == (0, True)
    child.kill()


def test_output_is_bounded_and_the_token_is_withheld(monkeypatch):
    monkeypatch.setenv("FAULTLEDGER_TOKEN", "secret")
    script = "import os; print(os.environ.get('FAULTLEDGER_TOKEN'), 'x' * 5_000_000)"
    done = Programs().run("loud", [sys.executable, "-c", script], 60)
    assert (done.status, done.output[:5], len(done.output)) == (0, "None ", MAX_OUTPUT_BYTES)
