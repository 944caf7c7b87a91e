"""A cluster leaves shadow mode only for a policy that says so. One that merely lacks the key would go live unasked."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import msgspec

from faultledger.api.ingest.batch import Batch
from faultledger.model.answers import Rejected
from faultledger.model.values import boolean
from faultledger.store.connection.database import Pool, borrow
from faultledger.store.ledger.log import is_key_taken
from faultledger.store.ledger.policies import last_policy_async, policy_lock

FIELD = "policy.shadow"
REASON = (
    "the cluster is in shadow mode, and this policy does not say whether it stays so: "
    "add `shadow: true` to stay, or `shadow: false` to make its decisions live"
)


def leaves_unasked(earlier: Mapping[str, Any], policy: Mapping[str, Any]) -> bool:
    return "shadow" not in policy and boolean(earlier.get("shadow", False))


def has_policy(batch: Batch) -> bool:
    return bool(batch.others) and any(entry.type == "policy" for entry in batch.entries)


class PolicyGate:
    """Lets a cluster's policies into the log one request at a time, across all API processes."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # so that waiters hold no connection

    @asynccontextmanager
    async def judged(self, cluster: str, batch: Batch) -> AsyncIterator[None]:
        """Rejects the policies that would leave shadow mode unasked. Append the rest inside the block."""
        async with self._turns[cluster], borrow(self._pool) as connection, policy_lock(connection, cluster):
            earlier = (await last_policy_async(connection, cluster)).user
            keys = {entry.key for entry in batch.entries if entry.type == "policy" and entry.key}
            _reject_unasked_leaving(batch, earlier, {key for key in keys if await is_key_taken(connection, key)})
            yield


def _reject_unasked_leaving(batch: Batch, earlier: Mapping[str, Any], taken: set[bytes]) -> None:
    """Each policy is judged by the one that will come before it in the log, which one with a `taken` id never joins."""
    kept = []
    for index, entry in zip(batch.indexes(), batch.entries, strict=True):
        if entry.type == "policy" and entry.key not in taken:
            policy = msgspec.json.decode(entry.text)["policy"]
            if leaves_unasked(earlier, policy):
                batch.rejected.append(Rejected(index, FIELD, REASON))
                continue
            earlier = policy
            taken |= {entry.key} if entry.key else set()
        kept.append(entry)
    batch.entries = kept
    batch.rejected.sort(key=lambda rejection: rejection.index)
