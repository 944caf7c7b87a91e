import msgspec
import pytest

from faultledger.schedulers.kubernetes.pods import read_pod


def pod(container=None, spec=None, **metadata):
    spec = {"nodeName": "a", "containers": [{"name": "main", **(container or {})}], **(spec or {})}
    return read_pod(msgspec.json.encode({"metadata": {"name": "p", "namespace": "n", **metadata}, "spec": spec}))


@pytest.mark.parametrize(
    ("container", "spec", "may_have_gpus"),
    [
        ({"resources": {"limits": {"cpu": "2"}}}, {}, False),
        ({"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]}, {}, False),
        ({"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}, {}, True),
        ({"securityContext": {"privileged": True}}, {}, True),
        ({}, {"initContainers": [{"name": "side", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]}, True),
        ({}, {"volumes": [{"name": "kfd", "hostPath": {"path": "/dev/kfd"}}]}, True),
        ({}, {"resourceClaims": [{"name": "gpu"}]}, True),
    ],
)
def test_whether_a_pod_may_have_gpus(container, spec, may_have_gpus):
    found = pod(container, spec)
    assert (found.has_devices or found.may_reach_devices) == may_have_gpus


def test_a_pod_that_cannot_be_killed_holds_no_reboot_up():
    assert not pod(deletionTimestamp="2020-01-01T00:00:00Z").is_work
    assert pod(deletionTimestamp="2999-01-01T00:00:00Z").is_work
