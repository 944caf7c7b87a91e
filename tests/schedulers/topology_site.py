"""A real slurmctld with a topology.conf: two leaves of 32 nodes, and NVLink domains of 18 that are features."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.schedulers.slurm_site import SlurmSite
from tests.schedulers.slurmd_site import SlurmdSite
from tests.support import Cluster

GPU_NODES = [f"gpu-{number:03}" for number in range(1, 65)]


class TopologySite(SlurmSite):
    _hooks, _script = SlurmdSite._hooks, SlurmdSite._script

    def __init__(self, folder: Path, cluster: Cluster | None) -> None:
        self.folder, self._cluster = folder, cluster
        super().__init__(folder, [*GPU_NODES, "login"])
        self._write_topology("gpu-[001-032]", "gpu-[033-064]")

    def settings(self) -> dict[str, object]:
        hooks = self._hooks(self._cluster) if self._cluster else {}
        return {**super().settings(), "TopologyPlugin": "topology/tree", "GresTypes": "gpu", **hooks}

    def describe(self, node: str) -> str:
        gpus = f" Gres=gpu:h100:8 Features=ib,nvl{GPU_NODES.index(node) // 18}" if node in GPU_NODES else ""
        return f"State=IDLE{gpus}"

    def partition(self) -> list[str]:
        return GPU_NODES

    def rewire(self, first: str, second: str) -> None:
        self._write_topology(first, second)
        self.scontrol("reconfigure")

    def _write_topology(self, first: str, second: str) -> None:
        leaves = f"SwitchName=leaf0 Nodes={first}\nSwitchName=leaf1 Nodes={second}\n"
        (self.folder / "topology.conf").write_text(f"{leaves}SwitchName=top Switches=leaf[0-1]\n")


@contextmanager
def topology_site(cluster: Cluster | None = None) -> Iterator[TopologySite]:
    """With a cluster, the prolog and epilog register each job in it."""
    # Not under pytest's folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="slurm") as folder, ExitStack() as running:
        site = TopologySite(Path(folder), cluster)
        for part in site.parts:
            running.enter_context(part)
        yield site
