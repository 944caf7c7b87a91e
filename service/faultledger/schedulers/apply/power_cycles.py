"""Carries out power cycles with the site's command, on any scheduler.

A claim bears this process's own name, and only that process runs the command, once. So none is run twice, wherever
`apply` is killed. One that was claimed and never run is left to its deadline, which calls a person.
"""

import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from faultledger.consumers.claims import claim
from faultledger.errors import UserError
from faultledger.model.entries import RepairResult
from faultledger.model.names import name_key
from faultledger.model.view_types import RepairView
from faultledger.schedulers.apply.context import ApplyContext, NodePair
from faultledger.schedulers.scheduler import NodeUpdate

_FLAG, _NODE = "--power-cycle-command", "{node}"
_ACTION = "power_cycle"
_AT_ONCE = 8
_TIMEOUT = 300
_KEPT_OF_OUTPUT = 400
# Such a name is no option, and means nothing to a shell or in a URL, whatever the command does with it.
_HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


def read_command(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UserError(f"{_FLAG} cannot be split into words: {error}") from None
    if not any(_NODE in word for word in words[1:]):
        raise UserError(f"{_FLAG} must have {_NODE} among its arguments, or it could cut the power of this host")
    if not shutil.which(words[0]):
        raise UserError(f"{_FLAG} names {words[0]!r}, which is not a program that can be run")
    return words


class PowerCycles:
    """Each command has a thread, since a BMC can take minutes. With `waits`, `act` returns only when all have ended."""

    def __init__(self, ctx: ApplyContext, command: Sequence[str], *, waits: bool) -> None:
        self._ctx, self._command, self._waits = ctx, command, waits
        self._name = f"{ctx.source}:{secrets.token_hex(6)}"
        self._threads = ThreadPoolExecutor(_AT_ONCE)
        self._running: list[Future[NodeUpdate]] = []
        self._begun: set[tuple[int, float]] = set()  # by decision and time, since a restore may use a number again

    def act(self, pairs: Sequence[NodePair]) -> Iterator[NodeUpdate]:
        names = {name_key(pair.standing.node): pair.node.name for pair in pairs if self._is_ready(pair)}
        orders = self._ctx.client.power_cycles() if names else []
        due = [each for each in orders if name_key(each.node) in names and self._is_due(each)]
        if self._ctx.dry_run:
            yield from (NodeUpdate(each.node, _ACTION, True, f"would be power-cycled: {each.reason}") for each in due)
            return
        # Only as many are claimed as can start now, so that none runs on a stale decision.
        due = due[: _AT_ONCE - sum(not each.done() for each in self._running)]
        for order in claim(self._ctx.client, due, self._name, self._ctx.client.power_cycles):
            if order.claimed_by == self._name:
                self._begun.add((order.decision, order.since.timestamp()))
                self._running.append(self._threads.submit(self._carry_out, order, names[name_key(order.node)]))
                yield NodeUpdate(order.node, _ACTION, True, f"cycling its power: {order.reason}")
        for ended in [each for each in self._running if self._waits or each.done()]:
            self._running.remove(ended)
            yield ended.result()

    def _is_ready(self, pair: NodePair) -> bool:
        """By what the scheduler has just said, which the log may not have yet."""
        is_rebooting = any(each.method == "reboot" and each.claimed_by for each in pair.standing.repairs)
        is_dead = pair.node.down and not pair.node.still_runs_jobs
        return (is_dead or (is_rebooting and not pair.work)) and not pair.node.theirs

    def _is_due(self, order: RepairView) -> bool:
        is_new = order.claimed_by in (None, self._name) and (order.decision, order.since.timestamp()) not in self._begun
        return is_new and (self._ctx.dry_run or not order.shadow)

    def _carry_out(self, order: RepairView, name: str) -> NodeUpdate:
        """It answers by itself, since `apply` lets it finish when it is asked to stop."""
        if _HOST_NAME.fullmatch(name):
            ok, message = _run([word.replace(_NODE, name) for word in self._command])
        else:
            ok, message = False, f"{name!r} is no host name, so it is not given to the command"
        answer = RepairResult(
            id=f"{self._name}-{order.decision}",
            source=self._ctx.source,
            node=order.node,
            decision=order.decision,
            ok=ok,
            message=message,
        )
        try:
            self._ctx.client.append([answer])
        except UserError as error:
            self._ctx.warn(f"the outcome of the power cycle of {order.node} was not logged: {error}")
        return NodeUpdate(order.node, _ACTION, ok, message)


def _run(words: list[str]) -> tuple[bool, str]:
    """In a session of its own and with no pipe, so that the end of `apply` cannot leave the power off."""
    env = {name: value for name, value in os.environ.items() if name != "FAULTLEDGER_TOKEN"}
    try:
        with tempfile.TemporaryFile() as output:
            child = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env, start_new_session=True
            )
            try:
                ending = f"exited with {child.wait(_TIMEOUT)}"
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
                ending = f"was stopped after {_TIMEOUT} s"
            output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_OF_OUTPUT))
            said = " ".join(output.read().decode(errors="replace").replace("\0", " ").split())
    except OSError as error:
        return False, f"{words[0]} cannot be run: {error.strerror}"
    message = f"{words[0]} {ending}" + (f": {said}" if said else "")
    return (True, message) if child.returncode == 0 else (False, f"the power may be off, since {message}")
