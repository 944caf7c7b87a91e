"""The driver's own fault codes, under the names that MindCluster gives them, and its counts of memory errors."""

from collections.abc import Iterator
from functools import cache

from faultledger.model.catalogue import builtin_codes
from faultledger.model.levels import FREE_RESTART, LEVEL, NOT_HANDLED, PRE_SEPARATE, RESTART, SEPARATE, SUB_HEALTH
from faultledger.node.checks.ascend.driver import Chip, DcmiError, error_name
from faultledger.node.checks.check import DAY_SECONDS, Code, Finding, Scan, Unsure

DROPPED = Code("40F84E00", RESTART, scans=2)
# The catalogue ignores it until it has lasted, and then cordons. At one scan it may be a moment's flap.
LINK_DOWN = Code("81078603", PRE_SEPARATE, scans=2, reported_as=NOT_HANDLED)
UNHEALTHY = Code("npu-unhealthy", FREE_RESTART, scans=2)
UNCORRECTABLE = Code("npu-ecc-uncorrectable", FREE_RESTART)
CORRECTED = Code("npu-ecc-corrected", SUB_HEALTH)

CORRECTED_A_DAY = 10_000
# MindCluster isolates from "major" up only for a code that its table lacks. Many that are in the table stop no job.
_SEVERITIES = (("notice", NOT_HANDLED), ("minor", SUB_HEALTH), ("major", FREE_RESTART), ("critical", SEPARATE))
_MINOR, _MAJOR = 1, 2


@cache
def _catalogue() -> dict[str, Code]:
    levels = {name: terms.get("level") for name, terms in builtin_codes().items() if name.isalnum()}
    return {name: Code(name, LEVEL[level]) for name, level in levels.items() if level}


def judge_codes(scan: Scan, chip: Chip, id: str, device: str) -> Iterator[Finding]:
    for name in ("health", "codes"):
        if name in chip.errors:
            yield Unsure(f"DCMI gives {error_name(chip.errors[name])} for `{name}` of NPU {id}")
    if chip.codes is None:
        return
    health = chip.health if chip.health in range(len(_SEVERITIES)) else None
    # The chip's health is that of its worst code, so it grades a code only where no other accounts for it.
    is_explained = any(name in _catalogue() for name in chip.codes)
    fallback = _MAJOR if health is None else min(health, _MINOR) if is_explained else health
    names = [name for name in dict.fromkeys(chip.codes) if name not in (DROPPED.name, LINK_DOWN.name)]
    for name in names:
        event = chip.events.get(name)
        word, level = _SEVERITIES[min(event.severity if event else fallback, len(_SEVERITIES) - 1)]
        code = _catalogue().get(name)
        message = f"the driver reports {name} on NPU {id}" + ("" if code else f" as {word}")
        yield (code or Code(name, level)).faulty(
            f"{message}: {event.text}" if event and event.text else message, device
        )
    yield from gone(scan, id, device, names)
    if health is not None:
        word, level = _SEVERITIES[health]
        troubles = [f"NPU {id} has a {word} alarm, and no fault code"] * bool(health and not chip.codes)
        yield UNHEALTHY.at(level).judge(troubles, device)


def gone(scan: Scan, id: str, device: str, names: list[str]) -> Iterator[Finding]:
    """Closes the driver's codes that are open, other than these."""
    for name in scan.open_codes.get(device, ()):
        if name not in (*names, DROPPED.name, LINK_DOWN.name) and not name.strip("0123456789ABCDEF"):
            yield Code(name, NOT_HANDLED).healthy(device)


def judge_memory(scan: Scan, chip: Chip, id: str, device: str) -> Iterator[Finding]:
    if not chip.counters.keys() >= {"ecc_corrected", "ecc_uncorrected"}:
        is_lacking = chip.errors.get("counters", DcmiError.NOT_SUPPORTED) == DcmiError.NOT_SUPPORTED
        yield Unsure("DCMI gives no counts of memory errors", needed=not is_lacking)
        return
    count, key, memory = chip.counters["ecc_uncorrected"], f"uncorrected {id}", scan.memory
    # Should a driver keep its count over a boot, those errors have had their repair.
    old = memory.this_boot.get(key, memory.lasting.get(key, 0))
    old = memory.this_boot[key] = old if old <= count else 0
    memory.lasting[key] = count
    troubles = [f"NPU {id} has had {count - old:,} uncorrectable memory errors"] * (count > old)
    yield UNCORRECTABLE.judge(troubles, device)
    corrected = scan.rise(f"corrected {id}", chip.counters["ecc_corrected"], DAY_SECONDS, from_boot=True)
    troubles = [f"NPU {id} corrected {corrected:,} memory errors in a day"] * (corrected >= CORRECTED_A_DAY)
    yield CORRECTED.judge(troubles, device)
