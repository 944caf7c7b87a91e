"""What a request will cost the fold, beyond one step for each entry.

A weight of 1 is about the work of holding one node. Most entries have none: their number is limited already.
"""

from collections import defaultdict
from collections.abc import Sequence

from faultledger.api.contract.limits import JOB_TOKEN_NODES, MAX_BROAD_SILENCES, MAX_UNKNOWN_NODES
from faultledger.core.campaigns.rows import Campaign, Progress, count_of
from faultledger.core.fleet.node_rows import InventoryRow, domain_keys
from faultledger.core.fleet.state import State
from faultledger.core.jobs import ownership
from faultledger.core.maintenance.silences import SilenceRow
from faultledger.core.maintenance.windows import WindowRow
from faultledger.model import entries
from faultledger.model.entries import Entry
from faultledger.model.names import device_key, name_key

_JOB_NODES = 20  # so many of a placement's nodes weigh 1,
_DEVICES = 8  # where so many devices count as a node
_RANKS = 200
_STORED_BYTES = 200  # of a diagnosis, which is kept as an event too
_LISTED_DEVICES = 32
_FLEET_NODES = 4  # of the nodes that a policy looks at again
_TARGETS = 10  # of the devices of one node, all of which each order on it looks at again
_HIDDEN_FAULTS = 10
_POLICY = 100
_BROAD_SILENCE = 20

_ON_A_NODE = (entries.Hold, entries.Unhold, entries.Release, entries.Retire)
_ON_THE_FLEET = (entries.PolicyChange, entries.IncidentOrder, entries.ResumeChecks)
_ON_A_JOB = (entries.JobPlaced, entries.JobEnded, entries.StressTest)
_ON_MANY = (entries.Window, entries.EndWindow, entries.CampaignOrder, entries.EndCampaign, entries.ResumeCampaign)
_BY_STATE = (*_ON_A_NODE, *_ON_THE_FLEET, *_ON_A_JOB, *_ON_MANY, entries.Silence)

Sizes = dict[tuple[str, str], int]  # the nodes of ("job", key), ("standby", key), ("window", key) and ("campaign", key)


class TooWide(Exception):
    """One entry is past a limit that depends on the cluster. `excess` more listed nodes would bring it within."""

    def __init__(self, field: str, reason: str, excess: int | None = None) -> None:
        self.field = field
        self.reason = reason
        self.excess = excess


def needs_state(request: Sequence[Entry]) -> bool:
    return any(isinstance(entry, _BY_STATE) for entry in request)


def is_known(state: State, name: str) -> bool:
    key = state.resolve_node(name)
    return key in state.inventory or key in state.nodes or key in state.pods or key in state.scheduler


def too_many_unknown(count: int) -> str:
    return (
        f"names {count:,} nodes that the cluster does not know; the limit is {MAX_UNKNOWN_NODES:,}. "
        "Check the host list, or list the nodes in the inventory first"
    )


def _is_broad(silence: entries.Silence | SilenceRow) -> bool:
    """Every fault that opens may have to be compared with it."""
    return silence.node is None or "*" in silence.node


class Scales:
    """Weighs one request's entries in order. `unfolded` has the sizes that earlier requests gave, ahead of `state`."""

    def __init__(self, state: State, unfolded: Sizes, by_owner: bool = False) -> None:
        self._by_owner = by_owner
        self._state = state
        self._unfolded = unfolded
        self.sizes: Sizes = {}
        self._listed: set[str] = set()
        self._devices: defaultdict[str, set[str]] = defaultdict(set)
        self._broad: set[str] | None = None

    def weigh(self, entry: Entry) -> int:
        state = self._state
        match entry:
            case entries.JobPlaced():
                return self._placement(entry) // _JOB_NODES
            case entries.JobEnded() | entries.StressTest():
                return sum(self._job_sizes(name_key(entry.job))) // _JOB_NODES
            case entries.AgentAnswer():
                stored = len(entries.encode_entry(entry.diagnosis)) // _STORED_BYTES
                return len(entry.lost) // _JOB_NODES + (len(entry.ranks) + len(entry.results)) // _RANKS + stored
            case entries.Window():
                size = self._count_nodes(entry)
                return size + (self._resize_window(name_key(entry.name), size) if entry.name else 0)
            case entries.CampaignOrder():
                size = self._count_nodes(entry)
                self.sizes["campaign", name_key(entry.name)] = max(size, self._campaign_size(name_key(entry.name)))
                return size
            case entries.EndCampaign() | entries.ResumeCampaign():
                return self._campaign_size(name_key(entry.name))
            case entries.EndWindow():
                return self._resize_window(name_key(entry.name), 0)
            case entries.Silence():
                return self._silence(entry)
            case entries.Inventory():
                self._listed.update(map(name_key, (entry.node, *(entry.aliases or ()))))
                return max(entry.device_count or 0, len(entry.devices or ())) // _LISTED_DEVICES
            case entries.PolicyChange():
                return _POLICY + len(state.nodes) // _FLEET_NODES
            case entries.IncidentOrder() | entries.ResumeChecks():
                return len(state.nodes) // _FLEET_NODES
            case entries.Hold() | entries.Unhold() | entries.Release() | entries.Retire():
                key = state.resolve_node(entry.node)
                self._devices[key].add(device_key(entry.device))
                known = len(state.nodes[key].targets) if key in state.nodes else 0
                return max(known, len(self._devices[key])) // _TARGETS
        return 0

    def _size(self, kind: str, key: str, folded: int) -> int:
        return self.sizes.get((kind, key), max(folded, self._unfolded.get((kind, key), 0)))

    def _job_sizes(self, key: str) -> tuple[int, int]:
        placed = self._state.placements.get(key)
        pods, standby = (len(placed.pods), len(placed.standby or ())) if placed else (0, 0)
        return self._size("job", key, pods), self._size("standby", key, standby)

    def _placement(self, entry: entries.JobPlaced) -> int:
        """The fold goes over the old placement and the new. One that leaves `standby` out keeps the old one."""
        key = name_key(entry.job)
        old, old_standby = self._job_sizes(key)
        new = len(entry.nodes) + sum(len(pod.devices) for pod in entry.nodes) // _DEVICES
        standby = old_standby and old_standby + max(0, old - new) if entry.standby is None else len(entry.standby)
        if self._by_owner:
            self._require_room(key, entry)
        self.sizes["job", key], self.sizes["standby", key] = new, standby
        return old + old_standby + new + standby + len(entry.pods or ()) + len(entry.stopping) + len(entry.give_back)

    def _require_room(self, key: str, entry: entries.JobPlaced) -> None:
        """One entry passes whatever it weighs, so a job's owner must not be able to make one up of any size."""
        placed = self._state.placements.get(key)
        standby = placed.standby if placed and entry.standby is None else entry.standby
        nodes, most = len(entry.nodes) + len(standby or ()), JOB_TOKEN_NODES + len(self._state.inventory)
        if nodes <= most:
            return
        allocation = ownership.allocation_of(self._state, key)
        if nodes > (len(allocation.shares) if allocation else 0):
            raise TooWide(
                "nodes",
                f"names {nodes:,} nodes, with those that stand by; the limit for a job's token is {most:,}. "
                "List the nodes in the inventory first, or have the scheduler register the job",
            )

    def _campaign_size(self, key: str) -> int:
        row = self._state.table(Campaign).get(key)
        return self._size("campaign", key, count_of(self._state, row, *Progress) if row else 0)

    def _count_nodes(self, entry: entries.Window | entries.CampaignOrder) -> int:
        if len(entry.nodes) > MAX_UNKNOWN_NODES:
            unknown = sum(not is_known(self._state, name) for name in {*map(name_key, entry.nodes)} - self._listed)
            if unknown > MAX_UNKNOWN_NODES:
                raise TooWide("nodes", too_many_unknown(unknown), unknown - MAX_UNKNOWN_NODES)
        domains = domain_keys(entry.rack, entry.domain)
        return len(entry.nodes) + sum(len(self._state.labelled(InventoryRow, domain)) for domain in domains)

    def _resize_window(self, key: str, size: int) -> int:
        """Returns its old size."""
        row = self._state.table(WindowRow).get(key)
        old = self._size("window", key, len(row.nodes) if row else 0)
        self.sizes["window", key] = size
        return old

    def _silence(self, entry: entries.Silence) -> int:
        key = name_key(entry.name or "")
        taken_over = len(self._state.silenced.get(key, ())) // _HIDDEN_FAULTS
        if not _is_broad(entry):
            return taken_over
        if self._broad is None:
            self._broad = {row.key for row in self._state.table(SilenceRow).values() if _is_broad(row)}
        if key not in self._broad and len(self._broad) >= MAX_BROAD_SILENCES:
            limit = f"a cluster can have {MAX_BROAD_SILENCES:,} silences that do not name one node"
            raise TooWide("node", f"{limit}, and this would be one more. End some, or use one wider pattern")
        self._broad.add(key or f" {len(self._broad)}")  # no name's key starts with a space
        return taken_over + _BROAD_SILENCE
