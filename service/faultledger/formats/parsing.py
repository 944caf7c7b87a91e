"""From what clients send to checked entries."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from faultledger.formats import budget
from faultledger.model import entries, values
from faultledger.model.entries import ENTRY_TYPES, Entry
from faultledger.model.forms import QuickDecoder, object_reader
from faultledger.model.names import device_key, name_key
from faultledger.model.values import BadValue, one_of
from faultledger.model.values import Number as Number


class EntryError(ValueError):
    def __init__(self, field: str | None, reason: str) -> None:
        super().__init__(field, reason)
        self.field = field
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}" if self.field else self.reason


_ENTRY_READERS = {tag: object_reader(kind) for tag, kind in ENTRY_TYPES.items()}
_SERVICE_TYPES = {tag for tag, kind in ENTRY_TYPES.items() if issubclass(kind, entries.ServiceEntry)}
_client_type = one_of(*(tag for tag in ENTRY_TYPES if tag not in _SERVICE_TYPES))


def parse_entry(raw: object, *, trusted: bool = False) -> Entry:
    """`trusted` admits the service's own entries, which only an export holds."""
    try:
        given = dict(values.mapping(raw))
        tag = given.pop("type", None)
        if tag in (None, ""):
            tag = "report"
        elif type(tag) is not str or tag not in _ENTRY_READERS:
            tag = values.read_at("type", _client_type, tag)
        elif tag in _SERVICE_TYPES and not trusted:
            raise BadValue(f"only the service logs '{tag}' entries", ("type",))
        for field in ("nodes", "standby", "lost", "pods"):
            # A longer one is rejected unread.
            if field in given and isinstance(listed := given[field], list) and len(listed) <= entries.MAX_NODES:
                budget.spend(budget.NODES, len(listed))
        entry: Entry = _ENTRY_READERS[tag](given)
        if type(entry) is entries.PolicyChange and not trusted:
            entry = msgspec.structs.replace(entry, defaults=None)  # only the service says what they are
        if tag not in ("report", "job_end"):
            _check_whole(entry)
    except BadValue as error:
        raise EntryError(error.place or None, error.reason) from None
    except ValueError as error:
        raise EntryError(None, str(error)) from None
    return entry


def _check_whole(entry: Entry) -> None:
    match entry:
        case entries.JobPlaced():
            check_placement(entry)
        case entries.PolicyChange():
            from faultledger.core.policy import compile_policy  # a node reads its kernel log without the rules

            budget.spend(budget.POLICIES, 1)
            values.read_at("policy", lambda _: compile_policy(entry.policy, entry.defaults), None)
        case entries.Inventory(devices=tuple(devices)):
            spellings = [{device_key(n): n for n in (device.id, *(device.aliases or ()))} for device in devices]
            _each_once("devices", [pair for device in spellings for pair in device.items()])
            _check_parents(devices)
        case entries.FleetTest(pairs=True, max_out=1):
            raise BadValue("must be at least 2 for a test of pairs", ("max_out",))
        case entries.Window() | entries.CampaignOrder():
            if not (entry.nodes or entry.rack or entry.domain):
                raise BadValue("is required, unless there is a rack or a domain", ("nodes",))
            if entry.domain and not all(entry.domain.partition("=")):
                raise BadValue(f"'{entry.domain}' is not KIND=NAME, such as leaf=leaf10", ("domain",))
        case entries.AgentAnswer():
            _check_answer(entry)


def check_placement(entry: entries.JobPlaced) -> None:
    if len(entry.nodes) > 1 or entry.standby:
        nodes = [(name_key(pod.node), pod.node) for pod in entry.nodes]
        _each_once("nodes", nodes)
        if entry.standby:
            _each_once("standby", [*nodes, *((name_key(node), node) for node in entry.standby)])
    if entry.pods:
        _each_once("pods", [(pod.unique_name, pod.name) for pod in entry.pods])
    for index, pod in enumerate(entry.nodes):
        if pod.devices:
            _each_once(f"nodes[{index}].devices", [(device_key(device), device) for device in pod.devices])


def _check_parents(devices: tuple[entries.Device, ...]) -> None:
    whole = {device_key(device.id) for device in devices if device.parent is None}
    for index, device in enumerate(devices):
        if device.parent is not None and device_key(device.parent) not in whole:
            reason = f"'{device.parent}' is not the id of a device in this entry that has no parent itself"
            raise BadValue(reason, ("devices", index, "parent"))


def _each_once(field: str, spellings: list[tuple[str, str]]) -> None:
    seen = set()
    for key, spelling in spellings:
        if key in seen:
            raise BadValue(f"names '{spelling}' twice", (field,))
        seen.add(key)


def _check_answer(answer: entries.AgentAnswer) -> None:
    needs = {
        "recovery": answer.message not in ("fault", "notice") and answer.recovery is None,
        "strategy": answer.message == "result" and answer.strategy is None,
        "ok": answer.message == "result" and answer.ok is None,
        "results": answer.message == "tested" and not answer.results,
    }
    for field, missing in needs.items():
        if missing:
            raise BadValue(f"is required in an agent's '{answer.message}'", (field,))


_usual_reports = QuickDecoder(entries.Report)
_decode_any = msgspec.json.Decoder(float_hook=Number).decode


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


def parse_json(data: bytes | msgspec.Raw, *, trusted: bool = False) -> Entry:
    # Every report has a code, and a try that fails would add a tenth to the cost of any other entry.
    report: Entry | None = None if type(data) is bytes and b'"code"' not in data else _usual_reports.one(data)
    return report or parse_entry(loads(data), trusted=trusted)


def parse_usual_reports(pieces: Sequence[bytes | msgspec.Raw]) -> list[entries.Report] | None:
    """What `parse_json` gives for each, sooner. None unless all are valid reports that need no respelling."""
    return _usual_reports.all(pieces)
