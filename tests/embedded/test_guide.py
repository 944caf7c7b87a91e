"""The guide's way for Slurm, as the page has it, from a clean machine to a repaired node.

The head and the nodes are namespaces. Slurm, the install, TLS and the agents are real. The hardware is synthetic, and
`systemctl` and `nvidia-smi` are stand-ins. The test itself plays `clush`.
"""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.embedded.namespaces import isolated_host, own_network
from tests.embedded.test_installing import git_url
from tests.node.agents import SETTINGS, xid
from tests.node.machines import GPUS, Machine
from tests.schedulers.slurmd_site import slurmd_site
from tests.support import ROOT, eventually
from tests.support.receivers import Receiver

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

DRILLED, OTHER = NODES = ["gpu-001", "gpu-002"]
LOAD_TEST = '[[command]]\nname = "load"\nwhen = "verify"\nrun = "true"\n'
SYSTEMCTL = f"#!{Path(sys.executable).resolve()}\n" + Path(__file__).with_name("systemctl_stand_in.py").read_text()


def commands(first, last):
    page = (ROOT / "docs/guide.md").read_text()
    part = page[page.index(f"\n{first}\n") : page.index(f"\n{last}\n")]
    return "".join(re.findall(r"```sh\n(.*?)```", part, re.DOTALL))


def hooks_on(head, folder):
    """The test's slurmctld runs outside the head, so each hook enters it, once the guide has put the script there."""
    for hook in ("prolog", "epilog"):
        script = f"/etc/faultledger/slurm-{hook}"
        (folder / hook).write_text(f"#!/bin/sh\n{' '.join(head.enter)} /bin/sh -c '[ ! -e {script} ] || {script}'\n")
        (folder / hook).chmod(0o755)
    return {"PrologSlurmctld": folder / "prolog", "EpilogSlurmctld": folder / "epilog"}


class GpuHost:
    def __init__(self, host, root, name):
        self.host, self.root = host, root
        self.machine = Machine(root).add_nvidia()
        self.machine.write(".", {"agent.toml": SETTINGS, "dev/kmsg": b"", "proc/sys/kernel/hostname": name})
        for minor, address in enumerate(GPUS):
            self.machine.write(f"proc/driver/nvidia/gpus/{address}", {"information": f"Device Minor: \t {minor}"})
        host.path("/etc/stand-in-flags").write_text(f"--root {root} --config {root}/agent.toml --interval 1s")
        smi = self.machine.add_program("nvidia-smi", f'echo "$@" >> {root}/smi\n')
        host.add_program("nvidia-smi", f'#!/bin/sh\nexec {smi} "$@"\n')

    def reboots(self):
        record = self.host.path("/var/lib/stand-in/reboots")
        return len(record.read_text().split()) if record.exists() else 0


def test_the_slurm_guide_leads_to_a_repaired_node(tmp_path):
    steps = commands("## Slurm", "### Jobs").splitlines()
    assert len(steps) <= 8 and not re.search(r";|&&|\|\||\\$|\$\(", "\n".join(steps), re.MULTILINE), steps
    install, start, serve, agents, doctor, go_live, allow_repairs, drill = steps
    subprocess.run(["git", "clone", "--quiet", git_url(), tmp_path / "clone"], check=True)

    with ExitStack() as running:
        hosts = {name: running.enter_context(isolated_host(tmp_path, name)) for name in ("head", *NODES)}
        for host in hosts.values():
            host.add_program("systemctl", SYSTEMCTL)
        head, nodes = hosts["head"], {name: GpuHost(hosts[name], tmp_path / name, name) for name in NODES}
        running.callback(_print_logs, hosts)
        head.run(install, cwd=tmp_path / "clone")  # the one step that needs the package registry

        running.enter_context(own_network())
        slurm = running.enter_context(slurmd_site(NODES, **hooks_on(head, tmp_path)))
        pager = running.enter_context(Receiver())
        head.env |= slurm.env

        def follow(step, status=0):
            """The page's node list and its pager's URL are all that a site changes."""
            step = re.sub(r"slack://[\w/]+", pager.url, step).replace("gpu-[001-128]", "gpu-[001-002]")
            step, is_piped, remote = step.partition(" | clush -b -w 'gpu-[001-002]' ")
            output = head.run(step, status=status)
            for node in nodes.values() if is_piped else ():  # as clush does: each gets the input, and runs the command
                node.host.run(remote, input=output)
            return output

        def gaps():
            findings = json.loads(head.run("faultledger doctor --json || true"))["findings"]
            return {each["kind"]: each["next"] for each in findings if each["state"] != "ok"}

        def story(node):
            lines = head.run("faultledger follow --after 0 --once --json").splitlines()
            return [each.get("method") or each["action"] for each in map(json.loads, lines) if each.get("node") == node]

        follow(start)
        assert "faultledger is up at https://head:8470" in (welcome := follow(serve)) and "in shadow mode" in welcome
        api_owner = head.run("stat -c %U /proc/$(cut -d' ' -f1 /var/lib/faultledger/run/api.pid)").strip()
        assert (api_owner == "root") == ("runs as root" in welcome)
        assert api_owner != "root" or not Path("/usr/bin/python3.11").exists(), "any account can run Debian's Python"
        follow(agents)
        eventually(lambda: list(gaps()) == ["shadow", "reboot", "load-test"], 120)
        assert follow(doctor, status=3).endswith(f"Next: {go_live}\n")
        assert gaps()["reboot"] == allow_repairs.replace("128", "002")

        # A fault is drained only once the cluster is live, and repaired only once that is allowed.
        nodes[OTHER].machine.write(".", {"dev/kmsg": f"4,0,1000,-;{xid(48)}"})
        eventually(lambda: OTHER in head.run("faultledger follow --shadow --after 0 --once"))
        assert not slurm.out()
        follow(go_live)
        eventually(lambda: "xid-48" in slurm.out().get(OTHER, ""))
        assert not (nodes[OTHER].root / "smi").exists()
        with nodes[OTHER].host.path("/etc/faultledger/agent.env").open("a") as settings:
            settings.write("SITES_OWN=1\n")
        follow(allow_repairs)
        eventually(lambda: not slurm.out(), 180)
        assert f"--gpu-reset -i {GPUS[0]}" in (nodes[OTHER].root / "smi").read_text()

        # An upgrade, here from an artifact in the script, keeps what the node had.
        nodes[OTHER].machine.write(".", {"agent.toml": SETTINGS + LOAD_TEST})
        script = head.run("faultledger agent-installer --artifact /opt/faultledger/share/faultledger-agent.tar.gz")
        hosts[OTHER].run("sh", input=script)
        assert re.findall(r"^\w+", hosts[OTHER].run("tail -n +4 /etc/faultledger/agent.env"), re.MULTILINE) == [
            "AGENT_FLAGS",
            "SITES_OWN",
        ]
        assert hosts[OTHER].run("stat -c %a /etc/faultledger/*").split() == ["600", "644"]

        hosts[OTHER].run("sed -i 's/--reboot-command/--node own &/' /etc/faultledger/agent.env")
        own = hosts[OTHER].run("cat /etc/faultledger/agent.env")
        said = hosts[OTHER].run("sh 2>&1", input=head.run("faultledger agent-installer --no-repairs"), status=1)
        assert "AGENT_FLAGS of your own" in said and hosts[OTHER].run("cat /etc/faultledger/agent.env") == own

        follow(drill)
        eventually(nodes[DRILLED].reboots, 120)
        assert "xid-79" in slurm.out()[DRILLED]
        hosts[DRILLED].run("systemctl stop faultledger-agent")
        nodes[DRILLED].machine.boot(uptime=0)
        slurm.boot(DRILLED)
        hosts[DRILLED].run("systemctl boot")
        eventually(lambda: slurm.state(DRILLED) == {"IDLE"}, 180)
        assert story(DRILLED) == ["isolate", "reboot", "cordon", "verify", "release"]
        assert [node.reboots() for node in nodes.values()] == [1, 0]

        head.run(f"set -e\n{commands('### Jobs', '## Kubernetes')}")
        job = slurm.submit("sleep 600", f"--nodelist={DRILLED}")
        eventually(lambda: DRILLED in head.run(f"faultledger job show slurm-{job} || true"))
        assert "--hang-after" in hosts[DRILLED].run("faultledger run --help")

        # A restart has none of the shell's flags and variables, and needs none.
        head.run("systemctl restart faultledger")
        head.run(f"faultledger hold {OTHER} --reason fans")
        eventually(lambda: OTHER in slurm.out(), 120)
        eventually(lambda: list(gaps()) == ["load-test"], 120)
        assert gaps()["load-test"].endswith(f" -w {DRILLED} sh")
        head.run("faultledger send -", input=json.dumps({"node": OTHER, "code": "x", "level": "ManuallySeparateNPU"}))
        assert "https://head:8470/console" in pager.message(1)
        head.run("systemctl stop faultledger")


def _print_logs(hosts):
    for name, host in hosts.items():
        for log in (
            *host.path("/var/lib/stand-in").glob("*.log"),
            *host.path("/var/lib/faultledger/logs").glob("*.log"),
        ):
            print(f"--- {name}: {log.name}\n{log.read_text()[-2000:]}")
