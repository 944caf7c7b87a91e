"""`?wait=` on an append."""

from typing import Any

import msgspec

from faultledger.api.intake import Receipt
from faultledger.api.problems import DATABASE_AWAY
from faultledger.api.service import Service
from faultledger.store.decisions import decisions_caused
from faultledger.store.folds import folded_position


def as_stored(texts: list[bytes]) -> list[Any]:
    """JSON objects that go into an answer byte for byte."""
    return list(map(msgspec.Raw, texts))


async def with_decisions(service: Service, cluster: str, receipt: Receipt, seconds: float | None) -> Receipt:
    if seconds is None:
        return receipt
    first, last = receipt.position - receipt.accepted + 1, receipt.position
    try:
        folded = await service.poll(cluster, seconds, lambda position: position >= last, folded_position)
        caused = await service.read(decisions_caused, cluster, first, last) if first <= min(last, folded) else []
    except DATABASE_AWAY:
        folded, caused = 0, []  # The entries are committed. An error would have the client send them again.
    receipt.folded = folded >= last
    receipt.decisions = as_stored(caused)
    return receipt
