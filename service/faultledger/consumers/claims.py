"""Claims repairs, so that only one executor carries each out."""

from collections.abc import Callable, Sequence

from faultledger.client import Client
from faultledger.model.entries import Claim
from faultledger.model.view_types import RepairView

_FOLD_SECONDS = 5
_BATCH = 1_000


def claim(
    client: Client, repairs: Sequence[RepairView], by: str, listing: Callable[[], list[RepairView]] | None = None
) -> list[RepairView]:
    """Those that are still in `listing`, as they are then. Act only on one whose `claimed_by` is `by`."""
    entries = [
        Claim(id=f"{by}-claim-{each.decision}", node=each.node, decision=each.decision, by=by)
        for each in repairs
        if each.claimed_by is None
    ]
    for start in range(0, len(entries), _BATCH):
        client.append(entries[start : start + _BATCH], wait=_FOLD_SECONDS)
    wanted = {repair.decision for repair in repairs}
    return [repair for repair in (listing or client.repairs)() if repair.decision in wanted] if repairs else []
