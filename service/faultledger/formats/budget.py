"""Bounds the work that a few bytes of one request can ask for, such as `n[0-99999]` in every row of a table.

The code that does such work spends before it starts. Outside `one_request`, as for a file, nothing is counted.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Budget(NamedTuple):
    limit: int
    what: str


NAMES = Budget(200_000, "names in its host lists")
NODES = Budget(400_000, "nodes in its entries' lists")
POLICIES = Budget(10, "policies")
COMPARISONS = Budget(1_000_000, "comparisons of a pattern with a name")

_spent: ContextVar[Counter[Budget] | None] = ContextVar("spent", default=None)


class OverBudget(Exception):
    """Not a `UserError`, which a reader would take for one bad row, and read on."""

    def __init__(self, budget: Budget) -> None:
        super().__init__(f"The request needs over {budget.limit:,} {budget.what}, which is the limit.")
        self.limit = budget.limit


@contextmanager
def one_request() -> Iterator[None]:
    outer = _spent.set(Counter())
    try:
        yield
    finally:
        _spent.reset(outer)


def spend(budget: Budget, amount: int) -> None:
    if (spent := _spent.get()) is not None:
        spent[budget] += amount
        if spent[budget] > budget.limit:
            raise OverBudget(budget)
