"""The policy's sections on repairs and checks, and what bars or delays either."""

from typing import Any

from faultledger.core.context import Context, RuleContext
from faultledger.core.rows import Fault, Node, Request, Row
from faultledger.core.rule import CodeTable, Rule, Section, figures
from faultledger.core.state import State
from faultledger.model.entries import Applied, Component
from faultledger.model.names import WHOLE_NODE
from faultledger.model.times import SECOND
from faultledger.model.values import boolean, integer, micros, optional


class RepairTimeout(Rule):
    name = "repair"
    section = Section("repair_timeout", optional(micros), None)


class Ladder(Rule):
    """A failed reset leads to a reboot, and a target that needs a person is escalated."""

    name = "ladder"
    section = figures(name, repairs=(integer(1, 100), 2), within=(micros, "3d"))

    def __init__(self, setting: dict[str, Any], table: CodeTable) -> None:
        self.repairs: int = setting["repairs"]
        self.within: int = setting["within"]

    def excused(self, ctx: RuleContext, fault: Fault, since: int) -> None:
        for target in ctx.state.nodes[fault.node].targets.values():
            held = target.quarantines.get(self.name)
            if held and fault.episode and fault.episode.position in held.causes:
                del target.quarantines[self.name]
            # A reset that failed before the hit had no chance, so no reboot follows it.
            key = f"{RepairTimeout.name} until reboot"
            held = target.quarantines.get(key)
            if held and fault.episode and fault.episode.position in held.causes and len(held.codes) == 1:
                del target.quarantines[key]
                fault.episode.repaired = False


class Checks(Rule):
    """Checks, for the nodes whose inventory says that something answers `verify`, and how long any node may wait."""

    name = "checks"
    section = figures(
        name,
        timeout=(micros, "60m"),
        repair_timeout=(micros, "30m"),
        close_within=(micros, "10m"),
        overdue_after=(micros, "1h"),
        drain_within=(micros, "1d"),
        routine_within=(micros, "14d"),
        suspect_after=(integer(1, 10_000), 10),
        suspect_within=(micros, "1d"),
        try_every=(micros, "1h"),
        at_a_time=(integer(1, 10_000), 3),
    )

    def __init__(self, setting: dict[str, Any], table: CodeTable) -> None:
        self.timeout: int = setting["timeout"]
        self.repair_timeout: int = setting["repair_timeout"]
        self.close_within: int = setting["close_within"]
        self.overdue_after: int = setting["overdue_after"]
        self.drain_within: int = setting["drain_within"]
        self.routine_within: int = setting["routine_within"]
        self.suspect_after: int = setting["suspect_after"]
        self.suspect_within: int = setting["suspect_within"]
        self.try_every: int = max(setting["try_every"], SECOND)
        self.at_a_time: int = setting["at_a_time"]


def _hear_applied(ctx: Context, entry: Applied) -> None:
    node = ctx.state.nodes.get(ctx.state.resolve_node(entry.node)) if entry.node and entry.ok else None
    if node and (outage := node.outage) and outage.unapplied and entry.decision >= (outage.out_seq or outage.seq):
        outage.unapplied = False
        ctx.touch(node.key)


class ComponentRow(Row, kw_only=True):
    """Its key is the kind of component."""

    kind = "component"
    since: int


def _hear_component(ctx: Context, entry: Component) -> None:
    known = ctx.state.table(ComponentRow).get(entry.kind)
    if entry.gone and known:
        ctx.state.remove(known)
    elif entry.gone:
        ctx.note("ignored", f"this cluster has no component '{entry.kind}'")
    elif known is None:
        ctx.state.put(ComponentRow(key=entry.kind, since=ctx.now))
    ctx.touched.update(key for key, node in ctx.state.nodes.items() if node.outage and node.outage.unapplied)


_WHILE_IT_RUNS = "auto"


def _await_setting(value: object) -> str | bool | None:
    return _WHILE_IT_RUNS if value in (None, _WHILE_IT_RUNS) else boolean(value) or None


class AwaitApply(Rule):
    """Until the scheduler has taken a node out, nobody knows what runs there, and more may start."""

    name = "await_apply"
    section = Section(name, _await_setting, _WHILE_IT_RUNS)
    rows = (ComponentRow,)
    entries = {Applied: _hear_applied, Component: _hear_component}


def awaits_apply(state: State, node: Node) -> bool:
    if not (node.outage and node.outage.unapplied) or state.policy.shadow:
        return False
    rule = state.policy.rule(AwaitApply)
    return rule is not None and (rule.setting is True or "apply" in state.table(ComponentRow))


def checks_of(state: State, node: str) -> Checks | None:
    listed = state.inventory.get(node)
    return state.policy.rule(Checks) if listed and listed.checks else None


def timeout_of(state: State, node: str, repair: Request) -> int | None:
    """Where nothing has said that it repairs the node, a reboot by hand must still be able to return it."""
    if rule := state.policy.rule(RepairTimeout):
        return int(rule.setting)
    checks = state.policy.rule(Checks) if repair.claimed_by else checks_of(state, node)
    return checks.repair_timeout if checks else None


def bar(state: State, node: Node, device: str) -> str | None:
    """Why a reset, or with no device a reboot or a check, must wait: someone may have hands on the machine."""
    if (said := state.scheduler.get(node.key)) and said.drained:
        return "someone has drained the node in the scheduler"
    reached = state.reach(node.key, device)
    for key, target in node.targets.items():
        if target.holds and (not device or key == WHOLE_NODE or key in reached):
            return f"the hold '{min(hold.name for hold in target.holds.values())}' bars it"
    return None


def has_jobs(state: State, node: str, device: str = WHOLE_NODE, *, cpu_too: bool = True) -> bool:
    said = state.scheduler.get(node)
    if said is not None and said.busy and (cpu_too or not said.cpu_only):
        return True
    jobs = (*state.jobs_on(node, device), *state.standby_for(node))
    return any(cpu_too or not state.jobs[key].settings.cpu_only for key in jobs) if jobs else False


def is_occupied(state: State, node: str, device: str, *, cpu_too: bool = True) -> bool:
    """Jobs use the target, or may do so for all we know."""
    row = state.nodes.get(node)
    return (row is not None and awaits_apply(state, row)) or has_jobs(state, node, device, cpu_too=cpu_too)
