"""Jobs as researchers launch them, with the real torchrun, accelerate and Lightning on gloo."""

import os
import signal
from pathlib import Path

import pytest

from tests.runner.test_pytorch import ON_LOOPBACK
from tests.support import eventually
from tests.support.programs import torchrun_command

pytestmark = pytest.mark.slow

PLAIN, LIGHTNING = (Path(__file__).with_name(f"{name}_train.py") for name in ("plain", "lightning"))
PATIENCE = 240
A, B, C = "127.0.0.1", "127.0.0.2", "127.0.0.3"  # without Slurm, a node's name is its address


@pytest.fixture
def launch(make_job, cluster, tmp_path):
    def start(nodes, line, *options):
        path = os.pathsep.join([str(torchrun_command().parent), os.environ["PATH"]])
        command = ["bash", "-c", f"cd {tmp_path}; {line}"]
        job = make_job(cluster, nodes, *options, command=command, env={**ON_LOOPBACK, "PATH": path})
        names = nodes.split(",")
        for index, runner in enumerate(job.runners.values()):  # as `srun --ntasks-per-node=1` sets them
            ranks = dict.fromkeys(("SLURM_PROCID", "SLURM_NODEID"), str(index))
            sizes = dict.fromkeys(("SLURM_NTASKS", "SLURM_NNODES"), str(len(names)))
            runner.env = {**runner.env, **ranks, **sizes, "SLURM_LOCALID": "0", "SLURM_NTASKS_PER_NODE": "1"}
        return job.start()

    return start


def await_text(job, node, text):
    def is_there():
        assert text in job.runners[node].log(), job.logs()
        return True

    eventually(is_there, PATIENCE)


def finish(job):
    (job.folder / "finish").touch()
    eventually(lambda: not any(runner.alive for runner in job.runners.values()), PATIENCE)
    assert set(job.exit_codes()) == {0}, job.logs()


# The addresses are those that a batch script worked out at its start, and that are wrong after a swap.
STALE = "--num_machines 2 --machine_rank 1 --main_process_ip 127.0.0.1 --main_process_port 1"
ON_TWO_NODES = {
    "plain": (f"python {PLAIN}", 2),
    "torchrun": (f"torchrun --nnodes 3 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:1 --max-restarts 3 {PLAIN}", 2),
    "accelerate": (f"accelerate launch --multi_gpu --num_processes 2 {STALE} {PLAIN} --accelerate", 2),
    "accelerate-cpu": (f"accelerate launch --cpu --num_processes 2 {STALE} {PLAIN} --accelerate", 2),
    "lightning": (f"python {LIGHTNING} $SLURM_NNODES", 4),
}


@pytest.mark.parametrize("kind", ON_TWO_NODES)
def test_it_starts_and_a_spare_takes_rank_0_s_place(launch, cluster, kind):
    line, size = ON_TWO_NODES[kind]
    job = launch(f"{A},{B},{C}", line, "--spares", 1)
    await_text(job, B, f"rank {size - 1} of {size} in round 0")
    cluster.post({"node": A, "code": "xid-79"})
    await_text(job, C, f"rank 0 of {size} in round 1")
    await_text(job, B, f"rank {size - 1} of {size} in round 1")
    finish(job)


@pytest.mark.parametrize(
    ("line", "size"),
    [(f"accelerate launch {PLAIN} --accelerate", 1), (f"python {LIGHTNING} 1", 2)],
    ids=["accelerate", "lightning"],
)
def test_it_starts_on_one_node(launch, line, size):
    job = launch(A, line)
    await_text(job, A, f"rank {size - 1} of {size} in round 0")
    finish(job)


def test_two_standalone_launchers_on_one_node_stay_apart(launch):
    job = launch(A, f"for n in 1 2; do torchrun --standalone --nproc-per-node $n {PLAIN} & done; wait")
    await_text(job, A, "rank 0 of 1 in round 0")
    await_text(job, A, "rank 1 of 2 in round 0")
    finish(job)


@pytest.mark.parametrize(
    "line",
    [
        f"torchrun --tee 3 {PLAIN} 2>&1 | tee -a log",
        f"python {PLAIN} 2>&1 | tee -a log",
        f"torchrun {PLAIN} 2>>log; true",
    ],
    ids=["tee", "plain", "file"],
)
def test_a_wrapper_hides_no_crash_and_passes_signals_on(launch, line):
    job = launch(f"{A},{B}", line)
    await_text(job, B, "rank 1 of 2 in round 0")
    (job.folder / "crash-1-0").touch()
    (order,) = eventually(job.orders, PATIENCE)
    assert order["reason"].endswith(f"rank 1 on {B}: KeyError: 'the bug'"), job.logs()
    await_text(job, B, "rank 1 of 2 in round 1")
    for number in (signal.SIGUSR1, signal.SIGTERM):
        for runner in job.runners.values():
            runner.child.send_signal(number)
        for rank, node in enumerate((A, B)):
            await_text(job, node, f"rank {rank} saved on {number.name}")
    assert job.exit_codes() == [143, 143] and len(job.orders()) == 1
