"""A new policy: the open faults are judged again, and leaving shadow mode tells consumers what they missed."""

from typing import Any

from faultledger.core import faults
from faultledger.core.context import Context, FallReason
from faultledger.core.incidents import course as incidents
from faultledger.core.policy import Policy, builtin_defaults
from faultledger.core.recovery import machine
from faultledger.core.repairs import stage as repair_stage
from faultledger.core.repairs.terms import Checks, RepairTimeout
from faultledger.core.rows import PolicyRow
from faultledger.core.rules import guard


def change_policy(ctx: Context, user: dict[str, Any], defaults: dict[str, Any] | None, upgrade: bool = False) -> None:
    state = ctx.state
    earlier, version = state.policy, state.policy_version + 1
    state.put(PolicyRow(key="", version=version, user=user, defaults=defaults or builtin_defaults()))
    ctx.general_fall = FallReason("policy", f"policy {version} calls for no more", (ctx.position,))
    if earlier.shadow and not state.policy.shadow:
        _return_to_live(ctx)
    elif _timeouts(earlier) != _timeouts(state.policy):
        for node in state.nodes.values():
            repair_stage.restart_deadlines(node)
    for fault in state.all_active():
        faults.follow_policy(ctx, fault, keep_level=upgrade)
    ctx.touched.update(state.nodes, state.scheduler)


def _timeouts(policy: Policy) -> tuple[int | None, int | None]:
    own, checks = policy.rule(RepairTimeout), policy.rule(Checks)
    return own.setting if own else None, checks.repair_timeout if checks else None


def _return_to_live(ctx: Context) -> None:
    state = ctx.state
    guard.leave_shadow(state)
    incidents.return_to_live(ctx)
    for key in sorted(state.nodes):
        repair_stage.return_to_live(ctx, state.nodes[key])
    for job in state.jobs.values():
        ctx.tell_job(job, machine.LEFT_SHADOW)
