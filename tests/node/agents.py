"""A real agent on a synthetic machine, whose reset and reboot commands only write down that they ran."""

import itertools
import shutil
import time
from pathlib import Path

from faultledger.embedded.process import FAULTLEDGER
from tests.node.artifact import bare_python
from tests.node.machines import GPUS, Machine
from tests.support.parts import Part
from tests.support.waiting import eventually

# NVML is not asked under --root, and a check that cannot tell is no pass.
SETTINGS = 'skip = ["nvidia"]\nboot_grace = 0\n'
_STAND_IN = """\
echo "$@" >> {root}/{name}s
while [ -e {root}/{name}.hangs ]; do sleep 0.05; done
if [ -e {root}/{name}.refuses ]; then cat {root}/{name}.refuses >&2; exit 3; fi
"""


class AgentNode:
    """`start` it, and `kill` it at the end. The reboot command leaves it running: `boot` does the rest."""

    def __init__(
        self,
        cluster,
        root,
        name="n1",
        *,
        may=("reset", "reboot"),
        settings="",
        token=None,
        artifact=None,
        interval="0.2s",
        env=None,
        flags=(),
    ):
        self.cluster, self.root, self.name = cluster, root, name
        self.machine = Machine(root).add_nvidia()
        self.machine.write(".", {"agent.toml": SETTINGS + settings, "dev/kmsg": b""})
        for minor, address in enumerate(GPUS):
            self.machine.write(f"proc/driver/nvidia/gpus/{address}", {"information": f"Device Minor: \t {minor}"})
        self._records = itertools.count()
        self.journal = root / "var/lib/faultledger-agent/journal.json"
        self.set_clock(0)
        flags = [*flags, "--root", root, "--node", name, "--config", root / "agent.toml"]
        flags += ["--interval", interval] if interval else []
        for repair in may:
            program = self.machine.add_program(repair, _STAND_IN.format(root=root, name=repair))
            flags += [f"--{repair}-command", program + " {address}" * (repair == "reset")]
        service = cluster.service
        token = token or service.new_token("reporter", cluster.name, node=name)
        env = {"FAULTLEDGER_URL": service.api_url, "FAULTLEDGER_TOKEN": token, **(env or {})}
        env |= {"PYTHONPATH": str(Path(__file__).with_name("wrong_clock")), "WRONG_CLOCK": str(root / "clock")}
        self.flags = [*flags, "--cluster", cluster.name]
        command = [artifact] if artifact else FAULTLEDGER
        self.process = Part(f"agent-{name}", [*command, "agent", *self.flags], root, env | bare_python())

    def start(self):
        starts = self._starts()
        self.process.launch()
        eventually(lambda: self._starts() > starts or not self.process.alive)
        assert self.process.alive, self.process.log()
        return self

    def kill(self):
        if self.process.child:
            self.process.kill()

    def restart(self):
        self.kill()
        self.start()

    def boot(self, *kernel_lines):
        """The machine goes down, and comes up with a new boot id and kernel log."""
        self.kill()
        self.machine.write(".", {"dev/kmsg": b""})
        self._records = itertools.count()
        self.machine.boot(uptime=0)
        self.kernel_says(*kernel_lines)
        self.start()

    def forget(self):
        """It stops, and its disk keeps nothing."""
        self.kill()
        shutil.rmtree(self.journal.parent)

    def set_clock(self, seconds_ahead):
        (self.root / "clock.new").write_text(str(seconds_ahead))
        (self.root / "clock.new").replace(self.root / "clock")

    def kernel_says(self, *messages):
        with open(self.root / "dev/kmsg", "a") as kmsg:
            for message, number in zip(messages, self._records, strict=False):
                kmsg.write(f"4,{number},{(number + 1) * 1000},-;{message}\n")

    def ran(self, repair):
        """The arguments of each run of the `reset` or `reboot` command."""
        path = self.root / f"{repair}s"
        return path.read_text().splitlines() if path.exists() else []

    def _starts(self):
        return self.process.log().count("watching node") if self.process.log_file.exists() else 0


def add_process(machine, pid, name, *files, status="SigPnd:\t0", cmdline="", cgroup="0::/user.slice"):
    machine.write(f"proc/{pid}", {"comm": name, "status": status, "cmdline": cmdline, "cgroup": cgroup})
    (machine.root / f"proc/{pid}/fd").mkdir()
    for number, target in enumerate(files):
        (machine.root / f"proc/{pid}/fd/{number}").symlink_to(target)  # read as a name, and never opened


def story(cluster):
    """Its decisions, a word each."""
    return [each["method"] if each["action"] == "repair" else each["action"] for each in cluster.decisions()]


def ends_with(cluster, *actions):
    eventually(lambda: story(cluster)[-len(actions) :] == list(actions), 40)
    return story(cluster)


def logged(cluster, kind):
    entries = cluster.get("/entries", limit=10_000)["items"]
    return [entry for entry in entries if entry["type"] == kind]


def boots(cluster):
    return [entry for entry in logged(cluster, "repair") if entry.get("decision") is None]


def answers(cluster):
    """The `repair` entries that cite an order."""
    return [entry for entry in logged(cluster, "repair") if entry.get("decision") is not None]


def leave_time_to_err():
    """For what must not happen. It is several of the agent's rounds."""
    time.sleep(1.5)


def xid(number, gpu=0, text="pid=7, name=python, synthetic"):
    return f"NVRM: Xid (PCI:{GPUS[gpu].removesuffix('.0')}): {number}, {text}"
