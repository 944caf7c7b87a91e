"""The bodies that routes read for themselves, and the JSON objects that they pass on unread, as JSON Schema."""

from typing import get_args

import msgspec

from faultledger.api.contract.limits import MAX_BATCH
from faultledger.core.policy import policy_schema
from faultledger.model.decisions import FAMILIES, Decision
from faultledger.model.entries import ClientEntry, Order, Part
from faultledger.model.forms import REFERENCE, Schema, object_schema, reference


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
        "application/json": {"schema": policy_schema(), "example": {"codes": {"xid-63": "SubHealthFault"}}},
        "application/yaml": {"schema": {"type": "object"}},
    },
}


def entry_schemas() -> dict[str, Schema]:
    kinds = get_args(ClientEntry)
    parts = [part for part in Part.__subclasses__() if not part.__struct_config__.tag]
    parts += [derived for part in parts for derived in part.__subclasses__()]
    schemas = {kind.__name__: object_schema(kind) for kind in (*kinds, *parts)}
    for kind in kinds:
        if issubclass(kind, Order):
            schemas[kind.__name__]["properties"]["reason"] = {"type": "string", "minLength": 1}
            schemas[kind.__name__]["required"].append("reason")
    schemas["Report"]["required"].remove("type")
    return {**schemas, "Entry": {"oneOf": [reference(kind.__name__) for kind in kinds]}}


def decision_schemas() -> dict[str, Schema]:
    """`Decision` has the fields of every family, and leaves `action` open: later versions may add actions."""
    _, schemas = msgspec.json.schema_components([*FAMILIES, Decision], ref_template=REFERENCE)
    fields = {name: field for family in FAMILIES for name, field in schemas[family.__name__]["properties"].items()}
    names = ", ".join(family.__name__ for family in FAMILIES)
    schemas["Decision"]["description"] = f"Which fields a decision has depends on its `action`: see {names}."
    schemas["Decision"]["properties"] = fields | schemas["Decision"]["properties"] | {"time": _MOMENT}
    return schemas


def _object(description: str, required: Schema, optional: Schema) -> Schema:
    return {"type": "object", "description": description, "properties": required | optional, "required": list(required)}


_TEXT, _NUMBER, _MOMENT = {"type": "string"}, {"type": "integer"}, {"type": "string", "format": "date-time"}
ANSWER_SCHEMAS = {
    "LoggedEntry": _object(
        "An `Entry`, or one that the service logged itself, with its place in the log.",
        {"position": _NUMBER, "at": _MOMENT, "type": _TEXT},
        {"sent_by": _TEXT},
    ),
    "Problem": _object(
        "RFC 9457. When an append has no valid entry, `rejected` says why for each. A 503 may have `problems`.",
        {"type": _TEXT, "title": _TEXT, "status": _NUMBER, "detail": _TEXT},
        {
            "rejected": {"type": "array", "items": reference("Rejected")},
            "problems": {"type": "array", "items": reference("ClusterProblem")},
        },
    ),
}
