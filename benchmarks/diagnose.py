"""`faultledger diagnose` on the synthetic dumps of a large job."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.figures import Figure, Plan, expect
from tests.diagnosis.synthetic import dump, entry, pickled

_NODE = 8


def _write_dumps(folder: Path, size: int, culprit: int) -> None:
    """As in the real dumps: about 16 unfinished entries a rank, and each dump lists the whole job's ranks."""
    nodes = size // _NODE
    everyone = str(list(range(size)))
    replicas = [str(list(range(place, size, _NODE))) for place in range(_NODE)]
    for rank in range(size):
        node, place = divmod(rank, _NODE)
        tensor, data = 1 + node, 1 + nodes + place
        groups = {0: everyone, tensor: str(list(range(node * _NODE, (node + 1) * _NODE))), data: replicas[place]}
        entries = [entry(tensor, 500, "_all_gather_base")] if node == culprit // _NODE else []
        entries += [entry(data, 90), *(entry(tensor, 501 + more, "_all_gather_base") for more in range(14))]
        entries.append(entry(0, 40))
        status = {0: (40, 39), tensor: (514, 499 if node == culprit // _NODE else 500), data: (90, 89)}
        if rank == culprit:
            entries, status = [], {0: (39, 39), tensor: (499, 499), data: (89, 89)}
        (folder / f"nccl_trace_rank_{rank}").write_bytes(pickled(dump(entries, groups, status)))


def diagnose(plan: Plan) -> list[Figure]:
    """The dumps of 16,384 synthetic ranks, unfinished entries only, of which one is stuck."""
    size = plan.size(2048) * _NODE
    folder, culprit = plan.new_folder(), size // 3
    _write_dumps(folder, size, culprit)
    seconds = Figure("From the command's start to its verdict", "s", at_most=10)
    processor = Figure("Its processor time", "s")
    memory = Figure("Its peak memory", "MB", at_most=1000)
    for _ in range(plan.runs):
        start = time.monotonic()
        command = [sys.executable, "-m", "faultledger", "diagnose", str(folder), "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            answer = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
        seconds.values.append(time.monotonic() - start)
        processor.values.append(usage.ru_utime + usage.ru_stime)
        memory.values.append(usage.ru_maxrss * 1024 / 1e6)
        expect("the verdict", (answer["verdict"], answer["ranks"]), ("stuck", [culprit]))
    return [seconds, processor, memory]
