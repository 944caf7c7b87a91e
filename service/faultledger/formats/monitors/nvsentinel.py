"""NVSentinel's HealthEvent as JSON: bare, in a batch, as it is stored, or as its exporter's CloudEvent."""

from datetime import datetime, timedelta
from functools import cache, partial
from itertools import product
from typing import Any

from faultledger.core.policy import Policy, compile_policy
from faultledger.formats.fields.entry_ids import identified
from faultledger.formats.fields.xid_codes import xid_code, xid_kind
from faultledger.formats.monitors.vendor_json import (
    Object,
    Results,
    as_list,
    as_object,
    note,
    notes,
    part,
    read_objects,
    whole_micros,
)
from faultledger.formats.options import Items, ReadOptions
from faultledger.formats.parsing import EntryError, parse_entry
from faultledger.formats.sources.text import Source
from faultledger.model import levels, values
from faultledger.model.names import name_key
from faultledger.model.times import parse_time, quoted

_ACTIONS = {
    "0": "NONE",
    "2": "COMPONENT_RESET",
    "5": "CONTACT_SUPPORT",
    "6": "RUN_FIELDDIAG",
    "15": "RESTART_VM",
    "24": "RESTART_BM",
    "25": "REPLACE_VM",
    "26": "RUN_DCGMEUD",
    "27": "CUSTOM",
    "99": "UNKNOWN",
}
_REBOOTS = ("RESTART_VM", "RESTART_BM")
_REMEDIATING = ("0", "UNSPECIFIED", "1", "EXECUTE_REMEDIATION")
_CLOUD_EVENT_TYPE = "com.nvidia.nvsentinel.health."
_GPU_ENTITIES = ("PCI", "GPU", "GPU_UUID")  # best first
_MAX_ITEMS = 64


def read(source: Source, options: ReadOptions) -> Items:
    return read_objects(source, partial(_message, options=options))


def _object(value: object, field: str | None) -> Object:
    """Protobuf, Go and MongoDB each spell the keys their own way."""
    return {key.replace("_", "").lower(): item for key, item in as_object(value or {}, field).items()}


def _message(body: Object, options: ReadOptions) -> Results:
    message = _object(body, None)
    if "specversion" in message:
        # The envelope's id is left out: the exporter makes a new one each time that it sends the event.
        if not str(message.get("type")).startswith(_CLOUD_EVENT_TYPE):
            raise EntryError("type", f"{quoted(message.get('type'))} is not a health event of NVSentinel")
        body = as_object(message.get("data"), "data")
        message = _object(body, "data")
    if "events" not in message:
        yield from _event(message.get("healthevent") or message.get("spec") or body, options)
    for index, event in enumerate(as_list(message.get("events"), "events")):
        yield from part(f"events[{index}]", _event(event, options))


def _event(value: object, options: ReadOptions) -> Results:
    event = _object(value, None)
    if not (node := event.get("nodename") or options.node):
        raise EntryError("nodeName", "is required")
    if not (check := note(event.get("checkname"))):
        raise EntryError("checkName", "is required")
    kind = xid_kind(check) or ("xid" if "fallenoff" in check.lower() else "")
    codes = [xid_code(str(code), kind) or code for code in _few(event.get("errorcode"), "errorCode")]
    names = _device_names(event, str(node), check)
    common = {
        "source": f"nvsentinel/{note(event.get('agent')) or ''}/{check}",
        "node": node,
        "time": _time(event.get("generatedtimestamp")),
    }
    if not _flag(event, "isHealthy"):
        about = {"message": note(event.get("message")), "labels": _labels(event, check)}
        found = [
            {"device": device, **about, **_handling(event, code)}
            for device in (names[0] if names else [None])
            for code in codes or [check]
        ]
    elif not _remediates(event):
        found = []
    elif not names:
        found = [{"type": "snapshot"}]
    else:
        # The fault may have been reported under any of the device's names.
        ends = [{"code": code, "assertion": "recover"} for code in codes] or [{"type": "snapshot"}]
        found = [{"device": device, **end} for spellings in names for device in spellings for end in ends]
    mark = note(event.get("id"))
    for fields in found:
        yield identified(common | fields, mark) if mark or common["time"] else parse_entry(common | fields)


def _few(value: object, field: str) -> list[Any]:
    items = [value] if value and isinstance(value, str | int) else as_list(value or None, field)
    if len(items) > _MAX_ITEMS:
        raise EntryError(field, f"has {len(items)} items; the limit is {_MAX_ITEMS}")
    return items


def _flag(given: Object, field: str) -> bool:
    """Protobuf leaves out a field that is false."""
    try:
        return values.boolean(given.get(field.lower()) or False)
    except ValueError as error:
        raise EntryError(field, str(error)) from None


def _remediates(event: Object) -> bool:
    """NVSentinel acts on no other strategy, whatever ones it may add."""
    return str(event.get("processingstrategy") or 0).upper() in _REMEDIATING


def _device_names(event: Object, node: str, check: str) -> list[list[Any]]:
    """The devices, once for each way in which the event names them, best first. Empty for the whole node."""
    by_type: dict[str, list[Any]] = {}
    for value in _few(event.get("entitiesimpacted"), "entitiesImpacted"):
        entity = _object(value, "entitiesImpacted")
        if entity.get("entityvalue") not in (None, "") and name_key(str(entity["entityvalue"])) != name_key(node):
            by_type.setdefault(str(entity.get("entitytype")).strip().upper(), []).append(entity["entityvalue"])
    if xid_kind(check) == "sxid":
        return []  # a switch serves every GPU of its node
    if (nics := by_type.get("NIC")) and (ports := by_type.get("NICPORT")):
        pairs = zip(nics, ports, strict=True) if len(nics) == len(ports) else product(nics, ports)
        # A port that is well also ends a fault on the bare NIC, since the card is there and answers.
        return [_few([f"{nic}:{port}" for nic, port in pairs], "entitiesImpacted"), nics]
    return [by_type[kind] for kind in _GPU_ENTITIES if kind in by_type] or list(by_type.values())[:1]


def _action(event: Object) -> str:
    action = str(event.get("recommendedaction") or 0).upper()
    return _ACTIONS.get(action, action)


def _handling(event: Object, code: object) -> Object:
    """An Xid is an event, as in a kernel log: a harmless one expires, and no healthy event need follow it."""
    overrides = _object(event.get("quarantineoverrides"), "quarantineOverrides")
    is_xid = str(code).startswith(("xid-", "sxid-"))
    handling: Object = {"code": code, "assertion": "once" if is_xid else "occur"}
    if not _remediates(event) or _flag(overrides, "skip"):
        # Under its own code it would take the policy's level, count as a repeat, or make an open fault milder.
        return {"code": f"observed:{note(code)}", "assertion": "once", "level": levels.NOT_HANDLED.name}
    if _flag(event, "isFatal") or _flag(overrides, "force"):
        if _action(event) in _REBOOTS:
            return handling | {"level": levels.RESTART.name, "repair": "reboot"}
        return handling | {"level": (levels.RESTART if _action(event) == "COMPONENT_RESET" else levels.SEPARATE).name}
    if is_xid and levels.LEVEL[_catalogue().level_of(str(code))].standing < levels.CORDON:
        return handling
    return handling | {"level": levels.SUB_HEALTH.name}


@cache
def _catalogue() -> Policy:
    return compile_policy({})


def _labels(event: Object, check: str) -> dict[str, str] | None:
    metadata = as_object(event.get("metadata") or {}, "metadata")
    return notes({"check": check, "action": _action(event), "component": event.get("componentclass")} | metadata)


def _time(value: object) -> datetime | None:
    try:
        if isinstance(value, dict):
            nanos = values.integer(0, 10**9)(value.get("nanos", 0))
            return parse_time(value.get("seconds")) + timedelta(microseconds=nanos // 1000)
        return parse_time(whole_micros(value)) if value else None
    except ValueError as error:
        raise EntryError("generatedTimestamp", str(error)) from None
