"""The agent's entries, read and folded as the service would."""

import json

from tests.node.machines import GPUS, Watch
from tests.support import run_cli


def decisions(text):
    done = run_cli("replay", "-", "--json", input=text)
    assert done.stderr == ""
    lines = map(json.loads, done.stdout.splitlines())
    return [(line["action"], line.get("device")) for line in lines if "action" in line]


def test_what_check_prints(machine):
    flags = ("agent", "--check", "--verify", "--root", machine.root)
    machine.add_amd().add_ports()
    assert decisions(run_cli(*flags).stdout) == []
    machine.write(machine.pci(GPUS[3]), {"current_link_width": 8})
    assert decisions(run_cli(*flags).stdout) == [("cordon", "3")]


def test_a_gpu_that_needs_a_reset_and_then_is_sound(machine):
    watch = Watch(machine.add_nvidia())
    machine.gpu(1).update(mig={"0": "MIG-a"})
    machine.gpu(5).update(recovery=1)
    watch.look()
    machine.gpu(5).update(recovery=0)
    watch.look()
    entries = [*watch.entries, watch.checker.answer(watch.verify())]
    made = decisions("\n".join(map(json.dumps, entries)))
    assert made[:2] == [("isolate", "5"), ("repair", "5")]
    assert ("release", "5") in made
