import itertools

import pytest

from tests.support import Stack
from tests.workers.ledger import Ledger

_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def workers_only(tmp_path_factory):
    """Servers and one worker, for tests that leave them running."""
    with Stack(tmp_path_factory.mktemp("workers"), apis=0) as running:
        yield running


@pytest.fixture
def ledger(workers_only):
    return Ledger(workers_only, f"site-{next(_numbers)}")


@pytest.fixture
def stack(make_stack):
    return make_stack(apis=0)
