"""Fault levels, and what each calls for."""

from typing import Final, Literal, get_args

from msgspec import Struct

from faultledger.model.decisions import Standing
from faultledger.model.names import nearest
from faultledger.model.times import quoted

STANDINGS: Final[tuple[Standing, ...]] = get_args(Standing)
RELEASE, DEGRADE, CORDON, ISOLATE = range(4)


class Level(Struct, frozen=True):
    name: str
    severity: int
    standing: int
    consequence: str  # in a reason, after what happened; `{repair}` is reset or reboot
    interrupts: bool = False
    repair: Literal["now", "when_idle"] | None = None


NOT_HANDLED = Level("NotHandleFault", 0, RELEASE, "needs no action")
SUB_HEALTH = Level("SubHealthFault", 1, DEGRADE, "degraded, but usable")
RESTART_REQUEST = Level("RestartRequest", 2, DEGRADE, "work on it must be retried", interrupts=True)
RESTART_BUSINESS = Level("RestartBusiness", 3, DEGRADE, "work on it must restart", interrupts=True)
FREE_RESTART = Level("FreeRestartNPU", 4, CORDON, "needs a {repair} once it is idle", repair="when_idle")
RESTART = Level("RestartNPU", 5, ISOLATE, "needs a {repair}", interrupts=True, repair="now")
PRE_SEPARATE = Level("PreSeparateNPU", 6, CORDON, "must take no new jobs until it is fixed")
SEPARATE = Level("SeparateNPU", 7, ISOLATE, "must be out of service until it is fixed", interrupts=True)
MANUALLY_SEPARATE = Level(
    "ManuallySeparateNPU", 8, ISOLATE, "must be out of service until an operator releases it", interrupts=True
)

_OTHER_NAMES = {
    NOT_HANDLED: ("NotHandle",),
    SUB_HEALTH: ("SubHealth",),
    RESTART_REQUEST: ("RestartRequestFault",),
    RESTART_BUSINESS: (),
    FREE_RESTART: (),
    RESTART: (),
    PRE_SEPARATE: ("PreSeparate", "PreSeparateFault"),
    SEPARATE: ("Separate", "SeparateFault", "ResetFault"),
    MANUALLY_SEPARATE: (),
}
LEVEL: Final = {level.name: level for level in _OTHER_NAMES}
LEVELS: Final = tuple(LEVEL)
SPELLINGS: Final = {name: level.name for level, others in _OTHER_NAMES.items() for name in (level.name, *others)}
_BY_KEY = {spelling.lower(): name for spelling, name in SPELLINGS.items()}


def is_out(standing: str | None) -> bool:
    return standing in STANDINGS[CORDON:]


def parse_level(value: object) -> str:
    text = value.strip() if isinstance(value, str) else ""
    if name := _BY_KEY.get(text.lower()):
        return name
    hint = nearest(text, SPELLINGS) or f": use one of {', '.join(LEVELS)}"
    raise ValueError(f"{quoted(value)} is not a level{hint}")
