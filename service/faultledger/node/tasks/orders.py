"""Carries out `run_task`, and the task of a `verify` that has one.

It goes as a repair does: nothing uses the node, claim, write it in the journal, run, answer.
Nothing here waits for the task, which has a process of its own. The executor asks again at each heartbeat.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace

from faultledger.model.names import name_key
from faultledger.model.view_types import CheckView, OrdersView, TaskView
from faultledger.node.agent.journal import BegunRepair, Journal
from faultledger.node.agent.reports import storable
from faultledger.node.agent.uplink import Sender, claimant, is_claimed_by_earlier_boot
from faultledger.node.agent.watcher import NodeWatcher
from faultledger.node.checker import Checker
from faultledger.node.machine.host import Host
from faultledger.node.repairs.users import users_of
from faultledger.node.settings import AgentSettings
from faultledger.node.tasks import process
from faultledger.node.tasks.folder import TaskAnswer, TaskAssignment, TaskFolder

_TEST, _ROLLOUT = "test", "rollout"  # as methods in the journal
_USERS_NAMED = 5
_OF_A_CHECK = ""  # as a task's campaign

log = logging.getLogger(__name__)


class TaskOrders:
    def __init__(
        self,
        host: Host,
        settings: AgentSettings,
        checker: Checker,
        watcher: NodeWatcher,
        journal: Journal,
        sender: Sender,
        on_end: Callable[[], None],
    ) -> None:
        self._host, self._settings, self._checker, self._watcher = host, settings, checker, watcher
        self._journal, self._sender, self._on_end = journal, sender, on_end
        self._folder = TaskFolder(journal.path.with_name("task"))
        self._waiting: tuple[int, float] | None = None  # the decision, and since when
        self.is_running = False
        if self._folder.is_running():  # it has outlived the last agent
            pause = ExitStack()
            pause.enter_context(checker.paused())
            self._follow(pause)

    def stop_unwanted_test(self, orders: OrdersView) -> None:
        """A test must not load a node that has gone back to work, or hold up its repair."""
        last = self._last_begun()
        if orders.check and orders.check.task:
            orders = replace(orders, task=_task_of(orders.check), check=None)
        is_ordered = orders.task and last is self._journal.begun(orders.task)
        if last and last.method == _TEST and (not is_ordered or _has_other_work(orders)):
            self._folder.ask_to_stop()

    def stop_test(self) -> None:
        """Before the agent exits. systemd then kills all that is left, which gives no tool the time to end its load."""
        if self.is_running and (last := self._last_begun()) and last.method == _TEST:
            self._folder.ask_to_stop()
            deadline = time.monotonic() + 2 * process.GRACE_SECONDS
            while self._folder.is_running() and time.monotonic() < deadline:
                time.sleep(0.1)

    def has_begun(self, check: CheckView) -> bool:
        return bool(check.task and (check.claimed_by or self._journal.begun(_task_of(check))))

    def finish_check(self, check: CheckView, orders: OrdersView) -> bool:
        """As `take_on`, once the rest of the check has passed. The task's answer is the check's."""
        return self.take_on(_task_of(check), replace(orders, check=None))

    def take_on(self, task: TaskView, orders: OrdersView) -> bool:
        """Call it while no task runs. Returns whether to look again at once."""
        if begun := self._journal.begun(task):
            answer = self._folder.answer() if begun is self._last_begun() else None
            has_booted = begun.boot_id != self._journal.page.boot_id
            return self._answer(task, answer or _interrupted(task, has_booted=has_booted))
        names = list(map(name_key, task.nodes))
        own = next((name for name in map(name_key, (orders.node, self._checker.node)) if name in names), None)
        rank = names.index(own) if own else 0
        # A pair has one claim, which is its first node's.
        if rank == 0 and is_claimed_by_earlier_boot(task, self._journal):
            return self._answer(task, _interrupted(task, has_booted=True))
        if not (task.claimed_by or "agent:").startswith("agent:"):
            return False
        if name_key(task.task) not in (known := process.task_names(self._settings)):
            return self._decline(task, f"this agent has no task '{task.task}': its tasks are {', '.join(known)}")
        if own is None and len(names) > 1:
            return self._decline(task, f"this agent's node, {self._checker.node}, is not one of {', '.join(names)}")
        if _has_other_work(orders):
            self._waiting = None
            return False
        if users := self._users():
            return self._has_waited(task, users) and self._decline(task, f"the node is in use by {users}")
        if rank == 0 and task.claimed_by is None:
            claim = {"type": "claim", "node": self._checker.node, "decision": task.decision}
            self._journal.record([self._checker.stamped(claim | {"by": claimant(self._journal)})])
            return True
        return self._start(task, rank)

    def _last_begun(self) -> BegunRepair | None:
        return next((each for each in reversed(self._journal.page.begun) if each.method in (_TEST, _ROLLOUT)), None)

    def _users(self) -> str:
        return ", ".join(users_of(self._host, None, self._settings.gpu_daemons)[:_USERS_NAMED])

    def _has_waited(self, task: TaskView, users: str) -> bool:
        if not self._waiting or self._waiting[0] != task.decision:
            log.warning("the task of decision %d waits for %r", task.decision, users)
            self._waiting = task.decision, time.monotonic()
        return time.monotonic() - self._waiting[1] >= self._settings.wait_for_processes

    def _start(self, task: TaskView, rank: int) -> bool:
        with ExitStack() as pause:
            if task.is_rollout:
                # A health check would keep the driver from being unloaded, or load the old one again.
                pause.enter_context(self._checker.paused())
                orders = self._sender.orders()  # the pause may have waited a minute for a check
                if orders.task != task or _has_other_work(orders) or self._users():
                    return False
            root = None if self._host.live else str(self._host.root)
            try:
                self._folder.prepare(TaskAssignment(task, rank, self._settings, root, os.getpid()))
                self._journal.begin(task, _ROLLOUT if task.is_rollout else _TEST)
                if not self._journal.is_saved:
                    raise OSError("the agent cannot write its journal, so it might run the task twice")
                log.info("running the task %r of decision %d", task.task, task.decision)
                child = process.start(self._folder, self._host, is_rollout=task.is_rollout)
            except OSError as error:
                failure = f"the task cannot be started: {error}"
            else:
                pause.callback(child.wait)
                self._follow(pause.pop_all())
                return False
        return self._decline(task, failure)

    def _follow(self, at_end: ExitStack) -> None:
        """In a thread, so that the health checks go on afterwards even if the service cannot be reached."""

        def wait() -> None:
            with at_end:
                self._folder.is_running(wait=True)
            self.is_running = False
            self._on_end()

        self.is_running = True
        threading.Thread(target=wait, daemon=True).start()

    def _decline(self, task: TaskView, reason: str) -> bool:
        return self._answer(task, TaskAnswer(None, reason))

    def _answer(self, task: TaskView, answer: TaskAnswer) -> bool:
        is_check = task.campaign == _OF_A_CHECK
        if is_check:
            answer = replace(answer, message=f"{task.task}: {answer.message}")
        if task.is_rollout or is_check:  # its new driver, and the faults that the load brought out, go first
            self._checker.scan_afresh()
            self._checker.describe_again()
        log.info("the task of decision %d gives %s: %r", task.decision, answer.ok, answer.message)
        kind = "check" if is_check else "result"
        result = {"type": kind, "node": self._checker.node, "decision": task.decision, "ok": answer.ok}
        self._watcher.catch_up()
        self._journal.record(
            [self._checker.stamped(result | {"message": storable(answer.message), "values": answer.values})]
        )
        return True


def _task_of(check: CheckView) -> TaskView:
    return TaskView(
        decision=check.decision,
        campaign=_OF_A_CHECK,
        task=check.task or "",
        nodes=[check.node],
        is_rollout=False,
        since=check.since,
        shadow=check.shadow,
        claimed_by=check.claimed_by,
    )


def _has_other_work(orders: OrdersView) -> bool:
    return bool(orders.jobs or orders.repairs or orders.check)


def _interrupted(task: TaskView, *, has_booted: bool) -> TaskAnswer:
    """A test that was cut short says nothing of the node. A rollout's step may have left it half changed."""
    cause = "the node booted during the task" if has_booted else "the task was stopped before its end"
    return TaskAnswer(False if task.is_rollout else None, f"{cause}: its outcome is not known, and it is not run again")
