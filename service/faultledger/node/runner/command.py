"""`faultledger run`."""

import asyncio
import logging
import os
import resource
import shutil
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from faultledger.client import Client
from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import expand
from faultledger.formats.fields.slurm_owner import owner_from
from faultledger.model import values
from faultledger.model.names import name_key
from faultledger.model.times import parse_duration, quoted
from faultledger.node.runner.launch import Launch
from faultledger.node.runner.options import Options
from faultledger.node.runner.runner import Runner
from faultledger.node.runner.slurm import SlurmJob
from faultledger.node.runner.slurm_token import find_access

_LEAST_LOST_AFTER = 3


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND…", help="Such as torchrun and its arguments.")],
    job: Annotated[str | None, typer.Option(help="The job's name. Default: slurm-ID.")] = None,
    nodes: Annotated[
        str | None, typer.Option(metavar="HOSTS", help="A host list, in rank order. Default: Slurm's, or this node.")
    ] = None,
    spares: Annotated[int, typer.Option(min=0, help="How many of the last nodes stand by.")] = 0,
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
        str, typer.Option(metavar="DURATION", help="How long a job that has crashed waits for a decision.")
    ] = "30m",
    address: Annotated[
        str | None, typer.Option(help="Where other runners reach this one. Default: its address towards the service.")
    ] = None,
    cluster: Annotated[str, typer.Option(envvar="FAULTLEDGER_CLUSTER", help="The cluster.")] = "default",
) -> None:
    """Run a training job on each of its nodes, and restart it after a fault, with a spare in a faulty node's place."""
    slurm = SlurmJob.from_environment()
    if job is None and slurm is None:
        raise UserError("outside a Slurm job, give the job a name with --job")
    hosts = nodes if nodes is not None else slurm.nodes if slurm else None
    own = node if node is not None else slurm.node if slurm else None
    names = expand(hosts) if hosts is not None else [_name("--node", own or socket.gethostname().partition(".")[0])]
    if spares >= len(names):
        raise UserError(f"--spares {spares} leaves none of the {len(names)} nodes to run on")
    if replace_slow and progress is None:
        raise UserError("--replace-slow swaps a node just after a checkpoint: give its file or folder in --progress")
    if ignore_output and no_watch and progress is None:
        raise UserError("with --ignore-output and --no-watch nothing would count as progress: give --progress")
    if not shutil.which(command[0]):
        print(f"faultledger: {quoted(command[0])} is not a program that can be run", file=sys.stderr)
        raise typer.Exit(127)
    options = Options(
        command=command,
        job=_name("--job", job if job is not None else f"slurm-{slurm and slurm.id}"),
        attempt=slurm.attempt if slurm else None,
        owner=owner_from(os.environ),
        node=_own_name(own, names),
        nodes=names[: len(names) - spares],
        spares=names[len(names) - spares :],
        address=address and _name("--address", address),
        crash_retries=crash_retries,
        hang_after=None if hang_after is None else _seconds("--hang-after", hang_after),
        start_within=None if start_within is None else _seconds("--start-within", start_within),
        progress=progress,
        ignore_output=ignore_output,
        watch=not no_watch,
        replace_slow=replace_slow,
        lost_after=_seconds("--lost-after", lost_after, _LEAST_LOST_AFTER),
        wait_for_service=_seconds("--wait-for-service", wait_for_service),
    )
    _log_to_stderr(options.node)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):  # a leader has a connection to each node
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    service, cluster = find_access(options.job, cluster)
    token, client = service.token, Client(service.url, service.token, cluster=cluster, timeout=10, retry_for=0)

    async def main() -> int:
        return await Runner(options, client, token, slurm).run()

    raise typer.Exit(asyncio.run(main()))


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
