"""The entries that no feature owns: a new policy, and those that the service logs about itself."""

from typing import Any

from faultledger.core.fleet.rows import PolicyRow
from faultledger.core.kernel import tasks
from faultledger.core.kernel.context import Context, Handler, ReturnReason
from faultledger.core.kernel.signals import LeftShadow, PolicyChanged, TargetMoved
from faultledger.core.kernel.timers import set_stalled
from faultledger.model import entries
from faultledger.model.decisions import ResyncDecision


def change_policy(ctx: Context, user: dict[str, Any], defaults: dict[str, Any], is_upgrade: bool = False) -> None:
    state = ctx.state
    earlier, version = state.policy, state.policy_version + 1
    state.put(PolicyRow(key="", version=version, user=user, defaults=defaults))
    ctx.general_reason = ReturnReason("policy", f"policy {version} no longer calls for it", (ctx.position,))
    if earlier.shadow and not state.policy.shadow:
        ctx.emit(LeftShadow())
    ctx.emit(PolicyChanged(earlier, is_upgrade))
    ctx.touched.update(state.nodes, state.scheduler)


def _resync(ctx: Context, entry: entries.Resync) -> None:
    meta = ctx.state.meta
    meta.seq = max(meta.seq, entry.past)
    header = ctx.next_header()
    header["shadow"] = False
    reason = "earlier decisions may have been lost or changed: reload the current state"
    ctx.issue(
        ResyncDecision(
            **header, action="resync", rule="resync", reason=reason, causes=[ctx.position], actor=entry.actor
        )
    )


def _nothing(*_: object) -> None:
    pass


HANDLERS: dict[type, Handler] = {
    entries.Resync: _resync,
    entries.Resumed: lambda ctx, _: set_stalled(ctx.state, False, ctx.now),
    entries.Stalled: _nothing,  # it acts before the clock moves on: see `Engine._prepare`
    **dict.fromkeys((entries.Tick, entries.ClockJump, entries.Skip, entries.Void), _nothing),
    entries.Claim: tasks.claim,
    LeftShadow: tasks.return_to_live,
    TargetMoved: tasks.follow_alias,
}
