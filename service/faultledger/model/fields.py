"""The kinds of value that entries hold. Each gives the stored type, and the spellings that clients may send."""

import json
from datetime import datetime
from typing import Annotated, Any

from faultledger.model import values
from faultledger.model.forms import Form, Schema
from faultledger.model.levels import LEVELS, parse_level
from faultledger.model.names import WHOLE_NODE, device_key
from faultledger.model.times import parse_duration, parse_time

MAX_LABEL_BYTES = 4096
MAX_BRIEF_BYTES = 300

_TEXT: Schema = {"type": "string"}
_TIME = {"type": ["string", "number"], "description": "ISO 8601 (no zone: UTC), or Unix seconds or milliseconds."}
_DURATION = {"type": ["string", "number"], "description": "Seconds, or text such as `90s`, `24h` or `7d`."}
_DURATION_OR_NULL = _DURATION | {"type": ["string", "number", "null"]}


def whole_number(least: int, most: int = 2**53) -> Form:
    return Form(values.integer(least, most), {"type": "integer", "minimum": least, "maximum": most})


def number(least: float, most: float) -> Form:
    return Form(values.number(least, most), {"type": "number", "minimum": least, "maximum": most})


def duration_between(least: float, most: float) -> Form:
    return Form(lambda value: values.number(least, most)(parse_duration(value)), _DURATION)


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


Name = Annotated[str, Form(values.name, _TEXT)]
# Empty text stands for a field left out, as in a spreadsheet's cell.
NameOrEmpty = Annotated[str, Form(values.name_or_none, _TEXT)]
NameOrBlank = Annotated[str, Form(lambda value: "" if value is None else values.name_or_none(value) or "", _TEXT)]
Code = Annotated[
    str, Form(values.name, {"type": ["string", "number"], "description": "A number is read as it was typed."})
]
TargetDevice = Annotated[
    str,
    Form(_target_device, {"type": ["string", "integer"], "description": "Left out, empty or `FF`: the whole node."}),
]
DeviceId = Annotated[str, Form(_device_id, {"type": ["string", "integer"]})]
Text = Annotated[str, Form(values.text, _TEXT)]
Brief = Annotated[str, Form(lambda value: values.text(value, MAX_BRIEF_BYTES), _TEXT)]
LongText = Annotated[str, Form(lambda value: values.text(value, 2**30), _TEXT)]
Label = Annotated[str, Form(_label, _TEXT)]
LevelName = Annotated[str, Form(parse_level, _TEXT)]
LevelOrEmpty = Annotated[
    str, Form(lambda value: None if value == "" else parse_level(value), _TEXT | {"examples": list(LEVELS)})
]
Time = Annotated[datetime, Form(parse_time, _TIME)]
Duration = Annotated[float, Form(parse_duration, _DURATION)]
Micros = Annotated[int, Form(values.micros, _DURATION)]
MicrosOrZero = Annotated[int, Form(lambda value: 0 if value is None else values.micros(value), _DURATION_OR_NULL)]
Length = Annotated[float, Form(_length, _DURATION)]
Ordinal = Annotated[int, whole_number(1)]
Count = Annotated[int, whole_number(0)]
Amount = Annotated[float, number(0, 1e18)]
Document = Annotated[dict[str, Any], Form(lambda value: dict(values.plain(values.mapping(value))), {"type": "object"})]
AnyJson = Annotated[Any, Form(lambda value: json.loads(json.dumps(value)), {})]
