"""Keeps one request, and one token, from giving the fold more work than it can do at once."""

import asyncio
import math
import time
from collections import defaultdict
from contextlib import suppress

from faultledger.api.contract.limits import (
    JOB_TOKEN_WEIGHT,
    JOB_TOKEN_WEIGHT_RATE,
    LONGEST_DELAY,
    MAX_WEIGHT,
    WEIGHT_RATE,
)
from faultledger.api.contract.problems import Problem
from faultledger.api.ingest.append import Appender
from faultledger.api.ingest.batch import Batch
from faultledger.api.ingest.weights import Scales, Sizes, TooWide, needs_state
from faultledger.api.reads.state_cache import StateCache
from faultledger.core.engine import Engine
from faultledger.model.answers import Rejected, Token

_STATE_SECONDS = 1
_SIZES_KEPT = 1000  # for each cluster
_SIZE_WORTH_KEEPING = 20


class Pacer:
    def __init__(self, states: StateCache, appender: Appender) -> None:
        self._states = states
        self._appender = appender
        self._no_state = Engine()
        self._sizes: defaultdict[str, Sizes] = defaultdict(dict)  # the state may not have these yet
        self._paid_until: dict[tuple[str, str], float] = {}

    async def admit(self, cluster: str, token: Token, batch: Batch) -> None:
        """Returns when it is the request's turn, or refuses it. One with no weight never waits."""
        engine = await self._recent(cluster) if needs_state(batch.others) else self._no_state
        try:
            weight, sizes = self._weigh(cluster, engine, token, batch)
        except TooWide:
            engine = await self._states.get(cluster)  # a refusal must not rest on an old state
            try:
                weight, sizes = self._weigh(cluster, engine, token, batch)
            except TooWide as error:
                raise await self._refusal(cluster, engine.position, batch, error) from None
        if token.job:
            weight += len(batch.others)  # a job's owner is no operator, and has no use for a flood of small entries
        most, _ = _allowance(token)
        if weight > most and len(batch) > 1:
            raise _in_parts(f"The batch weighs {weight:,}, by the nodes that it reaches; the limit is {most:,}.")
        delay = self._charge(cluster, token, weight) if weight else 0
        self._remember(cluster, sizes)
        if delay > 0:
            await asyncio.sleep(delay)

    async def _recent(self, cluster: str) -> Engine:
        """An append does not depend on reads: without the state, entries weigh what they themselves name."""
        with suppress(Exception):  # It may be slow to load, damaged, or a newer version's.
            async with asyncio.timeout(_STATE_SECONDS):
                return await self._states.recent(cluster)
        return self._states.last_loaded(cluster) or self._no_state

    def _weigh(self, cluster: str, engine: Engine, token: Token, batch: Batch) -> tuple[int, Sizes]:
        scales = Scales(engine.state, self._sizes[cluster], by_owner=token.job is not None)
        return sum(map(scales.weigh, batch.others)), scales.sizes

    async def _refusal(self, cluster: str, folded: int, batch: Batch, error: TooWide) -> Problem:
        cause = f"{error.field}: {error.reason}."
        if len(batch) > 1:
            return _in_parts(f"An entry of the batch is past a limit: {cause}")
        if error.excess and await self._appender.position(cluster) - folded >= error.excess:
            return Problem(429, "The entry names nodes that may be in the log, and not yet folded. Try again shortly.")
        rejected = [Rejected(0, error.field, error.reason)]
        return Problem(422, f"The entry was rejected: {cause}", accepted=0, duplicates=0, rejected=rejected)

    def _charge(self, cluster: str, token: Token, weight: int) -> float:
        """Returns the seconds to wait. A token may run one full request ahead of its rate."""
        now, (most, rate) = time.monotonic(), _allowance(token)
        paid_until = max(self._paid_until.get((cluster, token.name), now), now)
        delay = paid_until - now - most / rate
        if delay > LONGEST_DELAY:
            detail = f"The token {token.name!r} is over its limit: entries that weigh {rate:,} a second."
            raise Problem(429, f"{detail} Nothing was stored.", retry_after=math.ceil(delay - LONGEST_DELAY))
        self._paid_until[cluster, token.name] = paid_until + weight / rate
        return delay

    def _remember(self, cluster: str, sizes: Sizes) -> None:
        kept = self._sizes[cluster]
        for key, size in sizes.items():
            kept.pop(key, None)
            if size >= _SIZE_WORTH_KEEPING:
                kept[key] = size
        for key in list(kept)[:-_SIZES_KEPT] if len(kept) > _SIZES_KEPT else ():
            del kept[key]


def _allowance(token: Token) -> tuple[int, int]:
    """The weight of a batch, and of a second."""
    return (JOB_TOKEN_WEIGHT, JOB_TOKEN_WEIGHT_RATE) if token.job else (MAX_WEIGHT, WEIGHT_RATE)


def _in_parts(cause: str) -> Problem:
    return Problem(413, f"{cause} Nothing was stored; send it in smaller parts.", split=True)
