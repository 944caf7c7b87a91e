"""Keeps log time from leaping when the database's clock does.

Log time is the database's clock plus a stored skew. Each process remembers its last reading, and knows from its own
monotonic clock what the next should be. A reading outside those bounds is a jump, and the skew is set to cancel it.
A process that has just started has no reading, so a long downtime is not taken for a jump.
"""

import time
from typing import NamedTuple

from faultledger.model.times import SECOND
from faultledger.store.database import AsyncConnection, Connection

TOLERANCE = 5 * SECOND
_DRIFT = 1000  # two healthy clocks differ by less than one part in this many
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # the first also counts a suspend

# A clock that is set right again leaves a remainder, which is dropped. The epoch makes each jump count once.
CORRECT = """
    UPDATE ledger.clock SET epoch = epoch + 1,
        skew = CASE WHEN abs(extract(epoch FROM skew) - %(seconds)s) < 2 THEN '0'
                    ELSE skew - make_interval(secs => %(seconds)s) END
    WHERE epoch = %(epoch)s
"""
_READ = """
    SELECT epoch, ledger.to_micros(clock_timestamp() + skew),
           (SELECT ledger.to_micros(max(at)) FROM ledger.clusters WHERE NOT imported)
    FROM ledger.clock
"""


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
            return {"epoch": reading.epoch, "seconds": (reading.now - (earliest + latest) // 2) / SECOND}
        elif reading.answered - reading.asked <= max(SECOND, last.answered - last.asked):
            self.last = reading  # a slow answer says little, and does not replace a quick one
        return None


_watches: dict[tuple[bytes, bytes, bytes], ClockWatch] = {}


def watch_of(connection: Connection | AsyncConnection) -> ClockWatch:
    """This process's one watch on that database. It outlives connections, and so sees a jump across a restart."""
    server = connection.pgconn.host, connection.pgconn.port, connection.pgconn.db
    return _watches.get(server) or _watches.setdefault(server, ClockWatch())


def check_clock(connection: Connection) -> float | None:
    """Cancels a jump, if there was one, and gives its size in seconds."""
    watch = watch_of(connection)
    asked = steady()
    [(epoch, now, newest)] = connection.execute(_READ).fetchall()
    jump = watch.observe(Reading(epoch, now, asked, steady()))
    if jump is None and newest is not None and newest - now > TOLERANCE:
        jump = {"epoch": epoch, "seconds": (now - newest) / SECOND}  # set back while nobody watched
    if jump is not None and connection.execute(CORRECT, jump).rowcount:
        return jump["seconds"]
    return None


def accept_clock(connection: Connection) -> float:
    """Lets log time leap forward to the database's clock, and gives the leap in seconds. It never goes back."""
    row = connection.execute("""
        UPDATE ledger.clock k SET epoch = k.epoch + 1, skew = '0'
        FROM ledger.clock old WHERE k.epoch = old.epoch AND k.skew < '0' RETURNING -extract(epoch FROM old.skew)::float
    """).fetchone()
    return float(row[0]) if row else 0.0
