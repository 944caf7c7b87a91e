"""The table of formats, and the one call that reads any of them."""

from importlib import import_module
from typing import BinaryIO

from faultledger.formats.detection import detect
from faultledger.formats.options import FormatError, Items, ReadOptions
from faultledger.formats.source import Source
from faultledger.model.names import nearest
from faultledger.model.times import quoted

# Format -> the module whose `read(source, options)` yields its entries. Only the one in use is imported.
_MODULES = {
    "jsonl": "json_entries",
    "json": "json_entries",
    "csv": "spreadsheet",
    "kernel": "kernel",
    "alertmanager": "alertmanager",
    "mindcluster": "mindcluster",
    "nvsentinel": "nvsentinel",
}
FORMATS = tuple(_MODULES)


def read(stream: BinaryIO, format: str | None, options: ReadOptions, *, max_bytes: int | None = None) -> Items:
    """Yields (line number, entry or rejection) as the input arrives. With no `format`, its start decides."""
    if format is not None and format.lower() not in _MODULES:
        hint = nearest(format, FORMATS) or f": use one of {', '.join(FORMATS)}"
        raise FormatError(f"{quoted(format)} is not a format{hint}")
    source = Source(stream, options.encoding, max_bytes)
    module = _MODULES[format.lower() if format else detect(source.first_text(), options)]
    yield from import_module(f"faultledger.formats.{module}").read(source, options)
