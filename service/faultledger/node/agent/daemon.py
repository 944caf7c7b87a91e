"""The running agent: four threads, which watch the node, send its entries, send heartbeats and carry out orders."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from faultledger.client import Client
from faultledger.client.discovery import Credential
from faultledger.errors import UserError
from faultledger.formats.kernel.patterns import load_patterns
from faultledger.model.abilities import Ability
from faultledger.model.view_types import OrdersView
from faultledger.node.agent.journal import Journal
from faultledger.node.agent.uplink import Heartbeats, Sender, Trouble
from faultledger.node.agent.watcher import NodeWatcher
from faultledger.node.checker import Checker, Stopped
from faultledger.node.machine.host import Host
from faultledger.node.repairs.executor import RepairCommands, TaskExecutor
from faultledger.node.settings import AgentSettings

_TURN_SECONDS = 1.0
_RETRY_SECONDS = 5.0
_REGISTER_SECONDS = 60
_ABILITIES_SECONDS = 60
_STEPS_IN_A_ROW = 8  # more than any order takes, so that an entry that the service ignores is not sent in a spin
_FIRST_ANSWER_SECONDS = 10
_LAST_WORDS_SECONDS = 3
_FRESH_SECONDS = 3600

log = logging.getLogger(__name__)


class Daemon:
    def __init__(
        self,
        host: Host,
        settings: AgentSettings,
        checker: Checker,
        journal: Journal,
        commands: RepairCommands,
        cluster: str,
        interval: float | None,
        token: Credential | None,
    ) -> None:
        self._checker, self._journal, self._commands = checker, journal, commands
        self._stopping, self._has_orders = threading.Event(), threading.Event()
        self._failed = self._has_started = False
        self._unregistered_since: float | None = None
        self._is_fresh_boot = host.boot_id() != journal.page.boot_id and host.uptime() < _FRESH_SECONDS
        checker.clock = journal.clock.seconds
        patterns = load_patterns(Path(settings.kernel_patterns) if settings.kernel_patterns else None)
        self._watcher = NodeWatcher(host, checker, journal, patterns)
        self._heartbeats = Heartbeats(
            Client(token=token, cluster=cluster, timeout=10, retry_for=0), checker.node, journal.clock, interval
        )
        self._sender = Sender(Client(token=token, cluster=cluster, retry_for=0), checker.node, journal)
        self._executor = TaskExecutor(
            host,
            settings,
            commands,
            checker,
            self._watcher,
            journal,
            self._sender,
            self._stopping,
            self._has_orders.set,
        )

    def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stopping.set())
        self._start(self._note_abilities).join(_TURN_SECONDS)  # it reads /sys, which can hang
        self._start(lambda: self._heartbeats.run(self._stopping, self._on_answer, self._has_boot_to_tell))
        self._start(self._watch)
        self._stopping.wait()
        self._checker.close()
        with self._executor.resetting:  # one that is cut short counts as failed
            last_words = self._start(self._say_last_words)
            last_words.join(_LAST_WORDS_SECONDS)
        self._executor.stop_test()
        if self._failed:
            raise UserError("the agent stopped on an error of its own")

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception:  # half an agent must not go on sending heartbeats
                log.exception("unexpected error")
                self._failed = True
                self._stopping.set()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _note_abilities(self) -> None:
        has: dict[Ability, object] = {
            "reset": self._commands.reset,
            "reboot": self._commands.reboot,
            "load-test": self._checker.has_load_tests(),
        }
        self._heartbeats.can = [ability for ability, is_so in has.items() if is_so]

    def _has_boot_to_tell(self) -> bool:
        """A heartbeat that came first would close a crashed node's `node-silent`, and return it before its check."""
        page = self._journal.page
        self._is_fresh_boot &= not self._has_started or page.owes_boot or bool(page.unsent)
        return self._is_fresh_boot

    def _pause(self, longest: float) -> None:
        self._stopping.wait(min(longest, self._heartbeats.interval))

    def _watch(self) -> None:
        # The first answer has the time, and the devices that the node should have.
        self._heartbeats.has_tried.wait(_FIRST_ANSWER_SECONDS)
        self._watcher.start()
        self._has_started = True
        self._has_orders.set()
        log.info("watching node %s", self._checker.node)
        self._start(self._send)
        self._start(self._obey)
        noted = time.monotonic()
        while not self._stopping.is_set():
            if time.monotonic() - noted > _ABILITIES_SECONDS:  # a driver or a load test may be installed later
                noted = time.monotonic()
                self._note_abilities()
            if not self._watcher.turn():
                self._pause(_TURN_SECONDS)

    def _send(self) -> None:
        trouble = Trouble("entries wait in the journal")
        while self._journal.has_news.wait() and not self._stopping.is_set():
            self._journal.has_news.clear()
            try:
                self._sender.send()
                trouble.clear()
            except UserError as error:
                trouble.note(error)
                self._pause(_RETRY_SECONDS)
                self._journal.has_news.set()

    def _obey(self) -> None:
        trouble = Trouble("orders")
        while self._has_orders.wait() and not self._stopping.is_set():
            self._has_orders.clear()
            try:
                for _ in range(_STEPS_IN_A_ROW):
                    if not self._executor.step():
                        break
                trouble.clear()
            except UserError as error:
                trouble.note(error)
            except Stopped:
                continue

    def _on_answer(self, orders: OrdersView) -> None:
        """In the heartbeats' thread, so it waits for nothing."""
        self._watcher.orders = orders
        if orders.repairs or orders.check or orders.task or self._executor.has_work:
            self._has_orders.set()
        if self._executor.verifying not in (None, orders.check and orders.check.decision):
            self._start(self._checker.abandon_verify)
        now = time.monotonic()
        is_described = orders.registered and not self._sender.node_refusal
        if is_described or self._journal.page.unsent or self._unregistered_since is None:
            self._unregistered_since = now
        elif now - self._unregistered_since > min(_REGISTER_SECONDS, 4 * self._heartbeats.interval):
            self._unregistered_since = now
            self._start(self._checker.describe_again)

    def _say_last_words(self) -> None:
        if self._has_started:
            self._watcher.catch_up()
            with suppress(UserError):
                self._sender.send()
