"""`faultledger apply`: keep a scheduler's nodes in step with their standings."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from faultledger.cli.common import ClusterOption, JsonOption, connect, print_json, say, warn
from faultledger.cli.consumers.options import seconds
from faultledger.errors import UserError
from faultledger.model.abilities import Ability

if TYPE_CHECKING:
    from faultledger.schedulers.apply.context import ApplyContext, JobExecutor, SchedulerExecutor
    from faultledger.schedulers.inventory.changes import Source
    from faultledger.schedulers.scheduler import Scheduler

app = typer.Typer(no_args_is_help=True, help="Take faulty nodes out of a scheduler, and put them back.")

DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Print what would be done, and change nothing.")]
OnceOption = Annotated[
    bool, typer.Option("--once", help="Compare every node once and exit: 1 if any is not as wanted.")
]
IntervalOption = Annotated[
    str, typer.Option(metavar="DURATION", help="How often to compare every node. Decisions do not wait for it.")
]
InventoryOption = Annotated[
    bool | None,
    typer.Option(
        "--inventory/--no-inventory",
        help="Keep the inventory current: nodes, their GPUs and their domains. Default: yes, except with --once.",
        show_default=False,
    ),
]
InventoryOnlyOption = Annotated[
    bool, typer.Option("--inventory-only", help="Do only that, and change nothing in the scheduler.")
]
InventoryIntervalOption = Annotated[str, typer.Option(metavar="DURATION", help="How often to read the inventory.")]
PowerCycleOption = Annotated[
    str | None,
    typer.Option(metavar="COMMAND", help="Cuts and restores the power of {node}, if that dies or its reboot hangs."),
]


@app.command()
def slurm(
    cluster: ClusterOption = "default",
    reboot: Annotated[
        bool, typer.Option("--reboot", help="Carry repairs out: have Slurm reboot the node once its jobs have left.")
    ] = False,
    reset_wait: Annotated[
        str,
        typer.Option(metavar="DURATION", help="With --reboot: fail a reset that no agent claims in this time."),
    ] = "1m",
    boot_wait: Annotated[
        str,
        typer.Option(metavar="DURATION", help="With --reboot: how long a node with checks has to report its own boot."),
    ] = "10m",
    inventory: InventoryOption = None,
    inventory_only: InventoryOnlyOption = False,
    inventory_interval: InventoryIntervalOption = "5m",
    domain: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND=PATTERN", help="A node's feature that matches names its domain, as in rack='r*'."),
    ] = None,
    power_cycle_command: PowerCycleOption = None,
    dry_run: DryRunOption = False,
    once: OnceOption = False,
    interval: IntervalOption = "15s",
    as_json: JsonOption = False,
) -> None:
    """Drain and undrain nodes with scontrol, as root or a Slurm administrator."""
    from faultledger.schedulers.slurm.inventory import read_machines
    from faultledger.schedulers.slurm.reboots import SlurmReboots
    from faultledger.schedulers.slurm.requeues import Requeues
    from faultledger.schedulers.slurm.scheduler import Slurm
    from faultledger.schedulers.slurm.wakes import SlurmWakes

    scheduler = Slurm(cluster)
    waits = {"reset_wait": seconds("--reset-wait", reset_wait), "boot_wait": seconds("--boot-wait", boot_wait)}
    source = partial(read_machines, scheduler, _domains(domain))
    plan = _inventory_plan(source, inventory, inventory_only, inventory_interval, once=once, has_options=bool(domain))
    every = seconds("--interval", interval)
    with _connected(cluster, scheduler, dry_run=dry_run, as_json=as_json) as ctx:
        executors: list[SchedulerExecutor] = [
            SlurmReboots(ctx, scheduler, enabled=reboot, **waits),
            SlurmWakes(ctx, scheduler),
            *_power_cycles(ctx, power_cycle_command, once=once),
        ]
        can: list[Ability] = ["reboot"] if reboot else []
        _apply(ctx, scheduler, executors, Requeues(ctx, scheduler), plan, can, once=once, every=every, as_json=as_json)


@app.command()
def kubernetes(
    cluster: ClusterOption = "default",
    kubeconfig: Annotated[
        Path | None, typer.Option(help="Default: KUBECONFIG, ~/.kube/config, or the pod's service account.")
    ] = None,
    context: Annotated[str | None, typer.Option(help="The kubeconfig's context. Default: its current one.")] = None,
    taint: Annotated[
        bool, typer.Option("--taint", help="Set a NoSchedule taint, and leave cordons wholly to others.")
    ] = False,
    evict: Annotated[
        bool, typer.Option("--evict", help="Evict the pods that a repair or a check waits for, within their budgets.")
    ] = False,
    inventory: InventoryOption = None,
    inventory_only: InventoryOnlyOption = False,
    inventory_interval: InventoryIntervalOption = "5m",
    domain: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND=LABEL", help="A label that names a domain, beside nvlink=nvidia.com/gpu.clique."),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Copy these labels to the inventory.")
    ] = None,
    power_cycle_command: PowerCycleOption = None,
    dry_run: DryRunOption = False,
    once: OnceOption = False,
    interval: IntervalOption = "30s",
    as_json: JsonOption = False,
) -> None:
    """Cordon and uncordon nodes, register jobs, and restart those that opt in."""
    from faultledger.schedulers.kubernetes.evictions import Evictions
    from faultledger.schedulers.kubernetes.inventory import read_machines
    from faultledger.schedulers.kubernetes.jobs.tracker import JobTracker
    from faultledger.schedulers.kubernetes.kubeconfig import open_api
    from faultledger.schedulers.kubernetes.scheduler import Kubernetes

    scheduler = Kubernetes(cluster, open_api(kubeconfig, context), taint=taint, warn=warn)
    source = partial(read_machines, scheduler, _domains(domain), label or [])
    has_options = bool(domain or label)
    plan = _inventory_plan(source, inventory, inventory_only, inventory_interval, once=once, has_options=has_options)
    every = seconds("--interval", interval)
    with _connected(cluster, scheduler, dry_run=dry_run, as_json=as_json) as ctx:
        jobs = JobTracker(ctx, scheduler)
        executors: list[SchedulerExecutor] = [Evictions(ctx, scheduler, jobs.will_move)] if evict else []
        executors += _power_cycles(ctx, power_cycle_command, once=once)
        can: list[Ability] = ["evict"] if evict else []
        if not (once or inventory_only):
            scheduler.watch()
        elif evict and not inventory_only:
            jobs.once()  # to know which pods are left to a recovery
        _apply(
            ctx,
            scheduler,
            executors,
            jobs,
            plan,
            can,
            once=once,
            every=every,
            as_json=as_json,
            has_changed=scheduler.has_changed,
        )


def _power_cycles(ctx: "ApplyContext", command: str | None, *, once: bool) -> "list[SchedulerExecutor]":
    from faultledger.schedulers.apply.power_cycles import PowerCycles, read_command

    return [] if command is None else [PowerCycles(ctx, read_command(command), waits=once)]


class _InventoryPlan(NamedTuple):
    source: "Source"
    interval: float
    is_alone: bool  # nothing else is to be done
    was_asked_for: bool


def _inventory_plan(
    source: "Source", also: bool | None, only: bool, interval: str, *, once: bool, has_options: bool
) -> _InventoryPlan | None:
    if only and also is False:
        raise UserError("--inventory-only and --no-inventory contradict each other: give one of them")
    was_asked_for, also = bool(also or only), not once if also is None else also
    if has_options and not (also or only):
        raise UserError("--domain and --label need --inventory or --inventory-only")
    return (
        _InventoryPlan(source, seconds("--inventory-interval", interval), only, was_asked_for) if also or only else None
    )


def _domains(given: list[str] | None) -> dict[str, str]:
    domains = {}
    for text in given or ():
        kind, equals, place = (part.strip() for part in text.partition("="))
        if not (kind and equals):
            raise UserError(f"--domain {text}: give a kind of domain, '=', and where its name is found")
        domains[kind.lower()] = place
    return domains


@contextmanager
def _connected(cluster: str, scheduler: "Scheduler", *, dry_run: bool, as_json: bool) -> "Iterator[ApplyContext]":
    from faultledger.schedulers.apply.context import ApplyContext

    def show(update: object) -> None:
        print_json(update) if as_json else say(str(update))

    with connect(cluster) as client:
        yield ApplyContext(client, scheduler, dry_run=dry_run, show=show, warn=warn)


def _apply(
    ctx: "ApplyContext",
    scheduler: "Scheduler",
    executors: "Sequence[SchedulerExecutor]",
    jobs: "JobExecutor",
    plan: _InventoryPlan | None,
    can: Sequence[Ability],
    *,
    once: bool,
    every: float,
    as_json: bool,
    has_changed: Callable[[], bool] | None = None,
) -> None:
    from faultledger.consumers.heartbeats import ComponentHeartbeat
    from faultledger.consumers.stopping import GracefulStop
    from faultledger.schedulers.apply.applier import Applier
    from faultledger.schedulers.apply.power_cycles import PowerCycles
    from faultledger.schedulers.apply.watchdog import Watchdog
    from faultledger.schedulers.inventory.sync import InventorySync

    applier, is_listed = Applier(ctx, scheduler, executors), True
    if not once:
        GracefulStop()
    if plan:
        inventory = InventorySync(ctx, plan.source, may_guess=plan.was_asked_for, grouped=not as_json)
        if once:
            is_listed = inventory.once()
        elif plan.is_alone:
            inventory.run(plan.interval, is_alone=True)
        else:
            inventory.start(plan.interval)
    if once:
        outcomes = [] if plan and plan.is_alone else [applier.once(), jobs.once()]
        raise typer.Exit(0 if is_listed and all(outcomes) else 1)
    warn(f"applying cluster {ctx.client.cluster} to {scheduler.name}" + (" (dry run)" if ctx.dry_run else ""))
    threading.Thread(target=jobs.run, args=(every,), daemon=True).start()
    watchdogs = [Watchdog(ComponentHeartbeat(ctx.client, "apply", warn, can).beat)]
    if any(isinstance(each, PowerCycles) for each in executors):  # the service orders none until it knows of this
        watchdogs.append(Watchdog(ComponentHeartbeat(ctx.client, "power_cycle", warn).beat))
    for works in applier.turns(every, has_changed):
        for watchdog in watchdogs:
            watchdog.report(works and not ctx.dry_run)
