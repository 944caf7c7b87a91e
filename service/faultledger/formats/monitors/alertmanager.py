"""Alertmanager's webhook: a firing alert is a fault, and a resolved one its end."""

import re
from collections.abc import Iterator
from functools import partial

from faultledger.formats.fields.entry_ids import identified
from faultledger.formats.fields.mapping import Mapping
from faultledger.formats.fields.outages import fault_key
from faultledger.formats.fields.xid_codes import respelled, xid_code, xid_kind
from faultledger.formats.monitors.vendor_json import (
    Object,
    Results,
    as_list,
    as_object,
    note,
    notes,
    part,
    read_objects,
    required,
    whole_micros,
)
from faultledger.formats.options import FormatError, Items, ReadOptions
from faultledger.formats.parsing import EntryError
from faultledger.formats.sources.text import Source
from faultledger.model.entries import Entry, Report
from faultledger.model.levels import parse_level
from faultledger.model.times import quoted

SOURCE = "alertmanager"
MAX_ALERTS = 50_000

# For each field, the labels that can give it, best first. In Kubernetes, dcgm-exporter's Hostname may be its pod's.
# `device` is left out: to node-exporter it is a disk or a network port.
_LABELS = {
    "node": ("node", "kubernetes_node", "Hostname", "hostname", "nodename", "instance"),
    "device": ("gpu", "pci_bus_id", "UUID"),
    "code": ("fault_code",),
    "level": ("fault_level", "level"),
    "message": ("err_msg",),
}
_XID_LABELS = ("xid", "err_code", "sxid")
_XID_NAME = re.compile(r"(?<![a-z])s?xid|Xid|XID")
_ADDRESS = re.compile(r"(?:\w+://)?(?:\[(.+)\]|([^:/]+))(?::\d+)?(?:/.*)?")


def read(source: Source, options: ReadOptions) -> Items:
    mapping = Mapping(options)
    for key, field in mapping.columns.items():
        if field not in (*_LABELS, "xid") and key not in mapping.optional:
            raise FormatError(f"map: a label cannot give {quoted(field)}: use one of {', '.join(_LABELS)}, xid")
    return read_objects(source, partial(_notification, options=options, mapping=mapping))


def _notification(body: Object, options: ReadOptions, mapping: Mapping) -> Results:
    if "alerts" not in body and "labels" not in body:
        raise EntryError("alerts", "is required in an Alertmanager notification")
    alerts = as_list(body["alerts"], "alerts") if "alerts" in body else [body]
    if len(alerts) > MAX_ALERTS:
        raise EntryError("alerts", f"has {len(alerts):,} alerts; the limit is {MAX_ALERTS:,}")
    results = [
        result
        for index, alert in enumerate(alerts)
        for result in part(f"alerts[{index}]", _alert(alert, body.get("status"), options, mapping))
    ]
    # Two alerts can be one fault, such as a node's two disks. It ends with the last of them.
    firing = {fault_key(item) for item in results if isinstance(item, Report) and item.assertion != "recover"}
    for item in results:
        if not (isinstance(item, Report) and item.assertion == "recover" and fault_key(item) in firing):
            yield item
    if cut := body.get("truncatedAlerts"):
        yield EntryError("truncatedAlerts", f"Alertmanager left out {quoted(cut)} alerts: set max_alerts to 0")


def _alert(value: object, group_status: object, options: ReadOptions, mapping: Mapping) -> Iterator[Entry]:
    alert = as_object(value, None)
    labels = as_object(alert.get("labels"), "labels")
    status = alert.get("status", group_status)
    if status not in ("firing", "resolved"):
        raise EntryError("status", f"expected firing or resolved, got {quoted(status)}")

    def label(field: str, defaults: tuple[str, ...]) -> tuple[str, str] | tuple[None, None]:
        mapped = [name for name, target in options.mapping if target.lower() == field]
        if name := next((name for name in (*mapped, *defaults) if labels.get(name)), None):
            return name, (mapping.translator(name, field) or str)(str(labels[name]))
        return None, None

    (node_label, node), (_, device), (code_label, code), (level_label, level), (_, message) = (
        label(field, defaults) for field, defaults in _LABELS.items()
    )
    if node and node_label == "instance" and (address := _ADDRESS.fullmatch(node)):
        node = address[1] or address[2]
    if not (node := node or options.node):
        names = ", ".join(_LABELS["node"])
        raise EntryError("labels", f"none of {names} names a node: name the label that does with map LABEL=node")
    xid_label, xid = label("xid", _XID_LABELS)
    name = str(labels.get("alertname", ""))
    if xid and not code:
        is_known = xid_label != "err_code" or device or _is_xid(name)  # other exporters have an err_code too
        kind = "sxid" if "sxid" in (xid_kind(xid_label or ""), xid_kind(name)) else "xid" if is_known else ""
        code = xid_code(xid, kind) if xid.strip("0") else None
    code = respelled(str(code or required(labels, "alertname")), xid_kind(code_label or "") or xid_kind(name))
    is_xid = _is_xid(str(code)) or _is_xid(name)
    if is_xid and status == "resolved":
        return  # the series went stale, which does not fix the GPU
    # Annotations are left out: they often hold a current value, and a repeated notification must be the same report.
    fields = {
        "source": SOURCE,
        "node": node,
        "device": device,
        "code": code,
        "assertion": "recover" if status == "resolved" else "once" if is_xid else "occur",
        "time": whole_micros(required(alert, "endsAt" if status == "resolved" else "startsAt")),
        "level": level if level_label != "level" or _is_level(level) else None,
        "message": note(message or (name if name != code else None)),
        "labels": notes(labels),
    }
    yield identified(fields)


def _is_xid(name: str) -> bool:
    return _XID_NAME.search(name) is not None


def _is_level(text: str | None) -> bool:
    """Sites have their own uses for a label called `level`."""
    try:
        return bool(parse_level(text))
    except ValueError:
        return False
