"""Machines from `scontrol show nodes` and `scontrol show topology`."""

import re
from collections.abc import Iterator, Mapping

from faultledger.consumers.inventory.changes import Fleet, Machine
from faultledger.consumers.scheduler import SchedulerError
from faultledger.consumers.slurm import Slurm
from faultledger.formats.hostlist import expand
from faultledger.model.names import matches

_NODE = re.compile(r"^NodeName=(\S+)", re.MULTILINE)
_FIELD = re.compile(r"(?:^| )(Gres|AvailableFeatures|NodeHostName|State)=(\S*)", re.MULTILINE)
_PAIR = re.compile(r"(\w+)=(\S*)")
_SOCKETS = re.compile(r"\([^()]*\)")  # as in gpu:h100:8(S:0,1)
_MIG_PROFILE = re.compile(r"\d+g\.\d+gb")
_ACCELERATORS = ("gpu", "npu")
_LEVELS = ("leaf", "spine")
_MOST_RAILS = 8


def read_machines(slurm: Slurm, features: Mapping[str, str]) -> Fleet:
    nodes = slurm.show("nodes")
    try:
        topology = slurm.show("topology")
    except SchedulerError:
        if re.search("tree|block", slurm.settings().get("TopologyPlugin", "")):
            raise
        topology = ""  # to have none is an error in some releases
    return parse(nodes, topology, features)


def parse(nodes: str, topology: str, features: Mapping[str, str]) -> Fleet:
    """`features` has, for a kind of domain, the pattern of the features that name one."""
    kinds = _domains(topology)
    pieces = _NODE.split(nodes)
    machines = []
    for name, text in zip(pieces[1::2], pieces[2::2], strict=True):
        fields = dict(reversed(_FIELD.findall(text)))  # the first of each, since a reason is free text
        if "FUTURE" in fields.get("State", ""):
            continue
        own = sorted(fields.get("AvailableFeatures", "").replace("(null)", "").split(","))
        domains = {kind: members.get(name, "") for kind, members in kinds.items()}
        for kind, pattern in features.items():
            domains[kind] = next((feature for feature in own if matches(pattern, feature)), "")
        gres = list(_accelerators(fields.get("Gres", "")))
        # Slurm counts MIG instances, and says nothing of the GPUs that they are on.
        is_split = any(_MIG_PROFILE.search(model) for model, _ in gres)
        machines.append(
            Machine(
                name=name,
                aliases=[host] if (host := fields.get("NodeHostName")) not in (None, "", "(null)", "localhost") else [],
                has_accelerators=bool(gres),
                device_count=0 if is_split else sum(count for _, count in gres),
                domains=domains,
            )
        )
    return Fleet(machines, [])


def _accelerators(gres: str) -> Iterator[tuple[str, int]]:
    """Each one's model and count, from `NAME[:MODEL][:no_consume][:COUNT],…`."""
    for item in _SOCKETS.sub("", gres).split(","):
        name, *rest = item.split(":")
        count = int(rest.pop()) if rest and rest[-1].isdecimal() else 1
        if name in _ACCELERATORS and count:
            yield ":".join(rest), count


def _domains(topology: str) -> dict[str, dict[str, str]]:
    """For each kind, each node's domain."""
    kinds: dict[str, dict[str, str]] = {}
    seen: set[tuple[str, frozenset[str]]] = set()
    for line in topology.splitlines():
        fields = dict(_PAIR.findall(line))
        name, level = fields.get("SwitchName") or fields.get("BlockName"), int(fields.get("Level") or 0)
        if not name or fields.get("Nodes", "") in ("", "(null)"):
            continue
        kind = "block" if "BlockName" in fields else _LEVELS[level] if level < len(_LEVELS) else f"level{level}"
        nodes = frozenset(expand(fields["Nodes"]))
        if (kind, nodes) in seen:
            continue  # a fat tree's spines, or the rails of one group, cannot be told apart by their nodes
        seen.add((kind, nodes))
        # A node has one domain of a kind, so its second switch at a level is of the kind `leaf-2`.
        for rail in (kind, *(f"{kind}-{number}" for number in range(2, _MOST_RAILS + 1 if not level else 3))):
            if kinds.setdefault(rail, {}).keys().isdisjoint(nodes):
                kinds[rail] |= dict.fromkeys(nodes, name)
                break
    return kinds
