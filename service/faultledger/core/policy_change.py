"""A new policy: the open faults are judged again, and leaving shadow mode tells consumers what they missed."""

from typing import Any

from faultledger.core import faults, repairs
from faultledger.core.fold import Fold, Why
from faultledger.core.policy import builtin_defaults
from faultledger.core.recovery import machine
from faultledger.core.rows import PolicyRow


def change_policy(fold: Fold, user: dict[str, Any], defaults: dict[str, Any] | None) -> None:
    state = fold.state
    earlier, version = state.policy, state.policy_version + 1
    state.put(PolicyRow(key="", version=version, user=user, defaults=defaults or builtin_defaults()))
    fold.general_why = Why("policy", f"policy {version} calls for no more", (fold.position,))
    if earlier.shadow and not state.policy.shadow:
        _return_to_live(fold)
    elif earlier.repair_timeout != state.policy.repair_timeout:
        for key in sorted(state.nodes):
            repairs.await_answers_anew(fold, state.nodes[key])
    for fault in state.all_active():
        faults.relevel(fold, fault)
    fold.touched.update(state.nodes)


def _return_to_live(fold: Fold) -> None:
    """Puts back what consumers last heard. Settling then issues each difference."""
    state = fold.state
    state.meta.guard_tripped = state.meta.guard_tripped_live
    for key in sorted(state.nodes):
        node = state.nodes[key]
        for target in node.targets.values():
            target.standing = target.live
        node.repairs = node.withdrawn_in_shadow | {
            key: order for key, order in node.repairs.items() if not order.shadow
        }
        node.withdrawn_in_shadow = {}
        repairs.await_answers_anew(fold, node)
    for job in state.jobs.values():
        fold.tell_job(job, machine.LEFT_SHADOW)
