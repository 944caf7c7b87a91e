"""Machines from `scontrol show nodes` and `scontrol show topology`."""

import re
from collections.abc import Mapping

from faultledger.formats.fields.hostlist import expand
from faultledger.model.names import matches
from faultledger.schedulers.inventory.changes import Fleet, SchedulerMachine
from faultledger.schedulers.scheduler import ELASTIC_LABEL, SchedulerError
from faultledger.schedulers.slurm.nodes import ACCELERATORS, gres
from faultledger.schedulers.slurm.scheduler import Slurm

_NODE = re.compile(r"^NodeName=(\S+)", re.MULTILINE)
_FIELD = re.compile(r"(?:^| )(Gres|AvailableFeatures|NodeHostName|State)=(\S*)", re.MULTILINE)
_PAIR = re.compile(r"(\w+)=(\S*)")
# Slurm counts MIG instances and AMD's partitions, and says nothing of the GPUs that they are on.
_SPLIT_MODEL = re.compile(r"\d+g[._]?\d+gb|(?<![a-z])(?:mig|[cdqt]px)(?![a-z])", re.IGNORECASE)
_AWAY = {"DOWN", "INVALID_REG", "NOT_RESPONDING", "REBOOT_ISSUED", "POWERING_DOWN", "POWERED_DOWN", "POWERING_UP"}
_ELASTIC = {"CLOUD", "DYNAMIC", "DYNAMIC_FUTURE", "DYNAMIC_NORM"}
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
        flags = set(re.findall("[A-Z_]+", fields.get("State", "")))
        if "FUTURE" in flags:
            continue
        own = sorted(fields.get("AvailableFeatures", "").replace("(null)", "").split(","))
        domains = {kind: members.get(name, "") for kind, members in kinds.items()}
        for kind, pattern in features.items():
            domains[kind] = next((feature for feature in own if matches(pattern, feature)), "")
        models = [(model, count) for kind, model, count in gres(fields.get("Gres", "")) if kind in ACCELERATORS]
        # With no such GRES, Slurm may just not have been told of the GPUs.
        is_counted = bool(models) and not any(_SPLIT_MODEL.search(model) for model, _ in models)
        total = sum(count for _, count in models)
        machines.append(
            SchedulerMachine(
                name=name,
                aliases=[host] if (host := fields.get("NodeHostName")) not in (None, "", "(null)", "localhost") else [],
                has_accelerators=total > 0,
                device_count=total if is_counted else None,
                usable_count=total if is_counted else None,
                is_away=bool(flags & _AWAY),
                domains=domains,
                labels={ELASTIC_LABEL: Slurm.name} if flags & _ELASTIC else {},
            )
        )
    return Fleet(machines, [])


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
