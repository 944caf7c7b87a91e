"""Why each of a node's outages lasted, and how it ended. An outage's record has only its first reason."""

from collections.abc import Collection
from datetime import UTC, datetime

from msgspec.structs import asdict

from faultledger.core import views
from faultledger.core.standings.explanations import ROUTINE_CHECK
from faultledger.core.standings.outages import SCHEDULER, down_reason, is_down
from faultledger.model.entries import Hold
from faultledger.model.levels import CORDON, STANDINGS
from faultledger.store.fold.decisions import StoredDecision, decisions_of
from faultledger.store.fold.state import load_engine
from faultledger.store.history.node_timeline import Logged, OutageSpan, fault_spells, outages_of, retirements_among
from faultledger.store.history.review_types import Ending, ExplainedOutage, PastOutage
from faultledger.store.ledger.timeline import NO_BOUND, AsOf

_OUT = STANDINGS[CORDON:]
_ENDINGS: dict[str, Ending] = {"alias": "renamed", "drain": "drained"}  # by the last decision's rule
_NEVER = datetime.max.replace(tzinfo=UTC)


def explain_outages(
    as_of: AsOf, keys: Collection[str], outages: list[PastOutage], logged: list[Logged], since: datetime | None
) -> list[ExplainedOutage]:
    """`outages` are those under these names that had not ended by `since`, oldest first."""
    histories = [_History(as_of, key, logged) for key in keys] if outages else []
    spans = [(span, history) for history in histories for span in history.spans]
    spans = [(span, history) for span, history in spans if since is None or (span.ended_at or _NEVER) >= since]
    spans.sort(key=lambda pair: pair[0].started_seq)
    # One more may have begun since `outages` were read.
    return [history.explain(outage, span) for outage, (span, history) in zip(outages, spans, strict=False)]


class _History:
    """What is filed under one of the node's names."""

    def __init__(self, as_of: AsOf, key: str, logged: list[Logged]) -> None:
        self._as_of, self._key = as_of, key
        self.spans = outages_of(as_of, key, NO_BOUND, NO_BOUND)
        self._decisions = {each.seq: each for each in decisions_of(as_of, key) if not each.decision.get("shadow")}
        self._holds = [each.at for each in logged if isinstance(each.entry, Hold)]
        self._retirements = retirements_among(as_of, self._decisions.values())
        self._faults = [(code, since, until or _NEVER) for code, since, until in fault_spells(as_of, key)]

    def explain(self, outage: PastOutage, span: OutageSpan) -> ExplainedOutage:
        last = self._decisions.get(span.ended_seq or 0) if outage.ended_at else None
        return ExplainedOutage(
            **asdict(outage),
            causes=self._causes(span),
            ending=self._ending(last) if last else None,
            present=[] if outage.ended_at else self._present(),
        )

    def _causes(self, span: OutageSpan) -> list[str]:
        """A fault or a hold makes no decision on a target that is at its standing already."""
        start, end = span.started_at, span.ended_at or _NEVER
        seqs = range(span.started_seq, (span.ended_seq or NO_BOUND - 1) + 1)
        within = [stored for seq, stored in reversed(self._decisions.items()) if seq in seqs]
        found = [
            (stored.at, cause) for stored in within if stored.decision["action"] in _OUT for cause in _named_by(stored)
        ]
        found += [(at, SCHEDULER) for at in _times_only_down(within, end)]
        found += [(max(since, start), code) for code, since, until in self._faults if since < end and until > start]
        found += [(at, "hold") for at in self._holds if start <= at < end]
        if (last := self._decisions.get(span.ended_seq or 0)) and last.decision["rule"] in ("window", "end_window"):
            found.append((end, "window"))
        return list(dict.fromkeys(cause for _, cause in sorted(found, key=lambda pair: pair[0])))

    def _ending(self, last: StoredDecision) -> Ending:
        if last.seq in self._retirements:
            return "retired"
        return _ENDINGS.get(last.decision["rule"], "back")

    def _present(self) -> list[str]:
        state = load_engine(self._as_of.connection, self._as_of.cluster).engine.state
        view = views.node(state, self._key)
        reasons = [each.reason for each in view.targets if each.action in _OUT and each.reason] if view else []
        return [*reasons, down_reason(state, self._key)] if is_down(state, self._key) else reasons


def _times_only_down(decisions: list[StoredDecision], end: datetime) -> list[datetime]:
    """The moments from which no standing kept the node out, and its outage went on all the same."""
    is_out = {each.at: each.decision["node_action"] in _OUT for each in decisions if "node_action" in each.decision}
    return [at for at, out in is_out.items() if not out and at < end]


def _named_by(stored: StoredDecision) -> list[str]:
    """The wait for a check, and probation, only follow from a cause."""
    decision = stored.decision
    is_cause = decision["level"] or decision["rule"] in ("hold", "window", ROUTINE_CHECK)
    return decision["codes"] or ([decision["rule"]] if is_cause else [])
