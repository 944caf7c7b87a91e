"""A new policy: the open faults are judged again, and leaving shadow mode tells consumers what they missed."""

from typing import Any

from faultledger.core import faults, repairs
from faultledger.core.fold import Fold, Why
from faultledger.core.policy import builtin_defaults
from faultledger.core.recovery import machine
from faultledger.core.rows import PolicyRow


def change_policy(fold: Fold, user: dict[str, Any], defaults: dict[str, Any] | None) -> None:
    state = fold.state
    was_shadow, version = state.policy.shadow, state.policy_version + 1
    state.put(PolicyRow(key="", version=version, user=user, defaults=defaults or builtin_defaults()))
    fold.general_why = Why("policy", f"policy {version} calls for no more", (fold.position,))
    if was_shadow and not state.policy.shadow:
        _return_to_live(fold)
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
        unheard, node.withdrawn_in_shadow = node.withdrawn_in_shadow, {}
        node.repairs = {device: repair for device, repair in node.repairs.items() if not repair.shadow} | unheard
        for repair in unheard.values():
            repairs.await_answer(fold, node, repair)
    for job in state.jobs.values():
        fold.tell_job(job, machine.LEFT_SHADOW)
