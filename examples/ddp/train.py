"""An ordinary DDP script, with a tiny model and synthetic data. It knows nothing of faultledger.

All that it needs to survive a fault is what any long job has: it saves a checkpoint atomically, and resumes from it.
"""

import argparse
import hashlib
import os
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--checkpoint", default="checkpoint.pt", help="on a file system that every node has")
parser.add_argument("--steps", type=int, default=60)
parser.add_argument("--step-seconds", type=float, default=0.1, help="stands in for the work of a real model")
parser.add_argument("--timeout", type=float, default=600, help="of a collective, in seconds")
args = parser.parse_args()

dist.init_process_group("gloo", timeout=timedelta(seconds=args.timeout))
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
done = 0
if os.path.exists(args.checkpoint):
    saved = torch.load(args.checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["step"]
parallel = DistributedDataParallel(model)

for step in range(done + 1, args.steps + 1):
    inputs = torch.randn(16, 8, generator=torch.Generator().manual_seed(step * size + rank))
    loss = (parallel(inputs) - inputs.sum(1, keepdim=True).sin()).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if rank == 0:
        if step % 4 == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, f"{args.checkpoint}.new")
            os.replace(f"{args.checkpoint}.new", args.checkpoint)
        print(f"step {step} loss {loss.item():.4f}")
    time.sleep(args.step_seconds)

if rank == 0:
    weights = [value for each in model.parameters() for value in each.flatten().tolist()]
    print("weights", hashlib.sha256(repr(weights).encode()).hexdigest())
dist.barrier()
dist.destroy_process_group()
