"""`faultledger job`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from faultledger.cli.appending import (
    WAIT,
    OnBehalfOption,
    ReasonOption,
    WaitOption,
    checked,
    counted,
    print_outcome,
    submit,
)
from faultledger.cli.common import (
    ClusterOption,
    JsonOption,
    connect,
    print_json,
    print_table,
    say,
    warn,
)
from faultledger.cli.jobs import slurm_hooks
from faultledger.cli.jobs.options import ForOption, RescheduleOption, StrategiesOption, SubHealthOption, settings
from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import expand
from faultledger.formats.mindcluster import rank_table
from faultledger.formats.mindcluster.job_labels import job_settings
from faultledger.formats.policy_file import load_document, read_file
from faultledger.model.answers import Listing
from faultledger.model.view_types import JobSummary, Ranking

app = typer.Typer(no_args_is_help=True, help="Register, watch and test training jobs, and find spares.")

JobArgument = Annotated[str, typer.Argument(help="The job's name.")]
AttemptOption = Annotated[int | None, typer.Option(help="Which run of the job this is. An earlier one has no effect.")]


@app.command()
def register(
    job: JobArgument,
    nodes: Annotated[str | None, typer.Option(help="A host list, in rank order.")] = None,
    devices: Annotated[str | None, typer.Option(help="On each node, such as '[0-7]'. Default: whole nodes.")] = None,
    table: Annotated[Path | None, typer.Option("--rank-table", help="An Ascend hccl.json.")] = None,
    manifest: Annotated[Path | None, typer.Option(help="A Kubernetes object with ClusterD's labels.")] = None,
    label: Annotated[
        list[str] | None, typer.Option("--label", "--annotation", help="One of ClusterD's, as KEY=VALUE.")
    ] = None,
    strategies: StrategiesOption = None,
    reschedule: RescheduleOption = None,
    sub_health: SubHealthOption = None,
    wait_reschedule: Annotated[str | None, typer.Option(help="How long to wait for a pod: 30s to 270s.")] = None,
    crash_retries: Annotated[int | None, typer.Option(help="Reschedules allowed with no hardware fault.")] = None,
    attempt: AttemptOption = None,
    duration: ForOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the entry, and send nothing.")] = False,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Register a job, or give its new placement. Give its settings each time."""
    labels = (_manifest_labels(manifest) if manifest else {}) | dict(map(_pair, label or ()))
    from_labels, notes = job_settings(labels, complete=manifest is not None)
    for note in notes:
        warn(note)
    from_options = settings(
        strategies,
        reschedule=reschedule,
        sub_health=sub_health,
        wait_reschedule=wait_reschedule,
        crash_retries=crash_retries,
        attempt=attempt,
    )
    pods = _pods(nodes, devices, table)
    entry = checked({"type": "job", "job": job, "nodes": pods, **from_labels, **from_options, "for": duration})
    if dry_run:
        print_json(entry)
        return
    with connect(cluster) as client:
        receipt = submit(client, [entry], wait)
    print_outcome(receipt, f"Logged job {job} on {counted(len(pods), 'node')}", wait=wait, as_json=as_json)


@app.command()
def end(
    job: JobArgument,
    attempt: AttemptOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Drop a job and its recovery."""
    with connect(cluster) as client:
        receipt = submit(client, [{"type": "job_end", "job": job, "attempt": attempt}], wait)
    print_outcome(receipt, f"Logged the end of job {job}", wait=wait, as_json=as_json)


@app.command("list")
def list_(
    node: Annotated[str | None, typer.Option(help="Every job that has run on this node, ended ones too.")] = None,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """List the jobs and their health, or a node's job history."""
    if node is not None:
        from faultledger.cli.jobs.show import list_jobs_of

        list_jobs_of(node, cluster, as_json)
        return
    with connect(cluster) as client:
        answer = client.get("jobs", Listing[JobSummary])
    if as_json:
        print_json(answer)
        return
    print_table(
        ("Job", "State", "Health", "Pods", "Ranks", "Recoveries", "Started", "Faulty nodes"),
        ((j.job, j.state, j.health, j.pods, j.ranks, j.recoveries, j.started_at, j.faulty_nodes) for j in answer.items),
        empty="No jobs.",
    )


@app.command("show")
def show_(
    job: JobArgument,
    position: Annotated[
        int | None, typer.Option(min=1, max=2**63 - 1, help="An earlier job with this id, by its first entry.")
    ] = None,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Show a job and its recoveries, also once it has ended. On Slurm, its user needs no token for this."""
    from faultledger.cli.jobs.show import show_job

    show_job(job, position, cluster, as_json)


@app.command("stress-test")
def stress_test(
    job: JobArgument,
    reason: ReasonOption,
    nodes: Annotated[str | None, typer.Option(help="A host list. Default: all the job's nodes.")] = None,
    operations: Annotated[str, typer.Option(help="aic (compute cores), p2p (links) or both.")] = "aic,p2p",
    on_behalf_of: OnBehalfOption = None,
    wait: WaitOption = WAIT,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Pause a job so that its agent can test its nodes."""
    order = {"type": "stress_test", "job": job, "reason": reason, "on_behalf_of": on_behalf_of}
    scope = {"nodes": None if nodes is None else expand(nodes), "operations": operations.replace(",", " ").split()}
    with connect(cluster) as client:
        client.job(job)
        receipt = submit(client, [order | scope], wait)
    print_outcome(receipt, f"Logged a stress test of job {job}", wait=wait, as_json=as_json)
    if receipt.folded and receipt.accepted and not any(each["action"] == "pause_train" for each in receipt.decisions):
        raise UserError("the test did not start: it needs a job that is running, and nodes of that job")


@app.command()
def spares(
    devices: Annotated[int | None, typer.Option(min=1, help="Devices needed. Default: a whole node.")] = None,
    rack: Annotated[str | None, typer.Option(help="The rack to prefer.")] = None,
    exclude: Annotated[str | None, typer.Option(help="A host list to leave out.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="Rows in each table.")] = 20,
    cluster: ClusterOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Rank the nodes as spares, and say why the others are unfit. Reserves nothing."""
    request = {"devices": devices, "rack": rack, "exclude": expand(exclude) if exclude else None}
    with connect(cluster) as client:
        given = {key: value for key, value in request.items() if value is not None}
        ranking = client.post("placements", Ranking, given, repeatable=True)
    if as_json:
        print_json(ranking)
        return
    say(f"{counted(len(ranking.candidates), 'node')} fit and {len(ranking.rejected):,} unfit, of the inventory.")
    print_table(
        ("Node", "Rack", "Degraded", "Fullness", "Devices"),
        ((c.node, c.rack, c.degraded, f"{c.fullness:.2f}", c.devices) for c in ranking.candidates[:limit]),
        title="Fit, best first",
    )
    unfit: dict[str, list[str]] = {}
    for each in ranking.rejected:
        unfit.setdefault(each.reason, []).append(each.node)
    commonest = sorted(unfit.items(), key=lambda item: -len(item[1]))[:limit]
    print_table(("Why", "Count", "Nodes"), ((why, len(names), names) for why, names in commonest), title="Unfit")


app.command("slurm-prolog", cls=slurm_hooks.NeverFails)(slurm_hooks.prolog)
app.command("slurm-epilog", cls=slurm_hooks.NeverFails)(slurm_hooks.epilog)


def _pods(nodes: str | None, devices: str | None, table: Path | None) -> list[dict[str, Any]]:
    names = [] if nodes is None else expand(nodes)
    if table is None:
        if not names:
            raise UserError("say where the job runs, with --nodes or --rank-table")
        ids = [] if devices is None else expand(devices)
        return [{"node": name, "devices": ids} for name in names]
    if devices is not None:
        raise UserError("the rank table names the devices: leave out --devices")
    return rank_table.read_rank_table(read_file(table, rank_table.MAX_BYTES), str(table), names)


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"a label or annotation is KEY=VALUE, not {text!r}")
    return key.strip(), value


def _manifest_labels(path: Path) -> dict[str, str]:
    document = load_document(path)
    metadata = document.get("metadata") if isinstance(document, dict) else None
    if not isinstance(metadata, dict):
        raise UserError(f"{path} has no metadata; give one object, such as `kubectl get podgroup NAME -o yaml` prints")
    groups = [metadata.get("labels") or {}, metadata.get("annotations") or {}]
    if not all(isinstance(group, dict) for group in groups):
        raise UserError(f"{path}: labels and annotations must be mappings")
    return {key: str(value or "") for group in groups for key, value in group.items()}
