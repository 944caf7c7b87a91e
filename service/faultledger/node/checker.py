"""Runs the health checks, and gives the entries that follow. This is all that the rest of the agent needs of them.

Each scan runs in a thread of its own, since even a read of /sys can hang in a sick driver. A check whose scan has not
returned is not started again, and holds up no other.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace

from faultledger.model.names import device_key
from faultledger.model.view_types import DeviceView
from faultledger.node.agent.reports import Entry, Reports, counter_labels
from faultledger.node.checks import ascend, background_checks, dcgm, default_test, gpu_count, pcie, verify_tests
from faultledger.node.checks.check import Faulty, Finding, HealthCheck, Scan, Unsure
from faultledger.node.machine.host import NVIDIA, Host
from faultledger.node.machine.inventory import NodeInventory, gpus_on_bus
from faultledger.node.machine.npus import npus_on_bus
from faultledger.node.repairs.users import gpu_users
from faultledger.node.repairs.verdict import CheckOutcome, CheckVerdict, describe, serious, verdict_of
from faultledger.node.settings import AgentSettings
from faultledger.node.state import CheckMemory, Identity, StateFile

LOOK_AGAIN_SECONDS = 10
_MOST_SCANS = 3  # that any code needs
_USERS_NAMED = 5
_AFTER_THE_DRIVER = (gpu_count.CHECK, pcie.CHECK, ascend.ports.CHECK)  # they use what it says

log = logging.getLogger(__name__)


class Stopped(Exception):
    """The agent is stopping, or the verdict is no longer wanted, so there is none: a test cut short says nothing."""


@dataclass
class _Slot:
    """A check, its thread and its last findings."""

    check: HealthCheck
    is_test: bool = False  # its result is the answer to `verify`, and opens no fault, which nothing would close
    thread: threading.Thread | None = None
    started: float | None = None  # by the monotonic clock; None makes it due
    findings: list[Finding] = field(default_factory=list)
    doubt: str = ""
    has_scanned: bool = False

    @property
    def busy(self) -> bool:
        return self.thread is not None and self.thread.is_alive()


class Checker:
    """`poll` may be called from one thread while another is in `verify` or `paused`."""

    def __init__(
        self, node: str, host: Host, settings: AgentSettings, file: StateFile, clock: Callable[[], float] = time.time
    ) -> None:
        self.node, self._host, self._settings, self._file, self.clock = node, host, settings, file, clock
        self._state = file.load()
        self._reports = Reports(node, self._state)
        self._inventory = NodeInventory(host, settings, self._state)
        self._checks = [_Slot(check) for check in background_checks(settings)]
        self._tests = [_Slot(check, is_test=True) for check in verify_tests(settings)]
        self._default_test = _Slot(check, is_test=True) if (check := default_test(settings)) else None
        self._counters: dict[str, dict[str, int]] = {}  # the last that were read of each GPU, by its address
        self._described: Entry | None = None
        self._pauses = 0
        self._reset_at = -math.inf  # by the monotonic clock
        self._npus_on_bus: list[str] = []
        self._closed = self._abandoned = False
        self._lock = threading.Condition()

    def poll(self) -> list[Entry]:
        """Starts the checks that are due, and returns the entries for what has changed. It waits for no check.

        Call it every second or so, and store what it returns before the next call. The first entry is the node's.
        """
        with self._lock:
            now, may_start = time.monotonic(), not (self._pauses or self._closed)
            for slot in self._checks:
                if slot.busy:
                    self._note_if_stuck(slot)
                elif slot.check in _AFTER_THE_DRIVER and self._awaits_driver():
                    continue
                elif may_start and (slot.started is None or now - slot.started >= slot.check.every):
                    self._start(slot)
            return self._take()

    def check_all(self, *, at_once: bool = False) -> list[Entry]:
        """Runs every background check and waits. With `at_once`, a fault is reported at first sight."""
        self._run_all(at_once=at_once)
        with self._lock:
            return self._take()

    def scan_afresh(self) -> None:
        """As `check_all`, but what it finds comes from the next `poll`. It raises `Stopped` after `close`."""
        self._abandoned = False
        self._run_all()

    def has_load_tests(self) -> bool:
        return bool(self._load_tests())

    def verify(self) -> CheckVerdict:
        """Whether the node is fit for jobs: runs every check afresh, and then the load tests, one at a time.

        It waits for a node that has just booted, and may take as long as the tests do, twice. The faults that it opens
        or closes come from the next `poll`. It raises `Stopped` after `close` or `abandon_verify`.
        """
        self._abandoned = False
        patience = self._settle()
        tested: list[CheckOutcome] = []
        for test in self._load_tests():
            if verdict_of([*self._outcomes(), *tested]).ok:
                tested.append(self._test(test, patience))
            else:
                tested.append(CheckOutcome.not_run(test.check.name, "the node had not passed what comes before"))
        if any(outcome.ran for outcome in tested):
            self._settle()  # for the errors that the load brought out
        return verdict_of([*self._outcomes(), *tested, *self._left_out()])

    def abandon_verify(self) -> None:
        """Ends the load tests, which must not load a node that has gone back to work."""
        with self._lock:
            self._abandoned = True
            self._lock.notify_all()
        self._host.programs.stop({slot.check.name for slot in (*self._tests, self._default_test) if slot})

    def unfixed_faults(self) -> str:
        """Runs every check afresh, as `verify` does, and describes the faults that call for a reset or a reboot."""
        self._abandoned = False
        self._settle()
        faults = [fault for outcome in self._outcomes() for fault in serious(outcome.findings)]
        return "; ".join(describe(fault) for fault in faults if fault.code.level.repair)

    def stamped(self, entry: Entry, at: float | None = None) -> Entry:
        """With an id, and a time that is later than that of any entry before it."""
        with self._lock:
            return self._reports.stamped(entry, self.clock() if at is None else at)

    def with_counters(self, report: Entry) -> Entry:
        """A report from the kernel log, with the error counters that its GPU had at the last scan."""
        with self._lock:
            device = report.get("device") or ""
            npus = (npu.address for npu in self._state.npus.values() if device_key(npu.address) == device_key(device))
            counters = self._counters.get(self._address_of(device) or next(npus, None) or "")
        return report | {"labels": (report.get("labels") or {}) | counter_labels(counters)} if counters else report

    def describe_again(self) -> None:
        """Has the next `poll` give the node's entry."""
        with self._lock:
            self._described = None

    def expect(self, devices: list[DeviceView]) -> None:
        """Takes what the service's inventory lists for this node. To find fewer is a fault."""
        with self._lock:
            if self._inventory.expect(devices):
                self._place_gpus()
                self._make_due(gpu_count.CHECK.name, ascend.NAME)

    def gpu(self, device: str) -> dict[str, str] | None:
        """The `index`, `address` and `uuid` of the GPU that has any of them as its name. An NPU has a `chip` too."""
        with self._lock:
            if npu := self._inventory.npu(device):
                return npu
            if not (address := self._address_of(device)) or (index := self._inventory.driver_index(address)) is None:
                return None
            uuid = self._state.identities.get(address, Identity()).uuid or ""
        return {"index": str(index), "address": address, "uuid": uuid}

    def answer(self, verdict: CheckVerdict, decision: int | None = None) -> Entry:
        """The `check` entry that gives a verdict to the service."""
        entry = {"type": "check", "node": self.node, "ok": verdict.ok, "message": verdict.message}
        return self.stamped(entry if decision is None else entry | {"decision": decision})

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a GPU's reset or a rollout's task, which an open NVML would block and the checks would take for a loss.

        Meanwhile `poll` starts nothing, and `verify` and `check_all` wait. Afterwards every check is due.
        """
        with self._lock:
            self._pauses += 1
        try:
            self._wait(self._checks)
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                self._reset_at = time.monotonic()
                self._lock.notify_all()
                for slot in self._checks:
                    slot.started = slot.started if slot.busy else None

    def doubts(self) -> dict[str, str]:
        """Each check that could not tell at its last scan, and why."""
        return {slot.check.name: slot.doubt for slot in self._checks if slot.doubt}

    def close(self) -> None:
        """Starts no more checks, and ends the programs that they are running."""
        with self._lock:
            self._closed = True
            self._lock.notify_all()
        self._host.programs.stop()

    def _make_due(self, *names: str) -> None:
        for slot in self._checks:
            if slot.check.name in names and not slot.busy:
                slot.started = None

    def _address_of(self, device: str) -> str | None:
        for address, id in self._state.gpu_ids.items() if device else ():
            uuid = self._state.identities.get(address, Identity()).uuid
            if device_key(device) in map(device_key, (id, address, uuid)):
                return address
        return None

    def _has_nvidia_gpus(self) -> bool:
        gpus = [gpu for gpu in gpus_on_bus(self._host) if gpu.vendor == NVIDIA]
        return any(self._host.link_name(gpu.path / "driver") == "nvidia" for gpu in gpus)

    def _load_tests(self) -> list[_Slot]:
        if self._default_test and self._has_nvidia_gpus() and self._host.has_program(dcgm.DEFAULT.words[0]):
            return [self._default_test, *self._tests]
        return self._tests

    def _test(self, test: _Slot, patience: float) -> CheckOutcome:
        """One that fails or cannot tell gets a second try, since a reboot or a page would follow."""
        name, first = test.check.name, None
        while True:
            if users := gpu_users(self._host, self._settings.gpu_daemons):
                reason = f"the GPUs are in use by {', '.join(users[:_USERS_NAMED])}"
                is_needed = test is not self._default_test or bool(first and serious(first.findings))
                return CheckOutcome.not_run(name, reason, needed=is_needed, in_use=True)
            self._run([test])
            outcome = CheckOutcome(name, test.findings)
            if self._is_starting(test) and time.monotonic() < patience:
                self._sleep(LOOK_AGAIN_SECONDS)
            elif first:
                return outcome.after(first)
            elif serious(test.findings) or test.doubt:
                first = outcome
                self._sleep(LOOK_AGAIN_SECONDS / 2)  # for the load of the first try to end
            else:
                return outcome

    def _outcomes(self) -> list[CheckOutcome]:
        with self._lock:
            return [CheckOutcome(slot.check.name, slot.findings, slot.check.needed) for slot in self._checks]

    def _left_out(self) -> list[CheckOutcome]:
        left_out = [CheckOutcome.not_run(name, "it is in `skip`") for name in self._settings.skip]
        if not self._load_tests() and (self._state.gpus or self._state.npus or self._state.listed):
            lacks_dcgmi = self._default_test and self._host.live and self._has_nvidia_gpus()
            reason = "dcgmi is not installed, and " * bool(lacks_dcgmi) + "the settings have no `verify` command"
            left_out.append(CheckOutcome.not_run("the accelerators under load", reason))
        return left_out

    def _sleep(self, seconds: float) -> None:
        with self._lock:
            if self._lock.wait_for(lambda: self._closed or self._abandoned, seconds):
                raise Stopped

    def _settle(self) -> float:
        """Scans until every check has a firm result. Returns the time until which a booting node is waited for."""
        patience = time.monotonic() + self._settings.boot_grace + _MOST_SCANS * LOOK_AGAIN_SECONDS
        self._run_all()
        # One that could not tell scans once more, since a page would follow.
        self._run([slot for slot, outcome in zip(self._checks, self._outcomes(), strict=True) if outcome.blocks])
        while (unsettled := list(filter(self._is_unsettled, self._checks))) and time.monotonic() < patience:
            self._sleep(LOOK_AGAIN_SECONDS)
            self._run(unsettled)
        return patience

    def _run_all(self, *, at_once: bool = False) -> None:
        self._run([slot for slot in self._checks if slot.check not in _AFTER_THE_DRIVER], at_once=at_once)
        self._run([slot for slot in self._checks if slot.check in _AFTER_THE_DRIVER], at_once=at_once)

    def _run(self, slots: list[_Slot], *, at_once: bool = False) -> None:
        self._wait(slots)  # a scan that began earlier may predate the repair
        with self._lock:
            self._lock.wait_for(lambda: self._closed or not self._pauses)
            for slot in slots:
                if not (slot.busy or self._closed or self._abandoned):
                    self._start(slot, at_once=at_once)
        self._wait(slots)
        if self._closed or self._abandoned:
            raise Stopped

    def _wait(self, slots: list[_Slot]) -> None:
        for slot in slots:
            with self._lock:
                thread, started = slot.thread, slot.started
            if thread and started is not None:
                thread.join(max(started + slot.check.limit - time.monotonic(), 0))
            with self._lock:
                self._note_if_stuck(slot)

    def _place_gpus(self) -> None:
        for id in self._inventory.place_gpus():
            self._reports.close_device(id, self.clock())

    def _start(self, slot: _Slot, *, at_once: bool = False) -> None:
        state, boot_id = self._state, self._host.boot_id()
        self._place_gpus()
        memory = deepcopy(state.checks.get(slot.check.name, CheckMemory()))
        if memory.boot_id != boot_id:
            memory.boot_id, memory.this_boot = boot_id, {}
        scan = Scan(self._host, self._settings, state.gpu_ids, self._inventory.count(), memory, self.clock())
        scan.npus, scan.open_codes = self._inventory.npus(), self._reports.open_codes()
        scan.since_reset = time.monotonic() - self._reset_at
        if (on_bus := [npu.address for npu in npus_on_bus(self._host)]) != self._npus_on_bus:
            self._npus_on_bus = on_bus
            self._make_due(ascend.NAME)  # so a chip that leaves the bus is missed as soon as a GPU is
        slot.started = time.monotonic()
        slot.thread = threading.Thread(target=self._scan, args=(slot, scan, at_once), name=slot.check.name, daemon=True)
        slot.thread.start()

    def _scan(self, slot: _Slot, scan: Scan, at_once: bool) -> None:
        name, state = slot.check.name, self._state
        try:
            findings = list(slot.check.scan(scan))
        except Exception as error:
            log.debug("check %s failed", name, exc_info=True)
            with self._lock:
                self._record(slot, [Unsure(f"the check failed: {error!r}")])
            return
        with self._lock:
            state.checks[name] = scan.memory
            known = state.identities | scan.identities
            state.identities = {address: known[address] for address in state.gpus if address in known}
            state.driver = scan.driver or state.driver
            if scan.identities:
                self._place_gpus()
            for id in self._inventory.take_npus(scan.npus) if name == ascend.NAME else ():
                self._reports.close_device(id, self.clock())
            self._counters |= scan.counters
            counters = {id: self._counters.get(address, {}) for address, id in scan.gpus.items()}
            findings = [
                replace(each, counters=counters[each.device])
                if isinstance(each, Faulty) and each.device in counters
                else each
                for each in findings
            ]
            self._record(slot, findings, at_once=at_once)

    def _record(self, slot: _Slot, findings: list[Finding], *, at_once: bool = False) -> None:
        slot.findings, slot.has_scanned = findings, True
        if not slot.is_test:
            self._reports.add_findings(slot.check.name, findings, self.clock(), at_once=at_once)
        doubt = "; ".join(dict.fromkeys(finding.reason for finding in findings if isinstance(finding, Unsure)))
        if doubt and doubt != slot.doubt:
            log.warning("check %s could not tell: %r", slot.check.name, doubt)
        slot.doubt = doubt

    def _note_if_stuck(self, slot: _Slot) -> None:
        if slot.busy and slot.started is not None and time.monotonic() - slot.started >= slot.check.limit:
            self._record(slot, [Unsure(f"it has not returned in {slot.check.limit:g} s")])

    def _take(self) -> list[Entry]:
        entries = self._reports.take()
        if (described := self._inventory.node_entry(self.node, awaits_driver=self._awaits_driver())) != self._described:
            self._described = described
            stamped = self._reports.stamped(described, self.clock())
            # It goes first, since the reports use its ids, and a file of entries is read in the order of its times.
            entries.insert(0, stamped | {"time": entries[0]["time"]} if entries else stamped)
        self._file.save(self._state)
        return entries

    def _awaits_driver(self) -> bool:
        """What NVML says of the GPUs tells how many there should be, and DCMI gives the NPUs their ids."""
        return any(slot.check.name in ("nvidia", ascend.NAME) and not slot.has_scanned for slot in self._checks)

    def _is_starting(self, slot: _Slot) -> bool:
        return any(isinstance(finding, Unsure) and finding.starting for finding in slot.findings)

    def _is_unsettled(self, slot: _Slot) -> bool:
        """A failed `verify` costs a reboot, so it too wants a fault seen as often as its code asks."""
        with self._lock:
            return self._is_starting(slot) or not all(map(self._reports.is_open, serious(slot.findings)))
