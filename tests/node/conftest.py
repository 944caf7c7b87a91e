import os

import pytest

from faultledger.node import checker
from tests.node.agents import AgentNode
from tests.node.machines import STAND_IN, Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """NVML and `ipmitool` are this machine's stand-ins."""
    monkeypatch.syspath_prepend(STAND_IN)
    monkeypatch.setenv("NVML_STAND_IN", str(tmp_path / "nvml.json"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(checker, "LOOK_AGAIN_SECONDS", 0.2)
    return Machine(tmp_path)


@pytest.fixture
def make_agent(tmp_path):
    made = []

    def make(cluster, name="n1", **options):
        made.append(AgentNode(cluster, tmp_path / f"{name}-{len(made)}", name, **options))
        return made[-1]

    yield make
    for node in made:
        node.kill()
        print(node.process.log() if node.process.child else "")
