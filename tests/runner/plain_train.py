"""An env:// script, or with --accelerate one of that library. It trains until the file `finish` is there."""

import os
import signal
import sys
import time
import traceback

import torch
import torch.distributed as dist

if "--accelerate" in sys.argv:
    import accelerate

    accelerate.Accelerator(cpu=True)
else:
    dist.init_process_group("gloo", init_method="env://")
rank, round_number = dist.get_rank(), os.environ["FAULTLEDGER_ROUND"]
assert os.environ["LOCAL_RANK"].isdecimal()


def save(number, _):
    time.sleep(1)
    print(f"rank {rank} saved on {signal.Signals(number).name}")
    if number == signal.SIGTERM:
        os._exit(0)


signal.signal(signal.SIGUSR1, save)
signal.signal(signal.SIGTERM, save)
try:
    raise OSError("the upload failed, and is of no matter")
except OSError:
    traceback.print_exc()
dist.barrier()
print(f"rank {rank} of {dist.get_world_size()} in round {round_number}")
finish = torch.zeros(1)
while not finish:
    if os.path.exists(f"crash-{rank}-{round_number}"):
        raise KeyError("the bug")
    time.sleep(0.05)
    finish += os.path.exists("finish")
    dist.all_reduce(finish)
dist.destroy_process_group()
