"""Slurm's prolog and epilog. Slurm kills or requeues a job whose prolog fails, so these never fail and never hang."""

import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from faultledger.cli.appending import submit
from faultledger.cli.common import ClusterOption, connect, warn
from faultledger.cli.jobs.options import ForOption, RescheduleOption, StrategiesOption, SubHealthOption, settings
from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import expand
from faultledger.formats.fields.slurm_owner import owner_from

TimeoutOption = Annotated[float, typer.Option(min=0.1, max=300, help="Give up after this many seconds.")]
RequeueOption = Annotated[
    bool,
    typer.Option(
        "--requeue",
        help="Let `apply slurm` requeue any job that is to be rescheduled. "
        "Without it, only a job with faultledger:requeue in its comment.",
    ),
]

TIMEOUT = 5.0
_NOT_RECORDED = "this was not recorded"
_OPT_IN = re.compile(r"(?<![\w-])faultledger:requeue(?![\w=-])", re.IGNORECASE)
_SLURMS_SHARE = 0.3  # of the time-out, so that a slow controller does not cost the job its registration
_PAST_TIME_LIMIT = 86_400  # a limit can be raised while the job runs


class NeverFails(TyperCommand):
    """Not even for a mistyped option."""

    def make_context(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().make_context(*args, **kwargs)
        except typer.Exit:
            raise
        except Exception as error:
            _complain(_NOT_RECORDED, error.format_message() if hasattr(error, "format_message") else str(error))
            raise typer.Exit(0) from None


def prolog(
    strategies: StrategiesOption = None,
    reschedule: RescheduleOption = None,
    sub_health: SubHealthOption = None,
    duration: ForOption = None,
    requeue: RequeueOption = False,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Give the job no token, and leave its AdminComment alone.")
    ] = False,
    timeout: TimeoutOption = TIMEOUT,
    cluster: ClusterOption = "default",
) -> None:
    """Register the starting Slurm job as slurm-ID, and give it its token. For PrologSlurmctld. Always exits 0."""

    def entry() -> dict[str, Any]:
        from faultledger.schedulers.slurm.prolog import is_cpu_only

        pods = [{"node": node} for node in expand(_variable("SLURM_JOB_NODELIST"))]
        opts_in = requeue or _OPT_IN.search(os.environ.get("SLURM_JOB_COMMENT", ""))
        given = settings(strategies, reschedule=reschedule, sub_health=sub_health, requeue=True if opts_in else None)
        given |= owner_from(os.environ)
        if is_cpu_only(_variable("SLURM_JOB_ID"), _variable("SLURM_JOB_NODELIST"), timeout * _SLURMS_SHARE):
            given["cpu_only"] = True
        return {"type": "job", **_identity(), "nodes": pods, "for": duration or _time_left(), **given}

    steps = {_NOT_RECORDED: lambda: _send(entry(), cluster, timeout)}
    if "SLURM_JOB_UID" in os.environ and not no_token:
        steps["it got no token"] = lambda: _leave_token(cluster)
    _attempt(steps, timeout)


def epilog(timeout: TimeoutOption = TIMEOUT, cluster: ClusterOption = "default") -> None:
    """End the Slurm job that has finished. For EpilogSlurmctld. Always exits 0."""
    _attempt({_NOT_RECORDED: lambda: _send({"type": "job_end", **_identity()}, cluster, timeout)}, timeout)


def _identity() -> dict[str, Any]:
    restarts = os.environ.get("SLURM_JOB_RESTART_COUNT") or 0
    return {"job": f"slurm-{_variable('SLURM_JOB_ID')}", "attempt": restarts, "source": "slurm"}


def _variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise UserError(f"{name} is not set; run this from PrologSlurmctld or EpilogSlurmctld")


def _time_left() -> int | None:
    """So that a job whose epilog was lost does not keep its nodes for ever."""
    end = os.environ.get("SLURM_JOB_END_TIME", "")
    left = int(end) - int(time.time()) if end.isdecimal() else 0
    return left + _PAST_TIME_LIMIT if 0 < left < 10 * 365 * 86_400 else None


def _send(entry: dict[str, Any], cluster: str, timeout: float) -> None:
    with connect(cluster, retry_for=timeout * 0.8) as client:
        submit(client, [entry], wait=0)


def _leave_token(cluster: str) -> None:
    from faultledger.client.discovery import find_service
    from faultledger.node.runner import slurm_token
    from faultledger.node.runner.slurm import SlurmJob
    from faultledger.schedulers.slurm.prolog import find_scontrol

    scontrol, env = find_scontrol()
    env["PATH"] = f"{os.path.dirname(scontrol)}:/usr/bin:/usr/local/bin"
    job, uid = SlurmJob(_variable("SLURM_JOB_ID")), int(_variable("SLURM_JOB_UID"))
    slurm_token.leave(job, uid, owner_from(os.environ).get("user"), slurm_token.JobAccess(find_service(), cluster), env)


def _attempt(steps: dict[str, Callable[[], None]], timeout: float) -> None:
    """Each step is keyed by what follows if it fails."""

    def work(loss: str) -> None:
        try:
            steps[loss]()
        except Exception as error:
            _complain(loss, str(error) if isinstance(error, UserError) else repr(error))

    # In threads, because a name look-up or a dribbling answer outlasts any time-out of a socket.
    threads = {loss: threading.Thread(target=work, args=(loss,), daemon=True) for loss in steps}
    deadline = time.monotonic() + timeout
    for thread in threads.values():
        thread.start()
    for loss, thread in threads.items():
        thread.join(deadline - time.monotonic())
        if thread.is_alive():
            _complain(loss, f"no answer within {timeout:g} s")


def _complain(loss: str, problem: str) -> None:
    with suppress(OSError):
        warn(f"Slurm job {os.environ.get('SLURM_JOB_ID', '?')} goes on, but {loss}: {problem}")
