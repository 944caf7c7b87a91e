"""A file or a pipe as a kernel log."""

import re
from collections.abc import Iterable

from faultledger.formats.kernel.log import KernelLog
from faultledger.formats.options import BadRecord, Items, ReadOptions
from faultledger.formats.sources.json_splitter import documents
from faultledger.formats.sources.text import TOO_LONG, Source

# An array of records, or a record over several lines, as jq and journalctl -o json-pretty print it.
_SPREAD_OUT_JSON = re.compile(r"\s*(?:\[\s*(?:\{|$)|\{[ \t\r]*\n)")


def read(source: Source, options: ReadOptions) -> Items:
    log = KernelLog(options)
    is_spread_out = _SPREAD_OUT_JSON.match(source.first_text())
    pieces: Iterable[tuple[int, bytes | None]] = documents(source) if is_spread_out else enumerate(source.lines(), 1)
    number = 0
    for number, raw in pieces:
        if raw is None:
            yield number, BadRecord(number, None, f"the line {TOO_LONG}")
        else:
            for item in log.take(raw.decode(errors="replace"), number):
                yield number, item
    for item in log.finish():
        yield number, item
    options.note(log.summary())
