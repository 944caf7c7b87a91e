"""The labels and annotations with which MindCluster's ClusterD sets a job's recovery, read as job settings."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from faultledger.model.entries import Strategy, SubHealth
from faultledger.model.levels import parse_level
from faultledger.model.names import nearest

CODE_FILTER = "huawei.com/schedule.filter.faultCode"
LEVEL_FILTER = "huawei.com/schedule.filter.faultLevel"
KEYS = (
    "recover-strategy",
    "process-recover-enable",
    "fault-scheduling",
    "pod-rescheduling",
    "huawei.com/recover_policy_path",
    "fault-retry-times",
    "subHealthyStrategy",
    "wait-reschedule-timeout",
    CODE_FILTER,
    LEVEL_FILTER,
)

_RESCHEDULING = ("grace", "force", "external-grace", "external-force")
_FILTER_SECONDS, _LONGEST_FILTER = 60, 86_400
_FILTER_ITEM = re.compile(r"(?:\[[^\[\]]*\]|[^,])+")
_FULL_WIDTH = str.maketrans("\uff0c\uff1a", ",:")


def job_settings(labels: Mapping[str, str], *, complete: bool) -> tuple[dict[str, Any], list[str]]:
    """The fields of a `job` entry, and a note on each value that was not taken as written.

    With `complete`, these are all the job's labels, so a missing one means what it means to ClusterD.
    """
    notes: list[str] = []
    if complete:
        if "fault-scheduling" not in labels:
            notes.append("with no fault-scheduling label, the job is never rescheduled")
        labels = {"fault-scheduling": "off", "fault-retry-times": "0", **labels}
    else:
        notes += [f"{key} is not a ClusterD setting{nearest(key, KEYS)}; ignored" for key in labels if key not in KEYS]
    codes = _filter(labels, CODE_FILTER, notes)
    levels = _by_level(_filter(labels, LEVEL_FILTER, notes), notes)
    settings = {
        "strategies": _strategies(labels, notes),
        "reschedule": _reschedule(labels, notes),
        "sub_health": _sub_health(labels, notes),
        "crash_retries": _number(labels, "fault-retry-times", range(2**31), 0, notes),
        "wait_reschedule": _number(labels, "wait-reschedule-timeout", range(30, 271), 270, notes),
        "filters": {"codes": codes, "levels": levels} if codes or levels else None,
    }
    return {key: value for key, value in settings.items() if value is not None}, notes


def _strategies(labels: Mapping[str, str], notes: list[str]) -> list[str] | None:
    words = [word.strip() for word in labels.get("recover-strategy", "").split(",") if word.strip()]
    if words and (switch := labels.get("process-recover-enable", "on")) not in ("on", "pause"):
        notes.append(f"recover-strategy is ignored, since process-recover-enable is {switch!r}")
        return None
    known = get_args(Strategy)
    notes += [
        f"recover-strategy: {word!r} is unknown{nearest(word, known)}; dropped" for word in words if word not in known
    ]
    return [strategy for strategy in known if strategy in words] or None


def _reschedule(labels: Mapping[str, str], notes: list[str]) -> str | None:
    mode = labels.get("fault-scheduling")
    if mode is not None and mode not in _RESCHEDULING:
        if mode != "off":
            notes.append(f"fault-scheduling: {mode!r} is unknown{nearest(mode, _RESCHEDULING)}; read as off")
        return "off"
    if labels.get("huawei.com/recover_policy_path") == "pod":
        notes.append("recover_policy_path: a pod that is not placed in time still widens to the job")
        return "pod"
    if labels.get("pod-rescheduling") == "on":
        return "pod"
    return None if mode is None else "job"


def _sub_health(labels: Mapping[str, str], notes: list[str]) -> str | None:
    word, known = labels.get("subHealthyStrategy"), get_args(SubHealth)
    if word is None or word in known:
        return word
    notes.append(f"subHealthyStrategy: {word!r} is unknown{nearest(word, known)}; read as ignore")
    return "ignore"


def _number(labels: Mapping[str, str], key: str, valid: range, default: int, notes: list[str]) -> int | None:
    return _whole(labels[key], key, valid, default, notes) if key in labels else None


def _whole(text: str, place: str, valid: range, default: int, notes: list[str]) -> int:
    if re.fullmatch(r"\+?[0-9]{1,18}", text.strip()) and int(text.strip()) in valid:
        return int(text.strip())
    notes.append(f"{place}: {text!r} is not a whole number from {valid[0]} to {valid[-1]}; read as {default}")
    return default


def _filter(labels: Mapping[str, str], label: str, notes: list[str]) -> dict[str, int]:
    """`key[:seconds],...`, where a comma inside brackets belongs to a switch's code."""
    windows = {}
    for item in _FILTER_ITEM.findall(labels.get(label, "").translate(_FULL_WIDTH)):
        key, _, seconds = (part.strip() for part in item.partition(":"))
        if key:
            valid = range(_LONGEST_FILTER + 1)
            windows[key] = _whole(seconds or str(_FILTER_SECONDS), f"{label}: {key}", valid, _FILTER_SECONDS, notes)
    return windows


def _by_level(windows: dict[str, int], notes: list[str]) -> dict[str, int]:
    levels = {}
    for word, seconds in windows.items():
        try:
            levels[parse_level(word)] = seconds
        except ValueError as error:
            notes.append(f"{LEVEL_FILTER}: {error}; dropped")
    return levels
