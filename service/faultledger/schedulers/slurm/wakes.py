"""Has Slurm wake a powered-down node for its repair or its check, which it would otherwise never answer."""

from collections.abc import Iterator, Sequence

from faultledger.schedulers.apply.context import ApplyContext, NodePair
from faultledger.schedulers.scheduler import NodeUpdate
from faultledger.schedulers.slurm.scheduler import Slurm


class SlurmWakes:
    def __init__(self, ctx: ApplyContext, slurm: Slurm) -> None:
        self._ctx, self._slurm = ctx, slurm
        self._tried: dict[str, tuple[int | None, int | None]] = {}  # by node: its decision and its last boot

    def act(self, pairs: Sequence[NodePair]) -> Iterator[NodeUpdate]:
        due = {pair.node.name: pair for pair in pairs if self._is_due(pair)}
        failures = self._slurm.wake(due) if due and not self._ctx.dry_run else {}
        for name, pair in due.items():
            what = "repair" if pair.standing.repairs else "check"
            if failure := failures.get(name):
                yield NodeUpdate(pair.standing.node, "wake", False, f"not woken in Slurm: {failure.reason}")
            elif self._ctx.dry_run:
                yield NodeUpdate(pair.standing.node, "wake", True, f"would be woken by Slurm for its {what}")
            else:
                self._tried[name] = self._attempt(pair)
                yield NodeUpdate(pair.standing.node, "wake", True, f"Slurm is waking it for its {what}")

    def _is_due(self, pair: NodePair) -> bool:
        node, standing = pair.node, pair.standing
        if not self._slurm.can_wake(node.name) or node.theirs or not (standing.repairs or standing.only_awaits_check):
            return False
        # Undrained, it could take a job. One that did not wake is left to its deadline.
        return self._ctx.dry_run or (bool(node.ours) and self._tried.get(node.name) != self._attempt(pair))

    def _attempt(self, pair: NodePair) -> tuple[int | None, int | None]:
        return pair.standing.seq, self._slurm.booted(pair.node.name)
