"""Real Slurm, real agents, `apply` and the pager, with no policy at all. Only the waits are shortened.

The tests stand in for the machines alone: they stop a node's slurmd and agent, and start them again as after a boot.
"""

from contextlib import ExitStack

import pytest

from tests.node.agents import AgentNode
from tests.schedulers.slurmd_site import POWER_SAVING
from tests.support import Stack, eventually
from tests.support.entries import logged, said
from tests.support.receivers import QUICK, nothing_else_comes

pytestmark = pytest.mark.slow

A, B, C, D = NODES = [f"gpu-000{number}" for number in range(1, 5)]
CHECKED = ["cordon", "verify", "release"]


class Fleet:
    def __init__(self, cluster, site, apply, folder, running):
        self.cluster, self.site, self.apply, self.agents = cluster, site, apply, {}
        self._folder, self._running = folder, running

    def install(self, *nodes):
        for node in nodes:
            self.agents[node] = AgentNode(self.cluster, self._folder / node, node, may=(), interval="1s")
            self._running.callback(self.agents[node].kill)
            self.agents[node].start()
        eventually(lambda: sum(node["checks"] for node in self.cluster.get("/nodes")["items"]) == len(self.agents))

    def stop(self, *nodes):
        for node in nodes:
            self.site.daemons[node].kill()
            self.agents[node].kill()

    def outlast_the_silence_limit(self):
        """A machine outside Slurm sends one heartbeat now. Those that stopped before it would be found silent first."""

        def silent():
            return [entry["node"] for entry in logged(self.cluster, "report") if entry["code"] == "node-silent"]

        self.cluster.http.post("/nodes/canary/heartbeat").raise_for_status()
        assert eventually(silent) == ["canary"]
        self.cluster.settle()

    def story(self, node):
        actions = (each["action"] for each in self.cluster.decisions() if each.get("node") == node)
        return [action for action in actions if action not in ("node_down", "node_up")]

    def words(self, node):
        return [flags for name, flags in said(self.cluster) if name == node]


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("impatient"), env={"FAULTLEDGER_SILENT_AFTER": "10s"}) as running:
        yield running


@pytest.fixture
def start(impatient, slurmd, spawn, receiver, tmp_path):
    def start_fleet(nodes, **settings):
        cluster = impatient.cluster()
        site = slurmd(nodes, cluster, **settings)
        reader, scheduler = ({"FAULTLEDGER_TOKEN": impatient.new_token(role)} for role in ("reader", "scheduler"))
        apply = spawn(cluster, "apply", "slurm", "--interval", "1s", env=site.env | scheduler)
        pager = spawn(cluster, "page", "--to", receiver.url, *QUICK, env=reader)
        eventually(lambda: "apply" in cluster.get("/status")["fleet"]["components"] and "paging" in pager.log())
        eventually(lambda: cluster.get("/status")["fleet"]["in_inventory"] == len(nodes))
        return Fleet(cluster, site, apply, tmp_path, running)

    with ExitStack() as running:
        yield start_fleet


def test_installing_agents_takes_no_node_out_and_a_dead_apply_is_paged(start, receiver):
    fleet = start([A, B])
    job = fleet.site.submit("sleep 600", f"--nodelist={A}")
    fleet.install(A, B)
    fleet.agents[B].restart()
    assert receiver.received == []

    fleet.apply.kill()
    assert "apply" in receiver.message(1)
    assert [problem["kind"] for problem in fleet.cluster.get("/status")["problems"]] == ["apply"]
    fleet.apply.start()
    assert "Resolved" in receiver.message(2)

    assert fleet.cluster.decisions() == [] and fleet.site.out() == {} and fleet.site.jobs() == {job: "RUNNING"}


def test_a_node_that_crashes_and_comes_back_is_checked_and_resumed(start):
    fleet = start(NODES)
    site = fleet.site
    fleet.install(A, B, C)
    fleet.stop(A, B, C)
    site.scontrol("update", f"NodeName={C}", "State=DOWN", "Reason=smoke")

    # B's agent is up before its slurmd, and its check is still to be answered when Slurm hears of the boot.
    fleet.cluster.post({"type": "job", "job": "holds-the-check-up", "nodes": [{"node": B}], "reschedule": "observe"})
    fleet.agents[B].boot()
    eventually(lambda: "routine check" in site.out().get(B, ""))
    site.boot_all(NODES)
    eventually(lambda: all("DOWN" in site.state(node) for node in NODES))
    for node in (A, C):
        fleet.agents[node].boot()
    fleet.cluster.post({"type": "job_end", "job": "holds-the-check-up"})

    eventually(lambda: site.state(A) == site.state(B) == {"IDLE"})
    assert [fleet.story(node)[-2:] for node in (A, B)] == [["verify", "release"]] * 2
    assert site.out() == {C: "smoke", D: "Node unexpectedly rebooted"}
    eventually(lambda: fleet.words(D) == [{"down"}] and fleet.words(A)[-1:] == [set()])
    site.submit("sleep 600", f"--nodelist={A},{B}")


def test_a_reboot_of_a_leaf_pages_nobody_and_each_node_is_checked(start, receiver):
    fleet = start(NODES, TopologyPlugin="topology/tree")
    site = fleet.site
    assert {row["domains"]["leaf"] for row in fleet.cluster.get("/inventory")["items"]} == {"leaf0"}
    fleet.install(*NODES)

    ways = [(), ("ASAP",), ("ASAP", "reason=new kernel"), ("nextstate=RESUME", "reason=new kernel")]
    for node, options in zip(NODES, ways, strict=True):
        site.scontrol("reboot", *options, node)
    eventually(lambda: all(map(site.reboots, NODES)))
    fleet.stop(*NODES)
    fleet.outlast_the_silence_limit()
    status = fleet.cluster.get("/status")["fleet"]
    assert (status["gathering"], status["incidents"]) == (0, 0) and not any(map(fleet.story, NODES))
    site.boot_all(NODES)
    for node in NODES:
        fleet.agents[node].boot()

    eventually(lambda: all(fleet.story(node) == CHECKED for node in NODES) and site.out() == {})
    assert [fleet.words(node) for node in NODES] == [[{"rebooting"}, set()]] * 4
    nothing_else_comes(fleet.cluster, receiver, 0)


def test_power_saving_takes_no_node_out_and_a_node_is_woken_for_its_check(start, receiver):
    fleet = start([A, B], **POWER_SAVING)
    site = fleet.site
    fleet.install(A, B)

    site.scontrol("update", f"NodeName={A},{B}", "State=POWER_DOWN")
    eventually(lambda: all(site.state(node) & {"POWERING_DOWN", "POWERED_DOWN"} for node in (A, B)))
    fleet.stop(A, B)
    fleet.outlast_the_silence_limit()
    assert fleet.story(A) == fleet.story(B) == []

    booted = len(logged(fleet.cluster, "repair"))
    site.scontrol("update", f"NodeName={A}", "State=POWER_UP")
    fleet.cluster.post({"type": "hold", "node": B, "reason": "new cable"})
    fleet.cluster.post({"type": "unhold", "node": B, "reason": "it is in"})
    eventually(lambda: all("POWERING_UP" in site.state(node) for node in (A, B)))
    assert "DRAIN" in site.state(B)
    for node in (A, B):
        fleet.agents[node].boot()  # first, since that is when the machine's uptime begins
    eventually(lambda: A in {entry["node"] for entry in logged(fleet.cluster, "repair")[booted:]})
    site.boot_all([A, B])

    eventually(lambda: site.state(A) == site.state(B) == {"IDLE"} and fleet.story(B)[-1] == "release")
    eventually(lambda: [fleet.words(node) for node in (A, B)] == [[{"off"}, set()]] * 2)
    assert (fleet.story(A), fleet.story(B)) == ([], CHECKED)
    nothing_else_comes(fleet.cluster, receiver, 0)
