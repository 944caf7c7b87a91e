"""The inventory that `apply` keeps, on real Slurm and a real Kubernetes API server."""

import json

import pytest

from faultledger.schedulers.inventory.changes import changes
from faultledger.schedulers.slurm.inventory import parse
from tests.schedulers.topology_site import topology_site
from tests.support import eventually

pytestmark = pytest.mark.slow

AGENTS_DEVICES = [{"id": "0", "aliases": ["0000:1b:00.0"]}, {"id": "0:1", "aliases": ["MIG-1"], "parent": "0"}]


def inventory(cluster):
    return {item["node"]: item for item in cluster.get("/inventory")["items"]}


def sent(cluster):
    entries = cluster.get("/entries", limit=10_000)["items"]
    return [entry for entry in entries if entry["type"] == "node" and entry.get("source", "").startswith("apply")]


def test_slurm_is_looked_at_loaded_once_and_kept_current(cluster, spawn):
    with topology_site() as site:

        def load(*options):
            flags = ("--inventory-only", "--once", "--domain", "NVLink=nvl*")
            return cluster.run("apply", "slurm", *flags, *options, env=site.env | {"SLURM_TOPO_LEN": "40"}).stdout

        added = "gpu-[001-018]  inventory  would be added: 8 devices, leaf=leaf0, spine=top, nvlink=nvl0\n"
        assert added in load("--dry-run") and not inventory(cluster)

        own = {"type": "node", "node": "gpu-002.example.org", "devices": AGENTS_DEVICES, "checks": True}
        cluster.post(own | {"domains": {"pdu": "p1"}}, {"node": "gpu-003", "code": "x", "level": "SeparateNPU"})
        before = cluster.get("/nodes/gpu-002.example.org")["inventory"]
        load()
        listed = inventory(cluster)
        assert len(listed) == 64 and "login" not in listed and site.out() == {}
        assert listed["gpu-064"]["devices"] == list("01234567")
        assert listed["gpu-064"]["domains"] == {"leaf": "leaf1", "spine": "top", "nvlink": "nvl3"}
        agents = cluster.get("/nodes/gpu-002")
        assert (agents["node"], agents["checks"], agents["inventory"]) == (own["node"], True, before)
        assert agents["domains"] == {"pdu": "p1", "leaf": "leaf0", "spine": "top", "nvlink": "nvl0"}
        assert load() == "" and len(sent(cluster)) == 64

        running = spawn(cluster, "apply", "slurm", "--inventory-interval", "0.5s", env=site.env)
        eventually(lambda: "gpu-003" in site.out())
        site.rewire("gpu-[001-031]", "gpu-[032-063]")
        eventually(lambda: "gpu-064  inventory  changed: no leaf, no spine" in running.log())
        moves = {entry["node"]: entry["domains"] for entry in sent(cluster)[64:]}
        assert moves == {"gpu-032": {"leaf": "leaf1"}, "gpu-064": {"leaf": "", "spine": ""}}


def test_slurm_with_no_gres_and_no_topology_gives_every_node(cluster, slurm):
    cluster.run("apply", "slurm", "--inventory", "--once", env=slurm.env)
    assert inventory(cluster).keys() == set(slurm.nodes)
    assert cluster.get("/status")["fleet"]["guard"]["cap"] == 101


def test_no_node_is_listed_on_a_guess_unless_that_was_asked_for():
    fleet = parse("NodeName=login Arch=x\n   Gres=(null)\n", "", {})
    assert list(changes(fleet, [])) == [] and len(list(changes(fleet, [], may_guess=True))) == 1


def test_a_count_never_undoes_what_an_agent_says_whichever_comes_first(cluster):
    count = {"type": "node", "device_count": 8, "observed": True}
    own = {"type": "node", "devices": AGENTS_DEVICES}
    cluster.post(own | {"node": "a"}, count | {"node": "a"}, count | {"node": "b"}, own | {"node": "b"})
    cluster.post(*(count | {"node": "c", "device_count": number} for number in (2, 3, 1)))
    devices = {node: item["devices"] for node, item in inventory(cluster).items()}
    assert devices == {"a": ["0", "0:1"], "b": ["0", "0:1"], "c": ["0", "1", "2"]}


@pytest.mark.parametrize(
    ("gres", "count", "has_accelerators"),
    [
        ("(null)", None, False),
        ("gpu:h100:8(S:0,1),shard:64,mps:800", 8, True),
        ("gpu:a100:2(S:0),gpu:v100:no_consume:1,nic:4", 3, True),
        ("npu:910b:16", 16, True),
        ("gpu", 1, True),
        ("gpu:0", 0, False),
        ("gpu:1g.10gb:7,gpu:a100:3", None, True),
    ],
)
def test_gres(gres, count, has_accelerators):
    [machine] = parse(f"NodeName=a Arch=x\n   Gres={gres}\n   Reason=was Gres=gpu:9\n", "", {}).machines
    assert (machine.device_count, machine.has_accelerators) == (count, has_accelerators)


def test_blocks_and_rails():
    """Debian's Slurm has no block plugin, so these lines are in the form that its later source prints."""

    def domains(topology):
        machines = parse("".join(f"NodeName=n{number}\n" for number in (1, 2, 3)), topology, {}).machines
        return [{kind: name for kind, name in machine.domains.items() if name} for machine in machines]

    blocks = """BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2
BlockName=b2 BlockIndex=1 Nodes=n3
BlockName=b3 BlockIndex=2 BlockSize=2
AggregatedBlock=b[1-2] BlockIndex=3 Nodes=n[1-3] BlockSize=4"""
    assert domains(blocks) == [{"block": "b1"}, {"block": "b1"}, {"block": "b2"}]
    rails = """SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-2]
SwitchName=twin Level=0 LinkSpeed=1 Nodes=n[1-2]
SwitchName=b Level=0 LinkSpeed=1 Nodes=n[2-3]"""
    assert domains(rails) == [{"leaf": "a"}, {"leaf": "a", "leaf-2": "b"}, {"leaf-2": "b"}]


def test_kubernetes_gives_gpus_cliques_addresses_and_chosen_labels(cluster, kubernetes):
    def describe(node, labels, capacity=None, address=None):
        addresses = [{"type": "InternalIP", "address": address}] if address else None
        body = {"metadata": {"labels": labels}, "status": {"capacity": capacity, "addresses": addresses}}
        for part in ((), ("--subresource=status",)):
            kubernetes.kubectl("patch", "node", node, *part, "--type=merge", "--patch", json.dumps(body))

    def load():
        flags = ("--inventory", "--once", "--json", "--domain", "rack=site/rack", "--label", "site/p*")
        return cluster.run("apply", "kubernetes", *flags, env=kubernetes.env).stdout

    with kubernetes.also(["a", "b", "c"]):
        labels = {"nvidia.com/gpu.clique": "u.7", "site/rack": "r1", "site/pool": "train", "site/other": "x"}
        describe("a", labels, {"nvidia.com/gpu": "4"}, "192.0.2.1")
        describe("b", {"nvidia.com/gpu.count": "2"}, {"nvidia.com/gpu": "20"}, "192.0.2.2")
        describe("c", {}, {"huawei.com/Ascend910": "8", "huawei.com/Ascend910-2c": "3"}, "192.0.2.2")
        assert [json.loads(line)["node"] for line in load().splitlines()] == ["a", "b", "c"]
        listed = inventory(cluster)
        found = {node: (len(item["devices"]), item["aliases"]) for node, item in listed.items()}
        assert found == {"a": (4, ["192.0.2.1"]), "b": (2, []), "c": (8, [])}
        a = listed["a"]
        assert (a["domains"], a["rack"], a["labels"]) == ({"nvlink": "u.7"}, "r1", {"site/pool": "train"})

        describe("a", {"nvidia.com/gpu.clique": None, "site/pool": None}, {"nvidia.com/gpu": "3"}, "192.0.2.1")
        load()
        assert inventory(cluster)["a"] == a | {"labels": {}, "low_count": 3}
        assert load() == "" and len(sent(cluster)) == 4


def test_mistakes_are_named(cluster, slurm):
    def refusal(*flags, **env):
        done = cluster.run("apply", "slurm", "--once", *flags, env=slurm.env | env, check=False)
        assert done.returncode == 1
        return done.stdout + done.stderr

    assert "need --inventory" in refusal("--domain", "rack=r*")
    assert "contradict" in refusal("--inventory-only", "--no-inventory")
    assert "give a kind of domain" in refusal("--inventory", "--domain", "rack")
    assert "reader" in refusal("--inventory-only", FAULTLEDGER_TOKEN=cluster.service.new_token("reader"))
