"""Hides the faults that open while an operator's silence is on, until it ends."""

from collections.abc import Iterable

from faultledger.core.fold import Fold
from faultledger.core.policy import CodeRules
from faultledger.core.rows import Episode, Fault, SilenceRow
from faultledger.core.state import State
from faultledger.model.names import device_key, matches, name_key
from faultledger.model.times import iso

NAME = "silence"


def _any_matches(pattern: str | None, names: Iterable[str]) -> bool:
    return pattern is None or any(matches(name_key(pattern), name_key(name)) for name in names)


def covers(state: State, silence: SilenceRow, fault: Fault) -> bool:
    listed = state.inventory.get(fault.node)
    device = listed.devices.get(fault.device) if listed else None
    spellings = (fault.device, *(device.aliases if device else ()))
    return (
        _any_matches(silence.code, [fault.code])
        and _any_matches(silence.node, (fault.node, *(listed.aliases if listed else ())))
        and _any_matches(silence.rack, [listed.rack] if listed and listed.rack else [])
        and _any_matches(silence.device and device_key(silence.device), (*spellings, *map(device_key, spellings)))
    )


def catch(fold: Fold, fault: Fault, episode: Episode) -> None:
    """Finds the silences that a fault opens under."""
    state = fold.state
    episode.silences = sorted(
        key for key, silence in state.silences.items() if silence.start <= fold.now and covers(state, silence, fault)
    )


def hides(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> str | None:
    if not episode.silences:
        return None
    silence = fold.state.silences[episode.silences[0]]
    return f"it opened during the silence '{silence.name}', which lasts until {iso(silence.end)}"
