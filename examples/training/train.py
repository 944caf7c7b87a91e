"""Trains on two nodes of two devices, and recovers from faults as faultledger directs.

This one launcher plays three parts that a real site keeps apart: it reports faults (a node's monitor), answers the
recovery's steps (the job's agent), and moves a pod to its spare (the scheduler).
"""

import argparse
import json
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ranks import TRUE_WEIGHTS, DeviceLost, MemoryFault, Rank

from faultledger.client import Agent, Client, Decision
from faultledger.errors import UserError

JOB = "regression"
NODES = ["node-a", "node-b"]
SPARE = "node-spare"
DEVICES = ["0", "1"]
CHECKPOINT_EVERY = 10


class Training:
    def __init__(self, client: Client, checkpoint: Path) -> None:
        self.client = client
        self.checkpoint = checkpoint
        self.nodes = list(NODES)
        self.step = 0
        self.ranks = [Rank(number, [0.0] * len(TRUE_WEIGHTS)) for number in range(len(NODES) * len(DEVICES))]
        self.running = threading.Event()
        self.in_step = threading.Lock()
        self.save()
        self.register()
        self.running.set()

    def register(self) -> None:
        placement = dict.fromkeys(self.nodes, DEVICES)
        self.client.register_job(JOB, placement, strategies=["retry", "recover"], reschedule="pod")

    def take_step(self) -> None:
        with self.in_step:
            if not self.running.is_set():
                return
            try:
                gradients = [rank.call("gradient", self.step) for rank in self.ranks]
                mean = [sum(slopes) / len(slopes) for slopes in zip(*gradients, strict=True)]
                for rank in self.ranks:
                    rank.call("descend", mean)
                self.step += 1
                if self.step % CHECKPOINT_EVERY == 0:
                    self.save()
            except MemoryFault as fault:
                self.report(fault.args[0], "80E01801", "memory error")
            except DeviceLost as fault:
                self.report(fault.args[0], "40F84E00", "card dropped")

    def report(self, rank: int, code: str, what: str) -> None:
        self.running.clear()
        node, device = self.nodes[rank // len(DEVICES)], DEVICES[rank % len(DEVICES)]
        say(f"step {self.step}: {what} on {node}/{device}")
        self.client.report(node, code, device=device, assertion="once", source="example")

    def save(self) -> None:
        partial = self.checkpoint.with_suffix(".partial")
        partial.write_text(json.dumps({"step": self.step, "weights": self.ranks[0].call("weights")}))
        partial.replace(self.checkpoint)

    # The agent calls these four, from its own thread.

    def stop(self, decision: Decision) -> None:
        self.running.clear()
        with self.in_step:
            say(f"recovery {decision['recovery']}: stopped at step {self.step}")

    def offer(self, decision: Decision) -> list[str]:
        return ["retry", "recover"]

    def strategy(self, name: str, decision: Decision) -> bool:
        say(f"recovery {decision['recovery']}: {name}")
        if name == "retry":
            return self.copy_weights_to(decision["ranks"])
        # For `recover`, the reschedule has been handled by now: it worked if the faulty nodes are gone.
        return name == "recover" and not set(decision["nodes"]) & set(self.nodes)

    def notify(self, decision: Decision) -> None:
        if decision["action"] == "reschedule":
            self.move(dict(zip(decision["nodes"], decision.get("spares") or (), strict=False)))
        elif decision["action"] == "recovered":
            say(f"recovery {decision['recovery']}: recovered at step {self.step}")
            self.running.set()
        elif decision["action"] == "job_failed":
            raise UserError(f"the job failed: {decision['reason']}")

    def copy_weights_to(self, faulty: list[int]) -> bool:
        """No step is lost: every other rank has the same weights."""
        try:
            weights = next(rank for rank in self.ranks if rank.number not in faulty).call("weights")
            for number in faulty:
                self.ranks[number].call("load", weights)
        except (MemoryFault, DeviceLost, StopIteration):
            return False
        return True

    def move(self, spares: dict[str, str | None]) -> None:
        """Starts the faulty pods again on their spares, and takes every rank back to the checkpoint."""
        if not spares or None in spares.values():
            raise UserError("there is no spare left")
        self.running.clear()
        with self.in_step:
            saved = json.loads(self.checkpoint.read_text())
            for rank in self.ranks:
                if self.nodes[rank.number // len(DEVICES)] in spares:
                    rank.kill()
                    self.ranks[rank.number] = Rank(rank.number, saved["weights"])
                else:
                    rank.call("load", saved["weights"])
            self.nodes = [spares.get(node) or node for node in self.nodes]
            self.step = saved["step"]
        say(f"moved to {', '.join(self.nodes)}; back to the checkpoint of step {self.step}")
        self.register()


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def prepare_cluster(client: Client) -> None:
    """Creates the example's cluster, and clears what an earlier run left in it."""
    client.request("PUT", "")
    client.end_job(JOB)
    for node in (*NODES, SPARE):
        client.send({"type": "retire", "node": node, "reason": "a new run of the example"})
        client.register_node(node, DEVICES, rack="r1")


def train(client: Client, folder: Path, options: argparse.Namespace) -> list[float]:
    prepare_cluster(client)
    job = Training(client, folder / "checkpoint.json")
    faults: dict[int | None, Callable[[], object]] = {
        options.memory_error: lambda: job.ranks[2].call("flip_bits"),
        options.dead_device: lambda: job.ranks[3].kill(),
    }
    agent = Agent(client, JOB, stop=job.stop, offer=job.offer, strategy=job.strategy, notify=job.notify)
    with ThreadPoolExecutor(1) as pool:
        answering = pool.submit(agent.run)
        try:
            while job.step < options.steps:
                if answering.done():
                    answering.result()  # raises what ended the agent
                if job.running.wait(0.2):
                    if inject := faults.pop(job.step, None):
                        inject()
                    job.take_step()
        finally:
            agent.close()
            client.end_job(JOB)
    return list(job.ranks[0].call("weights"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster", default="example", help="created if need be (default: example)")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--memory-error", type=int, metavar="STEP", help="corrupt rank 2's weights at this step")
    parser.add_argument("--dead-device", type=int, metavar="STEP", help="kill rank 3 at this step")
    options = parser.parse_args()
    try:
        with Client(cluster=options.cluster) as client, tempfile.TemporaryDirectory() as folder:
            print(json.dumps({"steps": options.steps, "weights": train(client, Path(folder), options)}))
    except UserError as error:
        sys.exit(f"train.py: {error}")


if __name__ == "__main__":
    main()
