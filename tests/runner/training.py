"""A real gloo job that hangs, slows down or fails when a file tells it to. It knows nothing of the watch.

Each node's process loads PyTorch once, and forks its other ranks. The file is `order-RANK`, or `order-NODE` for all of
a node's ranks. A hang lasts until something is written to the pipe `release`.
"""

import argparse
import ctypes
import hashlib
import json
import os
import random
import signal
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch._dynamo  # the first optimizer would load it in every rank
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser()
parser.add_argument("--ranks-per-node", type=int, default=1)
parser.add_argument("--steps", type=int, default=10**9)
parser.add_argument("--step-seconds", type=float, default=0.1)
parser.add_argument("--timeout", type=float, default=1800)
parser.add_argument("--groups", action="store_true", help="sub-groups, sends and a loader's worker in each step")
parser.add_argument("--forks", action="store_true", help="a child that exits normally, in each tenth step")
parser.add_argument("--compiled", action="store_true", help="the optimizer's step, with no graph break allowed")
parser.add_argument("--timed", action="store_true", help="prints when each step began, and the CPU time until then")
args = parser.parse_args()

node_rank, nodes = int(os.environ["PET_NODE_RANK"]), int(os.environ["PET_NNODES"])
node = os.environ["NODE"]
local_rank = next((each for each in range(1, args.ranks_per_node) if os.fork() == 0), 0)
rank, size = node_rank * args.ranks_per_node + local_rank, nodes * args.ranks_per_node
meeting = f"tcp://127.0.0.1:{os.environ['PET_MASTER_PORT']}"
os.environ["LOCAL_RANK"] = str(local_rank)
dist.init_process_group("gloo", meeting, timedelta(seconds=args.timeout), size, rank)


def read_order():
    for path in (Path(f"order-{rank}"), Path(f"order-{node}")):
        if path.exists():
            return path, json.loads(path.read_text())
    return None, {}


def await_release(read=os.read):
    pipe = os.open("release", os.O_RDWR)
    read(pipe, 1)
    os.close(pipe)


def hold_a_lock():
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=lambda: (await_release(), lock.release())).start()
    lock.acquire()


WAYS = {
    "gil": lambda: await_release(lambda pipe, n: ctypes.PyDLL(None).read(pipe, ctypes.create_string_buffer(n), n)),
    "stopped": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "lock": hold_a_lock,
    "mismatch": lambda: dist.broadcast(torch.ones(3), (rank + 1) % size),
}


def reach(*points):
    path, order = read_order()
    if order.get("hang") in points:
        path.rename("hanging")
        Path("pid").write_text(str(os.getpid()))
        WAYS.get(order["hang"], await_release)()


class Numbers(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            reach("loader")
            yield 0


torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
take_step = torch.compile(lambda: optimizer.step(), backend="eager") if args.compiled else optimizer.step
parallel, token = DistributedDataParallel(model), torch.ones(1)
if args.groups:
    pair, _ = dist.new_subgroups(2)
    across, _ = dist.new_subgroups_by_enumeration([list(range(first, size, 2)) for first in (0, 1)])
    loader = iter(torch.utils.data.DataLoader(Numbers(), num_workers=1, prefetch_factor=1))


def pass_along(receive, send):
    if rank:
        receive(token, rank - 1)
    reach(send.__name__)
    if rank < size - 1 and (work := send(token, rank + 1)):
        work.wait()


for _ in range(args.timed * 256):  # a long job's recorder is full, and dearer to read
    dist.all_reduce(torch.ones(1))
chance, marks = random.Random(rank), []
for step in range(1, args.steps + 1):
    marks.append((time.perf_counter(), time.process_time()))
    order = read_order()[1]
    if "signal" in order:
        os.kill(os.getpid(), order["signal"])
    time.sleep(args.step_seconds * (1 + order.get("slow", 0) + order.get("uneven", 0) * chance.uniform(-1, 1)))
    reach("compute", "gil", "stopped", "lock")
    if args.groups:
        next(loader)
        reach("first_group")
        dist.all_reduce(torch.ones(2), group=pair)
        reach("second_group")
        dist.all_gather([torch.ones(1) for _ in range(size // 2)], token, group=across)
        pass_along(dist.recv, dist.send)
        pass_along(lambda *where: dist.irecv(*where).wait(), dist.isend)
        reach("barrier", "mismatch")
        dist.barrier()
    inputs = torch.randn(16, 8, generator=torch.Generator().manual_seed(step * size + rank))
    loss = (parallel(inputs) - inputs.sum(1, keepdim=True).sin()).square().mean() * (1 + torch.rand(()))
    loss.register_hook(lambda _: reach("backward"))
    optimizer.zero_grad()
    loss.backward()
    take_step()
    if args.forks and step % 10 == 0:
        if (child := os.fork()) == 0:
            sys.exit()
        signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))  # gloo's threads can keep it
        signal.alarm(2)
        os.waitpid(child, 0)
        signal.alarm(0)
    if rank == 0:
        print(f"step {step}")
        if step % 4 == 0:
            Path("checkpoint").touch()

if rank == 0:
    weights = [value for each in model.parameters() for value in each.flatten().tolist()]
    print("weights", hashlib.sha256(repr(weights).encode()).hexdigest())
    if args.timed:
        print("times", json.dumps(marks))
dist.barrier()
dist.destroy_process_group()
if local_rank == 0 and args.ranks_per_node > 1:
    os.wait()
