import shutil

import pytest

from tests.node.machines import NO_GID, Watch


@pytest.fixture(params=["InfiniBand", "RoCE"])
def watch(machine, request):
    return Watch(machine.add_ports(roce=request.param == "RoCE"))


def drop(machine, index, times):
    machine.write(machine.port(index), {"counters/link_downed": times})
    for interface in machine.port(index).parent.parent.glob("device/net/*"):
        machine.write(interface, {"carrier_down_count": 1 + times})


def test_a_port_that_was_up_is_missed_even_after_a_reboot(watch):
    machine = watch.machine
    assert watch.look(2) == {}
    machine.set_port(1, up=False)
    assert watch.look() == {}
    assert watch.look() == {"link-down": "SeparateNPU"}
    assert watch.open["link-down"]["message"] == "port mlx5_1:1 is DOWN (Polling)"
    machine.boot(uptime=900)
    machine.write(machine.port(1), {"counters/port_rcv_data": 0})
    watch.restart()
    assert watch.verify().ok is False
    machine.set_port(1)
    assert watch.look() == {}


def test_a_port_that_failed_before_the_first_start_shows_in_its_counters(watch):
    watch.machine.set_port(0, up=False)
    assert watch.look(2) == {"link-down": "PreSeparateNPU"}


def test_one_port_that_returns_does_not_clear_another(watch):
    watch.look()
    watch.machine.set_port(0, up=False)
    watch.machine.set_port(1, up=False)
    watch.look(2)
    watch.machine.set_port(0)
    assert watch.look() == {"link-down": "SeparateNPU"}


def test_the_settings_name_ports_and_ignore_them(watch):
    watch.restart(ports=["mlx5_4", "mlx5_9:1"])
    assert watch.look(2) == {"link-down": "PreSeparateNPU", "nic-missing": "PreSeparateNPU"}
    watch.restart(ports=["mlx5_*"], ignore=["mlx5_4", "mlx5_5:1"])
    assert watch.look() == {}


def test_a_cable_moved_to_another_port_is_no_fault(watch):
    watch.look()
    watch.machine.set_port(0, up=False)
    assert watch.look(2) != {}
    watch.machine.set_port(4)
    assert watch.look(2) == {}


def test_a_lost_card_is_named_though_the_names_shift(machine):
    machine.add_port(0, address="0000:e0:00.0")
    machine.add_port(1, address="0000:e1:00.0")
    watch = Watch(machine)
    watch.look()
    machine.remove_pci("0000:e0:00.0")
    machine.remove_pci("0000:e1:00.0")
    machine.add_port(0, address="0000:e1:00.0")
    assert watch.look(2) == {"nic-missing": "SeparateNPU"}
    assert "0000:e0:00.0" in watch.open["nic-missing"]["message"]


def test_a_state_that_cannot_be_read_closes_nothing(watch):
    watch.look()
    watch.machine.set_port(0, up=False)
    watch.look(2)
    (watch.machine.port(0) / "state").unlink()
    assert watch.look() == {"link-down": "SeparateNPU"}


def test_virtual_functions_and_interfaces_that_are_switched_off(machine):
    machine.add_port(0, roce=True)
    machine.add_port(1, roce=True)
    machine.link(machine.pci("0000:e0:00.0") / "physfn", machine.pci("0000:e1:00.0"))
    machine.write(machine.pci("0000:e1:00.0"), {"net/eth1/flags": "0x1002"})
    machine.set_port(0, up=False)
    machine.set_port(1, up=False)
    assert Watch(machine).look(2) == {}


def test_a_rate_below_the_ports_own_best(watch):
    watch.look()
    watch.machine.set_port(2, rate=200)
    assert watch.look(2) == {"link-slow": "PreSeparateNPU"}
    watch.machine.set_port(2, up=False)
    assert "link-slow" in watch.look()
    watch.machine.set_port(2)
    assert watch.look() == {}


def test_a_port_that_was_always_slow(watch):
    watch.machine.set_port(2, rate=100)
    assert watch.look(2) == {"link-slow": "SubHealthFault"}
    watch.restart(port_rate=400)
    assert watch.look() == {"link-slow": "PreSeparateNPU"}
    watch.restart(port_rate=100)
    assert watch.look() == {}


def test_a_slower_storage_network_is_no_fault(watch):
    watch.machine.set_port(4, rate=200)
    watch.machine.set_port(5, rate=200)
    assert watch.look(2) == {}


def test_flaps_count_from_the_first_look_and_end_with_a_calm_hour(watch):
    drop(watch.machine, 0, 40)
    assert watch.look() == {}
    drop(watch.machine, 0, 42)
    assert watch.look() == {}
    drop(watch.machine, 0, 43)
    watch.restart()
    assert watch.look(after=1800) == {"link-flapping": "PreSeparateNPU"}
    assert watch.look(after=2000) != {}
    assert watch.look(after=2000) == {}


def test_a_boot_is_no_flap(watch):
    watch.look()
    watch.machine.boot(uptime=20)
    watch.machine.set_port(0, up=False)
    for times in (0, 5):
        drop(watch.machine, 0, times)
        assert watch.look(2) == {}


def test_a_roce_port_that_loses_its_address(machine):
    watch = Watch(machine.add_ports(roce=True))
    machine.write(machine.port(3), {"gids/1": NO_GID})  # never had one
    assert watch.look(2) == {}
    machine.write(machine.port(0), {"gids/1": NO_GID})
    assert watch.look(2) == {"roce-gid-missing": "PreSeparateNPU"}


@pytest.mark.parametrize(
    "ports", [["mlx5_0, mlx5_1"], ["mlx5_0 MLX5_1/1"], ["=mlx5_0:1,mlx5_1:1,"], ["e0:00.0; 0000:e1:00.0"]]
)
def test_the_ports_that_are_named_are_the_whole_list_however_they_are_typed(watch, ports):
    watch.look()
    watch.restart(ports=ports)
    watch.machine.set_port(2, up=False)
    watch.machine.remove_pci("0000:e3:00.0")
    assert (watch.look(2), watch.verify().ok) == ({}, True)
    watch.machine.set_port(1, up=False)
    watch.machine.remove_pci("0000:e0:00.0")
    assert watch.look(2) == {"link-down": "SeparateNPU", "nic-missing": "SeparateNPU"}


@pytest.mark.parametrize("typo", ["mlx_0", "mlx5_0-3"])
def test_a_name_that_no_port_could_have_is_no_fault(watch, typo):
    watch.restart(ports=[typo])
    verdict = watch.verify()
    assert (verdict.ok, watch.open) == (None, {})
    assert f"`ports` names {typo}, which is not there: the node has mlx5_0, mlx5_1" in verdict.message


def test_a_named_card_is_missed_though_the_names_shift(machine):
    machine.add_port(0)
    machine.add_port(1)
    watch = Watch(machine, ports=["mlx5_0", "mlx5_1"])
    watch.look()
    machine.remove_pci("0000:e0:00.0")
    machine.remove_pci("0000:e1:00.0")
    machine.add_port(0, address="0000:e1:00.0")
    assert watch.look(2) == {"nic-missing": "SeparateNPU"}


@pytest.mark.parametrize(
    "signs",
    [
        {"counters/port_rcv_data": 0},
        {"hw_counters/rx_write_requests": 0},
        {"../../device/net/eth7/bonding_slave/state": "backup"},
    ],
)
def test_a_management_port_takes_no_node_out(watch, signs):
    machine = watch.machine
    machine.add_port(7, roce=True)
    machine.write(machine.port(7), signs)
    watch.look()
    machine.set_port(7, up=False)
    assert (watch.look(2), watch.verify().ok) == ({"link-down": "SubHealthFault"}, True)
    machine.remove_pci("0000:e7:00.0")
    assert watch.look(2) == {"nic-missing": "SubHealthFault"}
    machine.set_port(0, up=False)
    assert watch.look(2)["link-down"] == "SeparateNPU"


def test_a_port_counts_from_its_first_rdma_traffic_even_after_a_boot(machine):
    machine.add_port(0, roce=True)
    watch = Watch(machine)
    for requests in (0, 5, 0):
        machine.write(machine.port(0), {"hw_counters/rx_write_requests": requests})
        watch.look()
    machine.set_port(0, up=False)
    assert watch.look(2) == {"link-down": "SeparateNPU"}


def test_azures_accelerated_networking_comes_and_goes(watch):
    machine = watch.machine
    machine.add_port(7, roce=True)
    machine.link("sys/devices/vmbus/nic/driver", "sys/bus/vmbus/drivers/hv_netvsc")
    machine.link("sys/devices/vmbus/nic/net/eth9/device", "sys/devices/vmbus/nic")
    machine.link(machine.pci("0000:e7:00.0") / "net/eth7/master", "sys/devices/vmbus/nic/net/eth9")
    watch.look()
    machine.remove_pci("0000:e7:00.0")
    assert watch.look(2) == {}


@pytest.mark.parametrize("ports", [[], ["mlx5_2"]])
@pytest.mark.parametrize(
    ("mode", "driver", "is_fault"), [("N", "mlx5_core", False), ("Y", "vfio-pci", False), ("Y", "mlx5_core", True)]
)
def test_a_card_that_a_pod_or_a_virtual_machine_has_taken(watch, ports, mode, driver, is_fault):
    machine = watch.machine
    machine.write("sys/module/ib_core/parameters", {"netns_mode": mode})
    watch.restart(ports=ports)
    watch.look()
    machine.bind("0000:e2:00.0", driver)
    shutil.rmtree(machine.pci("0000:e2:00.0") / "infiniband")
    (machine.root / "sys/class/infiniband/mlx5_2").unlink()
    assert watch.look(2) == ({"nic-missing": "SeparateNPU"} if is_fault else {})
    machine.remove_pci("0000:e2:00.0")
    assert watch.look(2) == {"nic-missing": "SeparateNPU"}


def test_efa_has_no_link_state_but_shows_a_device_that_stopped_answering(machine):
    machine.add_port(0)
    machine.bind("0000:e0:00.0", "efa")
    machine.write(machine.port(0), {"link_layer": "Unspecified", "hw_counters/unresponsive_remote_events": 90})
    machine.write(machine.port(0), {"../../hw_counters/no_completion_cmds": 0})
    watch = Watch(machine)
    verdict = watch.verify()
    assert (verdict.ok, "EFA shows its links as up" in verdict.message) == (True, True)
    machine.write(machine.port(0), {"../../hw_counters/no_completion_cmds": 1})
    assert watch.look(2) == {"nic-hung": "FreeRestartNPU"}
    assert watch.open["nic-hung"]["labels"]["counter.mlx5_0:1.unresponsive_remote_events"] == "90"


def test_an_interface_that_pods_take_and_give_back_switched_off(machine):
    watch = Watch(machine.add_ports(roce=True))
    home, pod = machine.pci("0000:e2:00.0") / "net/eth2", machine.root / "eth2"
    watch.look()
    for moves in (3, 5, 7):
        home.rename(pod)
        machine.set_port(2)
        assert watch.look(2) == {}
        pod.rename(home)
        machine.write(home, {"flags": "0x1002", "carrier_down_count": moves})
        machine.set_port(2, up=False)
        machine.write(machine.port(2), {"gids/1": NO_GID})
        assert (watch.look(2), watch.verify().ok) == ({}, True)
    machine.write(home, {"flags": "0x1003"})
    assert watch.look(2) == {"link-down": "SeparateNPU"}
    machine.set_port(2)
    assert watch.look(2) == {}


@pytest.mark.parametrize(("interface", "faults"), [("net1", {}), ("eth0.7", {"roce-gid-missing": "PreSeparateNPU"})])
def test_a_gid_that_was_a_pods_goes_with_the_pod(machine, interface, faults):
    machine.add_port(0, roce=True)
    machine.write(".", {"sys/class/net/eth0.7/flags": "0x1003"})
    machine.write(machine.port(0), {"gid_attrs/ndevs/1": interface})
    watch = Watch(machine)
    watch.look()
    machine.write(machine.port(0), {"gids/1": NO_GID})
    assert watch.look(2) == faults
