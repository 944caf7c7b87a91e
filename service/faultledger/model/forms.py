"""Turns the annotation of an entry's or a policy's field into its reader and JSON Schema, so the two cannot differ."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec
from msgspec.structs import astuple

from faultledger.model import values
from faultledger.model.values import BadValue, Reader

Schema = dict[str, Any]
_MOST_REMEMBERED = 20_000  # texts that a field has found valid
_OBJECT = (dict, Mapping)  # the first is far quicker to test for
REFERENCE = "#/components/schemas/{name}"


def reference(name: str) -> Schema:
    return {"$ref": REFERENCE.format(name=name)}


@dataclass(frozen=True, eq=False)
class Form:
    """How a value may be sent. `read` checks it and gives the form that is stored."""

    read: Reader[Any]
    schema: Schema


@dataclass(frozen=True)
class Size:
    """The bounds of a list or a map. Each has them."""

    most: int
    least: int = 0


@dataclass(frozen=True)
class Shorthand:
    """An object that may be sent as the value of this one field."""

    field: str


class SetByService:
    """A field that files may hold, and that REST clients do not send."""


def form_of(annotation: Any) -> Form:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _marked(arguments[0], arguments[1:])
    if origin in (Union, UnionType):
        [inner] = [form_of(argument) for argument in arguments if argument is not NoneType]
        return Form(values.optional(inner.read), {"anyOf": [inner.schema, {"type": "null"}]})
    if origin is Literal:
        return Form(values.one_of(*arguments), {"enum": list(arguments)})
    if annotation is bool:
        return Form(values.boolean, {"type": "boolean"})
    if origin is tuple and ... not in arguments:
        return _fixed_list([form_of(argument) for argument in arguments])
    schema = object_schema(annotation) if issubclass(annotation, PolicyObject) else reference(annotation.__name__)
    return Form(object_reader(annotation), schema)


def _marked(base: Any, marks: tuple[Any, ...]) -> Form:
    *earlier, mark = marks
    if mark is SetByService:
        inner = _marked(base, tuple(earlier)) if earlier else form_of(base)
        return Form(inner.read, {"readOnly": True, "description": "Set by the service."})
    if isinstance(mark, Shorthand):
        read = object_reader(base)
        schema: Schema = {"anyOf": [reference(base.__name__), forms_of(base)[mark.field].schema]}
        return Form(lambda value: read(value if isinstance(value, _OBJECT) else {mark.field: value}), schema)
    if isinstance(mark, Size) and get_origin(base) is dict:
        key, item = map(form_of, get_args(base))
        schema = {"type": "object", "additionalProperties": item.schema}
        return Form(values.map_of(key.read, item.read, mark.most), schema)
    if isinstance(mark, Size):
        item = form_of(get_args(base)[0])
        schema = {"type": "array", "items": item.schema} | ({"minItems": mark.least} if mark.least else {})
        return Form(values.list_of(item.read, mark.most, mark.least), schema)
    assert isinstance(mark, Form), f"{mark!r} does not say how a field is read"
    return mark


def _fixed_list(items: list[Form]) -> Form:
    def read(value: object) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple) or len(value) != len(items):
            raise ValueError(f"expected a list of {len(items)} values")
        return tuple([form.read(item) for form, item in zip(items, value, strict=True)])

    schemas = [form.schema for form in items]
    return Form(read, {"type": "array", "prefixItems": schemas, "minItems": len(items), "maxItems": len(items)})


class PolicyObject(msgspec.Struct, kw_only=True, frozen=True):
    """An object in a policy. Unlike in an entry, null is a value there, which only an optional field takes."""


@cache
def forms_of(kind: type[msgspec.Struct]) -> dict[str, Form]:
    """By attribute. In an entry, null stands for a field left out, so `| None` needs no reader of its own."""
    forms = {}
    for attribute, annotation in get_type_hints(kind, include_extras=True).items():
        form = form_of(annotation)
        if get_origin(annotation) in (Union, UnionType) and not issubclass(kind, PolicyObject):
            form = Form(form_of(get_args(annotation)[0]).read, form.schema)
        forms[attribute] = form
    return forms


@cache
def object_reader(kind: type[msgspec.Struct]) -> Reader[Any]:
    declared = sorted(msgspec.structs.fields(kind), key=lambda field: not field.required)
    readers = {field.encode_name: (field.name, forms_of(kind)[field.name].read) for field in declared}
    required = [(field.encode_name, field.name) for field in declared if field.required]
    reads_null = issubclass(kind, PolicyObject)

    def read(value: object) -> Any:
        found = {}
        for key, item in (value if type(value) is dict else values.mapping(value)).items():
            if key not in readers:
                raise values.unknown_field(key, readers)
            if item is not None or reads_null:
                attribute, read_item = readers[key]
                try:
                    found[attribute] = read_item(item)
                except ValueError as error:
                    raise values.placed(key, error) from None
        for key, attribute in required:
            if attribute not in found:
                raise BadValue("is required", (key,))
        return kind(**found)

    return read


class _FieldCheck:
    def __init__(self, read: Reader[Any], *, recurs: bool) -> None:
        self._read, self._recurs = read, recurs
        self._valid: set[str | None] = {None}

    def is_stored_form(self, value: object) -> bool:
        if type(value) is not str:
            return self._read(value) is value
        if value in self._valid:
            return True
        if self._read(value) != value:
            return False
        if self._recurs and len(value) <= values.MAX_NAME_BYTES:
            if len(self._valid) > _MOST_REMEMBERED:
                self._valid = {None}
            self._valid.add(value)
        return True

    def all_are_stored_form(self, column: Sequence[Any]) -> bool:
        if self._recurs and type(column[0]) in (str, NoneType):
            with suppress(TypeError):  # a map cannot be looked up
                if self._valid.issuperset(column):
                    return True
        return all(value is None or self.is_stored_form(value) for value in column)


class QuickDecoder:
    """For a storm: it takes JSON that is in its stored form already, and checks a text that recurs only once.

    It gives None for anything else, right or wrong, and `object_reader` then decides.
    """

    def __init__(self, kind: type[msgspec.Struct]) -> None:
        self._decode = msgspec.json.Decoder(kind).decode
        self._checks = [_FieldCheck(forms_of(kind)[name].read, recurs=name != "id") for name in kind.__struct_fields__]

    def one(self, data: bytes | msgspec.Raw) -> Any:
        try:
            found = self._decode(data)
            for index, value in enumerate(astuple(found)):
                if value is not None and not self._checks[index].is_stored_form(value):
                    return None
        except (ValueError, RecursionError):
            return None
        return found

    def all(self, pieces: Sequence[bytes | msgspec.Raw]) -> list[Any] | None:
        """All or none. It goes field by field, which for most fields is one look-up for the lot."""
        with suppress(ValueError, RecursionError):
            found = list(map(self._decode, pieces))
            columns = zip(*map(astuple, found), strict=True)
            if all(map(_FieldCheck.all_are_stored_form, self._checks, columns)):
                return found
        return None


class Written(int):
    """A duration as a field's default: microseconds that remember how a user would write them."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __new__(cls, text: str) -> "Written":
        return super().__new__(cls, values.micros(text))


def as_written(default: object) -> object:
    return default.text if isinstance(default, Written) else default


def object_schema(kind: type[msgspec.Struct]) -> Schema:
    declared, tag = msgspec.structs.fields(kind), kind.__struct_config__.tag
    properties: Schema = {"type": {"enum": [tag]}} if tag else {}
    required = [*properties, *(field.encode_name for field in declared if field.required)]
    for field in declared:
        default = {"default": as_written(field.default)} if isinstance(field.default, str | int | float) else {}
        properties[field.encode_name] = forms_of(kind)[field.name].schema | default
    schema = {"title": kind.__name__, "type": "object", "properties": properties, "required": required}
    return schema | {"additionalProperties": False} | ({"description": kind.__doc__} if kind.__doc__ else {})
