"""`faultledger apply`: keep a scheduler's nodes in step with their standings."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from faultledger.cli.common import ClusterOption, JsonOption, connect, print_json, say, warn
from faultledger.cli.consumers.follow import seconds
from faultledger.errors import UserError

if TYPE_CHECKING:
    from faultledger.client import Client
    from faultledger.schedulers.apply.clocks import Clocks
    from faultledger.schedulers.apply.outbox import Outbox
    from faultledger.schedulers.executor import Executor
    from faultledger.schedulers.inventory.changes import Source
    from faultledger.schedulers.scheduler import Scheduler
    from faultledger.schedulers.slurm.requeues import Requeues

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
    dry_run: DryRunOption = False,
    once: OnceOption = False,
    interval: IntervalOption = "15s",
    as_json: JsonOption = False,
) -> None:
    """Drain and undrain nodes with scontrol, as root or a Slurm administrator."""
    from faultledger.schedulers.slurm.inventory import read_machines
    from faultledger.schedulers.slurm.reboots import SlurmReboots
    from faultledger.schedulers.slurm.requeues import JobUpdate, Requeues
    from faultledger.schedulers.slurm.scheduler import Slurm
    from faultledger.schedulers.slurm.wakes import SlurmWakes

    scheduler = Slurm(cluster)
    reboots = partial(
        SlurmReboots,
        scheduler,
        enabled=reboot,
        reset_wait=seconds("--reset-wait", reset_wait),
        boot_wait=seconds("--boot-wait", boot_wait),
        dry_run=dry_run,
    )

    def executors(client: "Client", outbox: "Outbox", clocks: "Clocks") -> "list[Executor]":
        return [reboots(client, outbox, clocks), SlurmWakes(scheduler, dry_run=dry_run)]

    def show(outcome: JobUpdate) -> None:
        if as_json:
            print_json(outcome)
        else:
            say(f"{outcome.job}  {'' if outcome.ok else 'FAILED: '}{outcome.message}")

    requeues = partial(Requeues, slurm=scheduler, dry_run=dry_run, show=show)
    source = partial(read_machines, scheduler, _domains(domain))
    listing = _listing(source, inventory, inventory_only, inventory_interval, once=once, has_options=bool(domain))
    _apply(
        scheduler, executors, listing, cluster, requeues, dry_run=dry_run, once=once, interval=interval, as_json=as_json
    )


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
    dry_run: DryRunOption = False,
    once: OnceOption = False,
    interval: IntervalOption = "30s",
    as_json: JsonOption = False,
) -> None:
    """Cordon and uncordon nodes."""
    from faultledger.schedulers.kubernetes.evictions import Evictions
    from faultledger.schedulers.kubernetes.inventory import read_machines
    from faultledger.schedulers.kubernetes.kubeconfig import open_api
    from faultledger.schedulers.kubernetes.scheduler import Kubernetes

    scheduler = Kubernetes(cluster, open_api(kubeconfig, context), taint=taint, warn=warn)
    source = partial(read_machines, scheduler, _domains(domain), label or [])
    listing = _listing(
        source, inventory, inventory_only, inventory_interval, once=once, has_options=bool(domain or label)
    )
    _apply(
        scheduler,
        lambda client, *_: [Evictions(scheduler, client, dry_run=dry_run)] if evict else [],
        listing,
        cluster,
        dry_run=dry_run,
        once=once,
        interval=interval,
        as_json=as_json,
    )


class _Listing(NamedTuple):
    source: "Source"
    interval: float
    is_all: bool  # nothing else is to be done
    was_asked_for: bool


def _listing(
    source: "Source", also: bool | None, only: bool, interval: str, *, once: bool, has_options: bool
) -> _Listing | None:
    if only and also is False:
        raise UserError("--inventory-only and --no-inventory contradict each other: give one of them")
    was_asked_for, also = bool(also or only), not once if also is None else also
    if has_options and not (also or only):
        raise UserError("--domain and --label need --inventory or --inventory-only")
    return _Listing(source, seconds("--inventory-interval", interval), only, was_asked_for) if also or only else None


def _domains(given: list[str] | None) -> dict[str, str]:
    domains = {}
    for text in given or ():
        kind, equals, place = (part.strip() for part in text.partition("="))
        if not (kind and equals):
            raise UserError(f"--domain {text}: give a kind of domain, '=', and where its name is found")
        domains[kind.lower()] = place
    return domains


def _apply(
    scheduler: "Scheduler",
    make_executors: "Callable[[Client, Outbox, Clocks], list[Executor]]",
    listing: _Listing | None,
    cluster: str,
    make_requeues: "Callable[[Client], Requeues] | None" = None,
    *,
    dry_run: bool,
    once: bool,
    interval: str,
    as_json: bool,
) -> None:
    from faultledger.consumers.presence import Presence
    from faultledger.consumers.stopping import Stopping
    from faultledger.schedulers.apply.applier import Applier
    from faultledger.schedulers.apply.clocks import Clocks, service_time
    from faultledger.schedulers.apply.outbox import Outbox
    from faultledger.schedulers.apply.watchdog import Watchdog
    from faultledger.schedulers.inventory.keeper import Keeper
    from faultledger.schedulers.scheduler import NodeUpdate

    def show(outcome: NodeUpdate) -> None:
        if as_json:
            print_json(outcome)
        else:
            say(f"{outcome.node}  {outcome.action:<7}  {'' if outcome.ok else 'FAILED: '}{outcome.message}")

    every = seconds("--interval", interval)
    with connect(cluster) as client:
        outbox = Outbox(client, f"apply-{scheduler.name.lower()}", dry_run=dry_run, warn=warn)
        clocks = Clocks(partial(service_time, client), scheduler.now)
        executors = make_executors(client, outbox, clocks)
        applier = Applier(client, scheduler, outbox, clocks, executors, dry_run=dry_run, show=show, warn=warn)
        requeues = make_requeues(client) if make_requeues else None
        is_listed = True
        if not once:
            Stopping()
        if listing:
            keeper = Keeper(
                client,
                listing.source,
                outbox.source,
                dry_run=dry_run,
                may_guess=listing.was_asked_for,
                grouped=not as_json,
                show=show,
                warn=warn,
            )
            if once:
                is_listed = keeper.once()
            elif listing.is_all:
                keeper.run(listing.interval, is_alone=True)
            else:
                keeper.start(listing.interval)
        if once:
            outcomes = [] if listing and listing.is_all else [applier.once(), requeues.once() if requeues else True]
            raise typer.Exit(0 if is_listed and all(outcomes) else 1)
        warn(f"applying cluster {cluster} to {scheduler.name}" + (" (dry run)" if dry_run else ""))
        if requeues:  # Slurm starts a requeued job only after two minutes, so the drain need not come first
            threading.Thread(target=requeues.run, args=(every,), daemon=True).start()
        applier.run(every, (lambda _: None) if dry_run else Watchdog(Presence(client, "apply", warn).beat).report)
