"""What a runner does in a round that it leads: it judges all nodes' statuses, and looks after the standby nodes."""

import logging
from typing import NamedTuple

from msgspec.structs import replace

from faultledger.model.view_types import PlacementView
from faultledger.node.runner import placement
from faultledger.node.runner.blame import RoundFault
from faultledger.node.runner.giving_back import GivingBack
from faultledger.node.runner.ledger import Ledger, Offer
from faultledger.node.runner.link import Hub, Peer, Status
from faultledger.node.runner.options import Options
from faultledger.node.runner.verdict import Judge

_RENEW_AFTER = 3600
_RENEW_FOR = 20

log = logging.getLogger(__name__)


class RoundOutcome(NamedTuple):
    fault: RoundFault | None = None
    exit_code: int | None = None  # the job's, if it ended now. None while its command still runs.


class Leader:
    def __init__(self, options: Options, judge: Judge, hub: Hub, ledger: Ledger, now: float) -> None:
        self.judge = judge
        self._options, self._hub, self._ledger = options, hub, ledger
        self._own = Peer(now, status=Status())
        self._began = self._renewed_at = now

    def outcome(self, view: PlacementView, own: Status, now: float) -> RoundOutcome:
        self._own.receive(own, now)
        judge, peers = self.judge, self._peers()
        if judge.is_done(view, peers, now):
            return RoundOutcome(exit_code=0)
        if (fault := judge.fault(view, peers, now)) is None:
            return RoundOutcome()
        fault = fault._replace(diagnosis=judge.watch.diagnosis(fault.symptom))
        statuses = (peer.status for peer in peers.values())
        crashed = (each.exit_code for each in statuses if each.state == "crashed" and each.round == judge.round)
        ended = 0 if judge.has_rest_finished(view, peers, fault.lost) else None
        return RoundOutcome(fault, fault.command_code or next(crashed, ended))

    def pass_on_notices(self, *, to_service: bool) -> None:
        while self.judge.watch.notices:
            notice = self.judge.watch.notices.pop(0)
            log.warning("%s", notice.error)
            if to_service:
                self._ledger.tell(notice.entry())

    def tend_standby(self, view: PlacementView, giving_back: GivingBack, lost: list[str], now: float) -> None:
        """An accused node stays until the service has it as faulty, since it may yet be cleared."""
        peers = self._peers()
        for node in lost:
            giving_back.start(node, is_faulty=False)
        for node in view.standby:
            if node != self._options.node and node in view.faulty_standby:
                if node in peers or now - self._began > self._options.lost_after:
                    giving_back.start(node, is_faulty=True)
            elif (node in peers or not view.pods) and self.judge.is_absent(node, peers, now):  # a pod may be new
                giving_back.start(node, is_faulty=False)
        kept = [node for node in view.standby if node not in giving_back.given]
        if kept != view.standby or now - self._renewed_at >= _RENEW_AFTER:
            key = "amend", view.rendezvous, tuple(kept)
            entry = placement.entry_for(self._options, replace(view, standby=kept))
            if view.pods:  # the list could not tell a pod that is given back from one that has just come
                entry["give_back"] = [pod for pod in view.standby if pod in giving_back.given]
            self._ledger.offer(Offer(key, entry))
            if now - self._renewed_at > _RENEW_AFTER + _RENEW_FOR:
                self._renewed_at = now

    def _peers(self) -> dict[str, Peer]:
        return {**self._hub.peers, self._options.node: self._own}
