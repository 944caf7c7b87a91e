"""From a request's body to its commit, within what the process can bear."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import structlog
from litestar.types import Receive
from msgspec import UNSET, Struct, UnsetType

from faultledger.api.auth import scope
from faultledger.api.contract.limits import MAX_BODY, SMALL_BODY, LogThrottle, RateLimiter
from faultledger.api.contract.problems import Problem
from faultledger.api.counters import entry_counters
from faultledger.api.ingest.append import Appender, QueueFull
from faultledger.api.ingest.batch import Batch
from faultledger.api.ingest.body import read_body, split_entries, unpack
from faultledger.api.ingest.pacing import Pacer
from faultledger.api.ingest.shadow_mode import PolicyGate, has_policy
from faultledger.api.ingest.uploads import Upload, no_room
from faultledger.api.reads.state_cache import StateCache
from faultledger.formats.budget import one_request
from faultledger.formats.sources.text import GZIP_MAGIC
from faultledger.model.answers import Rejected, Token
from faultledger.store.connection.database import Pool
from faultledger.store.ledger.log import ACCEPTED, CONFLICT, DUPLICATE

SMALL_BATCH = 250  # as `SMALL_BODY`
PARSER_THREADS = 4

T = TypeVar("T")

log = structlog.get_logger(__name__)


class Receipt(Struct, gc=False):
    """What became of the entries. `folded` and `decisions` come only with `?wait=`."""

    accepted: int
    duplicates: int
    rejected: list[Rejected]
    position: int
    folded: bool | UnsetType = UNSET
    decisions: list[dict[str, Any]] | UnsetType = UNSET


def _overloaded(cluster: str) -> Problem:
    return Problem(429, f"Too much is waiting to be appended to {cluster!r}. Nothing was stored; try again shortly.")


class Intake:
    def __init__(self, appender: Appender, rates: RateLimiter, states: StateCache, reads: Pool) -> None:
        self._policies = PolicyGate(reads)
        self._states = states
        self._appender = appender
        self._rates = rates
        self._pacer = Pacer(states, appender)
        self._senders_turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._rejection_lines = LogThrottle()
        self._threads = ThreadPoolExecutor(PARSER_THREADS, "parser")

    async def take_json(
        self, cluster: str, token: Token, receive: Receive, headers: dict[bytes, bytes], reports_only: bool
    ) -> Receipt:
        batch = Batch(cluster, token, reports_only)

        def fill(body: bytes) -> None:
            batch.add_json(split_entries(unpack(body)))

        if int(headers.get(b"content-length", MAX_BODY)) > SMALL_BODY:
            await self.read_aside(cluster, receive, headers, fill)
        else:
            with Upload(headers, cluster) as upload:
                body = await read_body(receive, headers, upload)
                if not body.startswith(GZIP_MAGIC) and len(pieces := split_entries(body)) <= SMALL_BATCH:
                    with one_request():
                        batch.add_json(pieces)
                else:
                    await self._in_turn(cluster, upload, fill, body)
        if not batch.entries and not batch.rejected:
            raise Problem(422, "The batch has no entries.", accepted=0, duplicates=0, rejected=[])
        return await self.commit(cluster, token, batch)

    async def read_aside(
        self, cluster: str, receive: Receive, headers: dict[bytes, bytes], parse: Callable[[bytes], T]
    ) -> T:
        """Reads a body that may be large, and parses it off the event loop."""
        with Upload(headers, cluster) as upload:
            return await self._in_turn(cluster, upload, parse, await read_body(receive, headers, upload))

    async def _in_turn(self, cluster: str, upload: Upload, parse: Callable[[bytes], T], body: bytes) -> T:
        """A cluster gets one thread at a time, and its senders take turns at that."""

        def within_budget() -> T:
            with one_request():
                return parse(body)

        if not upload.grow_to(len(body)):
            raise no_room()
        own_turn = self._senders_turns.setdefault((cluster, upload.sender), asyncio.Lock())
        async with own_turn, self._turns[cluster]:
            if self._appender.is_full(cluster):
                raise _overloaded(cluster)
            return await asyncio.get_running_loop().run_in_executor(self._threads, within_budget)

    async def commit(self, cluster: str, token: Token, batch: Batch) -> Receipt:
        self._rates.charge(token.name, len(batch))
        if batch.unsettled:
            newly_held = await self._states.newly_held(cluster)  # first, so that a fold in between hides no hold
            has_job_ended = await scope.has_its_job_ended(self._states, token, cluster)
            batch.settle((await self._states.get(cluster)).state, newly_held, has_job_ended)
        if batch.others and batch.entries:
            await self._pacer.admit(cluster, token, batch)
        if has_policy(batch):
            async with self._policies.judged(cluster, batch):
                return await self._append(cluster, token, batch)
        return await self._append(cluster, token, batch)

    async def _append(self, cluster: str, token: Token, batch: Batch) -> Receipt:
        rejected = batch.rejected
        self._note(cluster, token, rejected)
        if rejected and not batch.entries:
            raise _nothing_valid(batch, rejected)
        try:
            position, outcomes = await self._appender.append(cluster, batch.entries)
        except QueueFull:
            raise _overloaded(cluster) from None
        if CONFLICT in outcomes:
            reason = "conflict: this source has already sent this id, with other content"
            judged = zip(batch.indexes(), outcomes, strict=True)
            conflicts = [Rejected(index, "id", reason) for index, outcome in judged if outcome == CONFLICT]
            self._note(cluster, token, conflicts)
            rejected = sorted(rejected + conflicts, key=lambda rejection: rejection.index)
            if len(conflicts) == len(outcomes):
                raise _nothing_valid(batch, rejected)
        receipt = Receipt(outcomes.count(ACCEPTED), outcomes.count(DUPLICATE), rejected, position)
        counters = entry_counters(cluster)
        counters.appended.inc(receipt.accepted)
        if receipt.duplicates:
            counters.duplicates.inc(receipt.duplicates)
        return receipt

    def _note(self, cluster: str, token: Token, rejected: list[Rejected]) -> None:
        """An agent may never look at its answers, so the operator has to see rejections in the log."""
        if not rejected:
            return
        entry_counters(cluster).rejected.inc(len(rejected))
        if self._rejection_lines.allows(token.name):
            cause = str(rejected[0])
            log.warning("entries rejected", cluster=cluster, sender=token.name, count=len(rejected), first=cause)


def _nothing_valid(batch: Batch, rejected: list[Rejected]) -> Problem:
    lead = "The entry was rejected" if len(rejected) == 1 else f"All {len(rejected)} entries were rejected; the first"
    status = 403 if batch.forbidden else 422
    return Problem(status, f"{lead}: {rejected[0]}", accepted=0, duplicates=0, rejected=rejected)
