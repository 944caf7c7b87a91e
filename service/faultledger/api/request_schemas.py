"""The bodies that routes read for themselves, and the JSON objects that they pass on unread, as JSON Schema.

Entries are described from their checked form, widened to the spellings that `core.parsing` also takes.
"""

from typing import Any, get_args

import msgspec

from faultledger.api.limits import MAX_BATCH
from faultledger.model.entries import ClientEntry, Order
from faultledger.model.levels import LEVELS, STANDINGS

Schema = dict[str, Any]
REFERENCE = "#/components/schemas/{name}"


def reference(name: str) -> Schema:
    return {"$ref": REFERENCE.format(name=name)}


def _one_or_many(name: str, example: Schema) -> Schema:
    many = {"type": "array", "items": reference(name), "minItems": 1, "maxItems": MAX_BATCH}
    return {
        "description": "One object, an array, or JSON Lines, whatever the Content-Type. It may be gzipped.",
        "required": True,
        "content": {
            "application/json": {"schema": {"anyOf": [reference(name), many]}, "example": example},
            "application/x-ndjson": {"schema": {"type": "string"}},
        },
    }


_REPORT = {"node": "gpu-017", "device": "3", "code": "xid-79", "message": "GPU has fallen off the bus"}
ENTRIES = _one_or_many("Entry", {"type": "hold", "node": "gpu-017", "for": "2h", "reason": "firmware update"})
REPORTS = _one_or_many("Report", _REPORT)
ANY_FILE = {
    "description": "As the other system writes it, whatever the Content-Type. It may be gzipped.",
    "content": {"text/plain": {"schema": {"type": "string"}}, "application/json": {"schema": {}}},
}
POLICY = {
    "description": "YAML or JSON, whatever the Content-Type. What it leaves out has its default.",
    "required": True,
    "content": {
        "application/json": {"schema": {"type": "object"}, "example": {"codes": {"xid-63": "SubHealthFault"}}},
        "application/yaml": {"schema": {"type": "object"}},
    },
}

_TIME = {
    "type": ["string", "number", "null"],
    "description": "ISO 8601 (no zone: UTC), or Unix seconds or milliseconds.",
}
_DURATION = {"type": ["string", "number", "null"], "description": "Seconds, or text such as `90s`, `24h` or `7d`."}
_WIDER: dict[str, Schema] = {
    "time": _TIME,
    "from": _TIME,
    "ttl": _DURATION,
    "for": _DURATION,
    "wait_reschedule": _DURATION,
    "code": {"type": ["string", "number"], "description": "A number is read as it was typed."},
    "device": {"type": ["string", "integer", "null"], "description": "Left out, empty or `FF`: the whole node."},
    "level": {"type": ["string", "null"], "examples": list(LEVELS)},
}
_SET_BY_THE_SERVICE = ("at", "position", "actor", "defaults")


def entry_schemas() -> dict[str, Schema]:
    kinds = get_args(ClientEntry)
    _, schemas = msgspec.json.schema_components(kinds, ref_template=REFERENCE)
    for kind in kinds:
        schema = schemas[kind.__name__]
        fields = schema["properties"]
        fields.update({name: wider for name, wider in _WIDER.items() if name in fields})
        for name in fields.keys() & _SET_BY_THE_SERVICE:
            fields[name] = {"readOnly": True, "description": "Set by the service."}
        if issubclass(kind, Order):
            fields["reason"] = {"type": "string", "minLength": 1}
            schema["required"].append("reason")
    schemas["Report"]["required"].remove("type")
    device_id = {"type": ["string", "integer"]}
    schemas["Device"]["properties"]["id"] = device_id
    schemas["JobNode"]["properties"]["devices"]["items"] = device_id
    inventory = {"type": ["array", "null"], "items": {"anyOf": [device_id, reference("Device")]}}
    schemas["Inventory"]["properties"]["devices"] = inventory
    schemas["JobPlaced"]["properties"]["nodes"]["items"] = {"anyOf": [reference("JobNode"), {"type": "string"}]}
    for windows in schemas["JobFilters"]["properties"].values():
        windows["additionalProperties"] = _DURATION
    return {**schemas, "Entry": {"oneOf": [reference(kind.__name__) for kind in kinds]}}


def _object(description: str, required: Schema, optional: Schema) -> Schema:
    return {"type": "object", "description": description, "properties": required | optional, "required": list(required)}


def _list_of(kind: str) -> Schema:
    return {"type": "array", "items": {"type": kind}}


_TEXT, _NUMBER, _MOMENT = {"type": "string"}, {"type": "integer"}, {"type": "string", "format": "date-time"}
_TEXT_OR_NULL = {"type": ["string", "null"]}
ANSWER_SCHEMAS = {
    "Decision": _object(
        "Which further fields a decision has depends on its `action`.",
        {"id": _TEXT, "seq": _NUMBER, "cluster": _TEXT, "time": _MOMENT, "action": _TEXT},
        {
            **dict.fromkeys(("node", "device", "level", "rule", "reason", "job"), _TEXT_OR_NULL),
            "node_action": {"enum": list(STANDINGS)},
            "codes": _list_of("string"),
            "causes": _list_of("integer"),
            "policy": _NUMBER,
            "recovery": _NUMBER,
            "ranks": _list_of("integer"),
            "shadow": {"type": "boolean"},
        },
    ),
    "LoggedEntry": _object(
        "An `Entry`, or one that the service logged itself, with its place in the log.",
        {"position": _NUMBER, "at": _MOMENT, "type": _TEXT},
        {},
    ),
    "Problem": _object(
        "RFC 9457. When an append has no valid entry, `rejected` says why for each.",
        {"type": _TEXT, "title": _TEXT, "status": _NUMBER, "detail": _TEXT},
        {"rejected": {"type": "array", "items": reference("Rejected")}},
    ),
}
