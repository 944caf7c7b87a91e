"""What a token may say or read of which node and job. These checks need the cluster's state, for its aliases."""

from collections.abc import Set
from typing import NamedTuple

from faultledger.api.access import binding
from faultledger.api.problems import Problem
from faultledger.api.state_cache import StateCache
from faultledger.core.state import State
from faultledger.model.entries import Inventory
from faultledger.model.names import device_key, name_key
from faultledger.model.times import quoted
from faultledger.store.tokens import Token


class Refusal(NamedTuple):
    field: str
    reason: str


def is_own_name(own: str | None, name: str) -> bool:
    return own is not None and name_key(own) == name_key(name)


def is_own_node(state: State, token: Token, node: str) -> bool:
    return token.node is not None and state.resolve_node(token.node) == state.resolve_node(node)


def beyond(token: Token, name: str) -> str:
    return f"{binding(token)}, and this is about {quoted(name)}"


async def require_own_node(states: StateCache, token: Token, cluster: str, node: str) -> None:
    if not token.is_bound or is_own_name(token.node, node):
        return
    for look in (states.recent, states.get):  # The alias may be less than a second old.
        if is_own_node((await look(cluster)).state, token, node):
            return
    raise Problem(403, f"The {beyond(token, node)}.")


def require_own_job(token: Token, job: str) -> None:
    if token.is_bound and not is_own_name(token.job, job):
        raise Problem(403, f"The {beyond(token, job)}.")


def gives_aliases(entry: Inventory) -> bool:
    return bool(entry.aliases) or any(device.aliases for device in entry.devices or ())


def judge_aliases(state: State, token: Token, entry: Inventory, newly_held: Set[str]) -> Refusal | None:
    """For a token that may give no orders. `newly_held` has the keys of the holds that are logged and not yet folded.

    An alias hands all that is known of it to its node, and is free of it once it is dropped again.
    """
    own = state.resolve_node(entry.node)
    aliases = {name_key(alias): alias for alias in entry.aliases or ()}
    kept_name = name_key(entry.node) if own in aliases else own
    for key, alias in aliases.items():
        meant = state.resolve_node(key)
        if key == kept_name or (meant == own and key != own):
            continue
        if token.node and meant != own and not _is_free_form_of(state, key, own):
            reason = f"the {binding(token)}, and can add only the short or the full form of that name as an alias"
            return Refusal("aliases", f"{reason}, if no other node has it: not {quoted(alias)}")
        if _is_kept_out(state, meant) or newly_held & {key, meant}:
            reason = f"{quoted(alias)} is held or quarantined, so only an operator can make it an alias"
            return Refusal("aliases", reason)
    return _judge_device_aliases(state, own, entry)


def _judge_device_aliases(state: State, own: str, entry: Inventory) -> Refusal | None:
    """Only for the listed devices: a hold on a PCI address must not keep an agent from saying whose it is."""
    if own not in state.nodes or own not in state.inventory:
        return None
    targets = state.nodes[own].targets
    kept_out = {
        key
        for key in state.inventory[own].devices
        if key in targets and (targets[key].holds or targets[key].escalation)
    }
    for device in entry.devices or ():
        for alias in device.aliases or ():
            if device_key(alias) in kept_out - {device_key(device.id)}:
                reason = f"device {quoted(alias)} is held or quarantined, so only an operator can make it an alias"
                return Refusal("devices", reason)
    return None


def _is_kept_out(state: State, key: str) -> bool:
    """By something that only an operator lifts."""
    if (node := state.nodes.get(key)) is None:
        return False
    holders = (
        *(target.quarantines for target in node.targets.values()),
        *(f.quarantines for f in state.active_on(key)),
    )
    is_quarantined = any(quarantine.needs_operator for quarantines in holders for quarantine in quarantines.values())
    return is_quarantined or any(target.holds for target in node.targets.values())


def _is_free_form_of(state: State, key: str, own: str) -> bool:
    """Any other name may be that of a node that has not been heard of yet."""
    is_known = any(key in known for known in (state.nodes, state.inventory, state.pods, state.scheduler))
    is_form = key.startswith(own + ".") or own.startswith(key + ".")
    return is_form and not is_known and key not in state.node_aliases
