"""Which count of devices the inventory is sent: only one of whole devices, from a node that is there to be counted."""

import threading
from types import SimpleNamespace

import msgspec
import pytest

from faultledger.model.view_types import InventoryView
from faultledger.schedulers.inventory.changes import changes
from faultledger.schedulers.inventory.sync import InventorySync
from faultledger.schedulers.kubernetes import inventory as kubernetes
from faultledger.schedulers.kubernetes.objects import KubeNode
from faultledger.schedulers.slurm import inventory as slurm

GPU = "nvidia.com/gpu"


def sent(fleet, listed, *, low=None, checks=False):
    devices = [str(number) for number in range(listed)]
    row = InventoryView(
        node="a",
        aliases=[],
        devices=devices,
        described=checks,
        rack=None,
        domains={},
        labels={},
        checks=checks,
        low_count=low,
    )
    entries = [change.entry for change in changes(fleet, [row])]
    assert all(entry.observed is True for entry in entries)
    return entries[0].device_count if entries else None


def on_slurm(gres, state="IDLE"):
    return slurm.parse(f"NodeName=a Arch=x\n   Gres={gres}\n   State={state} TmpDisk=0\n", "", {})


def on_kubernetes(capacity, labels=None, allocatable=None, ready="True"):
    status = {
        "capacity": capacity,
        "allocatable": allocatable or {},
        "conditions": [{"type": "Ready", "status": ready}],
    }
    node = msgspec.convert({"metadata": {"name": "a", "labels": labels or {}}, "spec": {}, "status": status}, KubeNode)
    return kubernetes.read_machines(SimpleNamespace(resources=lambda: [node]), {}, [])


def test_a_low_count_is_sent_once_and_again_when_it_is_back():
    assert sent(on_slurm("gpu:7"), 8) == 7
    assert sent(on_slurm("gpu:7"), 8, low=7) is None
    assert sent(on_slurm("gpu:0"), 8, low=7) == 0
    assert sent(on_slurm("gpu:8"), 8, low=0) == 8
    assert sent(on_slurm("gpu:8"), 8) is None


def test_an_agents_node_is_left_to_it():
    assert sent(on_slurm("gpu:7"), 8, checks=True) is None


@pytest.mark.parametrize("gres", ["(null)", "gpu:1g.10gb:7", "gpu:a100_3g20gb:2", "gpu:mi300x_cpx:16", "gpu:64"])
def test_slurm_gives_no_count_that_is_not_of_whole_gpus(gres):
    assert [sent(on_slurm(gres), listed) for listed in (0, 8)] == [None, None]


@pytest.mark.parametrize("state", ["DOWN", "IDLE+DRAIN+INVALID_REG", "IDLE+POWERED_DOWN", "DOWN+REBOOT_ISSUED"])
def test_a_node_that_is_away_has_no_low_count(state):
    assert sent(on_slurm("gpu:7", state), 8) is None
    assert sent(on_kubernetes({GPU: "0"}, ready="Unknown"), 8) is None


def test_a_live_dynamic_node_is_listed_and_a_future_one_is_not():
    [machine] = on_slurm("gpu:8", "IDLE+DYNAMIC_FUTURE").machines
    assert (machine.device_count, machine.labels) == (8, {"faultledger/elastic": "Slurm"})
    assert on_slurm("gpu:8", "FUTURE").machines == []


@pytest.mark.parametrize(
    ("capacity", "labels"),
    [
        ({GPU: "14"}, {f"{GPU}.count": "14", f"{GPU}.product": "A100-SXM4-40GB-MIG-1g.5gb"}),
        ({GPU: "6", "nvidia.com/mig-1g.10gb": "14"}, {f"{GPU}.count": "6"}),
        ({GPU: "0"}, {"nvidia.com/mig.config": "all-1g.10gb"}),
        ({GPU: "16"}, {f"{GPU}.replicas": "2"}),
        ({GPU: "16"}, {f"{GPU}.sharing-strategy": "mps"}),
        ({GPU: "16"}, {"nvidia.com/device-plugin.config": "shared"}),
        ({GPU: "16"}, {"cloud.google.com/gke-gpu-sharing-strategy": "time-sharing"}),
        ({GPU: "14"}, {"cloud.google.com/gke-gpu-partition-size": "1g.5gb"}),
        ({GPU: "0", f"{GPU}.shared": "16"}, {}),
        ({GPU: "80"}, {}),
        ({"amd.com/gpu": "16"}, {"amd.com/compute-memory-partition": "dpx_nps2"}),
    ],
)
def test_kubernetes_gives_no_count_that_is_not_of_whole_gpus(capacity, labels):
    assert [sent(on_kubernetes(capacity, labels), listed) for listed in (0, 8)] == [None, None]


def test_a_gpu_that_its_plugin_finds_unhealthy_is_listed_and_then_counted_as_missing():
    fleet = on_kubernetes({GPU: "8", "nvidia.com/mig-1g.10gb": "0"}, {f"{GPU}.count": "8"}, {GPU: "7"})
    assert [sent(fleet, listed) for listed in (0, 8)] == [8, 7]


def test_shared_gpus_are_counted_by_their_label():
    fleet = on_kubernetes({GPU: "0", f"{GPU}.shared": "32"}, {f"{GPU}.count": "8", f"{GPU}.replicas": "4"})
    assert [sent(fleet, listed) for listed in (0, 8)] == [8, None]


def test_a_count_that_dipped_while_the_gpus_were_split_is_withdrawn():
    assert sent(on_kubernetes({GPU: "0", "nvidia.com/mig-1g.10gb": "56"}), 8, low=0) == 8


def test_a_node_with_two_models_is_not_short_when_its_label_counts_the_other_one():
    assert sent(on_kubernetes({GPU: "5"}, {f"{GPU}.count": "1", f"{GPU}.replicas": "1"}), 4) is None


def test_shares_are_not_listed_while_the_operators_labels_are_away_but_a_lost_gpu_still_shows():
    labels = {f"{GPU}.deploy.gpu-feature-discovery": "true"}
    assert [sent(on_kubernetes({GPU: "16"}, labels), listed) for listed in (0, 4)] == [None, None]
    assert sent(on_kubernetes({GPU: "8"}, labels, {GPU: "7"}), 8) == 7


def test_shares_that_were_listed_before_their_labels_came_are_not_missing_gpus():
    fleet = on_kubernetes({GPU: "16"}, {f"{GPU}.count": "4", f"{GPU}.replicas": "4"})
    assert [sent(fleet, listed) for listed in (16, 5)] == [None, 4]


@pytest.mark.parametrize("label", [f"{GPU}.deploy.device-plugin", f"{GPU}.deploy.operands"])
def test_a_device_plugin_that_was_turned_off_has_lost_no_gpu(label):
    assert sent(on_kubernetes({GPU: "0"}, {f"{GPU}.count": "8", label: "false"}), 8) is None


def test_an_inventory_that_meets_a_bug_is_tried_again():
    tries, is_back, said = [], threading.Event(), []

    def source():
        tries.append(None)
        if len(tries) == 1:
            raise KeyError("capacity")
        is_back.set()
        threading.Event().wait()

    InventorySync(SimpleNamespace(warn=said.append), source, may_guess=False, grouped=True).start(0.01)
    assert is_back.wait(20) and "KeyError('capacity')" in said[0]
