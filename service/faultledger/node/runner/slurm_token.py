"""How a Slurm job's token gets from the controller's prolog to the job's user, and to nobody else.

Slurm gives that prolog no way into the job's environment or onto its nodes. But it can write the job's AdminComment,
which only administrators can write and everyone can read. So munge, which Slurm itself runs on, encrypts the token for
the user's uid.
"""

import os
import re
import subprocess
import time
from collections.abc import Mapping
from typing import NamedTuple

from faultledger.client.discovery import Address, find_service
from faultledger.errors import UserError
from faultledger.model import job_tokens
from faultledger.node.runner.slurm import SlurmJob

_DAY = 86_400
_PAST_TIME_LIMIT = 30 * _DAY  # for `job show`, and since a limit can be raised
_LONGEST_LIMIT = 365 * _DAY
_PATIENCE = 60
_EARLIER = re.compile(r" ?faultledger-\d+=MUNGE:[^:\s]*:")
# unmunge checks the uid first. It then gives the payload also of a credential that has expired, is from a clock that
# is ahead, or was read before: those checks are for messages, and the token has its own expiry.
_OPENED = (0, 15, 16, 17)
_NOT_FOR_THIS_USER = 18


class JobAccess(NamedTuple):
    service: Address
    cluster: str


def leave(job: SlurmJob, uid: int, user: str | None, signer: JobAccess, env: Mapping[str, str]) -> None:
    """For the prolog. What the site keeps in the comment stays, and an earlier attempt's token goes."""
    fields = "--Format=EndTime:0|,admin_comment:0"
    listing = _output(["squeue", "--noheader", "--states=all", f"--jobs={job.alone}", fields], env)
    end, _, comment = listing.rstrip("\n").partition("|")
    now = int(time.time())
    limit = min(int(end) if end.isdecimal() else now + _LONGEST_LIMIT, now + _LONGEST_LIMIT)
    expires = limit + _PAST_TIME_LIMIT
    token = job_tokens.sign(signer.service.token, signer.cluster, f"slurm-{job.id}", now, expires, user)
    # The cipher is named since munged's default may be none.
    munge = ["munge", *_munge_socket(env), "--cipher=aes128", f"--restrict-uid={uid}"]
    sealed = _output(munge, env, f"{token} {signer.service.url}").strip()
    kept = "" if comment == "(null)" else _EARLIER.sub("", comment)
    comment = f"{kept} faultledger-{job.id}={sealed}".lstrip()
    _output(["scontrol", "update", f"JobId={job.alone}", f"AdminComment={comment}"], env)


def find_access(job: str, cluster: str) -> JobAccess:
    """The user's own service and token. A user who has none gets those that the prolog left for the job slurm-ID."""
    try:
        return JobAccess(find_service(), cluster)
    except UserError as error:
        named = re.fullmatch(r"slurm-([0-9]+)", job, re.IGNORECASE)
        if not named or os.environ.get("FAULTLEDGER_TOKEN"):
            raise
        try:
            token, _, url = _open(_sealed_for(named[1])).partition(" ")
        except UserError as missing:
            raise UserError(
                f"FAULTLEDGER_TOKEN is not set, and Slurm has no token of {job} for you: {missing}"
            ) from error
    claims = job_tokens.claims_of(token)
    return JobAccess(
        find_service(os.environ.get("FAULTLEDGER_URL") or url, token), claims.cluster if claims else cluster
    )


def _sealed_for(job_id: str) -> str:
    current = ["squeue", "--noheader", "--states=all", f"--jobs={job_id}", "--Format=admin_comment:0"]
    listing = _run(current, os.environ)
    if "Invalid job id" in listing.stderr:  # the controller forgets a job some minutes after its end
        past = ["sacct", "--noheader", "--parsable2", "--allocations", f"--jobs={job_id}", "--format=AdminComment"]
        listing = _run(past, os.environ)
        if listing.returncode or not listing.stdout:
            raise UserError(f"Slurm no longer knows the job, and sacct says: {listing.stderr.strip() or 'nothing'}")
    found = re.findall(rf"\bfaultledger-{job_id}=(MUNGE:[^:\s]*:)", _checked(listing))
    if not found:
        raise UserError(
            "the job's AdminComment holds none. The site's PrologSlurmctld must run `faultledger job slurm-prolog`, "
            "with no --no-token. If it does, its log says what went wrong"
        )
    return str(found[-1])


def _open(sealed: str) -> str:
    done = _run(["unmunge", *_munge_socket(os.environ), "--metadata=/dev/null"], os.environ, sealed)
    if done.returncode == _NOT_FOR_THIS_USER:
        raise UserError("it is another user's job")
    return done.stdout if done.returncode in _OPENED else _checked(done)


def _munge_socket(env: Mapping[str, str]) -> list[str]:
    config = _output(["scontrol", "show", "config"], env)
    found = re.search(r"^AuthInfo += (?:.*\bsocket=)?(/[^,\n]*)", config, re.MULTILINE)
    return [f"--socket={found[1]}"] if found else []


def _output(words: list[str], env: Mapping[str, str], text: str = "") -> str:
    return _checked(_run(words, env, text))


def _run(words: list[str], env: Mapping[str, str], text: str = "") -> subprocess.CompletedProcess[str]:
    # A user's SQUEUE_PARTITION and the like would hide the job.
    env = {name: value for name, value in env.items() if not name.startswith(("SQUEUE_", "SACCT_"))}
    try:
        return subprocess.run(
            words,
            env={**env, "SLURM_TIME_FORMAT": "%s"},
            input=text,
            capture_output=True,
            errors="surrogateescape",
            timeout=_PATIENCE,
        )
    except OSError as error:
        raise UserError(f"cannot run {words[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"{words[0]} gave no answer within {_PATIENCE} s") from None


def _checked(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode:
        raise UserError(f"{done.args[0]} failed: {done.stderr.strip()}")
    return done.stdout
