"""A new policy: the open faults are judged again, and leaving shadow mode tells consumers what they missed."""

from typing import Any

from faultledger.core import faults, repairs, shadow
from faultledger.core.context import Context, FallReason
from faultledger.core.policy import builtin_defaults
from faultledger.core.recovery import machine
from faultledger.core.rows import PolicyRow
from faultledger.core.rules import guard


def change_policy(ctx: Context, user: dict[str, Any], defaults: dict[str, Any] | None) -> None:
    state = ctx.state
    earlier, version = state.policy, state.policy_version + 1
    state.put(PolicyRow(key="", version=version, user=user, defaults=defaults or builtin_defaults()))
    ctx.general_fall = FallReason("policy", f"policy {version} calls for no more", (ctx.position,))
    if earlier.shadow and not state.policy.shadow:
        _return_to_live(ctx)
    elif repairs.timeout_of(earlier) != repairs.timeout_of(state.policy):
        for key in sorted(state.nodes):
            repairs.await_answers_anew(ctx, state.nodes[key])
    for fault in state.all_active():
        faults.follow_policy(ctx, fault)
    ctx.touched.update(state.nodes)


def _return_to_live(ctx: Context) -> None:
    state = ctx.state
    guard.leave_shadow(state)
    for key in sorted(state.nodes):
        shadow.restore_node(state.nodes[key])
        repairs.await_answers_anew(ctx, state.nodes[key])
    for job in state.jobs.values():
        ctx.tell_job(job, machine.LEFT_SHADOW)
