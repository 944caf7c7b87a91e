"""From an Xid under a job back to service, or to a person, with real agents and a real scheduler.

Two nodes fail at once. One is mended by its reboot, and the other comes back with its GPU missing. The tests stand in
only for the machines: they write the kernel's log, end the job, and boot a node once its reboot command has run.
"""

from contextlib import ExitStack, contextmanager

import pytest

from tests.node.agents import AgentNode, xid
from tests.node.machines import GPUS
from tests.support import eventually
from tests.support.entries import said

pytestmark = pytest.mark.slow

MENDED, BROKEN = NODES = ["gpu-0001", "gpu-0002"]
VICTIMS = ["nothing", "agents", "apply", "workers"]


class Loop:
    def __init__(self, service, folder, victim, running):
        self.cluster = service.cluster(policy={"guard": None})
        self._folder, self._victim, self._running = folder, victim, running

    def start(self, *command, env, may):
        service, self.agents = self.cluster.service, {}
        token = service.new_token("scheduler", self.cluster.name)
        env = {**env, "FAULTLEDGER_TOKEN": token, "FAULTLEDGER_CLUSTER": self.cluster.name}
        self.apply = service.spawn("apply", *command, "--interval", "1s", env=env)
        self._running.callback(self.apply.kill)
        eventually(lambda: self.cluster.get("/status")["fleet"]["components"])
        for node in NODES:
            self.agents[node] = AgentNode(self.cluster, self._folder / node, node, may=may)
            self._running.callback(self.agents[node].kill)
            self.agents[node].start()
        eventually(lambda: sum(node["checks"] for node in self.cluster.get("/nodes")["items"]) == len(NODES))

    @contextmanager
    def step(self):
        """The victim is killed in whatever it was doing, misses what happens meanwhile, and is started again."""
        victims = {
            "nothing": [],
            "agents": self.agents.values(),
            "apply": [self.apply],
            "workers": self.cluster.service.workers,
        }[self._victim]
        for victim in victims:
            victim.kill()
        yield
        for victim in victims:
            if not getattr(victim, "process", victim).alive:
                victim.start()

    def story(self, node):
        return [each.get("method") or each["action"] for each in self.cluster.decisions() if each.get("node") == node]

    def run(self, site, *, is_draining, end_job, reboots, boot):
        with self.step():
            for agent in self.agents.values():
                agent.kernel_says(xid(79))
        eventually(lambda: all("xid-79" in site.out().get(node, "") for node in NODES))
        eventually(lambda: len(said(self.cluster)) >= len(NODES) and is_draining())

        with self.step():
            assert not any(map(reboots, NODES)), "the job is still there"
            end_job()
        eventually(lambda: all(map(reboots, NODES)))

        with self.step():
            self.agents[BROKEN].machine.remove_pci(GPUS[0])
            for node in (BROKEN, MENDED):
                boot(node)
                self.agents[node].boot()
        for action in ("verify", "release"):
            eventually(lambda: action in self.story(MENDED))  # noqa: B023
            with self.step():
                pass

        eventually(lambda: MENDED not in site.out() and "gpu-missing" in site.out()[BROKEN])
        eventually(lambda: "escalate" in self.story(BROKEN))
        self.cluster.settle()
        assert self.story(MENDED) == ["isolate", "reboot", "cordon", "verify", "release"]
        assert [action for action in self.story(BROKEN) if action in ("escalate", "release")] == ["escalate"]
        assert [reboots(node) for node in NODES] == [1, 1]
        assert {flag for _, flags in said(self.cluster) for flag in flags} == {"busy"}, "nothing of ours echoes back"


@pytest.fixture
def loop(request, tmp_path, victim):
    service = request.getfixturevalue("stack" if victim == "workers" else "service")
    with ExitStack() as running:
        yield Loop(service, tmp_path, victim, running)


@pytest.mark.parametrize(("rebooter", "victim"), [*(("slurm", victim) for victim in VICTIMS), ("agent", "apply")])
def test_on_slurm(loop, slurmd, rebooter, victim):
    site = slurmd(NODES, loop.cluster)
    if rebooter == "slurm":
        loop.start("slurm", "--reboot", env=site.env, may=())
    else:
        loop.start("slurm", env=site.env, may=("reboot",))
    job = site.submit("sleep 600", "--nodes=2")
    eventually(lambda: loop.cluster.get("/jobs")["items"])

    loop.run(
        site,
        is_draining=lambda: all(site.state(node) == {"ALLOCATED", "DRAIN"} for node in NODES),
        end_job=lambda: site.cancel(job),
        reboots=lambda node: site.reboots(node) + len(loop.agents[node].ran("reboot")),
        boot=site.boot,
    )

    eventually(lambda: site.state(MENDED) == {"IDLE"} and "DRAIN" in site.state(BROKEN))
    site.submit("sleep 600", f"--nodelist={MENDED}")


@pytest.mark.parametrize("victim", VICTIMS)
def test_on_kubernetes(loop, kubernetes, victim):
    pods = {kubernetes.start_work(node) for node in NODES}
    loop.start("kubernetes", "--evict", env=kubernetes.env, may=("reboot",))

    def end_job():
        for pod in pods:
            kubernetes.end_work(pod)

    def reboots(node):
        if count := len(loop.agents[node].ran("reboot")):
            kubernetes.set_ready(node, node in booted)
        return count

    def boot(node):
        booted.add(node)
        kubernetes.set_ready(node, True)

    booted = set()
    loop.run(kubernetes, is_draining=lambda: kubernetes.evicted() == pods, end_job=end_job, reboots=reboots, boot=boot)
