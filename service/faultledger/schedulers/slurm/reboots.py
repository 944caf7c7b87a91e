"""Carries repairs out with Slurm's reboot. The decision's number in the node's reason is the only memory of one."""

from collections import Counter
from collections.abc import Iterator, Sequence

from faultledger.consumers.claims import claim
from faultledger.errors import UserError
from faultledger.model.entries import RepairResult
from faultledger.model.view_types import RepairView
from faultledger.schedulers.apply.clocks import CLOCK_SLACK
from faultledger.schedulers.apply.context import ApplyContext, NodePair
from faultledger.schedulers.scheduler import NodeUpdate, Reboot
from faultledger.schedulers.slurm.scheduler import Slurm

_ATTEMPTS = 3


class SlurmReboots:
    """Unless `enabled`, it only finishes the reboots that an earlier `apply` asked for."""

    def __init__(self, ctx: ApplyContext, slurm: Slurm, *, enabled: bool, reset_wait: float, boot_wait: float) -> None:
        self._ctx, self._slurm, self._enabled = ctx, slurm, enabled
        self._reset_wait, self._boot_wait = reset_wait, boot_wait
        self._has_checked = False
        self._last_blocked: dict[int, float] = {}  # by the decision of a reset
        self._refusals: Counter[int] = Counter()

    def act(self, pairs: Sequence[NodePair]) -> Iterator[NodeUpdate]:
        if self._enabled and not self._has_checked:
            self._check_settings()
        if not self._ctx.dry_run:
            yield from self._cancel([pair for pair in pairs if self._is_unwanted(pair)])
        due = {}
        for pair in pairs:
            for repair in pair.standing.repairs:
                if repair.claimed_by == self._ctx.source and (step := self._step(pair, repair)):
                    yield step
                elif self._enabled and self._is_due(pair, repair):
                    due[repair.decision] = pair, repair
        if self._ctx.dry_run:
            for _, repair in due.values():
                what = "rebooted by Slurm" if repair.method == "reboot" else "rebooted, unless an agent resets it"
                yield NodeUpdate(repair.node, "repair", True, f"would be {what}: {repair.reason}")
        elif due:
            claimed = claim(self._ctx.client, [repair for _, repair in due.values()], self._ctx.source)
            ours = [each for each in claimed if each.claimed_by == self._ctx.source and not each.waits_for_jobs]
            yield from self._carry_out([(due[repair.decision][0], repair) for repair in ours])

    def _check_settings(self) -> None:
        if self._slurm.settings().get("RebootProgram", "(null)") == "(null)":
            raise UserError("--reboot needs a RebootProgram in slurm.conf")
        self._has_checked = True

    def _is_unwanted(self, pair: NodePair) -> bool:
        reboot = pair.node.reboot
        if reboot is None or reboot.stage != "requested":
            return False
        ours = {repair.decision for repair in pair.standing.repairs if repair.claimed_by == self._ctx.source}
        if pair.node.theirs:  # their reason has taken the place of our number, and will cancel the repair
            return bool(ours)
        return reboot.decision is not None and reboot.decision not in ours

    def _cancel(self, pairs: list[NodePair]) -> Iterator[NodeUpdate]:
        failures = self._slurm.cancel_reboots([pair.node.name for pair in pairs]) if pairs else {}
        for node, standing, _ in pairs:
            failure = failures.get(node.name)
            message = f"reboot not cancelled in Slurm: {failure.reason}" if failure else "reboot cancelled in Slurm"
            yield NodeUpdate(standing.node, "repair", not failure, message)

    def _has_booted(self, pair: NodePair, repair: RepairView) -> bool:
        if pair.node.reboot == Reboot("done", repair.decision):
            return True
        # This proof outlasts our number, which an invalid registration wipes out. Slurm dates a boot by its own clock,
        # and keeps that date if the clock is then set back.
        booted = self._slurm.booted(pair.node.name)
        if booted is None or booted > self._ctx.clocks.scheduler.now() + CLOCK_SLACK:
            return False
        return self._ctx.clocks.in_service_time(booted) > repair.since.timestamp() + CLOCK_SLACK

    def _step(self, pair: NodePair, repair: RepairView) -> NodeUpdate | None:
        """For a repair that we have claimed. None if it has yet to be ordered, or is under way."""
        if repair.method == "reset":
            return self._answer(repair, False, "no agent took the reset on, and Slurm can only reboot")
        if self._has_booted(pair, repair):
            up_for = self._ctx.clocks.scheduler.now() - (self._slurm.booted(pair.node.name) or 0)
            # An agent knows whether the boot brought the GPUs back. If it did not, our `ok` would cost a second reboot.
            if pair.standing.checks and up_for < self._boot_wait:
                return NodeUpdate(repair.node, "repair", True, "Slurm has seen the node boot; its agent is to answer")
            return self._answer(repair, True, "Slurm has seen the node boot")
        return None

    def _is_due(self, pair: NodePair, repair: RepairView) -> bool:
        """Slurm could wait for the jobs itself, but would then reboot even if a hold came while we were away."""
        node = pair.node
        if repair.claimed_by not in (None, self._ctx.source) or node.theirs:
            return False
        if node.reboot == Reboot("timed out", repair.decision):
            return False  # by default Slurm gives up after a minute, so the repair's own deadline decides
        if self._ctx.dry_run:
            return True
        is_away = node.off or self._slurm.can_wake(node.name) or (node.reboot and node.reboot.is_under_way)
        if pair.work or repair.waits_for_jobs or not node.ours or is_away:
            if repair.method == "reset":
                self._last_blocked[repair.decision] = self._ctx.clocks.service.now()
            return False
        possible_since = self._last_blocked.get(repair.decision, repair.since.timestamp())
        return repair.method == "reboot" or self._ctx.clocks.service.now() >= possible_since + self._reset_wait

    def _carry_out(self, claimed: list[tuple[NodePair, RepairView]]) -> Iterator[NodeUpdate]:
        reboots = {}
        for pair, repair in claimed:
            if step := self._step(pair, repair):
                yield step
            else:
                reboots[pair.node.name] = repair
        failures = self._slurm.reboot({name: repair.decision for name, repair in reboots.items()}) if reboots else {}
        for name, repair in reboots.items():
            failure = failures.get(name)
            if failure is None:
                yield NodeUpdate(repair.node, "repair", True, f"reboot ordered in Slurm: {repair.reason}")
            elif not failure.raced:
                self._refusals[repair.decision] += 1
                message = f"Slurm refused the reboot: {failure.reason}"
                if self._refusals[repair.decision] < _ATTEMPTS:
                    yield NodeUpdate(repair.node, "repair", False, message)
                else:
                    yield self._answer(repair, False, message)

    def _answer(self, repair: RepairView, ok: bool, message: str) -> NodeUpdate:
        entry = RepairResult(node=repair.node, decision=repair.decision, ok=ok, message=message)
        self._ctx.outbox.add(f"repair-{repair.decision}", entry)
        self._last_blocked.pop(repair.decision, None)
        del self._refusals[repair.decision]
        return NodeUpdate(repair.node, "repair", ok, message)
