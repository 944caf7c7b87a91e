"""Kernel lines inside JSON: the journal's records, and those of log shippers and log stores."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from faultledger.formats.kernel.prefixes import NO_HOST, KernelLine, split_line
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
Parts = dict[str, str]  # by the names in _KEYS


def lines_in(record: Any, mapping: Mapping[str, str]) -> Iterator[KernelLine]:
    """`mapping` names further keys, each with the `message`, `node` or `time` that it holds."""
    if isinstance(record, dict) and "MESSAGE" in record and not mapping and _is_journal(record):
        yield _from_journal(record)
        return
    keys = {part: [key for key in mapping if mapping[key] == part] + names.split() for part, names in _KEYS.items()}
    yield from _lines(record, {}, keys, _MAX_DEPTH)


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


def _lines(value: Any, around: Parts, keys: Mapping[str, list[str]], depth: int) -> Iterator[KernelLine]:
    """An object with no message of its own may wrap a list of them, as the answer to a query does."""
    if isinstance(value, list) and len(value) >= 2 and isinstance(value[0], str) and value[0].isdigit():
        value = {"timestamp": value[0], "line": value[1]}  # Loki
    if isinstance(value, dict):
        fields = dict(_flattened(value, "", _MAX_DEPTH))
        around = around | _parts(fields, keys)
        if "message" in around:
            yield _from_shipper(around)
            return
        value = [item for items in fields.values() if _holds_records(items) for item in items]
        if not value:
            # Not a line, but whatever fault it holds is to be noticed, and refused.
            texts = (f"{key}={text}" for key, text in fields.items() if isinstance(text, str | list))
            yield KernelLine("(no message) " + " ".join(texts), gathered=True)
    for item in value if isinstance(value, list) and depth else ():
        yield from _lines(item, around, keys, depth - 1)


def _holds_records(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value)


def _flattened(record: Fields, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and depth:
            yield from _flattened(value, f"{path}{key.lower()}.", depth - 1)
        else:
            yield path + key.lower(), value


def _parts(fields: Fields, keys: Mapping[str, list[str]]) -> Parts:
    texts = {key: text for key, value in fields.items() if (text := (_text(value) or "").strip())}
    for key, text in list(texts.items()):
        steps = [] if _ABOUT_THE_SHIPPER.search(key) else key.split(".")[-_MAX_DEPTH:]
        for start in range(len(steps)):
            texts.setdefault(".".join(steps[start:]), text)
    found = {part: next((texts[name] for name in names if name in texts), None) for part, names in keys.items()}
    return {part: text for part, text in found.items() if text}


def _from_shipper(parts: Parts) -> KernelLine:
    # A line that was shipped whole knows its host and time better than the shipper does.
    line = split_line(parts["message"])
    line.host = parts.get("node", line.host) if line.host in NO_HOST else line.host
    if not line.stamp and "time" in parts:
        line.stamp, line.unread_stamp = _stamp(parts["time"]), None
    line.boot_id = parts.get("boot")
    line.since_boot = _seconds(parts.get("since boot"))
    line.from_kernel = line.from_kernel and _is_kernel(parts)
    line.gathered = True
    return line


def _is_kernel(parts: Parts) -> bool:
    if _OTHER_FACILITY.fullmatch(parts.get("facility", "")):
        return False
    return bool(_KERNEL.fullmatch(parts["program"])) if "program" in parts else "service" not in parts


def _stamp(time: str) -> str:
    """Unix time comes in any unit from seconds to nanoseconds."""
    if unix := _UNIX_TIME.fullmatch(time):
        return f"{unix[1]}.{(unix[2] + (unix[3] or '')).ljust(6, '0')[:6]}"
    return time
