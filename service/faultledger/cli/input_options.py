"""The flags of every command that reads a file of reports."""

import dataclasses
import socket
from typing import Annotated

import typer
from dateutil.tz import tzlocal

from faultledger.cli.common import warn
from faultledger.formats.options import ReadOptions, Rejection, read_options
from faultledger.formats.reading import FORMATS


def _option(name: str, metavar: str, text: str) -> object:
    return typer.Option(name, metavar=metavar, help=text, show_default=False, rich_help_panel="Reading the file")


FileArgument = Annotated[str, typer.Argument(metavar="FILE", help="It may be gzipped. Use - for standard input.")]
FormatOption = Annotated[str | None, _option("--format", "NAME", f"{', '.join(FORMATS)}. Default: detected.")]
NodeOption = Annotated[
    str | None, _option("--node", "NAME", "The node, where the file names none. For a kernel log: this machine.")
]
TimezoneOption = Annotated[
    str | None,
    _option("--timezone", "ZONE", "For times with no zone. Default: UTC, and for a kernel log this machine's."),
]
YearOption = Annotated[
    int | None, _option("--year", "YEAR", "The year that the file starts in, where it has none. Default: the latest.")
]
DateOrderOption = Annotated[str | None, _option("--date-order", "ORDER", "dmy, mdy or ymd, to read 03/04/2026.")]
MapOption = Annotated[
    list[str] | None, _option("--map", "COLUMN=FIELD", "Reads a column, key or alert label as that field. Repeatable.")
]
EncodingOption = Annotated[str | None, _option("--encoding", "NAME", "The text's encoding. Default: detected.")]


def local_options(
    node: str | None = None,
    timezone: str | None = None,
    year: int | None = None,
    date_order: str | None = None,
    mapping: list[str] | None = None,
    encoding: str | None = None,
) -> ReadOptions:
    return dataclasses.replace(
        read_options(node, timezone, year, date_order, mapping, encoding),
        local_node=socket.gethostname(),
        local_timezone=tzlocal(),
        note=warn,
    )


def print_rejection(rejection: Rejection) -> None:
    warn(str(rejection))
