"""The log's time, for answers that must cost no query each."""

from datetime import datetime

from faultledger.api.reads.single_flight import SingleFlight
from faultledger.model.times import SECOND, to_datetime
from faultledger.store.connection.database import Pool, borrow
from faultledger.store.ledger.clock import Reading, read_clock, steady


class LogClock:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._reading: Reading | None = None
        self._stale_at = 0
        self._reads = SingleFlight()

    async def now(self) -> datetime:
        """From a reading that is up to a second old. It errs on the early side, by the time that the reading took."""
        if self._reading is None or steady() >= self._stale_at:
            await self._reads.run(None, self._read)
        assert self._reading
        return to_datetime(self._reading.now + steady() - self._reading.answered)

    async def _read(self) -> None:
        async with borrow(self._pool) as connection:
            self._reading = await read_clock(connection)
        self._stale_at = steady() + SECOND
