"""Rollouts and power cycles on real Slurm, with real agents, jobs and `apply`.

The tests stand in only for the machines: they boot a node once its reboot or its power cycle has been asked for.
"""

import shutil
from contextlib import ExitStack, contextmanager

import pytest

from tests.node.agents import AgentNode
from tests.support import eventually

pytestmark = pytest.mark.slow

A, B, C, D = [f"gpu-000{number}" for number in range(1, 5)]
OLD, NEW = "6.12.1", "6.14.2"
TASK = """\
echo $FAULTLEDGER_DECISION >> {root}/upgrades
while [ ! -e {root}/goes-on-$FAULTLEDGER_DECISION ] && [ -d {root} ]; do sleep 0.05; done
test ! -e {root}/breaks
"""


class SlurmFleet:
    def __init__(self, service, slurmd, folder, running, nodes, *flags, policy, **settings):
        self.cluster, self.folder, self.agents = service.cluster(policy=policy), folder, {}
        self.site = slurmd(nodes, self.cluster, **settings)
        env = {"FAULTLEDGER_TOKEN": service.new_token("scheduler"), "FAULTLEDGER_CLUSTER": self.cluster.name}
        self.apply = service.spawn(
            "apply", "slurm", "--interval", "1s", "--no-inventory", *flags, env=self.site.env | env
        )
        running.callback(self.apply.kill)
        for node in nodes:
            self.agents[node] = self._agent(node)
            running.callback(self.agents[node].kill)
            running.callback(shutil.rmtree, folder / node, ignore_errors=True)  # which ends a task that has no agent
            self.agents[node].process.launch()
        eventually(lambda: [node["driver"] for node in self.cluster.get("/nodes")["items"]] == [OLD] * len(nodes))
        eventually(lambda: "apply" in self.cluster.get("/status")["fleet"]["components"])

    def _agent(self, node):
        """AMD's driver is read with no NVML."""
        root = self.folder / node
        task = f'[[command]]\nname = "upgrade"\nwhen = "task"\nrun = "{root}/upgrade"\ntimeout = "10m"'
        agent = AgentNode(self.cluster, root, node, may=(), settings=task, interval="0.5s")
        for path in ("sys/bus/pci/devices", "sys/devices/pci0000:00", "proc/driver"):
            shutil.rmtree(root / path)
        agent.machine.add_amd().write("sys/module/amdgpu", {"version": OLD})
        (root / "upgrade").symlink_to(agent.machine.add_program("upgrade", TASK.format(root=root)))
        return agent

    def start_job(self, node):
        """It writes `NODE.done` when it has run to its own end."""
        path = self.folder / node
        self.site.submit(f"until [ -e {path}.ends ]; do sleep 0.1; done; touch {path}.done", f"--nodelist={node}")
        eventually(lambda: self.cluster.get(f"/nodes/{node}")["jobs"])

    def boot(self, nodes):
        self.site.boot_all(nodes)
        for node in nodes:
            self.agents[node].boot()

    def story(self, node):
        own = (each for each in self.cluster.decisions() if node in (each.get("node"), *each.get("nodes", ())))
        return [each["action"] for each in own if each["action"] not in ("node_down", "node_up")]

    def decided(self, action):
        return [each for each in self.cluster.decisions() if each["action"] == action]


@pytest.fixture
def start(slurmd, tmp_path):
    with ExitStack() as running:
        yield lambda service, *args, **options: SlurmFleet(service, slurmd, tmp_path, running, *args, **options)


@contextmanager
def killed(processes):
    """They die in whatever they were doing, miss what happens meanwhile, and start again. Their children live on."""
    for process in processes:
        process.child.kill()
    eventually(lambda: not any(process.alive for process in processes))
    yield
    for process in processes:
        if not process.alive:
            process.launch()


@pytest.mark.parametrize("victim", ["agents", "apply", "workers"])
def test_a_bad_rollout_stops_at_its_first_node_and_a_good_one_upgrades_all_and_kills_no_job(request, start, victim):
    service = request.getfixturevalue("stack" if victim == "workers" else "service")
    fleet = start(service, [A, B, C], "--reboot", policy={"guard": {"max_nodes": 3}})
    cluster, site, agents = fleet.cluster, fleet.site, fleet.agents

    @contextmanager
    def step():
        if victim == "workers":  # their pools go with them
            for worker in service.workers:
                worker.kill()
        with killed({"agents": [each.process for each in agents.values()], "apply": [fleet.apply]}.get(victim, [])):
            yield
        for worker in service.workers if victim == "workers" else ():
            worker.start()

    def order(kind, name, **fields):
        with step():
            cluster.post({"type": kind, "name": name, "reason": "synthetic"} | fields, wait=None)

    def run_tasks(nodes, count=1):
        eventually(lambda: all(len(agents[node].ran("upgrade")) == count for node in nodes))
        with step():
            pass
        with step():
            for node in nodes:
                assert site.state(node) == {"IDLE", "DRAIN"}
                (agents[node].root / f"goes-on-{agents[node].ran('upgrade')[-1]}").touch()

    def reboot(nodes):
        eventually(lambda: all(map(site.reboots, nodes)))
        with step():
            for node in nodes:
                agents[node].kill()
                agents[node].machine.write("sys/module/amdgpu", {"version": NEW})
            fleet.boot(nodes)
        for action in ("verify", "release"):
            eventually(lambda: all(action in fleet.story(node)[-2:] for node in nodes))  # noqa: B023
            with step():
                pass

    for node in (B, C):
        fleet.start_job(node)
    rollout = {"task": "upgrade", "nodes": [A, B, C], "reboot": True, "expect": {"driver": NEW}}

    (agents[A].root / "breaks").touch()
    order("rollout", "bad", **rollout)
    run_tasks([A])
    eventually(lambda: fleet.decided("campaign_halted"))
    order("end_campaign", "bad")
    eventually(lambda: fleet.decided("campaign_finished"))
    assert [fleet.story(node) for node in agents] == [["cordon", "run_task", "escalate", "campaign_halted"], [], []]
    assert site.out().keys() == {A} and not site.reboots(A)

    (agents[A].root / "breaks").unlink()
    cluster.post({"type": "release", "node": A, "reason": "the script is fixed"})
    eventually(lambda: not site.out())
    order("rollout", "good", **rollout)
    run_tasks([A], count=2)
    reboot([A])
    eventually(lambda: all(site.state(node) == {"ALLOCATED", "DRAIN"} for node in (B, C)))
    with step():
        assert [fleet.story(node) for node in (B, C)] == [["cordon"]] * 2
        for node in (B, C):
            (fleet.folder / f"{node}.ends").touch()
    run_tasks([B, C])
    reboot([B, C])

    finish = eventually(lambda: fleet.decided("campaign_finished")[1:])[0]
    eventually(lambda: all(site.state(node) == {"IDLE"} for node in agents))
    assert (finish["failed"], finish["untested"]) == ([], [])
    assert all((fleet.folder / f"{node}.done").exists() for node in (B, C))
    assert [node["driver"] for node in cluster.get("/nodes")["items"]] == [NEW] * 3
    assert [fleet.story(node) for node in (B, C)] == [["cordon", "run_task", "repair", "verify", "release"]] * 2
    assert [(len(agents[node].ran("upgrade")), site.reboots(node)) for node in agents] == [(2, 1), (1, 1), (1, 1)]


def test_a_dead_node_is_power_cycled_once_and_returns_and_a_silent_leaf_is_not(make_stack, start, tmp_path):
    service = make_stack(env={"FAULTLEDGER_SILENT_AFTER": "10s"})
    cycled, goes_on, leaf = tmp_path / "cycled", tmp_path / "goes-on", [B, C, D]
    command = f"timeout 60 sh -c 'echo $1 >> {cycled}; until [ -e {goes_on} ]; do sleep 0.1; done' sh {{node}}"
    policy = {"guard": {"max_nodes": 4}, "incidents": {"gather": "1s"}, "power_cycle": {"after": "2s"}}
    fleet = start(service, [A, *leaf], "--power-cycle-command", command, policy=policy, SlurmdTimeout=15)
    cluster, site = fleet.cluster, fleet.site
    cluster.post(*({"type": "node", "node": node, "domains": {"leaf": "leaf1"}} for node in leaf))

    for node in (*leaf, A):
        fleet.agents[node].kill()
    eventually(lambda: fleet.decided("incident_opened"))
    for node in (*leaf, A):
        site.daemons[node].kill()
    eventually(lambda: all((node["scheduler"] or {}).get("down") for node in cluster.get("/nodes")["items"]), 120)
    eventually(cycled.exists)
    with killed([fleet.apply]):
        goes_on.touch()
    fleet.boot([A])

    eventually(lambda: site.state(A) == {"IDLE"})
    assert fleet.story(A) == ["cordon", "isolate", "power_cycle", "cordon", "verify", "release"]
    assert cycled.read_text().split() == [A] and len(fleet.decided("power_cycle")) == 1
    site.submit("sleep 600", f"--nodelist={A}")
