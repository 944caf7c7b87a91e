"""`faultledger status` and `faultledger nodes`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from faultledger.cli.common import (
    ClusterOption,
    JsonOption,
    connect,
    print_fields,
    print_json,
    print_table,
    say,
    scheduler_bar,
    show,
    target,
    warn,
)
from faultledger.cli.fleet.hosts import nodes_meant
from faultledger.errors import UserError
from faultledger.model.answers import Listing
from faultledger.model.levels import STANDINGS
from faultledger.model.names import name_key
from faultledger.model.values import one_of
from faultledger.model.view_types import (
    CampaignView,
    CheckView,
    EscalationView,
    FleetView,
    HoldView,
    IncidentView,
    NodeSummary,
    NodeView,
    RepairView,
    SilenceView,
    WindowView,
)

_ROWS_SHOWN = 20
_NO_INVENTORY = (
    "none, so the guard lets {} nodes go out whatever the fleet's size, and no incident can be seen: "
    "give `apply` its --inventory"
)
_NEWER_DEFAULTS = "newer defaults exist: try them with `faultledger policy show | faultledger policy apply --dry-run -`"


def status(cluster: ClusterOption = "default", as_json: JsonOption = False) -> None:
    """Show whether the service keeps up, how the fleet stands, and the orders in force."""
    with connect(cluster) as client:
        state = client.cluster_status()
        if as_json:
            print_json(state)
            return
        fleet = state.fleet
        print_fields(
            {
                "Cluster": f"{cluster} at {client.url}",
                **({f"Problem ({each.kind})": each.detail for each in state.problems} or {"Problem": "none"}),
                "Log": f"{state.position:,} entries, {state.folded:,} folded, lag {state.lag_seconds:.1f} s",
                "Decisions": f"{state.decided:,} made, {state.published:,} published",
                "Workers": state.workers,
                **(_fleet_fields(fleet) if fleet else {}),
            }
        )
        if fleet and (fleet.escalated or fleet.overdue):
            _print_escalations(client.escalations())
        if fleet and fleet.incidents:
            print_incidents(client.incidents()[:_ROWS_SHOWN], title="Incidents")
        if fleet and fleet.campaigns:
            print_campaigns(client.campaigns()[:_ROWS_SHOWN], title="Campaigns")
        _print_silences(client.silences())
        windows = client.windows() if fleet else []
        print_windows(windows[:_ROWS_SHOWN], title="Planned work")
        print_holds([hold for hold in client.holds() if not hold.planned])
        _print_repairs(
            client.repairs() + (client.power_cycles() if fleet and "power_cycle" in fleet.components else [])
        )
        if fleet:
            _print_checks(client.checks())


def nodes(
    hosts: Annotated[list[str] | None, typer.Argument(help="Host lists. One node is shown in full.")] = None,
    action: Annotated[str | None, typer.Option(help="Only nodes at release, degrade, cordon or isolate.")] = None,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """List the nodes and their standings, worst first."""
    try:
        action = None if action is None else one_of(*STANDINGS)(action)
    except ValueError as error:
        raise UserError(f"--action: {error}") from None
    with connect(cluster) as client:
        names = nodes_meant(client, hosts or [])
        if len(names) == 1 and action is None:
            (print_json if as_json else _print_node)(client.node(names[0]))
            return
        answer = client.get("nodes", Listing[NodeSummary], action=action)
    if wanted := {name_key(name): name for name in names}:
        answer.items = [item for item in answer.items if wanted.pop(name_key(item.node), None)]
        if wanted and action is None:
            warn(f"nothing is known under these names: {show(list(wanted.values()))}")
    if as_json:
        print_json(answer)
        return
    answer.items.sort(
        key=lambda node: (-STANDINGS.index(node.node_action), not node.needs_person, not scheduler_bar(node.scheduler))
    )
    columns = ("Node", "Standing", "Rack", "Model", "Driver", "Faults", "Since", "Out since", "Waits for", "Why")
    print_table(columns, map(_node_row, answer.items), empty="No nodes.")


def print_incidents(found: list[IncidentView], *, title: str | None = None, empty: str | None = None) -> None:
    rows = (
        (i.incident, i.domain, i.codes, f"{len(i.still_faulty):,} of {len(i.nodes):,}", i.jobs, i.suspects, i.began_at)
        for i in found
    )
    print_table(("Incident", "Domain", "Codes", "Faulty", "Jobs", "Suspects", "Began"), rows, title=title, empty=empty)


def print_windows(windows: list[WindowView], *, title: str | None = None, empty: str | None = None) -> None:
    rows = ((w.name, w.nodes, w.rack, w.domain, w.since, w.until, w.actor, w.reason) for w in windows)
    print_table(("Name", "Nodes", "Rack", "Domain", "From", "Until", "Actor", "Reason"), rows, title=title, empty=empty)


def print_campaigns(found: list[CampaignView], *, title: str | None = None, empty: str | None = None) -> None:
    def row(each: CampaignView) -> tuple[object, ...]:
        about = each.name, each.kind + " (shadow)" * each.shadow, each.task, each.state
        active = [f"{node} ({step})" for node, step in each.active.items()]
        passed = f"{each.passed:,} of {each.total:,}"
        return *about, passed, f"{each.to_do:,}", active, each.failed + each.domains, each.untested, each.since

    columns = ("Name", "Kind", "Task", "State", "Passed", "To do", "Under way", "Failed", "Untested", "Since")
    print_table(columns, map(row, found), title=title, empty=empty)
    for each in found:
        if each.state == "halted":
            say(f"{each.name} has halted: {each.halted_because}. See `faultledger campaign resume` and `end`.")
        if each.lacks_room:
            say(f"{each.name} waits for room under the guard's cap.")
        for why, names in each.unavailable.items():
            say(f"{each.name} waits for nodes that are {why}: {show(names)}")


def print_holds(holds: Sequence[HoldView], title: str = "Holds") -> None:
    rows = [(target(h.node, h.device), h.name, h.action, h.until or "unhold", h.actor, h.reason) for h in holds]
    _print_some(title, ("Target", "Name", "Action", "Until", "Actor", "Reason"), rows)


def _print_silences(silences: Sequence[SilenceView]) -> None:
    def pattern(silence: SilenceView) -> str:
        given = {"node": silence.node, "device": silence.device, "code": silence.code, "rack": silence.rack}
        return " ".join(f"{key}={value}" for key, value in given.items() if value) or "everything"

    rows = [(s.name, pattern(s), s.since, s.until, s.hiding, s.actor, s.reason) for s in silences]
    _print_some("Silences", ("Name", "Matches", "From", "Until", "Hiding", "Actor", "Reason"), rows)


def _print_repairs(repairs: Sequence[RepairView]) -> None:
    def progress(repair: RepairView) -> str | None:
        if repair.claimed_by:
            return f"claimed by {repair.claimed_by}"
        if repair.jobs:
            return f"waits for jobs: {show(repair.jobs)}"
        return "waits for apply" if repair.waits_for_apply else "waits for jobs" * repair.waits_for_jobs

    rows = [
        (target(r.node, r.device), r.method + " (shadow)" * r.shadow, r.decision, r.since, progress(r), r.deadline)
        for r in repairs
    ]
    _print_some("Repairs awaited", ("Target", "Method", "Decision", "Since", "Progress", "Deadline"), rows)


def _print_checks(checks: Sequence[CheckView]) -> None:
    rows = [(check.node + " (shadow)" * check.shadow, check.decision, check.since, check.deadline) for check in checks]
    _print_some("Checks awaited", ("Node", "Decision", "Since", "Deadline"), rows)


def _print_escalations(escalations: Sequence[EscalationView]) -> None:
    """Those that a problem explains come last, since they may be the whole fleet."""

    def why(each: EscalationView) -> str:
        return each.reason + (f" (see the problem {each.explained_by})" if each.explained_by else "")

    rows = [
        (target(e.node, e.device), e.action + " (shadow)" * e.shadow, e.decision, e.since, why(e))
        for e in sorted(escalations, key=lambda each: (each.explained_by is not None, each.since))
    ]
    _print_some("Waiting for a person", ("Target", "Action", "Decision", "Since", "Why"), rows)


def _print_some(title: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print_table(columns, rows[:_ROWS_SHOWN], title=title)
    if len(rows) > _ROWS_SHOWN:
        say(f"and {len(rows) - _ROWS_SHOWN:,} more")


def _fleet_fields(fleet: FleetView) -> dict[str, object]:
    guard = fleet.guard
    bound = "off" if guard.cap is None else f"{guard.out:,} out, of at most {guard.cap:,}"
    return {
        "Policy": f"version {fleet.policy}" + ", in shadow mode: no decision is live" * fleet.shadow,
        "Defaults": _NEWER_DEFAULTS if fleet.newer_defaults else None,
        "Nodes": ", ".join(f"{fleet.nodes.get(standing, 0):,} {standing}" for standing in STANDINGS),
        "Scheduler": f"{fleet.out_in_scheduler:,} more down, or drained by others" if fleet.out_in_scheduler else None,
        "Silent": f"{fleet.silent:,} nodes" if fleet.silent else None,
        "Components": fleet.components or "no apply or pager has been seen",
        "Need a person": f"{fleet.escalated:,} escalated, {fleet.overdue:,} overdue"
        + f", {fleet.halted_campaigns:,} halted" * bool(fleet.halted_campaigns),
        "Guard": bound + f"; TRIPPED, {guard.waiting:,} waiting" * guard.tripped,
        "Inventory": _NO_INVENTORY.format(guard.cap) if not fleet.in_inventory and guard.cap else None,
        "Jobs": fleet.jobs,
    }


def _node_row(node: NodeSummary) -> tuple[object, ...]:
    worst = max(node.targets, key=lambda each: STANDINGS.index(each.action), default=None)
    barred = scheduler_bar(node.scheduler)
    basics = node.node, node.node_action, node.rack, node.model, node.driver, node.open_faults
    if worst is None:
        return *basics, None, None, None, barred
    why = ("" if worst.device is None else f"device {worst.device}: ") + (worst.reason or "")
    if worst.wanted:
        why += f" (the guard holds back {worst.wanted})"
    if len(node.targets) > 1:
        why += f" (and {len(node.targets) - 1} more)"
    if barred:
        why += f"; {barred}"
    return *basics, worst.since, node.out_since, _awaited(node), why


def _awaited(node: NodeSummary) -> str | None:
    """A node with checks owes a pass from the moment that it goes out, so that says little while it has a fault."""
    if node.needs_person:
        return "a person"
    return "a check" if node.awaits_check and all(each.rule == "checks" for each in node.targets) else None


def _print_node(node: NodeView) -> None:
    print_fields(
        {
            "Node": node.node,
            "Standing": node.node_action,
            "Live standing": None if node.live_action == node.node_action else node.live_action,
            "Out since": node.out_since,
            "Waits for": _awaited(node),
            "Also": scheduler_bar(node.scheduler),
            "Rack": node.rack,
            "Model": node.model,
            "Driver": node.driver,
            "Domains": " ".join(f"{kind}={name}" for kind, name in node.domains.items()) or None,
            "Aliases": node.aliases or None,
            "Devices": " ".join(node.devices) or None,
            "Jobs": node.jobs or None,
            "Task": node.task and f"{node.task.task}, for the campaign {node.task.campaign}",
        }
    )
    print_table(
        ("Target", "Standing", "Wanted", "Since", "Decision", "Why"),
        ((target(node.node, t.device), t.action, t.wanted, t.since, t.seq, t.reason) for t in node.targets),
        title="Standings",
    )
    print_table(
        ("Target", "Code", "Level", "Opened", "Repeats", "Hidden by", "Message"),
        (
            (target(node.node, f.device), f.code, f.level, f.opened_at, f.repeats, f.hidden_by, f.message)
            for f in node.faults
        ),
        title="Faults",
    )
    print_table(
        ("Target", "Rule", "Since", "Until", "Why"),
        ((target(node.node, q.device), q.rule, q.since, q.until, q.reason) for q in node.quarantines),
        title="Quarantines",
    )
    print_table(
        ("Target", "Code", "Rule", "Count"),
        ((target(node.node, c.device), c.code, c.rule, f"{c.count} of {c.times}") for c in node.counts),
        title="Frequency windows",
    )
    print_holds(node.holds)
    _print_repairs([*node.repairs, *filter(None, [node.power_cycle])])
    _print_checks([node.check] if node.check else [])
    _print_escalations(node.escalations)
