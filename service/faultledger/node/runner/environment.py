"""The variables that tell a job's command its place, in the terms of each way to launch it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from faultledger.model.entries import Rendezvous

_STARTUP = Path(__file__).with_name("startup")
_ELASTIC = ("PET_RDZV_", "PET_MAX_RESTARTS")  # an elastic PyTorchJob's: torchrun would meet and restart by itself
_LONGEST_VARIABLE = 2**17 - 64  # Linux starts no program that has a longer one


def for_launch(added: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_ELASTIC)}
    env = {"PYTHONUNBUFFERED": "1", **inherited, **added}  # or a pipe would hold the signs of progress back
    env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(_STARTUP), env.get("PYTHONPATH"))))
    return env


def for_round(rendezvous: Rendezvous, nodes: Sequence[str], node: str) -> dict[str, str]:
    rank, size = str(nodes.index(node)), str(len(nodes))
    master = {"MASTER_ADDR": rendezvous.master_addr, "MASTER_PORT": str(rendezvous.master_port), "NODE_RANK": rank}
    torchrun = {f"PET_{name}": value for name, value in {**master, "NNODES": size}.items()}
    # A script with no launcher is its node's one rank. A launcher sets these anew for each of its ranks.
    alone = {"RANK": rank, "WORLD_SIZE": size, "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}
    # Slurm's own values count the spares, and know nothing of a swap.
    slurm = {
        **dict.fromkeys(("SLURM_PROCID", "SLURM_NODEID", "SLURM_GTIDS"), rank),
        **dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"), size),
        **dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES", "SLURM_STEP_NUM_NODES"), size),
        **dict.fromkeys(("SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"), f"1(x{size})" if size != "1" else "1"),
        **dict.fromkeys(("SLURM_NODELIST", "SLURM_JOB_NODELIST", "SLURM_STEP_NODELIST"), ",".join(nodes)),
    }
    slurm = {name: value for name, value in slurm.items() if name in os.environ and len(value) < _LONGEST_VARIABLE}
    return {**master, **torchrun, **alone, **slurm, "FAULTLEDGER_ROUND": str(rendezvous.round)}
