"""No reset reaches a device that an operator holds. The executor is given its orders, and runs only stand-ins."""

import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from faultledger.model.view_types import OrdersView, RepairView
from faultledger.node.agent.journal import Journal
from faultledger.node.agent.uplink import claimant
from faultledger.node.machine.host import Host
from faultledger.node.repairs.executor import RepairCommands, TaskExecutor
from faultledger.node.settings import AgentSettings
from tests.node.machines import GPUS, Watch
from tests.node.npus import Npus
from tests.node.test_gpu_reset import Board


def order_a_reset(machine, command, holds):
    """Of device 1. `holds` has the held devices for each asking of the service. Returns the agent's answers."""
    watch = Watch(machine)
    watch.look()
    journal = Journal(machine.root / "journal.json")
    since, answers = datetime.now(UTC), []
    journal.record = answers.extend
    reset = RepairView(
        node="n1", device="1", method="reset", decision=7, since=since, shadow=False, claimed_by=claimant(journal)
    )
    held = iter([[], *holds])  # the first step only looks for a boot
    sender = SimpleNamespace(
        orders=lambda: OrdersView(
            node="n1", repairs=[reset], check=None, jobs=[], interval=15, registered=True, held=next(held)
        )
    )
    watcher = SimpleNamespace(turn=lambda: None, expect=lambda _: None, catch_up=lambda: None, lasting_id=str)
    with journal.writing():
        journal.begin_dating(0, is_known=True)
    settings = AgentSettings(wait_for_processes=0, decline_resets_after=0)
    executor = TaskExecutor(
        Host(machine.root),
        settings,
        RepairCommands(command),
        watch.checker,
        watcher,
        journal,
        sender,
        threading.Event(),
        lambda: None,
    )
    executor.step()
    executor.step()
    return [answer["ok"] for answer in answers]


@pytest.mark.parametrize(
    ("holds", "resets"), [([[], []], ["1 0"]), ([["5"]], []), ([[], ["5"]], [])], ids=["none", "held", "held meanwhile"]
)
def test_an_npu_is_not_reset_while_another_is_held(machine, holds, resets):
    Npus(machine)
    machine.write(".", {"resets": b""})
    command = [machine.add_program("reset", f'echo "$@" >> {machine.root}/resets'), "{index}", "{chip}"]
    assert order_a_reset(machine, command, holds) == [True] * len(resets)
    assert (machine.root / "resets").read_text().splitlines() == resets


@pytest.mark.parametrize(
    ("holds", "reset"),
    [([[], [], []], GPUS), ([["5"]] * 3, []), ([[], ["5"], ["5"]], []), ([[], [], ["5"]], [])],
    ids=["none", "held", "held meanwhile", "held during the first try"],
)
def test_the_gpus_are_not_reset_together_while_one_is_held(machine, holds, reset):
    board = Board(machine.add_nvidia(), together=True)
    assert order_a_reset(machine, ["nvidia-smi", "--gpu-reset", "-i", "{address}"], holds) == [bool(reset)]
    assert board["reset"] == reset and board.is_as_before()
