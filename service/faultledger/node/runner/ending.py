"""How a runner ends: on a signal or with its job, and whom it tells."""

import logging
import signal
from typing import NamedTuple

from faultledger.errors import UserError
from faultledger.model.view_types import PlacementView
from faultledger.node.runner.background import in_thread
from faultledger.node.runner.clock import Clock
from faultledger.node.runner.history import History
from faultledger.node.runner.ledger import Ledger
from faultledger.node.runner.link import Hub, Instruction, Peer
from faultledger.node.runner.options import Options
from faultledger.node.runner.site import JobSite
from faultledger.node.runner.watch.node_watch import NodeWatch
from faultledger.node.runner.workload import Workload

DEATH_WITHIN = 60.0
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_EVIDENCE_WITHIN = 10.0
_FAREWELL_WITHIN = 15.0
_FAREWELL_WITHIN_SIGNALLED = 3.0
_OTHERS_SIGNALLED_WITHIN = 2.0

log = logging.getLogger(__name__)


class End(NamedTuple):
    code: int
    of_job: bool = False  # this runner tells the others and the service
    requeue: bool = False


class Ending:
    def __init__(
        self, options: Options, site: JobSite, clock: Clock, ledger: Ledger, work: Workload, watch: NodeWatch
    ) -> None:
        self.signal: int | None = None
        self._options, self._site, self._clock, self._ledger = options, site, clock, ledger
        self._work, self._watch = work, watch
        self._command_ended_at: float | None = None

    def after_signal(self, hub: Hub | None, *, is_leader: bool, is_left_behind: bool) -> End | None:
        """If every runner has the signal, the job is over. If only some have, the rest take those for lost."""
        assert self.signal
        work, now = self._work, self._clock()
        if work.is_running and work.stopped_at is None and not is_left_behind:
            return None
        code = work.launch.exit_code if work.launch and work.stopped_at is None else None
        if self._site.replaces_runners:
            return End(code or 128 + self.signal)  # after 0 its place would count as done, and get no other runner
        staying = [node for node, peer in hub.peers.items() if _stays(peer)] if hub else []
        self._command_ended_at = self._command_ended_at or now
        if staying and now - self._command_ended_at < _OTHERS_SIGNALLED_WITHIN:
            return None
        return End(128 + self.signal if code is None else code, of_job=is_leader and not staying)

    async def close(self, end: End, hub: Hub | None, view: PlacementView, history: History) -> None:
        clock = self._clock
        if hub and end.of_job and not self.signal:
            hub.say(Instruction(exit_code=end.code))
        if end.code and not self.signal:
            await clock.until(self._watch.take_last_look, _EVIDENCE_WITHIN)
        await clock.until(self._work.close, DEATH_WITHIN)
        await clock.until(lambda: self._watch.is_idle, _EVIDENCE_WITHIN)
        if end.of_job:
            for line in history.summary(end.code, clock()):
                log.info("%s", line)
            await self._tell_service(end.code)
        if end.requeue:
            try:
                await in_thread(self._site.requeue)
            except UserError as error:
                log.error("cannot requeue the job: %s", error)
        if hub:
            if end.of_job and not self.signal:
                # A short job can end before a spare's runner has started.
                others = {*view.nodes, *view.standby} - {self._options.node}
                await clock.until(lambda: others <= hub.peers.keys(), self._options.lost_after - clock())
                # Closing on a runner that is still writing could cost it the exit code.
                await clock.until(lambda: not any(map(hub.is_in_touch, hub.peers)), 1)
            hub.close()

    async def _tell_service(self, code: int) -> None:
        in_pod = self._site.replaces_runners
        farewell = {"type": "job_end", "attempt": self._options.attempt, **({"exit_code": code} if in_pod else {})}
        seconds = _FAREWELL_WITHIN_SIGNALLED if self.signal else _FAREWELL_WITHIN
        if not await self._ledger.insist(farewell, seconds) and not in_pod:
            log.warning("the service has not received the job's end: `faultledger job end` frees its nodes")


def _stays(peer: Peer) -> bool:
    return peer.closed_at is None and peer.status.state != "leaving"
