"""A cluster leaves shadow mode only for a policy that says so. One that merely lacks the key would go live unasked."""

from collections.abc import Mapping
from typing import Any

import msgspec

from faultledger.api.batch import Batch, Rejected
from faultledger.model.values import boolean
from faultledger.store.database import Pool, borrow
from faultledger.store.policies import last_policy_async

FIELD = "policy.shadow"
REASON = (
    "the cluster is in shadow mode, and this policy does not say whether it stays so: "
    "add `shadow: true` to stay, or `shadow: false` to make its decisions live"
)


def leaves_unasked(earlier: Mapping[str, Any], policy: Mapping[str, Any]) -> bool:
    return "shadow" not in policy and boolean(earlier.get("shadow", False))


async def reject_unasked_leaving(pool: Pool, cluster: str, batch: Batch) -> None:
    """Each policy of the batch is judged by the one before it, there or in the log."""
    if not batch.others or not any(entry.type == "policy" for entry in batch.entries):
        return
    async with borrow(pool) as connection:
        earlier = (await last_policy_async(connection, cluster)).user
    kept = []
    for index, entry in zip(batch.indexes(), batch.entries, strict=True):
        if entry.type == "policy":
            policy = msgspec.json.decode(entry.text)["policy"]
            if leaves_unasked(earlier, policy):
                batch.rejected.append(Rejected(index, FIELD, REASON))
                continue
            earlier = policy
        kept.append(entry)
    batch.entries = kept
    batch.rejected.sort(key=lambda rejection: rejection.index)
