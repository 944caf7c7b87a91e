"""The filters and scores for a pod's new node, in the one list that orders them."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from faultledger.core.fleet.demands import demands_on
from faultledger.core.fleet.job_rows import Pod
from faultledger.core.fleet.node_rows import InventoryRow
from faultledger.core.fleet.state import State
from faultledger.model.levels import DEGRADE
from faultledger.model.names import WHOLE_NODE

NO_ROOM = "too few free devices"


class Need(NamedTuple):
    devices: int
    whole: bool  # the pod takes all of a node
    alone: bool = False  # its job's own token placed it, and may reserve nothing on another job's node


class SpareOffer(Struct):
    """A node as it stands, with the devices that the pod would get."""

    node: InventoryRow
    jobs: set[str]  # that use it, or have reserved some of it
    free: int
    standings: dict[str, int]
    devices: list[str]
    awaits_reboot: bool
    awaits_check: bool
    is_barred_by_scheduler: bool
    fullness: float

    def device_names(self) -> list[str]:
        return [self.node.devices[key].name for key in self.devices]

    @property
    def degraded(self) -> bool:
        return any(self.standings.values())


def _share(node: InventoryRow, used: set[str], amounts: list[float | None]) -> float:
    if not amounts or None in amounts or not any(amounts):
        return len(used) / len(amounts) if amounts else 0
    sizes = [amount or 0 for amount in amounts]
    return sum(size for key, size in zip(node.devices, sizes, strict=True) if key in used) / sum(sizes)


def _units_of(state: State, node: InventoryRow, keys: list[str]) -> set[str]:
    """A pod that has a whole GPU has all its instances."""
    return {unit for key in keys if key in node.devices for unit in state.reach(node.key, key)}


def occupants(state: State, key: str) -> list[tuple[str, Pod]]:
    """The pods that take up some of the node, with their jobs."""
    return [(job, pod) for job, pods in state.pods.get(key, {}).items() for pod in pods if pod.only != []]


def make_offer(state: State, node: InventoryRow, need: Need) -> SpareOffer:
    pods = occupants(state, node.key)
    reserved = state.reserved.get(node.key, {})
    units = state.units[node.key]
    in_use = _units_of(
        state, node, [key for _, pod in pods for key in pod.only or (units if pod.whole else pod.devices)]
    )
    standby = state.standby_for(node.key)
    used = (
        set(units)
        if standby
        else in_use | _units_of(state, node, [key for keys in reserved.values() for key in keys or units])
    )
    known, said = state.nodes.get(node.key), state.scheduler.get(node.key)
    standings = {key: max(target.standing, target.wanted) for key, target in known.targets.items()} if known else {}
    for key, device in node.devices.items() if standings else ():
        if device.parent in standings:
            standings[key] = max(standings.get(key, 0), standings[device.parent])
    free = sorted((key for key in units if key not in used), key=lambda key: standings.get(key, 0))
    chosen = set(free if need.whole else free[: need.devices])
    devices = node.devices.values()
    fullness = _share(node, used, [d.cores for d in devices]) + _share(node, used, [d.memory for d in devices])
    return SpareOffer(
        node=node,
        jobs={*(job for job, _ in pods), *reserved, *standby},
        free=len(free),
        standings=standings,
        devices=[key for key in node.devices if key in chosen],
        awaits_reboot=known is not None and any(demand.repairs == WHOLE_NODE for demand in demands_on(state, known)),
        awaits_check=known is not None and known.is_unchecked,
        is_barred_by_scheduler=said is not None and (said.down or said.drained),
        fullness=round(fullness, 9),
    )


def has_room(offer: SpareOffer, need: Need) -> str | None:
    if (need.whole or need.alone) and offer.jobs:
        return NO_ROOM
    is_unlisted_whole = need.whole and need.devices == 1 and not offer.node.devices
    return None if offer.free >= need.devices or is_unlisted_whole else NO_ROOM


def node_is_in_service(offer: SpareOffer, need: Need) -> str | None:
    return "the node is out of service" if offer.standings.get(WHOLE_NODE, 0) > DEGRADE else None


def needs_no_reboot(offer: SpareOffer, need: Need) -> str | None:
    return "the node needs a reboot" if offer.awaits_reboot else None


def needs_no_check(offer: SpareOffer, need: Need) -> str | None:
    """A job on its other devices would keep the check waiting."""
    return "the node needs a check" if offer.awaits_check else None


def scheduler_has_it(offer: SpareOffer, need: Need) -> str | None:
    return "the scheduler has it down or drained" if offer.is_barred_by_scheduler else None


def devices_are_in_service(offer: SpareOffer, need: Need) -> str | None:
    taken = offer.standings if need.whole else offer.devices
    return "a device is out of service" if any(offer.standings.get(key, 0) > DEGRADE for key in taken) else None


def prefer_healthy(offer: SpareOffer, rack: str | None) -> float:
    return offer.degraded


def prefer_same_rack(offer: SpareOffer, rack: str | None) -> float:
    return rack is None or rack_of(offer.node) != rack


def prefer_fullest(offer: SpareOffer, rack: str | None) -> float:
    return -offer.fullness


def rack_of(node: InventoryRow | None) -> str | None:
    return node.rack.lower() if node and node.rack else None


# A filter gives its reason to refuse a node. A lower score is better, and an earlier one counts first.
FILTERS: tuple[Callable[[SpareOffer, Need], str | None], ...] = (
    has_room,
    node_is_in_service,
    needs_no_reboot,
    devices_are_in_service,
    needs_no_check,
    scheduler_has_it,
)
SCORES: tuple[Callable[[SpareOffer, str | None], float], ...] = (prefer_healthy, prefer_same_rack, prefer_fullest)


def refusal(offer: SpareOffer, need: Need) -> str | None:
    return next((reason for check in FILTERS if (reason := check(offer, need))), None)


def score(offer: SpareOffer, rack: str | None) -> tuple[list[float], str]:
    return [scorer(offer, rack) for scorer in SCORES], offer.node.key
