"""The "training": a data-parallel linear regression on synthetic data, one process a rank.

Each rank holds its own copy of the weights, so a fault that goes unhandled changes the result.
"""

import multiprocessing
import random
import zlib
from multiprocessing.connection import Connection
from typing import Any

TRUE_WEIGHTS = [3.0, -2.0, 0.5, 1.0]
LEARNING_RATE = 0.05
BATCH = 16


class MemoryFault(Exception):
    """A rank's weights no longer match their checksum."""


class DeviceLost(Exception):
    """A rank's process is gone."""


class Rank:
    """The launcher's handle on one process."""

    def __init__(self, number: int, weights: list[float]) -> None:
        context = multiprocessing.get_context("spawn")
        self.number = number
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(number, weights, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def call(self, command: str, argument: Any = None) -> Any:
        try:
            self._pipe.send((command, argument))
            answer = self._pipe.recv()
        except (EOFError, OSError):
            raise DeviceLost(self.number) from None
        if isinstance(answer, MemoryFault):
            raise answer
        return answer

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(number: int, weights: list[float], pipe: Connection) -> None:
    checksum = _checksum(weights)
    while True:
        try:
            command, argument = pipe.recv()
        except (EOFError, KeyboardInterrupt):
            return
        answer: Any = None
        if command == "flip_bits":
            weights[0] += 1e6
        elif command == "load":
            weights, checksum = argument, _checksum(argument)
        elif checksum != _checksum(weights):
            answer = MemoryFault(number)
        elif command == "gradient":
            answer = _gradient(weights, seed=f"{number}:{argument}")
        elif command == "descend":
            weights = [weight - LEARNING_RATE * slope for weight, slope in zip(weights, argument, strict=True)]
            checksum = _checksum(weights)
        elif command == "weights":
            answer = weights
        pipe.send(answer)


def _checksum(weights: list[float]) -> int:
    return zlib.crc32(repr(weights).encode())


def _gradient(weights: list[float], seed: str) -> list[float]:
    data = random.Random(seed)
    total = [0.0] * len(weights)
    for _ in range(BATCH):
        inputs = [data.gauss(0, 1) for _ in weights]
        error = sum((w - true) * x for w, true, x in zip(weights, TRUE_WEIGHTS, inputs, strict=True))
        error += data.gauss(0, 0.1)
        total = [slope + error * x / BATCH for slope, x in zip(total, inputs, strict=True)]
    return total
