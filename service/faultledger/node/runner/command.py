"""`faultledger run`."""

import asyncio
import logging
import os
import resource
import shutil
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from faultledger.client import Client
from faultledger.client.discovery import Address
from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import expand
from faultledger.formats.fields.slurm_owner import owner_from
from faultledger.model import values
from faultledger.model.names import name_key
from faultledger.model.times import parse_duration, quoted
from faultledger.node.runner import kubernetes
from faultledger.node.runner.ending import ENDING_SIGNALS
from faultledger.node.runner.launch import Launch
from faultledger.node.runner.options import Options
from faultledger.node.runner.runner import Runner
from faultledger.node.runner.site import JobSite, Place
from faultledger.node.runner.slurm import SlurmJob
from faultledger.node.runner.slurm_token import find_access

_LEAST_LOST_AFTER = 3

log = logging.getLogger(__name__)


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND…", help="Such as torchrun and its arguments.")],
    job: Annotated[
        str | None, typer.Option(help="The job's name. Default: slurm-ID, or that of the pod's job.")
    ] = None,
    nodes: Annotated[
        str | None,
        typer.Option(metavar="HOSTS", help="A host list, in rank order. Default: the scheduler's, or this node."),
    ] = None,
    spares: Annotated[int, typer.Option(min=0, help="How many of the last nodes or pods stand by.")] = 0,
    node: Annotated[
        str | None, typer.Option(metavar="NAME", help="This node's name. Default: Slurm's, or the host's.")
    ] = None,
    hang_after: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Restart after this long with no progress on any node.")
    ] = None,
    start_within: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Silence at the start is no hang for this long.")
    ] = None,
    progress: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A file or folder whose change is progress."),
    ] = None,
    ignore_output: Annotated[
        bool, typer.Option("--ignore-output", help="Output is no progress, as the program logs from a thread.")
    ] = False,
    no_watch: Annotated[bool, typer.Option("--no-watch", help="Do not look into the ranks' PyTorch.")] = False,
    replace_slow: Annotated[
        bool, typer.Option("--replace-slow", help="Swap a slow or degraded node for a spare, after a checkpoint.")
    ] = False,
    crash_retries: Annotated[int, typer.Option(min=0, max=10**6, help="Restarts allowed with no hardware fault.")] = 3,
    lost_after: Annotated[
        str, typer.Option(metavar="DURATION", help="A runner that is silent for this long is a lost node.")
    ] = "20s",
    wait_for_service: Annotated[
        str, typer.Option(metavar="DURATION", help="How long a crashed job, or a new pod, waits for the service.")
    ] = "30m",
    address: Annotated[
        str | None, typer.Option(help="Where other runners reach this one. Default: its address towards the service.")
    ] = None,
    cluster: Annotated[str, typer.Option(envvar="FAULTLEDGER_CLUSTER", help="The cluster.")] = "default",
) -> None:
    """Run a training job on each of its nodes, and restart it after a fault, with a spare in a faulty node's place."""
    if replace_slow and progress is None:
        raise UserError("--replace-slow swaps a node just after a checkpoint: give its file or folder in --progress")
    if ignore_output and no_watch and progress is None:
        raise UserError("with --ignore-output and --no-watch nothing would count as progress: give --progress")
    if not shutil.which(command[0]):
        print(f"faultledger: {quoted(command[0])} is not a program that can be run", file=sys.stderr)
        raise typer.Exit(127)
    own_address = address and _name("--address", address)
    hang_seconds = None if hang_after is None else _seconds("--hang-after", hang_after)
    start_seconds = None if start_within is None else _seconds("--start-within", start_within)
    lost_seconds = _seconds("--lost-after", lost_after, _LEAST_LOST_AFTER)
    patience = _seconds("--wait-for-service", wait_for_service)
    slurm = SlurmJob.from_environment()
    if nodes is None and slurm is None and (in_pod := kubernetes.own_pod()):
        if job is not None or node is not None:
            raise UserError("a pod's token says which job and which pod this is: leave out --job and --node")
        place = _in_pod(*in_pod, spares, patience)
    else:
        place = _on_hosts(slurm, job, nodes, node, spares, cluster)
    options = Options(
        command=command,
        job=place.job,
        attempt=place.attempt,
        owner=owner_from(os.environ),
        node=place.node,
        nodes=place.nodes,
        spares=place.spares,
        address=own_address or place.address,
        crash_retries=crash_retries,
        hang_after=hang_seconds,
        start_within=start_seconds,
        progress=progress,
        ignore_output=ignore_output,
        watch=not no_watch,
        replace_slow=replace_slow,
        lost_after=lost_seconds,
        wait_for_service=patience,
    )
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):  # a leader has a connection to each node
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    async def main() -> int:
        return await Runner(options, place).run()

    raise typer.Exit(asyncio.run(main()))


def _in_pod(pod: str, service: Address, spares: int, patience: float) -> Place:
    _log_to_stderr(pod)
    for number in ENDING_SIGNALS:  # a container's first process ignores a signal that has no handler
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        return kubernetes.find_place(pod, service, spares, patience)
    except kubernetes.JobIsOver as over:
        log.info("the job has already ended, with exit code %d", over.exit_code)
        raise typer.Exit(over.exit_code) from None


def _on_hosts(
    slurm: SlurmJob | None, job: str | None, hosts: str | None, own: str | None, spares: int, cluster: str
) -> Place:
    if slurm:
        job = f"slurm-{slurm.id}" if job is None else job
        hosts, own = slurm.nodes if hosts is None else hosts, slurm.node if own is None else own
    if hosts is None and (sign := kubernetes.sign_of_peers(os.environ)):
        raise UserError(
            f"cannot tell this job's size or this runner's place in it, and {sign} says that it may have others. In a "
            "pod, set FAULTLEDGER_TOKEN_FILE to a projected service-account token with the audience faultledger, and "
            "no FAULTLEDGER_TOKEN. Or name the job and its nodes with --job, --nodes and --node"
        )
    if job is None:
        raise UserError("outside a Slurm job or a Kubernetes job, give the job a name with --job")
    names = expand(hosts) if hosts is not None else [_name("--node", own or socket.gethostname().partition(".")[0])]
    if spares >= len(names):
        raise UserError(f"--spares {spares} leaves none of the {len(names)} nodes to run on")
    job, own, size = _name("--job", job), _own_name(own, names), len(names) - spares
    _log_to_stderr(own)
    service, cluster = find_access(job, cluster)
    client = Client(service.url, service, cluster=cluster, timeout=10, retry_for=0)
    attempt = slurm.attempt if slurm else None
    return Place(slurm or JobSite(), client, job, own, names[:size], names[size:], service.token, attempt)


def _own_name(given: str | None, names: list[str]) -> str:
    host = socket.gethostname()
    spelled = {name_key(name): name for name in names}
    for name in (host, host.partition(".")[0]) if given is None else (given,):
        if name_key(name) in spelled:
            return spelled[name_key(name)]
    raise UserError(f"this node, {quoted(given or host)}, is not one of the job's: check --node and --nodes")


def _name(flag: str, given: str) -> str:
    try:
        return values.name(given)
    except ValueError as error:
        raise UserError(f"{flag} {error}") from None


def _seconds(flag: str, given: str, least: float = 0.1) -> float:
    try:
        seconds = parse_duration(given)
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from None
    if seconds < least:
        raise UserError(f"{flag} must be at least {least:g}s")
    return seconds


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        start, Launch.is_mid_line = "\n" * Launch.is_mid_line, False
        return start + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in super().format(record))


def _log_to_stderr(node: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("faultledger on %(node)s: %(message)s", defaults={"node": node}))
    logging.getLogger("faultledger").addHandler(handler)
    logging.getLogger("faultledger").setLevel(logging.INFO)
