"""Keeps log time from leaping when the database's clock does.

Log time is the database's clock plus a stored skew. Each process remembers its last reading, and knows from its own
monotonic clock what the next should be. A reading outside those bounds is a jump, and the skew is set to cancel it.
A process that has just started has no reading, so a long downtime is not taken for a jump.
"""

import time
from typing import NamedTuple

from sqlalchemy import bindparam, case, func, select, update

from faultledger.model.times import SECOND
from faultledger.store.connection.database import AsyncConnection, Connection, session_of
from faultledger.store.connection.servers import Servers
from faultledger.store.connection.sql import Query, interval, micros, seconds
from faultledger_migrations.current.tables import clock, clusters

TOLERANCE = 5 * SECOND
_DRIFT = 1000  # two healthy clocks differ by less than one part in this many
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # the first also counts a suspend

# A clock that is set right again leaves a remainder, which is dropped. The epoch makes each jump count once.
CORRECT = Query(
    update(clock)
    .where(clock.c.epoch == bindparam("known_epoch"))
    .values(
        epoch=clock.c.epoch + 1,
        skew=case(
            (func.abs(seconds(clock.c.skew) - bindparam("seconds")) < 2, interval("0")),
            else_=clock.c.skew - func.make_interval(0, 0, 0, 0, 0, 0, bindparam("seconds")),
        ),
    )
    .returning(clock.c.epoch)
)
_newest_entry = select(micros(func.max(clusters.c.at))).where(~clusters.c.imported).scalar_subquery()
_READ = Query(select(clock.c.epoch, micros(func.clock_timestamp() + clock.c.skew), _newest_entry))
_before = clock.alias("before")
_ACCEPT = Query(
    update(clock)
    .where(clock.c.epoch == _before.c.epoch, clock.c.skew < interval("0"))
    .values(epoch=clock.c.epoch + 1, skew=interval("0"))
    .returning(-seconds(_before.c.skew))
)


def steady() -> int:
    return time.clock_gettime_ns(_STEADY) // 1000


class Reading(NamedTuple):
    epoch: int
    now: int
    asked: int  # the database read its clock between these two moments of ours
    answered: int


class ClockWatch:
    def __init__(self) -> None:
        self.last: Reading | None = None

    def expectation(self, start: int, end: int) -> tuple[int, int, int] | tuple[None, None, None]:
        """The epoch, and the bounds of a reading taken between two of our moments."""
        last = self.last
        if last is None:
            return None, None, None
        slack = TOLERANCE + abs(end - last.asked) // _DRIFT
        return last.epoch, last.now + start - last.answered - slack, last.now + end - last.asked + slack

    def observe(self, reading: Reading) -> dict[str, float] | None:
        """The parameters of `CORRECT`, if the clock has jumped."""
        last = self.last
        epoch, earliest, latest = self.expectation(reading.asked, reading.answered)
        if last is None or earliest is None or latest is None or epoch != reading.epoch:
            self.last = reading
        elif not earliest <= reading.now <= latest:
            return {"known_epoch": reading.epoch, "seconds": (reading.now - (earliest + latest) // 2) / SECOND}
        elif reading.answered - reading.asked <= max(SECOND, last.answered - last.asked):
            self.last = reading  # a slow answer says little, and does not replace a quick one
        return None


_watches: dict[Servers, ClockWatch] = {}


def watch_of(connection: Connection | AsyncConnection) -> ClockWatch:
    """This process's one watch on that database. It sees a jump across a restart, and across a failover."""
    servers = session_of(connection).servers
    return _watches.get(servers) or _watches.setdefault(servers, ClockWatch())


def check_clock(connection: Connection) -> float | None:
    """Cancels a jump, if there was one, and gives its size in seconds."""
    watch = watch_of(connection)
    asked = steady()
    [(epoch, now, newest)] = _READ.run(connection).fetchall()
    jump = watch.observe(Reading(epoch, now, asked, steady()))
    if jump is None and newest is not None and newest - now > TOLERANCE:
        jump = {"known_epoch": epoch, "seconds": (now - newest) / SECOND}  # set back while nobody watched
    if jump is not None and CORRECT.run(connection, **jump).rowcount:
        return jump["seconds"]
    return None


async def read_clock(connection: AsyncConnection) -> Reading:
    """Log time. After a jump that is not cancelled yet, it is the last reading from before the jump."""
    watch = watch_of(connection)
    asked = steady()
    [(epoch, now, _)] = await _READ.rows_async(connection)
    reading = Reading(epoch, now, asked, steady())
    return watch.last if watch.observe(reading) and watch.last else reading


def accept_clock(connection: Connection) -> float:
    """Lets log time leap forward to the database's clock, and gives the leap in seconds. It never goes back."""
    return float(_ACCEPT.value(connection) or 0)
