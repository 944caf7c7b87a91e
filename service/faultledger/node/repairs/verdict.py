"""From what the checks and the load tests found to the answer to `verify`, which says what was and was not tested."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from faultledger.model.levels import CORDON
from faultledger.node.agent.reports import storable
from faultledger.node.checks.check import Faulty, Finding, Healthy, Unsure

_MOST_OF_CAUSES, _MOST_OF_A_REASON = 1000, 250  # characters, so that the end of the message is not cut off


class CheckVerdict(NamedTuple):
    ok: bool | None
    message: str
    in_use: bool = False  # a load test was left out, since a process uses the GPUs


@dataclass(frozen=True)
class CheckOutcome:
    """Of one check or test."""

    name: str
    findings: Sequence[Finding]
    needed: bool = True
    ran: bool = True
    in_use: bool = False
    first_try: str = ""  # what went wrong then

    @classmethod
    def not_run(cls, name: str, reason: str, *, needed: bool = False, in_use: bool = False) -> "CheckOutcome":
        return cls(name, [Unsure(reason, needed=needed)], ran=False, in_use=in_use)

    def after(self, first: "CheckOutcome") -> "CheckOutcome":
        """A failure that the second try can neither repeat nor refute is no pass."""
        failure = "; ".join(fault.message for fault in serious(first.findings))
        if failure and self.doubt:
            return replace(self, findings=[Unsure(f"it failed ({failure}), and then could not tell: {self.doubt}")])
        return replace(self, first_try=failure or first.doubt)

    @property
    def doubt(self) -> str:
        return "; ".join(dict.fromkeys(finding.reason for finding in self.findings if isinstance(finding, Unsure)))

    @property
    def blocks(self) -> bool:
        """Whether it could not tell something that a pass needs."""
        return self.needed and any(isinstance(finding, Unsure) and finding.needed for finding in self.findings)

    @property
    def passed(self) -> bool:
        has_told = any(not isinstance(finding, Unsure) for finding in self.findings)
        return has_told and not (self.blocks or serious(self.findings))

    def as_passed(self) -> str:
        details = [finding.detail for finding in self.findings if isinstance(finding, Healthy) and finding.detail]
        details += [f"at the second try, after: {self.first_try[:_MOST_OF_A_REASON]}"] * bool(self.first_try)
        return self.name + (f" ({'; '.join(details)})" if details else "")


def verdict_of(outcomes: list[CheckOutcome]) -> CheckVerdict:
    faults = [describe(fault) for outcome in outcomes for fault in serious(outcome.findings)]
    doubts = [f"{outcome.name} could not tell: {outcome.doubt}" for outcome in outcomes if outcome.blocks]
    passed = [outcome.as_passed() for outcome in outcomes if outcome.passed]
    untested = [
        f"{'part of ' * outcome.passed}{outcome.name} ({outcome.doubt[:_MOST_OF_A_REASON]})"
        for outcome in outcomes
        if outcome.doubt and (faults or not outcome.blocks)
    ]
    parts = (
        "; ".join(faults or doubts)[:_MOST_OF_CAUSES],
        f"passed: {', '.join(passed) or ('nothing' if faults or doubts or untested else 'nothing here to check')}",
        f"not tested: {', '.join(untested)}" if untested else "",
    )
    ok = False if faults else None if doubts else True
    return CheckVerdict(ok, storable("; ".join(filter(None, parts))), any(outcome.in_use for outcome in outcomes))


def serious(findings: Sequence[Finding]) -> list[Faulty]:
    """The faults that keep a node out of service."""
    return [finding for finding in findings if isinstance(finding, Faulty) and finding.code.level.standing >= CORDON]


def describe(fault: Faulty) -> str:
    return fault.code.name + (f" on device {fault.device}" if fault.device else "") + f": {fault.message}"
