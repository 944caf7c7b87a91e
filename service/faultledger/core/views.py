"""The current state, for the API. Nothing here changes it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from faultledger.core import quarantines, shadow
from faultledger.core.demands import demands_on
from faultledger.core.faults import worst_level
from faultledger.core.grounds import present_grounds
from faultledger.core.incidents.rows import Gathering, Incident
from faultledger.core.job_rows import Job
from faultledger.core.placement import handlers
from faultledger.core.recovery.health import health_of, public_state
from faultledger.core.recovery.steps import Event, job_deadline, job_wait, ranks_and_nodes
from faultledger.core.repairs import overdue, trust
from faultledger.core.repairs.requests import method
from faultledger.core.repairs.terms import ComponentRow, awaits_apply, checks_of, is_occupied
from faultledger.core.rows import Fault, InventoryRow, Node, Quarantine, Shortfall
from faultledger.core.rule import ANY_CODE
from faultledger.core.rules import frequency, guard, silent_nodes
from faultledger.core.rules.planned_work import WindowRow
from faultledger.core.rules.silence import SilenceRow
from faultledger.core.state import State
from faultledger.core.timers import SUSPENDED
from faultledger.model import view_types
from faultledger.model.decisions import as_json
from faultledger.model.levels import STANDINGS
from faultledger.model.names import WHOLE_NODE, name_key
from faultledger.model.times import SECOND, to_datetime


def _moment(micros: int | None) -> datetime | None:
    return None if micros is None else to_datetime(micros)


def resolve_node(state: State, name: str) -> str:
    return state.resolve_node(name)


def _row(state: State, key: str) -> Node:
    """A node of which only the inventory or a job knows has no row of its own."""
    if row := state.nodes.get(key):
        return row
    known = state.inventory.get(key) or state.scheduler.get(key) or state.pods[key][min(state.pods[key])][0]
    return Node(key=key, name=known.name)


def _summary(state: State, row: Node) -> dict[str, Any]:
    listed, targets = state.inventory.get(row.key), row.targets.values()
    episodes = [fault.episode for fault in state.active.get(row.key, {}).values()]
    return {
        "node": row.name,
        "node_action": STANDINGS[max((target.standing for target in targets), default=0)],
        "live_action": STANDINGS[max((shadow.live_standing(row, device) for device in row.targets), default=0)],
        "live_seq": row.live_seq,
        "rack": listed.rack if listed else None,
        "in_inventory": listed is not None,
        "open_faults": sum(1 for episode in episodes if episode and episode.open),
        "targets": _targets(state, row),
        "domains": listed.domains if listed else {},
        "driver": listed.driver if listed else None,
        "model": listed.model if listed else None,
        "out_since": _moment(row.outage.since if row.outage and not row.outage.only_down else row.out_since),
        "checks": checks_of(state, row.key) is not None,
        "awaits_check": any(target.is_unchecked for target in targets),
        "cleared_at": _moment(listed.cleared_at if listed else None),
        "needs_person": bool(_escalations(state, row)),
        "scheduler": (said := state.scheduler.get(row.key))
        and view_types.SchedulerView(
            down=said.down,
            drained=said.drained,
            busy=said.busy,
            message=said.message,
            since=to_datetime(said.since),
            cpu_only=said.cpu_only,
            off=said.off,
            rebooting=said.rebooting,
        ),
    }


def _targets(state: State, row: Node) -> list[view_types.TargetView]:
    shown = [(device, target) for device, target in sorted(row.targets.items()) if target.standing]
    demands = demands_on(state, row) if shown else []
    return [
        view_types.TargetView(
            device=target.name,
            action=STANDINGS[target.standing],
            wanted=STANDINGS[target.wanted] if target.wanted > target.standing else None,
            seq=target.seq,
            since=_moment(target.since),
            reason=(grounds := present_grounds(state, row, device, demands))["reason"],
            rule=grounds["rule"],
            codes=grounds["codes"],
            causes=grounds["causes"],
        )
        for device, target in shown
    ]


def each_node(state: State) -> Iterator[view_types.NodeSummary]:
    for key in sorted({*state.nodes, *state.inventory, *state.pods, *state.scheduler}):
        yield view_types.NodeSummary(**_summary(state, _row(state, key)))


def nodes(state: State) -> list[view_types.NodeSummary]:
    return list(each_node(state))


def node(state: State, name: str) -> view_types.NodeView | None:
    key = state.resolve_node(name)
    if not (key in state.nodes or key in state.inventory or key in state.pods or key in state.scheduler):
        return None
    row, listed, known = _row(state, key), state.inventory.get(key), state.faults_on(key)
    return view_types.NodeView(
        **_summary(state, row),
        aliases=listed.aliases if listed else [],
        devices=[device.name for device in listed.devices.values()] if listed else [],
        jobs=[state.jobs[job].name for job in sorted({*state.pods.get(key, ()), *state.standby_for(key)})],
        faults=[view for fault in known if (view := _fault(state, row, fault))],
        quarantines=_quarantines(state, row, known),
        counts=_counts(state, row, row) + [count for fault in known for count in _counts(state, row, fault)],
        holds=_holds(row),
        repairs=_repairs(state, row),
        check=_check(row),
        waits_for_jobs=overdue.waits_for_jobs(state, row),
        escalations=_escalations(state, row),
        labels=listed.labels if listed else {},
        inventory=_devices(listed),
    )


def _devices(listed: InventoryRow | None) -> list[view_types.DeviceView]:
    return [
        view_types.DeviceView(id=device.name, aliases=device.aliases, parent=device.parent, serial=device.serial)
        for device in (listed.devices.values() if listed else ())
    ]


def inventory(state: State) -> list[view_types.InventoryView]:
    return [
        view_types.InventoryView(
            node=row.name,
            aliases=row.aliases,
            devices=[device.name for device in row.devices.values()],
            described=not row.has_only_a_count,
            rack=row.rack,
            domains=row.domains,
            labels=row.labels,
            checks=row.checks,
            driver=row.driver,
            model=row.model,
            low_count=short.found if (short := state.table(Shortfall).get(row.key)) and not short.by_agent else None,
        )
        for _, row in sorted(state.inventory.items())
    ]


def _code(state: State, fault: Fault) -> str:
    return state.policy.code(fault.code).name or fault.name


def _fault(state: State, row: Node, fault: Fault) -> view_types.FaultView | None:
    episode = fault.episode
    if episode is None:
        return None
    level, rule = worst_level(episode)
    return view_types.FaultView(
        device=row.targets[fault.device].name,
        code=_code(state, fault),
        level=level,
        rule=rule,
        open=episode.open,
        opened_at=to_datetime(episode.opened_at),
        repeats=episode.repeats,
        hidden_by=episode.hiding,
        message=episode.message,
        causes=episode.causes,
        incident=episode.incident or None,
        position=episode.position,
    )


def _quarantines(state: State, row: Node, known: list[Fault]) -> list[view_types.QuarantineView]:
    def view(device: str, fault: Fault | None, rule: str, quarantine: Quarantine) -> view_types.QuarantineView:
        rule = quarantine.rule or rule
        is_timed = quarantine.release_after is not None
        lift = quarantines.lifting.due(fault, rule) if fault else frequency.node_wait.due(row, rule)
        return view_types.QuarantineView(
            device=row.targets[device].name,
            code=_code(state, fault) if fault else None,
            rule=rule,
            level=quarantine.level,
            reason=quarantine.reason,
            since=to_datetime(quarantine.since),
            until=_moment(lift if is_timed else None),
        )

    of_faults = [view(fault.device, fault, *item) for fault in known for item in fault.quarantines.items()]
    return of_faults + [
        view(key, None, *item) for key, target in row.targets.items() for item in target.quarantines.items()
    ]


def _counts(state: State, row: Node, holder: Fault | Node) -> list[view_types.CountView]:
    """Those of a node are of any code."""
    in_policy, counts = state.policy.rule(frequency.Frequency), frequency.counts_of(holder)
    fault = holder if isinstance(holder, Fault) else None
    rules = in_policy.in_force(fault.code if fault else ANY_CODE) if in_policy else ()
    return [
        view_types.CountView(
            device=row.targets[fault.device].name if fault else None,
            code=_code(state, fault) if fault else ANY_CODE,
            rule=rule.name,
            count=len(counts[rule.name]),
            times=rule.times,
            within=rule.within / SECOND,
        )
        for rule in rules
        if rule.name in counts
    ]


def _holds(row: Node) -> list[view_types.HoldView]:
    return [
        view_types.HoldView(
            node=row.name,
            device=target.name,
            name=hold.name,
            action=STANDINGS[hold.standing],
            actor=hold.actor,
            on_behalf_of=hold.on_behalf_of,
            reason=hold.reason,
            since=to_datetime(hold.since),
            until=_moment(hold.until),
        )
        for _, target in sorted(row.targets.items())
        for hold in target.holds.values()
    ]


def _repairs(state: State, row: Node) -> list[view_types.RepairView]:
    return [
        view_types.RepairView(
            node=row.name,
            device=row.targets[device].name,
            method=method(device),
            decision=repair.seq,
            since=to_datetime(repair.since),
            shadow=repair.shadow,
            reason=repair.reason,
            claimed_by=repair.claimed_by,
            waits_for_jobs=is_occupied(state, row.key, device),
        )
        for device, repair in sorted(row.repairs.items())
    ]


def _check(row: Node) -> view_types.CheckView | None:
    if row.check is None:
        return None
    return view_types.CheckView(
        node=row.name, decision=row.check.seq, since=to_datetime(row.check.since), shadow=row.check.shadow
    )


def _problem_behind(state: State, row: Node) -> str | None:
    """The kind of the cluster's problem that keeps it waiting, should there be one."""
    if trust.suspicion(state) and (trust.Parked.of(row) or row.check):
        return "checks"
    if silent_nodes.suspicion(state) and silent_nodes.silent_fault(state, row.key):
        return "silence"
    return "apply" if awaits_apply(state, row) else None


def _escalations(state: State, row: Node) -> list[view_types.EscalationView]:
    asked = [("escalate", target.name, target.escalation) for _, target in sorted(row.targets.items())]
    return [
        view_types.EscalationView(
            node=row.name,
            device=device,
            action=action,
            decision=request.seq,
            since=to_datetime(request.since),
            codes=request.codes,
            reason=request.reason,
            shadow=request.shadow,
            explained_by=_problem_behind(state, row) if action == "overdue" else None,
        )
        for action, device, request in (*asked, ("overdue", None, row.overdue))
        if request
    ]


def orders(state: State, name: str, interval: float) -> view_types.OrdersView:
    key = state.resolve_node(name)
    row, listed = state.nodes.get(key), state.inventory.get(key)
    check = _check(row) if row else None
    return view_types.OrdersView(
        node=state.node_name(key, name),
        repairs=[repair for repair in _repairs(state, row) if not repair.shadow] if row else [],
        check=None if check and check.shadow else check,
        jobs=[state.jobs[job].name for job in sorted({*state.jobs_on(key, WHOLE_NODE), *state.standby_for(key)})],
        interval=interval,
        registered=bool(listed and listed.checks),
        devices=_devices(listed),
        held=[target.name for target in row.targets.values() if target.holds and target.name] if row else [],
    )


def holds(state: State) -> list[view_types.HoldView]:
    return [view for key in sorted(state.nodes) for view in _holds(state.nodes[key])]


def repairs(state: State) -> list[view_types.RepairView]:
    return [view for key in sorted(state.nodes) for view in _repairs(state, state.nodes[key])]


def outstanding_checks(state: State) -> list[view_types.CheckView]:
    return [view for key in sorted(state.nodes) if (view := _check(state.nodes[key]))]


def escalations(state: State) -> list[view_types.EscalationView]:
    return [view for key in sorted(state.nodes) for view in _escalations(state, state.nodes[key])]


def silences(state: State) -> list[view_types.SilenceView]:
    return [
        view_types.SilenceView(
            name=row.name,
            node=row.node,
            device=row.device,
            code=row.code,
            rack=row.rack,
            discard=row.discard,
            actor=row.actor,
            reason=row.reason,
            since=to_datetime(row.start),
            until=to_datetime(row.end),
            hiding=len(state.silenced.get(key, ())),
        )
        for key, row in sorted(state.table(SilenceRow).items())
    ]


def windows(state: State) -> list[view_types.WindowView]:
    return [
        view_types.WindowView(
            name=row.name,
            nodes=row.nodes,
            rack=row.rack,
            domain=row.domain,
            since=to_datetime(row.start),
            until=to_datetime(row.end),
            begun=row.begun,
            actor=row.actor,
            reason=row.reason,
        )
        for _, row in sorted(state.table(WindowRow).items())
    ]


def incidents(state: State) -> list[view_types.IncidentView]:
    """Those that are open."""
    return [
        view_types.IncidentView(
            incident=row.number,
            domain=row.domain,
            decision=row.seq,
            shadow=not row.heard,
            began_at=to_datetime(row.began_at),
            opened_at=to_datetime(row.opened_at),
            codes=sorted(row.codes.values()),
            nodes=row.node_names,
            still_faulty=[row.nodes[key] for key in sorted(row.faulty)],
            jobs=row.jobs,
            suspects=row.suspects,
            repairing=row.repairing,
        )
        for row in sorted(state.table(Incident).values(), key=lambda row: row.number)
        if row.closed_at is None
    ]


def _deadline(row: Job) -> datetime | None:
    """None too while the service is stalled, since deadlines then stand still."""
    dues = (timer.due(row, event) for timer in (job_wait, job_deadline) for event in Event)
    return _moment(min((due for due in dues if due is not None and due < SUSPENDED), default=None))


def _job_summary(state: State, row: Job) -> dict[str, Any]:
    health, pods, recovery = health_of(state, row), state.placements[row.key].pods, row.recovery
    ranks, names = ranks_and_nodes(recovery) if recovery else ([], [])
    return {
        "job": row.name,
        "name": row.title,
        "user": row.user,
        "account": row.account,
        "state": public_state(row),
        "health": health.name,
        "faulty_ranks": health.ranks,
        "faulty_nodes": health.nodes,
        "pods": len(pods),
        "ranks": pods[-1].ranks.stop,
        "recoveries": row.recoveries,
        "started_at": to_datetime(row.started_at),
        "recovery": recovery
        and view_types.RecoveryView(
            recovery=recovery.number,
            kind=recovery.kind,
            state=row.state,
            opened_at=to_datetime(recovery.opened_at),
            ranks=ranks,
            nodes=names,
            steps=recovery.steps,
            awaiting=[as_json(decision) for decision in recovery.awaiting],
            deadline=_deadline(row),
        ),
    }


def each_job(state: State) -> Iterator[view_types.JobSummary]:
    return (view_types.JobSummary(**_job_summary(state, state.jobs[key])) for key in sorted(state.jobs))


def jobs(state: State) -> list[view_types.JobSummary]:
    return list(each_job(state))


def job(state: State, name: str) -> view_types.JobView | None:
    row = state.jobs.get(name_key(name))
    if row is None:
        return None
    settings = row.settings
    return view_types.JobView(
        **_job_summary(state, row),
        nodes=[
            {"node": state.node_name(pod.node, pod.name), "devices": [] if pod.whole else pod.devices}
            for pod in state.placements[row.key].pods
        ],
        standby=list((state.placements[row.key].standby or {}).values()),
        settings={
            "strategies": settings.strategies,
            "reschedule": settings.reschedule,
            "sub_health": settings.sub_health,
            "wait_reschedule": settings.wait_reschedule / SECOND,
            "crash_retries": settings.crash_retries,
            "filters": {
                "codes": {code: length / SECOND for code, length in settings.code_filters.items()},
                "levels": {level: length / SECOND for level, length in settings.level_filters.items()},
            },
            "attempt": row.attempt,
            "user": row.user,
            "account": row.account,
            "name": row.title,
            "runner": settings.runner,
            "requeue": settings.requeue,
        },
    )


def fleet(state: State) -> view_types.FleetView:
    worst = Counter(max(target.standing for target in row.targets.values()) for row in state.nodes.values())
    worst[0] += len({*state.inventory, *state.pods, *state.scheduler} - state.nodes.keys())
    doubts = {"checks": trust.suspicion(state), "silence": silent_nodes.suspicion(state)}
    suspicions = [view_types.ClusterProblem(kind, detail) for kind, detail in doubts.items() if detail]
    return view_types.FleetView(
        nodes={name: worst[standing] for standing, name in enumerate(STANDINGS)},
        guard=view_types.GuardView(
            cap=guard.cap(state),
            out=guard.count_out(state),
            waiting=len(state.outages.waiting),
            tripped=guard.is_tripped(state),
        ),
        jobs=len(state.jobs),
        shadow=state.policy.shadow,
        policy=state.policy_version,
        newer_defaults=state.policy.newer_defaults,
        escalated=sum(any(target.escalation for target in row.targets.values()) for row in state.nodes.values()),
        overdue=sum(row.overdue is not None for row in state.nodes.values()),
        incidents=len(incidents(state)),
        gathering=sum(len(row.nodes) for row in state.table(Gathering).values()),
        in_inventory=len(state.inventory),
        problems=[each.detail for each in suspicions],
        suspicions=suspicions,
        components=sorted(state.table(ComponentRow)),
        silent=silent_nodes.count(state),
        held_back_in_service=sum(state.nodes[key].out_since is None for key in state.outages.waiting),
        out_in_scheduler=sum(
            (said.down or said.drained) and (key not in state.nodes or state.nodes[key].out_since is None)
            for key, said in state.scheduler.items()
        ),
    )


def policy(state: State) -> view_types.PolicyView:
    return view_types.PolicyView(
        version=state.policy_version, policy=state.policy.user, effective=state.policy.effective
    )


def placements(
    state: State, *, devices: int | None, rack: str | None = None, exclude: Sequence[str] = ()
) -> view_types.Ranking:
    """Ranks the inventory as for a spare, and reserves nothing. With no `devices`, the pod takes a whole node."""
    need = handlers.Need(devices or 1, whole=devices is None)
    excluded = {state.resolve_node(name) for name in exclude}
    fitting, rejected = [], []
    for key, listed in sorted(state.inventory.items()):
        offer = handlers.make_offer(state, listed, need)
        if reason := "excluded by the request" if key in excluded else handlers.refusal(offer, need):
            rejected.append(view_types.Rejection(node=listed.name, reason=reason))
        else:
            fitting.append(offer)
    fitting.sort(key=lambda offer: handlers.score(offer, name_key(rack) if rack else None))
    candidates = [
        view_types.Candidate(
            node=offer.node.name,
            devices=offer.device_names(),
            rack=offer.node.rack,
            degraded=offer.degraded,
            fullness=offer.fullness,
        )
        for offer in fitting
    ]
    return view_types.Ranking(candidates=candidates, rejected=rejected)
