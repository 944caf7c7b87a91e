"""Lets all the runners of a job wait for its next change, at the cost of one."""

import asyncio
from hashlib import blake2b

import msgspec

from faultledger.api.reads.fold_watch import FoldWatch
from faultledger.api.reads.single_flight import SingleFlight
from faultledger.api.reads.state_cache import StateCache
from faultledger.core.jobs.runner_view import placement_view
from faultledger.model.names import name_key

_WAIT_SECONDS = 2  # how long the waiters of a job share one wait
_SHORTEST_PAUSE = 0.02  # between two reads, in a cluster that folds without end


class PlacementWatch:
    def __init__(self, states: StateCache, folds: FoldWatch) -> None:
        self._states = states
        self._folds = folds
        self._waits = SingleFlight()

    async def current(self, cluster: str, job: str, unless: str | None) -> tuple[str, bytes]:
        """The view's version and its JSON. While the version is `unless`, this waits for up to two seconds."""
        return await self._waits.run((cluster, name_key(job), unless), lambda: self._wait(cluster, job, unless))

    async def _wait(self, cluster: str, job: str, unless: str | None) -> tuple[str, bytes]:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _WAIT_SECONDS
        while True:
            changed = self._folds.subscribe(cluster)
            view = placement_view((await self._states.get(cluster)).state, job)
            view.version = blake2b(msgspec.json.encode(view), digest_size=12).hexdigest()
            if view.version != unless or loop.time() >= deadline:
                return view.version, msgspec.json.encode(view)
            await asyncio.sleep(_SHORTEST_PAUSE)
            await self._folds.wait(changed, deadline - loop.time())
