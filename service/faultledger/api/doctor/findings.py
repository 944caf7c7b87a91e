"""Judges a cluster's set-up by its state, status and heartbeats. The findings come in the order to fix them in."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from faultledger.api.doctor.steps import Deployment, NextSteps
from faultledger.core.fleet.state import State
from faultledger.formats.fields.hostlist import compress
from faultledger.model.answers import ClusterStatus, DoctorFinding
from faultledger.model.view_types import FleetView
from faultledger.store.admin.setup import KnownAgent, StoredSetup

BACKUP_DUE = timedelta(hours=36)  # a daily one may be late
CERTIFICATE_WARNING = timedelta(days=14)
_NAMED = 60  # characters of a list of nodes


@dataclass
class ListedNodes:
    """The inventory, as names by key."""

    all: dict[str, str]
    present: dict[str, str]  # the scheduler has the others down, powered off or rebooting
    out: set[str]  # of service, where a reboot or a person may have stopped the agent
    with_devices: set[str]
    with_domains: set[str]
    agents: dict[str, KnownAgent]


def listed_nodes(state: State, agents: list[KnownAgent]) -> ListedNodes:
    away = {key for key, said in state.scheduler.items() if said.off or said.rebooting or said.down}
    rows = state.inventory
    return ListedNodes(
        all={key: row.name for key, row in rows.items()},
        present={key: row.name for key, row in rows.items() if key not in away},
        out={key for key, node in state.nodes.items() if node.out_since is not None},
        with_devices={key for key, row in rows.items() if row.devices},
        with_domains={key for key, row in rows.items() if row.domain_names},
        agents={state.resolve_node(each.node_key): each for each in sorted(agents, key=lambda each: each.is_alive)},
    )


@dataclass
class Examination:
    status: ClusterStatus
    stored: StoredSetup
    nodes: ListedNodes | None  # None if a newer version folds the cluster
    deployment: Deployment
    is_behind_tls: bool  # a proxy says that the request came to it by HTTPS

    def __post_init__(self) -> None:
        self._next = NextSteps(self.deployment, self.status.cluster)
        self._alive = {key: each for key, each in (self.nodes.agents if self.nodes else {}).items() if each.is_alive}

    def findings(self) -> Iterator[DoctorFinding]:
        for problem in self.status.problems:
            yield DoctorFinding(problem.kind, "broken", problem.detail, self._next.problem(problem.kind))
        yield self._network()
        if (fleet := self.status.fleet) and self.nodes and not self.status.imported:
            yield from self._apply(fleet)
            yield self._inventory(self.nodes)
            yield from self._agents(self.nodes)
            yield from self._page(fleet)
            yield from self._policy(fleet)
            yield self._reboot(self.nodes, fleet)
            yield from self._load_test(self.nodes)
        yield self._backup()

    def _network(self) -> DoctorFinding:
        expires = self.deployment.certificate_expires
        if expires and expires - datetime.now(UTC) < CERTIFICATE_WARNING:
            detail = f"the certificate is valid only until {expires:%Y-%m-%d}: agents then refuse the service"
            return DoctorFinding("network", "unsafe", detail, self._next.certificate())
        if self.is_behind_tls:
            return DoctorFinding("network", "ok", "a proxy speaks TLS for the API")
        if self.deployment.is_on_loopback:
            if self._alive:
                return DoctorFinding("network", "ok", "the API is on loopback, and agents reach it")
            return DoctorFinding(
                "network", "missing", "the API is on loopback: no node reaches it", self._next.listen()
            )
        if expires is None:
            detail = "the API speaks plain HTTP beyond loopback, so tokens can be read on the way"
            return DoctorFinding("network", "unsafe", detail, self._next.certificate())
        return DoctorFinding("network", "ok", f"TLS, with a certificate until {expires:%Y-%m-%d}")

    def _is_silent(self, kind: str) -> bool:
        return any(problem.kind == kind for problem in self.status.problems)

    def _apply_can(self, fleet: FleetView) -> list[str]:
        said = _abilities(self.stored.components.get("apply")) if "apply" in fleet.components else []
        return said + ["power-cycle"] * ("power_cycle" in fleet.components and not self._is_silent("power_cycle"))

    def _apply(self, fleet: FleetView) -> Iterator[DoctorFinding]:
        if "apply" not in fleet.components:
            yield DoctorFinding("apply", "missing", "no `apply`: jobs can start on faulty nodes", self._next.apply())
        elif not self._is_silent("apply"):
            yield DoctorFinding("apply", "ok", ", and may ".join(["it is running", *self._apply_can(fleet)]))

    def _page(self, fleet: FleetView) -> Iterator[DoctorFinding]:
        if "page" not in fleet.components:
            detail = "no pager: nobody is told of a node that needs a person"
            yield DoctorFinding("page", "missing", detail, self._next.page())
        elif not self._is_silent("page"):
            yield DoctorFinding("page", "ok", "it is running" + ", and pages once the cluster is live" * fleet.shadow)

    def _inventory(self, nodes: ListedNodes) -> DoctorFinding:
        if not nodes.all:
            detail = "no node is listed: the guard has no fleet to size its cap by, and there are no spares"
            return DoctorFinding("inventory", "missing", detail, self._next.inventory())
        detail = f"{_count(nodes.all)}, {len(nodes.with_devices):,} with accelerators"
        if not nodes.with_domains:
            detail += ". None has a rack or a switch, so faults that share one make no incident"
        return DoctorFinding("inventory", "ok", detail)

    def _agents(self, nodes: ListedNodes) -> Iterator[DoctorFinding]:
        lacking = {key: name for key, name in nodes.present.items() if key not in self._alive}
        stopped = [name for key, name in lacking.items() if key in nodes.agents and key not in nodes.out]
        never = [name for key, name in lacking.items() if key not in nodes.agents]
        if stopped:
            detail = f"the agent has stopped on {_some(stopped)}, still in service: faults there go unseen"
            yield DoctorFinding("agents", "broken", detail, self._next.stopped_agents(stopped))
        if never or not (self._alive or nodes.agents):
            detail = f"no agent on {_some(never)}" if never else "no agents"
            detail += ": nothing watches the hardware, or checks a repair"
            yield DoctorFinding("agents", "missing", detail, self._next.agents(never))
        elif not (self._alive or stopped):
            names = [each.node for each in nodes.agents.values()]
            yield DoctorFinding("agents", "broken", "no agent sends heartbeats", self._next.stopped_agents(names))
        elif not stopped:
            yield DoctorFinding("agents", "ok", f"heartbeats come from {_count(self._alive)}")
        uses = Counter(each.token for each in self._alive.values())
        if sharing := [each.node for each in self._alive.values() if uses[each.token] > 1]:
            detail = f"the agents of {_some(sharing)} share a token, so each can speak for the others"
            yield DoctorFinding("shared-token", "unsafe", detail, self._next.agents(sharing))

    def _policy(self, fleet: FleetView) -> Iterator[DoctorFinding]:
        if fleet.guard.cap is None:
            detail = "the policy turns the guard off: one false alarm can take every node out"
            yield DoctorFinding("guard", "unsafe", detail, self._next.own("policy show"))
        if fleet.shadow:
            out = fleet.nodes.get("cordon", 0) + fleet.nodes.get("isolate", 0)
            detail = f"shadow mode: nothing is drained, repaired or paged. Once live, {_count(range(out))} would be out"
            yield DoctorFinding("shadow", "missing", detail, self._next.own("policy shadow off"))
        else:
            yield DoctorFinding("shadow", "ok", "decisions are live")

    def _reboot(self, nodes: ListedNodes, fleet: FleetView) -> DoctorFinding:
        if "reboot" in self._apply_can(fleet):
            return DoctorFinding("reboot", "ok", "`apply` has the scheduler reboot a node")
        unable = [name for key, name in nodes.present.items() if key not in nodes.agents]
        unable += [each.node for each in self._alive.values() if "reboot" not in _abilities(each.can)]
        if unable or not self._alive:
            detail = f"neither `apply` nor an agent says that it may reboot {_some(unable) if unable else 'a node'}"
            return DoctorFinding("reboot", "missing", f"{detail}: repairs wait for a person", self._next.reboot(unable))
        resets = sum("reset" in _abilities(each.can) for each in self._alive.values())
        detail = f"every agent may reboot its node, and {resets:,} may reset a device"
        if self.deployment.is_in_pod and "evict" not in self._apply_can(fleet):
            detail += ". `apply` may not evict, so a repair waits until the node's pods have ended"
        return DoctorFinding("reboot", "ok", detail)

    def _load_test(self, nodes: ListedNodes) -> Iterator[DoctorFinding]:
        """Of the nodes that have an agent: with none, there is no check at all."""
        agents = [each for key, each in self._alive.items() if key in nodes.with_devices]
        if untested := [each.node for each in agents if "load-test" not in _abilities(each.can)]:
            detail = (
                f"no load test is reported on {_some(untested)}, so a repaired node returns without one. "
                "Install DCGM there, or give a `verify` command in the agent's settings"
            )
            yield DoctorFinding("load-test", "missing", detail, self._next.load_test(untested))
        elif agents:
            yield DoctorFinding("load-test", "ok", "a node's check loads its accelerators")

    def _backup(self) -> DoctorFinding:
        age = self.stored.backup_age
        detail = "none so far" if age is None else f"the last is {age // 3600:,.0f} h old: {self.stored.backup_place}"
        if (self.stored.age if age is None else age) > BACKUP_DUE.total_seconds():
            return DoctorFinding("backup", "unsafe", f"a backup is due; {detail}", self._next.backup())
        return DoctorFinding("backup", "ok", detail + ", and none is due yet" * (age is None))


def _abilities(text: str | None) -> list[str]:
    return text.split(",") if text else []


def _count(nodes: Collection[object]) -> str:
    return f"{len(nodes):,} node{'s' * (len(nodes) != 1)}"


def _some(nodes: list[str]) -> str:
    names = compress(nodes)
    return f"{_count(nodes)} ({names if len(names) <= _NAMED else names[:_NAMED] + '…'})"
