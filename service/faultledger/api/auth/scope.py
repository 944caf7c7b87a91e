"""What a token may say or read of which node and job. These checks need the cluster's state, for its aliases."""

from datetime import UTC, datetime, timedelta

from msgspec import Struct, json

from faultledger.api.auth.access import binding
from faultledger.api.contract.problems import Problem
from faultledger.api.reads.state_cache import StateCache
from faultledger.core.fleet.state import State
from faultledger.core.inventory import limits as inventory_limits
from faultledger.core.inventory.limits import Refusal
from faultledger.core.jobs import ownership
from faultledger.core.jobs.rows import EndedJob
from faultledger.model.answers import Token
from faultledger.model.entries import Inventory, JobPlaced
from faultledger.model.names import name_key
from faultledger.model.times import quoted, to_datetime
from faultledger.store.admin.tokens import SignedToken
from faultledger.store.history.results import PastJob
from faultledger.store.ledger.log import Unfolded

_ENDS_REMEMBERED = timedelta(days=29)  # an archive may have taken an older end out of the history
_SIGNERS_CLOCK = timedelta(hours=1)  # how far ahead it may be


class _DecisionSubject(Struct):
    node: str | None = None
    job: str | None = None
    time: datetime | None = None


_read_subject = json.Decoder(_DecisionSubject).decode


def is_own_name(own: str | None, name: str) -> bool:
    return own is not None and name_key(own) == name_key(name)


def is_own_node(state: State, token: Token, node: str) -> bool:
    return token.node is not None and state.resolve_node(token.node) == state.resolve_node(node)


def beyond(token: Token, name: str) -> str:
    return f"{binding(token)}, and this is about {quoted(name)}"


async def require_own_node(states: StateCache, token: Token, cluster: str, node: str) -> None:
    if not token.is_bound or is_own_name(token.node, node):
        return
    for look in (states.recent, states.get):  # The alias may be less than a second old.
        if is_own_node((await look(cluster)).state, token, node):
            return
    raise Problem(403, f"The {beyond(token, node)}.")


def require_own_job(token: Token, job: str) -> None:
    if token.is_bound and not is_own_name(token.job, job):
        raise Problem(403, f"The {beyond(token, job)}.")


async def require_same_job(states: StateCache, token: Token, cluster: str) -> None:
    """Slurm gives an id out again when its ids wrap or it loses its state, and a signed token may outlast that."""
    if not isinstance(token, SignedToken) or token.user is None or token.job is None:
        return
    state, key = (await states.recent(cluster)).state, name_key(token.job)
    ended = state.table(EndedJob).get(key)
    job = state.jobs.get(key) or (ended.job if ended else None)
    is_other_user = job and job.user and not is_own_name(token.user, job.user)
    if job and is_other_user and (key in state.jobs or to_datetime(job.started_at) > token.created_at):
        raise Problem(
            403, f"The token {token.name!r} is for a job of {quoted(token.user)}, and its id is now another's."
        )


def _is_anothers(token: Token, job: PastJob) -> bool:
    """The history keeps every job that has had the token's id, long after the state has forgotten them."""
    return bool(isinstance(token, SignedToken) and token.user and job.user and not is_own_name(token.user, job.user))


def require_own_past_job(token: Token, job: PastJob) -> None:
    if _is_anothers(token, job):
        raise Problem(403, f"The token {token.name!r} is for another user's job, which has had the same id.")


def of_own_jobs(token: Token, jobs: list[PastJob], decisions: list[bytes]) -> list[bytes]:
    """`jobs` are those that have had the token's id, newest first."""

    def is_own(subject: _DecisionSubject) -> bool:
        job = next((each for each in jobs if subject.job and subject.time and each.started_at <= subject.time), None)
        return job is None or not _is_anothers(token, job)

    return [decision for decision in decisions if is_own(_read_subject(decision))]


def user_of(token: Token) -> str:
    """Whose job it is, if the job's own token places it."""
    return (token.user if isinstance(token, SignedToken) else None) or token.made_by or token.name


def concerns(token: Token, decision: bytes) -> bool:
    """Whether a bound token may see it among what its entries caused: those can reach other jobs' recoveries."""
    subject = _read_subject(decision)
    if subject.job is not None:
        return is_own_name(token.job, subject.job)
    return token.node is not None and subject.node is not None


def judge_inventory(state: State, token: Token, entry: Inventory, unfolded: Unfolded) -> Refusal | None:
    """For a token that may give no orders."""
    own = state.resolve_node(entry.node)
    for alias in entry.aliases or () if token.node else ():
        key = name_key(alias)
        if state.resolve_node(key) != own and not _is_free_form_of(state, key, own):
            reason = f"the {binding(token)}, and can add only the short or the full form of that name as an alias"
            return Refusal("aliases", f"{reason}, if no other node has it: not {quoted(alias)}")
    return inventory_limits.refusal(state, entry, unfolded.holds)


async def has_its_job_ended(states: StateCache, token: Token, cluster: str) -> bool:
    """A signed token outlasts the state's memory of its job's end, and must not then be free to name any node."""
    if not isinstance(token, SignedToken) or token.job is None:
        return False
    is_old = datetime.now(UTC) - token.created_at > _ENDS_REMEMBERED
    return is_old or await states.has_ended(cluster, token.job, since=token.created_at - _SIGNERS_CLOCK)


def judge_placement(state: State, entry: JobPlaced, unfolded: Unfolded, has_ended: bool) -> Refusal | None:
    """For the job's own token. While a registration by the scheduler awaits the fold, only the fold can tell."""
    key = name_key(entry.job)
    if key in unfolded.jobs:
        return None
    if has_ended and key not in state.jobs and not ((ended := state.table(EndedJob).get(key)) and ended.job):
        return Refusal("job", "this job has ended, and its token now serves only to read about it")
    reason = ownership.refusal(state, entry)
    return Refusal("nodes", reason) if reason else None


def _is_free_form_of(state: State, key: str, own: str) -> bool:
    """Any other name may be that of a node that has not been heard of yet."""
    is_known = any(key in known for known in (state.nodes, state.inventory, state.pods, state.scheduler))
    is_form = key.startswith(own + ".") or own.startswith(key + ".")
    return is_form and not is_known and key not in state.node_aliases
