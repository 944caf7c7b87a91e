"""What hits a whole fleet gives one page that names it, few reboots, and a whole fleet once it is fixed.

The service and the pager are real, with no policy. Only the silence limit and the pager's pauses are shortened.
"""

from contextlib import contextmanager

import pytest

from tests.notify.paging.simulated_fleet import DRIVER_ERROR, Fleet
from tests.support import Stack, eventually
from tests.support.receivers import nothing_else_comes

pytestmark = pytest.mark.slow

SIZE = 1250
MOST_REBOOTS = 20
LONG = 240


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("fleet"), env={"FAULTLEDGER_SILENT_AFTER": "16s"}) as running:
        yield running


@pytest.fixture
def running(cluster, spawn, receiver):
    @contextmanager
    def start(size, **options):
        token = {"FAULTLEDGER_TOKEN": cluster.service.new_token("reader")}
        spawn(cluster, "page", "--to", receiver.url, "--burst", "3s", "--patience", "5s", env=token)
        with Fleet(cluster, size, **options) as fleet:
            heard = "SELECT count(*) FROM ledger.heartbeats WHERE cluster = %(cluster)s"
            eventually(lambda: cluster.sql(heard) == [{"count": size}] and len(figures(cluster)["components"]) == 2)
            yield fleet

            eventually(lambda: fleet.errors or fleet.unfit() == [], LONG)
            eventually(lambda: is_whole(figures(cluster), size))
            receiver.message(2)
            nothing_else_comes(cluster, receiver, 2)
            page, resolution, _ = (title.partition(" (and ")[0] for title in receiver.titles())
            assert resolution.startswith(f"Resolved: {page[:80]}") and fleet.reboots <= MOST_REBOOTS

    return start


def figures(cluster):
    return cluster.get("/status")["fleet"]


def is_whole(fleet, size):
    troubles = ("escalated", "overdue", "incidents", "silent", "out_in_scheduler")
    return fleet["nodes"]["release"] == size and not any(fleet[key] for key in troubles)


@pytest.mark.parametrize(("size", "has_domains"), [(SIZE, True), (100, False)])
def test_a_power_cut(cluster, running, receiver, size, has_domains):
    with running(size, has_domains=has_domains) as fleet:
        fleet.cut_power()
        eventually(lambda: receiver.received, LONG)
        assert receiver.titles()[0].startswith(f"The whole fleet is silent: {size:,} of {size:,} nodes")
        fleet.tell_scheduler(down=True)
        eventually(lambda: figures(cluster)["guard"]["tripped"])
        fleet.power_on()


@pytest.mark.parametrize("occasion", ["reboot", "window"])
def test_a_driver_that_fails_on_nine_nodes_in_ten(cluster, running, receiver, occasion):
    with running(SIZE) as fleet:
        if occasion == "window":
            cluster.post({"type": "window", "name": "driver", "nodes": list(fleet.nodes), "for": "4h", "reason": "new"})
        else:
            fleet.tell_scheduler(rebooting=True)
        fleet.cut_power()
        fleet.break_driver(0.9)
        fleet.power_on()
        eventually(fleet.is_up)
        if occasion == "window":
            cluster.post({"type": "end_window", "name": "driver", "reason": "done"})

        eventually(lambda: receiver.received, LONG)
        assert receiver.titles()[0].startswith("The test is suspect") and DRIVER_ERROR in receiver.titles()[0]
        eventually(
            lambda: fleet.is_up() and not cluster.get("/checks")["items"] + cluster.get("/repairs")["items"], LONG
        )
        fleet.fix_driver()
        cluster.run("checks", "resume", "--reason", "the driver is fixed")
