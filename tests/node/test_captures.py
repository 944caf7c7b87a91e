"""The checks on the GPUs of five real machines."""

import pytest

from tests.node.captures import add_capture
from tests.node.machines import Watch, counted

MODELS = {
    "t4": "Tesla T4",
    "a100": "NVIDIA A100-SXM4-40GB",
    "h100": "NVIDIA H100 80GB HBM3",
    "b200": "NVIDIA B200",
    "gb200": "NVIDIA GB200",
}
pytestmark = pytest.mark.parametrize("name", MODELS)


@pytest.fixture
def capture(shared, name):
    return shared / f"data/nvidia-smi/{name}.xml"


@pytest.mark.parametrize("bridges", [0, 1])
def test_a_healthy_machine_passes_until_it_loses_a_gpu(machine, name, capture, bridges):
    addresses = add_capture(machine.add_ports(), capture, bridges=bridges)
    watch = Watch(machine)
    assert (watch.look(2), watch.verify().ok, watch.checker.doubts()) == ({}, True, {})
    assert (watch.node_entry["model"], len(watch.listed())) == (MODELS[name], len(addresses))
    machine.remove_pci(addresses[0])
    assert (watch.look(), watch.verify().ok) == ({"gpu-missing@0": "RestartNPU"}, False)


def test_a_machine_that_starts_with_a_gpu_fewer_than_the_inventory_counts(machine, capture):
    addresses = add_capture(machine.add_ports(), capture)
    machine.remove_pci(addresses[-1])
    watch = Watch(machine)
    watch.checker.expect(counted(len(addresses)))
    assert (watch.look(), watch.verify().ok) == ({"gpu-missing": "FreeRestartNPU"}, False)
