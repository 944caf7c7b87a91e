"""The tests that need PyTorch. The node's own Python runs this file, so it imports nothing of faultledger.

Its argument is a JSON object. It prints `faultledger` and a JSON object for each thing that it learns.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from importlib import import_module
from typing import Any

torch: Any = None

_TRIES = 5
_PATIENCE = timedelta(seconds=120)


def say(**what: object) -> None:
    print("\nfaultledger", json.dumps(what), flush=True)


def accelerators() -> list[str]:
    with suppress(ImportError):
        import_module("torch_npu")
    for kind in ("cuda", "npu"):  # ROCm goes by `cuda`
        if hasattr(torch, kind) and getattr(torch, kind).is_available():
            return [f"{kind}:{index}" for index in range(getattr(torch, kind).device_count())]
    return []


def differing(first: Any, second: Any) -> int:
    """How many values differ in any bit. A tolerance would miss half of all flipped bits."""
    bits = torch.int32 if first.element_size() == 4 else torch.int16
    return int((first.view(bits) != second.view(bits)).sum())


def products(size: int, dtypes: list[Any]) -> Iterator[tuple[str, Any, Any, Any]]:
    """Each one's name, its factors, and its answer where that is known.

    Every partial sum of these small integers fits the type, so the answer is the same on any device and in any order.
    They use few bits, so values of the full range follow, whose product must at least be the same each time.
    """
    torch.manual_seed(0)
    for dtype in dtypes:
        largest, depth = (8, size) if dtype == torch.float32 else (1, 256)
        left, right = (torch.randint(-largest, largest + 1, shape).double() for shape in ((size, depth), (depth, size)))
        yield f"a {dtype} product of integers", left.to(dtype), right.to(dtype), (left @ right).to(dtype)
        yield f"a repeated {dtype} product", torch.randn(size, size).to(dtype), torch.randn(size, size).to(dtype), None


def known_answers(needs_accelerator: bool) -> None:
    devices = accelerators()
    if needs_accelerator and not devices:
        say(untested=f"the PyTorch of {sys.executable} sees none of the node's accelerators")
        return
    size, rounds = (4096, 500) if devices else (256, _TRIES)
    dtypes = [torch.float32, torch.float16] if devices else [torch.float32]
    if devices and torch.cuda.is_available() and torch.cuda.is_bf16_supported():
        dtypes.append(torch.bfloat16)
    say(begun=True)
    wrong = []
    for name, left, right, known in products(size, dtypes):
        for device in devices or ["cpu"]:
            factors = left.to(device), right.to(device)
            expected = torch.matmul(*factors) if known is None else known.to(device)
            if count := sum(differing(torch.matmul(*factors), expected) for _ in range(rounds)):
                wrong.append(f"{device} got {count} of the values of {name} wrong")
                say(wrong=wrong)
    say(tested=", ".join(devices or ["cpu"]))


def best_rate(group: Any, rank: int, device: str, count: int) -> float:
    """In Gb/s. A healthy link has slow moments, and a slow one has no fast ones."""
    pattern = (torch.arange(count, device=device) % 4093).float()
    fastest = float("inf")
    for _ in range(_TRIES + 1):  # the first also connects
        data, start = pattern * (rank + 1), torch.ones(1, device=device)
        group.allreduce([start]).wait()
        start.item()  # waits for the device
        began = time.perf_counter()
        group.allreduce([data]).wait()
        data[-1].item()
        fastest = min(fastest, time.perf_counter() - began)
        if wrong := differing(data, pattern * 3):
            say(wrong=[f"an all-reduce on {device} gave {wrong} wrong values"])
    return count * 32 / fastest / 1e9


def all_reduce(rank: int, addresses: list[str], port: int, needs_nccl: bool) -> None:
    dist = import_module("torch.distributed")
    store = dist.TCPStore(addresses[0], port, 2, rank == 0, _PATIENCE)
    store.set(f"gpus {rank}", str(torch.cuda.device_count() if dist.is_nccl_available() else 0))
    gpus = min(int(store.get(f"gpus {each}")) for each in (0, 1))
    rates = {}
    if gpus or not needs_nccl:
        say(begun=True)
    else:
        say(untested="PyTorch has no NCCL or no GPU on one of the nodes, and gloo would not use the RDMA ports")
    for gpu in range(gpus):  # one at a time, since each uses the port that is nearest to it
        torch.cuda.set_device(gpu)
        dist.init_process_group(
            "nccl", store=dist.PrefixStore(f"gpu {gpu}", store), rank=rank, world_size=2, timeout=_PATIENCE
        )
        rates[f"gpu{gpu}"] = best_rate(dist.group.WORLD, rank, f"cuda:{gpu}", 2**27)
        dist.destroy_process_group()
    if not (gpus or needs_nccl):
        options = dist.ProcessGroupGloo._Options()
        options._devices = [dist.ProcessGroupGloo.create_device(hostname=addresses[rank])]
        options._timeout = _PATIENCE
        group = dist.ProcessGroupGloo(store, rank, 2, options)
        rates["gloo"] = best_rate(group, rank, "cpu", 2**21)
    if rates:
        say(rates=rates)
    with suppress(RuntimeError):  # the first node has the store, so it leaves last
        store.set("done", "") if rank else store.get("done")


if __name__ == "__main__":
    arguments = json.loads(sys.argv[1])
    try:
        torch = import_module("torch")
    except (ImportError, OSError) as error:
        say(untested=f"{sys.executable} has no PyTorch that loads ({error}): name one with `python` in the settings")
    else:
        test: Any = known_answers if arguments.pop("test") == "known-answers" else all_reduce
        test(**arguments)
