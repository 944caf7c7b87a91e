import json
import shlex
import sys

import psutil
import pytest

from faultledger.node.machine.programs import MAX_OUTPUT_BYTES, Programs
from faultledger.node.settings import SiteCommand
from tests.node.machines import GPUS, Watch
from tests.support.waiting import eventually


def dcgm(*results, status=0, top="DCGM Diagnostic", name="memory", summary=None):
    tests = [{"name": name, "results": list(results), "test_summary": summary or {"status": "Pass"}}]
    document = {top: {"test_categories": [{"category": "Hardware", "tests": tests}]}}
    return f"echo {shlex.quote(json.dumps(document))}; exit {status}"


def failed(severity, **warning):
    return {
        "entity_id": 3,
        "status": "Fail",
        "warnings": [{"warning": "GPU 3 miscompared", "error_severity": severity} | warning],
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
        ("dcgm", dcgm(failed(5, error_id=46), status=226), False, "miscompared"),
        ("dcgm", dcgm(failed(5, error_id=112), status=226), False, "miscompared"),
        ("dcgm", dcgm(failed(6, error_id=25), status=226), None, "miscompared"),
        ("dcgm", dcgm({"status": "Pass"}, summary=failed(2), status=226), False, "memory: GPU 3 miscompared"),
        (
            "dcgm",
            dcgm({"status": "Fail", "warnings": [{"warnings": "bad", "error_severity": 2}]}),
            False,
            "memory: bad",
        ),
        ("dcgm", dcgm({"status": "Fail", "warnings": "is disabled"}, name="Persistence Mode"), None, "is disabled"),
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


PASSES, FAILS = dcgm({"status": "Pass"}), dcgm(failed(2), status=205)
NO_ENGINE = "echo 'Error: Unable to connect to host engine. Host engine connection invalid/disconnected.'; exit 235"
NARROW = dcgm(failed(5, error_id=46, warning="GPU 0 is running at PCI link width 8X, which is below"), status=226)


def add_dcgmi(machine, first, later=None):
    """Returns what gives the arguments of each run."""
    runs = machine.root / "runs"
    script = f'echo "$@" >> {runs}; if [ $(wc -l < {runs}) = 1 ]; then {first}; else {later or first}; fi'
    machine.add_nvidia(GPUS[:1], switches=0).add_program("dcgmi", script)
    return lambda: runs.read_text().splitlines() if runs.exists() else []


@pytest.mark.parametrize(
    ("first", "later", "ok", "tries", "said"),
    [
        (PASSES, None, True, 1, "filesystems, dcgm (memory)"),
        (FAILS, None, False, 2, "dcgm: memory: GPU 3 miscompared; passed: gpu-count"),
        (FAILS, PASSES, True, 2, "at the second try, after: memory: GPU 3 miscompared"),
        (FAILS, NO_ENGINE, None, 2, "it failed (memory: GPU 3 miscompared), and then could not tell"),
        (NO_ENGINE, None, True, 2, "not tested: dcgm (dcgmi ended with exit status 235: Error: Unable to connect"),
        (NO_ENGINE, PASSES, True, 2, "dcgm (memory; at the second try"),
        (NARROW, None, True, 2, "not tested: dcgm (memory: GPU 0 is running at PCI link width 8X"),
        ("kill -9 $$", None, None, 2, "signal 9"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_dcgm_runs_by_default_and_gets_a_second_try(machine, first, later, ok, tries, said):
    runs = add_dcgmi(machine, first, later)
    watch = Watch(machine)
    assert watch.checker.has_load_tests()
    verdict = watch.verify()
    assert (verdict.ok, runs(), watch.open) == (ok, ["diag -r 2 --json"] * tries, {})
    assert said in verdict.message


def test_the_default_gives_way_to_the_settings(machine):
    runs = add_dcgmi(machine, PASSES)
    assert "not tested: dcgm (it is in `skip`)" in Watch(machine, skip=["dcgm"]).verify().message
    own = SiteCommand(name="long", run=["dcgmi diag -r 3 -j"], kind="dcgm", when="verify")
    assert (Watch(machine, commands=[own]).verify().ok, runs()) == (True, ["diag -r 3 -j"])
    machine.remove_pci(GPUS[0])
    assert not Watch(machine).checker.has_load_tests()


def test_the_verdict_says_that_nothing_loaded_the_gpus(machine, monkeypatch):
    monkeypatch.setenv("PATH", str(machine.root / "bin"))
    verdict = Watch(machine.add_nvidia(GPUS[:1], switches=0)).verify()
    assert verdict.message == (
        "passed: gpu-count, pcie, nvidia, memory, filesystems; not tested: the accelerators under load "
        "(dcgmi is not installed, and the settings have no `verify` command)"
    )


@pytest.mark.parametrize(("has_its_own", "ok"), [(False, True), (True, None)])
def test_no_load_test_runs_beside_a_process_that_uses_the_gpus(machine, has_its_own, ok):
    runs = add_dcgmi(machine, PASSES)
    machine.add_process(70, "nvidia-persiste", "/dev/nvidia0")
    machine.add_process(77, "python", "/dev/nvidia0")
    own = SiteCommand(name="long", run="dcgmi diag -r 3 -j", kind="dcgm", when="verify")
    verdict = Watch(machine, commands=[own] * has_its_own).verify()
    assert (verdict.ok, verdict.in_use, runs()) == (ok, True, [])
    assert "the GPUs are in use by python (77)" in verdict.message


def test_an_error_that_the_load_brings_out_fails_the_node(machine):
    add_dcgmi(machine, f"echo 1 > {machine.root}/sys/devices/system/edac/mc/mc0/ue_count; {PASSES}")
    assert Watch(machine).verify().message.startswith("host-memory-uncorrectable")
