"""Tells the log what the scheduler says of each node, when that differs from what the log has."""

import uuid
from datetime import UTC, datetime
from typing import NamedTuple

from faultledger.model.entries import SchedulerState
from faultledger.model.names import name_key
from faultledger.schedulers.apply.outbox import ApplyOutbox
from faultledger.schedulers.apply.standings import NodeStanding
from faultledger.schedulers.scheduler import SchedulerNode, Work

_MESSAGE_LENGTH = 200
_SLOW_REBOOT = "a slow reboot, "  # begins a message, which is all that the log keeps of it


class SchedulerFlags(NamedTuple):
    down: bool = False
    drained: bool = False
    busy: bool = False
    cpu_only: bool = False
    off: bool = False
    rebooting: bool = False
    machine: str | None = None
    slow_reboot: bool = False  # it is down since the scheduler gave up on a reboot that was seen under way


_FLAGS = SchedulerFlags._fields[:-1]


class Readback:
    def __init__(self, outbox: ApplyOutbox, scheduler: str) -> None:
        self._outbox = outbox
        self._prefix = f"{scheduler}: "
        self._sent: dict[str, SchedulerFlags] = {}  # what the standings may not have yet

    @property
    def is_ahead(self) -> bool:
        return bool(self._sent)

    def caught_up(self) -> None:
        """The standings have been loaded with all that was sent."""
        self._sent = {}

    def known(self, standing: NodeStanding) -> SchedulerFlags:
        said = standing.scheduler
        is_slow = bool(said and (said.message or "").startswith(self._prefix + _SLOW_REBOOT))
        logged = (
            SchedulerFlags._make([*(getattr(said, flag) for flag in _FLAGS), is_slow]) if said else SchedulerFlags()
        )
        return self._sent.get(name_key(standing.node), logged)

    def compare(self, standing: NodeStanding, node: SchedulerNode, *, work: Work | None, our_reboot: bool) -> None:
        # An autoscaler may wait hours for a job, and `off` would hide the faults under it.
        off = node.off and (node.down or work != "any")
        rebooting = node.reboot is not None and node.reboot.stage == "issued" and not our_reboot
        # What was down before the scheduler set to work on it is still down.
        known = self.known(standing)
        down = node.down and (known.down or not (our_reboot or off or rebooting))
        is_excused = standing.is_known and not down  # thousands of CPU nodes may sleep, and are no concern of ours
        work = work if standing.out else None
        drained = node.drained or node.to_stay_down
        is_slow = down and not drained and (known.slow_reboot or (known.rebooting and node.timed_out_with_reason))
        machine = (node.machine or known.machine) if standing.out else None
        flags = SchedulerFlags(
            down, drained, bool(work), work == "cpu", off and is_excused, rebooting and is_excused, machine, is_slow
        )
        # A drain may be months older than our first read of it.
        is_replaced = known.machine and machine and machine != known.machine
        since = node.added_at if is_replaced else node.drained_at if drained else None
        self._send(standing, flags, node.state, since, in_pods=node.runs_pods)

    def missing(self, standing: NodeStanding, *, was_there: bool, is_gone: bool) -> bool:
        """The scheduler has no such node. True if it has removed it. What another scheduler has said of it stands."""
        said, known = standing.scheduler, self.known(standing)
        is_ours = name_key(standing.node) in self._sent or (said and (said.message or "").startswith(self._prefix))
        # A listed node that the scheduler never had may be a misspelt one, whose faults must go on showing.
        is_removed = standing.listed and (was_there or (bool(is_ours) and any(known)))
        if is_removed:
            # A cloud's machine stops before its node is deleted, and leaves nothing to fix.
            is_broken = known.down and not (known.drained or is_gone)
            flags = SchedulerFlags(down=is_broken, off=not is_broken, machine=known.machine if standing.out else None)
            self._send(standing, flags, "it has removed the node")
        elif is_ours:
            self._send(standing, SchedulerFlags(), "it has no such node")
        return is_removed

    def _send(
        self,
        standing: NodeStanding,
        flags: SchedulerFlags,
        state: str,
        since: int | None = None,
        *,
        in_pods: bool = False,
    ) -> None:
        if flags != self.known(standing):
            self._sent[name_key(standing.node)] = flags
            message = (self._prefix + _SLOW_REBOOT * flags.slow_reboot + state)[:_MESSAGE_LENGTH]
            time = datetime.fromtimestamp(since, UTC) if since else None
            logged = {flag: getattr(flags, flag) for flag in _FLAGS}
            logged["in_pods"] = in_pods and flags.cpu_only
            self._outbox.add(uuid.uuid4().hex, SchedulerState(node=standing.node, message=message, time=time, **logged))
