"""Carries out a node's tasks: resets, reboots, `verify` and a campaign's. It also reports each boot.

A repair goes: nothing uses the target, claim, the claim stands, still nothing uses it, write it in the journal, run the
command, answer. What the journal calls begun is never run again, whatever became of it.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from faultledger.errors import UserError
from faultledger.model.times import SECOND, iso, spell_span, to_micros
from faultledger.model.view_types import CheckView, OrdersView, RepairView
from faultledger.node.agent.journal import BegunRepair, Journal
from faultledger.node.agent.reports import Entry, storable
from faultledger.node.agent.uplink import Sender, claimant, is_claimed_by_earlier_boot
from faultledger.node.agent.watcher import NodeWatcher
from faultledger.node.checker import Checker, Stopped
from faultledger.node.machine.host import Host
from faultledger.node.machine.programs import Programs, outcome
from faultledger.node.repairs.gpu_reset import GpuReset, is_nvidia_smi
from faultledger.node.repairs.users import gpu_users, users_of
from faultledger.node.settings import AgentSettings
from faultledger.node.tasks.orders import TaskOrders

DECLINE_SECONDS = 120
_SHUTDOWN_SECONDS = 5
_USERS_NAMED = 5

log = logging.getLogger(__name__)


class RepairCommands(NamedTuple):
    """Empty unless a flag gives them."""

    reset: Sequence[str] = ()
    reboot: Sequence[str] = ()


class TaskExecutor:
    def __init__(
        self,
        host: Host,
        settings: AgentSettings,
        commands: RepairCommands,
        checker: Checker,
        watcher: NodeWatcher,
        journal: Journal,
        sender: Sender,
        stopping: threading.Event,
        wake: Callable[[], None],
    ) -> None:
        self._host, self._settings, self._commands, self._stopping = host, settings, commands, stopping
        self._checker, self._watcher, self._journal, self._sender = checker, watcher, journal, sender
        self._node = checker.node
        self._programs = Programs()  # not the host's, which end when the agent stops
        self._gpu_reset = GpuReset(host, settings, journal, commands.reset) if is_nvidia_smi(commands.reset) else None
        self._tasks = TaskOrders(host, settings, checker, watcher, journal, sender, wake)
        self._clients_trouble = ""
        self._waiting_since: dict[int, float] = {}
        self._looked_for_boot = False
        self._check_that_waits: int | None = None
        self._awaits_task: tuple[int, datetime] | None = None  # a check that has passed so far
        self.verifying: int | None = None  # the decision
        self.resetting = threading.Lock()

    @property
    def has_work(self) -> bool:
        """Even with no order."""
        has_stopped_clients = bool(self._gpu_reset and self._gpu_reset.has_stopped_clients)
        return self._owes_boot or self._tasks.is_running or has_stopped_clients

    def step(self) -> bool:
        """Does what can be done now, and returns whether to look again at once. Raises `UserError` and `Stopped`."""
        self._watcher.turn()
        self._restart_clients()
        orders = self._sender.orders()
        self._watcher.expect(orders)
        if self._tasks.is_running:  # nothing else may touch the node until it has ended
            self._tasks.stop_unwanted_test(orders)
            return False
        if self._owes_boot:
            self._report_boot(orders)
            return True
        outstanding = {repair.decision for repair in orders.repairs}
        self._waiting_since = {key: at for key, at in self._waiting_since.items() if key in outstanding}
        if any(self._take_on(repair, orders) for repair in orders.repairs):
            return True
        if self._is_going_down() or self._stopping.is_set():
            return False
        if orders.task and self._tasks.take_on(orders.task, orders):
            return True
        if (check := orders.check) and (
            self._awaits_task == (check.decision, check.since) or self._tasks.has_begun(check)
        ):
            return self._tasks.finish_check(check, orders)
        return check is not None and self._verify(check)

    def stop_test(self) -> None:
        self._tasks.stop_test()

    @property
    def _name(self) -> str:
        return claimant(self._journal)

    @property
    def _owes_boot(self) -> bool:
        return self._journal.page.owes_boot or not self._looked_for_boot

    def _restart_clients(self) -> None:
        """Those that a reset left stopped, as when the agent died during it."""
        if self._gpu_reset and self._gpu_reset.has_stopped_clients:
            if (trouble := self._gpu_reset.restart_clients()) not in ("", self._clients_trouble):
                log.warning("%s", trouble)
            self._clients_trouble = trouble

    def _is_from_earlier_boot(self, repair: RepairView) -> bool:
        return is_claimed_by_earlier_boot(repair, self._journal)

    def _has_booted_since(self, repair: RepairView) -> bool:
        """Only a boot whose id was new to this agent has a `boot_time`, and the node's own date has no part in it."""
        is_older = to_micros(repair.since) < (self._journal.page.boot_time or 0) and repair.claimed_by != self._name
        return repair.method == "reboot" and (is_older or self._is_from_earlier_boot(repair))

    def _report_boot(self, orders: OrdersView) -> None:
        """The entry cites no order and bears the boot's time, so that it closes no fault that has come since."""
        page = self._journal.page
        boot_id, ordered = page.boot_id, next(filter(self._has_booted_since, orders.repairs), None)
        unfixed_faults = self._checker.unfixed_faults() if ordered else ""
        self._watcher.catch_up()
        with self._journal.writing():
            if page.boot_id != boot_id or not self._journal.is_dating:
                return
            once = {"id": self._watcher.lasting_id()}
            if ordered and unfixed_faults:
                failure = self._result(ordered, False, f"the node booted, and still has {unfixed_faults}")
                self._journal.record([failure | once])
            elif ordered or page.owes_boot:
                boot = {"type": "repair", "node": self._node, "ok": True, "message": f"the node booted as {boot_id}"}
                at = max(page.boot_time or 0, to_micros(ordered.since) if ordered else 0)
                self._journal.add([self._checker.stamped(boot) | once | {"time": iso(at)}])
            page.owes_boot, self._looked_for_boot = False, True

    def _take_on(self, repair: RepairView, orders: OrdersView) -> bool:
        if self._has_booted_since(repair):
            return self._answer(repair, False, "the node booted, and a fault since then calls for another reboot")
        if self._is_from_earlier_boot(repair):
            return self._answer(repair, False, "the node booted during the reset, and a fault calls for it again")
        if repair.claimed_by not in (None, self._name):
            return False
        if begun := self._journal.begun(repair):
            return self._give_up(repair, begun)
        if repair.waits_for_jobs or (repair.method == "reboot" and orders.jobs) or self._is_going_down():
            self._waiting_since.pop(repair.decision, None)
            return False
        gpu = self._checker.gpu(repair.device) if repair.device else None
        obstacle, patience = self._obstacle(repair, gpu, orders)
        if obstacle and not self._has_waited(repair, obstacle, patience):
            return False
        if repair.claimed_by is None:
            claim = {"type": "claim", "node": self._node, "decision": repair.decision, "by": self._name}
            self._watcher.catch_up()
            self._journal.record([self._checker.stamped(claim)])
            return True
        if obstacle:
            return self._answer(repair, False, obstacle)
        return self._reset(repair, gpu) if gpu else self._reboot(repair)

    def _obstacle(self, repair: RepairView, gpu: dict[str, str] | None, orders: OrdersView) -> tuple[str, float | None]:
        """Why this agent cannot do the repair now, and after how long it says so. Till then another may take it."""
        settings, commands = self._settings, self._commands
        patience: float | None = settings.decline_resets_after
        if patience is None and commands.reboot:
            patience = DECLINE_SECONDS
        if repair.method == "reboot" and not commands.reboot:
            return "this agent has no --reboot-command", None
        if repair.method != "reboot" and not commands.reset:
            return "this agent has no --reset-command", patience
        if repair.method != "reboot" and not gpu:
            return (
                f"device {repair.device} is not one of this node's whole GPUs, nor an NPU that its driver lists",
                patience,
            )
        if gpu and not gpu["uuid"] and any("{uuid}" in word for word in commands.reset):
            return f"the UUID of GPU {gpu['index']} is not known", patience
        if gpu and "chip" in gpu and orders.held:
            return f"an NPU's reset may reach its linked chips, and device {orders.held[0]} is held", None
        if users := users_of(self._host, gpu["address"] if gpu else None, settings.gpu_daemons):
            return f"it is in use by {', '.join(users[:_USERS_NAMED])}", settings.wait_for_processes
        return "", None

    def _has_waited(self, repair: RepairView, obstacle: str, patience: float | None) -> bool:
        if repair.decision not in self._waiting_since:
            log.warning("the %s of decision %d waits: %r", repair.method, repair.decision, obstacle)
        since = self._waiting_since.setdefault(repair.decision, time.monotonic())
        return patience is not None and time.monotonic() - since >= patience

    def _begin(self, repair: RepairView) -> None:
        if self._stopping.is_set():
            raise Stopped
        log.info("carrying out the %s of decision %d: %r", repair.method, repair.decision, repair.reason)
        self._journal.begin(repair, repair.method)

    def _is_going_down(self) -> bool:
        page = self._journal.page
        reboots = (each for each in page.begun if each.method == "reboot" and each.boot_id == page.boot_id)
        earliest = self._journal.clock.uptime() - self._settings.reboot_timeout * SECOND
        return any(not each.refused and (each.uptime or 0) > earliest for each in reboots)

    def _give_up(self, repair: RepairView, begun: BegunRepair) -> bool:
        if begun.method != "reboot":
            return self._answer(repair, False, "the agent was stopped during the reset, so its outcome is not known")
        waited = spell_span(round(self._settings.reboot_timeout * SECOND))
        return not self._is_going_down() and self._answer(repair, False, f"the node has not rebooted in {waited}")

    def _reset(self, repair: RepairView, gpu: dict[str, str]) -> bool:
        words = list(self._commands.reset)
        for key, value in gpu.items():
            words = [word.replace(f"{{{key}}}", value) for word in words]
        with self._checker.paused():
            # The pause may have waited a minute for a check, and a hold or a job may have come meanwhile.
            orders = self._sender.orders()
            if repair not in orders.repairs or self._obstacle(repair, gpu, orders)[0]:
                return False
            with self.resetting:
                self._begin(repair)
                if not self._journal.is_saved:
                    return self._answer(repair, False, "the agent cannot write its journal, so it might reset twice")
                if self._gpu_reset:
                    result = self._gpu_reset.run(words, gpu["address"], must_be_alone=lambda: self._bars_others(repair))
                    return self._answer(repair, *result)
                done = self._programs.attempt("reset", words, self._settings.reset_timeout)
                return self._answer(repair, done.status == 0, outcome(words[0], done))

    def _bars_others(self, repair: RepairView) -> bool:
        """Whether the other GPUs must be left alone. A hold on the whole node shows as the end of the order."""
        try:
            orders = self._sender.orders()
        except UserError:
            return True
        return bool(orders.jobs or orders.held) or repair not in orders.repairs

    def _reboot(self, repair: RepairView) -> bool:
        self._begin(repair)
        done = self._programs.attempt("reboot", self._commands.reboot, self._settings.reboot_timeout)
        # The shutdown that a command starts may well kill it or make it fail.
        if done.status is None or done.status <= 0 or self._stopping.wait(_SHUTDOWN_SECONDS):
            return False
        with self._journal.writing() as page:
            page.begun[-1].refused = True
            self._journal.record([self._result(repair, False, outcome(self._commands.reboot[0], done))])
        return True

    def _answer(self, repair: RepairView, ok: bool, message: str) -> bool:
        self._watcher.catch_up()
        self._journal.record([self._result(repair, ok, message)])
        return True

    def _result(self, repair: RepairView, ok: bool, message: str) -> Entry:
        log.info("the %s of decision %d %s: %r", repair.method, repair.decision, "is done" if ok else "failed", message)
        result = {"type": "repair", "node": self._node, "decision": repair.decision, "ok": ok}
        target = {"device": repair.device} if repair.device else {}
        return self._checker.stamped(result | target | {"message": storable(message)})

    def _verify(self, check: CheckView) -> bool:
        may_wait = self._may_wait_for_gpus(check)
        if may_wait and self._checker.has_load_tests() and (users := gpu_users(self._host, self._settings.gpu_daemons)):
            if self._check_that_waits != check.decision:
                log.warning("the check of decision %d waits for %r", check.decision, users[:_USERS_NAMED])
            self._check_that_waits = check.decision
            return False
        with self._watcher.withholding_faults():
            self.verifying = check.decision
            try:
                verdict = self._checker.verify()
            finally:
                self.verifying = None
            if verdict.in_use and may_wait and verdict.ok is not False:  # a process came meanwhile
                return False
            log.info("the check of decision %d gives %s: %r", check.decision, verdict.ok, verdict.message)
            if verdict.ok and check.task:
                self._awaits_task = check.decision, check.since
                return True
            if self._sender.node_refusal:  # as under a rollout's hold, whose `expect` is compared after this check
                self._checker.describe_again()
            self._watcher.catch_up()
            self._journal.record([self._checker.answer(verdict, check.decision)])
        return True

    def _may_wait_for_gpus(self, check: CheckView) -> bool:
        """Without a site's own test there is no pass, and a person is called, so that waits twice as long."""
        has_site_test = any(command.when == "verify" for command in self._settings.commands)
        patience = self._settings.wait_for_processes * (2 if has_site_test else 1)
        return self._journal.clock.now() - to_micros(check.since) < patience * SECOND
