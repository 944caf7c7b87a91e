"""The table of formats, how each is recognised, and the one call that reads any of them."""

import re
from importlib import import_module
from typing import BinaryIO

from faultledger.formats.options import FormatError, Items, ReadOptions
from faultledger.formats.sources.json_splitter import without_remarks
from faultledger.formats.sources.text import Source
from faultledger.model.names import nearest
from faultledger.model.times import quoted

# Format -> the module whose `read(source, options)` yields its entries. Only the one in use is imported.
_MODULES = {
    "jsonl": "json_entries",
    "json": "json_entries",
    "csv": "csv.reader",
    "kernel": "kernel.reader",
    "alertmanager": "monitors.alertmanager",
    "mindcluster": "mindcluster.reader",
    "nvsentinel": "monitors.nvsentinel",
}
FORMATS = tuple(_MODULES)

_JSON_START = re.compile(r"\s*(\{|\[\s*(\{|\]|$))")
_OBJECT_LINE = re.compile(r'^\{\s*".*\}\s*$', re.MULTILINE)
_KEY = re.compile(r'"([^"\\\n]*(?:\\.[^"\\\n]*)*)(?:"(\s*:)?)?')
_KERNEL_LINE = re.compile(
    r"""^(?: (?:\w+\ *:\w+\ *:\ |<\d+>)?
             (?: \[\ *\d+\.\d+\] | \[\w{3}\ \w{3}\ [ \d]\d\ \d\d: | NVRM: | nvidia-nvswitch )
           | (?:<\d+>)? \w{3}\ [ \d]?\d\ \d\d:\d\d:\d\d\S*\ \S+\ \S+:
           | [^,;\t"\n]{0,200}\ kernel:\s
           | (?:\w+\ *:\w+\ *:\ )? \d{4}-\d\d-\d\dT[\d:]{8} (?: ,\d{6}\S*\s | [^\s,;]*\ [^\s,;]+\ [^\s,;]+:\s )
           | --\ (?:Boot|Reboot|Logs|Journal|No\ entries)
           | [\w.-]+:\ \[\ *(?:\d+\.\d+\]|\w{3}\ \w{3}\ )
           | \d+,\d+,\d+,[-c+];
           | Linux\ version\ \d | [\w-]+\ [0-9a-f]{4}:\w\w:\w\w\.\d[: ] | EDAC\ MC\d | nvme\ nvme\d | mce:\ \[
           | -{15,16}\r?(?:\n\S+(?:\ \(\d+\))?\r?\n-{15}|\n?\Z) | \S+\ \|\ (?:CHANGED|SUCCESS|FAILED)\b | PLAY\ \[
           | [^,;"\n]{0,200}\[\ *\d+\.\d{6}\]\s
        )""",
    re.MULTILINE | re.VERBOSE,
)
_SHIPPED_LINE = re.compile(
    r'"(?:ident|app_?name|program\w*|syslogtag|facility)"\s*:\s*"kern'
    r'|"(?:message|msg|log|line)"\s*:\s*"[^"]{0,80}?(?:kernel: |NVRM: |\[ *\d+\.\d{6}\])',
    re.IGNORECASE,
)
_CONFIG_MAP = re.compile(r"^ *(kind: ConfigMap|(DeviceInfoCfg|SwitchInfoCfg|NodeInfo|PublicFault):)", re.MULTILINE)
_NVSENTINEL_EXPORT = re.compile(r'[\s\[]*\{[^{]*"type"\s*:\s*"com\.nvidia\.nvsentinel\.')
_TELLING_KEYS = {
    "kernel": {"__CURSOR", "__REALTIME_TIMESTAMP", "_BOOT_ID", "_TRANSPORT", "MESSAGE"},
    "alertmanager": {"alerts", "groupKey", "startsAt"},
    "nvsentinel": {
        *("checkName", "check_name", "checkname", "entitiesImpacted", "isHealthy"),
        *("healthevent", "healthEvent"),
    },
    "mindcluster": {
        *("faultId", "influence", "PublicFault", "DeviceInfoCfg", "SwitchInfoCfg"),
        *("DeviceInfo", "DeviceList", "NodeInfo", "FaultDevList", "FaultTimeAndLevelMap", "NodeStatus"),
    },
}


def read(stream: BinaryIO, format: str | None, options: ReadOptions, *, max_bytes: int | None = None) -> Items:
    """Yields (line number, entry or rejection) as the input arrives. With no `format`, its start decides."""
    if format is not None and format.lower() not in _MODULES:
        hint = nearest(format, FORMATS) or f": use one of {', '.join(FORMATS)}"
        raise FormatError(f"{quoted(format)} is not a format{hint}")
    source = Source(stream, options.encoding, max_bytes)
    module = _MODULES[format.lower() if format else _detect(source.first_text(), options)]
    if (options.defaults or options.counts_time) and module not in ("json_entries", "csv.reader"):
        raise FormatError("only tables and JSON entries take --default, --time-unit and --time-origin")
    yield from import_module(f"faultledger.formats.{module}").read(source, options)


def _detect(start: str, options: ReadOptions) -> str:
    if not start.strip():
        return "jsonl"
    if _JSON_START.match(without_remarks(start)):
        return _json_format(start, options)
    if _CONFIG_MAP.search(start):
        return "mindcluster"
    if _has_header(start, options):
        return "csv"
    if _KERNEL_LINE.search(start):
        return "kernel"
    if line := _OBJECT_LINE.search(start):
        return _json_format(line[0], options)
    if "NVRM: " in start:
        return "kernel"
    if re.search(r"[,;\t|]", start):
        return "csv"
    raise FormatError("cannot tell the input's format: name it with --format")


def _json_format(start: str, options: ReadOptions) -> str:
    """The first key that belongs to one format alone decides. Our own come before any `labels` that could mislead."""
    if _NVSENTINEL_EXPORT.match(start):  # a site's own metadata, with keys such as `job`, comes before the event
        return "nvsentinel"
    for found in _KEY.finditer(start):
        if not found[2]:
            continue
        if found[1] in ("node", "job", "position"):
            break
        for format, keys in _TELLING_KEYS.items():
            if found[1] in keys:
                return format
    if re.search(r'"startsAt"\s*:', start):
        return "alertmanager"
    is_ours = re.search(r'"(code|xid|type|node)"\s*:', start, re.IGNORECASE) or options.mapping or options.defaults
    return "kernel" if not is_ours and _SHIPPED_LINE.search(start) else "json"


def _has_header(start: str, options: ReadOptions) -> bool:
    names = {"node", *(column.lower() for column, _ in options.mapping)}
    for line in start.lower().splitlines()[:20]:
        cells = [cell.strip(' "') for cell in re.split(r"[,;\t|]", line)]
        if len(cells) > 1 and not line.startswith("{") and names.intersection(cells):
            return True
    return False
