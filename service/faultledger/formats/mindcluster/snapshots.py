"""The snapshots of MindCluster's agents. Each lists all that is wrong now, so what it leaves out has recovered."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from faultledger.formats.fields.entry_ids import identified
from faultledger.formats.monitors.vendor_json import Object, Results, as_list, as_object, note, required
from faultledger.formats.parsing import EntryError, loads, parse_entry
from faultledger.model import levels
from faultledger.model.entries import Entry
from faultledger.model.names import name_key
from faultledger.model.times import parse_time

_FRESH = timedelta(seconds=60)
_MAX_FAULTS = 10_000
_SWITCH_ASSERTIONS = {"0": "recover", "1": "occur", "2": "once"}
_NO_LEVEL = (None, "", "NormalNPU", "NormalNetwork")


@dataclass(frozen=True)
class Sighting:
    """What the ConfigMap around a snapshot says."""

    node: str | None
    version: str | None
    updated: object
    history: bool


class _ListedFault(NamedTuple):
    device: str | None
    code: Any
    level: str | None
    time: datetime | None = None
    message: str | None = None
    assertion: str = "occur"


def unwrapped(value: object, field: str | None) -> Object:
    return as_object(_decoded(value, field), field)


def _decoded(value: object, field: str | None) -> object:
    """A ConfigMap holds only text, so its values are JSON inside JSON."""
    try:
        return loads(str(value)) if isinstance(value, str) else value
    except EntryError as error:
        raise EntryError(field, error.reason) from None


def devices(seen: Sighting, value: object, separated: object = None) -> Results:
    config = unwrapped(value, None)
    info = as_object(config.get("DeviceInfo", config), "DeviceInfo")
    lists = as_object(info.get("DeviceList"), "DeviceList")
    yield from _snapshot(seen, "device", info.get("UpdateTime"), _chip_faults(lists, separated))


def _chip_faults(lists: Object, separated: object) -> Iterator[_ListedFault]:
    explained = set()
    for key in [key for key in lists if key.endswith("-Fault")]:
        for item in as_list(_decoded(lists[key] or None, "DeviceList"), "DeviceList"):
            fault = as_object(item, "DeviceList")
            chip = _chip(required(fault, "npu_name"))
            explained.add(chip)
            details = as_object(fault.get("fault_time_and_level_map") or {}, "fault_time_and_level_map")
            level = _level(fault.get("fault_level"))
            # A chip that was separated for its past has a level, but no code.
            for code in _names(fault.get("fault_code")) or ([level] if level else []):
                detail = as_object(details.get(code) or {}, "fault_time_and_level_map")
                time = _time(detail.get("fault_time"), "fault_time")
                yield _ListedFault(chip, code, _level(detail.get("fault_level")) or level, time)
    for chip in map(_chip, _names(separated)):
        explained.add(chip)
        yield _ListedFault(chip, levels.MANUALLY_SEPARATE.name, levels.MANUALLY_SEPARATE.name)
    for key, names in lists.items():
        if (state := key.rpartition("-")[2]) in ("Unhealthy", "NetworkUnhealthy"):
            level = (levels.SEPARATE if state == "Unhealthy" else levels.PRE_SEPARATE).name
            yield from (_ListedFault(chip, state, level) for chip in map(_chip, _names(names)) if chip not in explained)


def switches(seen: Sighting, value: object) -> Results:
    info = unwrapped(value, None)
    if not info.keys() & {"FaultCode", "NodeStatus"}:
        raise EntryError("FaultCode", "is required")
    yield from _snapshot(seen, "switch", info.get("UpdateTime"), _switch_faults(info))


def _switch_faults(info: Object) -> Iterator[_ListedFault]:
    """When all ports of a plane are down, each keeps its mild level, and only that of the whole switch rises.

    That gets a code of its own, since a policy's level for the ports' code would overrule the report's.
    """
    worst = _gravity(_ListedFault(None, None, None))
    for fault in _port_faults(info):
        worst = max(worst, _gravity(fault))
        yield fault
    whole = _ListedFault(
        None, "SwitchUnhealthy", _level(info.get("FaultLevel")), message="the switch is worse than any port"
    )
    if _gravity(whole)[0] > worst[0]:
        yield whole


def _port_faults(info: Object) -> Iterator[_ListedFault]:
    details = as_object(info.get("FaultTimeAndLevelMap") or {}, "FaultTimeAndLevelMap")
    for item in as_list(info.get("FaultCode"), "FaultCode"):
        is_bare_code = isinstance(item, str) and not item.lstrip().startswith("{")
        fault = {"AssembledFaultCode": item} if is_bare_code else unwrapped(item, "FaultCode")
        code, chip, port = required(fault, "AssembledFaultCode"), fault.get("SwitchChipId"), fault.get("SwitchPortId")
        detail = as_object(details.get(f"{code}_{chip}_{port}") or {}, "FaultTimeAndLevelMap")
        assertion = _SWITCH_ASSERTIONS.get(str(fault.get("Assertion")), "occur")
        if assertion != "recover":
            level = _level(detail.get("fault_level") or info.get("FaultLevel"))
            time = _time(detail.get("fault_time") or fault.get("AlarmRaisedTime"), "AlarmRaisedTime")
            place = None if chip is None else note(f"switch chip {chip}, port {port}")
            yield _ListedFault(None, code, level, time, place, assertion)


def node_parts(seen: Sighting, value: object) -> Results:
    config = unwrapped(value, None)
    info = as_object(config.get("NodeInfo", config), "NodeInfo")
    if not info.keys() & {"FaultDevList", "NodeStatus"}:
        raise EntryError("FaultDevList", "is required")
    yield from _snapshot(seen, "node", None, _part_faults(info))


def _part_faults(info: Object) -> Iterator[_ListedFault]:
    """A DeviceId here numbers a fan, a CPU or a power supply, not an accelerator."""
    for item in as_list(info.get("FaultDevList"), "FaultDevList"):
        fault = as_object(item, "FaultDevList")
        place = note(f"{fault.get('DeviceType', '')} {fault.get('DeviceId', '')}".strip())
        for code in as_list(fault.get("FaultCode"), "FaultCode"):
            yield _ListedFault(None, code, _level(fault.get("FaultLevel")), message=place)


def _snapshot(seen: Sighting, kind: str, updated: object, found: Iterator[_ListedFault]) -> list[Entry]:
    """All of it or none: a fault that could not be read must not be taken for one that has recovered."""
    if seen.node is None:
        raise EntryError(None, "the snapshot names no node: send its whole ConfigMap, or use --node")
    listed = list(islice(found, _MAX_FAULTS + 1))
    if len(listed) > _MAX_FAULTS:
        raise EntryError(None, f"the snapshot has over {_MAX_FAULTS:,} faults")
    worst = {(fault.device, name_key(str(fault.code))): fault for fault in sorted(listed, key=_gravity)}
    faults = [worst[key] for key in sorted(worst, key=lambda key: (key[0] or "", key[1]))]
    taken = _time(updated or seen.updated, "UpdateTime")
    if taken:
        taken = max([taken, *(fault.time for fault in faults if fault.time)])  # UpdateTime has only whole seconds
    common = {"source": f"mindcluster/{kind}", "node": seen.node, "at": taken if seen.history else None}
    entries = [common | fault._asdict() | {"time": _stamp(fault.time, taken)} for fault in faults]
    entries.append(common | {"type": "snapshot", "time": taken, "present": [fault[:2] for fault in faults]})
    if taken is None and seen.version is None:
        return [parse_entry(fields) for fields in entries]  # nothing tells this snapshot from an earlier one like it
    return [identified(fields, taken, seen.version) for fields in entries]


def _stamp(began: datetime | None, taken: datetime | None) -> datetime | None:
    """A fault that comes back with its old time would be late, and lost. Only a fresh one keeps its own."""
    return taken if began is None or (taken and taken - began > _FRESH) else began


def _gravity(fault: _ListedFault) -> tuple[int, int]:
    level = levels.LEVEL[fault.level or levels.NOT_HANDLED.name]
    return level.standing, level.severity


def _chip(name: object) -> str:
    return str(name).rpartition("-")[2]


def _names(value: object) -> list[str]:
    return [name.strip() for name in str(value or "").split(",") if name.strip()]


def _level(value: object) -> str | None:
    try:
        return None if value in _NO_LEVEL else levels.parse_level(value)
    except ValueError as error:
        raise EntryError("level", str(error)) from None


def _time(value: object, field: str) -> datetime | None:
    try:
        return parse_time(value) if value else None
    except ValueError as error:
        raise EntryError(field, str(error)) from None
