"""Kernel lines inside JSON: the journal's records, and those of log shippers and log stores."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from faultledger.formats.kernel.prefixes import KernelLine, split_line
from faultledger.model.times import to_datetime

# Keys in lower case, best first. Each also matches the end of a nested key, as `host.name` does `_source.host.name`.
_KEYS = {
    "message": "message msg log line body text short_message syslogmessage textpayload _raw _msg event event.original",
    "node": "_hostname hostname host.name host node nodename node_name node.name computer fromhost",
    "time": "__realtime_timestamp @timestamp timestamp timereported time isodate date ts _time timegenerated",
    "program": "_transport transport syslog_identifier syslog.identifier ident appname app_name app-name program "
    "programname syslogtag processname process.name",
    "facility": "facility facility.name syslog_facility",
    "boot": "_boot_id boot_id",
    "since boot": "__monotonic_timestamp",
    # What has one of these and names no program is a service's or a container's output.
    "service": "_systemd_unit unit container_name container_id container.name pod_name pod",
}
_KERNEL = re.compile(r"(?:kernel|kern|kmsg|vmunix)(?:\[0?\])?:?", re.IGNORECASE)
_OTHER_FACILITY = re.compile(r"user(?:-level)?|daemon|auth\w*|cron|mail|syslog|local\d|[1-9]\d?", re.IGNORECASE)
_ABOUT_THE_SHIPPER = re.compile(r"\b(?:agent|network)\.")  # which may run on a log server
_UNIX_TIME = re.compile(r"(\d{10})(\d{0,9})(?:\.(\d*))?", re.ASCII)
_MAX_DEPTH = 12

Fields = dict[str, Any]


def lines_in(record: Any, mapping: Mapping[str, str]) -> Iterator[KernelLine]:
    """`mapping` names further keys, each with the `message`, `node` or `time` that it holds."""
    if isinstance(record, dict) and "MESSAGE" in record and not mapping and _is_journal(record):
        yield _from_journal(record)
        return
    for fields in _records(record, {}, mapping, _MAX_DEPTH):
        yield _from_shipper(fields, mapping)


def _is_journal(record: Fields) -> bool:
    """Shippers keep the journal's keys, but move its time or its host to keys of their own."""
    return "__REALTIME_TIMESTAMP" in record or all(
        key.isupper() and key not in ("HOST", "DATE", "PROGRAM") for key in record
    )


def _from_journal(record: Fields) -> KernelLine:
    micros = str(record.get("__REALTIME_TIMESTAMP", ""))
    return KernelLine(
        _text(record["MESSAGE"]) or "",
        host=str(record.get("_HOSTNAME", "")) or None,
        stamp=to_datetime(int(micros)).isoformat() if re.fullmatch(r"[0-9]{1,16}", micros) else None,
        boot_id=str(record.get("_BOOT_ID", "")) or None,
        from_kernel=record.get("_TRANSPORT", record.get("SYSLOG_IDENTIFIER", "kernel")) == "kernel",
        since_boot=_seconds(record.get("__MONOTONIC_TIMESTAMP")),
    )


def _text(value: object) -> str | None:
    if isinstance(value, list) and all(isinstance(byte, int) and 0 <= byte < 256 for byte in value):
        return bytes(value).decode(errors="replace")  # journalctl's form for text that is not printable
    return str(value) if isinstance(value, str | int) else None


def _seconds(micros: object) -> float | None:
    return int(str(micros)) / 1e6 if re.fullmatch(r"[0-9]{1,16}", str(micros)) else None


def _records(value: Any, around: Fields, mapping: Mapping[str, str], depth: int) -> Iterator[Fields]:
    """An object with no message of its own may wrap a list of them, as the answer to a query does."""
    if isinstance(value, list) and len(value) >= 2 and isinstance(value[0], str) and value[0].isdigit():
        value = {"timestamp": value[0], "line": value[1]}  # Loki
    if isinstance(value, dict):
        fields = around | dict(_flattened(value, "", _MAX_DEPTH))
        lists = [fields.pop(key) for key, item in list(fields.items()) if _holds_records(item)]
        if not lists or _pick(fields, "message", mapping) is not None:
            yield fields
            return
        around, value = fields, [item for items in lists for item in items]
    for item in value if isinstance(value, list) and depth else ():
        yield from _records(item, around, mapping, depth - 1)


def _holds_records(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value)


def _flattened(record: Fields, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and depth:
            yield from _flattened(value, f"{path}{key.lower()}.", depth - 1)
        else:
            yield path + key.lower(), value


def _pick(fields: Fields, what: str, mapping: Mapping[str, str]) -> str | None:
    for name in (*(key for key, field in mapping.items() if field == what), *_KEYS[what].split()):
        if text := _text(fields.get(name)):
            return text
        ending = f".{name}"
        for key, value in fields.items():
            if key.endswith(ending) and not _ABOUT_THE_SHIPPER.search(key) and (text := _text(value)):
                return text
    return None


def _from_shipper(fields: Fields, mapping: Mapping[str, str]) -> KernelLine:
    message = _pick(fields, "message", mapping)
    if message is None:
        # Not a line, but whatever fault it holds is to be noticed, and refused.
        texts = (f"{key}={value}" for key, value in fields.items() if isinstance(value, str | list))
        return KernelLine("(no message) " + " ".join(texts), gathered=True)
    # A line that was shipped whole knows its host and time better than the shipper does.
    line = split_line(message.strip())
    line.host = line.host or _pick(fields, "node", mapping)
    if not line.stamp and (time := _stamp(_pick(fields, "time", mapping))):
        line.stamp, line.unread_stamp = time, None
    line.boot_id = _pick(fields, "boot", mapping)
    line.since_boot = _seconds(_pick(fields, "since boot", mapping))
    line.from_kernel = line.from_kernel and _is_kernel(fields, mapping)
    line.gathered = True
    return line


def _is_kernel(fields: Fields, mapping: Mapping[str, str]) -> bool:
    if _OTHER_FACILITY.fullmatch(_pick(fields, "facility", mapping) or ""):
        return False
    program = _pick(fields, "program", mapping)
    return bool(_KERNEL.fullmatch(program)) if program else _pick(fields, "service", mapping) is None


def _stamp(time: str | None) -> str | None:
    """Unix time comes in any unit from seconds to nanoseconds."""
    if time and (unix := _UNIX_TIME.fullmatch(time)):
        return f"{unix[1]}.{(unix[2] + (unix[3] or '')).ljust(6, '0')[:6]}"
    return time
