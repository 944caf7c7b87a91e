"""Fans and power supplies, as the node's BMC shows them to `ipmitool`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from faultledger.model.levels import PRE_SEPARATE, SUB_HEALTH
from faultledger.node.checks.check import Code, Finding, HealthCheck, Scan, Unsure

FAN = Code("fan-failed", PRE_SEPARATE, scans=2)
FAN_REDUNDANCY = Code("fan-redundancy-lost", SUB_HEALTH, scans=2)
# The node runs on its other supplies, and one dead feed shows on a whole row of racks at once.
POWER = Code("power-supply-failed", SUB_HEALTH, scans=2)
POWER_REDUNDANCY = Code("power-redundancy-lost", SUB_HEALTH, scans=2)

_TIMEOUT = 60
_FAN_TYPES, _POWER_TYPES = ("Fan",), ("Power Supply", "Power Unit")
_CRITICAL = ("cr", "nr", "lcr", "lnr", "ucr", "unr")
_NO_READING = "ns"
# A discrete sensor's status is `ok` whenever it can be read. Its state is in these words.
_FAILED = re.compile(
    r"failure detected|predictive failure(?! deasserted)|AC lost|out-of-range|config error"
    r"|transition to (critical|non-recoverable|off line|degraded)",
    re.IGNORECASE,
)
_NOT_REDUNDANT = re.compile(r"redundancy (lost|degraded)|non-redundant", re.IGNORECASE)
_PRESENT = re.compile(r"presence detected|device present|[1-9][0-9.]* (RPM|percent)", re.IGNORECASE)
# "State Asserted" is bad news only from a sensor that is named for a fault.
_FAULT_NAME = re.compile(r"fault|fail|error|alert", re.IGNORECASE)
_SUPPLY_NAME = re.compile(r"(?<![a-z])(fan)?(p/?s|psu|pws|pwr|power|supply)(fan)?(?![a-z])", re.IGNORECASE)
_SUPPLY_ENTITY = "10."


class Sensor(NamedTuple):
    name: str
    number: str  # names repeat: every supply of some vendors is "Status"
    status: str
    entity: str
    reading: str

    @property
    def is_of_a_supply(self) -> bool:
        return self.entity.startswith(_SUPPLY_ENTITY) or _SUPPLY_NAME.search(self.name) is not None

    def __str__(self) -> str:
        return f"{self.name} ({self.entity}): {self.reading or 'absent'}"


class _SilentBmc(Exception):
    pass


def inspect(scan: Scan) -> Iterator[Finding]:
    if not scan.host.names_in(scan.host.sys / "class/ipmi"):
        return
    try:
        fans, power = (
            [each for kind in kinds for each in _sensors(scan, kind)] for kinds in (_FAN_TYPES, _POWER_TYPES)
        )
    except _SilentBmc as error:
        yield Unsure(str(error))
        return
    # A supply's own fan stops with its feed.
    power += [fan for fan in fans if fan.is_of_a_supply] if _have_readings(fans) else []
    fans = [fan for fan in fans if not fan.is_of_a_supply]
    for name, sensors, failed, not_redundant in (
        ("fan", fans, FAN, FAN_REDUNDANCY),
        ("power supply", power, POWER, POWER_REDUNDANCY),
    ):
        if not _have_readings(sensors):
            if sensors:  # as while the BMC restarts
                yield Unsure(f"the BMC has no reading from any {name} sensor")
            continue
        sensors = [sensor for sensor in sensors if not scan.settings.ignores(sensor.name)]
        yield failed.judge([str(sensor) for sensor in sensors if _has_failed(scan, sensor)])
        yield not_redundant.judge([str(sensor) for sensor in sensors if _NOT_REDUNDANT.search(sensor.reading)])


def _have_readings(sensors: list[Sensor]) -> bool:
    return any(sensor.status != _NO_READING for sensor in sensors)


def _has_failed(scan: Scan, sensor: Sensor) -> bool:
    """An empty bay is no fault, unless it was once filled."""
    present = _PRESENT.search(sensor.reading) is not None
    gone = present < scan.best(f"{sensor.name} {sensor.number}", present)
    # A fan may be stopped on purpose, and then its sensor still says `ok`.
    gone = gone and not (sensor.status == "ok" and sensor.reading.endswith(("RPM", "percent")))
    asserted = "State Asserted" in sensor.reading and _FAULT_NAME.search(sensor.name) is not None
    return gone or asserted or sensor.status in _CRITICAL or _FAILED.search(sensor.reading) is not None


def _sensors(scan: Scan, kind: str) -> list[Sensor]:
    try:
        done = scan.host.ask("ipmi", ["ipmitool", "sdr", "type", kind], _TIMEOUT)
    except OSError as error:
        raise _SilentBmc(f"ipmitool cannot be run: {error.strerror}") from None
    if done is None:
        raise _SilentBmc("the BMC is not asked under --root")
    if done.status is None:
        raise _SilentBmc(f"ipmitool gave no answer in {_TIMEOUT} s")
    if done.status:
        raise _SilentBmc(f"ipmitool failed: {done.errors.strip()[:200]}")
    rows = ([cell.strip() for cell in line.split("|")] for line in done.output.splitlines())
    return [Sensor(*row) for row in rows if len(row) == len(Sensor._fields)]


CHECK = HealthCheck(
    "ipmi", inspect, (FAN, FAN_REDUNDANCY, POWER, POWER_REDUNDANCY), every=180, limit=3 * _TIMEOUT + 10, needed=False
)
