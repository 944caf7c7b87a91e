"""From what clients send to checked entries."""

import json
from collections.abc import Mapping
from datetime import UTC
from typing import Any, get_args

import msgspec

from faultledger.core.policy import compile_policy
from faultledger.model import entries, values
from faultledger.model.entries import ENTRY_TYPES, Entry, Report
from faultledger.model.levels import LEVEL, SPELLINGS, parse_level
from faultledger.model.names import WHOLE_NODE, device_key, name_key
from faultledger.model.times import EPOCH, LATEST, parse_duration, parse_time
from faultledger.model.values import BadValue, Reader, integer, list_of, map_of, name, one_of
from faultledger.model.values import Number as Number

MAX_NODES = 200_000
MAX_DEVICES = 1024
MAX_RANKS = 2_000_000
MAX_ALIASES = 32
MAX_LABELS = 256
MAX_LABEL_BYTES = 4096


class EntryError(ValueError):
    def __init__(self, field: str | None, reason: str) -> None:
        super().__init__(field, reason)
        self.field = field
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}" if self.field else self.reason


def _target_device(value: object) -> str | None:
    device = values.name_or_none(value)
    return None if device_key(device) == WHOLE_NODE else device


def _device_id(value: object) -> str:
    if device := _target_device(value):
        return device
    raise ValueError("means the whole node, so it cannot name a device")


def _label(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else values.text(value, MAX_LABEL_BYTES)


def _length(value: object) -> float:
    if seconds := parse_duration(value):
        return seconds
    raise ValueError("must be longer than 0")


def _wait_reschedule(value: object) -> float:
    return values.number(30, 270)(parse_duration(value))


def _policy(value: object) -> dict[str, Any]:
    return dict(values.plain(values.mapping(value)))


def _struct(kind: type[msgspec.Struct], readers: Mapping[str, Reader[Any]]) -> Reader[Any]:
    """Reads an object into `kind`. A null field is one left out."""
    declared = sorted(msgspec.structs.fields(kind), key=lambda field: not field.required)
    attribute = {field.encode_name: field.name for field in declared}
    read = values.fields(
        {key: values.optional(readers[key]) for key in attribute},
        required=[field.encode_name for field in declared if field.required],
    )
    return lambda value: kind(**{attribute[key]: item for key, item in read(value).items() if item is not None})


def _or_shorthand(key: str, read: Reader[Any]) -> Reader[Any]:
    return lambda value: read(value if isinstance(value, Mapping) else {key: value})


def _present(value: object) -> tuple[str | None, str]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("expected a pair: [device, code]")
    return values.optional(_target_device)(value[0]), name(value[1])


_amount = values.number(0, 1e18)
_device = _struct(
    entries.Device,
    {"id": _device_id, "aliases": list_of(_device_id, MAX_ALIASES), "cores": _amount, "memory": _amount},
)
_job_node = _struct(entries.JobNode, {"node": name, "devices": list_of(_device_id, MAX_DEVICES)})
_filters = _struct(
    entries.JobFilters,
    {"codes": map_of(name, parse_duration, 1000), "levels": map_of(parse_level, parse_duration, len(SPELLINGS))},
)

_READERS: dict[str, Reader[Any]] = {
    **dict.fromkeys(("node", "code", "job", "cluster"), name),
    **dict.fromkeys(("id", "source", "rack", "name", "actor", "on_behalf_of", "strategy"), values.name_or_none),
    **dict.fromkeys(("time", "at", "from", "since"), parse_time),
    **dict.fromkeys(("message", "reason"), values.text),
    **dict.fromkeys(("ok", "discard"), values.boolean),
    **dict.fromkeys(("position", "decision", "recovery", "version", "target"), integer(1)),
    **dict.fromkeys(("attempt", "crash_retries", "past"), integer(0)),
    **dict.fromkeys(("policy", "defaults"), _policy),
    **dict.fromkeys(("strategies", "exclude"), list_of(name, 32)),
    "device": _target_device,
    "assertion": one_of(*get_args(entries.Assertion)),
    "level": lambda value: None if value == "" else parse_level(value),
    "ttl": parse_duration,
    "repair": one_of("reset", "reboot"),
    "rows": list_of(list_of(lambda value: values.text(value, 2**30), 3, least=3), 2**30),
    "for": _length,
    "labels": map_of(name, _label, MAX_LABELS),
    "present": list_of(_present, 10_000),
    "aliases": list_of(name, MAX_ALIASES),
    "devices": list_of(_or_shorthand("id", _device), MAX_DEVICES),
    "action": one_of(*get_args(entries.HoldAction)),
    "nodes": list_of(name, MAX_NODES),
    "reschedule": one_of(*get_args(entries.Reschedule)),
    "sub_health": one_of(*get_args(entries.SubHealth)),
    "wait_reschedule": _wait_reschedule,
    "filters": _filters,
    "ranks": list_of(integer(0, MAX_RANKS), MAX_RANKS),
    "kind": one_of(*get_args(entries.FaultKind)),
    "results": map_of(integer(0, MAX_RANKS), integer(0, 4), MAX_RANKS),
    "operations": list_of(one_of(*get_args(entries.StressOperation)), 8, least=1),
    "seconds": values.number(-1e12, 1e12),
    "entry": lambda value: json.loads(json.dumps(value)),
}
_OWN_READERS: dict[str, dict[str, Reader[Any]]] = {
    "job": {
        "nodes": list_of(_or_shorthand("node", _job_node), MAX_NODES, least=1),
        "strategies": list_of(one_of(*get_args(entries.Strategy)), 32),
    },
    "agent": {"message": one_of(*get_args(entries.AgentMessage))},
}
_ENTRY_READERS = {tag: _struct(kind, _READERS | _OWN_READERS.get(tag, {})) for tag, kind in ENTRY_TYPES.items()}
_SERVICE_TYPES = {tag for tag, kind in ENTRY_TYPES.items() if issubclass(kind, entries.ServiceEntry)}
_client_type = one_of(*(tag for tag in ENTRY_TYPES if tag not in _SERVICE_TYPES))


def parse_entry(raw: object, *, trusted: bool = False) -> Entry:
    """`trusted` admits the service's own entries, which only an export holds."""
    try:
        given = dict(values.mapping(raw))
        tag = given.pop("type", None)
        if tag in (None, ""):
            tag = "report"
        elif isinstance(tag, str) and tag in _SERVICE_TYPES:
            if not trusted:
                raise BadValue(f"only the service logs '{tag}' entries", ("type",))
        else:
            tag = values.read_at("type", _client_type, tag)
        entry: Entry = _ENTRY_READERS[tag](given)
        _check_whole(entry, trusted)
    except BadValue as error:
        raise EntryError(error.place or None, error.reason) from None
    except ValueError as error:
        raise EntryError(None, str(error)) from None
    return entry


def _check_whole(entry: Entry, trusted: bool) -> None:
    match entry:
        case entries.PolicyChange():
            defaults = entry.defaults if trusted else None
            values.read_at("policy", lambda _: compile_policy(entry.policy, defaults), None)
        case entries.Inventory(devices=tuple(devices)):
            spellings = [{device_key(n): n for n in (device.id, *device.aliases)} for device in devices]
            _each_once("devices", [pair for device in spellings for pair in device.items()])
        case entries.JobPlaced():
            _each_once("nodes", [(name_key(pod.node), pod.node) for pod in entry.nodes])
            for index, pod in enumerate(entry.nodes):
                _each_once(f"nodes[{index}].devices", [(device_key(device), device) for device in pod.devices])
        case entries.AgentAnswer():
            _check_answer(entry)


def _each_once(field: str, spellings: list[tuple[str, str]]) -> None:
    seen = set()
    for key, spelling in spellings:
        if key in seen:
            raise BadValue(f"names '{spelling}' twice", (field,))
        seen.add(key)


def _check_answer(answer: entries.AgentAnswer) -> None:
    needs = {
        "recovery": answer.message != "fault" and answer.recovery is None,
        "strategy": answer.message == "result" and answer.strategy is None,
        "ok": answer.message == "result" and answer.ok is None,
        "results": answer.message == "tested" and not answer.results,
    }
    for field, missing in needs.items():
        if missing:
            raise BadValue(f"is required in an agent's '{answer.message}'", (field,))


_decode_any = msgspec.json.Decoder(float_hook=Number).decode
_decode_report = msgspec.json.Decoder(Report).decode


def loads(data: bytes | str | msgspec.Raw) -> Any:
    try:
        try:
            return _decode_any(data)
        except msgspec.DecodeError as error:
            if "surrogate" not in str(error) and "truncated" not in str(error):
                raise
            # The standard reader lets a lone surrogate through, so that only the entry that holds it is refused.
            return json.loads(data if isinstance(data, str) else bytes(data), parse_float=Number, parse_constant=Number)
    except RecursionError:
        raise EntryError(None, "the JSON is nested too deeply") from None
    except UnicodeError:
        raise EntryError(None, "the text is not valid UTF-8") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise EntryError(None, f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}") from None


# Names that passed the full check unchanged. A fleet has few, and a storm repeats them.
_clean_names: set[str | None] = {None}
_MAX_CLEAN_NAMES = 200_000


def _is_clean(text: str | None) -> bool:
    if text is None:
        return True
    if not (0 < len(text) <= 64 and text.isprintable() and text == text.strip() and device_key(text) != WHOLE_NODE):
        return False
    if len(_clean_names) > _MAX_CLEAN_NAMES:
        _clean_names.intersection_update({None})
    _clean_names.add(text)
    return True


def _needs_no_change(report: Report) -> bool:
    """Whether the full check would give this very report."""
    clean = _clean_names
    if not (report.node in clean and report.code in clean and report.device in clean and report.source in clean):  # noqa: SIM102
        if not all(map(_is_clean, (report.node, report.code, report.device, report.source))):
            return False
    key, message, time, at = report.id, report.message, report.time, report.at
    return (
        (key is None or (0 < len(key) <= 64 and key == key.strip() and "\0" not in key))
        and (report.level is None or report.level in LEVEL)
        and (message is None or (len(message) <= values.MAX_TEXT_BYTES // 4 and "\0" not in message))
        and (time is None or (time.tzinfo is UTC and EPOCH <= time < LATEST))
        and (at is None or (at.tzinfo is UTC and EPOCH <= at < LATEST))
        and (report.position is None or 0 < report.position < 2**53)
        and report.ttl is None
        and report.labels is None
    )


def parse_json(data: bytes | msgspec.Raw, *, trusted: bool = False) -> Entry:
    """As `parse_entry(loads(data))`, and far quicker for a report that is already in its checked form."""
    try:
        report = _decode_report(data)
        if _needs_no_change(report):
            return report
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass
    return parse_entry(loads(data), trusted=trusted)
