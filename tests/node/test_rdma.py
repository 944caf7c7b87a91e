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
    assert watch.look(2) == {"link-down": "PreSeparateNPU", "nic-missing": "SeparateNPU"}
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
