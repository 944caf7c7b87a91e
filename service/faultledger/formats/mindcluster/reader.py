"""MindCluster's public-fault messages and its agents' ConfigMaps, as JSON or as kubectl's YAML."""

from collections.abc import Callable, Iterator
from functools import partial

from faultledger.formats.fields.entry_ids import identified
from faultledger.formats.mindcluster import snapshots
from faultledger.formats.monitors.vendor_json import (
    Object,
    Results,
    as_list,
    as_object,
    note,
    notes,
    numbered,
    part,
    read_objects,
    required,
)
from faultledger.formats.options import FormatError, Items, ReadOptions
from faultledger.formats.parsing import EntryError
from faultledger.formats.sources.json_splitter import without_remarks
from faultledger.formats.sources.text import MAX_RECORD_BYTES, TOO_LONG, Source

_NODED_PREFIX = "mindx-dl-nodeinfo-"
_NAME_PREFIXES = ("mindx-dl-deviceinfo-", _NODED_PREFIX)
_MAX_YAML_DEPTH = 32


def read(source: Source, options: ReadOptions) -> Items:
    convert = partial(_document, options=options)
    if without_remarks(source.first_text()).lstrip().startswith(("{", "[")):
        yield from read_objects(source, convert)
        return
    for line, text in _yaml_documents(source):
        yield from numbered(line, _yaml_document(text, options))


def _yaml_documents(source: Source) -> Iterator[tuple[int, bytes]]:
    start, text = 1, bytearray()
    for number, line in enumerate(source.lines(), 1):
        if line is None or len(text) > MAX_RECORD_BYTES:
            raise FormatError(f"line {start}: the document that starts here {TOO_LONG}")
        if line.rstrip() == b"---" or line.startswith(b"```"):
            yield start, bytes(text)
            start, text = number + 1, bytearray()
        else:
            text += line
    yield start, bytes(text)


def _yaml_document(text: bytes, options: ReadOptions) -> Results:
    import yaml  # slow to import, and seldom needed

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # keeps every scalar as text
    depth = 0
    try:
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_YAML_DEPTH or isinstance(event, yaml.AliasEvent):
                raise EntryError(None, "the YAML has an alias or is nested too deeply, as no ConfigMap is")
        document = yaml.load(text, loader)
    except yaml.YAMLError as error:
        raise EntryError(None, f"neither JSON nor valid YAML: {' '.join(str(error).split())[:200]}") from None
    if document:
        yield from _document(as_object(document, None), options)


def _document(body: Object, options: ReadOptions) -> Results:
    if "object" in body:  # an event of kubectl's --output-watch-events
        yield from _config_map(body["object"], options, is_deleted=body.get("type") == "DELETED")
    elif "items" in body:
        for index, item in enumerate(as_list(body["items"], "items")):
            yield from part(f"items[{index}]", _config_map(item, options))
    else:
        yield from _config_map(body, options)


def _config_map(value: object, options: ReadOptions, *, is_deleted: bool = False) -> Results:
    """A whole ConfigMap, its `data`, or one value of that."""
    body = as_object(value, None)
    metadata = as_object(body.get("metadata", {}), "metadata")
    data = as_object(body.get("data", body), "data")
    name = str(metadata.get("name", ""))
    node = next((name.removeprefix(prefix) for prefix in _NAME_PREFIXES if name.startswith(prefix)), options.node)
    seen = snapshots.Sighting(node, note(metadata.get("resourceVersion")), data.get("updateTime"), options.history)
    if is_deleted:
        # That is how NodeD says that the node is healthy. The loss of any other ConfigMap fixes nothing.
        if name.startswith(_NODED_PREFIX):
            yield from snapshots.node_parts(seen, {"FaultDevList": []})
        return
    if name.startswith(_NODED_PREFIX) and not body.get("data"):
        return  # Some versions of NodeD make it empty as they start.
    readers: dict[str, Callable[[object], Results]] = {
        "PublicFault": _public_message,
        "DeviceInfoCfg": partial(snapshots.devices, seen, separated=data.get("ManuallySeparateNPU")),
        "SwitchInfoCfg": partial(snapshots.switches, seen),
        "NodeInfo": partial(snapshots.node_parts, seen),
    }
    if keys := [key for key in readers if key in data]:
        for key in keys:
            yield from part(key, readers[key](data[key]))
    elif "faults" in data:
        yield from _public_message(data)
    elif "DeviceInfo" in data or "DeviceList" in data:
        yield from readers["DeviceInfoCfg"](data)
    elif "FaultDevList" in data:
        yield from readers["NodeInfo"](data)
    elif "FaultCode" in data:
        yield from readers["SwitchInfoCfg"](data)
    else:
        raise EntryError(None, f"is no public-fault message, and has none of {', '.join(readers)}")


def _public_message(value: object) -> Results:
    message = snapshots.unwrapped(value, None)
    for index, fault in enumerate(as_list(required(message, "faults"), "faults")):
        yield from part(f"faults[{index}]", _public_fault(fault, message))


def _public_fault(value: object, message: Object) -> Results:
    fault = as_object(value, None)
    location = as_object(fault.get("faultLocation") or {}, "faultLocation")
    fields = {
        "source": f"mindcluster/public/{note(message.get('resource')) or ''}",
        "code": _public_code(required(fault, "faultCode")),
        "assertion": required(fault, "assertion"),
        "time": fault.get("faultTime") or required(message, "timestamp"),
        "message": note(fault.get("description")),
        "labels": notes({"fault_id": fault.get("faultId"), "fault_type": fault.get("faultType")} | location),
    }
    for index, influence in enumerate(as_list(required(fault, "influence"), "influence")):
        yield from part(f"influence[{index}]", _influence(influence, fields, note(message.get("id"))))


def _public_code(value: object) -> object:
    """A code has nine digits, and one sent as a number has lost its leading zeros."""
    return f"{value:09d}" if type(value) is int else value


def _influence(value: object, fields: Object, message_id: str | None) -> Results:
    influence = as_object(value, None)
    node = influence.get("nodeName") or influence.get("nodeSN") or required(influence, "nodeName")
    for device in as_list(influence.get("deviceIds"), "deviceIds") or [None]:
        yield identified({**fields, "node": node, "device": device}, message_id)
